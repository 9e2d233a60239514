//! The runtime on each generation of GPU, on mixtures of them, and on GPUs that it does not know.

use std::path::Path;

use gpu_sim_conformance::{Outcome, coxa, machine_file};
use serde_json::Value;

/// A GPU of this chip, which the kernel says is of this target version.
fn gpu(chip: &str, version: u32) -> String {
    format!(
        "[[gpu]]\nchip = '{chip}'\ntarget_version = {version}\ncompute_units = 48\nvram_mib = 8192\n"
    )
}

/// The targets of the GPUs that a program finds, and the lines that it prints about them.
fn targets(machine: &Path, variables: &[(&str, &str)]) -> (Vec<String>, Vec<String>) {
    let outcome = Outcome::of(
        coxa(["info", "--json", "--sim"])
            .arg(machine)
            .envs(variables.iter().copied()),
    );
    let messages = outcome.stderr.lines().map(String::from).collect();
    let info: Value = serde_json::from_str(&outcome.passed()).unwrap();
    let gpus = info["gpus"].as_array().unwrap();
    (
        gpus.iter()
            .map(|gpu| gpu["target"].as_str().unwrap().into())
            .collect(),
        messages,
    )
}

#[track_caller]
fn passes_self_test(machine: impl AsRef<Path>, kernel: &str, variables: &[(&str, &str)]) {
    let mut command = coxa(["doctor", "--selftest", "--kernel", kernel, "--sim"]);
    let report = Outcome::of(
        command
            .arg(machine.as_ref())
            .envs(variables.iter().copied()),
    )
    .passed();
    let mut skipped = report.lines().filter(|line| line.contains("not run"));
    assert!(
        report.contains("scratch:") && skipped.all(|line| line.contains("peer")),
        "{report}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn the_self_test_passes_on_each_newer_preset() {
    for machine in ["radeonvii", "mi300x", "rx7900xtx", "strix-halo", "rx9070xt"] {
        passes_self_test(machine, "6.12", &[]);
    }
    for machine in ["radeonvii", "rx7900xtx"] {
        passes_self_test(machine, "6.1", &[]);
    }
}

#[test]
#[ignore = "needs the release build"]
fn a_release_that_cannot_drive_the_gpu_is_refused() {
    for machine in ["mi300x", "rx9070xt"] {
        let outcome = Outcome::of(&mut coxa(["sim", machine, "--kernel", "6.1", "--", "true"]));
        assert!(
            outcome.status != Some(0) && outcome.stderr.contains("Linux 6.1 cannot drive"),
            "{outcome:?}"
        );
    }
}

#[test]
#[ignore = "needs the release build"]
fn an_unknown_gpu_is_skipped_with_one_line_and_different_generations_work_together() {
    let machine = machine_file(
        &[
            gpu("gfx1030", 100_100),
            gpu("gfx906", 90006),
            gpu("gfx1201", 120_000),
        ]
        .concat(),
    );
    let (found, messages) = targets(&machine, &[]);
    assert_eq!(found, ["gfx906:sramecc+:xnack-", "gfx1200"]);
    assert!(
        matches!(&messages[..], [line] if line.contains("0000:0c:00.0: gfx1010 is not supported")),
        "{messages:?}"
    );
    passes_self_test(&machine, "6.12", &[]);
}

#[test]
#[ignore = "needs the release build"]
fn an_override_changes_the_target_of_the_gpus_of_its_generation() {
    const ALL: &str = "HSA_OVERRIDE_GFX_VERSION";
    let machine = machine_file(&[gpu("gfx1030", 100_301), gpu("gfx1100", 110_503)].concat());
    assert_eq!(targets(&machine, &[]).0, ["gfx1031"]);
    let (found, messages) = targets(&machine, &[(ALL, " 11.0.0 ")]);
    assert_eq!(found, ["gfx1031", "gfx1100"]);
    assert!(
        matches!(&messages[..], [line] if line.contains("ignored for the gfx1031")),
        "{messages:?}"
    );
    let each = [(ALL, "11.0.0"), ("HSA_OVERRIDE_GFX_VERSION_1", "10.3.0")];
    assert_eq!(
        targets(&machine, &each),
        (vec!["gfx1030".into(), "gfx1100".into()], vec![])
    );
    passes_self_test(&machine, "6.12", &each);
    let (found, messages) = targets(&machine, &[(ALL, "gfx1030")]);
    assert!(
        found == ["gfx1031"] && messages[0].contains("a version such as 10.3.0"),
        "{messages:?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn xnack_is_on_only_if_every_gpu_can_retry_a_fault() {
    let with_xnack = |gpus: &[String]| {
        let machine = machine_file(&format!("svm = true\n{}", gpus.concat()));
        passes_self_test(&machine, "6.12", &[("HSA_XNACK", "1")]);
        targets(&machine, &[("HSA_XNACK", "1")]).0.remove(0)
    };
    let gpus = [gpu("gfx90a", 90010), gpu("gfx908", 90008)];
    assert_eq!(with_xnack(&gpus[..1]), "gfx90a:sramecc+:xnack+");
    assert_eq!(with_xnack(&gpus), "gfx90a:sramecc+:xnack-");
}

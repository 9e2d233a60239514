//! `coxa doctor`.

use gpu_sim_conformance::{KERNELS, Outcome, PRESETS, coxa, machine_file};
use serde_json::Value;

use crate::with_rpath;

/// The verdict and the words of each finding. The exit status must agree with them.
fn doctor(machine: &str, more: &[&str]) -> Vec<(String, String)> {
    let outcome = Outcome::of(
        coxa(["doctor", "--json", "--sim", machine])
            .args(more)
            .env("PATH", "/usr/bin"),
    );
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    assert_eq!(
        outcome.status == Some(0),
        report["problems"] == 0,
        "{outcome:?}"
    );
    let findings = report["sections"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|section| section["findings"].as_array().unwrap());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    findings
        .map(|finding| {
            (
                text(&finding["verdict"]),
                text(&finding["text"]) + " " + &text(&finding["fix"]),
            )
        })
        .collect()
}

#[track_caller]
fn assert_finds(findings: &[(String, String)], verdict: &str, words: &[&str]) {
    for words in words {
        assert!(
            findings
                .iter()
                .any(|found| found.0 == verdict && found.1.contains(words)),
            "{words}: {findings:#?}"
        );
    }
}

#[test]
#[ignore = "needs the release build"]
fn it_explains_what_a_machine_lacks() {
    assert_finds(&doctor("none", &["--selftest"]), "problem", &["no AMD GPU"]);
    let limits = [
        "Small BAR",
        "go through the host",
        "is hidden from this process",
        "need Linux 6.4",
    ];
    assert_finds(&doctor("no-peers", &["--kernel", "6.1"]), "note", &limits);
    assert_finds(
        &doctor("mi250x", &[]),
        "ok",
        &["Large BAR", "GPU 1 by xGMI", "every kind of device memory"],
    );
    let file = machine_file(
        "pcie_atomics = false\n[[gpu]]\nchip = 'gfx1030'\ncompute_units = 60\nvram_mib = 8192\n",
    );
    let findings = doctor(&file.to_string_lossy(), &["--selftest"]);
    assert_finds(&findings, "note", &["No PCIe atomics", "hostcall: not run"]);
    assert!(
        findings.iter().all(|finding| finding.0 != "problem"),
        "{findings:#?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn it_checks_a_programs_soname_rpath_and_targets() {
    let program = with_rpath().to_str().unwrap();
    let findings = doctor("rx6800xt", &[program]);
    assert_finds(
        &findings,
        "ok",
        &[
            "links libamdhip64.so.5",
            "has code for gfx90a",
            "Coxa implements",
        ],
    );
    assert_finds(&findings, "note", &["An RPATH gives it /usr/lib"]);
    assert_finds(&findings, "problem", &["--offload-arch=gfx1030"]);
    assert!(
        doctor("mi250x", &[program])
            .iter()
            .all(|finding| finding.0 != "problem")
    );
    assert_finds(
        &doctor("none", &[program]),
        "ok",
        &["can run on a simulated mi250x"],
    );
    assert_finds(
        &doctor("mi250x", &["true"]),
        "note",
        &["does not link libamdhip64"],
    );
    assert_finds(
        &doctor("mi250x", &["./Cargo.toml"]),
        "problem",
        &["not a 64-bit ELF file"],
    );
}

#[test]
#[ignore = "needs the release build"]
fn the_self_test_passes_on_each_gpu() {
    for (machine, kernel) in PRESETS
        .into_iter()
        .flat_map(|machine| KERNELS.map(|kernel| (machine, kernel)))
    {
        let findings = doctor(machine, &["--selftest", "--kernel", kernel]);
        assert_finds(
            &findings,
            "ok",
            &[
                "launch:",
                "hostcall:",
                "cooperative:",
                "ipc-event:",
                "fault:",
            ],
        );
        assert!(
            findings.iter().all(|finding| finding.0 != "problem"),
            "{findings:#?}"
        );
    }
}

#[test]
#[ignore = "needs the release build"]
fn the_self_test_reports_a_gpu_that_misbehaves() {
    let findings = doctor("rx6800xt", &["--selftest", "--no-execute"]);
    assert_finds(&findings, "problem", &["word 0 is 0x0, not 0x7"]);
    assert_finds(&findings, "note", &["The other checks were not run"]);
    // This dispatch is one of the 5,000, and the checks after that one are unharmed.
    let findings = doctor("rx6800xt", &["--selftest", "--inject", "fault:2000"]);
    assert_finds(&findings, "problem", &["ring:", "hipErrorIllegalAddress"]);
    assert_finds(&findings, "ok", &["streams:"]);
}

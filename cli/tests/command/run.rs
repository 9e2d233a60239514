//! `coxa run` and `coxa sim`.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use gpu_sim_conformance::{Outcome, client, coxa, coxa_path, machine_file};

use crate::with_rpath;

/// A shell under `coxa sim`, which has printed its first line.
fn started(script: &str) -> (Child, impl Read) {
    let mut child = Command::new(coxa_path())
        .args(["sim", "rx6800xt", "sh", "-c", script])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    (child, output)
}

/// `coxa` with these arguments, in a process whose files may have at most so many bytes.
fn under_file_size_limit(bytes: u64, arguments: &[&str]) -> Outcome {
    Outcome::of(
        Command::new("prlimit")
            .arg(format!("--fsize={bytes}"))
            .arg(coxa_path())
            .args(arguments),
    )
}

#[test]
#[ignore = "needs the release build"]
fn the_simulator_works_under_a_limit_on_file_sizes() {
    let client = client().to_str().unwrap();
    for name in [
        "outlives_its_creator",
        "held_by_another_process",
        "mappings_in_a_child",
        "sdma_packets",
    ] {
        under_file_size_limit(100 << 20, &["sim", "2xmi100", "--", client, name]).passed();
    }
    // A limit that the program sets for itself.
    Outcome::of(&mut coxa([
        "sim",
        "2xmi100",
        "--",
        "prlimit",
        "--fsize=0",
        client,
        "sdma_packets",
    ]))
    .passed();
}

#[test]
#[ignore = "needs the release build"]
fn too_low_a_limit_on_file_sizes_is_an_error_and_still_holds_for_the_program() {
    let refused = under_file_size_limit(512, &["sim", "rx6800xt", "--", "true"]);
    assert!(
        refused.status == Some(1) && refused.stderr.contains("ulimit -f"),
        "{refused:#?}"
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let killed = under_file_size_limit(
        1 << 20,
        &["sim", "rx6800xt", "--", "truncate", "--size=2M", path],
    );
    assert_eq!(killed.status, None, "{killed:#?}");
}

#[test]
#[ignore = "needs the release build"]
fn the_exit_status_is_the_programs() {
    assert_eq!(
        Outcome::of(&mut coxa(["sim", "none", "--", "sh", "-c", "exit 42"])).status,
        Some(42)
    );
    assert_eq!(
        Outcome::of(&mut coxa([
            "run",
            "--sim",
            "none",
            "--",
            "/no/such/program"
        ]))
        .status,
        Some(127)
    );
    assert_eq!(
        started("echo; kill -ABRT $$").0.wait().unwrap().signal(),
        Some(6)
    );
}

#[test]
#[ignore = "needs the release build"]
fn signals_reach_the_program() {
    let (mut coxa, _) = started("trap 'exit 9' TERM; echo; while :; do sleep 0.01; done");
    Outcome::of(Command::new("sh").args(["-c", &format!("kill {}", coxa.id())])).passed();
    assert_eq!(coxa.wait().unwrap().code(), Some(9));
}

#[test]
#[ignore = "needs the release build"]
fn the_program_does_not_outlive_a_killed_coxa() {
    let (mut coxa, mut output) =
        started("echo; i=0; while [ $i -lt 200 ]; do sleep 0.1; i=$((i + 1)); done; echo alive");
    coxa.kill().and_then(|()| coxa.wait()).unwrap();
    assert_eq!(std::io::read_to_string(&mut output).unwrap(), "");
}

#[test]
#[ignore = "needs the release build"]
fn mistakes_in_settings_are_named() {
    let file = machine_file("[[gpu]]\nchip = 'gfx908'\ncompute_units = 500\nvram_mib = 1024\n");
    for (arguments, message) in [
        (
            &["rx6900"][..],
            "`rx6900` is not a preset (rx6800xt, 2xmi100, mi250x,",
        ),
        (
            &[&*file.to_string_lossy()],
            "line 3: compute_units is 500, but must be between 8 and 128",
        ),
        (&["mi250x", "--kernel", "6.2"], "use 6.1 or 6.12"),
        (
            &["mi250x", "--inject", "reset:soon"],
            "a reset takes a time such as 500ms",
        ),
    ] {
        let outcome = Outcome::of(coxa(["sim"]).args(arguments).args(["--", "true"]));
        assert!(
            outcome.status != Some(0) && outcome.stderr.contains(message),
            "{outcome:?}"
        );
    }
    Outcome::of(&mut coxa([
        "sim", " MI250X ", "--kernel", " 6.1", "--", "true",
    ]))
    .passed();
}

#[test]
#[ignore = "needs the release build"]
fn run_picks_a_preset_and_wins_over_an_rpath() {
    let program = with_rpath();
    // On the machine with no GPU, the inner command sees none even if this computer has one.
    let outcome = Outcome::of(
        coxa(["sim", "none", "--"])
            .arg(coxa_path())
            .args(["run", "--", "env", "A=1"])
            .arg(program),
    );
    assert!(
        outcome.stderr.contains("simulated mi250x") && !outcome.stderr.contains("warning"),
        "{outcome:?}"
    );
    let ours = coxa_path().with_file_name("libamdhip64.so.5");
    assert!(
        outcome
            .passed()
            .starts_with(&format!("{} gfx90a", ours.display()))
    );

    let in_script = |script: String| {
        Outcome::of(&mut coxa([
            "run", "--sim", "mi250x", "--", "sh", "-c", &script,
        ]))
    };
    let outcome = in_script(format!("'{}'; true", program.display()));
    assert!(!outcome.stderr.contains("warning"), "{outcome:?}");
    assert!(outcome.passed().starts_with(ours.to_str().unwrap()));

    // Only a script that undoes the variables gets past it.
    let outcome = in_script(format!("env -u LD_AUDIT '{}'; true", program.display()));
    assert!(
        outcome
            .stderr
            .contains("has loaded AMD's runtime all the same"),
        "{outcome:?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn python_gets_a_preset_that_its_packages_have_code_for() {
    for (word, preset) in [
        ("train.py", "mi250x"),
        ("/env/bin/python3", "mi250x"),
        ("other", "rx6800xt"),
    ] {
        let outcome = Outcome::of(
            coxa(["sim", "none", "--"])
                .arg(coxa_path())
                .args(["run", "--", "true", word]),
        );
        assert!(outcome.stderr.contains(preset), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs the release build"]
fn a_trace_starts_empty_and_has_an_absolute_path() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().canonicalize().unwrap().join("my trace");
    std::fs::write(&file, "[\n{\"name\":\"old\"}\n]\n").unwrap();
    let mut run = coxa([
        "run",
        "--sim",
        "none",
        "--trace",
        "my trace",
        "--",
        "printenv",
        "COXA_TRACE",
    ]);
    assert_eq!(
        Outcome::of(run.current_dir(&directory)).passed(),
        format!("{}\n", file.display())
    );
    assert_eq!(std::fs::read(file).unwrap(), b"");
    let outcome = Outcome::of(&mut coxa([
        "run",
        "--sim",
        "none",
        "--trace",
        "/no/such/trace",
        "--",
        "true",
    ]));
    assert!(
        outcome
            .stderr
            .contains("--trace cannot write to /no/such/trace"),
        "{outcome:?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn a_forgotten_file_name_does_not_cost_the_program() {
    let program = machine_file("#!/bin/sh\n");
    for option in ["--trace", "--stats"] {
        let outcome = Outcome::of(
            coxa(["run", "--sim", "none", option])
                .arg(&program)
                .arg("true"),
        );
        assert!(
            outcome.status == Some(1) && outcome.stderr.contains("will not overwrite"),
            "{outcome:?}"
        );
        assert_eq!(std::fs::read(&program).unwrap(), b"#!/bin/sh\n");
    }
}

#[test]
#[ignore = "needs the release build"]
fn traces_and_counters_replace_those_of_an_earlier_run() {
    let directory = tempfile::tempdir().unwrap();
    let sizes = [(); 2].map(|()| {
        let mut run = coxa([
            "run", "--sim", "mi250x", "--trace", "trace", "--stats", "stats", "--",
        ]);
        Outcome::of(run.arg(with_rpath()).current_dir(&directory)).passed();
        ["trace", "stats"].map(|name| {
            std::fs::read_to_string(directory.path().join(name))
                .unwrap()
                .lines()
                .count()
        })
    });
    assert!(sizes[0] == sizes[1] && !sizes[0].contains(&0), "{sizes:?}");
}

#[test]
#[ignore = "needs the release build"]
fn a_program_that_cannot_start_comes_with_advice() {
    let directory = tempfile::tempdir().unwrap();
    for (name, advice) in [
        ("my-program", "write ./my-program"),
        ("./a.hip", "coxa cc ./a.hip"),
    ] {
        std::fs::write(directory.path().join(name), "").unwrap();
        let outcome = Outcome::of(coxa(["run", "--sim", "none", name]).current_dir(&directory));
        assert!(outcome.stderr.contains(advice), "{outcome:?}");
    }
}

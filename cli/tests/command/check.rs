//! `coxa run --check`, on the mistakes in `bugs.hip` and on their mended twins.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gpu_sim_conformance::{Outcome, build_directory, coxa};
use serde_json::{Value, json};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/bugs.hip");
/// One GPU with waves of 64 lanes, and one with 32.
const MACHINES: [&str; 2] = ["mi250x", "rx6800xt"];
const FOUND: Option<i32> = Some(70);

fn build(name: &str, options: &[&str]) -> PathBuf {
    let program = build_directory().join(name);
    let mut command = coxa(["cc", "--offload-arch=gfx90a", "--offload-arch=gfx1030"]);
    Outcome::of(command.args(options).args([SOURCE, "-o"]).arg(&program)).passed();
    program
}

/// The program with lines, at `-O0` and at `-O2`.
fn programs() -> &'static [PathBuf; 2] {
    static PROGRAMS: OnceLock<[PathBuf; 2]> = OnceLock::new();
    PROGRAMS
        .get_or_init(|| ["-O0", "-O2"].map(|level| build(&format!("bugs{level}"), &[level, "-g"])))
}

/// The number of the line that is marked `@name`.
fn line(name: &str) -> usize {
    let source = std::fs::read_to_string(SOURCE).unwrap();
    let marked = |line: &str| line.ends_with(&format!("// @{name}"));
    source.lines().position(marked).expect(name) + 1
}

fn run(options: &[&str], program: &Path, words: [&str; 2]) -> Outcome {
    Outcome::of(
        coxa(["run"])
            .args(options)
            .arg("--")
            .arg(program)
            .args(words),
    )
}

/// A checked run, and its JSON.
fn check(options: &[&str], program: &Path, words: [&str; 2]) -> (Outcome, Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let json = ["--check", "--check-json", file.path().to_str().unwrap()];
    let outcome = run(&[options, &json].concat(), program, words);
    let json = serde_json::from_reader(&file).unwrap_or_else(|_| panic!("{outcome:#?}"));
    (outcome, json)
}

fn everywhere(test: impl Fn(&[&str], &Path)) {
    for program in programs() {
        for machine in MACHINES {
            test(&["--sim", machine, "--check-leaks"], program);
        }
    }
}

fn is_clean(name: &str) {
    everywhere(|options, program| {
        let (outcome, json) = check(options, program, [name, "0"]);
        assert!(
            json["reports"] == json!([]) && json["launches"] != 0,
            "{outcome:#?}"
        );
        outcome.passed();
    });
}

/// Asserts that the mistake `name` gets one report, whose text has each of `phrases` and names the
/// marked `lines` in that order, and that its twin gets none.
fn is_found(name: &str, kind: &str, lines: &[&str], phrases: &[&str]) {
    everywhere(|options, program| {
        // A program that ends at a fault frees nothing.
        let options = &options[..if kind == "leak" { 3 } else { 2 }];
        let (outcome, json) = check(options, program, [name, "1"]);
        let reports = json["reports"].as_array().unwrap();
        assert!(
            outcome.status == FOUND && reports.len() == 1,
            "{outcome:#?}"
        );
        assert_eq!(reports[0]["kind"], kind, "{outcome:#?}");
        let stacks = [
            "/thread",
            "/other_thread",
            "/allocation/made",
            "/allocation/freed",
        ];
        let first_line = |owner| {
            reports[0]
                .pointer(&format!("{owner}/stack/0/line"))?
                .as_u64()
        };
        let found: Vec<_> = stacks.into_iter().filter_map(first_line).collect();
        let wanted: Vec<_> = lines.iter().map(|name| line(name) as u64).collect();
        assert_eq!(found, wanted, "{outcome:#?}");
        let places = wanted.iter().map(|line| format!("bugs.hip:{line} in "));
        for phrase in places.chain(phrases.iter().map(|phrase| phrase.to_string())) {
            assert!(outcome.stderr.contains(&phrase), "{phrase}: {outcome:#?}");
        }
    });
    is_clean(name);
}

#[test]
#[ignore = "needs the release build"]
fn an_access_outside_an_allocation_is_found_to_the_byte() {
    let found =
        |name, lines: &[&str], phrases: &[&str]| is_found(name, "out-of-bounds", lines, phrases);
    let thread = "Thread (0,0,0) of block (1,0,0) writes 4 bytes";
    let just_after = "is 0 bytes after the end of an allocation of";
    found(
        "past-end",
        &["fill", "allocate"],
        &["kernel fill(int*, int)", thread, just_after],
    );
    found(
        "before-start",
        &["peek", "allocate"],
        &["is 1 byte before the start of"],
    );
    found(
        "odd-size",
        &["peek", "odd-size"],
        &[just_after, "1001 bytes", "Thread (1,0,0)"],
    );
    found("scalar", &["add-four", "allocate"], &[just_after]);
    found(
        "freed",
        &["fill", "allocate", "free"],
        &["write after free", "Freed by hipFree", "256 times"],
    );
    found("null", &["fill"], &["null pointer"]);
}

#[test]
#[ignore = "needs the release build"]
fn every_kind_of_allocation_has_its_bounds() {
    let found = |name, lines, call| is_found(name, "out-of-bounds", lines, &[call]);
    found("pinned", &["add-up", "pinned"], "by hipHostMalloc");
    found("managed", &["add-up", "managed"], "by hipMallocManaged");
    found("registered", &["fill", "registered"], "by hipHostRegister");
    found("looked-up", &["fill", "looked-up"], "by hipMalloc");
    found("imported", &["fill", "open"], "by hipIpcOpenMemHandle");
    found(
        "pool",
        &["fill", "pool-allocate"],
        "an allocation of 1024 bytes",
    );
    found(
        "pool-freed",
        &["fill", "pool-allocate", "pool-free"],
        "Freed by hipFreeAsync",
    );
    found("graph", &["fill", "graph"], "3 times");
}

#[test]
#[ignore = "needs the release build"]
fn an_access_past_shared_memory_is_found() {
    is_found(
        "static",
        "out-of-bounds",
        &["static"],
        &["at offset 1024", "1024 static and 0 dynamic"],
    );
    is_found(
        "dynamic",
        "out-of-bounds",
        &["dynamic"],
        &["Thread (99,0,0)", "0 static and 399 dynamic"],
    );
}

#[test]
#[ignore = "needs the release build"]
fn a_read_of_unwritten_memory_is_found() {
    let found =
        |name, line, phrase| is_found(name, "uninitialized", &[line, "allocate"], &[phrase]);
    found("short-copy", "add-up", "is 1020 bytes into");
    found("copied-on", "add-up", "is 262140 bytes into");
    found("last-byte", "peek", "is 62 bytes into");
    found("accumulator", "accumulate", "atomically updates");
    found("merged-loads", "add-pairs", "is 1020 bytes into");
}

#[test]
#[ignore = "needs the release build"]
fn padding_and_what_the_cpu_has_written_may_be_read() {
    is_clean("padding");
    is_clean("written-by-cpu");
}

#[test]
#[ignore = "needs the release build"]
fn a_race_on_shared_memory_is_found_with_both_lines() {
    is_found(
        "read-after-write",
        "race",
        &["reverse-read", "reverse-write"],
        &["3 blocks"],
    );
    is_found(
        "write-after-read",
        "race",
        &["reverse-read", "reverse-again"],
        &[],
    );
    is_found("two-writes", "race", &["elect", "elect"], &[]);
    is_found(
        "atomics",
        "race",
        &["publish", "count"],
        &["atomically updates"],
    );
    is_found(
        "long-phase",
        "race",
        &["early-read", "late-write"],
        &["Thread (255,0,0)"],
    );
}

#[test]
#[ignore = "needs the release build"]
fn a_leak_is_found_on_request() {
    is_found(
        "leak",
        "leak",
        &["leak"],
        &["leak of 300 bytes", "3 allocations"],
    );
    run(&["--check"], &programs()[1], ["leak", "1"]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn a_fault_or_a_trap_gets_its_line_in_any_simulated_run() {
    is_found("assert", "trap", &["assert"], &["Thread (255,0,0)"]);
    everywhere(|options, program| {
        for (name, title, marker) in [("null", "page fault", "fill"), ("assert", "trap", "assert")]
        {
            let outcome = run(&options[..2], program, [name, "1"]);
            let is_named = outcome.stderr.contains(&format!("coxa: {title} in kernel"))
                && outcome
                    .stderr
                    .contains(&format!("bugs.hip:{} in ", line(marker)));
            assert!(is_named && outcome.status == Some(1), "{outcome:#?}");
        }
    });
}

#[test]
#[ignore = "needs the release build"]
fn without_lines_a_report_has_the_kernel_and_an_offset() {
    let outcome = run(&["--check"], &build("bugs", &["-O2"]), ["past-end", "1"]);
    let has = |phrase| outcome.stderr.contains(phrase);
    assert!(
        has("at fill(int*, int)+0x") && has("with -g") && outcome.status == FOUND,
        "{outcome:#?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn reports_can_be_limited_and_ignored() {
    let program = &programs()[1];
    // The program ends at its fault, and so leaks too.
    let (outcome, json) = check(
        &["--check-leaks", "--check-limit", "1"],
        program,
        ["null", "1"],
    );
    assert_eq!(json["reports"].as_array().unwrap().len(), 1);
    assert_eq!(
        (outcome.status, &json["reports_left_out"]),
        (FOUND, &json!(1))
    );

    let ignoring = |what| run(&["--check-ignore", what], program, ["two-writes", "1"]).status;
    assert_eq!(
        ["race", "Race:elect", "race:bugs.hip"].map(ignoring),
        [Some(0); 3]
    );
    assert_eq!(["leak", "race:reverse"].map(ignoring), [FOUND; 2]);
    assert_eq!(ignoring("races"), Some(2));
}

#[test]
#[ignore = "needs the release build"]
fn a_run_that_checks_nothing_says_so() {
    let outcome = run(&["--check"], Path::new("true"), ["", ""]);
    assert!(
        outcome.stderr.contains("nothing was checked"),
        "{outcome:#?}"
    );
    let outcome = run(&["--check", "--no-execute"], Path::new("true"), ["", ""]);
    assert_eq!(outcome.status, Some(1), "{outcome:#?}");
}

//! The same scenarios on the model of Linux and on Linux's own driver, which must agree.
//!
//! Each test boots a guest, so they run only on request:
//! `cargo test --release --test real_driver -- --ignored --test-threads 1`.

use std::process::Command;

use gpu_sim_conformance::{KERNELS, Outcome, client, scenario};

const REAL_DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/real-driver");
/// Runs each scenario that follows the client on its command line, and prints those that fail.
const RUN_EACH: &str = r#"for name; do timeout -s KILL 30 "$0" "$name" >&2 || echo "$name"; done"#;

/// The scenarios that are not compared, and why.
const LEFT_OUT: &[(&str, &str)] = &[
    ("radv_graphics_queue", "RADV does not drive an MI100"),
    ("radv_compute_queue", "RADV does not drive an MI100"),
    ("radv_pending_fence", "RADV does not drive an MI100"),
    ("after_a_reset", "it waits for an injected reset"),
    (
        "barrier_value",
        "an MI100 lacks the packet, and the device's report would fail the run",
    ),
    (
        "held_by_another_process",
        "it counts VRAM to the byte, and Linux also counts page tables",
    ),
    (
        "syncobjs",
        "it fails now and then under Linux 6.1, for a cause that is not known",
    ),
    ("few_descriptors", "it reads the simulator's counters"),
    ("outlives_its_creator", "it reads the simulator's counters"),
    ("crosses_namespaces", "it reads the simulator's counters"),
    ("orphan_holds_nothing", "it reads the simulator's counters"),
    ("two_dispatches", "it reads the simulator's counters"),
];

/// The scenarios that hold on the model and not on Linux, with the releases and the reason.
const DIFFERENT: &[(&str, &[&str], &str)] = &[
    (
        "start_up_order",
        &KERNELS,
        "Linux acquires a VM from another GPU's render node",
    ),
    (
        "userptr_taken_away",
        &KERNELS,
        "Linux keeps the old pages, so nothing faults",
    ),
    (
        "userptr_taken_from_sdma",
        &KERNELS,
        "Linux keeps the old pages, so nothing faults",
    ),
    ("busy_buffers", &["6.1"], "Linux 6.1 unmaps a live ring"),
];

fn compare(kernel: &str) {
    let listing = Outcome::of(Command::new(client()).arg("--list")).passed();
    let is_compared = |name: &&str| LEFT_OUT.iter().all(|(left_out, _)| left_out != name);
    let holds_on_model =
        |name: &&str| scenario("2xmi100", &["--kernel", kernel], &[name]).status == Some(0);
    let names: Vec<_> = listing
        .lines()
        .filter(is_compared)
        .filter(holds_on_model)
        .collect();
    assert!(
        names.len() > listing.lines().count() / 2,
        "few scenarios hold on the model: {names:?}"
    );

    let mut guest = Command::new(REAL_DRIVER);
    guest
        .args(["--kernel", kernel, "--hive", "--", "sh", "-c", RUN_EACH])
        .arg(client())
        .args(&names);
    let outcome = Outcome::of(&mut guest);
    let complaints = &outcome.stderr;
    assert_eq!(outcome.status, Some(0), "{}\n{complaints}", outcome.stdout);

    let mut failed: Vec<_> = outcome.stdout.lines().collect();
    let different = DIFFERENT
        .iter()
        .filter(|(_, kernels, _)| kernels.contains(&kernel));
    let mut expected: Vec<_> = different.map(|&(name, _, _)| name).collect();
    failed.sort_unstable();
    expected.sort_unstable();
    assert_eq!(failed, expected, "{complaints}");
    println!(
        "Linux {kernel} agrees with the model on {} of {}",
        names.len() - failed.len(),
        names.len()
    );
}

#[test]
#[ignore = "boots a guest"]
fn linux_6_1_agrees_with_its_model() {
    compare("6.1");
}

#[test]
#[ignore = "boots a guest"]
fn linux_6_12_agrees_with_its_model() {
    compare("6.12");
}

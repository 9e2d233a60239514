//! The settings of machine files, and the simulator's options.

use gpu_sim_conformance::{caught, hold, machine_file, scenario};

const ONE_GPU: &str = "[[gpu]]\nchip = 'gfx90a'\ncompute_units = 104\nvram_mib = 65520\n";

#[test]
#[ignore = "needs the release build"]
fn a_machine_file_turns_svm_on() {
    hold(
        machine_file(&format!("svm = true\n{ONE_GPU}")),
        &["shared_virtual_memory"],
    );
}

#[test]
#[ignore = "needs the release build"]
fn a_machine_file_turns_pcie_atomics_off() {
    caught(
        machine_file(&format!("pcie_atomics = false\n{ONE_GPU}")),
        "pcie-atomics",
        &["atomic_on_host_memory"],
    );
}

#[test]
#[ignore = "needs the release build"]
fn stress_keeps_right_programs_right() {
    for seed in ["1", "2", "3"] {
        for name in [
            "work_runs_late",
            "side_by_side",
            "sdma_packets",
            "neighbours_need_no_fence",
            "scratch_on_demand",
        ] {
            scenario("2xmi100", &["--stress", seed], &[name]).passed();
        }
    }
}

#[test]
#[ignore = "needs the release build"]
fn options_decide_what_becomes_of_a_dispatch() {
    for (options, expected) in [
        (&[][..], "ran ran "),
        (&["--no-execute"], "skipped skipped "),
        (&["--inject", "hang:2"], "ran hung "),
        (&["--inject", " Fault : 2"], "ran fault "),
        (&["--inject", "reset-at-packet:2"], "ran reset "),
        (&["--inject", "reset-at-ioctl:10"], "reset reset "),
    ] {
        assert_eq!(
            scenario("rx6800xt", options, &["two_dispatches"]).passed(),
            expected,
            "{options:?}"
        );
    }
}

#[test]
#[ignore = "needs the release build"]
fn the_nth_ioctl_fails() {
    let outcome = scenario("rx6800xt", &["--inject", "fail-ioctl:3"], &["busy_buffers"]);
    assert!(
        outcome
            .stderr
            .contains("set_memory_policy(&gpus[i]) is 12, not 0"),
        "{outcome:?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn checks_can_be_turned_off() {
    scenario("rx6800xt", &["--no-checks"], &["memory_policy", "wrong"]).passed();
    scenario(
        "rx6800xt",
        &["--allow", " Memory-Policy"],
        &["memory_policy", "wrong"],
    )
    .passed();
    scenario(
        "rx6800xt",
        &["--allow", "scratch"],
        &["memory_policy", "wrong"],
    )
    .broke("memory-policy");
}

#[test]
#[ignore = "needs the release build"]
fn stats_count_what_all_processes_did() {
    let file = machine_file("");
    scenario(
        "2xmi100",
        &["--stats", &file.to_string_lossy()],
        &["outlives_its_creator"],
    )
    .passed();
    let stats = std::fs::read_to_string(&file).unwrap();
    for line in [
        "packets 2",
        "dispatches 2",
        "doorbells 2",
        "queues_created 2",
        "cross_process_imports 1",
        "live_buffers 0",
    ] {
        assert!(
            stats.lines().any(|found| found == line),
            "{line} is not in {stats}"
        );
    }
    let outcome = scenario("rx6800xt", &["--stats"], &["memory_policy"]);
    assert!(
        outcome.stderr.contains("ioctls 12\n") && outcome.stderr.contains("buffers_at_exit 4\n"),
        "{outcome:?}"
    );
}

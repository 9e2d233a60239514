//! Several processes and queues on one machine.

use gpu_sim_conformance::{Outcome, PRESETS, client, coxa, hold, scenario};

#[test]
#[ignore = "needs the release build"]
fn buffers_pass_between_processes_and_go_with_their_last_user() {
    hold(
        "2xmi100",
        &[
            "outlives_its_creator",
            "crosses_namespaces",
            "orphan_holds_nothing",
        ],
    );
}

#[test]
#[ignore = "needs the release build"]
fn a_program_finds_the_machine_after_its_descriptors_and_network_are_taken() {
    let script = "exec 232>&-; exec unshare --user --net --pid --mount --fork \"$0\" sdma_packets";
    Outcome::of(coxa(["sim", "rx6800xt", "--", "bash", "-c", script]).arg(client())).passed();
}

#[test]
#[ignore = "needs the release build"]
fn waves_of_all_queues_run_side_by_side() {
    hold("2xmi100", &["side_by_side"]);
}

#[test]
#[ignore = "needs the release build"]
fn sdma_runs_every_packet() {
    PRESETS
        .into_iter()
        .for_each(|machine| hold(machine, &["sdma_packets"]));
}

#[test]
#[ignore = "needs the release build"]
fn the_programs_own_crash_reaches_its_handler() {
    const SIGSEGV: i32 = 11;
    assert_eq!(
        scenario("rx6800xt", &[], &["own_crash_handler"]).status,
        Some(SIGSEGV)
    );
}

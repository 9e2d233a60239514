//! One test for each thing that hardware or the kernel would punish, numbered as in
//! `docs/simulator.md`.

use gpu_sim_conformance::{KERNELS, PRESETS, caught, hold, machine_file, scenario};

#[test]
#[ignore = "needs the release build"]
fn p01_newer_foreign_and_inherited_ioctls_are_refused() {
    hold("rx6800xt", &["newer_and_foreign_ioctls"]);
}

#[test]
#[ignore = "needs the release build"]
fn p02_start_up_has_an_order() {
    hold("2xmi100", &["start_up_order"]);
    caught("rx6800xt", "memory-policy", &["memory_policy"]);
    let two_with_mes =
        machine_file(&"[[gpu]]\nchip = 'gfx1100'\ncompute_units = 48\nvram_mib = 8192\n".repeat(2));
    hold(&two_with_mes, &["runtime_enable_reaches_every_gpu"]);
    scenario(
        &two_with_mes,
        &[],
        &["runtime_enable_reaches_every_gpu", "wrong"],
    )
    .broke("sleeping-gpu");
}

#[test]
#[ignore = "needs the release build"]
fn p03_each_gpu_has_its_own_page_table() {
    hold(
        "2xmi100",
        &[
            "plain_host_pointer",
            "arguments_on_another_gpu",
            "signal_on_another_gpu",
            "event_page_on_another_gpu",
        ],
    );
    hold(
        "rx6800xt",
        &["read_only_page", "code_in_data_page", "bad_addresses"],
    );
}

#[test]
#[ignore = "needs the release build"]
fn p04_the_cpu_reaches_vram_only_through_the_bar_and_the_hdp() {
    hold("2xmi100", &["bad_mmaps"]);
    caught("small-bar", "small-bar", &["vram_outside_the_bar"]);
    caught("rx6800xt", "hdp-flush", &["hdp_flush"]);
}

#[test]
#[ignore = "needs the release build"]
fn p05_queue_buffers_follow_linux_6_12() {
    let scenarios = [
        "ring_in_larger_mapping",
        "pointers_in_larger_mapping",
        "control_stack_size",
        "save_area_size",
    ];
    caught("rx6800xt", "queue-buffers", &scenarios);
    caught("mi250x", "queue-buffers", &scenarios);
    hold("2xmi100", &["busy_buffers"]);
}

#[test]
#[ignore = "needs the release build"]
fn p06_rings_need_the_right_doorbell_and_whole_packets() {
    hold("rx6800xt", &["doorbell_and_header"]);
    caught(
        "rx6800xt",
        "doorbell",
        &["stale_write_pointer", "ring_overrun"],
    );
    caught(
        "2xmi100",
        "packet",
        &[
            "sdma_packet_at_ring_end",
            "sdma_count",
            "oversized_workgroup",
        ],
    );
    scenario("mi250x", &[], &["sdma_count", "wrong"]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn p07_work_runs_late_and_overlaps() {
    hold("rx6800xt", &["work_runs_late"]);
    scenario("rx6800xt", &["--stress", "1"], &["evictions"]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn p08_cached_memory_needs_fences() {
    for machine in PRESETS {
        caught(
            machine,
            "missing-release",
            &["release_to_cpu", "release_to_user_pages"],
        );
        caught(machine, "missing-acquire", &["acquire_from_cpu"]);
        hold(machine, &["neighbours_need_no_fence"]);
    }
    caught(
        "mi250x",
        "missing-release",
        &["release_to_sdma", "release_to_peer"],
    );
    caught("rx6800xt", "missing-release", &["release_from_sdma"]);
    caught("2xmi100", "missing-acquire", &["acquire_from_sdma"]);
    caught("2xmi100", "cached-signal", &["signal_in_cached_memory"]);
    scenario("2xmi100", &["--kernel", "6.1"], &["signal_in_an_import"]).broke("cached-signal");
    scenario("2xmi100", &["--kernel", "6.12"], &["signal_in_an_import"]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn p09_old_code_runs_until_acquire_mem() {
    caught("rx6800xt", "stale-code", &["code_at_a_reused_address"]);
    caught("2xmi100", "stale-code", &["code_at_a_reused_address"]);
}

#[test]
#[ignore = "needs the release build"]
fn p10_scratch_must_cover_a_dispatch_and_fresh_memory_is_poisoned() {
    for machine in PRESETS {
        caught(
            machine,
            "scratch",
            &["scratch_on_demand", "scratch_wave_size"],
        );
        hold(machine, &["poison"]);
    }
}

#[test]
#[ignore = "needs the release build"]
fn p11_barriers_are_exact_and_barrier_value_is_rare() {
    hold("mi250x", &["barrier_value", "barrier_needs_zero"]);
    for kernel in KERNELS {
        scenario("2xmi100", &["--kernel", kernel], &["barrier_value"]).broke("packet");
        scenario("rx6800xt", &["--kernel", kernel], &["barrier_value"]).broke("packet");
    }
}

#[test]
#[ignore = "needs the release build"]
fn p12_traps_are_lost_without_a_handler() {
    PRESETS
        .into_iter()
        .for_each(|machine| caught(machine, "trap-handler", &["no_trap_handler"]));
}

#[test]
#[ignore = "needs the release build"]
fn p13_events_wake_only_through_the_mailbox() {
    hold("rx6800xt", &["mailbox", "lost_wake_up", "event_limits"]);
}

#[test]
#[ignore = "needs the release build"]
fn p14_nothing_completes_after_a_fault_or_a_reset() {
    hold("2xmi100", &["after_a_fault", "endless_kernel"]);
    for kernel in KERNELS {
        scenario(
            "2xmi100",
            &["--kernel", kernel, "--inject", "reset:50ms"],
            &["after_a_reset"],
        )
        .passed();
    }
}

#[test]
#[ignore = "needs the release build"]
fn p15_queues_memory_and_descriptors_run_out() {
    hold(
        "2xmi100",
        &["queue_limit", "held_by_another_process", "few_descriptors"],
    );
}

#[test]
#[ignore = "needs the release build"]
fn p16_dma_bufs_have_each_kernels_traps() {
    hold("2xmi100", &["imports", "gem_close_after_map"]);
    scenario(
        "2xmi100",
        &["--kernel", "6.1"],
        &["gem_close_after_map", "wrong"],
    )
    .broke("gem-handle");
    scenario(
        "2xmi100",
        &["--kernel", "6.12"],
        &["gem_close_after_map", "wrong"],
    )
    .passed();
    scenario("2xmi100", &[], &["shared_handle_table"]).passed();
    scenario("2xmi100", &[], &["shared_handle_table", "wrong"]).broke("gem-handle");
    scenario("2xmi100", &["--iommu"], &["shared_handle_table_and_a_peer"]).passed();
    scenario(
        "2xmi100",
        &["--iommu"],
        &["shared_handle_table_and_a_peer", "wrong"],
    )
    .broke("gem-handle");
    scenario("2xmi100", &[], &["shared_handle_table_and_a_peer", "wrong"]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn p17_peer_vram_needs_a_link() {
    let gpu = "[[gpu]]\nchip = 'gfx1030'\ncompute_units = 60\nvram_mib = 16368\n";
    let pcie = machine_file(&format!("links = 'pcie'\n{gpu}{gpu}"));
    assert_eq!(
        scenario("no-peers", &[], &["peer_vram"]).passed(),
        "mapped on 1\n"
    );
    assert_eq!(
        scenario("2xmi100", &[], &["peer_vram"]).passed(),
        "mapped on 2\n"
    );
    assert_eq!(
        scenario(&pcie, &[], &["peer_vram"]).passed(),
        "mapped on 2\n"
    );
}

#[test]
#[ignore = "needs the release build"]
fn p18_user_pages_can_vanish() {
    hold(
        "rx6800xt",
        &[
            "userptr_taken_away",
            "userptr_taken_from_sdma",
            "mappings_in_a_child",
        ],
    );
    hold("rx6800xt", &["userptr_of_read_only_pages"]);
}

#[test]
#[ignore = "needs the release build"]
fn p19_syncobjs_follow_the_kernel() {
    hold("rx6800xt", &["syncobjs"]);
}

#[test]
#[ignore = "needs the release build"]
fn p20_ids_minors_nodes_and_clocks_are_awkward() {
    hold("no-peers", &["naive_topology"]);
}

#[test]
#[ignore = "needs the release build"]
fn kernel_arguments_are_aligned_to_16_bytes() {
    caught("rx6800xt", "argument-alignment", &["argument_alignment"]);
}

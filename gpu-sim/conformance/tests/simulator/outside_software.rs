//! Unmodified programs and drivers from Debian. The suites run AMD's HIP runtimes as well.

use gpu_sim_conformance::{KERNELS, Outcome, coxa, hold, scenario};

fn output_on(machine: &str, kernel: &str, program: &[&str]) -> String {
    let output =
        Outcome::of(coxa(["sim", machine, "--kernel", kernel, "--"]).args(program)).passed();
    output
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}

#[test]
#[ignore = "needs the release build"]
fn rocminfo_describes_each_preset_as_the_real_card() {
    for (machine, gpus, name, isa, units, wave, kib) in [
        (
            "rx6800xt",
            1,
            "AMD Radeon RX 6800 XT",
            "gfx1030",
            72,
            32,
            16_760_832,
        ),
        (
            "2xmi100",
            2,
            "AMD Instinct MI100",
            "gfx908:sramecc+:xnack-",
            120,
            64,
            33_538_048,
        ),
        (
            "no-peers",
            2,
            "AMD Instinct MI100",
            "gfx908:sramecc+:xnack-",
            120,
            64,
            33_538_048,
        ),
        (
            "radeonvii",
            1,
            "AMD Radeon VII",
            "gfx906:sramecc+:xnack-",
            60,
            64,
            16_760_832,
        ),
        (
            "mi250x",
            2,
            "AMD Instinct MI250X",
            "gfx90a:sramecc+:xnack-",
            110,
            64,
            67_092_480,
        ),
    ] {
        for kernel in KERNELS {
            let listing = output_on(machine, kernel, &["rocminfo"]);
            for line in [
                format!("Marketing Name: {name}\n"),
                format!("Name: amdgcn-amd-amdhsa--{isa}\n"),
                format!("Compute Unit: {units}\nSIMDs per CU: {}\n", wave / 16),
                format!("Wavefront Size: {wave}("),
                format!("COARSE GRAINED\nSize: {kib}("),
            ] {
                assert_eq!(
                    listing.matches(&line).count(),
                    gpus,
                    "{line} on {machine}:\n{listing}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the release build"]
fn lspci_sees_the_simulated_gpus() {
    assert_eq!(
        output_on("2xmi100", "6.12", &["lspci", "-n"]),
        "0c:00.0 0380: 1002:738c (rev 01)\n17:00.0 0380: 1002:738c (rev 01)\n"
    );
    assert_eq!(
        output_on(
            "none",
            "6.12",
            &["sh", "-c", "lspci; test -e /dev/kfd || echo absent"]
        ),
        "absent\n"
    );
}

#[test]
#[ignore = "needs the release build"]
fn radv_fills_and_copies_with_packets_and_shaders() {
    hold("rx6800xt", &["radv_graphics_queue", "radv_compute_queue"]);
    hold("small-bar", &["radv_compute_queue"]);
    scenario("rx6800xt", &["--stress", "5"], &["radv_graphics_queue"]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn radv_submissions_are_asynchronous() {
    scenario("rx6800xt", &["--inject", "hang"], &["radv_pending_fence"]).passed();
}

#[test]
#[ignore = "needs the release build"]
fn syncobjs_answer_as_linux_6_12_did() {
    let (ours, recorded) = (
        scenario("rx6800xt", &[], &["syncobj_answers"]).passed(),
        include_str!("../../clients/syncobj_answers.txt"),
    );
    ours.lines()
        .zip(recorded.lines())
        .for_each(|(ours, recorded)| assert_eq!(ours, recorded));
    assert_eq!(ours.lines().count(), recorded.lines().count());
}

//! `coxa cc`. `scripts/check-builds` compiles and runs with it.

use gpu_sim_conformance::{Outcome, coxa, coxa_path};

#[test]
#[ignore = "needs the release build"]
fn cc_compiles_for_the_gpus_that_are_there() {
    let arguments = |machine| {
        let mut cc = coxa(["sim", machine, "--"]);
        Outcome::of(
            cc.arg(coxa_path())
                .args(["cc", "a.hip"])
                .env("COXA_CLANG", "echo"),
        )
        .passed()
    };
    assert_eq!(arguments("mi250x").matches("--offload-arch=").count(), 1);
    assert!(arguments("mi250x").contains("=gfx90a") && arguments("none").contains("=gfx1030"));
}

#[test]
#[ignore = "needs the release build"]
fn settings_may_be_empty_or_have_spaces() {
    let mut cc = coxa(["cc", "a.hip"]);
    let arguments = Outcome::of(
        cc.env("COXA_CLANG", " echo ")
            .env("HIP_DEVICE_LIB_PATH", ""),
    )
    .passed();
    assert!(
        arguments.contains("--rocm-device-lib-path=/usr/lib/"),
        "{arguments}"
    );
    assert!(
        Outcome::of(coxa(["cc", "--version"]).env("COXA_CLANG", ""))
            .passed()
            .contains("clang version 19")
    );
}

#[test]
#[ignore = "needs the release build"]
fn a_gpu_with_no_device_library_gets_the_cure() {
    let cc = |last| {
        let mut cc = coxa(["cc", "--offload-arch=gfx1201", last]);
        cc.env("COXA_CLANG", "echo")
            .env("HIP_DEVICE_LIB_PATH", "/nowhere");
        Outcome::of(&mut cc)
    };
    let refused = cc("a.cu");
    assert!(
        refused.status != Some(0) && refused.stderr.contains("no device library for gfx1201"),
        "{refused:#?}"
    );
    cc("a.o").passed();
}

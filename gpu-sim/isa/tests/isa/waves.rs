//! Launch, barriers, traps, the instruction cache and the checks on a wave's code.

use std::sync::Arc;

use gpu_sim_isa::{
    AqlLaunch, Arch, Dispatch, Gws, KernelDescriptor, Outcome, Stop, TrapHandler, Workgroup,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::machine::DOORBELL_ID;
use crate::program::{
    ALL, BEFORE_GFX11, BEFORE_GFX12, GFX11, GFX12, GFX90A, GFX942, POISON, RECORD, Run,
    SINCE_GFX11, Target, expect,
};

const ILLEGAL: &str = ".long 0xffffffff";

fn many(target: Target, items: usize, body: &str) -> Run {
    Run::new(
        target,
        &target.assemble(&target.source(body)),
        &vec![[0; RECORD]; items],
    )
}

#[test]
fn a_partial_group_packs_its_work_items() {
    for target in ALL {
        let unpack = match target.0 {
            Arch::Gfx908 | Arch::Gfx1030 => "",
            _ => "v_bfe_u32 v1, v0, 10, 10; v_lshrrev_b32 v2, 20, v0; v_and_b32 v0, 1023, v0",
        };
        let group = match target.0 {
            Arch::Gfx1201 => {
                "s_mov_b32 s6, ttmp9; s_and_b32 s7, ttmp7, 0xffff; s_lshr_b32 s8, ttmp7, 16"
            }
            _ => "",
        };
        // Adds 1 to word x + 8 y + 64 z of the heap, for groups of 5 by 3 by 4.
        let body = format!(
            "{unpack}; {group}; v_mad_u32_u24 v0, s6, 5, v0; v_mad_u32_u24 v1, s7, 3, v1; v_mad_u32_u24 v2, s8, 4, v2
            v_lshl_add_u32 v0, v1, 3, v0; v_lshl_add_u32 v0, v2, 6, v0; v_lshlrev_b32 v0, 2, v0
            v_mov_b32 v1, 1; global_atomic_add v0, v1, s[2:3]; s_endpgm"
        );
        let mut run = Run::new(
            target,
            &target.assemble(&body.replace(';', "\n")),
            &[[0; RECORD]],
        );
        run.dispatch.rsrc2 = 6 << 1 | 7 << 7 | 2 << 11;
        (run.dispatch.grid, run.dispatch.group_size) = ([7, 8, 9], [5, 3, 4]);
        run.finish();
        for (index, word) in (0..).zip(run.heap()) {
            assert_eq!(
                *word,
                1000 + index + u32::from(index % 8 < 7 && index / 64 < 9)
            );
        }
    }
}

#[test]
fn a_group_that_follows_another_finds_nothing_of_it() {
    let body = "v_mov_b32 v2, v20; v_mov_b32 v3, s30; v_lshlrev_b32 v10, 2, v0; ds_read_b32 v4, v10; v_mov_b32 v5, v0
        v_mov_b32 v20, 1; s_mov_b32 s30, 1; ds_write_b32 v10, v20";
    for target in ALL {
        let mut run = many(target, 600, body);
        let mut group = Workgroup::new(Arc::new(run.dispatch.clone()), [0; 3], 0);
        // The small group comes between two whole ones.
        let mut later = [[2, 0, 0], [1, 0, 0]].into_iter();
        assert_eq!(
            group.run_series(&run.code, &mut run.machine, 100_000, &mut || later.next()),
            Outcome::Finished
        );
        for (item, record) in (0..).zip(run.records()) {
            assert_eq!(
                record[..4],
                [POISON, POISON, POISON, item % 256],
                "{target:?}"
            );
        }
    }
}

#[test]
fn a_barrier_waits_for_every_wave_that_has_not_ended() {
    let body = "v_readfirstlane_b32 s20, v0; s_cmp_lt_u32 s20, 192; s_cbranch_scc1 1f; s_endpgm; 1:
        v_lshlrev_b32 v10, 2, v0; ds_write_b32 v10, v0; s_waitcnt lgkmcnt(0); s_barrier
        v_mad_i32_i24 v10, v0, -4, 0; ds_read_b32 v2, v10 offset:764";
    for target in ALL {
        for (item, record) in (0..192).zip(many(target, 256, body).finish()) {
            assert_eq!(record[0], 191 - item);
        }
    }
}

#[test]
fn a_global_barrier_waits_for_every_group() {
    for &target in BEFORE_GFX12 {
        let barrier = format!(
            "v_mov_b32 v12, {}; ds_gws_barrier v12 gds",
            768 / target.1 - 1
        );
        let mut init = Run::wave(
            target,
            &format!("s_mov_b32 m0, 0; {}", barrier.replace("barrier", "init")),
        );
        assert!(
            matches!(init.outcome(), Outcome::Halted { .. }),
            "the queue has no resources yet"
        );
        init.machine.gws = Some(Gws::default());
        init.finish();
        let round = format!(
            "global_atomic_add v10, v11, s[2:3]; {barrier}; global_load_dword v2, v10, s[2:3] glc; {barrier}"
        );
        let mut run = many(
            target,
            768,
            &format!("s_mov_b32 m0, 0; v_mov_b32 v10, 0; v_mov_b32 v11, 1; {round}; {round}"),
        );
        run.machine.gws = init.machine.gws;
        assert!(
            run.finish()
                .iter()
                .all(|record| record[0] == 1000 + 2 * 768)
        );
    }
}

#[test]
fn an_endless_wave_yields() {
    for target in ALL {
        assert_eq!(
            Run::wave(target, "1:; s_sleep 1; s_branch 1b").outcome(),
            Outcome::Yielded { idle: true }
        );
    }
    assert_eq!(
        Run::wave(GFX90A, "1:; s_branch 1b").outcome(),
        Outcome::Yielded { idle: false }
    );
}

#[test]
fn without_a_handler_a_trap_is_skipped_and_an_exception_halts() {
    expect(&ALL, "s_trap 2; v_mov_b32 v2, 1", |_, _| [1]);
    for target in ALL {
        for body in [
            ILLEGAL,
            "v_mov_b32 v11, 0x1234567; v_mov_b32 v10, 0; flat_load_dword v2, v[10:11]",
            "s_sethalt 1",
        ] {
            assert!(
                matches!(Run::wave(target, body).outcome(), Outcome::Halted { .. }),
                "{body}"
            );
        }
    }
}

#[test]
fn a_handler_sees_the_trap_and_can_resume_or_halt() {
    let handler = "s_mov_b32 m0, ttmp14; s_sendmsg 1; s_lshr_b32 m0, ttmp1, 16; s_sendmsg 1
        s_getreg_b32 m0, hwreg(HW_REG_TRAPSTS); s_sendmsg 1
        s_mov_b64 ttmp[2:3], exec; s_sendmsg 10; s_mov_b32 m0, exec_lo; s_mov_b64 exec, ttmp[2:3]; s_sendmsg 1
        s_getreg_b32 ttmp2, hwreg(HW_REG_TRAPSTS, 11, 1); s_lshl_b32 ttmp2, ttmp2, 13; s_or_b32 ttmp12, ttmp12, ttmp2
        s_add_u32 ttmp0, ttmp0, 4; s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12; s_rfe_b64 ttmp[0:1]";
    for &target in BEFORE_GFX11 {
        let with_handler = |body: &str| {
            let mut run = Run::wave(target, body);
            let entry = run
                .machine
                .map(&target.assemble(&handler.replace(';', "\n")));
            run.dispatch.trap_handler = Some(TrapHandler { entry, data: 77 });
            run
        };
        let mut resumed =
            with_handler("s_cmp_eq_u32 0, 0; s_trap 3; s_cselect_b32 s20, 5, 6; v_mov_b32 v2, s20");
        assert_eq!(resumed.finish()[0][0], 5);
        assert_eq!(
            resumed.machine.interrupts,
            [77, 3, 0, DOORBELL_ID].map(|m0| (m0, true))
        );
        let mut halted = with_handler(ILLEGAL);
        assert!(
            matches!(halted.outcome(), Outcome::Halted { reason, .. } if reason.contains("illegal"))
        );
        assert_eq!(
            halted.machine.interrupts,
            [77, 0, 1 << 11, DOORBELL_ID].map(|m0| (m0, true))
        );
    }
}

#[test]
fn code_is_stale_until_it_is_invalidated() {
    let mut run = Run::wave(GFX90A, "v_mov_b32 v2, 1");
    assert_eq!(run.finish()[0][0], 1);
    let newer = GFX90A.assemble(&GFX90A.source("v_mov_b32 v2, 2"));
    run.machine
        .buffer(run.dispatch.entry)
        .copy_from_slice(&newer);
    assert_eq!(run.finish()[0][0], 1);
    run.code.invalidate();
    assert_eq!(run.finish()[0][0], 2);
}

#[test]
fn an_unknown_instruction_stops_with_its_name() {
    let Outcome::Stopped(stop) = Run::wave(GFX90A, "s_setvskip 1, 0").outcome() else {
        panic!("it ran")
    };
    assert!(stop.to_string().contains("s_setvskip"), "{stop}");
}

fn violation(target: Target, body: &str) -> Option<String> {
    match Run::wave(target, body).outcome() {
        Outcome::Finished => None,
        Outcome::Stopped(Stop::Violation { message, .. }) => Some(message),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_register_beyond_the_allocation_is_reported() {
    for target in ALL {
        assert!(
            violation(target, "v_mov_b32 v200, 0")
                .unwrap()
                .contains("v200")
        );
    }
}

#[test]
fn a_read_before_its_wait_is_reported() {
    let global = "global_load_dwordx2 v[10:11], v1, s[0:1]; global_load_dword v12, v1, s[0:1]";
    let lds = "ds_read_b32 v11, v1; ds_read_b32 v12, v1";
    let scalar = "s_load_dword s20, s[0:1]; s_load_dword s21, s[0:1]";
    for &target in BEFORE_GFX12 {
        for (loads, wait, register, is_early) in [
            (global, "lgkmcnt(0)", "v11", true),
            (global, "vmcnt(1)", "v11", false),
            (global, "vmcnt(1)", "v12", true),
            (lds, "vmcnt(0)", "v11", true),
            (lds, "lgkmcnt(1)", "v11", false),
            (lds, "lgkmcnt(1)", "v12", true),
            (scalar, "lgkmcnt(1)", "s20", true),
            (scalar, "lgkmcnt(0)", "s20", false),
        ] {
            let report = violation(
                target,
                &format!("{loads}; s_waitcnt {wait}; v_mov_b32 v2, {register}"),
            );
            assert_eq!(
                report.is_some_and(|message| message.contains(&format!("reads {register}"))),
                is_early,
                "{loads}; {wait}"
            );
        }
    }
}

#[test]
fn a_load_has_finished_once_a_full_counter_of_others_follows_it() {
    let lds = ("ds_read_b32 v11, v1", "ds_read_b32 v12, v1;");
    let global = (
        "global_load_dword v11, v1, s[0:1]",
        "global_load_dword v12, v1, s[0:1];",
    );
    for (target, (first, other), capacity) in [
        (GFX90A, lds, 15),
        (GFX90A, global, 63),
        (GFX11[0], lds, 63),
        (GFX11[0], global, 63),
    ] {
        for others in [capacity - 1, capacity] {
            let body = format!("{first}; {} v_mov_b32 v2, v11", other.repeat(others));
            assert_eq!(
                violation(target, &body).is_some(),
                others < capacity,
                "{first}, {others}"
            );
        }
    }
}

#[test]
fn one_half_of_a_register_may_be_read_while_the_other_is_loaded() {
    let (low, high) = ("ds_load_u16_d16 v11, v1", "ds_load_u16_d16_hi v11, v1");
    for (reader, reads_low, reads_high) in [
        ("v_cvt_f32_f16 v2, v11", true, false),
        ("v_add_nc_u16 v2, v11, v1 op_sel:[1,0,0]", false, true),
        (
            "v_fma_mix_f32 v2, v11, v1, v1 op_sel:[1,0,0] op_sel_hi:[1,0,0]",
            false,
            true,
        ),
        ("v_pk_add_f16 v2, v11, v1 op_sel_hi:[0,1]", true, false),
        ("v_pk_add_f16 v2, v11, v1", true, true),
        ("ds_store_b16 v1, v11", true, false),
        ("ds_store_b16_d16_hi v1, v11", false, true),
        ("v_mov_b32 v2, v11", true, true),
    ] {
        for (loads, is_early) in [
            (low.into(), reads_low),
            (high.into(), reads_high),
            (format!("{low}; {high}"), true),
            (format!("{low}; {high}; s_waitcnt lgkmcnt(1)"), reads_high),
        ] {
            let report = violation(GFX11[0], &format!("{loads}; {reader}"));
            assert_eq!(report.is_some(), is_early, "{loads}; {reader}");
        }
    }
    // With ECC on its registers, a GPU writes all of one.
    let body = "ds_read_u16_d16_hi v11, v1; v_cvt_f32_f16 v2, v11";
    assert!(violation(GFX90A, body).is_some());
}

#[test]
fn gfx12_waits_for_each_kind_of_load_apart() {
    let loads = "global_load_b32 v10, v1, s[0:1]; ds_load_b32 v11, v1; s_load_b32 s20, s[0:1]";
    for (wait, covered) in [
        ("loadcnt 0", &["v10"][..]),
        ("dscnt 0", &["v11"]),
        ("kmcnt 0", &["s20"]),
        ("loadcnt_dscnt 0", &["v10", "v11"]),
        ("loadcnt_dscnt 0x100", &["v11"]),
        ("storecnt 0", &[]),
    ] {
        for register in ["v10", "v11", "s20"] {
            let body = format!(
                "{loads}; s_wait_{wait}; v_dual_mov_b32 v2, 0 :: v_dual_mov_b32 v3, {register}"
            );
            assert_eq!(
                violation(GFX12[0], &body).is_none(),
                covered.contains(&register),
                "{wait}, {register}"
            );
        }
    }
}

#[test]
fn a_split_barrier_lets_a_wave_work_between_its_halves() {
    // Each wave counts its arrival in LDS, and reads the count after the wait.
    let body = "v_mov_b32 v10, 0; ds_store_b32 v10, v10; s_barrier; v_mov_b32 v11, 1; ds_add_u32 v10, v11
        s_barrier_signal_isfirst -1; s_cselect_b32 s20, 1, 0; v_mov_b32 v3, s20; s_sleep 1; s_barrier_wait -1
        ds_load_b32 v2, v10; s_bfe_u32 s20, ttmp8, 0x50019; v_mov_b32 v4, s20";
    for target in GFX12 {
        let records = many(target, 256, body).finish();
        assert_eq!(
            records.iter().filter(|record| record[1] == 1).count(),
            target.1
        );
        for (item, record) in records.iter().enumerate() {
            assert_eq!([record[0], record[2]], [256, (item / target.1) as u32]);
        }
    }
    assert!(
        violation(GFX12[0], "s_barrier_wait -1")
            .unwrap()
            .contains("not signalled")
    );
}

#[test]
fn a_gfx12_handler_finds_the_trap_in_other_registers() {
    let handler =
        "s_lshr_b32 m0, ttmp1, 28; s_sendmsg 1; s_getreg_b32 m0, hwreg(HW_REG_EXCP_FLAG_PRIV); s_sendmsg 1
        s_bitset1_b32 ttmp12, 14; s_setreg_b32 hwreg(HW_REG_STATE_PRIV), ttmp12; s_rfe_b64 ttmp[0:1]";
    for (body, id, flags) in [("s_trap 2", 2, 0), (ILLEGAL, 0, 1 << 6)] {
        let mut run = Run::wave(GFX12[0], body);
        let entry = run
            .machine
            .map(&GFX12[0].assemble(&handler.replace(';', "\n")));
        run.dispatch.trap_handler = Some(TrapHandler { entry, data: 0 });
        assert!(matches!(run.outcome(), Outcome::Halted { .. }));
        assert_eq!(run.machine.interrupts, [(id, true), (flags, true)]);
    }
}

#[test]
fn a_privileged_gfx11_wave_skips_an_abort_and_tells_the_host_itself() {
    let mut run = Run::wave(
        GFX11[0],
        "s_trap 2; s_sendmsg_rtn_b32 s20, sendmsg(MSG_RTN_GET_DOORBELL); s_waitcnt 0; s_mov_b32 m0, s20; s_sendmsg 1",
    );
    run.dispatch.rsrc1 |= Dispatch::PRIVILEGED;
    run.dispatch.trap_handler = Some(TrapHandler { entry: 64, data: 0 });
    run.finish();
    assert_eq!(run.machine.interrupts, [(DOORBELL_ID, true)]);
    for target in SINCE_GFX11 {
        assert!(
            violation(
                target,
                "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS); s_branch 1f; 1:"
            )
            .is_some()
        );
    }
}

#[test]
fn firmware_preloads_arguments_and_skips_the_code_that_would() {
    let mut bytes = [0; 64];
    // The argument pointer, and three words from the third on.
    bytes[56..60].copy_from_slice(&(1_u32 << 3 | (3 | 2 << 7) << 16).to_le_bytes());
    let kernel = KernelDescriptor::parse(0x1000, &bytes);
    let launch = AqlLaunch {
        kernarg_address: 77,
        preloaded: [5; 16],
        ..AqlLaunch::default()
    };
    assert_eq!(kernel.preloaded_arguments(GFX942.0), (8, 3));
    let dispatch = kernel.dispatch(GFX942.0, &launch);
    assert_eq!(
        (dispatch.entry, &dispatch.user_sgprs[..6]),
        (0x1100, &[77, 0, 5, 5, 5, 0][..])
    );
    assert_eq!(kernel.dispatch(Arch::Gfx1100, &launch).entry, 0x1000);
}

proptest! {
    #![proptest_config(Config { cases: 6000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Whatever a damaged kernel holds, the host survives it.
    #[test]
    fn random_code_never_panics(target in prop::sample::select(&ALL[..]), words in any::<[(u32, u32); 6]>(), registers: u32) {
        // Thinning the low bits makes most operands legal.
        let mut code = words.map(|(word, thinning)| word & (thinning | 0xfffc_0000)).to_vec();
        code.extend([if BEFORE_GFX11.contains(&target) { 0xbf81_0000 } else { 0xbfb0_0000 }; 4]);
        let mut run = Run::new(target, &code, &[[0; RECORD]; 40]);
        run.dispatch.rsrc1 = registers;
        run.outcome();
    }
}

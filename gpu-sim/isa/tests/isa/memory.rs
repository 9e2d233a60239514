//! Loads, stores and atomics. Word `i` of the heap starts as `1000 + i`.

use gpu_sim_isa::{AccessKind, CacheOp, Outcome, Stop, Unit};

use crate::program::{
    ALL, BEFORE_GFX11, GFX9, GFX10, GFX11, GFX12, GFX90A, GFX942, Run, SCRATCH_PER_WAVE,
    SINCE_GFX11, Target, expect,
};

const WAIT: &str = "s_waitcnt vmcnt(0) lgkmcnt(0)";
/// `v10` is four times the lane's number.
const WORDS: &str = "v_lshlrev_b32 v10, 2, v0";

/// Puts a descriptor of the memory at `s[first:first + 1]` in `s[20:23]`.
fn descriptor(first: u32, stride_and_swizzle: u32, records: u32, flags: u32) -> String {
    format!(
        "s_mov_b32 s20, s{first}; s_or_b32 s21, s[{first} + 1], {stride_and_swizzle} << 16
        s_mov_b32 s22, {records}; s_mov_b32 s23, {flags}"
    )
}

/// The scratch descriptor that a runtime and firmware give a kernel.
fn scratch_descriptor(target: Target) -> String {
    let flags = if GFX9.contains(&target) {
        0x00ea_4fac
    } else {
        0x2181_4fac | (target.1.ilog2() - 3) << 21
    };
    descriptor(4, 0x8000, SCRATCH_PER_WAVE, flags)
}

#[test]
fn global_widths_and_offsets() {
    expect(
        &ALL,
        &format!("{WORDS}; global_load_dwordx3 v[2:4], v10, s[2:3] offset:8"),
        |lane, _| [2, 3, 4].map(|word| 1000 + lane + word),
    );
    expect(
        &ALL,
        "v_mov_b32 v10, 16; global_load_dword v2, v10, s[2:3] offset:-4",
        |_, _| [1003],
    );
    // 1000 is 0x3e8.
    let narrow = "v_mov_b32 v10, 0; v_mov_b32 v4, 0; global_load_sbyte v2, v10, s[2:3]; global_load_ushort v3, v10, s[2:3] offset:3
        global_load_ubyte_d16_hi v4, v10, s[2:3]";
    expect(&ALL, narrow, |_, _| [0xffff_ffe8, 0xe900, 0x00e8_0000]);
    let halves = format!(
        "{WORDS}; v_lshlrev_b32 v11, 16, v0; global_store_short_d16_hi v10, v11, s[2:3] offset:2; global_load_dword v2, v10, s[2:3]"
    );
    expect(&ALL, &halves, |lane, _| [1000 + lane + (lane << 16)]);
}

#[test]
fn a_load_into_half_a_register_clears_the_other_half_where_registers_have_ecc() {
    let body = format!(
        "v_mov_b32 v10, 0; v_mov_b32 v2, -1; v_mov_b32 v3, -1; v_mov_b32 v4, -1; v_mov_b32 v11, 7; ds_write_b32 v10, v11
        global_load_short_d16 v2, v10, s[2:3]; {WAIT}; ds_read_u16_d16_hi v3, v10
        {}; buffer_load_short_d16_hi v4, off, s[20:23], 0",
        descriptor(2, 0, 0, 0x3102_7fac)
    );
    expect(&ALL[..3], &body, |_, _| [1000, 7 << 16, 0]);
    expect(&ALL[3..], &body, |_, _| {
        [0xffff_0000 | 1000, 7 << 16 | 0xffff, 0xffff]
    });
}

#[test]
fn a_transposing_load_gives_each_lane_a_column() {
    let body = "v_lshlrev_b32 v10, 4, v0; global_load_tr_b128 v[2:5], v10, s[2:3]";
    expect(&GFX12[..1], body, |lane, _| {
        // The odd columns are the upper halves of the heap's words.
        let element = |row: u32| {
            if lane % 2 == 0 {
                1000 + 4 * (lane / 8 * 8 + row) + lane % 8 / 2
            } else {
                0
            }
        };
        [0, 2, 4, 6].map(|row| element(row) | element(row + 1) << 16)
    });
}

#[test]
fn an_access_may_cross_spans() {
    for target in ALL {
        let body = "v_mul_u32_u24 v10, 17, v0; v_mov_b32 v12, v0; v_not_b32 v13, v0
            global_store_dwordx2 v10, v[12:13], s[2:3]; global_load_dwordx2 v[2:3], v10, s[2:3]";
        let mut run = Run::wave(target, body);
        run.machine.page_size = Some(16);
        for (lane, record) in (0..).zip(run.finish()) {
            assert_eq!(record[..2], [lane, !lane]);
        }
    }
}

#[test]
fn a_bad_address_faults_only_in_an_active_lane() {
    let load = "v_mov_b32 v10, 64; v_mov_b32 v11, 0; global_load_dword v2, v[10:11], off offset:4";
    for target in ALL {
        let outcome = Run::wave(target, load).outcome();
        assert!(
            matches!(outcome, Outcome::Stopped(Stop::Fault { address: 68, access, .. }) if access.kind == AccessKind::Read)
        );
    }
    expect(
        &ALL,
        &format!("s_mov_MASK EXEC, 0; {load}; s_mov_MASK EXEC, -1"),
        |_, _| [0],
    );
}

#[test]
fn the_bus_sees_each_kind_of_access_again_after_a_cache_operation() {
    let load = "global_load_dword v2, v10, s[2:3] glc dlc";
    let mut run = Run::wave(
        GFX10[0],
        &format!("{WORDS}; {load}; {load}; buffer_gl1_inv; {load}; s_load_dword s20, s[2:3] glc"),
    );
    run.finish();
    let bypassing: Vec<_> = run
        .machine
        .accesses
        .iter()
        .filter(|access| access.glc)
        .map(|access| (access.unit, access.dlc))
        .collect();
    assert_eq!(
        bypassing,
        [
            (Unit::Vector, true),
            (Unit::Vector, true),
            (Unit::Scalar, false)
        ]
    );
    assert_eq!(
        run.machine.cache_operations,
        [CacheOp::InvalidateShaderArray]
    );
}

#[test]
fn atomics_take_lanes_in_turn() {
    let atomic = |name: &str| {
        format!(
            "v_mov_b32 v10, 0; v_mov_b32 v12, 3; v_mov_b32 v13, 1000; global_atomic_{name}, s[2:3] glc"
        )
    };
    expect(&ALL, &atomic("add v2, v10, v12"), |lane, _| {
        [1000 + 3 * lane]
    });
    expect(&ALL, &atomic("inc v2, v10, v12"), |lane, _| {
        [lane.checked_sub(1).map_or(1000, |count| count % 4)]
    });
    expect(&ALL, &atomic("cmpswap v2, v10, v[12:13]"), |lane, _| {
        [if lane == 0 { 1000 } else { 3 }]
    });
    expect(&ALL, &atomic("sub_x2 v[2:3], v10, v[12:13]"), |lane, _| {
        [1000 - 3 * lane, 1001_u32.wrapping_sub(1000 * lane)]
    });
    let lds = |initial: &str, name: &str| {
        format!(
            "v_mov_b32 v10, 8; v_mov_b32 v11, {initial}; v_mov_b32 v12, 5; ds_write_b32 v10, v11; ds_{name}"
        )
    };
    expect(&ALL, &lds("-2", "max_rtn_i32 v2, v10, v0"), |lane, _| {
        [lane.checked_sub(1).unwrap_or(-2_i32 as u32)]
    });
    expect(&ALL, &lds("1.0", "add_rtn_f32 v2, v10, v11"), |lane, _| {
        [((lane + 1) as f32).to_bits()]
    });
    expect(
        BEFORE_GFX11,
        &lds("9", "cmpst_rtn_b32 v2, v10, v11, v12"),
        |lane, _| [if lane == 0 { 9 } else { 5 }],
    );
    expect(
        &SINCE_GFX11,
        &lds("9", "cmpstore_rtn_b32 v2, v10, v12, v11"),
        |lane, _| [if lane == 0 { 9 } else { 5 }],
    );
    expect(
        &GFX12,
        &lds("12", "cond_sub_rtn_u32 v2, v10, v12"),
        |lane, _| [12 - 5 * lane.min(2)],
    );
    expect(
        &[GFX942, GFX12[0]],
        &lds("0x40003f80", "pk_add_rtn_bf16 v2, v10, v11"),
        |lane, _| {
            let sum = (lane + 1) as f32;
            [sum.to_bits() >> 16 | (2.0 * sum).to_bits()]
        },
    );
    let double = "v_mov_b32 v10, 0; v_cvt_f64_u32 v[12:13], 1; global_store_dwordx2 v10, v[12:13], s[2:3]
        global_atomic_add_f64 v[14:15], v10, v[12:13], s[2:3] glc; s_waitcnt vmcnt(0); v_cvt_u32_f64 v2, v[14:15]";
    expect(&[GFX90A], double, |lane, _| [lane + 1]);
}

#[test]
fn lds_is_poisoned_and_bounded() {
    let paired = format!(
        "{WORDS}; v_not_b32 v11, v0; ds_write2st64_b32 v10, v0, v11 offset0:1 offset1:3; ds_read2_b32 v[2:3], v10 offset0:192 offset1:64"
    );
    expect(&ALL, &paired, |lane, _| [!lane, lane]);
    expect(
        &ALL,
        &format!("{WORDS}; ds_write_b32 v10, v0 offset:2048; ds_read_b32 v2, v10 offset:2048"),
        |_, _| [0],
    );
    for target in ALL {
        let records = Run::wave(target, &format!("{WORDS}; ds_read_b32 v2, v10")).finish();
        assert!(
            records
                .iter()
                .all(|record| f32::from_bits(record[0]).is_nan())
        );
    }
}

#[test]
fn buffers_check_their_range() {
    let raw = descriptor(2, 0, 40, 0x3000_0000);
    let in_range = |word: u32| if word < 10 { 1000 + word } else { 0 };
    expect(
        &ALL,
        &format!("{WORDS}; {raw}; buffer_load_dwordx2 v[2:3], v10, s[20:23], 0 offen"),
        |lane, _| [lane, lane + 1].map(in_range),
    );
    let store = format!(
        "{WORDS}; {raw}; buffer_store_dword v0, v10, s[20:23], 0 offen; global_load_dword v2, v10, s[2:3]"
    );
    expect(&ALL, &store, |lane, _| {
        [if lane < 10 { lane } else { 1000 + lane }]
    });
    let structured = format!(
        "{}; buffer_load_dword v2, v0, s[20:23], 0 idxen offset:4",
        descriptor(2, 12, 5, 0)
    );
    expect(&ALL, &structured, |lane, _| {
        [if lane < 5 { 1001 + 3 * lane } else { 0 }]
    });
    let scalar = format!(
        "{raw}; s_buffer_load_dwordx2 s[24:25], s[20:23], 36; {WAIT}; v_mov_b32 v2, s24; v_mov_b32 v3, s25"
    );
    expect(&ALL, &scalar, |_, _| [1009, 0]);
}

#[test]
fn scratch_is_interleaved_and_the_same_by_every_route() {
    for target in [GFX9, GFX10].concat() {
        let flat_scratch = match GFX9.contains(&target) {
            true => "s_mov_b64 flat_scratch, s[4:5]",
            false => {
                "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s4; s_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s5"
            }
        };
        let body = format!(
            "{flat_scratch}; {}; v_mov_b32 v12, v0; v_not_b32 v13, v0; buffer_store_dwordx2 v[12:13], off, s[20:23], s7 offset:8
            v_mov_b32 v10, 8; s_mov_b64 s[24:25], src_private_base; v_mov_b32 v11, s25
            flat_load_dwordx2 v[2:3], v[10:11]; scratch_load_dword v4, v10, off offset:4; scratch_load_dword v5, v10, off offset:2
            {WORDS}; global_load_dword v6, v10, s[4:5] offset:{}",
            scratch_descriptor(target),
            8 * target.1
        );
        expect(&[target], &body, |lane, _| {
            [lane, !lane, !lane, !lane << 16, lane]
        });
    }
}

#[test]
fn a_store_past_the_wave_s_scratch_is_reported() {
    for target in ALL {
        let store = match GFX9.contains(&target) || GFX10.contains(&target) {
            true => format!(
                "{}; buffer_store_dword v0, off, s[20:23], s7",
                scratch_descriptor(target)
            ),
            false => "scratch_store_dword off, v0, off".into(),
        };
        let outcome = Run::wave(target, &format!("{store} offset:128")).outcome();
        assert!(
            matches!(&outcome, Outcome::Stopped(Stop::Violation { message, .. }) if message.contains("scratch")),
            "{outcome:?}"
        );
    }
}

#[test]
fn flat_lanes_go_to_different_memories() {
    let body = format!(
        "{WORDS}; ds_write_b32 v10, v0; s_mov_b64 s[24:25], src_shared_base; v_mov_b32 v11, s25
        v_cmp_lt_u32 VCC, 9, v0; s_mov_MASK EXEC, VCC; v_mov_b32 v10, s2; v_mov_b32 v11, s3; s_mov_MASK EXEC, -1
        flat_load_dword v2, v[10:11]"
    );
    expect(&ALL, &body, |lane, _| [if lane < 10 { lane } else { 1000 }]);
}

#[test]
fn scalar_loads_stores_and_clocks() {
    let show = format!("{WAIT}; v_mov_b32 v2, s24; v_mov_b32 v3, s25");
    expect(
        &ALL,
        &format!("s_mov_b32 s20, 8; s_load_dwordx2 s[24:25], s[2:3], s20 offset:4; {show}"),
        |_, _| [1003, 1004],
    );
    expect(
        BEFORE_GFX11,
        &format!("s_memrealtime s[24:25]; {show}"),
        |_, _| [0x2222, 2],
    );
    expect(
        &SINCE_GFX11,
        &format!("s_sendmsg_rtn_b64 s[24:25], sendmsg(MSG_RTN_GET_REALTIME); {show}"),
        |_, _| [0x2222, 2],
    );
    expect(
        &GFX12,
        &format!("s_load_i8 s24, s[2:3], 4; s_load_u16 s25, s[2:3], 8; {show}"),
        |_, _| [0xffff_ffe9, 1002],
    );
    for target in GFX9 {
        let mut run = Run::wave(
            target,
            "s_mov_b64 s[24:25], 7; s_atomic_swap_x2 s[24:25], s[2:3], 0 glc; s_waitcnt 0; s_store_dword s25, s[2:3], 8",
        );
        run.finish();
        assert_eq!(run.heap()[..4], [7, 0, 1001, 1003]);
    }
}

#[test]
fn formatted_buffers_convert_each_component() {
    // Bytes 0xe8, 3, 0 and 0.
    let raw = descriptor(2, 0, 4096, 0x3000_0000);
    let unit = |value: f32| (value / 255.0).to_bits();
    for (targets, unorm, sint, float, descriptor_format) in [
        (
            GFX9,
            "DATA_FORMAT_8_8_8_8,BUF_NUM_FORMAT_UNORM",
            "DATA_FORMAT_8_8,BUF_NUM_FORMAT_SINT",
            "DATA_FORMAT_16_16,BUF_NUM_FORMAT_FLOAT",
            3 << 15 | 4 << 12,
        ),
        (
            GFX10,
            "FMT_8_8_8_8_UNORM",
            "FMT_8_8_SINT",
            "FMT_16_16_FLOAT",
            18 << 12,
        ),
        (
            [GFX11[0], GFX12[0]],
            "FMT_8_8_8_8_UNORM",
            "FMT_8_8_SINT",
            "FMT_16_16_FLOAT",
            18 << 12,
        ),
    ] {
        let typed = |name: &str, format: &str| {
            format!("{raw}; tbuffer_{name}, off, s[20:23], 0 format:[BUF_{format}]")
        };
        expect(&targets, &typed("load_format_xy v[2:3]", unorm), |_, _| {
            [unit(232.0), unit(3.0)]
        });
        expect(&targets, &typed("load_format_xyzw v[2:5]", sint), |_, _| {
            [-24_i32 as u32, 3, 0, 1]
        });
        let store = typed("store_format_xy v[10:11]", float);
        let body = format!(
            "v_mov_b32 v10, 1.0; v_mov_b32 v11, -2.0; {store}; buffer_load_dword v2, off, s[20:23], 0"
        );
        expect(&targets, &body, |_, _| [0xc000_3c00]);
        // Two unsigned bytes, read as y, 1, x and 0.
        let swizzled = descriptor(2, 0, 4096, 0x3000_0000 | descriptor_format | 0o0415);
        let body = format!("{swizzled}; buffer_load_format_d16_xyzw v[2:3], off, s[20:23], 0");
        expect(&targets, &body, |_, _| [0x0001_0003, 0xe8]);
    }
}

#[test]
fn a_load_can_go_straight_to_lds() {
    let load = "s_mov_b32 m0, 64; buffer_load_dword v10, s[20:23], 0 offen offset:8 lds";
    let body = format!(
        "{WORDS}; {}; {load}; {WAIT}; ds_read_b32 v2, v10 offset:72",
        descriptor(2, 0, 4096, 0x3000_0000)
    );
    expect(BEFORE_GFX11, &body, |lane, _| [1002 + lane]);
    let body = format!(
        "{WORDS}; s_mov_b32 m0, 64; global_load_lds_dword v10, s[2:3]; {WAIT}; ds_read_b32 v2, v10 offset:64"
    );
    expect(&[GFX942], &body, |lane, _| [1000 + lane]);
}

#[test]
fn hardware_points_newer_waves_at_their_scratch() {
    for target in [&[GFX942][..], &SINCE_GFX11].concat() {
        let body = format!(
            "v_mov_b32 v12, v0; v_not_b32 v13, v0; scratch_store_dwordx2 off, v[12:13], off offset:8
            v_mov_b32 v10, 8; s_mov_b64 s[24:25], src_private_base; v_mov_b32 v11, s25; s_mov_b32 s20, 4
            flat_load_dwordx2 v[2:3], v[10:11]; scratch_load_dword v4, v10, s20; scratch_load_dword v5, off, s20 offset:4
            {WORDS}; global_load_dword v6, v10, s[4:5] offset:{}",
            8 * target.1
        );
        expect(&[target], &body, |lane, _| [lane, !lane, !lane, lane, lane]);
    }
}

#[test]
fn only_system_scope_reaches_the_l2() {
    use CacheOp::{InvalidateL2, InvalidateVector, WriteBackL2, WriteBackVector};
    for (target, prefix, write_back, scopes) in [
        (GFX942, "buffer", "wbl2", ["sc1", "sc0 sc1"]),
        (
            GFX12[0],
            "global",
            "wb",
            ["scope:SCOPE_DEV", "scope:SCOPE_SYS"],
        ),
    ] {
        let body = scopes.map(|scope| format!("{prefix}_{write_back} {scope}; {prefix}_inv {scope}; global_load_dword v2, v1, s[0:1] {scope}"));
        let mut run = Run::wave(target, &body.join(";"));
        run.finish();
        assert_eq!(
            run.machine.cache_operations,
            [WriteBackVector, InvalidateVector, WriteBackL2, InvalidateL2]
        );
        assert_eq!(
            run.machine
                .accesses
                .iter()
                .filter(|access| access.glc)
                .count(),
            2
        );
    }
}

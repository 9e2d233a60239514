//! Instructions that move data between lanes or registers.

use crate::program::{ALL, GFX9, GFX10, GFX11, GFX12, SINCE_GFX11, expect};

const KEPT: u32 = 60;

/// Moves each lane's number through a DPP pattern, into a register that holds `KEPT`.
fn dpp(pattern: &str) -> String {
    format!("v_mov_b32 v2, {KEPT}; v_mov_b32_dpp v2, v0 {pattern}")
}

#[test]
fn data_parallel_primitives() {
    expect(&ALL, &dpp("quad_perm:[3,0,0,2]"), |lane, _| {
        [lane / 4 * 4 + [3, 0, 0, 2][lane as usize % 4]]
    });
    expect(&ALL, &dpp("row_shr:3"), |lane, _| {
        [if lane % 16 < 3 { KEPT } else { lane - 3 }]
    });
    expect(&ALL, &dpp("row_shl:2 bound_ctrl:1"), |lane, _| {
        [if lane % 16 < 14 { lane + 2 } else { 0 }]
    });
    expect(&ALL, &dpp("row_ror:1"), |lane, _| {
        [if lane % 16 == 0 { lane + 15 } else { lane - 1 }]
    });
    expect(
        &ALL,
        &dpp("row_mirror row_mask:0x5 bank_mask:0xe"),
        |lane, _| {
            [if lane / 16 % 2 == 0 && lane % 16 >= 4 {
                lane / 16 * 16 + 15 - lane % 16
            } else {
                KEPT
            }]
        },
    );
    expect(&GFX9, &dpp("wave_shr:1"), |lane, _| {
        [lane.checked_sub(1).unwrap_or(KEPT)]
    });
    expect(&GFX9, &dpp("row_bcast:15 row_mask:0xa"), |lane, _| {
        [[KEPT, 15, KEPT, 47][lane as usize / 16]]
    });
    expect(&GFX9, &dpp("row_bcast:31 row_mask:0xc"), |lane, _| {
        [if lane < 32 { KEPT } else { 31 }]
    });
    expect(&GFX10, &dpp("row_xmask:5"), |lane, _| [lane ^ 5]);
    expect(&GFX10, &dpp("row_share:2"), |lane, _| [lane / 16 * 16 + 2]);
    expect(&GFX10, &dpp("dpp8:[7,6,5,4,3,2,1,0]"), |lane, _| [lane ^ 7]);
}

#[test]
fn an_inactive_lane_is_not_read() {
    let without_lane_0 = |body: &str| {
        format!(
            "v_mov_b32 v2, {KEPT}; v_or_b32 v3, 64, v0; s_bitset0_b32 exec_lo, 0; {body}; s_bitset1_b32 exec_lo, 0"
        )
    };
    let others = |lane| {
        if lane == 0 || lane >= 16 {
            KEPT
        } else {
            63 + lane
        }
    };
    let shift = "v_mov_b32_dpp v2, v3 row_shr:1 row_mask:1";
    expect(&ALL, &without_lane_0(shift), |lane, _| {
        [if lane == 1 { KEPT } else { others(lane) }]
    });
    expect(
        &GFX10,
        &without_lane_0(&format!("{shift} fi:1")),
        |lane, _| [others(lane)],
    );
    expect(
        &GFX9,
        &without_lane_0("ds_bpermute_b32 v2, v4, v3"),
        |lane, _| [if lane == 0 { KEPT } else { 0 }],
    );
    expect(
        &ALL,
        &without_lane_0("v_readfirstlane_b32 s20, v3; v_writelane_b32 v2, s20, 0"),
        |lane, _| [if lane == 0 { 65 } else { KEPT }],
    );
}

#[test]
fn permutations() {
    let rotate = |name| format!("v_lshlrev_b32 v3, 2, v0; {name} v2, v3, v0 offset:20");
    expect(&GFX9, &rotate("ds_bpermute_b32"), |lane, _| {
        [(lane + 5) % 64]
    });
    expect(&GFX9, &rotate("ds_permute_b32"), |lane, _| {
        [(lane + 59) % 64]
    });
    expect(&GFX10, &rotate("ds_bpermute_b32"), |lane, _| {
        [(lane + 5) % 32 + lane / 32 * 32]
    });
    expect(
        &ALL,
        "ds_swizzle_b32 v2, v0 offset:swizzle(SWAP,8)",
        |lane, _| [lane ^ 8],
    );
    expect(
        &ALL,
        "ds_swizzle_b32 v2, v0 offset:swizzle(BROADCAST,16,3)",
        |lane, _| [lane / 16 * 16 + 3],
    );
    expect(
        &ALL,
        "ds_swizzle_b32 v2, v0 offset:swizzle(QUAD_PERM,1,1,3,3)",
        |lane, _| [lane | 1],
    );
    expect(&GFX10, "v_permlanex16_b32 v2, v0, -1, 0", |lane, _| {
        [(lane ^ 16) / 16 * 16 + if lane % 16 < 8 { 15 } else { 0 }]
    });
    expect(
        &ALL,
        "v_mbcnt_lo_u32_b32 v2, -1, 0; v_mbcnt_hi_u32_b32 v2, -1, v2",
        |lane, _| [lane],
    );
}

#[test]
fn indexed_registers() {
    let indexed = "v_mov_b32 v12, v0; s_set_gpr_idx_on 2, gpr_idx(SRC0,DST); v_mov_b32 v2, v10; s_set_gpr_idx_off; v_mov_b32 v2, 9";
    expect(&GFX9, indexed, |lane, _| [9, 0, lane]);
    expect(
        &GFX10,
        "s_mov_b32 m0, 2; v_movreld_b32 v10, v0; v_movrels_b32 v3, v10",
        |lane, _| [0, lane],
    );
    expect(
        &ALL,
        "s_mov_b32 m0, 3; s_mov_b32 s23, 7; s_movrels_b32 s30, s20; v_mov_b32 v2, s30; v_swap_b32 v2, v3",
        |_, _| [0, 7],
    );
    expect(
        &GFX9,
        "v_accvgpr_write_b32 a2, v0; v_accvgpr_read_b32 v3, a2",
        |lane, _| [0, lane],
    );
}

#[test]
fn newer_permutations() {
    expect(&SINCE_GFX11, "v_permlane64_b32 v2, v0", |lane, size| {
        [if size == 64 { lane ^ 32 } else { 0 }]
    });
    expect(
        &SINCE_GFX11,
        "v_add3_u32_e64_dpp v2, v0, v0, 1 row_xmask:5",
        |lane, _| [(lane ^ 5) + lane + 1],
    );
    expect(
        &SINCE_GFX11,
        "v_mov_b32_e64_dpp v2, v0 dpp8:[7,6,5,4,3,2,1,0]",
        |lane, _| [lane ^ 7],
    );
    expect(
        &GFX12,
        "v_not_b32 v3, v0; v_permlanex16_var_b32 v2, v0, v3",
        |lane, _| [lane ^ 31],
    );
    expect(
        &GFX12,
        "v_lshlrev_b32 v3, 2, v0; ds_bpermute_b32 v2, v3, v0 offset:20",
        |lane, size| [(lane + 5) % size],
    );
}

#[test]
fn both_halves_of_a_dual_issue_read_before_either_writes() {
    let targets = [GFX11[0], GFX12[0]];
    expect(
        &targets,
        "v_mov_b32 v2, v0; v_mov_b32 v3, 7; v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2",
        |lane, _| [7, lane],
    );
    let literal = "v_mov_b32 v4, 2.0; v_dual_fmamk_f32 v3, 4.0, 0x40400000, v4 :: v_dual_add_nc_u32 v2, 0x40400000, v1";
    expect(&targets, literal, |lane, _| {
        [0x4040_0000 + 32 * lane, 14.0_f32.to_bits()]
    });
}

#[test]
fn the_top_bit_of_a_register_picks_its_upper_half() {
    // LLVM 19 cannot assemble these: v_mov_b16 v2.h, v0.l; v_mov_b16 v3.l, v2.h; v_swap_b16 v4.h,
    // v3.l.
    let body = "v_mov_b32 v2, 5; v_mov_b32 v4, 0x70009; .long 0x7f043900, 0x7e063982, 0x7f08cd03";
    expect(&SINCE_GFX11, body, |lane, _| {
        [lane << 16 | 5, 7, lane << 16 | 9]
    });
}

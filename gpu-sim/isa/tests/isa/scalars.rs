//! Scalar ALU instructions.

use crate::cases::{Case, Operand, binary, check_many};

/// Runs `body` once per lane, on that lane's operands in `s[20:21]` and `s[22:23]`. SCC starts as
/// the lowest bit of the first. The oracle gives `s[24:25]` and the final SCC.
fn scalar<A: Operand, B: Operand, R: Operand>(
    body: &str,
    oracle: fn(A, B) -> (R, bool),
) -> [Case; 2] {
    let each_lane = |result: &str| {
        format!(
            "s_mov_b32 m0, 0; 1:; v_readlane_b32 s20, v2, m0; v_readlane_b32 s21, v3, m0
            v_readlane_b32 s22, v4, m0; v_readlane_b32 s23, v5, m0; s_bitcmp1_b32 s20, 0; {body}; {result}
            v_writelane_b32 v8, s24, m0; v_writelane_b32 v9, s25, m0
            s_add_u32 m0, m0, 1; s_bcnt1_i32_MASK s20, EXEC; s_cmp_lt_u32 m0, s20; s_cbranch_scc1 1b"
        )
    };
    [
        binary(&each_lane(""), move |a, b| oracle(a, b).0),
        binary(&each_lane("s_cselect_b32 s24, 1, 0"), move |a, b| {
            u32::from(oracle(a, b).1)
        }),
    ]
}

fn nonzero<T: Operand>(value: T) -> (T, bool) {
    (value, value.key() != 0)
}

#[test]
fn results_and_scc() {
    let cases = [
        scalar("s_add_u32 s24, s20, s22; s_addc_u32 s25, s21, s23", u64::overflowing_add),
        scalar("s_sub_u32 s24, s20, s22; s_subb_u32 s25, s21, s23", u64::overflowing_sub),
        scalar("s_sub_i32 s24, s20, s22", |a: i32, b| (a.wrapping_sub(b), a.checked_sub(b).is_none())),
        scalar("s_mov_b32 s24, s20; s_addk_i32 s24, 0xff00", |a: i32, _: u32| a.overflowing_add(-256)),
        scalar("s_mul_i32 s24, s20, s22; s_mul_hi_u32 s25, s20, s22", |a: u32, b: u32| {
            (u64::from(a) * u64::from(b), a % 2 == 1)
        }),
        scalar("s_lshl2_add_u32 s24, s20, s22", |a: u32, b| {
            (a.wrapping_mul(4).wrapping_add(b), a.checked_mul(4).and_then(|a| a.checked_add(b)).is_none())
        }),
        scalar("s_min_i32 s24, s20, s22", |a: i32, b| if a < b { (a, true) } else { (b, false) }),
        scalar("s_mul_u64 s[24:25], s[20:21], s[22:23]", |a: u64, b| (a.wrapping_mul(b), a % 2 == 1)),
        scalar("s_mov_b32 s24, s22; s_fmac_f32 s24, s20, s22", |a: f32, b: f32| {
            (a.mul_add(b, b), a.to_bits() % 2 == 1)
        }),
        scalar("s_fmamk_f32 s24, s20, 0x40400000, s22", |a: f32, b: f32| {
            (a.mul_add(3.0, b), a.to_bits() % 2 == 1)
        }),
        scalar("s_cvt_i32_f32 s24, s20", |a: f32, _: u32| (a as i32, a.to_bits() % 2 == 1)),
        scalar("s_mov_b32 s24, 0; s_cmp_nlt_f32 s20, s22", |a: f32, b: f32| {
            (0, a.partial_cmp(&b).is_none_or(|order| order.is_ge()))
        }),
        scalar(
            "s_and_b32 s24, s20, 0x7ffff; s_cvt_f32_u32 s24, s24; v_s_sqrt_f32 s24, s24",
            |a: u32, _: u32| (((a & 0x7ffff) as f32).sqrt(), a & 0x7ffff != 0),
        ),
        scalar("s_abs_i32 s24, s20", |a: i32, _: u32| nonzero(a.unsigned_abs())),
        scalar("s_andn2_b64 s[24:25], s[20:21], s[22:23]", |a: u64, b: u64| nonzero(a & !b)),
        scalar("s_orn2_b32 s24, s20, s22", |a: u32, b: u32| nonzero(a | !b)),
        scalar("s_nor_b32 s24, s20, s22", |a: u32, b: u32| nonzero(!a & !b)),
        scalar("s_xor_b64 s[24:25], s[20:21], -1", |a: u64, _: u32| nonzero(!a)),
        scalar("s_and_b64 s[24:25], s[20:21], 0xffff0000", |a: u64, _: u32| nonzero(a & 0xffff_0000)),
        scalar("s_lshl_b32 s24, s20, s22", |a: u32, b: u32| nonzero(a << (b % 32))),
        scalar("s_ashr_i64 s[24:25], s[20:21], s22", |a: i64, b: u32| nonzero(a >> (b % 64))),
        scalar("s_bfe_i32 s24, s20, 0x100008", |a: i32, _: u32| nonzero(i32::from((a >> 8) as i16))),
        scalar("s_bfe_i64 s[24:25], s[20:21], 0x200000", |a: i64, _: u32| nonzero(i64::from(a as i32))),
        scalar("s_bfe_u32 s24, s20, 0x20001c", |a: u32, _: u32| nonzero(a >> 28)),
        scalar("s_bfm_b64 s[24:25], s20, s22", |a: u32, b: u32| {
            (!(u64::MAX << (a % 64)) << (b % 64), a % 2 == 1)
        }),
        scalar(
            "s_cselect_b64 s[24:25], s[20:21], s[22:23]",
            |a: u64, b| if a % 2 == 1 { (a, true) } else { (b, false) },
        ),
        scalar("s_mov_b32 s24, s22; s_cmovk_i32 s24, 0x8000", |a: u32, b: i32| {
            if a % 2 == 1 { (-32768, true) } else { (b, false) }
        }),
        scalar("s_mov_b32 s24, s20; s_bitset1_b32 s24, s22", |a: u32, b: u32| {
            (a | 1 << (b % 32), a % 2 == 1)
        }),
        scalar("s_brev_b32 s24, s20", |a: u32, _: u32| (a.reverse_bits(), a % 2 == 1)),
        scalar("s_bcnt0_i32_b32 s24, s20", |a: u32, _: u32| nonzero(a.count_zeros())),
        scalar("s_ff1_i32_b32 s24, s20", |a: u32, _: u32| {
            (if a == 0 { -1 } else { a.trailing_zeros() as i32 }, a % 2 == 1)
        }),
        scalar("s_flbit_i32_b64 s24, s[20:21]", |a: u64, _: u32| {
            (a.checked_ilog2().map_or(-1, |top| 63 - top as i32), a % 2 == 1)
        }),
        scalar("s_pack_lh_b32_b16 s24, s20, s22", |a: u32, b: u32| {
            (b >> 16 << 16 | u32::from(a as u16), a % 2 == 1)
        }),
        scalar("s_mov_b32 s24, 0; s_cmp_le_i32 s20, s22", |a: i32, b: i32| (0, a <= b)),
        scalar("s_mov_b32 s24, 0; s_cmp_lg_u64 s[20:21], s[22:23]", |a: u64, b: u64| (0, a != b)),
        scalar("s_mov_b32 s24, 0; s_cmpk_lt_u32 s20, 0x8000", |a: u32, _: u32| (0, a < 0x8000)),
        scalar("s_mov_b32 s24, 0; s_cmpk_gt_i32 s20, 0x8000", |a: i32, _: u32| (0, a > -0x8000)),
        scalar(
            "s_mov_b64 s[26:27], exec; s_mov_b64 exec, s[22:23]; s_andn2_saveexec_b64 s[28:29], s[20:21]
            s_mov_b64 s[24:25], exec; s_mov_b64 exec, s[26:27]",
            |a: u64, b: u64| nonzero(a & !b),
        ),
    ];
    check_many(cases.as_flattened(), 512);
}

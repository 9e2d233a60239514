//! Vector integer instructions.

use crate::cases::{Case, Operand, binary, check, ternary, unary};

fn two<A: Operand, B: Operand, R: Operand>(name: &str, oracle: fn(A, B) -> R) -> Case {
    binary(&format!("{name} v8, v2, v4"), oracle)
}

fn three<A: Operand, B: Operand, C: Operand, R: Operand>(
    name: &str,
    oracle: fn(A, B, C) -> R,
) -> Case {
    ternary(&format!("{name} v8, v2, v4, v6"), oracle)
}

fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    let mut sorted = [a, b, c];
    sorted.sort();
    sorted[1]
}

/// The index of the first bit that is set, taking them in the given order, or -1.
fn find(bits: u32, mut order: impl Iterator<Item = u32>) -> i32 {
    order
        .position(|bit| bits >> bit & 1 != 0)
        .map_or(-1, |index| index as i32)
}

fn low_24(value: i32) -> i64 {
    i64::from(value & 0x7f_ffff) - i64::from(value & 0x80_0000)
}

#[test]
fn arithmetic() {
    let mut cases = vec![
        two("v_mul_lo_u32", u32::wrapping_mul),
        two("v_mul_hi_u32", |a: u32, b| a.carrying_mul(b, 0).1),
        two("v_mul_hi_i32", |a: i32, b: i32| {
            (i128::from(a) * i128::from(b)).div_euclid(1 << 32) as i32
        }),
        two("v_mul_u32_u24", |a: u32, b: u32| {
            (a % (1 << 24)).wrapping_mul(b % (1 << 24))
        }),
        two("v_mul_hi_u32_u24", |a: u32, b: u32| {
            (a % (1 << 24)).carrying_mul(b % (1 << 24), 0).1
        }),
        two("v_mul_i32_i24", |a, b| (low_24(a) * low_24(b)) as i32),
        two("v_mul_hi_i32_i24", |a, b| {
            ((low_24(a) * low_24(b)) >> 32) as i32
        }),
        two("v_mul_lo_u16", u16::wrapping_mul),
        three("v_mad_i32_i24", |a, b, c: i32| {
            c.wrapping_add((low_24(a) * low_24(b)) as i32)
        }),
        three("v_mad_u16", |a: u16, b: u16, c: u16| {
            a.wrapping_mul(b).wrapping_add(c)
        }),
        three("v_mad_i32_i16", |a: i16, b: i16, c: i32| {
            c.wrapping_add(i32::from(a) * i32::from(b))
        }),
        three("v_add3_u32", |a: u32, b: u32, c: u32| {
            c.wrapping_add(a).wrapping_add(b)
        }),
        three("v_xad_u32", |a: u32, b: u32, c: u32| c.wrapping_add(a ^ b)),
        three("v_lshl_add_u32", |a: u32, b: u32, c: u32| {
            c.wrapping_add(a << (b % 32))
        }),
        three("v_add_lshl_u32", |a: u32, b: u32, c: u32| {
            a.wrapping_add(b) << (c % 32)
        }),
        three("v_med3_i32", median::<i32>),
        three("v_med3_u16", median::<u16>),
        three("v_min3_i16", |a: i16, b, c| {
            [a, b, c].into_iter().min().unwrap()
        }),
        three("v_max3_u32", |a: u32, b, c| {
            [a, b, c].into_iter().max().unwrap()
        }),
        two("v_min_i32", i32::min),
        two("v_max_u16", u16::max),
        three("v_sad_u32", |a: u32, b: u32, c: u32| {
            c.wrapping_add(a.max(b) - a.min(b))
        }),
        three("v_sad_u8", |a: u32, b: u32, c: u32| {
            (0..4).fold(c, |sum, byte| {
                sum.wrapping_add(a.to_le_bytes()[byte].abs_diff(b.to_le_bytes()[byte]).into())
            })
        }),
        ternary(
            "v_mad_u64_u32 v[8:9], VCC, v2, v4, v[6:7]",
            |a: u32, b: u32, c: u64| (u128::from(a) * u128::from(b) + u128::from(c)) as u64,
        ),
        ternary(
            "v_mad_i64_i32 v[8:9], VCC, v2, v4, v[6:7]",
            |a: i32, b: i32, c: i64| c.wrapping_add(i64::from(a) * i64::from(b)),
        ),
        binary(
            "v_add_co_u32 v8, VCC, v2, v4; v_addc_co_u32 v9, VCC, v3, v5, VCC",
            u64::wrapping_add,
        ),
        binary(
            "v_add_co_u32 v8, VCC, v2, v4; v_add_co_ci_u32 v9, VCC, v3, v5, VCC",
            u64::wrapping_add,
        ),
        binary(
            "v_sub_co_u32 v8, VCC, v2, v4; v_subb_co_u32 v9, VCC, v3, v5, VCC",
            u64::wrapping_sub,
        ),
        binary(
            "v_subrev_co_u32 v8, s20, v4, v2; v_subrev_co_ci_u32 v9, null, v5, v3, s20",
            u64::wrapping_sub,
        ),
        binary(
            "v_sub_co_u32 v8, VCC, v2, v4; v_subbrev_co_u32 v8, VCC, v5, v3, VCC; v_cndmask_b32 v8, 0, 1, VCC",
            |a: u64, b: u64| u32::from(a < b),
        ),
    ];
    for nc in ["", "nc_"] {
        cases.extend([
            two(&format!("v_add_{nc}u32"), u32::wrapping_add),
            two(&format!("v_subrev_{nc}u32"), |a, b: u32| b.wrapping_sub(a)),
            two(&format!("v_sub_{nc}u16"), u16::wrapping_sub),
            binary(
                &format!("v_add_{nc}u32 v8, v2, v4 clamp"),
                u32::saturating_add,
            ),
            binary(
                &format!("v_sub_{nc}u32 v8, v2, v4 clamp"),
                u32::saturating_sub,
            ),
            binary(
                &format!("v_sub_{nc}i32 v8, v2, v4 clamp"),
                i32::saturating_sub,
            ),
            binary(
                &format!("v_add_{nc}i16 v8, v2, v4 clamp"),
                i16::saturating_add,
            ),
        ]);
    }
    check(&cases);
}

#[test]
fn bits() {
    check(&[
        two("v_xnor_b32", |a: u32, b: u32| a & b | !a & !b),
        three("v_and_or_b32", |a: u32, b: u32, c: u32| c | a & b),
        three("v_bfi_b32", |mask: u32, a: u32, b: u32| b ^ (a ^ b) & mask),
        two("v_lshlrev_b16", |count: u16, a: u16| a << (count % 16)),
        two("v_ashrrev_i16", |count: u16, a: i16| a >> (count % 16)),
        two("v_lshrrev_b32", |count: u32, a: u32| a >> (count % 32)),
        binary("v_lshlrev_b64 v[8:9], v2, v[4:5]", |count: u32, a: u64| {
            a << (count % 64)
        }),
        binary("v_ashrrev_i64 v[8:9], v2, v[4:5]", |count: u32, a: i64| {
            a >> (count % 64)
        }),
        binary("v_alignbit_b32 v8, v2, v2, v4", u32::rotate_right),
        binary("v_alignbyte_b32 v8, v3, v2, v4", |a: u64, bytes: u32| {
            (a >> (bytes % 4 * 8)) as u32
        }),
        three("v_bfe_u32", |a: u32, offset: u32, width: u32| {
            (a >> (offset % 32)) % (1 << (width % 32))
        }),
        unary("v_bfe_i32 v8, v2, 8, 8", |a: u32| {
            i32::from(a.to_le_bytes()[1] as i8)
        }),
        unary("v_bfrev_b32 v8, v2", |a: u32| {
            (0..32).map(|bit| (a >> bit & 1) << (31 - bit)).sum::<u32>()
        }),
        unary("v_bcnt_u32_b32 v8, v2, 5", |a: u32| {
            (0..32).map(|bit| a >> bit & 1).sum::<u32>() + 5
        }),
        unary("v_ffbl_b32 v8, v2", |a| find(a, 0..32)),
        unary("v_ffbh_u32 v8, v2", |a| find(a, (0..32).rev())),
        unary("v_ffbh_i32 v8, v2", |a: i32| {
            find(if a < 0 { !a } else { a } as u32, (0..32).rev())
        }),
        unary(
            "s_mov_b32 s20, 0x00010203; v_perm_b32 v8, v3, v2, s20",
            u32::swap_bytes,
        ),
        unary(
            "s_mov_b32 s20, 0x0d0c0b07; v_perm_b32 v8, v3, v2, s20",
            |a: i64| u32::from_le_bytes([(a >> 56) as u8, (a >> 63) as u8, 0, 0xff]),
        ),
    ]);
}

fn comparisons<T: Operand + Ord>(type_name: &str, operands: &str) -> Vec<Case> {
    type Relation<T> = fn(&T, &T) -> bool;
    let conditions: [(_, Relation<T>); 6] = [
        ("lt", T::lt),
        ("eq", T::eq),
        ("le", T::le),
        ("gt", T::gt),
        ("ne", T::ne),
        ("ge", T::ge),
    ];
    let case = |(name, holds): (&str, Relation<T>)| {
        let body = format!("v_cmp_{name}_{type_name} VCC, {operands}; v_cndmask_b32 v8, 0, 1, VCC");
        binary(&body, move |a, b| u32::from(holds(&a, &b)))
    };
    conditions.map(case).into()
}

#[test]
fn compare() {
    let (narrow, wide) = ("v2, v4", "v[2:3], v[4:5]");
    let masked =
        |compare| format!("s_mov_MASK VCC, EXEC; {compare}; v_mov_b32 v8, 7; s_mov_MASK EXEC, VCC");
    let cases = [
        comparisons::<i16>("i16", narrow),
        comparisons::<u16>("u16", narrow),
        comparisons::<i32>("i32", narrow),
        comparisons::<u32>("u32", narrow),
        comparisons::<i64>("i64", wide),
        comparisons::<u64>("u64", wide),
        ["v_cmpx_lt_i32_e64 v2, v4", "v_cmpx_lt_i32 s[20:21], v2, v4"]
            .map(masked)
            .map(|body| binary(&body, |a: i32, b: i32| if a < b { 7 } else { 0 }))
            .into(),
    ];
    check(&cases.into_iter().flatten().collect::<Vec<_>>());
}

#[test]
fn sub_dword_and_packed() {
    let byte = |word: u32, index: usize| word.to_le_bytes()[index];
    let halves = |word: u32| [word as u16, (word >> 16) as u16];
    let join = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
    let or = |selection: &str| format!("v_mov_b32 v8, v6; v_or_b32_sdwa v8, {selection}");
    check(&[
        binary(
            &or("sext(v2), v4 src0_sel:BYTE_2 src1_sel:WORD_1"),
            move |a, b: u32| byte(a, 2) as i8 as u32 | b >> 16,
        ),
        binary(
            &or("v2, v4 dst_sel:BYTE_1 dst_unused:UNUSED_PAD"),
            move |a: u32, b: u32| u32::from(byte(a | b, 0)) << 8,
        ),
        binary(
            &or("v2, v4 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT"),
            move |a: u32, b: u32| i32::from(byte(a | b, 0) as i8) << 8,
        ),
        ternary(
            &or("v2, v4 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE"),
            |a: u32, b: u32, c: u32| (a | b) << 16 | c & 0xffff,
        ),
        binary(
            "v_cmp_lt_u32_sdwa VCC, v2, v4 src0_sel:BYTE_0 src1_sel:BYTE_3; v_cndmask_b32 v8, 0, 1, VCC",
            move |a, b| u32::from(byte(a, 0) < byte(b, 3)),
        ),
        ternary(
            "v_mov_b32 v8, v6; v_mad_u16 v8, v2, v4, 1 op_sel:[1,0,0,1]",
            move |a, b, c| {
                join(
                    halves(c)[0],
                    halves(a)[1].wrapping_mul(halves(b)[0]).wrapping_add(1),
                )
            },
        ),
        // The same 16-bit operation clears the upper half on gfx9, and keeps it on gfx10.
        unary("v_mov_b32 v8, v2; v_add_u16 v8, 0, v2", |a: u32| a & 0xffff),
        unary("v_mov_b32 v8, v2; v_add_nc_u16 v8, 0, v2", |a: u32| a),
        binary(
            "v_pk_sub_u16 v8, v2, v4 op_sel:[1,0] op_sel_hi:[0,1] clamp",
            move |a, b| {
                join(
                    halves(a)[1].saturating_sub(halves(b)[0]),
                    halves(a)[0].saturating_sub(halves(b)[1]),
                )
            },
        ),
        unary("v_pk_ashrrev_i16 v8, 3, v2 op_sel_hi:[0,1]", move |a| {
            join(
                (halves(a)[0] as i16 >> 3) as u16,
                (halves(a)[1] as i16 >> 3) as u16,
            )
        }),
        binary(
            "v_pk_mov_b32 v[8:9], v[2:3], v[4:5] op_sel:[1,0]",
            |a: u64, b: u64| a >> 32 | b << 32,
        ),
        ternary("v_dot4_i32_i8 v8, v2, v4, v6", move |a, b, c: i32| {
            (0..4).fold(c, |sum, index| {
                sum.wrapping_add(i32::from(byte(a, index) as i8) * i32::from(byte(b, index) as i8))
            })
        }),
        ternary(
            "v_mov_b32 v8, v6; v_dot2c_i32_i16 v8, v2, v4",
            move |a, b, c: i32| {
                (0..2).fold(c, |sum, index| {
                    sum.wrapping_add(
                        i32::from(halves(a)[index] as i16) * i32::from(halves(b)[index] as i16),
                    )
                })
            },
        ),
        ternary(
            "v_dot8_u32_u4 v8, v2, v4, v6 clamp",
            |a: u32, b: u32, c: u32| {
                c.saturating_add(
                    (0..32)
                        .step_by(4)
                        .map(|shift| (a >> shift & 15) * (b >> shift & 15))
                        .sum(),
                )
            },
        ),
    ]);
}

//! Vector float instructions, against the host's own float unit.

use std::arch::asm;
use std::arch::x86_64::{
    _mm_cvtph_ps, _mm_cvtps_ph, _mm_cvtsi32_si128, _mm_cvtsi128_si32, _mm_cvtss_f32, _mm_set_ss,
};

use crate::cases::{Case, Operand, binary, check, check_many, sample_float, ternary, unary};
use crate::machine::Random;
use crate::program::{GFX12, GFX942, expect};

/// A half, converted by the host's F16C instructions.
#[derive(Clone, Copy)]
struct Half(u16);

impl Half {
    fn get(self) -> f32 {
        assert!(is_x86_feature_detected!("f16c"));
        // SAFETY: the host has the feature.
        unsafe { _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(self.0.into()))) }
    }

    /// `ROUNDING` is 0 for nearest and 3 for toward zero.
    fn round<const ROUNDING: i32>(value: f32) -> Self {
        assert!(is_x86_feature_detected!("f16c"));
        // SAFETY: the host has the feature.
        Self(unsafe { _mm_cvtsi128_si32(_mm_cvtps_ph::<ROUNDING>(_mm_set_ss(value))) } as u16)
    }

    fn new(value: f32) -> Self {
        Self::round::<0>(value)
    }

    /// Goes through `f32` with the last bit made odd if any were lost, which keeps ties honest.
    fn from_double(value: f64) -> Self {
        let truncated = host!("cvtsd2ss {0}, {1}", TOWARD_ZERO, 0.0_f32, value, 0.0);
        Self::new(f32::from_bits(
            truncated.to_bits() | u32::from(f64::from(truncated) != value),
        ))
    }
}

impl Operand for Half {
    fn sample(random: &mut Random) -> u64 {
        sample_float(random, 16, 10) | sample_float(random, 16, 10) << 16
    }

    fn from_register(bits: u64) -> Self {
        Self(bits as u16)
    }

    fn key(self) -> u64 {
        self.get().key()
    }
}

impl Operand for [Half; 2] {
    fn sample(random: &mut Random) -> u64 {
        Half::sample(random)
    }

    fn from_register(bits: u64) -> Self {
        [Half(bits as u16), Half((bits >> 16) as u16)]
    }

    fn key(self) -> u64 {
        self[0].key() & 0xffff_ffff | self[1].key() << 32
    }
}

// Bits of the host's MXCSR.
const DOWN: u32 = 1 << 13;
const UP: u32 = 2 << 13;
const TOWARD_ZERO: u32 = 3 << 13;
const DENORMALS_ARE_ZERO: u32 = 1 << 6;
const FLUSH_TO_ZERO: u32 = 1 << 15;

/// Runs one host instruction with these bits set in MXCSR. Its first operand is also the result.
macro_rules! host {
    ($instruction:literal, $mode:expr, $first:expr, $second:expr, $third:expr) => {{
        let (mut result, modes): (_, [u32; 2]) = ($first, [0x1f80 | $mode, 0x1f80]);
        // SAFETY: it touches only its operands, and restores the default mode.
        unsafe {
            asm!("ldmxcsr [{3}]", $instruction, "ldmxcsr [{3} + 4] /* {2} */",
                inout(xmm_reg) result, in(xmm_reg) $second, in(xmm_reg) $third, in(reg) &modes)
        };
        result
    }};
}
use host;

/// IEEE 754's minNum or maxNum, with -0 below +0.
fn extreme(a: f32, b: f32, larger: bool) -> f32 {
    let signalling = |x: f32| x.is_nan() && x.to_bits() & 1 << 22 == 0;
    match () {
        _ if signalling(a) || signalling(b) => f32::NAN,
        _ if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_gt() == larger => a,
        _ => b,
    }
}

fn flush(a: f32) -> f32 {
    if a.is_subnormal() { a * 0.0 } else { a }
}

#[test]
fn single_and_double() {
    check(&[
        binary("v_add_f32 v8, v2, v4", |a: f32, b: f32| a + b),
        binary("v_subrev_f32 v8, v2, v4", |a: f32, b: f32| b - a),
        binary("v_sub_f32 v8, -|v2|, v4", |a: f32, b: f32| -a.abs() - b),
        binary("v_mul_f32 v8, v2, v4 clamp", |a: f32, b: f32| {
            if a * b > 0.0 { (a * b).min(1.0) } else { 0.0 }
        }),
        unary("v_mul_f32 v8, 0x40490fdb, v2", |a: f32| {
            a * std::f32::consts::PI
        }),
        unary("v_add_f32 v8, -4.0, v2 div:2", |a: f32| (a - 4.0) / 2.0),
        ternary("v_fma_f32 v8, v2, v4, -v6", |a: f32, b, c: f32| {
            a.mul_add(b, -c)
        }),
        ternary("v_mov_b32 v8, v6; v_fmac_f32 v8, v2, v4", f32::mul_add),
        binary("v_fmamk_f32 v8, v2, 0x40400000, v4", |a: f32, b| {
            a.mul_add(3.0, b)
        }),
        binary("v_madak_f32 v8, v2, v4, 0x40400000", |a, b| {
            flush(flush(flush(a) * flush(b)) + 3.0)
        }),
        binary("v_min_f32 v8, v2, v4; BEFORE_GFX12", |a, b| {
            extreme(a, b, false)
        }),
        binary("v_max_f32 v8, v2, v4; BEFORE_GFX12", |a, b| {
            extreme(a, b, true)
        }),
        unary("v_rndne_f32 v8, v2", f32::round_ties_even),
        unary("v_floor_f32 v8, v2", f32::floor),
        unary("v_fract_f32 v8, v2", |a: f32| {
            (a - a.floor()).clamp(0.0, 1.0_f32.next_down())
        }),
        unary("v_sqrt_f32 v8, v2", |a| flush(a).sqrt()),
        unary("v_rcp_f32 v8, v2", |a| flush(flush(a).recip())),
        unary("v_ldexp_f32 v8, v2, -9", |a: f32| a / 512.0),
        unary(
            "v_frexp_mant_f32 v3, v2; v_frexp_exp_i32_f32 v4, v2; v_ldexp_f32 v8, v3, v4",
            |a: f32| a,
        ),
        unary("v_frexp_exp_i32_f32 v8, v2", |a: f32| {
            match a.is_finite() && a != 0.0 {
                true => f64::from(a).abs().log2().floor() as i32 + 1,
                false => 0,
            }
        }),
        binary("v_add_f64 v[8:9], v[2:3], -|v[4:5]|", |a: f64, b: f64| {
            a - b.abs()
        }),
        unary("v_mul_f64 v[8:9], v[2:3], 0.5", |a: f64| a / 2.0),
        unary("v_mul_f64 v[8:9], v[2:3], 0x40080000", |a: f64| a * 3.0),
        ternary("v_fma_f64 v[8:9], v[2:3], v[4:5], v[6:7]", f64::mul_add),
        unary("v_ceil_f64 v[8:9], v[2:3]", f64::ceil),
        unary(
            "v_frexp_mant_f64 v[4:5], v[2:3]; v_frexp_exp_i32_f64 v6, v[2:3]; v_ldexp_f64 v[8:9], v[4:5], v6",
            |a: f64| a,
        ),
        ternary(
            "v_pk_fma_f32 v[8:9], v[4:5], v[2:3], v[6:7] op_sel_hi:[0,0,0] neg_hi:[0,0,1]; v_mov_b32 v8, v9",
            |a: f32, b, c: f32| a.mul_add(b, -c),
        ),
    ]);
}

#[test]
fn half() {
    let fma = |a: Half, b: Half, c: Half| {
        Half::from_double(f64::from(a.get()).mul_add(b.get().into(), c.get().into()))
    };
    check(&[
        binary("v_add_f16 v8, v2, v4", |a: Half, b: Half| {
            Half::new(a.get() + b.get())
        }),
        binary("v_mul_f16 v8, -v2, v4", |a: Half, b: Half| {
            Half::new(-a.get() * b.get())
        }),
        unary("v_sub_f16 v8, 2.0, v2", |a: Half| Half::new(2.0 - a.get())),
        ternary("v_fma_f16 v8, v2, v4, v6", fma),
        unary("v_rcp_f16 v8, v2", |a: Half| Half::new(a.get().recip())),
        unary("v_trunc_f16 v8, v2", |a: Half| Half::new(a.get().trunc())),
        binary(
            "v_pk_add_f16 v8, v2, v4 op_sel:[0,1] neg_hi:[1,0]",
            |a: [Half; 2], b: [Half; 2]| {
                [
                    Half::new(a[0].get() + b[1].get()),
                    Half::new(b[1].get() - a[1].get()),
                ]
            },
        ),
        ternary(
            "v_mov_b32 v8, v6; v_pk_fmac_f16 v8, v2, v4",
            move |a: [Half; 2], b: [Half; 2], c: [Half; 2]| {
                [0, 1].map(|index| fma(a[index], b[index], c[index]))
            },
        ),
        ternary(
            "v_fma_mix_f32 v8, v2, |v4|, v6 op_sel:[1,0,0] op_sel_hi:[1,1,0]",
            |a: [Half; 2], b: Half, c| a[1].get().mul_add(b.get().abs(), c),
        ),
        ternary(
            "v_mov_b32 v8, v6; v_fma_mixhi_f16 v8, v2, v4, 0",
            |a: f32, b: f32, old: Half| [old, Half::new(a.mul_add(b, 0.0))],
        ),
        binary(
            "v_dot2_f32_f16 v8, v2, v4, 0 clamp",
            |a: [Half; 2], b: [Half; 2]| {
                a[1].get()
                    .mul_add(b[1].get(), a[0].get() * b[0].get() + 0.0)
            },
        ),
    ]);
}

#[test]
fn conversions() {
    check(&[
        unary("v_cvt_f16_f32 v8, v2", Half::new),
        unary("v_cvt_f32_f16 v8, v2", Half::get),
        unary(
            "v_cvt_f32_f16_sdwa v8, -v2 src0_sel:WORD_1",
            |a: [Half; 2]| -a[1].get(),
        ),
        binary("v_cvt_pkrtz_f16_f32 v8, v2, v4", |a, b| {
            [Half::round::<3>(a), Half::round::<3>(b)]
        }),
        unary("v_cvt_f16_i16 v8, v2", |a: i16| Half::new(a.into())),
        unary("v_cvt_u16_f16 v8, v2", |a: Half| a.get() as u16),
        unary("v_cvt_f32_u32 v8, v2", |a: u32| a as f32),
        unary("v_cvt_f32_i32 v8, v2", |a: i32| a as f32),
        unary("v_cvt_i32_f32 v8, v2", |a: f32| a as i32),
        unary("v_cvt_u32_f64 v8, v[2:3]", |a: f64| a as u32),
        unary("v_cvt_f32_f64 v8, v[2:3]", |a: f64| a as f32),
        unary("v_cvt_f64_i32 v[8:9], v2", |a: i32| f64::from(a)),
        unary("v_cvt_f32_ubyte2 v8, v2", |a: u32| {
            f32::from(a.to_le_bytes()[2])
        }),
    ]);
}

#[test]
fn comparisons_and_classes() {
    let flag = |compare: &str| format!("v_cmp_{compare}; v_cndmask_b32 v8, 0, 1, VCC");
    type Relation = fn(f64, f64) -> bool;
    let conditions: [(_, _, Relation); 7] = [
        ("lt", "nlt", |a, b| a < b),
        ("eq", "neq", |a, b| a == b),
        ("le", "nle", |a, b| a <= b),
        ("gt", "ngt", |a, b| a > b),
        ("ge", "nge", |a, b| a >= b),
        ("lg", "nlg", |a, b| {
            a.partial_cmp(&b).is_some_and(|order| order.is_ne())
        }),
        ("u", "o", |a, b| a.is_nan() || b.is_nan()),
    ];
    let mut cases = vec![binary(
        &flag("class_f32 VCC, v2, v4"),
        |a: f32, classes: u32| {
            let ordered = [a.is_infinite(), a.is_normal(), a.is_subnormal(), a == 0.0]
                .iter()
                .position(|is| *is);
            let nan_class = a.to_bits() as usize >> 22 & 1;
            classes
                >> ordered.map_or(nan_class, |rank| {
                    if a.is_sign_negative() {
                        2 + rank
                    } else {
                        9 - rank
                    }
                })
                & 1
        },
    )];
    for (name, negation, holds) in conditions {
        for (name, wanted) in [(name, true), (negation, false)] {
            let oracle = move |a: f64, b: f64| u32::from(holds(a, b) == wanted);
            cases.extend([
                binary(
                    &flag(&format!("{name}_f16 VCC, v2, v4")),
                    move |a: Half, b: Half| oracle(a.get().into(), b.get().into()),
                ),
                binary(
                    &flag(&format!("{name}_f32 VCC, v2, v4")),
                    move |a: f32, b: f32| oracle(a.into(), b.into()),
                ),
                binary(&flag(&format!("{name}_f64 VCC, v[2:3], v[4:5]")), oracle),
            ]);
        }
    }
    check(&cases);
}

#[test]
fn rounding_and_denormal_modes() {
    let mut cases = Vec::<Case>::new();
    for (mode, host_mode) in [
        (0xf5, UP),
        (0xfa, DOWN),
        (0xff, TOWARD_ZERO),
        (0xa0, DENORMALS_ARE_ZERO),
    ] {
        let body = |instruction: &str| {
            format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), {mode}; {instruction}")
        };
        cases.extend([
            binary(&body("v_add_f32 v8, v2, v4"), move |a: f32, b: f32| {
                host!("addss {0}, {1}", host_mode, a, b, b)
            }),
            binary(&body("v_sub_f32 v8, v2, v4"), move |a: f32, b: f32| {
                host!("subss {0}, {1}", host_mode, a, b, b)
            }),
            binary(&body("v_mul_f32 v8, v2, v4"), move |a: f32, b: f32| {
                host!("mulss {0}, {1}", host_mode, a, b, b)
            }),
            ternary(
                &body("v_fma_f32 v8, v2, v4, v6"),
                move |a: f32, b: f32, c: f32| {
                    host!("vfmadd213ss {0}, {1}, {2}", host_mode, a, b, c)
                },
            ),
            binary(
                &body("v_add_f64 v[8:9], v[2:3], v[4:5]"),
                move |a: f64, b: f64| host!("addsd {0}, {1}", host_mode, a, b, b),
            ),
            ternary(
                &body("v_fma_f64 v[8:9], v[2:3], v[4:5], v[6:7]"),
                move |a: f64, b: f64, c: f64| {
                    host!("vfmadd213sd {0}, {1}, {2}", host_mode, a, b, c)
                },
            ),
            unary(&body("v_cvt_f32_f64 v8, v[2:3]"), move |a: f64| {
                host!("cvtsd2ss {0}, {1}", host_mode, 0.0_f32, a, a)
            }),
        ]);
    }
    cases.extend([
        binary(
            "s_denorm_mode 12; v_add_f32 v8, v2, v4",
            |a: f32, b: f32| {
                host!(
                    "addss {0}, {1}",
                    DENORMALS_ARE_ZERO | FLUSH_TO_ZERO,
                    a,
                    b,
                    b
                )
            },
        ),
        binary(
            "s_round_mode 12; v_mul_f16 v8, v2, v4",
            |a: Half, b: Half| Half::round::<3>(a.get() * b.get()),
        ),
    ]);
    check_many(&cases, 4000);
}

/// The sequences are those that LLVM emits for `/`.
#[test]
fn division_is_correctly_rounded() {
    let single =
        "v_div_scale_f32 v10, VCC, v4, v4, v2; v_div_scale_f32 v11, VCC, v2, v4, v2; v_rcp_f32 v12, v10
        v_fma_f32 v13, -v10, v12, 1.0; v_fma_f32 v12, v13, v12, v12; v_mul_f32 v13, v11, v12
        v_fma_f32 v14, -v10, v13, v11; v_fma_f32 v13, v14, v12, v13; v_fma_f32 v14, -v10, v13, v11
        v_div_fmas_f32 v14, v14, v12, v13; v_div_fixup_f32 v8, v14, v4, v2";
    let refine = "v_fma_f64 v[14:15], -v[10:11], v[12:13], 1.0; v_fma_f64 v[12:13], v[12:13], v[14:15], v[12:13]";
    let double = format!(
        "v_div_scale_f64 v[10:11], VCC, v[4:5], v[4:5], v[2:3]; v_rcp_f64 v[12:13], v[10:11]; {refine}; {refine}
        v_div_scale_f64 v[16:17], VCC, v[2:3], v[4:5], v[2:3]; v_mul_f64 v[14:15], v[16:17], v[12:13]
        v_fma_f64 v[10:11], -v[10:11], v[14:15], v[16:17]; v_div_fmas_f64 v[10:11], v[10:11], v[12:13], v[14:15]
        v_div_fixup_f64 v[8:9], v[10:11], v[4:5], v[2:3]"
    );
    check_many(
        &[
            binary(single, |a: f32, b: f32| a / b),
            binary(&double, |a: f64, b: f64| a / b),
        ],
        30_000,
    );
}

#[test]
fn newer_minima_and_dot_products() {
    let quiet = |a: f32| if a.is_nan() { f32::NAN } else { a };
    let brain = |word: u32, shift: u32| f64::from(f32::from_bits(word >> shift << 16));
    check(&[
        binary("v_max_num_f32 v8, v2, v4", move |a, b| {
            extreme(quiet(a), quiet(b), true)
        }),
        binary("v_minimum_f32 v8, v2, v4", |a: f32, b: f32| {
            if a.is_nan() || b.is_nan() {
                f32::NAN
            } else {
                extreme(a, b, false)
            }
        }),
        ternary("v_maxmin_num_f32 v8, v2, v4, v6", move |a, b, c| {
            extreme(extreme(quiet(a), quiet(b), true), quiet(c), false)
        }),
        ternary("v_dot2_f32_bf16 v8, v2, v4, v6", move |a, b, c: f32| {
            (f64::from(c) + brain(a, 0) * brain(b, 0) + brain(a, 16) * brain(b, 16)) as f32
        }),
        ternary(
            "v_dot4_i32_iu8 v8, v2, v4, v6 neg_lo:[0,1,0]",
            |a: u32, b: u32, c: i32| {
                let products = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
                products.fold(c, |sum, (a, b)| {
                    sum.wrapping_add(i32::from(a) * i32::from(b as i8))
                })
            },
        ),
        binary("v_cvt_pk_i16_f32 v8, v2, v4", |a: f32, b: f32| {
            u32::from(a as i16 as u16) | u32::from(b as i16 as u16) << 16
        }),
    ]);
}

#[test]
fn floats_of_eight_bits() {
    // A value, and its fp8 and bf8 on gfx942 and on gfx12.
    for (value, codes) in [
        (1.0, [[0x40, 0x40], [0x38, 0x3c]]),
        (-0.0, [[0, 0], [0x80, 0x80]]),
        (-224.0, [[0xfe, 0xdf], [0xf6, 0xdb]]),
        (1.0 / 512.0_f32, [[0x02, 0x1c], [0x01, 0x18]]),
    ] {
        for (target, [fp8, bf8]) in [GFX942, GFX12[0]].into_iter().zip(codes) {
            let body = format!(
                "v_mov_b32 v10, {}; v_cvt_pk_fp8_f32 v2, v10, v10; v_cvt_pk_bf8_f32 v2, v10, v10 op_sel:[0,0,1]
                v_cvt_f32_fp8 v3, v2; v_lshrrev_b32 v11, 16, v2; v_cvt_pk_f32_bf8 v[4:5], v11",
                value.to_bits()
            );
            let back = if fp8 == 0 { 0 } else { value.to_bits() };
            expect(&[target], &body, |_, _| {
                [fp8 * 0x101 + bf8 * 0x101_0000, back, back, back]
            });
        }
    }
    // 1.0625 is halfway between two values of fp8, and 1,000 is beyond them all.
    let rounding = "v_mov_b32 v10, 1.0625; v_mov_b32 v11, 1000.0; v_cvt_pk_fp8_f32 v2, v10, v11; v_cvt_f32_fp8_e64 v4, v2 byte_sel:1
        v_lshlrev_b32 v11, 27, v0; v_cvt_sr_fp8_f32 v3, v10, v11 byte_sel:2";
    expect(&GFX12[..1], rounding, |lane, _| {
        [0x7f38, (0x38 + lane / 16) << 16, f32::NAN.to_bits()]
    });
}

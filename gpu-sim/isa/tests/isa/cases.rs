//! Compares instructions with functions of the host, on edge values and random ones.

use crate::machine::{Random, assemble};
use crate::program::{ALL, GFX942, RECORD, Run, Target};

/// Each case's code starts at a multiple of this many words.
const SLOT_WORDS: usize = 128;
/// Indexes no operand, so it changes no result, but sends every instruction down the general path.
const NO_SHORT_PATH: &str = "s_set_gpr_idx_on 0, gpr_idx()";

/// A type of operand or result.
pub trait Operand: Copy + 'static {
    fn sample(random: &mut Random) -> u64;
    fn from_register(bits: u64) -> Self;
    /// Equal results give equal keys. All NaNs are equal.
    fn key(self) -> u64;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Operand for $type {
            fn sample(random: &mut Random) -> u64 {
                let (any, power) = (random.bits(), 1_u64 << (random.bits() % u64::from(<$type>::BITS)));
                let sign = 1 << (<$type>::BITS - 1);
                random.pick(&[0, 1, u64::MAX, sign, sign - 1, power, power - 1, any % 70, any, any, any % power])
            }

            fn from_register(bits: u64) -> Self {
                bits as Self
            }

            fn key(self) -> u64 {
                self as u64
            }
        }
    )*};
}
integers!(u16, i16, u32, i32, u64, i64);

/// The bits of a float with `fraction` bits in `bits`: specials, near-ties and every exponent.
pub fn sample_float(random: &mut Random, bits: u32, fraction: u32) -> u64 {
    let top = (1 << (bits - fraction - 1)) - 1;
    let (any, digits) = (random.bits(), random.bits());
    let near_one = top / 2 + any % 12 - 4;
    let exponent = random.pick(&[
        0,
        1,
        top - 1,
        top,
        any % top,
        any % top,
        any % top,
        near_one,
        near_one,
        near_one,
    ]);
    let digits = random.pick(&[
        0,
        1,
        u64::MAX,
        digits << (fraction - 3),
        digits,
        digits,
        digits,
    ]) % (1 << fraction);
    any >> 63 << (bits - 1) | exponent << fraction | digits
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Operand for $type {
            fn sample(random: &mut Random) -> u64 {
                sample_float(random, 8 * size_of::<Self>() as u32, Self::MANTISSA_DIGITS - 1)
            }

            fn from_register(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn key(self) -> u64 {
                if self.is_nan() { u64::MAX } else { self.to_bits().into() }
            }
        }
    )*};
}
floats!(f32, f64);

/// Assembly that reads `v[2:3]`, `v[4:5]` and `v[6:7]` and writes `v[8:9]`, and its oracle.
pub struct Case {
    body: String,
    sample: fn(&mut Random) -> [u64; 3],
    /// The keys of the expected and the actual result.
    keys: Box<dyn Fn([u64; 4]) -> [u64; 2]>,
}

pub fn ternary<A: Operand, B: Operand, C: Operand, R: Operand>(
    body: &str,
    oracle: impl Fn(A, B, C) -> R + 'static,
) -> Case {
    Case {
        body: body.into(),
        sample: |random| [A::sample(random), B::sample(random), C::sample(random)],
        keys: Box::new(move |[a, b, c, actual]| {
            [
                oracle(
                    A::from_register(a),
                    B::from_register(b),
                    C::from_register(c),
                )
                .key(),
                R::from_register(actual).key(),
            ]
        }),
    }
}

pub fn binary<A: Operand, B: Operand, R: Operand>(
    body: &str,
    oracle: impl Fn(A, B) -> R + 'static,
) -> Case {
    ternary(body, move |a, b, _: u32| oracle(a, b))
}

pub fn unary<A: Operand, R: Operand>(body: &str, oracle: impl Fn(A) -> R + 'static) -> Case {
    binary(body, move |a, _: u32| oracle(a))
}

/// Runs each case on 1,000 inputs, on every target that can assemble it.
pub fn check(cases: &[Case]) {
    check_many(cases, 1000);
}

pub fn check_many(cases: &[Case], inputs: usize) {
    let (mut runs, mut failures) = (vec![0; cases.len()], Vec::new());
    let plain = ALL.map(|target| (target, ""));
    for (target, prefix) in plain.into_iter().chain([(GFX942, NO_SHORT_PATH)]) {
        let (indices, code) = assemble_supported(target, prefix, cases);
        for (index, code) in indices.into_iter().zip(code.chunks(SLOT_WORDS)) {
            runs[index] += 1;
            failures.extend(first_failure(target, &cases[index], code, inputs));
        }
    }
    let unassembled = cases.iter().zip(runs).filter(|(_, runs)| *runs == 0);
    failures.extend(unassembled.map(|(case, _)| format!("no target assembles {}", case.body)));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The cases that `target` has, and their code.
fn assemble_supported(target: Target, prefix: &str, cases: &[Case]) -> (Vec<usize>, Vec<u32>) {
    let source = |index: usize| {
        format!(
            ".p2align {}\n{}",
            (4 * SLOT_WORDS).ilog2(),
            target.source(&format!("{prefix};{}", cases[index].body))
        )
    };
    let mut indices: Vec<_> = (0..cases.len()).collect();
    if let Err(errors) = assemble(
        target.0,
        target.1 == 32,
        &indices
            .iter()
            .map(|&index| source(index))
            .collect::<String>(),
    ) {
        let owners: Vec<_> = indices
            .iter()
            .flat_map(|&index| vec![index; source(index).lines().count()])
            .collect();
        let line = |error: &str| {
            error
                .strip_prefix("<stdin>:")?
                .split(':')
                .next()?
                .parse::<usize>()
                .ok()
        };
        let rejected: Vec<_> = errors
            .lines()
            .filter_map(line)
            .map(|line| owners[line - 1])
            .collect();
        indices.retain(|index| !rejected.contains(index));
    }
    let code = target.assemble(
        &indices
            .iter()
            .map(|&index| source(index))
            .collect::<String>(),
    );
    (indices, code)
}

fn first_failure(target: Target, case: &Case, code: &[u32], count: usize) -> Option<String> {
    let mut random = Random(target.1 as u64 + target.0 as u64);
    let inputs: Vec<_> = (0..count).map(|_| (case.sample)(&mut random)).collect();
    let record = |operands: &[u64; 3]| -> [u32; RECORD] {
        std::array::from_fn(|word| {
            operands
                .get(word / 2)
                .map_or(0, |operand| (operand >> (word % 2 * 32)) as u32)
        })
    };
    let records = Run::new(target, code, &inputs.iter().map(record).collect::<Vec<_>>()).finish();
    inputs.iter().zip(records).find_map(|(&[a, b, c], record)| {
        let [expected, actual] =
            (case.keys)([a, b, c, u64::from(record[6]) | u64::from(record[7]) << 32]);
        (expected != actual).then(|| {
            format!(
                "{target:?}: {} of {a:#x} {b:#x} {c:#x}: {actual:#x}, not {expected:#x}",
                case.body
            )
        })
    })
}

//! The short path of a lanewise operation, for instructions with no modifier: most of all that run.
//!
//! It is compiled once per operation, for hosts with AVX2, and goes from registers to registers
//! eight lanes at a time. `lanewise` defines the result, and takes over in any unusual mode.

use std::arch::x86_64::{
    _mm256_and_si256, _mm256_blendv_ps, _mm256_cmpeq_epi32, _mm256_movemask_ps, _mm256_set1_epi32,
};
use std::cell::Cell;

use bytemuck::{cast, cast_slice_mut};

use super::function::{Function, Output};
use crate::control::registers::{DEFAULT_FLOAT_MODE, MODE_GPR_INDEXING};
use crate::cu::Cu;
use crate::exit::Step;
use crate::instruction::{Effect, Instruction};
use crate::lanes::{Lanes, for_vector_hosts, host_has_vectors};
use crate::operand::{Form, Kind, Operand};
use crate::wave::sgpr;

/// The lanes that fill a host register.
type Eight = [u32; 8];
/// A vector register, which can be a source and the result at once.
type Register = [Cell<Eight>; 8];

/// The effect of a plain instruction that applies `function`, if this host has the short path.
pub fn effect<Operands, F: Function<Operands>>(function: F) -> Option<Box<Effect>> {
    for_vector_hosts! {
        fn wide<Operands, F: Function<Operands>>(function: F) -> Box<Effect> {
            Box::new(move |cu, instruction| run(&function, cu, instruction))
        }
    }
    // SAFETY: the host has the features.
    host_has_vectors().then(|| unsafe { wide(function) })
}

for_vector_hosts! {
    #[inline]
    fn run<Operands, F: Function<Operands>>(function: &F, cu: &mut Cu, instruction: &Instruction) -> Step {
        let (exec, kinds, result_kind) = (cu.wave.exec(), F::SOURCES, F::Output::RESULT);
        let float_mode = const { float_mode_bits(F::Output::RESULT, F::SOURCES) };
        if (cu.wave.mode ^ DEFAULT_FLOAT_MODE) & (MODE_GPR_INDEXING | float_mode) != 0 {
            return (instruction.operation.effect)(cu, instruction);
        }
        let masks = [spread(cu, instruction, 0, kinds[0]), spread(cu, instruction, 1, kinds[1]),
            spread(cu, instruction, 2, kinds[2]), spread(cu, instruction, 3, kinds[3])];
        let vgprs = registers(&mut cu.wave.vgprs);
        let spares = registers(cu.temporaries.sources.as_flattened_mut());
        let words = |operand: Operand, kind: Kind, spare: usize| -> [&Register; 2] {
            let (file, first) = match (operand, kind) {
                (_, Kind::None | Kind::Mask | Kind::LaneId) => (spares, spare),
                (Operand::Vector(first), _) => (vgprs, first.into()),
                _ => (spares, spare),
            };
            [&file[first], &file[first + usize::from(kind.is_pair())]]
        };
        let source = |index: usize| words(instruction.sources[index].operand, kinds[index], 2 * index);
        let sources = [source(0), source(1), source(2), source(3)];
        let result = words(instruction.result, result_kind, 6);

        let mut flags = 0;
        macro_rules! run_group {
            ($group:expr, $store:expr) => {
                let group = $group % 8;
                let load = |index: usize| match kinds[index] {
                    Kind::Mask => [expand((masks[index] >> (8 * group)) as u8); 2],
                    Kind::LaneId => [Lanes::IDS.as_chunks().0[group]; 2],
                    _ => [sources[index][0][group].get(), sources[index][1][group].get()],
                };
                let (values, signs) = compute(function, [load(0), load(1), load(2), load(3)]);
                for word in 0..result_kind.words(true) {
                    $store(&result[word][group], values[word]);
                }
                if F::Output::HAS_FLAG {
                    flags |= (_mm256_movemask_ps(cast(signs)) as u64) << (8 * group);
                }
            };
        }
        let whole_groups = exec.trailing_ones() / 8;
        for group in 0..whole_groups as usize {
            run_group!(group, Cell::set);
        }
        let mut rest = exec & u64::MAX.unbounded_shl(8 * whole_groups);
        while rest != 0 {
            let first_lane = rest.trailing_zeros() & !7;
            let active = cast(expand((rest >> first_lane) as u8));
            run_group!(first_lane as usize / 8, |to: &Cell<Eight>, new: Eight| {
                to.set(cast(_mm256_blendv_ps(cast(to.get()), cast(new), active)))
            });
            rest &= !(0xff << first_lane);
        }

        if F::Output::HAS_FLAG {
            if let Operand::Scalar(first) = instruction.flag {
                cu.wave.set_mask(first.into(), flags & exec);
            }
            if instruction.operation.form == Form::WritesExec {
                cu.wave.set_mask(sgpr::EXEC, flags & exec);
            }
        }
        Ok(())
    }
}

/// The bits of `MODE` that matter to an operation on such operands.
const fn float_mode_bits(result: Kind, [a, b, c, d]: [Kind; 4]) -> u32 {
    const fn bits(kind: Kind) -> u32 {
        if matches!(kind, Kind::F16 | Kind::F32 | Kind::F64) {
            0xff
        } else {
            0
        }
    }
    bits(result) | bits(a) | bits(b) | bits(c) | bits(d)
}

#[inline(always)]
fn registers(file: &mut [Lanes]) -> &[Register] {
    Cell::from_mut(cast_slice_mut::<_, Eight>(file))
        .as_slice_of_cells()
        .as_chunks()
        .0
}

/// Gives every lane of its spare registers a source that is the same in all. A lane mask is
/// returned instead.
#[inline(always)]
fn spread(cu: &mut Cu, instruction: &Instruction, index: usize, kind: Kind) -> u64 {
    let value = match (instruction.sources[index].operand, kind) {
        (_, Kind::None | Kind::LaneId) => return 0,
        (Operand::Scalar(first), _) => cu.wave.pair(first.into()),
        (Operand::Constant(value), _) => value,
        _ => return 0,
    };
    let [low, high] = &mut cu.temporaries.sources[index];
    if kind != Kind::Mask {
        low.fill(value as u32);
    }
    if kind.is_pair() {
        high.fill((value >> 32) as u32);
    }
    value
}

/// The low and high words of the results, and the flags as sign bits.
#[inline(always)]
fn compute<Operands, F: Function<Operands>>(
    function: &F,
    sources: [[Eight; 2]; 4],
) -> ([Eight; 2], Eight) {
    let (mut values, mut signs) = ([[0; 8]; 2], [0; 8]);
    for lane in 0..8 {
        let read = |index: usize| {
            let [low, high] = &sources[index];
            u64::from(low[lane])
                | if F::SOURCES[index].is_pair() {
                    u64::from(high[lane]) << 32
                } else {
                    0
                }
        };
        let (value, flag) = function.apply([read(0), read(1), read(2), read(3)]).split();
        (values[0][lane], values[1][lane]) = (value as u32, (value >> 32) as u32);
        signs[lane] = u32::from(flag).wrapping_neg();
    }
    (values, signs)
}

for_vector_hosts! {
    /// Fills each lane with its bit.
    #[inline]
    fn expand(bits: u8) -> Eight {
        let own_bit = cast::<Eight, _>([1, 2, 4, 8, 16, 32, 64, 128]);
        cast(_mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(bits.into()), own_bit), own_bit))
    }
}

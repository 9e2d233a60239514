//! The general path of a lanewise operation: any operands, modifiers and float mode.

use super::kernel::{Inputs, Kernel, Lanewise};
use super::modifiers::{adjust, dpp_writers, finish, place};
use crate::Dispatch;
use crate::arch::Family;
use crate::control::registers::{DEFAULT_FLOAT_MODE, MODE_DX10_CLAMP, MODE_GPR_INDEXING};
use crate::cu::{Cu, Outputs, Temporaries};
use crate::instruction::{Extra, Instruction, Operation};
use crate::lanes::{Lanes, vectorized};
use crate::operand::{Form, Kind, Operand, Source};
use crate::wave::{Wave, sgpr};

impl Lanewise {
    pub(super) fn into_operation(mut self) -> Operation {
        let Self {
            result,
            has_flag,
            sources,
            form,
            ..
        } = self;
        let plain_effect = self.plain.take();
        let operation = Operation::new(result, &sources, move |cu, instruction| {
            vectorized(
                #[inline(always)]
                || self.run(cu, instruction),
            );
            Ok(())
        });
        Operation {
            has_flag,
            form,
            plain_effect,
            ..operation
        }
    }

    /// The same on scalar registers, whatever `exec` says. A flag goes to SCC.
    pub(super) fn into_scalar_operation(self) -> Operation {
        let Self {
            result,
            sources,
            form,
            ..
        } = self;
        let operation = Operation::new(result, &sources, move |cu, instruction| {
            self.compute(cu, instruction, &instruction.sources, 1);
            let outputs = &cu.temporaries.outputs;
            match instruction.result {
                Operand::Scalar(number) => cu.wave.sgprs[usize::from(number)] = outputs.words[0][0],
                _ => cu.wave.scc = outputs.flags[0] != 0,
            }
            Ok(())
        });
        operation.form(form)
    }

    #[inline(always)]
    fn run(&self, cu: &mut Cu, instruction: &Instruction) {
        let indexed;
        let mut instruction = instruction;
        if cu.wave.mode & MODE_GPR_INDEXING != 0 {
            indexed = with_indexed_registers(cu.wave, instruction);
            instruction = &indexed;
        }
        let mask = match &instruction.extra {
            Extra::Dpp(dpp) => dpp_writers(dpp, cu.wave.exec()),
            _ => cu.wave.exec(),
        };
        self.compute(cu, instruction, &instruction.sources, mask);
        let (wave, outputs) = (&mut *cu.wave, &mut cu.temporaries.outputs);
        if let (Operand::Vector(first), Some(placement)) =
            (instruction.result, instruction.placement)
        {
            place(
                &mut outputs.words[0],
                &wave.vgprs[usize::from(first)],
                placement,
                mask,
            );
        }
        self.deliver(wave, outputs, instruction, mask);
    }

    #[inline(always)]
    fn deliver(&self, wave: &mut Wave, outputs: &Outputs, instruction: &Instruction, mask: u64) {
        if let Operand::Vector(first) = instruction.result {
            wave.vgprs[usize::from(first)].merge(&outputs.words[0], mask);
            if self.result.is_pair() {
                wave.vgprs[usize::from(first) + 1].merge(&outputs.words[1], mask);
            }
        }
        if self.has_flag {
            let flags = outputs.flags.ballot(mask);
            if let Operand::Scalar(first) = instruction.flag {
                wave.set_mask(first.into(), flags);
            }
            if self.form == Form::WritesExec {
                wave.set_mask(sgpr::EXEC, flags);
            }
        }
    }

    /// Leaves the results for the lanes of `mask` in the temporaries.
    #[inline(always)]
    pub(super) fn compute(
        &self,
        cu: &mut Cu,
        instruction: &Instruction,
        sources: &[Source; 4],
        mask: u64,
    ) {
        let (
            wave,
            Temporaries {
                sources: spares,
                outputs,
            },
        ) = (&*cu.wave, &mut *cu.temporaries);
        let unusual_mode = wave.mode & 0xff != DEFAULT_FLOAT_MODE;
        let mut inputs: Inputs = [[&Lanes::ZERO; 2]; 4];
        for (index, (source, spare)) in sources.iter().zip(spares).enumerate() {
            if source.kind == Kind::None {
                break;
            }
            let dpp = if let (Extra::Dpp(dpp), 0) = (&instruction.extra, index) {
                Some(&**dpp)
            } else {
                None
            };
            let flush = unusual_mode
                && !self.sees_denormals
                && float_mode(wave, self.sources[index]) & 0x10 == 0;
            inputs[index] = match source.operand {
                Operand::Vector(first) if source.modifiers.is_none() && dpp.is_none() && !flush => {
                    registers(wave, first, source.kind)
                }
                _ => {
                    load(spare, wave, cu.dispatch, source, mask);
                    if source.modifiers.is_some() || dpp.is_some() || flush {
                        adjust(spare, wave, source, dpp, flush, mask);
                    }
                    [&spare[0], &spare[1]]
                }
            };
        }
        let kernel = if unusual_mode || instruction.clamp {
            self.variant(wave, instruction)
        } else {
            &self.kernel
        };
        kernel(&inputs, outputs, lanes_to_compute(mask));
        let flush =
            unusual_mode && !self.sees_denormals && float_mode(wave, self.result) & 0x20 == 0;
        if flush || instruction.clamp || instruction.output_scale != 0 {
            // gfx12 has no such bit, and acts as if it were set.
            let mode = wave.mode
                | if wave.family >= Family::Gfx12 {
                    MODE_DX10_CLAMP
                } else {
                    0
                };
            finish(
                &mut outputs.words,
                self.result,
                instruction,
                mode,
                flush,
                mask,
            );
        }
    }

    fn variant(&self, wave: &Wave, instruction: &Instruction) -> &Kernel {
        match (
            &self.saturating,
            &self.directed,
            float_mode(wave, self.result) & 3,
        ) {
            (Some(saturating), _, _) if instruction.clamp => saturating,
            (_, Some(directed), rounding @ 1..) => &directed[rounding as usize - 1],
            _ => &self.kernel,
        }
    }
}

/// The part of `MODE` for one format: rounding in bits 0 and 1, and whether denormals are kept on
/// input and on output in bits 4 and 5.
#[inline(always)]
fn float_mode(wave: &Wave, kind: Kind) -> u32 {
    match kind {
        Kind::F32 => wave.mode,
        Kind::F16 | Kind::F64 => wave.mode >> 2,
        _ => DEFAULT_FLOAT_MODE,
    }
}

#[inline(always)]
fn load(to: &mut [Lanes; 2], wave: &Wave, dispatch: &Dispatch, source: &Source, mask: u64) {
    let Operand::Vector(first) = source.operand else {
        return spread(to, wave, dispatch, source, mask);
    };
    let [low, high] = registers(wave, first, source.kind);
    to[0].update(mask, |lane, _| low[lane]);
    if source.kind.is_pair() {
        to[1].update(mask, |lane, _| high[lane]);
    }
}

/// The low and the high register of an operand, which are the same if it has only one.
#[inline(always)]
fn registers(wave: &Wave, first: u16, kind: Kind) -> [&Lanes; 2] {
    [
        &wave.vgprs[usize::from(first)],
        &wave.vgprs[usize::from(first) + usize::from(kind.is_pair())],
    ]
}

/// Gives each lane its value of a source that is not in vector registers.
#[inline(always)]
fn spread(
    [low, high]: &mut [Lanes; 2],
    wave: &Wave,
    dispatch: &Dispatch,
    source: &Source,
    mask: u64,
) {
    let value = wave.uniform(source.operand, true, dispatch);
    match source.kind {
        Kind::LaneId => *low = Lanes::IDS,
        Kind::Mask => low.update(mask, |lane, _| {
            ((value >> (lane & 32)) as u32) >> (lane % 32) & 1
        }),
        kind => {
            low.fill_for(mask, value as u32);
            if kind.is_pair() {
                high.fill_for(mask, (value >> 32) as u32);
            }
        }
    }
}

/// Enough groups of 8 to reach the last lane of `mask`.
#[inline(always)]
fn lanes_to_compute(mask: u64) -> usize {
    (64 - mask.leading_zeros() as usize).next_multiple_of(8)
}

/// The instruction as `s_set_gpr_idx_on` changes it. Past the wave's registers, a source is `v0`
/// and a result is dropped.
#[cold]
fn with_indexed_registers(wave: &Wave, instruction: &Instruction) -> Instruction {
    let mut instruction = instruction.clone();
    let index = |operand: &mut Operand, kind: Kind, enable_bit: u32, out_of_range: Operand| {
        if let (Operand::Vector(first), 1) = (*operand, wave.m0() >> enable_bit & 1) {
            let moved = first + (wave.m0() & 0xff) as u16;
            let fits = usize::from(moved) + kind.words(true) <= wave.vgpr_count;
            *operand = if fits {
                Operand::Vector(moved)
            } else {
                out_of_range
            };
        }
    };
    for (source, enable_bit) in instruction.sources.iter_mut().zip(12..15) {
        index(
            &mut source.operand,
            source.kind,
            enable_bit,
            Operand::Vector(0),
        );
    }
    index(
        &mut instruction.result,
        instruction.operation.result,
        15,
        Operand::None,
    );
    instruction
}

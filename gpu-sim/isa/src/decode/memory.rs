//! The scalar memory and LDS encodings, and what all memory encodings share.

use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::instruction::Instruction;
use crate::memory::slot;
use crate::operand::{Form, Kind, Operand, Policy};

/// Where an encoding keeps its cache policy.
#[derive(Clone, Copy)]
pub enum CacheBits {
    /// The positions of `glc`, `slc` and `dlc`.
    Flags(u32, Option<u32>, Option<u32>),
    /// gfx942: those of `sc0`, `sc1` and `nt`.
    ScopeBits(u32, u32, u32),
    /// gfx12: that of a two-bit scope, which a temporal hint follows.
    Scope(u32),
}

impl Decoder<'_> {
    pub(super) fn smem(&mut self) -> Decoded {
        let (opcode, offset_bits, cache) = match self.family {
            Family::Gfx9 => (self.field(18, 8), 21, CacheBits::Flags(16, None, None)),
            Family::Gfx10 => (self.field(18, 8), 21, CacheBits::Flags(16, None, Some(14))),
            Family::Gfx11 => (self.field(18, 8), 21, CacheBits::Flags(14, None, Some(13))),
            Family::Gfx12 => (self.field(13, 6), 24, CacheBits::Scope(21)),
        };
        let mut instruction = self.start("smem", opcode)?;
        let kinds = instruction.operation.sources;
        let gfx9 = self.family == Family::Gfx9;
        let has_immediate = !gfx9 || self.bit(17);
        if has_immediate {
            instruction.immediate = self.signed_field(32, offset_bits);
        }
        if !gfx9 || self.bit(14) {
            instruction.sources[slot::OFFSET] =
                self.source(self.field(57, 7), kinds[slot::OFFSET])?;
        } else if !has_immediate {
            instruction.sources[slot::OFFSET] =
                self.source(self.field(32, 7), kinds[slot::OFFSET])?;
        }
        instruction.sources[slot::BASE] = self.source(self.field(0, 6) * 2, kinds[slot::BASE])?;
        instruction.sources[slot::DATA] = self.source(self.field(6, 7), kinds[slot::DATA])?;
        let result = self.scalar_result(self.field(6, 7), instruction.operation.result);
        self.with_result(instruction, result, cache)
    }

    pub(super) fn ds(&mut self) -> Decoded {
        let gds_bit = if self.family == Family::Gfx9 { 16 } else { 17 };
        let mut instruction = self.start("ds", self.field(gds_bit + 1, 8))?;
        if self.bit(gds_bit) && !instruction.name.starts_with("ds_gws") {
            return Err(Failure::Unknown("the global data share"));
        }
        let kinds = instruction.operation.sources;
        let accumulators = self.accumulators(25);
        instruction.immediate = self.field(0, 16) as i32;
        let address_is_data = self.bit(gds_bit);
        instruction.sources[slot::ADDRESS] =
            self.vgpr(32, kinds[slot::ADDRESS], accumulators && address_is_data);
        instruction.sources[slot::DATA] = self.vgpr(40, kinds[slot::DATA], accumulators);
        instruction.sources[slot::SECOND_DATA] =
            self.vgpr(48, kinds[slot::SECOND_DATA], accumulators);
        instruction.result = self
            .vgpr(56, instruction.operation.result, accumulators)
            .operand;
        Ok(instruction)
    }

    /// Whether the data is in accumulation registers, by the bit that says so where they can be.
    pub(super) fn accumulators(&self, bit: u32) -> bool {
        self.arch.traits().unified_registers && self.bit(bit)
    }

    /// Adds the cache policy and the result. In an atomic, one of the cache bits asks for the
    /// result.
    pub(super) fn with_result(
        &self,
        mut instruction: Instruction,
        result: Operand,
        cache: CacheBits,
    ) -> Decoded {
        let flag = |bit: Option<u32>| bit.is_some_and(|bit| self.bit(bit));
        let scoped = |scope: u32, slc| Policy {
            glc: scope >= 2,
            slc,
            dlc: false,
            system: scope == 3,
        };
        let (policy, returns) = match cache {
            CacheBits::Flags(glc, slc, dlc) => (
                Policy {
                    glc: self.bit(glc),
                    slc: flag(slc),
                    dlc: flag(dlc),
                    system: false,
                },
                glc,
            ),
            CacheBits::ScopeBits(low, high, nt) => (
                scoped(self.field(low, 1) | self.field(high, 1) << 1, self.bit(nt)),
                low,
            ),
            CacheBits::Scope(first) => (scoped(self.field(first, 2), false), first + 2),
        };
        let operation = instruction.operation;
        let is_atomic = operation.form == Form::Atomic;
        instruction.policy = Policy {
            glc: policy.glc && !is_atomic,
            ..policy
        };
        if instruction.into_lds {
            let loads_a_word = operation.result == Kind::Words(1) && operation.form == Form::Plain;
            if !loads_a_word || instruction.name.contains("format") {
                return Err(Failure::Unknown(instruction.name));
            }
        } else if !is_atomic || self.bit(returns) {
            instruction.result = result;
        }
        Ok(instruction)
    }
}

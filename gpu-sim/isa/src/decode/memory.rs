//! The memory encodings.

use super::operand::NULL;
use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::instruction::{Extra, Instruction, Operand, Policy, Source};
use crate::memory::slot;
use crate::operation::{Form, Kind};

/// In a flat instruction's scalar address field: there is none.
const NO_BASE: u32 = 0x7f;

impl Decoder<'_> {
    pub(super) fn smem(&mut self) -> Decoded {
        let mut instruction = self.start("smem", self.field(18, 8))?;
        let kinds = instruction.operation.sources;
        let gfx9 = self.family == Family::Gfx9;
        instruction.policy = Policy { glc: self.bit(16), slc: false, dlc: !gfx9 && self.bit(14) };
        let has_immediate = !gfx9 || self.bit(17);
        if has_immediate {
            instruction.immediate = self.signed_field(32, 21);
        }
        if !gfx9 || self.bit(14) {
            instruction.sources[slot::OFFSET] = self.source(self.field(57, 7), kinds[slot::OFFSET])?;
        } else if !has_immediate {
            instruction.sources[slot::OFFSET] = self.source(self.field(32, 7), kinds[slot::OFFSET])?;
        }
        instruction.sources[slot::BASE] = self.source(self.field(0, 6) * 2, kinds[slot::BASE])?;
        instruction.sources[slot::DATA] = self.source(self.field(6, 7), kinds[slot::DATA])?;
        let result = self.scalar_result(self.field(6, 7), instruction.operation.result);
        with_result(instruction, result)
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
        instruction.sources[slot::SECOND_DATA] = self.vgpr(48, kinds[slot::SECOND_DATA], accumulators);
        instruction.result = self.vgpr(56, instruction.operation.result, accumulators).operand;
        Ok(instruction)
    }

    pub(super) fn flat(&mut self) -> Decoded {
        let section =
            *["flat", "scratch", "global"].get(self.field(14, 2) as usize).ok_or(Failure::Illegal)?;
        let mut instruction = self.start(section, self.field(18, 7))?;
        instruction.into_lds = self.bit(13);
        let gfx9 = self.family == Family::Gfx9;
        instruction.policy = Policy { glc: self.bit(16), slc: self.bit(17), dlc: !gfx9 && self.bit(12) };
        let offset_bits = if gfx9 { 13 } else { 12 };
        instruction.immediate = match section {
            "flat" => self.field(0, offset_bits - 1) as i32,
            _ => self.signed_field(0, offset_bits),
        };
        let base = self.field(48, 7);
        let has_base = base != NO_BASE && (gfx9 || base != NULL);
        let (address_kind, base_kind) = match section {
            "global" if has_base => (Kind::B32, Kind::B64),
            "scratch" if has_base => (Kind::None, Kind::B32),
            "scratch" if !gfx9 && base == NO_BASE => (Kind::None, Kind::None),
            "scratch" => (Kind::B32, Kind::None),
            _ => (Kind::B64, Kind::None),
        };
        let kinds = instruction.operation.sources;
        let accumulators = self.accumulators(55);
        if kinds[slot::ADDRESS] != Kind::None {
            instruction.sources[slot::ADDRESS] = self.vgpr(32, address_kind, false);
        }
        instruction.sources[slot::DATA] = self.vgpr(40, kinds[slot::DATA], accumulators);
        instruction.sources[slot::BASE] = self.source(base, base_kind)?;
        let result = self.vgpr(56, instruction.operation.result, accumulators).operand;
        with_result(instruction, result)
    }

    pub(super) fn mubuf(&mut self) -> Decoded {
        let gfx9 = self.family == Family::Gfx9;
        let mut instruction = self.start("mubuf", self.field(18, if gfx9 { 7 } else { 8 }))?;
        let kinds = instruction.operation.sources;
        if kinds[slot::BASE] == Kind::None {
            return Ok(instruction);
        }
        instruction.into_lds = self.bit(16);
        instruction.policy.slc = self.bit(if gfx9 { 17 } else { 54 });
        self.buffer_operands(instruction, None)
    }

    pub(super) fn mtbuf(&mut self) -> Decoded {
        let opcode = if self.family == Family::Gfx9 {
            self.field(15, 4)
        } else {
            self.field(16, 3) | self.field(53, 1) << 3
        };
        let mut instruction = self.start("mtbuf", opcode)?;
        instruction.policy.slc = self.bit(54);
        self.buffer_operands(instruction, Some(self.field(19, 7) as u8))
    }

    fn buffer_operands(&mut self, mut instruction: Instruction, format: Option<u8>) -> Decoded {
        if self.bit(55) && !self.accumulators(55) {
            return Err(Failure::Unknown("buffer instructions with tfe"));
        }
        let kinds = instruction.operation.sources;
        instruction.policy.glc = self.bit(14);
        instruction.policy.dlc = self.family != Family::Gfx9 && self.bit(15);
        instruction.immediate = self.field(0, 12) as i32;
        let (offset, indexed) = (self.bit(12), self.bit(13));
        instruction.extra = Extra::Buffer { indexed, offset, format };
        let address_kind = [Kind::None, Kind::B32, Kind::B64][usize::from(offset) + usize::from(indexed)];
        let accumulators = self.accumulators(55);
        instruction.sources[slot::ADDRESS] = self.vgpr(32, address_kind, false);
        instruction.sources[slot::DATA] = self.vgpr(40, kinds[slot::DATA], accumulators);
        instruction.sources[slot::BASE] =
            Source::new(Operand::Scalar(self.field(48, 5) as u8 * 4), kinds[slot::BASE]);
        instruction.sources[slot::OFFSET] = self.source(self.field(56, 8), Kind::B32)?;
        let result = self.vgpr(40, instruction.operation.result, accumulators).operand;
        with_result(instruction, result)
    }

    /// Whether the data is in accumulation registers, by the bit that says so where they can be.
    fn accumulators(&self, bit: u32) -> bool {
        self.arch.traits().unified_registers && self.bit(bit)
    }
}

/// In an atomic, `glc` asks for the old value and says nothing about caches.
fn with_result(mut instruction: Instruction, result: Operand) -> Decoded {
    let operation = instruction.operation;
    if instruction.into_lds {
        let loads_a_word = operation.result == Kind::Words(1) && operation.form == Form::Plain;
        if !loads_a_word || instruction.name.contains("format") {
            return Err(Failure::Unknown(instruction.name));
        }
    } else if operation.form != Form::Atomic || std::mem::take(&mut instruction.policy.glc) {
        instruction.result = result;
    }
    Ok(instruction)
}

//! The image encodings: MIMG, and gfx12's VIMAGE and VSAMPLE.

use super::memory::CacheBits::{self, Flags, Scope};
use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::image_access::{Action, Dimension, ImageAccess};
use crate::instruction::{Extra, Instruction};
use crate::memory::{self, slot};
use crate::operand::{Kind, Operand, Source};

/// Where each field starts.
#[derive(Clone, Copy)]
struct Layout {
    dmask: u32,
    unorm: Option<u32>,
    /// gfx9 takes the dimension from the descriptor.
    dimension: Option<u32>,
    a16: u32,
    d16: u32,
    /// `tfe`, `lwe` and `r128`, which the simulator lacks.
    refused: &'static [u32],
    address: u32,
    data: u32,
    /// The numbers of the descriptors' first registers, without their two lowest bits.
    resource: u32,
    sampler: u32,
    cache: CacheBits,
}

const GFX9: Layout = Layout {
    dmask: 8,
    unorm: Some(12),
    dimension: None,
    a16: 15,
    d16: 63,
    refused: &[16, 17],
    address: 32,
    data: 40,
    resource: 48,
    sampler: 53,
    cache: Flags(13, Some(25), None),
};
/// Here the bit of `tfe` chooses accumulation registers.
const GFX90A: Layout = Layout {
    refused: &[17],
    ..GFX9
};
const GFX10: Layout = Layout {
    dimension: Some(3),
    a16: 62,
    refused: &[15, 16, 17],
    cache: Flags(13, Some(25), Some(7)),
    ..GFX9
};
const GFX11: Layout = Layout {
    unorm: Some(7),
    dimension: Some(2),
    a16: 16,
    d16: 17,
    refused: &[15, 53, 54],
    sampler: 58,
    cache: Flags(14, Some(12), Some(13)),
    ..GFX9
};
const VSAMPLE: Layout = Layout {
    dmask: 22,
    unorm: Some(13),
    dimension: Some(0),
    a16: 6,
    d16: 5,
    refused: &[3, 4, 40],
    address: 64,
    data: 32,
    resource: 43,
    sampler: 57,
    cache: Scope(50),
};
const VIMAGE: Layout = Layout {
    unorm: None,
    refused: &[4, 55],
    ..VSAMPLE
};

/// gfx9's `da`: the address has an array index.
const DECLARES_ARRAY: u32 = 14;

impl Decoder<'_> {
    pub(super) fn image(&mut self) -> Decoded {
        let (layout, section, opcode) = match self.family {
            Family::Gfx9 if self.arch.traits().unified_registers => {
                (GFX90A, "mimg", self.field(18, 7))
            }
            Family::Gfx9 => (GFX9, "mimg", self.field(18, 7)),
            Family::Gfx10 => (GFX10, "mimg", self.field(18, 7) | self.field(0, 1) << 7),
            Family::Gfx11 => (GFX11, "mimg", self.field(18, 8)),
            Family::Gfx12 if self.bit(29) => (VSAMPLE, "vsample", self.field(14, 8)),
            Family::Gfx12 => (VIMAGE, "vimage", self.field(14, 8)),
        };
        let listed = self.address_fields(layout, section)?;
        let named = self.start(section, opcode)?;
        if layout.refused.iter().any(|&bit| self.bit(bit)) {
            return Err(Failure::Unknown("image instructions with tfe, lwe or r128"));
        }
        let action = Action::named(named.name).ok_or(Failure::Unknown(named.name))?;
        let a16 = self.bit(layout.a16);
        let access = ImageAccess {
            action,
            dmask: self.field(layout.dmask, 4),
            dimension: layout
                .dimension
                .map(|first| Dimension::ALL[self.field(first, 3) as usize]),
            declares_array: self.family == Family::Gfx9 && self.bit(DECLARES_ARRAY),
            unnormalized: layout.unorm.is_some_and(|bit| self.bit(bit)),
            a16,
            g16: named.name.ends_with("_g16") || a16 && self.family == Family::Gfx9,
            d16: self.bit(layout.d16),
            address_registers: listed,
        };

        let operation = memory::image(&access, self.family);
        let mut instruction = Instruction {
            keeps_other_half: named.keeps_other_half,
            ..Instruction::new(operation, named.name, self.address)
        };
        let accumulators = self.accumulators(16);
        let descriptor = |first: u32, words: u8| {
            let register = Operand::Scalar(self.field(first, 5) as u8 * 4);
            Source::new(register, Kind::Words(words))
        };
        instruction.sources[slot::ADDRESS] = access.address_runs().next().unwrap_or_default();
        instruction.sources[slot::DATA] = self.vgpr(layout.data, access.data(), accumulators);
        instruction.sources[slot::BASE] = descriptor(layout.resource, 8);
        if matches!(action, Action::Sample(_)) {
            instruction.sources[slot::SAMPLER] = descriptor(layout.sampler, 4);
        }
        instruction.extra = Extra::Image(Box::new(access));
        let result = self.vgpr(layout.data, operation.result, accumulators);
        self.with_result(instruction, result.operand, layout.cache)
    }

    /// Reads the rest of the instruction, and returns the address registers that it lists.
    fn address_fields(&mut self, layout: Layout, section: &str) -> Decoded<Vec<u8>> {
        if self.family == Family::Gfx12 {
            self.extend()?;
            let mut listed = self.field(layout.address, 32).to_le_bytes().to_vec();
            if section == "vimage" {
                listed.push(self.field(56, 8) as u8);
            }
            return Ok(listed);
        }
        // The field `nsa` counts further words, each with four registers.
        let more_words = match self.family {
            Family::Gfx10 => self.field(1, 2),
            Family::Gfx11 => self.field(0, 1),
            _ => 0,
        };
        let mut listed = vec![self.field(layout.address, 8) as u8];
        for _ in 0..more_words {
            listed.extend(self.next_word()?.to_le_bytes());
        }
        Ok(listed)
    }
}

//! The buffer encodings, typed and not.

use super::memory::CacheBits::{self, Flags, Scope, ScopeBits};
use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::instruction::Extra;
use crate::memory::slot;
use crate::operand::{Kind, Operand, Source};

/// Where each field starts, and for some how wide it is.
#[derive(Clone, Copy)]
struct Layout {
    offset: (u32, u32),
    scalar_offset: (u32, u32),
    /// The number of the descriptor's first register, without its two lowest bits.
    descriptor: u32,
    address: u32,
    data: u32,
    /// `offen`, which `idxen` follows.
    has_offset: u32,
    format: u32,
    tfe: u32,
}

const GFX9: Layout = Layout {
    offset: (0, 12),
    scalar_offset: (56, 8),
    descriptor: 48,
    address: 32,
    data: 40,
    has_offset: 12,
    format: 19,
    tfe: 55,
};
const GFX11: Layout = Layout {
    has_offset: 54,
    tfe: 53,
    ..GFX9
};
const GFX12: Layout = Layout {
    offset: (72, 24),
    scalar_offset: (0, 7),
    descriptor: 43,
    address: 64,
    data: 32,
    has_offset: 62,
    format: 55,
    tfe: 22,
};

impl Decoder<'_> {
    pub(super) fn buffer(&mut self) -> Decoded {
        let layout = match self.family {
            Family::Gfx9 | Family::Gfx10 => GFX9,
            Family::Gfx11 => GFX11,
            Family::Gfx12 => self.extend().map(|()| GFX12)?,
        };
        let (section, opcode) = match (self.family, self.bit(27)) {
            (Family::Gfx12, _) => ("mubuf", self.field(14, 8)),
            (Family::Gfx9, false) => ("mubuf", self.field(18, 7)),
            (_, false) => ("mubuf", self.field(18, 8)),
            (Family::Gfx10, true) => ("mtbuf", self.field(16, 3) | self.field(53, 1) << 3),
            (_, true) => ("mtbuf", self.field(15, 4)),
        };
        let mut instruction = self.start(section, opcode)?;
        let (kinds, typed) = (
            instruction.operation.sources,
            instruction.name.starts_with('t'),
        );
        let cache = self.buffer_cache_bits(typed);
        if kinds[slot::BASE] == Kind::None {
            return self.with_result(instruction, Operand::None, cache);
        }
        let accumulators = self.accumulators(55);
        if self.bit(layout.tfe) && !accumulators {
            return Err(Failure::Unknown("buffer instructions with tfe"));
        }
        instruction.into_lds |= !typed && self.family < Family::Gfx11 && self.bit(16);
        instruction.immediate = self.field(layout.offset.0, layout.offset.1) as i32;
        let (offset, indexed) = (self.bit(layout.has_offset), self.bit(layout.has_offset + 1));
        let format = typed.then(|| self.field(layout.format, 7) as u8);
        instruction.extra = Extra::Buffer {
            indexed,
            offset,
            format,
        };
        let address_kind =
            [Kind::None, Kind::B32, Kind::B64][usize::from(offset) + usize::from(indexed)];
        instruction.sources[slot::ADDRESS] = self.vgpr(layout.address, address_kind, false);
        instruction.sources[slot::DATA] = self.vgpr(layout.data, kinds[slot::DATA], accumulators);
        instruction.sources[slot::BASE] = Source::new(
            Operand::Scalar(self.field(layout.descriptor, 5) as u8 * 4),
            kinds[slot::BASE],
        );
        instruction.sources[slot::OFFSET] = self.source(
            self.field(layout.scalar_offset.0, layout.scalar_offset.1),
            Kind::B32,
        )?;
        let result = self
            .vgpr(layout.data, instruction.operation.result, accumulators)
            .operand;
        self.with_result(instruction, result, cache)
    }

    fn buffer_cache_bits(&self, typed: bool) -> CacheBits {
        let (sc1, slc) = if typed { (53, 54) } else { (15, 17) };
        match self.family {
            Family::Gfx9 if self.arch.traits().scope_bits => ScopeBits(14, sc1, slc),
            Family::Gfx9 => Flags(14, Some(slc), None),
            Family::Gfx10 => Flags(14, Some(54), Some(15)),
            Family::Gfx11 => Flags(14, Some(12), Some(13)),
            Family::Gfx12 => Scope(50),
        }
    }
}

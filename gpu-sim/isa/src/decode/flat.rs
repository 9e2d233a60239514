//! The flat, global and scratch encodings.

use super::memory::CacheBits::{self, Flags, Scope, ScopeBits};
use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::memory::slot;
use crate::operand::Kind;

/// In the scalar address field, before gfx11: there is none.
const NO_BASE: u32 = 0x7f;

/// Where each field starts, and for some how wide it is.
#[derive(Clone, Copy)]
struct Layout {
    segment: u32,
    opcode: (u32, u32),
    offset: (u32, u32),
    base: u32,
    address: u32,
    data: u32,
    result: u32,
    cache: CacheBits,
    into_lds: Option<u32>,
    /// The bit that says that a scratch instruction has an address register.
    has_address: Option<u32>,
}

const GFX9: Layout = Layout {
    segment: 14,
    opcode: (18, 7),
    offset: (0, 13),
    base: 48,
    address: 32,
    data: 40,
    result: 56,
    cache: Flags(16, Some(17), None),
    into_lds: Some(13),
    has_address: None,
};
const GFX942: Layout = Layout {
    cache: ScopeBits(16, 25, 17),
    into_lds: None,
    has_address: Some(13),
    ..GFX9
};
const GFX10: Layout = Layout {
    offset: (0, 12),
    cache: Flags(16, Some(17), Some(12)),
    ..GFX9
};
const GFX11: Layout = Layout {
    segment: 16,
    cache: Flags(14, Some(15), Some(13)),
    has_address: Some(55),
    ..GFX942
};
const GFX12: Layout = Layout {
    segment: 24,
    opcode: (14, 8),
    offset: (72, 24),
    base: 0,
    address: 64,
    data: 55,
    result: 32,
    cache: Scope(50),
    into_lds: None,
    has_address: Some(49),
};

impl Decoder<'_> {
    pub(super) fn flat(&mut self) -> Decoded {
        let layout = match self.family {
            Family::Gfx9 if self.arch.traits().scope_bits => GFX942,
            Family::Gfx9 => GFX9,
            Family::Gfx10 => GFX10,
            Family::Gfx11 => GFX11,
            Family::Gfx12 => self.extend().map(|()| GFX12)?,
        };
        let section = *["flat", "scratch", "global"]
            .get(self.field(layout.segment, 2) as usize)
            .ok_or(Failure::Illegal)?;
        let mut instruction = self.start(section, self.field(layout.opcode.0, layout.opcode.1))?;
        instruction.into_lds |= layout.into_lds.is_some_and(|bit| self.bit(bit));
        let (offset, offset_bits) = layout.offset;
        instruction.immediate = match section {
            "flat" if self.family < Family::Gfx12 => self.field(offset, offset_bits - 1) as i32,
            _ => self.signed_field(offset, offset_bits),
        };
        let (base, gfx9) = (self.field(layout.base, 7), self.family == Family::Gfx9);
        let has_base = base != NO_BASE && (gfx9 || base != self.null());
        let word_if = |present: bool| if present { Kind::B32 } else { Kind::None };
        let (address_kind, base_kind) = match (section, layout.has_address) {
            ("global", _) if has_base => (Kind::B32, Kind::B64),
            ("scratch", Some(bit)) => (word_if(self.bit(bit)), word_if(has_base)),
            ("scratch", None) => (
                word_if(!has_base && (gfx9 || base != NO_BASE)),
                word_if(has_base),
            ),
            _ => (Kind::B64, Kind::None),
        };
        let kinds = instruction.operation.sources;
        let accumulators = self.accumulators(55);
        if kinds[slot::ADDRESS] != Kind::None {
            instruction.sources[slot::ADDRESS] = self.vgpr(layout.address, address_kind, false);
        }
        if kinds[slot::BASE] != Kind::None {
            instruction.sources[slot::BASE] = self.source(base, base_kind)?;
        }
        instruction.sources[slot::DATA] = self.vgpr(layout.data, kinds[slot::DATA], accumulators);
        let result = self
            .vgpr(layout.result, instruction.operation.result, accumulators)
            .operand;
        self.with_result(instruction, result, layout.cache)
    }
}

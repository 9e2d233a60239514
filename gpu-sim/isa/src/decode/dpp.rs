//! The lane patterns of DPP instructions.

use super::operand::FIRST_VGPR;
use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::lanes;
use crate::operand::Dpp;

// Codes of the first source that announce one more word.
const DPP8: u32 = 233;
const DPP8_READING_INACTIVE: u32 = 234;
pub const DPP16: u32 = 250;

impl Decoder<'_> {
    /// If the first source's `code` announces a DPP word, reads it and puts its register in `code`.
    pub(super) fn dpp(&mut self, code: &mut u32) -> Decoded<Option<Box<Dpp>>> {
        let dpp8 = matches!(*code, DPP8 | DPP8_READING_INACTIVE) && self.family != Family::Gfx9;
        if !dpp8 && *code != DPP16 {
            return Ok(None);
        }
        let at = 8 * self.length as u32;
        self.extend()?;
        let dpp = if dpp8 {
            self.dpp8(at, *code == DPP8_READING_INACTIVE)
        } else {
            self.dpp16(at)?
        };
        *code = FIRST_VGPR + self.field(at, 8);
        Ok(Some(Box::new(dpp)))
    }

    /// A pattern within rows of 16 lanes or, on gfx9, across the wave.
    fn dpp16(&self, at: u32) -> Decoded<Dpp> {
        let control = self.field(at + 8, 9) as u8;
        let (amount, gfx9) = (control & 15, self.family == Family::Gfx9);
        let broadcasts = !gfx9 || self.arch.traits().unified_registers;
        let mut from = [None; 64];
        for (lane, from) in (0..64_u8).zip(&mut from) {
            let (row, column) = (lane & 48, lane & 15);
            *from = match self.field(at + 8, 9) {
                0x000..=0x0ff => Some(lane & !3 | control >> (lane % 4 * 2) & 3),
                0x101..=0x10f => (column + amount < 16).then_some(lane + amount),
                0x111..=0x11f => column.checked_sub(amount).map(|column| row + column),
                0x121..=0x12f => Some(row + (column + 16 - amount) % 16),
                0x130 if gfx9 => (lane < 63).then_some(lane + 1),
                0x134 if gfx9 => Some((lane + 1) % 64),
                0x138 if gfx9 => lane.checked_sub(1),
                0x13c if gfx9 => Some((lane + 63) % 64),
                0x140 => Some(lane ^ 15),
                0x141 => Some(lane ^ 7),
                0x142 if gfx9 => row.checked_sub(1),
                0x143 if gfx9 => (lane >= 32).then_some(31),
                0x150..=0x15f if broadcasts => Some(row + amount),
                0x160..=0x16f if !gfx9 => Some(lane ^ amount),
                _ => return Err(Failure::Illegal),
            };
        }
        let enabled = |lane: usize| {
            self.bit(at + 28 + lane as u32 / 16) && self.bit(at + 24 + lane as u32 / 4 % 4)
        };
        Ok(Dpp {
            from,
            enabled: lanes::select(u64::MAX, enabled),
            zero_if_missing: self.bit(at + 19),
            reads_inactive: !gfx9 && self.bit(at + 18),
        })
    }

    /// Any pattern within groups of 8 lanes.
    fn dpp8(&self, at: u32, reads_inactive: bool) -> Dpp {
        let from = std::array::from_fn(|lane| {
            Some(lane as u8 & !7 | self.field(at + 8 + lane as u32 % 8 * 3, 3) as u8)
        });
        Dpp {
            from,
            enabled: u64::MAX,
            zero_if_missing: true,
            reads_inactive,
        }
    }
}

//! The lane patterns of DPP instructions.

use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::instruction::Dpp;
use crate::lanes;

impl Decoder<'_> {
    /// A pattern within rows of 16 lanes or, on gfx9, across the wave.
    pub(super) fn dpp16(&self) -> Decoded<Dpp> {
        let control = self.field(40, 9) as u8;
        let (amount, gfx9) = (control & 15, self.family == Family::Gfx9);
        let broadcasts = !gfx9 || self.arch.traits().unified_registers;
        let mut from = [None; 64];
        for (lane, from) in (0..64_u8).zip(&mut from) {
            let (row, column) = (lane & 48, lane & 15);
            *from = match self.field(40, 9) {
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
        let enabled = |lane: usize| self.bit(60 + lane as u32 / 16) && self.bit(56 + lane as u32 / 4 % 4);
        Ok(Dpp {
            from,
            enabled: lanes::select(u64::MAX, enabled),
            zero_if_missing: self.bit(51),
            reads_inactive: !gfx9 && self.bit(50),
        })
    }

    /// Any pattern within groups of 8 lanes.
    pub(super) fn dpp8(&self, reads_inactive: bool) -> Dpp {
        let from =
            std::array::from_fn(|lane| Some(lane as u8 & !7 | self.field(40 + lane as u32 % 8 * 3, 3) as u8));
        Dpp { from, enabled: u64::MAX, zero_if_missing: true, reads_inactive }
    }
}

//! `buffer_` instructions, which address memory through a descriptor.

use super::request::{Request, address_register, addresses, transfer_operation};
use super::scratch::Swizzle;
use super::transfer::Transfer;
use super::{cache_control, scoped_cache_control, slot};
use crate::CacheOp;
use crate::arch::Family;
use crate::cu::Cu;
use crate::exit::Step;
use crate::instruction::{Extra, Operation, unimplemented};
use crate::lanes::{self, Lanes, as_vector_code};
use crate::operand::{Kind, Operand};
use crate::wave::Wave;

/// The operation called `buffer_{name}`, unless it converts a format.
pub fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "wbinvl1" | "wbinvl1_vol" | "gl0_inv" => cache_control(CacheOp::InvalidateVector),
        "gl1_inv" => cache_control(CacheOp::InvalidateShaderArray),
        "invl2" => cache_control(CacheOp::InvalidateL2),
        "wbl2" => cache_control(CacheOp::WriteBackL2),
        "inv" | "wb" => scoped_cache_control(name)?,
        _ => transfer_operation(
            Transfer::named(name)?,
            [Kind::B64, Kind::Words(4)],
            as_vector_code!(run),
        ),
    })
}

/// A buffer resource, from four scalar registers.
pub struct Descriptor {
    pub base: u64,
    pub stride: u32,
    pub records: u32,
    swizzled: bool,
    /// How many records a swizzle interleaves.
    index_stride: u32,
    /// Each lane adds its number to the index.
    adds_lane: bool,
    /// `OOB_SELECT`, after gfx9.
    range_check: Option<u32>,
}

impl Descriptor {
    #[inline(always)]
    pub fn read(wave: &Wave, operand: Operand) -> Self {
        let (low, high) = (
            wave.pair(operand.register()),
            wave.pair(operand.register() + 2),
        );
        let flags = (high >> 32) as u32;
        Self {
            base: ((low << 16) as i64 >> 16) as u64,
            stride: (low >> 48) as u32 & 0x3fff,
            records: high as u32,
            swizzled: low >> if wave.family >= Family::Gfx11 { 62 } else { 63 } != 0,
            index_stride: 8 << (flags >> 21 & 3),
            adds_lane: flags >> 23 & 1 != 0,
            range_check: (wave.family != Family::Gfx9).then_some(flags >> 28 & 3),
        }
    }

    /// The limits on a lane's index and on the end of its access, where `u64::MAX` is none.
    #[inline(always)]
    fn limits(&self, indexed: bool, scalar_offset: u32) -> (u64, u64) {
        let (records, stride) = (u64::from(self.records), u64::from(self.stride));
        let raw = (u64::MAX, records.saturating_sub(scalar_offset.into()));
        match self.range_check {
            None if self.adds_lane && !indexed => (u64::MAX, u64::MAX),
            None if stride == 0 || !indexed && !self.swizzled => raw,
            None if !self.swizzled => (records, u64::MAX),
            Some(1) => (records, u64::MAX),
            Some(2) => (u64::MAX, if records == 0 { 0 } else { u64::MAX }),
            Some(3) if !self.swizzled || stride == 0 => raw,
            _ => (records, stride),
        }
    }
}

#[inline(always)]
pub fn run(cu: &mut Cu, request: &Request) -> Step {
    let instruction = request.instruction;
    let Extra::Buffer {
        indexed,
        offset: has_offset,
        ..
    } = instruction.extra
    else {
        return Ok(());
    };
    let descriptor = Descriptor::read(cu.wave, instruction.sources[slot::BASE].operand);
    if cu.wave.family >= Family::Gfx11
        && cu.pair(instruction.sources[slot::BASE].operand) >> 63 != 0
    {
        return Err(unimplemented(instruction, " with a swizzle of 16 bytes"));
    }
    let scalar_offset = cu.word(instruction.sources[slot::OFFSET].operand);
    let (base, stride) = (
        descriptor.base.wrapping_add(scalar_offset.into()),
        u64::from(descriptor.stride),
    );
    let mask = cu.wave.exec();

    let mut indices = if indexed {
        *address_register(cu, instruction, 0)
    } else {
        Lanes::ZERO
    };
    if descriptor.adds_lane {
        indices.update(mask, |lane, index| index.wrapping_add(lane as u32));
    }
    let mut offsets = if has_offset {
        *address_register(cu, instruction, indexed.into())
    } else {
        Lanes::ZERO
    };
    offsets.update(mask, |_, offset| {
        offset.wrapping_add(instruction.immediate as u32)
    });

    let within_group = descriptor.index_stride - 1;
    let record = |lane: usize| {
        let (group, member) = (indices[lane] & !within_group, indices[lane] & within_group);
        base.wrapping_add(u64::from(group) * stride + u64::from(member) * 4)
    };
    let swizzle = Swizzle {
        record,
        records: descriptor.index_stride,
        private: descriptor.adds_lane,
    };
    let linear = |lane: usize, offset: u32| {
        base.wrapping_add(u64::from(indices[lane]) * stride + u64::from(offset))
    };

    let (index_limit, end_limit) = descriptor.limits(indexed, scalar_offset);
    let fits = |lane: usize, end: u64| {
        (u64::from(indices[lane]) < index_limit) & (u64::from(offsets[lane]) + end <= end_limit)
    };
    let bytes = request.transfer.bytes() as u64;
    let unlimited = index_limit == u64::MAX && end_limit == u64::MAX;
    let in_range = if unlimited {
        mask
    } else {
        lanes::select(mask, |lane| fits(lane, bytes))
    };
    // Loads and stores are checked word by word, and atomics as a whole.
    let unit = if matches!(request.transfer, Transfer::Atomic(_)) {
        bytes
    } else {
        bytes.min(4)
    };
    for lane in lanes::active(mask & !in_range) {
        request.global_bytewise(cu, lane, |byte| {
            let offset = offsets[lane].wrapping_add(byte as u32);
            let address = if descriptor.swizzled {
                swizzle.address(lane, offset)
            } else {
                linear(lane, offset)
            };
            fits(lane, (byte + 1).next_multiple_of(unit)).then_some(address)
        })?;
    }
    if descriptor.swizzled {
        swizzle.run(cu, request, &offsets, in_range)
    } else {
        request.global(
            cu,
            &addresses(mask, |lane| linear(lane, offsets[lane])),
            in_range,
            4,
        )
    }
}

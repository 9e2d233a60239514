//! Swizzled memory, in which each word of a record lies beside that word of its neighbours. A
//! wave's scratch is one record per lane.

use super::request::{Request, addresses};
use super::transfer::Transfer;
use crate::Stop;
use crate::cu::Cu;
use crate::exit::Step;
use crate::lanes::{self, Lanes};

/// Where a group of interleaved records lies.
pub struct Swizzle<F> {
    /// The address of a lane's first word.
    pub record: F,
    /// How many records are interleaved.
    pub records: u32,
    /// Whether this is the wave's own scratch.
    pub private: bool,
}

impl<F: Fn(usize) -> u64> Swizzle<F> {
    #[inline(always)]
    pub fn address(&self, lane: usize, offset: u32) -> u64 {
        (self.record)(lane)
            .wrapping_add(u64::from(offset & !3) * u64::from(self.records) + u64::from(offset & 3))
    }

    /// Does the lanes of `mask`, each at its offset in its record.
    #[inline(always)]
    pub fn run(&self, cu: &mut Cu, request: &Request, offsets: &Lanes, mask: u64) -> Step {
        let addresses = addresses(mask, |lane| self.address(lane, offsets[lane]));
        let scratch = cu.wave.scratch.clone();
        // Compilers load speculatively, so only a store is a mistake.
        if self.private && !scratch.is_empty() && !matches!(request.transfer, Transfer::Load(_)) {
            let size = scratch.end - scratch.start;
            let outside = lanes::select(mask, |lane| {
                addresses[lane].wrapping_sub(scratch.start) >= size
            });
            if let Some(lane) = lanes::active(outside).next() {
                return Err(overflow(request, addresses[lane], &scratch).into());
            }
        }
        let first_bytes = request.transfer.bytes().min(4) as u32;
        let split = lanes::select(mask, |lane| offsets[lane] % 4 + first_bytes > 4);
        for lane in lanes::active(split) {
            request.global_bytewise(cu, lane, |byte| {
                Some(self.address(lane, offsets[lane].wrapping_add(byte as u32)))
            })?;
        }
        request.global(cu, &addresses, mask & !split, 4 * self.records as usize)
    }
}

#[cold]
fn overflow(request: &Request, address: u64, scratch: &std::ops::Range<u64>) -> Stop {
    let message = format!(
        "{} writes {address:#x}, outside its wave's scratch ({:#x} to {:#x}): \
         the stack overflowed, or scratch is set up wrongly",
        request.instruction.name, scratch.start, scratch.end
    );
    Stop::Violation {
        pc: request.instruction.address,
        message,
    }
}

/// Does the lanes of `mask` at offsets from the wave's flat scratch base.
#[inline(always)]
pub fn run_flat(cu: &mut Cu, request: &Request, offsets: &Lanes, mask: u64) -> Step {
    let base = cu.wave.pair(cu.wave.flat_scratch_register());
    let record = |lane: usize| base.wrapping_add(4 * lane as u64);
    Swizzle {
        record,
        records: cu.wave.lane_count() as u32,
        private: true,
    }
    .run(cu, request, offsets, mask)
}

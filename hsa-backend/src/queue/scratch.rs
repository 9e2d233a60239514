//! A queue's scratch: the memory behind private arrays, spills and call stacks.
//!
//! The hardware divides it into equal slots, one for each wave that uses it at once. A wave that
//! finds no free slot waits for one, so fewer slots only make a kernel slower.
//!
//! Each queue may have [`OWN_BUDGET`]. For more it borrows from its GPU's [`Allowance`], so that one
//! kernel with a large stack can fill the GPU, and many cannot take all of its memory.
//!
//! The descriptor's fields are stored with relaxed order, while the queue is idle. The ioctl that
//! remaps the queue, and then the header of the next packet, publish them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::driver::{ComputeQueue, ScratchMemory};
use crate::abi::queue::{AmdQueue, TMPRING_WAVES_MAX, TMPRING_WAVESIZE_SHIFT};
use crate::error::Result;
use crate::launch::ScratchNeed;
use crate::target::GpuModel;

/// Past this size and what it can borrow, scratch gets fewer slots instead of growing further.
const OWN_BUDGET: u64 = 512 << 20;
/// All queues together borrow at most this fraction of VRAM.
const ALLOWANCE_FRACTION: u64 = 8;
/// One queue borrows at most this fraction of the VRAM that is free.
const LOAN_FRACTION: u64 = 4;
/// The most waves in a workgroup. All of them run on one shader engine, which must have the slots.
const MAX_WAVES_PER_WORKGROUP: u64 = 32;
/// The buffer descriptor's NUM_RECORDS has 32 bits.
const MAX_BYTES_PER_XCC: u64 = u32::MAX as u64;
/// Resizing drains the queue, so kernels that take turns with a large one keep its scratch. It
/// shrinks only after this many launches in a row were slowed down by it, or needed none of its loan.
const THROTTLED_LAUNCHES_TO_SHRINK: u32 = 4;

/// Whether a queue's waves may wait for each other's slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residency {
    /// They may, so memory can be saved.
    InTurns,
    /// A cooperative grid would hang, so every wave that the GPU holds has its own slot.
    AllAtOnce,
}

/// The bytes that one GPU's queues have borrowed.
#[derive(Default)]
pub struct Allowance(AtomicU64);

struct Loan {
    allowance: &'static Allowance,
    bytes: u64,
}

impl Allowance {
    /// Lends up to `wanted` bytes.
    fn lend(&'static self, wanted: u64, vram: u64) -> Loan {
        let mut bytes = 0;
        let add = |lent| {
            bytes = wanted.min((vram / ALLOWANCE_FRACTION).saturating_sub(lent));
            Some(lent + bytes)
        };
        self.0.fetch_update(Relaxed, Relaxed, add).ok();
        Loan {
            allowance: self,
            bytes,
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.allowance.0.fetch_sub(self.bytes, Relaxed);
    }
}

/// Where a queue's scratch comes from.
pub struct Source<'a> {
    pub allocate: &'a dyn Fn(u64) -> device_rocm::Result<ScratchMemory>,
    pub free_vram: &'a dyn Fn() -> u64,
    pub allowance: &'static Allowance,
}

#[derive(Default)]
pub struct Scratch {
    /// The largest need that it serves as well as any scratch within the budget would.
    covered: ScratchNeed,
    /// How many slots it has, if the budget keeps that below what the GPU could use.
    wave_limit: Option<u32>,
    /// The latest launches in a row that would do better with smaller slots: they would run more
    /// waves at once, or end a loan.
    throttled_launches: u32,
    memory: Option<ScratchMemory>,
    loan: Option<Loan>,
}

impl Scratch {
    /// Whether a launch should use it as it is.
    #[inline(always)]
    pub fn suits(&mut self, need: ScratchNeed) -> bool {
        need.bytes_per_wave == 0 || self.suits_nonzero(need)
    }

    #[inline(never)]
    fn suits_nonzero(&mut self, need: ScratchNeed) -> bool {
        let is_limited = self.wave_limit.is_some_and(|limit| need.waves > limit);
        let is_throttled = (is_limited || self.loan.is_some())
            && need.bytes_per_wave <= self.covered.bytes_per_wave / 2;
        self.throttled_launches = if is_throttled {
            self.throttled_launches.saturating_add(1)
        } else {
            0
        };
        need.bytes_per_wave <= self.covered.bytes_per_wave
            && need.waves <= self.covered.waves
            && !self.should_shrink()
    }

    /// This is false after [`suits`](Self::suits) has accepted a launch. So a resize between that
    /// call and the launch's packet cannot shrink the slots below its need.
    fn should_shrink(&self) -> bool {
        self.throttled_launches >= THROTTLED_LAUNCHES_TO_SHRINK
    }

    pub fn bytes(&self) -> u64 {
        self.memory.as_ref().map_or(0, |memory| memory.size)
    }

    /// Frees the memory. The queue must be idle.
    ///
    /// Firmware may keep a copy of the old fields. It uses them only for a dispatch with scratch,
    /// and [`resize`](Self::resize) comes before the next of those.
    pub fn release(&mut self, descriptor: &AmdQueue) {
        if self.memory.is_none() {
            return;
        }
        descriptor.compute_tmpring_size.store(0, Relaxed);
        for word in &descriptor.scratch_resource_descriptor {
            word.store(0, Relaxed);
        }
        descriptor.scratch_backing_memory_location.store(0, Relaxed);
        descriptor
            .scratch_backing_memory_byte_size
            .store(0, Relaxed);
        descriptor.scratch_wave64_lane_byte_size.store(0, Relaxed);
        *self = Self::default();
    }

    /// Replaces the memory with enough for `need`. Unless it is due to shrink, it goes on covering
    /// what it did. The queue must be idle. After a failure it has no memory.
    pub fn resize(
        &mut self,
        model: &GpuModel,
        queue: &dyn ComputeQueue,
        allowance: &'static Allowance,
        descriptor: &AmdQueue,
        need: ScratchNeed,
        residency: Residency,
    ) -> Result<()> {
        let need = if self.should_shrink() {
            need
        } else {
            need.union(self.covered)
        };
        self.release(descriptor);
        let source = Source {
            allocate: &|bytes| queue.allocate_scratch(bytes),
            free_vram: &|| queue.free_vram(),
            allowance,
        };
        *self = Self::allocate(model, &source, descriptor, need, residency)?;
        // Firmware may work from a copy of the fields that it took when the queue was last mapped
        // (ROCr's `AqlQueue::AsyncReclaimMainScratch`).
        queue.remap().inspect_err(|_| self.release(descriptor))
    }

    /// New scratch for `need`, described in the descriptor of a queue that uses none now.
    pub fn allocate(
        model: &GpuModel,
        source: &Source<'_>,
        descriptor: &AmdQueue,
        need: ScratchNeed,
        residency: Residency,
    ) -> device_rocm::Result<Self> {
        let format = &model.generation.scratch;
        let engines = u64::from(model.node.shader_engines);
        let xccs = u64::from(model.node.xccs);

        // These all count slots for each shader engine. Every engine gets as many, though some have
        // more compute units than others.
        let usable = u64::from(model.max_cus_per_engine() * model.node.scratch_slots_per_cu)
            .min(TMPRING_WAVES_MAX * xccs / engines)
            .max(MAX_WAVES_PER_WORKGROUP);
        // A small grid needs few slots, but all its waves may land on one shader engine.
        let wanted = u64::from(need.waves)
            .next_power_of_two()
            .max(MAX_WAVES_PER_WORKGROUP);
        let all_slots = wanted.min(usable) * engines;

        // Each growth drains the queue, so slots grow in doubling steps while that is cheap.
        let bytes_of =
            |granules: u32| u64::from(granules.min(format.max_granules()) * format.granule);
        let granules = need.bytes_per_wave.div_ceil(format.granule);
        let mut slot_bytes = bytes_of(granules.next_power_of_two());
        if slot_bytes * all_slots > OWN_BUDGET {
            slot_bytes = bytes_of(granules);
        }

        let mut loan = None;
        if residency == Residency::InTurns && slot_bytes * all_slots > OWN_BUDGET {
            let lacking = slot_bytes * all_slots - OWN_BUDGET;
            let spare = (source.free_vram)() / LOAN_FRACTION;
            loan = Some(
                source
                    .allowance
                    .lend(lacking.min(spare), model.node.vram.size),
            );
        }
        let budget = OWN_BUDGET + loan.as_ref().map_or(0, |loan| loan.bytes);
        let allowed = match residency {
            Residency::InTurns => usable
                .min(budget.min(MAX_BYTES_PER_XCC * xccs) / slot_bytes / engines)
                .max(MAX_WAVES_PER_WORKGROUP),
            Residency::AllAtOnce => usable,
        };
        let mut slots = wanted.min(allowed);

        let bytes = slot_bytes * slots * engines;
        if residency == Residency::AllAtOnce && bytes / xccs > MAX_BYTES_PER_XCC {
            return Err(device_rocm::Error::VramExhausted {
                wanted: bytes,
                free: MAX_BYTES_PER_XCC * xccs,
            });
        }
        let memory = loop {
            let may_halve = residency == Residency::InTurns && slots > MAX_WAVES_PER_WORKGROUP;
            match (source.allocate)(slot_bytes * slots * engines) {
                Err(error) if error.is_exhaustion() && may_halve => {
                    slots = (slots / 2).max(MAX_WAVES_PER_WORKGROUP);
                }
                outcome => break outcome?,
            }
        };
        describe(model, descriptor, memory.address, slot_bytes, slots);

        // A larger grid gets more slots only if this one has had all that it wanted.
        let covered_waves = if wanted < usable && wanted <= allowed {
            wanted as u32
        } else {
            u32::MAX
        };
        let is_limited = slots < wanted.min(usable);
        Ok(Self {
            covered: ScratchNeed {
                bytes_per_wave: slot_bytes as u32,
                waves: covered_waves,
            },
            wave_limit: is_limited.then_some((slots * engines) as u32),
            throttled_launches: 0,
            memory: Some(memory),
            loan,
        })
    }
}

/// Fills in the scratch fields, as ROCr's `AqlQueue::InitScratchSRD` does. They describe one XCC's
/// part.
fn describe(
    model: &GpuModel,
    descriptor: &AmdQueue,
    address: u64,
    slot_bytes: u64,
    slots_per_engine: u64,
) {
    let format = &model.generation.scratch;
    let slots_per_xcc =
        slots_per_engine * u64::from(model.node.shader_engines) / u64::from(model.node.xccs);
    let size = slot_bytes * slots_per_xcc;
    // SQ_BUF_RSRC_WORD0 to WORD3.
    let words = [
        address as u32,
        (address >> 32) as u32 | 1 << format.swizzle_enable_shift,
        size as u32,
        format.descriptor_word_3,
    ];
    for (place, word) in descriptor.scratch_resource_descriptor.iter().zip(words) {
        place.store(word, Relaxed);
    }
    let waves = if format.counts_waves_per_engine {
        slots_per_engine
    } else {
        slots_per_xcc
    };
    let granules = slot_bytes as u32 / format.granule;
    descriptor
        .compute_tmpring_size
        .store(waves as u32 | granules << TMPRING_WAVESIZE_SHIFT, Relaxed);
    descriptor
        .scratch_backing_memory_location
        .store(address, Relaxed);
    descriptor
        .scratch_backing_memory_byte_size
        .store(size, Relaxed);
    descriptor
        .scratch_wave64_lane_byte_size
        .store((slot_bytes / 64) as u32, Relaxed);
}

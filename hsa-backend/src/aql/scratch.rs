//! A queue's scratch: the memory behind private arrays, spills and call stacks.

use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Queue};

use super::descriptor::AmdQueue;
use crate::{Gpu, Result, Sizes, shared};

/// Past this, fewer waves use scratch at once, rather than it growing further.
const BUDGET: u64 = 512 << 20;
/// The most waves in a workgroup. All of them run on one shader engine, which must have room.
const WAVES_PER_GROUP: u64 = 32;
const WAVES_FIELD_MAX: u64 = 0xfff;
/// The buffer descriptor's NUM_RECORDS has 32 bits.
const DESCRIBED_BYTES_MAX: u64 = u32::MAX as u64;
/// Resizing drains the queue, so kernels that take turns with a large one keep its scratch.
const THROTTLED_LAUNCHES_TO_SHRINK: u32 = 4;

/// The scratch that a dispatch needs.
#[derive(Clone, Copy, Default)]
pub struct ScratchNeed {
    bytes_per_wave: u32,
    /// The waves that could run at once, if the GPU were large enough.
    waves: u32,
}

impl ScratchNeed {
    #[inline]
    pub fn new(sizes: &Sizes, wave_size: u32) -> Self {
        if sizes.private_size == 0 {
            return Self::default();
        }
        let block_size: u32 = sizes.block.iter().map(|&length| u32::from(length)).product();
        let groups_along = |axis: usize| sizes.grid[axis].div_ceil(sizes.block[axis].into());
        let waves = (0..3).map(groups_along).fold(block_size.div_ceil(wave_size), u32::saturating_mul);
        Self { bytes_per_wave: sizes.private_size * wave_size, waves }
    }

    /// Enough for either.
    pub fn union(self, other: Self) -> Self {
        Self {
            bytes_per_wave: self.bytes_per_wave.max(other.bytes_per_wave),
            waves: self.waves.max(other.waves),
        }
    }
}

/// Whether a queue's waves may wait for each other's scratch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residency {
    /// They may, so memory can be saved.
    InTurns,
    /// A cooperative grid would hang, so every wave that the GPU holds has its own.
    AllAtOnce,
}

#[derive(Default)]
pub struct Scratch {
    /// The largest need that growing could not serve better.
    covered: ScratchNeed,
    /// The waves that can use it at once, if the budget keeps that below what the GPU holds.
    wave_limit: Option<u32>,
    /// The latest launches in a row that would run more waves with scratch of their own size.
    throttled_launches: u32,
    memory: Option<Buffer>,
}

impl Scratch {
    /// Whether a launch should use it as it is.
    #[inline(always)]
    pub fn suits(&mut self, need: ScratchNeed) -> bool {
        need.bytes_per_wave == 0 || self.suits_user(need)
    }

    #[inline(never)]
    fn suits_user(&mut self, need: ScratchNeed) -> bool {
        let is_throttled = self.wave_limit.is_some_and(|limit| need.waves > limit)
            && need.bytes_per_wave <= self.covered.bytes_per_wave / 2;
        self.throttled_launches = if is_throttled { self.throttled_launches.saturating_add(1) } else { 0 };
        need.bytes_per_wave <= self.covered.bytes_per_wave
            && need.waves <= self.covered.waves
            && !self.is_too_wide()
    }

    /// A launch that is let through leaves this false, so its scratch cannot shrink under it.
    fn is_too_wide(&self) -> bool {
        self.throttled_launches >= THROTTLED_LAUNCHES_TO_SHRINK
    }

    pub fn bytes(&self) -> u64 {
        self.memory.as_ref().map_or(0, Buffer::size)
    }

    /// Frees the memory. The queue must be idle. Firmware may keep the old fields, but uses them only for
    /// a dispatch with scratch, and [`resize`](Self::resize) comes before the next of those.
    pub fn release(&mut self, queue: &AmdQueue) {
        if self.memory.is_some() {
            queue.compute_tmpring_size.store(0, Relaxed);
            queue.scratch_resource_descriptor.iter().for_each(|word| word.store(0, Relaxed));
            queue.scratch_backing_memory_location.store(0, Relaxed);
            queue.scratch_backing_memory_byte_size.store(0, Relaxed);
            queue.scratch_wave64_lane_byte_size.store(0, Relaxed);
            *self = Self::default();
        }
    }

    /// Replaces the memory with enough for `need`, and for what it covered unless that keeps holding
    /// launches back. The queue must be idle.
    pub fn resize(
        &mut self,
        gpu: &Gpu,
        hardware: &Queue,
        need: ScratchNeed,
        residency: Residency,
    ) -> Result<()> {
        let queue = shared::view(&hardware.spec().control, 0);
        let need = if self.is_too_wide() { need } else { need.union(self.covered) };
        self.release(queue);
        self.allocate(gpu, queue, need, residency)?;
        // Firmware may work from a copy of the fields that it took when the queue was last mapped (ROCr's
        // `AqlQueue::AsyncReclaimMainScratch`).
        Ok(hardware.remap().inspect_err(|_| self.release(queue))?)
    }

    fn allocate(
        &mut self,
        gpu: &Gpu,
        queue: &AmdQueue,
        need: ScratchNeed,
        residency: Residency,
    ) -> Result<()> {
        let (node, format) = (gpu.node(), &gpu.model().generation.scratch);
        // Each growth drains the queue, so grow in doubling steps.
        let units =
            need.bytes_per_wave.div_ceil(format.unit).next_power_of_two().min((1 << format.size_bits) - 1);
        let per_wave = u64::from(units * format.unit);
        let engines = u64::from(node.shader_engines);
        let xccs = u64::from(node.xccs);
        // Every engine gets the same share, though some have more compute units than others.
        let slots = u64::from(gpu.model().most_cus_per_engine() * node.scratch_slots_per_cu);
        let slots = slots.min(WAVES_FIELD_MAX * xccs / engines).max(WAVES_PER_GROUP);
        let most_per_engine = match residency {
            Residency::InTurns => slots.min(BUDGET / per_wave / engines).max(WAVES_PER_GROUP),
            Residency::AllAtOnce => slots,
        };
        // A small grid needs few slots, but all its waves may land on one shader engine.
        let wanted = u64::from(need.waves).next_power_of_two().max(WAVES_PER_GROUP);
        let covered_waves = if wanted < most_per_engine { wanted as u32 } else { u32::MAX };
        let mut per_engine = wanted.min(most_per_engine);
        let bytes = per_wave * per_engine * engines;
        if residency == Residency::AllAtOnce && bytes / xccs > DESCRIBED_BYTES_MAX {
            let free = DESCRIBED_BYTES_MAX * xccs;
            return Err(device_rocm::Error::VramExhausted { wanted: bytes, free }.into());
        }
        let may_halve = |per_engine| residency == Residency::InTurns && per_engine > WAVES_PER_GROUP;
        let memory = loop {
            match Buffer::private_vram(gpu.vm(), per_wave * per_engine * engines) {
                Err(error) if error.is_exhaustion() && may_halve(per_engine) => {
                    per_engine = (per_engine / 2).max(WAVES_PER_GROUP);
                }
                memory => break memory?,
            }
        };
        // The fields describe one XCC's part.
        let (address, size) = (memory.address(), per_wave * per_engine * engines / xccs);
        let waves = if format.waves_per_engine { per_engine } else { per_engine * engines / xccs };
        let words = [
            address as u32,
            (address >> 32) as u32 | 1 << format.swizzle_bit,
            size as u32,
            format.descriptor_word_3,
        ];
        for (place, word) in queue.scratch_resource_descriptor.iter().zip(words) {
            place.store(word, Relaxed);
        }
        queue.compute_tmpring_size.store(waves as u32 | units << 12, Relaxed);
        queue.scratch_backing_memory_location.store(address, Relaxed);
        queue.scratch_backing_memory_byte_size.store(size, Relaxed);
        queue.scratch_wave64_lane_byte_size.store((per_wave / 64) as u32, Relaxed);
        let covered = ScratchNeed { bytes_per_wave: per_wave as u32, waves: covered_waves };
        let wave_limit = (per_engine < wanted.min(slots)).then_some((per_engine * engines) as u32);
        *self = Self { covered, wave_limit, throttled_launches: 0, memory: Some(memory) };
        Ok(())
    }
}

impl crate::GpuModel {
    /// The most private memory that a work-item can have, in a wave of `wave_size` lanes.
    pub fn max_private_size(&self, wave_size: u32) -> u32 {
        let format = &self.generation.scratch;
        ((1 << format.size_bits) - 1) * format.unit / wave_size.max(64)
    }
}

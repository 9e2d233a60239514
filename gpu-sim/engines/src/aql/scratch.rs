//! A queue's scratch memory: how firmware asks the host for it, checks it, and gives it back.

use std::sync::atomic::Ordering;

use gpu_sim_abi::hsa::{self, DispatchPacket, queue_property::USE_SCRATCH_ONCE};
use gpu_sim_isa::Dispatch;
use gpu_sim_machine::{Gpu, Rule};

use super::{AqlQueue, signal};
use crate::halt::Halt;
use crate::queue::wide;
use crate::{LDS_APERTURE, SCRATCH_APERTURE};

/// What firmware puts in `queue_inactive_signal`.
const NEEDS_SCRATCH_WAVE64: i64 = 1;
const NEEDS_SCRATCH_WAVE32: i64 = 0x400;
const DONE_WITH_SCRATCH: i64 = 512;
/// `max_slots_scratch_cu`.
const SLOTS_PER_UNIT: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScratchState {
    Ready,
    /// Stopped until the host stores 0 in this signal.
    Requested(u64),
    /// Stopped until the host takes its one-off scratch back.
    Returned,
}

/// What `compute_tmpring_size` says.
pub(super) struct ScratchRing {
    /// The waves that can have scratch at once, on the whole GPU.
    pub waves: u32,
    /// Those on the part of it that the field counts, where a whole workgroup must fit.
    waves_in_field: u32,
    pub bytes_per_wave: u32,
}

impl ScratchRing {
    pub fn of(gpu: &Gpu, queue: &hsa::Queue) -> Self {
        let (chip, register) = (gpu.chip, queue.compute_tmpring_size);
        let parts = chip.xccs
            * if chip.scratch.waves_per_engine {
                chip.engines
            } else {
                1
            };
        let units = register >> 12 & ((1 << chip.scratch.size_bits) - 1);
        let waves_in_field = register & 0xfff;
        Self {
            waves: waves_in_field * parts,
            waves_in_field,
            bytes_per_wave: units * chip.scratch.unit,
        }
    }

    /// The waves that really run at once. Each shader engine has an equal share, and one with few
    /// compute units cannot use all of it.
    pub fn resident_waves(&self, gpu: &Gpu) -> u32 {
        let engines = gpu.chip.xccs * gpu.chip.engines;
        let step = if gpu.chip.is_gfx9() { 1 } else { 2 };
        let units_of = |engine| step * ((gpu.compute_units / step + engine) / engines);
        (0..engines)
            .map(|engine| (self.waves / engines).min(units_of(engine) * SLOTS_PER_UNIT))
            .sum()
    }
}

impl AqlQueue {
    /// The descriptor, with the scratch fields of when the queue was last mapped if firmware keeps
    /// those.
    pub(super) fn descriptor_as_firmware_sees_it(&mut self) -> Result<hsa::Queue, Halt> {
        if self.control.was_remapped.swap(false, Ordering::AcqRel) {
            self.scratch_copy = None;
        }
        let mut queue = self.descriptor()?;
        if self.context().gpu.chip.copies_scratch_fields {
            let copy = self.scratch_copy.get_or_insert(queue);
            queue.compute_tmpring_size = copy.compute_tmpring_size;
            queue.scratch_resource_descriptor = copy.scratch_resource_descriptor;
            queue.scratch_backing_memory_location = copy.scratch_backing_memory_location;
            queue.scratch_wave64_lane_byte_size = copy.scratch_wave64_lane_byte_size;
        }
        Ok(queue)
    }

    /// After a dispatch, tells the host if it lent the scratch for that one only.
    pub(super) fn return_scratch(&mut self) -> Result<(), Halt> {
        let queue = self.descriptor()?;
        if queue.queue_properties & USE_SCRATCH_ONCE != 0 {
            self.scratch = ScratchState::Returned;
            signal::raise(
                &self.control,
                queue.queue_inactive_signal,
                DONE_WITH_SCRATCH,
            )?;
        }
        Ok(())
    }

    /// Whether the host has finished changing the scratch fields, and had when `queue` was read.
    pub(super) fn scratch_is_settled(&mut self, queue: &hsa::Queue) -> Result<bool, Halt> {
        let settled = match self.scratch {
            ScratchState::Ready => return Ok(true),
            ScratchState::Requested(inactive) => signal::load(&self.control, inactive)? == 0,
            ScratchState::Returned => queue.queue_properties & USE_SCRATCH_ONCE == 0,
        };
        if settled {
            self.scratch = ScratchState::Ready;
            self.scratch_copy = None;
        }
        Ok(false)
    }

    /// Whether the dispatch can have the queue's idle scratch now. Asks the host for more if need
    /// be.
    pub(super) fn claim_scratch(
        &mut self,
        queue: &hsa::Queue,
        packet: &DispatchPacket,
        dispatch: &Dispatch,
    ) -> Result<bool, Halt> {
        let needed = u64::from(packet.private_segment_size) * u64::from(dispatch.wave_size());
        let broken = |problem: String| {
            let address = self.descriptor_address();
            Err(Halt::Broken(
                Rule::Scratch,
                format!(
                    "a wave needs {needed} bytes of scratch, but the amd_queue_t at {address:#x} {problem}"
                ),
            ))
        };
        if u64::from(queue.scratch_wave64_lane_byte_size) * 64 < needed {
            if queue.queue_inactive_signal == 0 {
                return broken(
                    "has too little, and no queue_inactive_signal through which to ask for more"
                        .into(),
                );
            }
            if self.running.is_empty() {
                self.scratch = ScratchState::Requested(queue.queue_inactive_signal);
                let code = if dispatch.wave32 {
                    NEEDS_SCRATCH_WAVE32
                } else {
                    NEEDS_SCRATCH_WAVE64
                };
                signal::raise(&self.control, queue.queue_inactive_signal, code)?;
            }
            return Ok(false);
        }

        let gpu = self.context().gpu;
        let ring = ScratchRing::of(gpu, queue);
        let ScratchRing {
            waves,
            waves_in_field,
            bytes_per_wave,
        } = ring;
        let is_cooperative = self.control.gws.get().is_some();
        let grid_waves = waves_of(packet, dispatch);
        let per_wave = u64::from(bytes_per_wave);
        let (base, descriptor) = (
            queue.scratch_backing_memory_location,
            queue.scratch_resource_descriptor,
        );
        let total = u64::from(waves) * per_wave;
        let mapped = self
            .context()
            .space
            .overlapping(base..base.saturating_add(total));
        let mapped: u64 = mapped
            .iter()
            .map(|mapping| mapping.end().min(base + total) - mapping.start.max(base))
            .sum();
        let apertures = [
            queue.group_segment_aperture_base_hi,
            queue.private_segment_aperture_base_hi,
        ];
        if per_wave < needed || waves_in_field < dispatch.waves_per_group() {
            broken(format!(
                "has a compute_tmpring_size of {waves_in_field} waves of {per_wave} bytes"
            ))
        } else if wide(&descriptor) & 0xffff_ffff_ffff != base
            || descriptor[1] >> 30 != gpu.chip.scratch.swizzle
        {
            broken(format!(
                "has its scratch at {base:#x} and the descriptor {descriptor:x?}"
            ))
        } else if mapped < total {
            broken(format!(
                "gives {total} bytes at {base:#x}, of which {mapped} are mapped"
            ))
        } else if apertures != [LDS_APERTURE, SCRATCH_APERTURE].map(|base| (base >> 32) as u32) {
            broken(format!("has the apertures {apertures:x?}"))
        } else if is_cooperative && grid_waves > ring.resident_waves(gpu).into() {
            broken(format!(
                "lets {} of a cooperative grid's {grid_waves} waves run",
                ring.resident_waves(gpu)
            ))
        } else {
            Ok(true)
        }
    }
}

fn waves_of(packet: &DispatchPacket, dispatch: &Dispatch) -> u64 {
    let groups = [
        packet.grid_size_x.div_ceil(packet.workgroup_size_x.into()),
        packet.grid_size_y.div_ceil(packet.workgroup_size_y.into()),
        packet.grid_size_z.div_ceil(packet.workgroup_size_z.into()),
    ];
    groups
        .into_iter()
        .map(u64::from)
        .fold(dispatch.waves_per_group().into(), u64::saturating_mul)
}

//! A hardware compute queue: its making, its end, and what it is busy with.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, ComputeAreas, PAGE, Queue, QueueKind, QueueSpec};
use parking_lot::{Mutex, MutexGuard};

use super::descriptor::AmdQueue;
use super::packet::{self, Packet};
use super::ring::{ARGUMENT_BYTES, PACKETS, Ring, RingState};
use super::save_area;
use crate::{Gpu, QueueClass, Result, Stall, shared};

/// A place for a compute queue. The place lasts for ever, so that channels and signals can point to
/// it without counting references. The queue in it is destroyed once it has been idle for a while.
pub struct AqlQueue {
    pub(super) gpu: &'static Gpu,
    /// Nobody waits while holding this lock.
    state: Mutex<Option<RingState>>,
}

impl AqlQueue {
    /// A place with no queue in it.
    pub fn vacant(gpu: &'static Gpu) -> &'static Self {
        Box::leak(Box::new(Self { gpu, state: Mutex::new(None) }))
    }

    /// Makes a queue in this vacant place, which takes milliseconds.
    pub fn create(&'static self, class: &QueueClass) -> Result<Ring> {
        let gpu = self.gpu;
        // The trap handler must be in place before any wave runs.
        let programs = gpu.programs()?;
        let arguments = Buffer::gtt(gpu.vm(), ARGUMENT_BYTES, Caching::Uncached)?;
        let hardware = save_area::with_accepted(gpu, |areas| create_hardware(gpu, class, areas))?;
        match class {
            QueueClass::Masked(mask) => hardware.set_cu_mask(&gpu.model().compute_unit_mask(mask))?,
            // Even where grids meet in memory, this keeps two processes' grids from starving each other.
            QueueClass::Cooperative if gpu.node().gws_count > 0 => hardware.claim_gws()?,
            _ => {}
        }
        let state = RingState::new(hardware, arguments, class.clone());
        let state = MutexGuard::map(self.state.lock(), |place| place.insert(state));
        let mut ring = Ring { queue: self, state };
        // The CPU wrote our own programs, so the caches may hold other code at their addresses.
        ring.write(programs.invalidate_code_packet(), 0);
        Ok(ring)
    }

    /// `None` if the place is vacant.
    #[inline(always)]
    pub fn lock(&'static self) -> Option<Ring> {
        let state = MutexGuard::try_map(self.state.lock(), Option::as_mut).ok()?;
        Some(Ring { queue: self, state })
    }

    /// Takes the queue out if all its work is known to be done. Dropping it destroys it.
    pub fn take_if_idle(&self) -> Option<impl Sized + use<>> {
        self.state.lock().take_if(|state| state.is_idle())
    }

    /// The names of the kernels that may be running.
    pub fn kernels_in_flight(&'static self) -> Vec<String> {
        let kernels = self.lock().map(|ring| ring.kernels_in_flight()).unwrap_or_default();
        let mut names: Vec<_> = kernels.into_iter().map(|kernel| self.gpu.kernel_name(kernel)).collect();
        names.dedup();
        names
    }

    pub fn stall(&'static self, what: &str) -> Stall {
        let gpu = self.gpu.index();
        let kernels = self.kernels_in_flight();
        let what = if kernels.is_empty() {
            format!("{what}; GPU {gpu} is busy with {}", self.gpu.kernels_in_flight())
        } else {
            format!("{what}; GPU {gpu} is running kernel {}", kernels.join(" or "))
        };
        Stall { what, progress: self.lock().map_or(0, |ring| ring.read_index()) }
    }
}

fn create_hardware(gpu: &Gpu, class: &QueueClass, areas: ComputeAreas) -> Result<Queue> {
    let slots = Buffer::gtt(gpu.vm(), (PACKETS * size_of::<Packet>()) as u64, Caching::Uncached)?;
    for slot in shared::slice::<[AtomicU64; 8]>(&slots, 0, PACKETS) {
        slot[0].store(packet::TYPE_INVALID, Relaxed);
    }
    let control = Buffer::gtt(gpu.vm(), PAGE, Caching::Uncached)?;
    shared::view::<AmdQueue>(&control, 0).describe(gpu, slots.address(), PACKETS as u32);
    let spec = QueueSpec {
        kind: QueueKind::Compute(areas),
        ring: slots,
        control,
        read_offset: offset_of!(AmdQueue, read_dispatch_id) as u64,
        write_offset: offset_of!(AmdQueue, write_dispatch_id) as u64,
        priority: class.kfd_priority(),
    };
    Ok(Queue::create(gpu.vm(), spec)?)
}

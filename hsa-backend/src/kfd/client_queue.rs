//! An AQL queue that the application fills itself.
//!
//! The runtime never sees its packets beforehand. So firmware stops the queue when a dispatch needs
//! more scratch, as it does at a bad packet, and sets a [`QueueAlarm`]. The queue's owner sleeps on
//! that, and then asks each queue for its [`QueueReport`].

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use device_rocm::{Event, EventKind, PAGE, Queue, Vm};

use super::aql_queue;
use super::gpu_driver::GpuDriver;
use super::save_area::ErrorReport;
use crate::abi::packet::{self, COMPLETION_SIGNAL_WORD, TYPE_KERNEL_DISPATCH};
use crate::abi::queue::AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
use crate::abi::signal::{AmdSignal, Mailbox};
use crate::abi::trap::QUEUE_WAVE_ABORT;
use crate::error::Result;
use crate::launch::ScratchNeed;
use crate::memory::{GpuVisibleMemory, address_of};
use crate::queue::client_ring::ClientRing;
use crate::queue::scratch::{self, Residency, Scratch};
use crate::queue::{Engines, Priority, QueueClass};

// What firmware stores in `queue_inactive_signal`, as ROCr's `DynamicQueueEventsHandler` reads it.
const NEEDS_SCRATCH_WAVE64: u64 = 1;
const NEEDS_SCRATCH_WAVE32: u64 = 0x400;

/// Each error with its bits in that signal, and its `EC_QUEUE_PACKET` codes of `linux/kfd_ioctl.h`.
/// Firmware uses the one or the other, by whether the kernel reports queue errors.
const ERRORS: [(QueueError, u64, &[u32]); 6] = [
    (QueueError::Dimensions, 2, &[16]),
    (QueueError::GroupSegmentSize, 4, &[17]),
    (QueueError::KernelObject, 8, &[18]),
    (QueueError::PacketFormat, 32 | 256, &[19, 20, 23]),
    (QueueError::WorkgroupSize, 64, &[21]),
    (QueueError::Registers, 128, &[22]),
];

/// What firmware has refused a packet for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueueError {
    /// The grid's dimensions.
    #[error("a dispatch has a grid of invalid dimensions")]
    Dimensions,
    /// Too much LDS.
    #[error("a dispatch asks for more group memory than the GPU has")]
    GroupSegmentSize,
    /// No code.
    #[error("a dispatch has an invalid kernel_object")]
    KernelObject,
    /// The packet's type.
    #[error("a packet is of a type that the GPU does not know")]
    PacketFormat,
    /// The workgroup's size.
    #[error("a dispatch has an invalid workgroup size")]
    WorkgroupSize,
    /// Too many registers.
    #[error("a dispatch's workgroup needs more registers than the GPU has")]
    Registers,
    /// Too much scratch.
    #[error("a dispatch asks for more private memory than a wave can have")]
    PrivateSegmentSize,
    /// Something else, with firmware's or the kernel's bits.
    #[error("firmware reports the error {0:#x}")]
    Other(u64),
}

/// Why firmware has stopped a queue.
pub enum QueueReport {
    /// It goes on after [`ClientQueue::grow_scratch`] with this many bytes for each wave.
    NeedsScratch(u32),
    /// It will not go on.
    Error(QueueError),
}

/// The event that the application's queues set when they stop. It is apart from the event of
/// completions, so that its sleeper is not woken by every packet.
pub struct QueueAlarm(Event);

impl QueueAlarm {
    pub(crate) fn new(vms: &[&'static Vm]) -> Result<Self> {
        Ok(Self(Event::new(vms, EventKind::Signal)?))
    }

    /// Sleeps until it is set, or for `limit`. Only one thread may do so.
    pub fn sleep(&self, limit: Duration) -> Result<()> {
        Event::wait_any([&self.0], Some(limit))?;
        Ok(())
    }

    /// Sets it from the CPU.
    pub fn set(&self) -> Result<()> {
        Ok(self.0.set()?)
    }
}

/// What a new queue is to be like.
pub struct ClientQueueSpec {
    /// The ring's length: a power of two, and at least a page of packets.
    pub packets: usize,
    /// `hsa_queue_t::type`, which firmware may read.
    pub kind: u32,
    /// `hsa_queue_t::id`.
    pub id: u64,
    /// Whether its workgroups may wait for each other.
    pub is_cooperative: bool,
    /// The signal that is to stand for its doorbell.
    pub doorbell_signal: &'static AmdSignal,
    /// What it sets when it stops.
    pub alarm: &'static QueueAlarm,
}

/// Dropping it destroys the queue, with any work that is left.
pub struct ClientQueue {
    /// Declared first, so that it is destroyed before what firmware uses is freed.
    queue: Queue,
    scratch: Scratch,
    /// The inactive signal, and after it the word in which the kernel reports errors.
    reports: GpuVisibleMemory,
    ring: ClientRing,
    residency: Residency,
    engines: &'static Engines,
    driver: &'static GpuDriver,
}

const ERROR_WORD_OFFSET: u64 = size_of::<AmdSignal>() as u64;

impl ClientQueue {
    pub(crate) fn create(
        engines: &'static Engines,
        driver: &'static GpuDriver,
        spec: &ClientQueueSpec,
    ) -> Result<Self> {
        // The trap handler must be in place before any wave runs.
        engines.programs()?;
        let vm = driver.vm;
        let reports = GpuVisibleMemory::new(&[vm], PAGE)?;
        let inactive: &AmdSignal = reports.get(0);
        let event_id = spec.alarm.0.id();
        inactive.connect(Mailbox {
            address: spec.alarm.0.mailbox(),
            event_id,
        });
        let errors = ErrorReport {
            address: reports.address() + ERROR_WORD_OFFSET,
            event_id,
        };
        let queue = driver.save_areas.with_accepted_size(errors, |areas| {
            let parts = aql_queue::prepare(vm, spec.packets, inactive, areas)?;
            let descriptor = aql_queue::descriptor(&parts);
            descriptor.kind.store(spec.kind, Relaxed);
            descriptor.id.store(spec.id, Relaxed);
            let doorbell_signal = address_of(spec.doorbell_signal);
            descriptor.doorbell_signal.store(doorbell_signal, Relaxed);
            Ok(Queue::create(vm, parts)?)
        })?;
        if spec.is_cooperative && engines.model.node.gws_count > 0 {
            queue.claim_gws()?;
        }
        let parts = queue.spec();
        spec.doorbell_signal
            .become_doorbell(queue.doorbell(), parts.control.address());
        // SAFETY: `queue` keeps both, and the pool's copy of the view is removed before it goes.
        let ring =
            unsafe { ClientRing::new(aql_queue::descriptor(parts), aql_queue::slots(parts)) };
        engines.compute.client_rings.lock().push(ring);
        Ok(Self {
            queue,
            scratch: Scratch::default(),
            reports,
            ring,
            residency: if spec.is_cooperative {
                Residency::AllAtOnce
            } else {
                Residency::InTurns
            },
            engines,
            driver,
        })
    }

    /// The address of its `amd_queue_t`, which starts with an `hsa_queue_t`.
    pub fn address(&self) -> u64 {
        address_of(self.ring.descriptor())
    }

    /// The address of its first packet.
    pub fn ring_address(&self) -> u64 {
        self.queue.spec().ring.address()
    }

    /// The register that takes the index of the last packet. It must never be read.
    pub fn doorbell(&self) -> &'static AtomicU64 {
        self.queue.doorbell()
    }

    /// Gives it another priority.
    pub fn set_priority(&mut self, priority: Priority) -> Result<()> {
        let priority = QueueClass::Plain(priority).kfd_priority();
        Ok(self.queue.set_priority(priority)?)
    }

    /// Restricts it to the compute units whose bits are set.
    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        Ok(self.queue.set_cu_mask(mask)?)
    }

    /// Chooses whether firmware stamps completion signals with the GPU's clock.
    pub fn set_profiling(&self, is_on: bool) -> Result<()> {
        let properties = &self.ring.descriptor().queue_properties;
        if is_on {
            properties.fetch_or(AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, Release);
        } else {
            properties.fetch_and(!AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, Release);
        }
        // Firmware keeps a copy of the field once it has run a packet (ROCr's
        // `AqlQueue::SetProfiling`).
        if self.ring.descriptor().write_dispatch_id.load(Relaxed) != 0 {
            self.queue.remap()?;
        }
        Ok(())
    }

    /// Stops it for good. Its memory stays.
    pub fn suspend(&self) -> Result<()> {
        Ok(self.queue.suspend()?)
    }

    /// The completion signals of the packets that firmware has not taken.
    pub fn unfinished_signals(&self) -> Vec<u64> {
        let packets = self.ring.unread_packets();
        let signals = packets.map(|packet| packet[COMPLETION_SIGNAL_WORD]);
        signals.filter(|&signal| signal != 0).collect()
    }

    /// Why firmware has stopped it, if it has.
    pub fn report(&self) -> Option<QueueReport> {
        let from_kernel = self
            .reports
            .get::<AtomicU64>(ERROR_WORD_OFFSET)
            .load(Acquire);
        if from_kernel & QUEUE_WAVE_ABORT != 0 {
            // This is a trap, which ends all of the process's work.
            let record = self.driver.record;
            record.queue_error.fetch_or(QUEUE_WAVE_ABORT, Relaxed);
            return None;
        }
        let from_firmware = self.inactive_signal().value.load(Acquire);
        if from_firmware & (NEEDS_SCRATCH_WAVE64 | NEEDS_SCRATCH_WAVE32) != 0 {
            let is_wave32 = from_firmware & NEEDS_SCRATCH_WAVE32 != 0;
            return Some(self.scratch_request(if is_wave32 { 32 } else { 64 }));
        }
        error_of(from_firmware, from_kernel).map(QueueReport::Error)
    }

    fn inactive_signal(&self) -> &AmdSignal {
        self.reports.get(0)
    }

    /// The read index may lag behind the packet that firmware has stopped at.
    fn scratch_request(&self, wave_size: u32) -> QueueReport {
        let private_size = self
            .ring
            .unread_packets()
            .filter(|packet| packet[0] & 0xff == TYPE_KERNEL_DISPATCH)
            .map(|packet| packet::dispatch_fields(&packet).private_segment_size)
            .find(|&size| size != 0);
        match private_size {
            Some(size) if size <= self.engines.model.max_private_size(wave_size) => {
                QueueReport::NeedsScratch(size * wave_size)
            }
            Some(_) => QueueReport::Error(QueueError::PrivateSegmentSize),
            None => QueueReport::Error(QueueError::Other(NEEDS_SCRATCH_WAVE64)),
        }
    }

    /// Replaces its scratch, and lets it go on. Firmware must have asked for that, by which time
    /// the waves that used the old are done.
    pub fn grow_scratch(&mut self, bytes_per_wave: u32) -> Result<()> {
        let descriptor = self.ring.descriptor();
        self.scratch.release(descriptor);
        // Firmware asks again only for larger slots, never for more of them.
        let need = ScratchNeed {
            bytes_per_wave,
            waves: u32::MAX,
        };
        let vm = self.driver.vm;
        let source = scratch::Source {
            allocate: &|bytes| aql_queue::allocate_scratch(vm, bytes),
            free_vram: &|| vm.free_vram().unwrap_or(0),
            allowance: &self.engines.compute.scratch_allowance,
        };
        let model = self.engines.model;
        self.scratch = Scratch::allocate(model, &source, descriptor, need, self.residency)?;
        self.inactive_signal().value.store(0, Release);
        Ok(())
    }
}

impl Drop for ClientQueue {
    fn drop(&mut self) {
        let own = self.address();
        let mut rings = self.engines.compute.client_rings.lock();
        rings.retain(|ring| address_of(ring.descriptor()) != own);
    }
}

fn error_of(from_firmware: u64, from_kernel: u64) -> Option<QueueError> {
    for (error, bits, codes) in ERRORS {
        // `KFD_EC_MASK` numbers its bits from 1.
        let is_from_kernel = codes.iter().any(|code| from_kernel & 1 << (code - 1) != 0);
        if from_firmware & bits != 0 || is_from_kernel {
            return Some(error);
        }
    }
    let bits = from_firmware | from_kernel;
    (bits != 0).then_some(QueueError::Other(bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_known_from_either_report() {
        assert_eq!(error_of(0, 0), None);
        assert_eq!(error_of(4, 0), Some(QueueError::GroupSegmentSize));
        assert_eq!(error_of(0, 1 << 16), Some(QueueError::GroupSegmentSize));
        assert_eq!(error_of(256, 0), Some(QueueError::PacketFormat));
        assert_eq!(error_of(0, 1 << 30), Some(QueueError::Other(1 << 30)));
    }
}

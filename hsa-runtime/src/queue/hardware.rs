//! A queue on a GPU.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use coxa_core::Core;
use hsa_backend::{
    ClientQueue, ClientQueueSpec, Gpu, Priority, QueueAlarm, QueueError, QueueReport,
};
use parking_lot::Mutex;

use crate::error::{Error, Result, ensure, error};
use crate::signal::{Signal, Wakes};
use crate::status::Status;

/// A ring has at least a page of packets.
pub const MIN_PACKETS: u32 = 64;
/// As in AMD's runtime.
pub const MAX_PACKETS: u32 = 128 << 10;

/// `hsa_queue_type_t`.
pub mod kind {
    pub const MULTI: u32 = 0;
    pub const SINGLE: u32 = 1;
    pub const COOPERATIVE: u32 = 2;
}

/// The application's function that hears of a queue's error.
pub type ErrorCallback = extern "C" fn(status: Status, queue: u64, data: u64);

/// What the application has asked for.
pub struct Request {
    pub gpu: &'static Gpu,
    pub packets: u32,
    pub kind: u32,
    pub callback: Option<ErrorCallback>,
    pub data: u64,
}

pub struct HardwareQueue {
    core: &'static Core,
    pub request: Request,
    pub address: u64,
    pub ring_address: u64,
    pub doorbell_address: u64,
    id: u64,
    doorbell: Signal,
    /// How many more times a cooperative queue was created. It changes under the table's lock.
    other_references: AtomicU32,
    has_failed: AtomicBool,
    /// `None` once it is destroyed. No callback runs under this lock.
    state: Mutex<Option<State>>,
}

struct State {
    queue: ClientQueue,
    is_stopped: bool,
    /// A bit for each compute unit that it may use.
    cu_mask: Vec<u32>,
}

impl HardwareQueue {
    pub fn create(
        core: &'static Core,
        request: Request,
        id: u64,
        alarm: &'static QueueAlarm,
    ) -> Result<Self> {
        let gpu = request.gpu;
        let doorbell = Signal::create(core, 0, Wakes::Polling)?;
        let spec = ClientQueueSpec {
            packets: request.packets as usize,
            kind: request.kind,
            id,
            is_cooperative: request.kind == kind::COOPERATIVE,
            doorbell_signal: doorbell.own_memory(),
            alarm,
        };
        let create = || Ok(gpu.client_queue(&spec)?);
        let queue = match core.memory.reclaimer.with_room(gpu.index(), create) {
            Ok(queue) => queue,
            Err(error) => {
                doorbell.destroy()?;
                return Err(Error::from(error).with_status(Status::OUT_OF_RESOURCES));
            }
        };
        doorbell.become_doorbell(queue.doorbell());
        Ok(Self {
            core,
            address: queue.address(),
            ring_address: queue.ring_address(),
            doorbell_address: queue.doorbell().as_ptr() as u64,
            id,
            doorbell,
            other_references: AtomicU32::new(0),
            has_failed: AtomicBool::new(false),
            state: Mutex::new(Some(State {
                queue,
                is_stopped: false,
                cu_mask: all_compute_units(gpu),
            })),
            request,
        })
    }

    /// Only one queue of a process can have a GPU's global wave sync, so cooperative ones are one.
    pub(super) fn share_if_cooperative_on(&self, gpu: usize) -> bool {
        let is_shared = self.request.kind == kind::COOPERATIVE && self.request.gpu.index() == gpu;
        self.other_references.fetch_add(is_shared.into(), Relaxed);
        is_shared
    }

    pub(super) fn drop_other_reference(&self) -> bool {
        let fewer = |count: u32| count.checked_sub(1);
        self.other_references
            .fetch_update(Relaxed, Relaxed, fewer)
            .is_ok()
    }

    pub(super) fn destroy(&self) -> Result {
        let state = self.state.lock().take();
        // The doorbell goes first, since the kernel may give its register to the next queue.
        let outcome = self.doorbell.destroy();
        if let Some(mut state) = state {
            state.abandon_signals();
        }
        outcome
    }

    fn with_running<T>(&self, body: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        match &mut *self.state.lock() {
            Some(state) if !state.is_stopped => body(state),
            _ => Err(error!(INVALID_QUEUE, "queue {} has stopped", self.id)),
        }
    }

    /// Stops it for good, with the work that is left. Returns whether it was running.
    pub fn stop(&self) -> Result<bool> {
        let mut state = self.state.lock();
        let Some(state) = state.as_mut().filter(|state| !state.is_stopped) else {
            return Ok(false);
        };
        state.is_stopped = true;
        state.queue.suspend()?;
        state.abandon_signals();
        Ok(true)
    }

    pub fn set_priority(&self, priority: Priority) -> Result {
        self.with_running(|state| Ok(state.queue.set_priority(priority)?))
    }

    pub fn set_profiling(&self, is_on: bool) -> Result {
        self.with_running(|state| Ok(state.queue.set_profiling(is_on)?))
    }

    /// An empty mask stands for all compute units. Bits that name none are ignored.
    pub fn set_cu_mask(&self, wanted: &[u32]) -> Result {
        let mut mask = all_compute_units(self.request.gpu);
        if !wanted.is_empty() {
            for (index, word) in mask.iter_mut().enumerate() {
                *word &= wanted.get(index).copied().unwrap_or(0);
            }
        }
        ensure!(
            mask.iter().any(|&word| word != 0),
            INVALID_ARGUMENT,
            "the mask leaves the queue no compute unit"
        );
        const FIRST_OF_EACH_PAIR: u32 = 0x5555_5555;
        let splits_a_pair = |word: &u32| (word ^ word >> 1) & FIRST_OF_EACH_PAIR != 0;
        ensure!(
            !self.request.gpu.model().generation.paired_cus || !mask.iter().any(splits_a_pair),
            INVALID_ARGUMENT,
            "this GPU's compute units work in pairs, and the mask splits one"
        );
        self.with_running(|state| {
            state.queue.set_cu_mask(&mask)?;
            state.cu_mask = mask;
            Ok(())
        })
    }

    pub fn cu_mask(&self) -> Result<Vec<u32>> {
        self.with_running(|state| Ok(state.cu_mask.clone()))
    }

    /// Does what firmware has asked for, if anything. It fails if the queue cannot go on.
    pub(super) fn serve(&self) -> Result {
        let report = self.with_running(|state| Ok(state.queue.report()));
        let outcome = match report {
            Err(_) | Ok(None) => return Ok(()),
            Ok(Some(QueueReport::NeedsScratch(bytes))) => self.grow_scratch(bytes),
            Ok(Some(QueueReport::Error(cause))) => {
                Err(Error::new(status_of(cause), format_args!("{cause}")))
            }
        };
        outcome.map_err(|error| {
            let (id, gpu) = (self.id, self.request.gpu.index());
            Error::new(
                error.status(),
                format_args!("queue {id} of GPU {gpu} has stopped: {error}"),
            )
        })
    }

    fn grow_scratch(&self, bytes_per_wave: u32) -> Result {
        // The lock is taken for each attempt, since making room waits for other threads.
        let grow = || match &mut *self.state.lock() {
            Some(state) => Ok(state.queue.grow_scratch(bytes_per_wave)?),
            None => Ok(()),
        };
        let gpu = self.request.gpu.index();
        let grown = self.core.memory.reclaimer.with_room(gpu, grow);
        Ok(grown.map_err(|error| error.adding(format_args!("a dispatch needs it as scratch")))?)
    }

    /// Whether its callback has been due for an error.
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// Calls the application's callback with the queue's first error, unless it has been destroyed.
    pub(super) fn tell(&self, status: Status) {
        let is_due = self.state.lock().is_some() && !self.has_failed.swap(true, Relaxed);
        if is_due && let Some(callback) = self.request.callback {
            callback(status, self.address, self.request.data);
        }
    }
}

impl State {
    /// Ends the waits for the packets that will never run.
    fn abandon_signals(&mut self) {
        for handle in self.queue.unfinished_signals() {
            if let Ok(signal) = Signal::get(handle) {
                signal.abandon();
            }
        }
    }
}

fn all_compute_units(gpu: &Gpu) -> Vec<u32> {
    let count = gpu.node().compute_units;
    let word = |first: u32| u32::MAX >> (32 - (count - first).min(32));
    (0..count).step_by(32).map(word).collect()
}

/// The statuses are those of ROCr's `AqlQueue::DynamicQueueEventsHandler`.
fn status_of(error: QueueError) -> Status {
    match error {
        QueueError::Dimensions => Status::INCOMPATIBLE_ARGUMENTS,
        QueueError::GroupSegmentSize => Status::INVALID_ALLOCATION,
        QueueError::KernelObject => Status::INVALID_CODE_OBJECT,
        QueueError::PacketFormat => Status::INVALID_PACKET_FORMAT,
        QueueError::WorkgroupSize => Status::INVALID_ARGUMENT,
        QueueError::Registers => Status::OUT_OF_REGISTERS,
        QueueError::PrivateSegmentSize => Status::OUT_OF_RESOURCES,
        QueueError::Other(_) => Status::ERROR,
    }
}

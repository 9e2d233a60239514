//! What all kinds of queue have in common.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use gpu_sim_hub::Counter;
use gpu_sim_isa::Gws;
use gpu_sim_machine::{Injection, Rule};

use crate::memory::Use;
use crate::{Caching, Context, Mapping, Monitor, PageFault};

/// A command processor's view of one queue.
pub trait Queue: Send {
    /// Does a little work, and returns whether there was any.
    fn step(&mut self) -> Result<bool, Halt>;

    /// The packet that it is working on.
    fn origin(&self) -> Origin;
}

/// Why a queue cannot go on.
#[derive(Debug)]
pub enum Halt {
    /// The hardware tells the driver.
    Fault(PageFault),
    /// The hardware would hang or do harm.
    Broken(Rule, String),
    /// Whoever should know has been told.
    Reported,
}

impl From<PageFault> for Halt {
    fn from(fault: PageFault) -> Self {
        Self::Fault(fault)
    }
}

/// Where a piece of work came from, for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub(crate) gpu: usize,
    pub(crate) queue: u32,
    /// What `position` counts.
    pub(crate) unit: &'static str,
    pub(crate) position: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} of queue {} on GPU {}", self.unit, self.position, self.queue, self.gpu)
    }
}

/// The state of a queue that its driver can change while it runs.
pub struct Control {
    /// Its address space.
    pub context: Arc<Context>,
    /// The driver's number for it.
    pub id: u32,
    /// Its doorbell's index in the page.
    pub doorbell_id: u32,
    /// Whether it is scheduled.
    pub active: AtomicBool,
    /// Whether the driver has mapped it again since its last dispatch.
    pub was_remapped: AtomicBool,
    pub(crate) destroyed: AtomicBool,
    pub(crate) gws: OnceLock<Gws>,
}

impl Control {
    /// The state of a new, scheduled queue.
    pub fn new(context: Arc<Context>, id: u32, doorbell_id: u32) -> Arc<Self> {
        Arc::new(Self {
            context,
            id,
            doorbell_id,
            active: true.into(),
            was_remapped: false.into(),
            destroyed: false.into(),
            gws: OnceLock::new(),
        })
    }

    /// Gives it the global wave sync resources.
    pub fn grant_gws(&self) {
        self.gws.get_or_init(Gws::default);
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.destroyed.load(Ordering::Acquire) || self.context.is_stopped()
    }

    pub(crate) fn may_run(&self) -> bool {
        self.active.load(Ordering::Acquire) && !self.is_dead()
    }

    pub(crate) fn origin(&self, unit: &'static str, position: u64) -> Origin {
        Origin { gpu: self.context.gpu.index, queue: self.id, unit, position }
    }

    /// Counts a packet that is about to start, and stops here if a reset was asked for at it.
    pub(crate) fn count_packet(&self, counter: Counter) -> Result<(), Halt> {
        let Monitor { options, host, .. } = self.context.engines.monitor;
        host.add(counter, 1);
        let total = || host.add(Counter::Packets, 0) + host.add(Counter::SdmaPackets, 0);
        if !options.injections.is_empty() && options.injects(Injection::ResetAtPacket(total())) {
            host.schedule_reset(self.context.gpu.index, std::time::Duration::ZERO);
            return Err(Halt::Reported);
        }
        Ok(())
    }

    /// The mapping of a word that is polled, by this GPU or by whoever waits for it.
    pub(crate) fn polled(&self, address: u64, purpose: Use) -> Result<Arc<Mapping>, Halt> {
        let mapping = self.context.space.translate(address, purpose)?;
        if mapping.caching != Caching::Coherent
            && self.context.engines.monitor.options.reports(Rule::CachedSignal)
        {
            return Err(Halt::Broken(
                Rule::CachedSignal,
                format!("the polled word at {address:#x} is in cached memory"),
            ));
        }
        Ok(mapping)
    }
}

/// A queue's ring, or one of its pointers.
pub struct QueueBuffer {
    /// Its GPU address.
    pub start: u64,
    route: Route,
}

enum Route {
    Pinned(Arc<Mapping>),
    Translated(Arc<Context>),
}

impl QueueBuffer {
    /// One that lies in `mapping`, which the driver has checked and keeps.
    pub fn pinned(mapping: Arc<Mapping>, start: u64) -> Self {
        Self { start, route: Route::Pinned(mapping) }
    }

    /// One whose pages may move, so that every access goes through the address space of `context`.
    pub fn translated(context: Arc<Context>, start: u64) -> Self {
        Self { start, route: Route::Translated(context) }
    }

    pub(crate) fn load<T: Pod>(&self, address: u64) -> Result<T, PageFault> {
        match &self.route {
            Route::Pinned(mapping) => mapping.load(address),
            Route::Translated(context) => context.space.translate(address, Use::Read)?.load(address),
        }
    }

    pub(crate) fn store<T: Pod>(&self, address: u64, value: T) -> Result<(), PageFault> {
        match &self.route {
            Route::Pinned(mapping) => mapping.store(address, value),
            Route::Translated(context) => context.space.store(address, value),
        }
    }
}

/// Where a user-mode queue lies.
pub struct QueueMemory {
    /// The ring.
    pub ring: QueueBuffer,
    /// The ring's size in bytes.
    pub ring_size: u64,
    /// The read pointer, which is aligned.
    pub read_pointer: QueueBuffer,
    /// The write pointer, which is aligned.
    pub write_pointer: QueueBuffer,
    /// The doorbell's last value. The client stores it there, or the PCI device does on its behalf.
    pub doorbell: &'static AtomicU64,
}

impl QueueMemory {
    /// The value of the write pointer.
    pub fn written(&self) -> Result<u64, PageFault> {
        self.write_pointer.load(self.write_pointer.start)
    }

    pub(crate) fn publish_read(&self, position: u64) -> Result<(), PageFault> {
        self.read_pointer.store(self.read_pointer.start, position)
    }

    /// Checks a doorbell that announces work up to `end`, in a ring of `capacity` read up to `read`.
    /// Returns the write pointer.
    pub(crate) fn check_doorbell(&self, value: u64, end: u64, read: u64, capacity: u64) -> Result<u64, Halt> {
        let (written, address) = (self.written()?, self.write_pointer.start);
        let problem = if end > written {
            format!(
                "doorbell value {value} is ahead of the write pointer at {address:#x}, which is {written}"
            )
        } else if end.saturating_sub(read) > capacity {
            format!(
                "doorbell value {value} overruns the ring at {:#x}, which holds {capacity}",
                self.ring.start
            )
        } else {
            return Ok(written);
        };
        Err(Halt::Broken(Rule::Doorbell, problem))
    }
}

/// The comparison that SDMA's `POLL_REGMEM` and PM4's `WAIT_REG_MEM` call `function`.
pub fn poll_satisfied(function: u32, value: u32, reference: u32) -> bool {
    match function {
        1 => value < reference,
        2 => value <= reference,
        3 => value == reference,
        4 => value != reference,
        5 => value >= reference,
        6 => value > reference,
        _ => true,
    }
}

/// The 64-bit value in the first two of `words`.
pub fn wide(words: &[u32]) -> u64 {
    u64::from(words[0]) | u64::from(words[1]) << 32
}

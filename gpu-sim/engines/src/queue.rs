//! What all kinds of queue have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytemuck::Pod;
use gpu_sim_machine::Rule;

use crate::halt::{Halt, Origin};
use crate::memory::Use;
use crate::scheduler::Scheduler;
use crate::{Context, Mapping, PageFault};

/// A command processor's view of one queue.
pub trait Queue: Send {
    /// Does a little work, and returns whether there was any. Its dispatches go to `scheduler`.
    fn step(&mut self, scheduler: &Scheduler) -> Result<bool, Halt>;

    /// The packet that it is working on.
    fn origin(&self) -> Origin;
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
        Self {
            start,
            route: Route::Pinned(mapping),
        }
    }

    /// One whose pages may move, so that every access goes through the address space of `context`.
    pub fn translated(context: Arc<Context>, start: u64) -> Self {
        Self {
            start,
            route: Route::Translated(context),
        }
    }

    pub(crate) fn load<T: Pod>(&self, address: u64) -> Result<T, PageFault> {
        match &self.route {
            Route::Pinned(mapping) => mapping.load(address),
            Route::Translated(context) => {
                context.space.translate(address, Use::Read)?.load(address)
            }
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
    /// The doorbell's last value. The client stores it there, or the PCI device does on its
    /// behalf.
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

    /// Checks a doorbell that announces work up to `end`, in a ring of `capacity` read up to
    /// `read`. Returns the write pointer.
    pub(crate) fn check_doorbell(
        &self,
        value: u64,
        end: u64,
        read: u64,
        capacity: u64,
    ) -> Result<u64, Halt> {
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

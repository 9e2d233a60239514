//! The queues that exist. A queue's handle is the address of its `hsa_queue_t`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use device_rocm::PAGE;
use hsa_backend::AmdQueue;
use parking_lot::RwLock;

use super::hardware::HardwareQueue;
use super::software::SoftwareQueue;
use crate::error::{Error, Result, error};

/// As many as the queues that KFD allows a process.
const RECENT_QUEUES: usize = 1024;

pub static QUEUES: Queues = Queues {
    by_address: RwLock::new(BTreeMap::new()),
    recent: [const { AtomicU64::new(0) }; _],
    count: AtomicU64::new(0),
};

#[derive(Clone)]
pub enum Queue {
    /// Firmware takes its packets.
    Hardware(Arc<HardwareQueue>),
    /// The application takes its packets.
    Software(Arc<SoftwareQueue>),
}

pub struct Queues {
    by_address: RwLock<BTreeMap<u64, Queue>>,
    /// Addresses of live queues, each at a place that its page number gives. Every dispatch
    /// reserves its packet through this, with no lock. It changes only under `by_address`'s lock.
    recent: [AtomicU64; RECENT_QUEUES],
    count: AtomicU64,
}

impl Queues {
    /// An `hsa_queue_t::id` that no other queue has had.
    pub fn new_id(&self) -> u64 {
        self.count.fetch_add(1, Relaxed)
    }

    pub fn insert(&self, address: u64, queue: Queue) {
        self.by_address.write().insert(address, queue);
    }

    pub fn get(&self, address: u64) -> Result<Queue> {
        let found = self.by_address.read().get(&address).cloned();
        found.ok_or_else(|| no_queue(address))
    }

    pub fn hardware(&self, address: u64) -> Result<Arc<HardwareQueue>> {
        match self.get(address)? {
            Queue::Hardware(queue) => Ok(queue),
            Queue::Software(_) => Err(error!(INVALID_QUEUE, "queue {address:#x} is on no GPU")),
        }
    }

    pub fn addresses(&self) -> Vec<u64> {
        self.by_address.read().keys().copied().collect()
    }

    pub fn all_hardware(&self) -> Vec<Arc<HardwareQueue>> {
        let mut all = Vec::new();
        for queue in self.by_address.read().values() {
            if let Queue::Hardware(queue) = queue {
                all.push(queue.clone());
            }
        }
        all
    }

    /// Destroys a queue, unless it is shared and another creation of it is left.
    pub fn destroy(&self, address: u64) -> Result {
        let mut queues = self.by_address.write();
        if let Some(Queue::Hardware(queue)) = queues.get(&address)
            && queue.drop_other_reference()
        {
            return Ok(());
        }
        let queue = queues.remove(&address).ok_or_else(|| no_queue(address))?;
        self.place_of(address).store(0, Release);
        drop(queues);
        match queue {
            Queue::Hardware(queue) => queue.destroy(),
            Queue::Software(queue) => queue.destroy(),
        }
    }

    /// One more reference to the cooperative queue of a GPU, if it has one.
    pub fn share_cooperative(&self, gpu: usize) -> Option<u64> {
        let queues = self.by_address.write();
        let is_shared = |queue: &Queue| matches!(queue, Queue::Hardware(queue) if queue.share_if_cooperative_on(gpu));
        queues
            .iter()
            .find(|(_, queue)| is_shared(queue))
            .map(|(&address, _)| address)
    }

    fn place_of(&self, address: u64) -> &AtomicU64 {
        &self.recent[(address / PAGE) as usize % RECENT_QUEUES]
    }

    /// The descriptor of a queue.
    ///
    /// # Safety
    ///
    /// No thread may destroy the queue while the result is used.
    #[inline]
    pub unsafe fn descriptor<'a>(&self, address: u64) -> Result<&'a AmdQueue> {
        // A forked child does not have the queues' memory.
        if self.place_of(address).load(Acquire) != address
            || address == 0
            || device_rocm::fork::is_child()
        {
            self.remember(address)?;
        }
        // SAFETY: a live queue's descriptor is there, and the caller keeps it alive.
        Ok(unsafe { &*(address as *const AmdQueue) })
    }

    #[cold]
    fn remember(&self, address: u64) -> Result {
        coxa_core::Core::get()?;
        let queues = self.by_address.read();
        if !queues.contains_key(&address) {
            return Err(no_queue(address));
        }
        self.place_of(address).store(address, Release);
        Ok(())
    }
}

fn no_queue(address: u64) -> Error {
    error!(
        INVALID_QUEUE,
        "{address:#x} is no queue, or one that has been destroyed"
    )
}

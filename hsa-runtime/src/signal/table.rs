//! The signals that exist, and changing their values.
//!
//! A signal's handle is the address of its memory, since packets name it so. That memory is in a few
//! blocks which are never freed, so a handle is checked by its range, with no lock. Only a signal
//! that processes share has a page of its own, and is found in a map.
//!
//! # Why no wake-up is lost
//!
//! A thread that changes a value then reads the signal's count of watchers, and one that will sleep
//! raises the count and then reads the value. All four are sequentially consistent, so at least one
//! of the two threads sees the other.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use coxa_core::Core;
use coxa_core::ipc::SharedSignal;
use hsa_backend::AmdSignal;
use parking_lot::{Mutex, RwLock};

use crate::error::{Error, Result, ensure, error};

/// Each block is twice as large as the one before, so all hold about eight million signals.
const FIRST_BLOCK_SIGNALS: usize = 1024;
const MAX_BLOCKS: usize = 13;
/// A bit beside the count of watchers: the work that would have completed the signal was dropped.
const ABANDONED: u32 = 1 << 31;

static BLOCKS: [OnceLock<Block>; MAX_BLOCKS] = [const { OnceLock::new() }; _];
/// A queue, so that a stale handle stays invalid for as long as possible.
static FREE: Mutex<VecDeque<&'static Slot>> = Mutex::new(VecDeque::new());
static SHARED: RwLock<BTreeMap<u64, Signal>> = RwLock::new(BTreeMap::new());

struct Block {
    address: u64,
    slots: Box<[Slot]>,
}

/// What only the host knows of a signal.
struct Slot {
    memory: &'static AmdSignal,
    /// It is odd while a signal lives here, and goes up at each creation and destruction.
    life: AtomicU32,
    /// How many threads may be asleep until the value changes, and [`ABANDONED`].
    watchers: AtomicU32,
    is_polled: AtomicBool,
    /// The register that takes its stores, if it is a queue's doorbell.
    doorbell: AtomicPtr<AtomicU64>,
}

/// How a signal's waiters learn that a GPU has changed it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wakes {
    Interrupt,
    Polling,
}

/// A signal that existed when it was looked up.
#[derive(Clone)]
pub struct Signal {
    slot: &'static Slot,
    life: u32,
    /// The page that holds its memory in place of the slot's, if processes share it.
    shared: Option<Arc<SharedSignal>>,
}

impl Signal {
    pub fn create(core: &Core, value: i64, wakes: Wakes) -> Result<Self> {
        let slot = take_slot(core)?;
        match wakes {
            Wakes::Interrupt => core.system.connect(slot.memory),
            Wakes::Polling => slot.memory.disconnect(),
        }
        slot.memory.value.store(value as u64, Relaxed);
        slot.is_polled.store(wakes == Wakes::Polling, Relaxed);
        slot.doorbell.store(std::ptr::null_mut(), Relaxed);
        slot.watchers.fetch_and(!ABANDONED, Relaxed);
        Ok(Self {
            slot,
            life: slot.life.fetch_add(1, Release).wrapping_add(1),
            shared: None,
        })
    }

    /// Gives a handle to a page that processes share.
    pub fn of_shared(core: &Core, page: SharedSignal) -> Result<Self> {
        let mut signal = Self::create(core, 0, Wakes::Polling)?;
        signal.shared = Some(Arc::new(page));
        SHARED.write().insert(signal.handle(), signal.clone());
        Ok(signal)
    }

    #[inline]
    pub fn get(handle: u64) -> Result<Self> {
        match slot_at(handle) {
            Some(slot) => Self::in_slot(slot).ok_or_else(|| bad_handle(handle)),
            None => Self::get_shared(handle),
        }
    }

    #[inline]
    fn in_slot(slot: &'static Slot) -> Option<Self> {
        let life = slot.life.load(Acquire);
        // A forked child does not have the signals' memory.
        (life % 2 == 1 && !device_rocm::fork::is_child()).then_some(Self {
            slot,
            life,
            shared: None,
        })
    }

    #[inline(never)]
    fn get_shared(handle: u64) -> Result<Self> {
        if !device_rocm::fork::is_child()
            && let Some(signal) = SHARED.read().get(&handle)
        {
            return Ok(signal.clone());
        }
        Err(bad_handle(handle))
    }

    pub fn destroy(&self) -> Result {
        let next = self.life.wrapping_add(1);
        if self
            .slot
            .life
            .compare_exchange(self.life, next, AcqRel, Relaxed)
            .is_err()
        {
            return Err(bad_handle(self.handle()));
        }
        if self.shared.is_some() {
            SHARED.write().remove(&self.handle());
        }
        self.changed();
        FREE.lock().push_back(self.slot);
        Ok(())
    }

    pub fn handle(&self) -> u64 {
        std::ptr::from_ref(self.memory()) as u64
    }

    #[inline]
    pub fn memory(&self) -> &AmdSignal {
        match &self.shared {
            None => self.slot.memory,
            Some(page) => page.memory(),
        }
    }

    /// The memory of a signal that is to become a doorbell.
    pub fn own_memory(&self) -> &'static AmdSignal {
        self.slot.memory
    }

    pub fn shared_page(&self) -> Option<&SharedSignal> {
        self.shared.as_deref()
    }

    pub fn is_polled(&self) -> bool {
        self.slot.is_polled.load(Relaxed)
    }

    pub fn is_destroyed(&self) -> bool {
        self.slot.life.load(SeqCst) != self.life
    }

    /// Sends its stores to a queue's doorbell from now on.
    pub fn become_doorbell(&self, doorbell: &'static AtomicU64) {
        self.slot
            .doorbell
            .store(std::ptr::from_ref(doorbell).cast_mut(), Release);
    }

    /// Fails if it is a doorbell, which can only be stored to.
    #[inline]
    pub fn plain(self) -> Result<Self> {
        ensure!(
            self.slot.doorbell.load(Relaxed).is_null(),
            INVALID_SIGNAL,
            "signal {:#x} is a queue's doorbell, which takes only stores",
            self.handle()
        );
        Ok(self)
    }

    #[inline]
    pub fn load(&self) -> i64 {
        self.memory().value.load(SeqCst) as i64
    }

    #[inline]
    pub fn store(&self, value: i64) {
        // SAFETY: the pointer is null, or came from a `&'static AtomicU64`.
        match unsafe { self.slot.doorbell.load(Acquire).as_ref() } {
            Some(doorbell) => {
                // The application may have written its packet or its arguments through a
                // write-combining mapping, which a release store alone does not flush.
                // SAFETY: every x86-64 processor has the instruction.
                unsafe { std::arch::x86_64::_mm_sfence() };
                doorbell.store(value as u64, Release);
            }
            None => self.update(|word| word.store(value as u64, SeqCst)),
        }
    }

    /// Stores a value, and may miss a thread that is just going to sleep on it.
    #[inline]
    pub fn store_silently(&self, value: i64) {
        if !self.slot.doorbell.load(Relaxed).is_null() {
            return self.store(value);
        }
        self.memory().value.store(value as u64, Release);
        self.changed();
    }

    /// Changes the value with sequentially consistent order, and wakes the waiters.
    #[inline]
    pub fn update<T>(&self, change: impl FnOnce(&AtomicU64) -> T) -> T {
        let result = change(&self.memory().value);
        self.changed();
        result
    }

    #[inline]
    fn changed(&self) {
        if self.slot.watchers.load(SeqCst) != 0 {
            self.slot.watchers.fetch_and(!ABANDONED, SeqCst);
            wake_sleepers();
        }
    }

    /// Ends the waits for it, until the host next changes it. Its value stays.
    pub fn abandon(&self) {
        self.slot.watchers.fetch_or(ABANDONED, SeqCst);
        wake_sleepers();
    }

    pub fn is_abandoned(&self) -> bool {
        self.slot.watchers.load(SeqCst) & ABANDONED != 0
    }

    /// Ends it as HSA ends the signal of a copy that has failed: with a negative value.
    pub fn fail(&self) {
        if !self.is_destroyed() {
            self.memory().value.store(-1_i64 as u64, SeqCst);
            self.abandon();
        }
    }

    /// Makes the host's changes wake the sleepers, until the result is dropped.
    pub(super) fn watch(&self) -> Watch {
        self.slot.watchers.fetch_add(1, SeqCst);
        Watch(self.slot)
    }
}

pub(super) struct Watch(&'static Slot);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.watchers.fetch_sub(1, SeqCst);
    }
}

pub fn destroy_all() {
    let mut signals: Vec<_> = SHARED.read().values().cloned().collect();
    let slots = BLOCKS
        .iter()
        .map_while(OnceLock::get)
        .flat_map(|block| &block.slots);
    signals.extend(slots.filter_map(Signal::in_slot));
    for signal in signals {
        // A shared signal comes up a second time, by its slot.
        signal.destroy().ok();
    }
}

#[cold]
fn wake_sleepers() {
    if let Some(core) = Core::started() {
        core.system.wake();
    }
}

#[inline]
fn slot_at(handle: u64) -> Option<&'static Slot> {
    const SIZE: u64 = size_of::<AmdSignal>() as u64;
    if !handle.is_multiple_of(SIZE) {
        return None;
    }
    let mut blocks = BLOCKS.iter().map_while(OnceLock::get);
    blocks.find_map(|block| {
        block
            .slots
            .get((handle.wrapping_sub(block.address) / SIZE) as usize)
    })
}

fn take_slot(core: &Core) -> Result<&'static Slot> {
    let mut free = FREE.lock();
    if let Some(slot) = free.pop_front() {
        return Ok(slot);
    }
    let Some(position) = BLOCKS.iter().position(|block| block.get().is_none()) else {
        return Err(error!(OUT_OF_RESOURCES, "too many signals exist"));
    };
    let memory = core
        .system
        .allocate_signals(FIRST_BLOCK_SIGNALS << position)?;
    let new_slot = |memory| Slot {
        memory,
        life: AtomicU32::new(0),
        watchers: AtomicU32::new(0),
        is_polled: AtomicBool::new(false),
        doorbell: AtomicPtr::default(),
    };
    let block = BLOCKS[position].get_or_init(|| Block {
        address: memory.as_ptr() as u64,
        slots: memory.iter().map(new_slot).collect(),
    });
    free.extend(&block.slots[1..]);
    Ok(&block.slots[0])
}

#[cold]
fn bad_handle(handle: u64) -> Error {
    if device_rocm::fork::is_child()
        && let Err(forked) = Core::get()
    {
        return forked.into();
    }
    match slot_at(handle) {
        Some(slot) if slot.life.load(Relaxed) != 0 => {
            error!(INVALID_SIGNAL, "signal {handle:#x} has been destroyed")
        }
        _ => error!(INVALID_SIGNAL, "{handle:#x} names no signal"),
    }
}

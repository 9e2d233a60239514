//! The page that is a shared event, in the memory of every process that has it.
//!
//! Records on one timeline complete in order. So a timeline that has records pending takes a
//! *counter slot* of the page, which counts the records made and the records completed. A
//! [`RecordId`] is a slot and a count, and the page holds the latest. A wait binds to that id, so
//! later records in other slots cannot end it early.
//!
//! Only a slot's owner writes to it. It publishes a record by storing its id in `latest`, and a
//! completion by advancing `completed`. Both are releases, so whoever acquires `completed` also
//! sees `failed`, and the memory that the recorder had seen the GPU write.
//!
//! The owner's host or its GPU advances `completed`, and a timeline has separate slots for the two.
//! A GPU wakes nobody, unless a sleeper has named the record in `wanted`.
//!
//! Any process that has the page can write anything to it. So what is read from it is never used as
//! an address, or as an index without a modulus.

use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use device_rocm::{Buffer, Caching, PAGE};
use hsa_backend::{Gpu, SharedCount};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::board::Board;
use super::futex::Futex;
use crate::error::{Result, ensure, error};

const SLOTS: usize = 127;
/// A record's id has its count in this many low bits, and its slot above them.
const COUNT_BITS: u32 = 56;
/// The owner of a slot that is free. No member of a board has this number.
const NO_OWNER: u32 = 0;
/// In `wanted`, for good, once threads have slept on two records at a time.
const EVERY_RECORD: u64 = SharedCount::EVERY_COUNT;

#[repr(C)]
struct Layout {
    /// The id of the latest record, or 0 before the first.
    latest: AtomicU64,
    /// Woken whenever a record completes that a thread may sleep on.
    futex: Futex,
    /// The id of the last record that a thread has slept on, or 0.
    wanted: AtomicU64,
    /// How many processes have the page. The last to leave clears the page, and so makes this 0.
    users: AtomicU32,
    /// Tells apart the events that have had this page, in a trace.
    serial: AtomicU32,
    slots: [CounterSlot; SLOTS],
}

#[repr(C)]
struct CounterSlot {
    /// The member of the board whose timeline has records pending here.
    owner: AtomicU32,
    /// That member's process id, for messages.
    pid: AtomicU32,
    recorded: AtomicU64,
    completed: AtomicU64,
    /// The last count whose work failed.
    failed: AtomicU64,
}

const _: () = assert!(size_of::<Layout>() as u64 == PAGE);
// A GPU finds these two words together.
const _: () = assert!(offset_of!(CounterSlot, failed) == offset_of!(CounterSlot, completed) + 8);

/// Names one record of a shared event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordId(u64);

impl RecordId {
    /// A record of a timeline that had nothing left to do. It needs no slot.
    const DONE: Self = Self(u64::MAX);

    fn new(slot: usize, count: u64) -> Self {
        Self(((slot as u64) << COUNT_BITS) | (count % (1 << COUNT_BITS)))
    }

    fn slot(self) -> usize {
        (self.0 >> COUNT_BITS) as usize % SLOTS
    }

    fn count(self) -> u64 {
        self.0 % (1 << COUNT_BITS)
    }
}

/// Who marks a record as complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Host,
    Gpu,
}

/// A slot that one of this process's timelines has.
struct OwnSlot {
    timeline_id: u64,
    writer: Writer,
    index: usize,
}

/// This process's mapping of an event's page. It counts as one user.
pub struct EventPage {
    board: Arc<Board>,
    /// Where the page is in the board's file.
    offset: u64,
    /// Where the board maps it.
    address: u64,
    /// Whether this process made the event, on its own board.
    is_own: bool,
    own_slots: Mutex<Vec<OwnSlot>>,
    /// The page as GPUs see it, once one needs it.
    pinned: OnceCell<Buffer>,
}

impl EventPage {
    /// Makes an event on this process's own board.
    pub fn create(board: Arc<Board>) -> Result<Self> {
        static LAST_SERIAL: AtomicU32 = AtomicU32::new(0);
        let is_free = |offset| {
            // SAFETY: the board has just mapped this page, and outlives the load.
            board
                .map_page(offset)
                .is_ok_and(|address| unsafe { layout_at(address) }.users.load(Acquire) == 0)
        };
        let offset = board.new_page(is_free)?;
        let address = board
            .map_page(offset)
            .inspect_err(|_| board.retire_page(offset))?;
        let page = Self {
            board,
            offset,
            address,
            is_own: true,
            own_slots: Mutex::default(),
            pinned: OnceCell::new(),
        };
        page.layout()
            .serial
            .store(LAST_SERIAL.fetch_add(1, Relaxed), Relaxed);
        page.layout().users.store(1, Release);
        Ok(page)
    }

    /// Maps another process's event. That process has [counted](Self::add_user) this one as a user.
    pub fn open(board: Arc<Board>, offset: u64) -> Result<Self> {
        let address = board.map_page(offset)?;
        Ok(Self {
            board,
            offset,
            address,
            is_own: false,
            own_slots: Mutex::default(),
            pinned: OnceCell::new(),
        })
    }

    /// Counts a process that is about to open the event, and returns the offset that it must map.
    pub fn add_user(&self) -> u64 {
        self.layout().users.fetch_add(1, AcqRel);
        self.offset
    }

    pub fn is_own(&self) -> bool {
        self.is_own
    }

    pub fn board(&self) -> &Arc<Board> {
        &self.board
    }

    fn layout(&self) -> &Layout {
        // SAFETY: `self` keeps the board, which maps the page.
        unsafe { layout_at(self.address) }
    }

    fn slot_of(&self, record: RecordId) -> &CounterSlot {
        &self.layout().slots[record.slot()]
    }

    pub fn latest(&self) -> Option<RecordId> {
        match self.layout().latest.load(Acquire) {
            0 => None,
            latest => Some(RecordId(latest)),
        }
    }

    pub fn record_name(&self) -> Option<String> {
        let inode = nix::sys::stat::fstat(self.board.as_fd()).ok()?.st_ino;
        Some(format!(
            "{inode} {} {}",
            self.layout().serial.load(Relaxed),
            self.latest()?.0
        ))
    }

    /// Makes the latest record one that is complete from the start.
    pub fn record_as_done(&self) -> RecordId {
        self.layout().latest.store(RecordId::DONE.0, Release);
        RecordId::DONE
    }

    /// Makes the latest record one that is pending on a timeline. The caller must
    /// [end](Self::end_record) it.
    pub fn begin_record(&self, timeline_id: u64, writer: Writer) -> Result<RecordId> {
        let mut own_slots = self.own_slots.lock();
        let index = match own_slots
            .iter()
            .find(|own| (own.timeline_id, own.writer) == (timeline_id, writer))
        {
            Some(own) => own.index,
            None => {
                let index = self.claim_slot()?;
                own_slots.push(OwnSlot {
                    timeline_id,
                    writer,
                    index,
                });
                index
            }
        };
        let count = self.layout().slots[index]
            .recorded
            .fetch_add(1, Relaxed)
            .wrapping_add(1);
        let record = RecordId::new(index, count);
        self.layout().latest.store(record.0, Release);
        Ok(record)
    }

    fn claim_slot(&self) -> Result<usize> {
        static PID: LazyLock<u32> = LazyLock::new(std::process::id);
        let slots = &self.layout().slots;
        let free = slots.iter().position(|slot| self.take_from(slot, NO_OWNER));
        let Some(index) = free.or_else(|| {
            slots
                .iter()
                .position(|slot| self.take_if_owner_is_dead(slot))
        }) else {
            return Err(error!(
                OutOfMemory,
                "the event has unfinished records on {SLOTS} streams, which is the limit"
            ));
        };
        slots[index].pid.store(*PID, Relaxed);
        Ok(index)
    }

    fn take_from(&self, slot: &CounterSlot, owner: u32) -> bool {
        slot.owner
            .compare_exchange(owner, self.board.member, AcqRel, Relaxed)
            .is_ok()
    }

    /// Takes over the slot of a process that has died, and fails the records that it left pending.
    fn take_if_owner_is_dead(&self, slot: &CounterSlot) -> bool {
        let owner = slot.owner.load(Acquire);
        if self.board.is_alive(owner) || !self.take_from(slot, owner) {
            return false;
        }
        let recorded = slot.recorded.load(Relaxed);
        if slot.completed.load(Acquire) < recorded {
            slot.failed.store(recorded, Relaxed);
            slot.completed.store(recorded, Release);
        }
        true
    }

    /// Completes a record with the outcome of the work before it, and wakes the waiters of all
    /// processes.
    pub fn end_record(&self, record: RecordId, outcome: &Result) {
        self.complete(record, outcome);
        self.wake();
    }

    /// The same for a record that a GPU was to write. It wakes nobody if nobody has ever asked.
    pub fn end_gpu_record(&self, record: RecordId, outcome: &Result) {
        self.complete(record, outcome);
        if outcome.is_err() || self.layout().wanted.load(SeqCst) != 0 {
            self.wake();
        }
    }

    /// Notes that the work before a pending record has failed.
    pub fn note_failure(&self, record: RecordId) {
        self.slot_of(record)
            .failed
            .fetch_max(record.count(), SeqCst);
    }

    fn complete(&self, record: RecordId, outcome: &Result) {
        let slot = self.slot_of(record);
        if outcome.is_err() {
            self.note_failure(record);
        }
        slot.completed.fetch_max(record.count(), Release);
        let mut own_slots = self.own_slots.lock();
        if slot.recorded.load(Relaxed) == record.count() {
            own_slots.retain(|own| own.index != record.slot());
            slot.owner.store(NO_OWNER, Release);
        }
    }

    fn wake(&self) {
        // Threads sleep on the page's futex, and the pollers of timelines on the board's.
        self.layout().futex.wake();
        self.board.futex().wake();
    }

    /// Asks for a wake-up when a record completes. This must come before a thread sleeps on it.
    pub fn want(&self, record: RecordId) {
        let with_this = |wanted| match wanted {
            _ if wanted == record.0 || wanted == EVERY_RECORD => None,
            _ if wanted == 0 || self.is_over(RecordId(wanted)) => Some(record.0),
            _ => Some(EVERY_RECORD),
        };
        if self.is_over(record) {
            return;
        }
        // The GPU may not have read the wish that this one replaces.
        if let Ok(1..) = self.layout().wanted.fetch_update(SeqCst, SeqCst, with_this) {
            self.layout().futex.wake();
        }
    }

    /// A record's count, at the addresses that `gpu` has for it while this page lives.
    pub fn count_on(&self, gpu: &Gpu, record: RecordId) -> hsa_backend::Result<SharedCount> {
        let page = self.pin_for(gpu)?;
        let slot =
            page + (offset_of!(Layout, slots) + record.slot() * size_of::<CounterSlot>()) as u64;
        Ok(SharedCount {
            count: record.count(),
            counter: slot + offset_of!(CounterSlot, completed) as u64,
            wanted: page + offset_of!(Layout, wanted) as u64,
            name: record.0,
        })
    }

    /// Maps the page on a GPU, and returns its address there.
    pub fn pin_for(&self, gpu: &Gpu) -> device_rocm::Result<u64> {
        // The process may have the page open twice, so each pin has addresses of its own.
        // SAFETY: `self` keeps the board, which maps the page, and drops the buffer first.
        let pin = || unsafe {
            Buffer::user_pages_elsewhere(gpu.vm(), self.address, PAGE, Caching::Uncached)
        };
        let buffer = self.pinned.get_or_try_init(pin)?;
        buffer.map_on(gpu.vm())?;
        Ok(buffer.address())
    }

    /// Whether a record is complete. It fails if the record's work has failed.
    pub fn is_done(&self, record: RecordId) -> Result<bool> {
        if record == RecordId::DONE {
            return Ok(true);
        }
        let slot = self.slot_of(record);
        if slot.completed.load(Acquire) < record.count() {
            return Ok(false);
        }
        ensure!(
            slot.failed.load(Relaxed) < record.count(),
            WorkFailed,
            "the work before the event failed in the process that recorded it, or that process died"
        );
        Ok(true)
    }

    /// Like [`is_done`](Self::is_done), and it also fails if the recorder has died. That takes a
    /// system call.
    pub fn query(&self, record: RecordId) -> Result<bool> {
        if self.is_done(record)? {
            return Ok(true);
        }
        let slot = self.slot_of(record);
        let is_alive = self.board.is_alive(slot.owner.load(Acquire));
        let pid = slot.pid.load(Relaxed);
        // The recorder may have completed the record, and then exited, since the first look.
        let is_done = self.is_done(record)?;
        ensure!(
            is_done || is_alive,
            WorkFailed,
            "process {pid} died or exited before its record of the event completed"
        );
        Ok(is_done)
    }

    /// Whether a record is complete or has failed.
    pub fn is_over(&self, record: RecordId) -> bool {
        !matches!(self.is_done(record), Ok(false))
    }

    /// Sleeps for at most `limit`, or until any record of the event completes.
    pub fn sleep_unless_over(&self, record: RecordId, limit: Duration) {
        self.layout()
            .futex
            .sleep_unless(limit, || self.is_over(record));
    }

    /// A noun phrase for a record, for the notice of a stalled wait.
    pub fn describe(&self, record: RecordId) -> String {
        format!(
            "an interprocess event that process {} recorded",
            self.slot_of(record).pid.load(Relaxed)
        )
    }

    /// A number that changes as earlier records of the same timeline complete.
    pub fn progress(&self, record: RecordId) -> u64 {
        self.slot_of(record).completed.load(Relaxed)
    }
}

/// # Safety
///
/// A board must map a page at `address` for as long as the result is used.
unsafe fn layout_at<'a>(address: u64) -> &'a Layout {
    // SAFETY: the caller vouches for the mapping, and any bytes are valid atomics.
    unsafe { &*(address as *const Layout) }
}

impl Drop for EventPage {
    fn drop(&mut self) {
        if device_rocm::fork::is_child() {
            std::mem::forget(self.pinned.take());
            return;
        }
        // Clearing a pinned page would stop the process's queues.
        drop(self.pinned.take());
        // The last user leaves the count at 1 and clears the page instead. If it stored 0 first,
        // the board's owner could give the page to a new event before it is cleared.
        let leave_unless_last = |users| if users > 1 { Some(users - 1) } else { None };
        let is_last = self
            .layout()
            .users
            .fetch_update(AcqRel, Acquire, leave_unless_last)
            .is_err();
        if is_last && let Err(error) = self.board.clear_page(self.offset) {
            log::info!("an event's page is lost: {error}");
        }
        if self.is_own {
            self.board.retire_page(self.offset);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An event, and a second mapping of it such as an importer has.
    fn exported_and_opened() -> (EventPage, EventPage) {
        let board = Arc::new(Board::create().unwrap());
        let own = EventPage::create(board.clone()).unwrap();
        let opened = EventPage::open(board, own.add_user()).unwrap();
        (own, opened)
    }

    #[test]
    fn a_later_record_on_another_timeline_does_not_end_an_earlier_wait() {
        let (recorder, waiter) = exported_and_opened();
        let slow = recorder.begin_record(1, Writer::Host).unwrap();
        assert_eq!(waiter.latest(), Some(slow));
        let quick = recorder.begin_record(2, Writer::Host).unwrap();
        recorder.end_record(quick, &Ok(()));
        assert!(waiter.query(quick).unwrap());
        assert!(!waiter.query(slow).unwrap());
        recorder.end_record(slow, &Ok(()));
        assert!(waiter.query(slow).unwrap());
    }

    #[test]
    fn a_failed_record_is_an_error_and_the_next_one_is_not() {
        let (recorder, waiter) = exported_and_opened();
        let failed = recorder.begin_record(1, Writer::Host).unwrap();
        recorder.end_record(failed, &Err(error!(WorkFailed, "dropped")));
        let next = recorder.begin_record(1, Writer::Host).unwrap();
        recorder.end_record(next, &Ok(()));
        assert!(waiter.query(failed).is_err());
        assert!(waiter.query(next).unwrap());
    }

    #[test]
    fn the_slot_of_a_dead_recorder_fails_its_waiters_and_serves_another_timeline() {
        const NO_SUCH_MEMBER: u32 = 1000;
        let (recorder, waiter) = exported_and_opened();
        let records: Vec<_> = (0..SLOTS as u64)
            .map(|timeline| recorder.begin_record(timeline, Writer::Host).unwrap())
            .collect();
        assert!(
            waiter
                .begin_record(500, Writer::Host)
                .unwrap_err()
                .is_out_of_memory()
        );

        recorder
            .slot_of(records[5])
            .owner
            .store(NO_SUCH_MEMBER, Release);
        assert!(
            waiter
                .query(records[5])
                .unwrap_err()
                .to_string()
                .contains("died")
        );
        let successor = waiter.begin_record(500, Writer::Host).unwrap();
        assert_eq!(successor.slot(), records[5].slot());
        assert!(waiter.query(records[5]).is_err());
        assert!(!waiter.query(successor).unwrap());
    }

    #[test]
    fn a_page_serves_a_new_event_only_once_every_user_has_left() {
        let (own, opened) = exported_and_opened();
        let board = own.board().clone();
        let offset = own.offset;
        own.record_as_done();
        drop(own);
        let second = EventPage::create(board.clone()).unwrap();
        assert_ne!(second.offset, offset);
        assert!(opened.latest().is_some());
        drop(opened);
        let third = EventPage::create(board).unwrap();
        assert_eq!((third.offset, third.latest()), (offset, None));
    }
}

//! An event that several processes record and wait for: one shared page.
//!
//! Records on one stream complete in order, so each recording stream takes a *lane* with two counters,
//! records made and records completed. A *ticket* is a lane and a count; the page holds the latest.
//! A wait binds to that ticket, and later records on other lanes cannot end it early.
//!
//! A GPU cannot interrupt another process. So the recorder's completion thread advances the counter
//! and wakes two futexes: the page's for threads, and the board's for streams.
//! Any sharer can write the page: nothing read from it is trusted.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use device_rocm::PAGE;
use hsa_backend::{Stall, System};
use parking_lot::Mutex;

use super::board::Board;
use super::event_wait::EventWait;
use super::futex::Futex;
use super::wire::{HandleBytes, Object, Reply};
use super::{Export, Exported, client};
use crate::error::{Result, ensure, error};
use crate::runtime::Runtime;
use crate::stream::{HostStep, Marker, Stream};
use crate::trace;

const LANES: usize = 127;
const COUNT_BITS: u32 = 56;

#[repr(C)]
struct Page {
    /// 0 before the first record.
    latest: AtomicU64,
    /// Woken whenever a record completes.
    futex: Futex,
    /// The processes that have the page. The last to leave clears it, and so makes this 0.
    users: AtomicU64,
    /// Tells apart the events that have had this page, in a trace.
    serial: AtomicU64,
    lanes: [Lane; LANES],
}

#[repr(C)]
struct Lane {
    /// The board member whose stream has records pending here, or 0.
    owner: AtomicU32,
    /// That member's process id, for messages.
    pid: AtomicU32,
    recorded: AtomicU64,
    completed: AtomicU64,
    /// The last count whose work failed.
    failed: AtomicU64,
}

const _: () = assert!(size_of::<Page>() as u64 == PAGE);

/// One record of a shared event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u64);

impl Ticket {
    /// A record of a stream that had nothing left to do. It needs no lane.
    const DONE: Self = Self(u64::MAX);

    fn lane(self) -> usize {
        (self.0 >> COUNT_BITS) as usize % LANES
    }

    fn count(self) -> u64 {
        self.0 % (1 << COUNT_BITS)
    }
}

pub struct SharedEvent {
    board: Arc<Board>,
    offset: u64,
    /// Where the board maps its page.
    address: u64,
    /// `None` in a process that opened it.
    export: Option<OnceLock<Export>>,
    /// Our streams that have records pending, each with its lane.
    own_lanes: Mutex<Vec<(Weak<Stream>, usize)>>,
}

impl SharedEvent {
    pub fn create(runtime: &Runtime) -> Result<Arc<Self>> {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
        let board = runtime.ipc.boards.own()?;
        let is_free = |offset| {
            // SAFETY: the board maps this page, and outlives the look.
            board.map_page(offset).is_ok_and(|address| unsafe { page_at(address) }.users.load(Acquire) == 0)
        };
        let offset = board.new_page(is_free)?;
        let event = Self::map(board.clone(), offset, Some(OnceLock::new()))
            .inspect_err(|_| board.retire_page(offset))?;
        event.page().serial.store(LAST_SERIAL.fetch_add(1, Relaxed), Relaxed);
        event.page().users.store(1, Release);
        Ok(event)
    }

    pub fn open(runtime: &Runtime, bytes: &HandleBytes) -> Result<Arc<Self>> {
        let handle = runtime.ipc.check(bytes, Object::Event)?;
        let place = runtime.ipc.boards.of(handle.broker);
        // Opens from one exporter take turns, since its board must be received only once.
        let mut turn = None;
        let stall =
            || Stall { what: format!("another thread's open from process {}", handle.pid), progress: 0 };
        runtime.system.wait_outside(&stall, |limit| -> Result<bool> {
            turn = place.try_lock_for(limit);
            Ok(turn.is_some())
        })?;
        let mut place = turn.expect("the wait ends only with the lock");
        let known = place.get();
        let grant = client::request(runtime, &handle, known.is_none())?;
        let board = match (known, grant.descriptor) {
            (Some(board), _) => board,
            (None, Some(file)) => Arc::new(Board::join(file)?),
            (None, None) => return Err(error!(InvalidHandle, "the exporter sent no event board")),
        };
        place.set(&board);
        // The exporter counted us as a user when it answered.
        Self::map(board, grant.offset, None)
    }

    fn map(board: Arc<Board>, offset: u64, export: Option<OnceLock<Export>>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            address: board.map_page(offset)?,
            board,
            offset,
            export,
            own_lanes: Mutex::default(),
        }))
    }

    pub fn export(self: &Arc<Self>, runtime: &'static Runtime) -> Result<HandleBytes> {
        let place = self.export.as_ref().ok_or_else(|| {
            error!(InvalidValue, "the event was opened from a handle; pass that handle on instead")
        })?;
        if let Some(export) = place.get() {
            return Ok(export.handle.encode());
        }
        let export = Export::new(runtime, Exported::Event(Arc::downgrade(self)))?;
        Ok(place.get_or_init(|| export).handle.encode())
    }

    /// Stops other processes from opening it. Pending records may keep the event itself a while.
    pub fn revoke_export(&self) {
        self.export.iter().filter_map(OnceLock::get).for_each(Export::revoke);
    }

    /// The exporter's half of an open.
    pub(super) fn grant(&self) -> (Reply, Arc<Board>) {
        self.page().users.fetch_add(1, AcqRel);
        (Reply::Granted { block: 0, offset: self.offset, size: PAGE, flags: 0 }, self.board.clone())
    }

    fn page(&self) -> &Page {
        // SAFETY: `self` keeps the board, which maps the page.
        unsafe { page_at(self.address) }
    }

    pub(super) fn board(&self) -> &Board {
        &self.board
    }

    pub fn latest(&self) -> Option<Ticket> {
        Some(self.page().latest.load(Acquire)).filter(|&latest| latest != 0).map(Ticket)
    }

    /// Names the latest record, alike in every process and without giving away the handle.
    pub fn record_name(&self) -> Option<String> {
        let file = nix::sys::stat::fstat(self.board.as_fd()).ok()?.st_ino;
        Some(format!("{file} {} {}", self.page().serial.load(Relaxed), self.latest()?.0))
    }

    /// Makes `marker` of `stream` the latest record.
    #[inline]
    pub fn record(
        self: &Arc<Self>,
        runtime: &'static Runtime,
        stream: &Arc<Stream>,
        marker: &Option<Marker>,
    ) -> Result<Ticket> {
        // A trace tells records apart by their tickets.
        if !trace::is_on() && marker.as_ref().is_none_or(|marker| matches!(marker.query(), Ok(true))) {
            self.page().latest.store(Ticket::DONE.0, Release);
            return Ok(Ticket::DONE);
        }
        self.record_in_lane(runtime, stream, marker.clone())
    }

    fn record_in_lane(
        self: &Arc<Self>,
        runtime: &'static Runtime,
        stream: &Arc<Stream>,
        marker: Option<Marker>,
    ) -> Result<Ticket> {
        let mut own_lanes = self.own_lanes.lock();
        let index = match own_lanes.iter().find(|(own, _)| own.as_ptr() == Arc::as_ptr(stream)) {
            Some(&(_, index)) => index,
            None => {
                let index = self.claim_lane()?;
                own_lanes.push((Arc::downgrade(stream), index));
                index
            }
        };
        let count = self.page().lanes[index].recorded.fetch_add(1, Relaxed).wrapping_add(1);
        let ticket = Ticket(((index as u64) << COUNT_BITS) | (count % (1 << COUNT_BITS)));
        self.page().latest.store(ticket.0, Release);
        drop(own_lanes);
        let event = self.clone();
        runtime
            .after(stream, marker, move |outcome| event.complete(ticket, outcome.is_ok()))
            .inspect_err(|_| self.complete(ticket, false))?;
        Ok(ticket)
    }

    fn claim_lane(&self) -> Result<usize> {
        static PID: OnceLock<u32> = OnceLock::new();
        let lanes = &self.page().lanes;
        let take_from = |lane: &Lane, owner| {
            lane.owner.compare_exchange(owner, self.board.member, AcqRel, Relaxed).is_ok()
        };
        let take_from_the_dead = |lane: &Lane| {
            let owner = lane.owner.load(Acquire);
            let taken = !self.board.is_alive(owner) && take_from(lane, owner);
            if taken {
                lane.failed.store(lane.recorded.load(Relaxed), Relaxed);
                lane.completed.store(lane.recorded.load(Relaxed), Release);
            }
            taken
        };
        let index = lanes
            .iter()
            .position(|lane| take_from(lane, 0))
            .or_else(|| lanes.iter().position(take_from_the_dead));
        let index = index.ok_or_else(|| {
            error!(OutOfMemory, "the event has unfinished records on {LANES} streams, which is the limit")
        })?;
        lanes[index].pid.store(*PID.get_or_init(std::process::id), Relaxed);
        Ok(index)
    }

    fn complete(&self, ticket: Ticket, succeeded: bool) {
        let (page, lane) = (self.page(), &self.page().lanes[ticket.lane()]);
        if !succeeded {
            lane.failed.store(ticket.count(), Relaxed);
        }
        lane.completed.fetch_max(ticket.count(), Release);
        let mut own_lanes = self.own_lanes.lock();
        if lane.recorded.load(Relaxed) == ticket.count() {
            own_lanes.retain(|&(_, index)| index != ticket.lane());
            lane.owner.store(0, Release);
        }
        drop(own_lanes);
        page.futex.wake();
        self.board.futex().wake();
    }

    pub(super) fn is_done(&self, ticket: Ticket) -> Result<bool> {
        if ticket == Ticket::DONE {
            return Ok(true);
        }
        let lane = &self.page().lanes[ticket.lane()];
        let done = lane.completed.load(Acquire) >= ticket.count();
        let failed = done && lane.failed.load(Relaxed) >= ticket.count();
        ensure!(
            !failed,
            LaunchFailure,
            "the work before the event failed in the process that recorded it, or that process died"
        );
        Ok(done)
    }

    /// Whether a record is complete. Fails if it never will be.
    pub fn query(&self, ticket: Ticket) -> Result<bool> {
        let lane = &self.page().lanes[ticket.lane()];
        if self.is_done(ticket)? {
            return Ok(true);
        }
        let (is_alive, pid) = (self.board.is_alive(lane.owner.load(Acquire)), lane.pid.load(Relaxed));
        // Again, because it may have completed the record and left in between.
        let done = self.is_done(ticket)?;
        ensure!(
            done || is_alive,
            LaunchFailure,
            "process {pid} died or exited before its record of the event completed"
        );
        Ok(done)
    }

    pub(super) fn subject(&self, ticket: Ticket) -> String {
        format!(
            "an interprocess event that process {} recorded",
            self.page().lanes[ticket.lane()].pid.load(Relaxed)
        )
    }

    pub fn wait(&self, system: &System, ticket: Ticket) -> Result {
        let page = self.page();
        let stall = || Stall {
            what: self.subject(ticket),
            progress: page.lanes[ticket.lane()].completed.load(Relaxed),
        };
        system.wait_outside(&stall, |slice| {
            page.futex.sleep_unless(slice, || !matches!(self.is_done(ticket), Ok(false)));
            self.query(ticket)
        })
    }

    /// Makes a stream's later work wait for a record.
    pub fn hold(self: &Arc<Self>, stream: &Arc<Stream>, ticket: Ticket) -> Result {
        stream.enqueue_wait(
            || self.is_done(ticket),
            || HostStep::wait(self.board.poller.clone(), EventWait::new(self.clone(), ticket)),
        )
    }
}

/// # Safety
/// A board must map a page at `address` for as long as the result is used.
unsafe fn page_at<'a>(address: u64) -> &'a Page {
    // SAFETY: the caller vouches for the mapping, and any bytes are valid atomics.
    unsafe { &*(address as *const Page) }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        if device_rocm::fork::is_child() {
            return;
        }
        // The last user leaves the count as it is, so that the owner cannot take the page before it is clear.
        let leave = |users| if users > 1 { Some(users - 1) } else { None };
        if self.page().users.fetch_update(AcqRel, Acquire, leave).is_err()
            && let Err(error) = self.board.clear_page(self.offset)
        {
            log::info!("an event's page is lost: {error}");
        }
        if self.export.is_some() {
            self.board.retire_page(self.offset);
        }
    }
}

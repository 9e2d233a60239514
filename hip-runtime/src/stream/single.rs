//! One stream: adding work to it, and waiting for it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::ipc::{RecordId, SharedEvent};
use coxa_core::memory::Registry;
use coxa_core::trace::{self, Label};
use coxa_core::work::{HostStep, LockedTimeline, Marker, OnFailure, Report, Submitted, Timeline};
use coxa_core::{Core, ErrorKind, Result};
use hsa_backend::{Channel, Gpu, QueueClass, Signal, WaitMode};

use super::history::{History, LogicalTime};
use super::ordering::{DeviceStreams, Member, Role};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;

pub static STREAMS: Table<Stream> = Table::new(Tag::Stream, "stream", Status::ContextIsDestroyed);

/// `hipSynchronizationPolicy`.
pub mod wait_policy {
    pub const AUTO: u32 = 1;
    pub const SPIN: u32 = 2;
    pub const YIELD: u32 = 3;
    pub const BLOCKING_SYNC: u32 = 4;
}

/// It has a cache line to itself, because each call on it changes its reference count.
#[repr(align(64))]
pub struct Stream {
    /// A number that no other stream of the process has had.
    pub id: u64,
    pub role: Role,
    pub class: QueueClass,
    /// Its `hipStreamAttributeSynchronizationPolicy`, which overrides the device's flags.
    pub wait_policy: AtomicU32,
    core: &'static Core,
    gpu: &'static Gpu,
    device_index: usize,
    timeline: Arc<Timeline>,
    member: Arc<Member>,
    siblings: &'static DeviceStreams,
    history: History,
}

impl Stream {
    /// `hipStreamLegacy`, another name for the null stream.
    pub const LEGACY: Handle<Self> = Handle::from_bits(1);
    /// `hipStreamPerThread`.
    pub const PER_THREAD: Handle<Self> = Handle::from_bits(2);

    pub(super) fn new(
        core: &'static Core,
        gpu: &'static Gpu,
        class: QueueClass,
        member: Arc<Member>,
        siblings: &'static DeviceStreams,
    ) -> Self {
        Self {
            id: member.timeline.id(),
            role: member.role,
            class,
            wait_policy: AtomicU32::new(wait_policy::AUTO),
            core,
            gpu,
            device_index: gpu.index(),
            timeline: member.timeline.clone(),
            member,
            siblings,
            history: History::default(),
        }
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    pub fn device_index(&self) -> usize {
        self.device_index
    }

    /// For tying a completion to one of the stream's markers. Steps are added through the stream
    /// only.
    pub fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    /// Locks the stream for a record, a free or a wait. Even a failed stream accepts those, since
    /// they use no results.
    #[inline(always)]
    fn lock_for_step(&self) -> Result<LockedTimeline<'_>> {
        let timeline = self.timeline.lock();
        if self.siblings.is_in_order(&self.member) && timeline.failure().is_none() {
            return Ok(timeline);
        }
        // Here a failure is cleared only if a synchronise has returned it to this thread.
        self.put_in_order(timeline, Report::BySynchronize)
    }

    /// Locks the stream for work. A failed stream refuses it, unless this thread has had the error.
    #[inline(always)]
    fn lock_for_work(&self) -> Result<LockedTimeline<'_>> {
        let timeline = self.timeline.lock();
        if self.siblings.is_in_order(&self.member) && timeline.failure().is_none() {
            return Ok(timeline);
        }
        self.put_in_order_for_work(timeline)
    }

    #[cold]
    fn put_in_order<'a>(
        &self,
        mut timeline: LockedTimeline<'a>,
        reported: Report,
    ) -> Result<LockedTimeline<'a>> {
        self.siblings
            .put_in_order(&self.member, &mut timeline, reported)?;
        Ok(timeline)
    }

    #[cold]
    fn put_in_order_for_work<'a>(
        &self,
        timeline: LockedTimeline<'a>,
    ) -> Result<LockedTimeline<'a>> {
        let timeline = self.put_in_order(timeline, Report::InPassing)?;
        let Some(failure) = timeline.failure() else {
            return Ok(timeline);
        };
        Err(failure.error().adding(format_args!(
            "{self} takes no work until this thread has synchronised it"
        )))
    }

    /// Adds GPU work. `submit` is called again whenever the channel answers that it is busy.
    pub fn enqueue(
        &self,
        submit: impl FnMut(&mut Channel) -> Submitted + Send + 'static,
    ) -> Result {
        self.lock_for_work()?.submit_or_defer(submit).map(drop)
    }

    /// Submits a single packet now and returns true, unless the stream is held or the channel is
    /// busy.
    #[inline(always)]
    pub fn try_submit(&self, submit: impl FnOnce(&mut Channel) -> Submitted) -> Result<bool> {
        self.lock_for_work()?.try_submit(submit)
    }

    /// Adds GPU work that borrows from the caller. `now` submits it. If it has to wait, `later`
    /// makes a copy that owns its data, and says how many bytes that keeps.
    pub fn enqueue_borrowed<Later: FnMut(&mut Channel) -> Submitted + Send + 'static>(
        &self,
        now: impl FnOnce(&mut Channel) -> Submitted,
        later: impl FnOnce() -> (Later, u64),
    ) -> Result {
        let mut timeline = self.lock_for_work()?;
        if timeline.try_submit(now)? {
            return Ok(());
        }
        let (submit, bytes_kept) = later();
        timeline.defer_work(submit, bytes_kept)
    }

    /// Adds GPU work, and returns a marker after it. `now` submits the work with a signal of its
    /// own. If that cannot be, `otherwise` makes the same work without one.
    #[inline]
    pub fn enqueue_marked<Otherwise: FnMut(&mut Channel) -> Submitted + Send + 'static>(
        &self,
        now: impl FnOnce(&mut Channel) -> hsa_backend::Result<Signal>,
        otherwise: impl FnOnce() -> Otherwise,
    ) -> Result<Option<Marker>> {
        let mut timeline = self.lock_for_work()?;
        if let Some(end) = timeline.try_submit_marked(now)? {
            return Ok(Some(end));
        }
        timeline.submit_or_defer(otherwise())?;
        timeline.mark()
    }

    /// Adds a step that the host takes. Later work waits for it.
    pub fn enqueue_host(&self, step: HostStep) -> Result {
        let mut timeline = if step.is_wait() {
            self.lock_for_step()?
        } else {
            self.lock_for_work()?
        };
        timeline.add_host_step(step)
    }

    /// Tells a memory tool that the work which is here now may use the allocation at `address`,
    /// even if that is freed before the work has run.
    #[inline]
    pub fn keep_for_tool(&self, allocations: &Registry, address: u64) {
        if let Some(hold) = allocations.hold_for_tool(address) {
            let release = HostStep::release("a free that a tool watches", hold);
            // This fails only if the GPU runs no more work, so the hold may end at once.
            self.enqueue_host(release).ok();
        }
    }

    /// Adds the wait that `make_step` makes, unless `is_over` finds that there is nothing left to
    /// wait for.
    pub fn enqueue_wait(
        &self,
        is_over: impl FnOnce() -> Result<bool>,
        make_step: impl FnOnce() -> HostStep,
    ) -> Result {
        self.lock_for_step()?.add_host_wait(is_over, make_step)
    }

    /// Makes later work wait for a marker of any stream. If that fails, so does this stream.
    pub fn wait_for(&self, marker: &Marker) -> Result {
        self.lock_for_step()?.wait_for(marker, OnFailure::Fail)
    }

    /// Makes later work wait until a marker is complete, for work that does not need the results
    /// before it.
    pub fn wait_for_completion(&self, marker: &Marker) -> Result {
        if marker.is_complete() {
            return Ok(());
        }
        self.lock_for_step()?.wait_for(marker, OnFailure::GoOn)
    }

    /// Makes later work wait for what is in another stream now.
    pub fn wait_for_stream(&self, other: &Self) -> Result {
        match other.record()? {
            Some(marker) => self.wait_for(&marker),
            None => Ok(()),
        }
    }

    /// A marker for the work so far, and for what the null stream's rules put before new work. It
    /// is `None` if there was never any.
    #[inline]
    pub fn record(&self) -> Result<Option<Marker>> {
        self.lock_for_step()?.mark()
    }

    /// Like [`record`](Self::record), for a marker on which a thread is certain to sleep.
    pub fn record_for_sleeper(&self) -> Result<Option<Marker>> {
        self.lock_for_step()?.mark_for_sleeper()
    }

    /// Like [`record`](Self::record), with a new marker that the GPU stamps with its clock.
    #[inline(always)]
    pub fn record_timed(&self) -> Result<Marker> {
        self.lock_for_step()?.mark_timed()
    }

    /// Records a shared event so that the GPU writes the record, if that suits.
    pub fn record_shared(&self, event: &SharedEvent) -> Result<Option<(RecordId, Marker)>> {
        event.record_on_gpu(self.gpu, &mut self.lock_for_step()?)
    }

    /// A marker for this stream's own work so far. It never makes its caller wait, so it suits a
    /// query.
    pub fn marker(&self) -> Result<Option<Marker>> {
        self.timeline.lock().mark()
    }

    /// Whether it waits for something that the caller itself may have to bring about.
    pub fn waits_for_host(&self) -> bool {
        self.timeline.lock().waits_for_host()
    }

    /// Whether it is held by anything but a full queue. New work then goes on its backlog, for any
    /// length of time.
    pub fn is_deferring(&self) -> bool {
        self.timeline.lock().is_deferring()
    }

    /// Waits for the work so far, and for what the null stream's rules put before new work.
    pub fn drain(&self) -> Result {
        self.wait_on_host(self.record()?.as_ref())
    }

    /// Waits for one of this stream's markers, in a call that is not a synchronise.
    pub fn wait_on_host(&self, marker: Option<&Marker>) -> Result {
        match marker {
            Some(marker) => self.wait_by_policy(marker, Report::InPassing),
            None => Ok(()),
        }
    }

    fn wait_by_policy(&self, marker: &Marker, how: Report) -> Result {
        let system = self.core.system;
        let mode = match self.wait_policy.load(Relaxed) {
            wait_policy::SPIN | wait_policy::YIELD => WaitMode::Spin,
            wait_policy::BLOCKING_SYNC => WaitMode::Sleep,
            _ => system.wait_mode(),
        };
        marker.wait_in(system, mode, self, how)
    }

    /// `hipStreamSynchronize`. For the null stream it includes the work of the blocking streams.
    pub fn synchronize(&self) -> Result {
        let mut outcome = Ok(());
        if self.role == Role::Null {
            outcome = self.siblings.synchronize_blocking();
        }
        let has_timed_out = outcome
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::TimedOut);
        if !has_timed_out && let Some(marker) = self.marker()? {
            outcome = outcome.and(self.wait_by_policy(&marker, Report::BySynchronize));
        }
        outcome?;
        self.core.after_synchronize();
        Ok(())
    }

    /// Whether [`synchronize`](Self::synchronize) would return at once.
    pub fn query(&self) -> Result<bool> {
        let others_are_done = self.role != Role::Null || self.siblings.query_blocking()?;
        let Some(marker) = self.marker()? else {
            return Ok(others_are_done);
        };
        let is_done = marker
            .query()
            .inspect_err(|_| marker.report_failure(Report::InPassing))?;
        Ok(is_done && others_are_done)
    }

    /// Notes that a blocking call is returning the stream's failure, if it has one, to this thread.
    #[cold]
    pub fn report_failure(&self) {
        if let Some(failure) = self.timeline.lock().failure() {
            failure.report(Report::InPassing);
        }
    }

    /// Lets it take work again, without anyone having been told of its failure.
    pub fn forget_failure(&self) {
        self.timeline.lock().clear_failure();
    }

    /// The logical time that work which is submitted after this call comes after.
    pub fn logical_time(&self) -> LogicalTime {
        LogicalTime::now(self.id)
    }

    /// The logical time of a free that is made in the stream now.
    pub fn time_of_new_free(&self) -> LogicalTime {
        LogicalTime::of_free(self.id)
    }

    /// Notes that this stream's later work waits for a time of another.
    pub fn note_comes_after(&self, time: LogicalTime) {
        self.history.add(time);
    }

    /// The latest times of other streams that this stream's later work is known to come after.
    pub fn comes_after(&self) -> Vec<LogicalTime> {
        self.history.times()
    }

    /// Runs `submit`, which puts work in the stream. If a trace is on, that work is timed, and gets
    /// the label.
    #[inline(always)]
    pub fn traced<T>(
        &self,
        submit: impl FnOnce() -> Result<T>,
        label: impl FnOnce() -> Label,
    ) -> Result<T> {
        if trace::is_on() {
            self.timed(submit, label)
        } else {
            submit()
        }
    }

    #[cold]
    #[inline(never)]
    fn timed<T>(
        &self,
        submit: impl FnOnce() -> Result<T>,
        label: impl FnOnce() -> Label,
    ) -> Result<T> {
        if !trace::wants_work() {
            return submit();
        }
        let start = self.record_timed()?;
        let submitted = submit()?;
        // The label is made after the work, since that of an event's record names the new record.
        let label = label();
        self.core.trace_work(
            &self.timeline,
            self.gpu,
            [start, self.record_timed()?],
            label,
        )?;
        Ok(submitted)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.member.set_destroyed();
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timeline.fmt(f)
    }
}

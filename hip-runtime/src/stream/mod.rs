//! Streams.
//!
//! Work normally goes straight to the stream's channel, on the caller's thread. A step that needs the
//! host, such as a host function or a wait for another process, *holds* the stream instead: that step
//! and everything after it go on a backlog, to be taken in order. So nothing that a GPU could not
//! finish by itself ever sits in a hardware queue. Work that the channel cannot take yet, because its
//! queue is full for example, holds the stream in the same way.
//!
//! Nothing waits while a stream is locked. A call that has to wait for room does so in its
//! [epilogue](crate::epilogue).

mod backlog;
mod failure;
mod history;
mod hold;
mod host_step;
mod marker;
mod ordering;
mod poller;
mod watcher;
mod workers;

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use hsa_backend::{Channel, Gpu, Priority, QueueClass, System};
use parking_lot::{Condvar, Mutex, MutexGuard};

pub use failure::Report;
pub use history::Moment;
pub use host_step::{HostFunction, HostStep};
pub use marker::Marker;
pub use ordering::DeviceStreams;
pub use poller::{Condition, Poller};
pub use watcher::Watcher;
pub use workers::WORKERS;

use self::backlog::{Backlog, Cause, OnFailure, Step};
use self::failure::Failure;
use self::history::History;
use self::ordering::Standing;
use crate::Status;
use crate::device::Device;
use crate::error::Result;
use crate::handles::{Handle, Table, Tag};

pub static STREAMS: Table<Stream> = Table::new(Tag::Stream, "stream", Status::ContextIsDestroyed);

/// The outcome of a call on a channel, which may be that it is busy.
pub type Submitted = hsa_backend::Result<()>;

/// How a stream is ordered with its device's null stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Null,
    /// It and the null stream wait for each other's earlier work.
    Blocking,
    NonBlocking,
}

#[repr(align(64))]
pub struct Stream {
    pub handle: Handle<Self>,
    /// Unique in the process.
    pub id: u64,
    pub role: Role,
    pub class: QueueClass,
    /// Its `hipStreamAttributeSynchronizationPolicy`, which is only a hint.
    pub wait_policy: AtomicU32,
    device_index: usize,
    gpu: &'static Gpu,
    siblings: &'static DeviceStreams,
    history: History,
    state: Mutex<State>,
    /// Notified when steps have left the backlog.
    advanced: Condvar,
}

struct State {
    channel: Channel,
    /// `Some` while the stream is held.
    backlog: Option<Box<Backlog>>,
    /// The number of steps that have ever been on the backlog.
    last_serial: u64,
    /// Why work was dropped, until new work is accepted.
    failure: Option<Arc<Failure>>,
    standing: Standing,
}

impl Stream {
    pub const LEGACY: Handle<Self> = Handle::from_bits(1);
    pub const PER_THREAD: Handle<Self> = Handle::from_bits(2);
    const PLAIN: QueueClass = QueueClass::Plain(Priority::Normal);

    fn new(
        handle: Handle<Self>,
        gpu: &'static Gpu,
        siblings: &'static DeviceStreams,
        role: Role,
        class: QueueClass,
    ) -> Arc<Self> {
        let channel = gpu.channel(class.clone());
        let id = channel.id();
        let state =
            State { channel, backlog: None, last_serial: 0, failure: None, standing: Standing::default() };
        Arc::new(Self {
            handle,
            id,
            role,
            class,
            wait_policy: 1.into(),
            device_index: gpu.index(),
            gpu,
            siblings,
            history: History::default(),
            state: Mutex::new(state),
            advanced: Condvar::new(),
        })
    }

    pub fn null(gpu: &'static Gpu, siblings: &'static DeviceStreams) -> Arc<Self> {
        Self::new(Handle::NULL, gpu, siblings, Role::Null, Self::PLAIN)
    }

    pub fn create(device: &Device, role: Role, class: QueueClass) -> Result<Handle<Self>> {
        STREAMS.insert(|handle| Self::new(handle, device.gpu, device.streams, role, class))
    }

    /// One of the runtime's own, which has no handle.
    pub fn inner(device: &Device) -> Arc<Self> {
        Self::new(Self::LEGACY, device.gpu, device.streams, Role::NonBlocking, Self::PLAIN)
    }

    /// The calling thread's own default stream on a device.
    pub fn per_thread(device: &Device) -> Arc<Self> {
        thread_local! {
            static OWN: RefCell<Vec<Arc<Stream>>> = const { RefCell::new(Vec::new()) };
        }
        let own = OWN.try_with(|own| {
            let mut own = own.borrow_mut();
            if let Some(stream) = own.iter().find(|stream| stream.device_index() == device.index()) {
                return stream.clone();
            }
            own.push(Self::new(Self::PER_THREAD, device.gpu, device.streams, Role::Blocking, Self::PLAIN));
            own[own.len() - 1].clone()
        });
        // While the thread is ending, the null stream orders at least as much.
        own.unwrap_or_else(|_| device.null_stream.clone())
    }

    #[inline]
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    #[inline]
    pub fn device_index(&self) -> usize {
        self.device_index
    }

    fn system(&self) -> &'static System {
        self.gpu.system()
    }

    fn is_inner(&self) -> bool {
        self.handle == Self::LEGACY
    }

    /// Locks the stream for a new step, after whatever the null stream's rules put before it.
    #[inline(always)]
    fn begin(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if self.siblings.is_in_order(self.role, &state.standing) && state.failure.is_none() {
            return Ok(state);
        }
        // A record, a free or a wait is no sign yet that the program has dealt with a failure.
        self.siblings.put_in_order(self, state, Report::BySynchronize)
    }

    /// Like [`begin`](Self::begin), for a step that a failed stream refuses.
    #[inline(always)]
    fn begin_work(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if self.siblings.is_in_order(self.role, &state.standing) && state.failure.is_none() {
            return Ok(state);
        }
        let state = self.siblings.put_in_order(self, state, Report::InPassing)?;
        match &state.failure {
            Some(failure) => Err(self.refusal(failure)),
            None => Ok(state),
        }
    }

    #[cold]
    fn refusal(&self, failure: &Failure) -> crate::error::Error {
        failure.error().adding(format_args!("{self} takes no work until this thread has synchronised it"))
    }

    /// Adds GPU work. It is called again if the channel is busy.
    #[inline]
    pub fn enqueue(
        self: &Arc<Self>,
        mut work: impl FnMut(&mut Channel) -> Submitted + Send + 'static,
    ) -> Result {
        let mut state = self.begin_work()?;
        if state.try_now(&mut work)? {
            return Ok(());
        }
        self.defer_and_limit(&mut state, Step::Gpu(Box::new(work), 0))
    }

    /// Submits a single packet now and says so, unless the stream is held or the channel is busy.
    #[inline(always)]
    pub fn try_now(self: &Arc<Self>, now: impl FnOnce(&mut Channel) -> Submitted) -> Result<bool> {
        self.begin_work()?.try_now(now)
    }

    /// Adds GPU work that borrows from the caller. `now` submits it. If it has to wait, `later` makes a
    /// copy for the backlog, and says how many bytes that keeps.
    #[inline]
    pub fn enqueue_borrowed<Later: FnMut(&mut Channel) -> Submitted + Send + 'static>(
        self: &Arc<Self>,
        now: impl FnOnce(&mut Channel) -> Submitted,
        later: impl FnOnce() -> (Later, u64),
    ) -> Result {
        let mut state = self.begin_work()?;
        if state.try_now(now)? {
            return Ok(());
        }
        let (work, bytes) = later();
        self.defer_and_limit(&mut state, Step::Gpu(Box::new(work), bytes))
    }

    /// Adds a step that the host takes. Later work waits for it.
    pub fn enqueue_host(self: &Arc<Self>, step: HostStep) -> Result {
        let mut state = if step.kind == host_step::Kind::Wait { self.begin()? } else { self.begin_work()? };
        self.defer_and_limit(&mut state, Step::Host(step))
    }

    /// Adds a wait, unless the stream is not held and `is_over` finds nothing left to wait for. If
    /// that finds an error, the step meets it too, and so fails the stream.
    pub fn enqueue_wait(
        self: &Arc<Self>,
        is_over: impl FnOnce() -> Result<bool>,
        step: impl FnOnce() -> HostStep,
    ) -> Result {
        let mut state = self.begin()?;
        let is_over = if state.backlog.is_none() { is_over() } else { Ok(false) };
        if let Ok(true) = is_over {
            state.channel.acquire_from_system();
            return Ok(());
        }
        self.defer_and_limit(&mut state, Step::Host(step())).and(is_over.map(drop))
    }

    /// Makes later work wait for a marker of any stream. If that fails, so does this stream.
    pub fn wait_for(self: &Arc<Self>, marker: &Marker) -> Result {
        let mut state = self.begin()?;
        self.wait_locked(&mut state, marker, OnFailure::Fail)
    }

    /// Makes later work wait until a marker is complete, for work that does not need its results.
    pub fn wait_for_completion(self: &Arc<Self>, marker: &Marker) -> Result {
        if marker.is_complete() {
            return Ok(());
        }
        let mut state = self.begin()?;
        self.wait_locked(&mut state, marker, OnFailure::GoOn)
    }

    /// Makes later work wait for what is in another stream now.
    pub fn follow_stream(self: &Arc<Self>, other: &Arc<Self>) -> Result {
        other.record(false)?.iter().try_for_each(|marker| self.wait_for(marker))
    }

    fn wait_locked(self: &Arc<Self>, state: &mut State, marker: &Marker, on_failure: OnFailure) -> Result {
        if let Some(signal) = marker.submitted_signal()
            && (marker.failure().is_none() || on_failure == OnFailure::GoOn)
            && state.try_now(|channel| channel.wait_for(signal))?
        {
            return Ok(());
        }
        self.defer_and_limit(state, Step::Wait(marker.clone(), on_failure))
    }

    /// An event's record: a marker for the work so far, or `None` if there was never any. That of a
    /// failed stream has failed too.
    #[inline(always)]
    pub fn record(self: &Arc<Self>, timed: bool) -> Result<Option<Marker>> {
        let mut state = self.begin()?;
        if !timed {
            return self.mark_locked(&mut state);
        }
        if state.takes_signals() {
            match state.channel.mark_anew() {
                Err(hsa_backend::Error::Busy(_)) => {}
                signal => return Ok(Some(Marker::submitted(signal?))),
            }
        }
        self.promise_timed_marker(&mut state).map(Some)
    }

    /// A marker for this stream's own work so far, or `None` if there was never any. It never makes
    /// its caller wait, so it suits a query.
    #[inline]
    pub fn marker(self: &Arc<Self>) -> Result<Option<Marker>> {
        self.mark_locked(&mut self.state.lock())
    }

    #[inline(always)]
    fn mark_locked(self: &Arc<Self>, state: &mut State) -> Result<Option<Marker>> {
        if state.takes_signals() {
            match state.channel.mark() {
                Err(hsa_backend::Error::Busy(_)) => {}
                signal => return Ok(signal?.map(Marker::submitted)),
            }
        }
        self.promise_marker(state).map(Some)
    }

    /// At most one of these follows each other step, so they need no limit of their own.
    #[cold]
    fn promise_marker(self: &Arc<Self>, state: &mut State) -> Result<Marker> {
        let is_current =
            |last: &&Marker| last.failure().map(Arc::as_ptr) == state.failure.as_ref().map(Arc::as_ptr);
        if let Some(last) =
            state.backlog.as_ref().and_then(|backlog| backlog.last_marker()).filter(is_current)
        {
            return Ok(last.clone());
        }
        let marker = self.new_promise(state)?;
        self.defer(state, Step::Mark { marker: marker.clone(), timed: false })?;
        Ok(marker)
    }

    #[cold]
    fn promise_timed_marker(self: &Arc<Self>, state: &mut State) -> Result<Marker> {
        let marker = self.new_promise(state)?;
        self.defer_and_limit(state, Step::Mark { marker: marker.clone(), timed: true })?;
        Ok(marker)
    }

    fn new_promise(self: &Arc<Self>, state: &State) -> Result<Marker> {
        let marker = Marker::promised(self, state.cause() == Some(Cause::Host))?;
        if let Some(failure) = &state.failure {
            marker.fail(failure);
        }
        Ok(marker)
    }

    /// Whether it waits for something that the caller itself may have to bring about.
    pub fn is_held(&self) -> bool {
        self.state.lock().cause() == Some(Cause::Host)
    }

    /// Whether it holds work back without making the callers wait.
    pub fn has_backlog(&self) -> bool {
        self.state.lock().cause().is_some_and(|cause| cause != Cause::FullQueue)
    }

    /// Waits for the work so far, and for what the null stream's rules put before new work.
    pub fn drain(self: &Arc<Self>) -> Result {
        let marker = self.record(false)?;
        self.wait_on_host(marker)
    }

    /// Waits for the work so far. For the null stream that includes the blocking streams'.
    #[inline]
    pub fn synchronize(self: &Arc<Self>) -> Result {
        let others =
            if self.role == Role::Null { self.siblings.synchronize_roles(&[Role::Blocking]) } else { Ok(()) };
        if others.as_ref().is_err_and(|error| error.status() == Status::LaunchTimeOut) {
            return others;
        }
        let Some(marker) = self.marker()? else { return others };
        let own =
            marker.wait(self.system(), self).inspect_err(|_| marker.report_failure(Report::BySynchronize));
        others.and(own)
    }

    /// Whether [`synchronize`](Self::synchronize) would return at once.
    pub fn query(self: &Arc<Self>) -> Result<bool> {
        let others_are_done = self.role != Role::Null || self.siblings.query_blocking()?;
        let Some(marker) = self.marker()? else { return Ok(others_are_done) };
        let is_done = marker.query().inspect_err(|_| marker.report_failure(Report::InPassing))?;
        Ok(is_done && others_are_done)
    }

    /// Waits for one of this stream's markers.
    #[inline]
    pub fn wait_on_host(&self, marker: Option<Marker>) -> Result {
        let Some(marker) = marker else { return Ok(()) };
        marker.wait(self.system(), self).inspect_err(|_| marker.report_failure(Report::InPassing))
    }

    /// Notes that a blocking call is returning the stream's failure, if it has one, to this thread.
    #[cold]
    pub fn report_failure(&self) {
        if let Some(failure) = &self.state.lock().failure {
            failure.report(Report::InPassing);
        }
    }

    /// Lets it take work again, without anyone having been told of its failure.
    pub fn forget_failure(&self) {
        self.state.lock().failure = None;
    }
}

impl State {
    /// Submits work and says so, unless the stream is held or the channel is busy.
    #[inline(always)]
    fn try_now(&mut self, work: impl FnOnce(&mut Channel) -> Submitted) -> Result<bool> {
        if self.backlog.is_some() {
            return Ok(false);
        }
        match work(&mut self.channel) {
            Ok(()) => Ok(true),
            Err(error) => self.not_submitted(error),
        }
    }

    #[cold]
    fn not_submitted(&mut self, error: hsa_backend::Error) -> Result<bool> {
        if let hsa_backend::Error::Busy(_) = error {
            return Ok(false);
        }
        self.channel.abandon_call();
        Err(error.into())
    }

    /// Whether a signal in the channel would stand for all of the stream's work.
    #[inline(always)]
    fn takes_signals(&self) -> bool {
        self.backlog.is_none() && self.failure.is_none()
    }

    fn cause(&self) -> Option<Cause> {
        self.backlog.as_ref().map(|backlog| backlog.cause)
    }

    fn is_idle(&self) -> bool {
        self.backlog.is_none() && self.channel.is_idle()
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.handle {
            handle if handle.is_null() => write!(f, "the null stream")?,
            handle if handle == Self::PER_THREAD => write!(f, "a per-thread stream")?,
            handle if handle == Self::LEGACY => write!(f, "a branch of a graph")?,
            handle => write!(f, "stream {handle}")?,
        }
        write!(f, " on GPU {}", self.device_index())
    }
}

//! Streams.
//!
//! Work normally goes straight to the stream's channel, on the caller's thread. A step that needs the
//! host, such as a host function or a wait for another process, *holds* the stream instead: that step
//! and everything after it go on a backlog, which a worker thread runs in order. So nothing that a GPU
//! could not finish by itself ever sits in a hardware queue, and the caller never blocks.

mod backlog;
mod history;
mod marker;
mod ordering;
mod workers;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use hsa_backend::{Channel, Gpu, Priority, QueueClass, System};
use parking_lot::{Mutex, MutexGuard};

pub use backlog::{HostFunction, HostStep};
pub use history::Moment;
pub use marker::Marker;
pub use ordering::DeviceStreams;

use self::backlog::{Hold, Step};
use self::history::History;
use self::ordering::Standing;
use crate::Status;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::handles::{Handle, Table, Tag};

pub static STREAMS: Table<Stream> = Table::new(Tag::Stream, "stream", Status::ContextIsDestroyed);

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
}

struct State {
    channel: Channel,
    backlog: VecDeque<Step>,
    /// `Some` while a worker runs the backlog.
    hold: Option<Hold>,
    /// Why the backlog was dropped, until a call has reported it.
    failure: Option<Error>,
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
        let channel = Channel::new(gpu, class.clone());
        let id = channel.id();
        let state = State {
            channel,
            backlog: VecDeque::new(),
            hold: None,
            failure: None,
            standing: Standing::default(),
        };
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

    /// Locks the stream for new work, after whatever the null stream's rules put before it.
    #[inline(always)]
    fn begin(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if self.siblings.is_in_order(self.role, &state.standing) && state.failure.is_none() {
            return Ok(state);
        }
        self.siblings.put_in_order(self, state)
    }

    /// Adds GPU work.
    #[inline]
    pub fn enqueue(self: &Arc<Self>, work: impl FnOnce(&mut Channel) -> Result + Send + 'static) -> Result {
        let mut state = self.begin()?;
        match state.hold {
            None => work(&mut state.channel),
            Some(_) => self.defer(&mut state, Step::Gpu(Box::new(work))),
        }
    }

    /// Runs GPU work now and says so, unless the stream is held or `now` declines with `None`.
    #[inline(always)]
    pub fn try_now(self: &Arc<Self>, now: impl FnOnce(&mut Channel) -> Option<Result>) -> Result<bool> {
        let mut state = self.begin()?;
        if state.hold.is_some() { Ok(false) } else { Ok(now(&mut state.channel).transpose()?.is_some()) }
    }

    /// Adds GPU work that borrows from the caller. `now` runs it, or declines with `None` if that
    /// would block. `later` makes a copy for the backlog, and says whether that may block too.
    #[inline]
    pub fn enqueue_borrowed<Later: FnOnce(&mut Channel) -> Result + Send + 'static>(
        self: &Arc<Self>,
        now: impl FnOnce(&mut Channel) -> Option<Result>,
        later: impl FnOnce() -> (Later, bool),
    ) -> Result {
        let mut state = self.begin()?;
        if state.hold.is_none()
            && let Some(outcome) = now(&mut state.channel)
        {
            return outcome;
        }
        let (work, may_block) = later();
        self.defer(
            &mut state,
            if may_block { Step::Blocking(Box::new(work)) } else { Step::Gpu(Box::new(work)) },
        )
    }

    /// Adds a step that a worker thread runs. Later work waits for it.
    pub fn enqueue_host(self: &Arc<Self>, step: HostStep) -> Result {
        let mut state = self.begin()?;
        self.defer(&mut state, Step::Host(step))
    }

    /// The same, unless the stream is not held and `is_over` finds that nothing is left to wait for.
    pub fn enqueue_wait(
        self: &Arc<Self>,
        is_over: impl FnOnce() -> Result<bool>,
        step: impl FnOnce() -> HostStep,
    ) -> Result {
        let mut state = self.begin()?;
        if state.hold.is_none() && is_over()? {
            state.channel.acquire_from_system();
            return Ok(());
        }
        self.defer(&mut state, Step::Host(step()))
    }

    /// Makes later work wait for a marker of any stream.
    pub fn wait_for(self: &Arc<Self>, marker: &Marker) -> Result {
        let mut state = self.begin()?;
        self.wait_locked(&mut state, marker)
    }

    /// Makes later work wait for what is in another stream now.
    pub fn follow_stream(self: &Arc<Self>, other: &Arc<Self>) -> Result {
        other.record(false)?.iter().try_for_each(|marker| self.wait_for(marker))
    }

    fn wait_locked(self: &Arc<Self>, state: &mut State, marker: &Marker) -> Result {
        match (marker.submitted_signal(), &state.hold) {
            (Some(signal), None) => Ok(state.channel.wait_for(signal)?),
            _ => self.defer(state, Step::Wait(marker.clone())),
        }
    }

    /// An event's record: a marker for the work so far, or `None` if there was never any.
    #[inline(always)]
    pub fn record(self: &Arc<Self>, timed: bool) -> Result<Option<Marker>> {
        let mut state = self.begin()?;
        self.mark_locked(&mut state, timed)
    }

    /// A marker for this stream's own work so far, or `None` if there was never any.
    #[inline]
    pub fn marker(self: &Arc<Self>) -> Result<Option<Marker>> {
        let mut state = self.state.lock();
        match state.failure.take() {
            Some(failure) => Err(failure),
            None => self.mark_locked(&mut state, false),
        }
    }

    #[inline(always)]
    fn mark_locked(self: &Arc<Self>, state: &mut State, timed: bool) -> Result<Option<Marker>> {
        if state.hold.is_some() {
            return self.promise_marker(state, timed).map(Some);
        }
        let signal = if timed { Some(state.channel.mark_anew()?) } else { state.channel.mark()? };
        Ok(signal.map(Marker::submitted))
    }

    /// Whether the work so far is known to be done, without submitting anything.
    pub fn is_idle(&self) -> bool {
        self.state.lock().is_idle()
    }

    /// Whether a worker holds the stream's work back.
    pub fn is_held(&self) -> bool {
        self.state.lock().hold.as_ref().is_some_and(|hold| !hold.is_ending())
    }

    /// Waits for the work so far, and for what the null stream's rules put before new work.
    pub fn drain(self: &Arc<Self>) -> Result {
        let marker = self.record(false)?;
        self.wait_on_host(marker)
    }

    /// Waits for the work so far. For the null stream that includes the blocking streams'.
    #[inline]
    pub fn synchronize(self: &Arc<Self>) -> Result {
        if self.role == Role::Null {
            self.siblings
                .blocking_streams()
                .iter()
                .try_for_each(|stream| stream.wait_on_host(stream.marker()?))?;
        }
        self.wait_on_host(self.marker()?)
    }

    /// Whether [`synchronize`](Self::synchronize) would return at once.
    pub fn query(self: &Arc<Self>) -> Result<bool> {
        let mut done = true;
        let others = if self.role == Role::Null { self.siblings.blocking_streams() } else { Vec::new() };
        for stream in others.iter().chain([self]) {
            done &= stream
                .marker()?
                .map_or(Ok(true), |marker| marker.query().inspect_err(|_| stream.forget_failure()))?;
        }
        Ok(done)
    }

    /// Waits for one of this stream's markers.
    #[inline]
    pub fn wait_on_host(&self, marker: Option<Marker>) -> Result {
        marker
            .map_or(Ok(()), |marker| marker.wait(self.system(), self).inspect_err(|_| self.forget_failure()))
    }

    fn forget_failure(&self) {
        self.state.lock().failure = None;
    }
}

impl State {
    fn is_idle(&self) -> bool {
        self.hold.as_ref().is_none_or(Hold::is_ending) && self.channel.is_idle()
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

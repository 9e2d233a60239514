//! The steps that a held stream has yet to take, and the limit on them.

use std::collections::VecDeque;
use std::sync::Arc;

use hsa_backend::{Busy, BusyCause, Channel};

use super::Marker;
use super::failure::Failure;
use super::host_step::{HostStep, Kind};

/// Once a backlog has this many steps or bytes, a call that adds to it waits until half are gone.
const MOST_STEPS: usize = 1 << 16;
const MOST_BYTES: u64 = 256 << 20;

/// It is called again after the channel has answered that it is busy.
pub(super) type GpuWork = Box<dyn FnMut(&mut Channel) -> hsa_backend::Result<()> + Send>;

pub(super) enum Step {
    /// With the bytes that it keeps.
    Gpu(GpuWork, u64),
    Wait(Marker, OnFailure),
    Mark {
        marker: Marker,
        timed: bool,
    },
    Host(HostStep),
}

/// What a stream does if a marker that it waits for has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnFailure {
    Fail,
    /// It fails too, and the two count as one failure. For the null stream's implicit waits.
    Inherit,
    /// It only waits until the marker is complete.
    GoOn,
}

impl Step {
    fn bytes(&self) -> u64 {
        match self {
            Self::Gpu(_, bytes) => *bytes,
            Self::Host(step) => step.bytes,
            Self::Wait(..) | Self::Mark { .. } => 0,
        }
    }

    fn needs_earlier_results(&self) -> bool {
        match self {
            Self::Gpu(..) => true,
            Self::Host(step) => step.kind == Kind::Task,
            Self::Wait(..) | Self::Mark { .. } => false,
        }
    }

    fn cause(&self) -> Cause {
        match self {
            Self::Host(_) => Cause::Host,
            Self::Wait(marker, _) if marker.needs_host() => Cause::Host,
            Self::Wait(marker, _) if marker.submitted_signal().is_none() => Cause::Gpu,
            Self::Wait(..) | Self::Gpu(..) | Self::Mark { .. } => Cause::FullQueue,
        }
    }
}

/// Why a stream is held. Of several causes, the last in this list counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// Its queue is full. A call that adds work waits until that work is in the queue.
    #[default]
    FullQueue,
    /// It waits for other GPU work, to get a queue or scratch.
    Gpu,
    /// It waits for something that the caller itself may have to bring about.
    Host,
}

/// What the first step is waiting for.
#[derive(Clone)]
pub(super) enum Blocker {
    Channel(Box<Busy>),
    Marker(Marker),
    /// A worker or a poller has the step, and will end it.
    Host(String),
}

pub(super) struct Entry {
    pub step: Step,
    /// Its number among all the steps that the stream has held back.
    pub serial: u64,
    /// The failure that came before it, if any did.
    pub failure: Option<Arc<Failure>>,
}

#[derive(Default)]
pub(super) struct Backlog {
    entries: VecDeque<Entry>,
    bytes: u64,
    pub cause: Cause,
    pub blocker: Option<Blocker>,
}

impl Backlog {
    pub fn push(&mut self, entry: Entry) {
        self.bytes += entry.step.bytes();
        self.cause = self.cause.max(entry.step.cause());
        self.entries.push_back(entry);
    }

    pub fn first(&self) -> Option<&Entry> {
        self.entries.front()
    }

    pub fn first_mut(&mut self) -> Option<&mut Entry> {
        self.entries.front_mut()
    }

    pub fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        self.bytes -= entry.step.bytes();
        Some(entry)
    }

    /// The last step, if it is a marker.
    pub fn last_marker(&self) -> Option<&Marker> {
        match &self.entries.back()?.step {
            Step::Mark { marker, .. } => Some(marker),
            _ => None,
        }
    }

    pub fn block_on(&mut self, blocker: Blocker) {
        if matches!(&blocker, Blocker::Channel(busy) if busy.cause != BusyCause::QueueFull) {
            self.cause = self.cause.max(Cause::Gpu);
        }
        self.blocker = Some(blocker);
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MOST_STEPS || self.bytes >= MOST_BYTES
    }

    pub fn is_half_empty(&self) -> bool {
        self.entries.len() <= MOST_STEPS / 2 && self.bytes <= MOST_BYTES / 2
    }

    /// Fails the markers, and drops the steps that would run on missing data. The other steps stay
    /// in their order, so that a marker is still complete only after all that came before it.
    pub fn fail(&mut self, failure: &Arc<Failure>) {
        self.entries.retain(|entry| !entry.step.needs_earlier_results());
        self.bytes = self.entries.iter().map(|entry| entry.step.bytes()).sum();
        for entry in &mut self.entries {
            if let Step::Mark { marker, .. } = &entry.step {
                marker.fail(failure);
            }
            entry.failure.get_or_insert_with(|| failure.clone());
        }
    }
}

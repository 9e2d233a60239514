//! The steps that a held timeline has yet to take, and the limit on them.

use std::collections::VecDeque;
use std::sync::Arc;

use hsa_backend::{Busy, BusyCause};

use super::failure::Failure;
use super::marker::{Behind, Marker};
use super::step::{Entry, MarkKind, Step};

/// Once a backlog has this many steps or bytes, a call that adds to it waits until half are gone.
const MAX_STEPS: usize = 1 << 16;
const MAX_BYTES: u64 = 256 << 20;

/// Why a timeline is held. If there are several causes, the last in this list counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// Its queue is full. A call that adds work waits until that work is in the queue.
    #[default]
    FullQueue,
    /// It waits for other GPU work, to get a queue or scratch memory.
    Gpu,
    /// It waits for something that the caller itself may have to bring about, so the caller must
    /// not wait.
    Host,
}

impl Cause {
    fn of(step: &Step) -> Self {
        match step {
            Step::Host(_) => Self::Host,
            Step::Wait(marker, _) => match marker.behind() {
                Some(Behind::HostStep) => Self::Host,
                Some(Behind::GpuWork) => Self::Gpu,
                None => Self::FullQueue,
            },
            Step::Gpu { .. } | Step::Mark { .. } => Self::FullQueue,
        }
    }
}

/// What the first step is waiting for.
#[derive(Clone)]
pub(super) enum Blocker {
    Channel(Box<Busy>),
    Marker(Marker),
    /// A worker or a poller has the step that this phrase describes, and will end it.
    Host(String),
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
        self.bytes += entry.step.bytes_kept();
        self.cause = self.cause.max(Cause::of(&entry.step));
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
        self.bytes -= entry.step.bytes_kept();
        Some(entry)
    }

    /// The last step, if it is a marker that a thread can sleep on.
    pub fn last_marker(&self) -> Option<&Marker> {
        match &self.entries.back()?.step {
            Step::Mark {
                marker,
                kind: MarkKind::Plain | MarkKind::Timed,
            } => Some(marker),
            _ => None,
        }
    }

    pub fn block_on(&mut self, blocker: Blocker) {
        if let Blocker::Channel(busy) = &blocker
            && busy.cause != BusyCause::QueueFull
        {
            self.cause = self.cause.max(Cause::Gpu);
        }
        self.blocker = Some(blocker);
    }

    /// Whether a worker or a poller has the first step.
    pub fn is_in_host_step(&self) -> bool {
        matches!(self.blocker, Some(Blocker::Host(_)))
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MAX_STEPS || self.bytes >= MAX_BYTES
    }

    pub fn is_half_empty(&self) -> bool {
        self.entries.len() <= MAX_STEPS / 2 && self.bytes <= MAX_BYTES / 2
    }

    /// Fails the markers, and drops the steps that would run on missing data. The other steps stay
    /// in their order, so that a marker is still complete only after all that came before it.
    pub fn fail(&mut self, failure: &Arc<Failure>) {
        self.entries
            .retain(|entry| !entry.step.needs_earlier_results());
        self.bytes = self
            .entries
            .iter()
            .map(|entry| entry.step.bytes_kept())
            .sum();
        for entry in &mut self.entries {
            if let Step::Mark { marker, .. } = &entry.step {
                marker.fail(failure);
            }
            entry.failure.get_or_insert_with(|| failure.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::host_step::HostStep;
    use super::*;
    use crate::error::error;

    fn gpu_work(bytes_kept: u64) -> Step {
        Step::Gpu {
            submit: Box::new(|_| Ok(())),
            bytes_kept,
        }
    }

    fn backlog_of(steps: impl IntoIterator<Item = Step>) -> Backlog {
        let mut backlog = Backlog::default();
        for (serial, step) in (0..).zip(steps) {
            backlog.push(Entry {
                step,
                serial,
                failure: None,
            });
        }
        backlog
    }

    #[test]
    fn a_full_backlog_has_room_again_only_when_half_of_it_is_gone() {
        for (steps, bytes_each) in [(MAX_STEPS, 0), (8, MAX_BYTES / 8)] {
            assert!(!backlog_of((1..steps).map(|_| gpu_work(bytes_each))).is_full());
            let mut backlog = backlog_of((0..steps).map(|_| gpu_work(bytes_each)));
            assert!(backlog.is_full());
            for _ in 0..steps / 2 {
                assert!(!backlog.is_half_empty());
                backlog.pop();
            }
            assert!(backlog.is_half_empty());
        }
    }

    #[test]
    fn a_host_step_anywhere_on_it_stays_its_cause() {
        assert_eq!(backlog_of([gpu_work(0)]).cause, Cause::FullQueue);
        let task = Step::Host(HostStep::task("a task", || Ok(())));
        assert_eq!(
            backlog_of([gpu_work(0), task, gpu_work(0)]).cause,
            Cause::Host
        );
    }

    #[test]
    fn a_failure_drops_work_and_tasks_with_their_bytes_and_keeps_callbacks() {
        let task = Step::Host(HostStep::task("a task", || Ok(())).keeping(MAX_BYTES));
        let callback = Step::Host(HostStep::callback("a callback", |_| Ok(())));
        let mut backlog = backlog_of([gpu_work(MAX_BYTES), task, callback, gpu_work(0)]);
        backlog.fail(&Arc::new(Failure::new(error!(WorkFailed, "the peer died"))));
        assert!(backlog.is_half_empty());
        let left = backlog.pop().unwrap();
        assert_eq!(left.serial, 2);
        assert_eq!(
            left.earlier_outcome().unwrap_err().to_string(),
            "the peer died"
        );
        assert!(backlog.pop().is_none());
    }
}

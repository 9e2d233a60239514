//! Short actions that follow GPU work without holding its timeline: telling another process,
//! signalling a semaphore, freeing what the work used, printing what it wrote.
//!
//! A thread runs them as their markers complete. Synchronising calls run them too, so that their
//! effects are there when such a call returns. No action runs the application's code.

use std::collections::{HashMap, VecDeque};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use hsa_backend::{Stall, System, thread};
use parking_lot::{Mutex, MutexGuard};

use super::marker::Marker;
use super::timeline::Timeline;
use super::watcher::Watcher;
use crate::call;
use crate::error::Result;

/// Past this many for one timeline, a call that adds another waits until half of them have run.
const MAX_ACTIONS: usize = 1 << 16;

struct Action {
    /// `None` if the timeline had never had work.
    marker: Option<Marker>,
    /// It gets the error if work before the marker was dropped, or if a GPU has failed.
    run: Box<dyn FnOnce(Result) + Send>,
}

fn is_complete(marker: Option<&Marker>) -> bool {
    marker.is_none_or(Marker::is_complete)
}

/// The actions that wait for markers, and the thread that runs them.
pub struct Completions {
    system: &'static System,
    /// Each timeline's actions, by its id. No list is empty. A timeline's markers complete in
    /// order, so only that of its first action is watched.
    pending: Mutex<HashMap<u64, VecDeque<Action>>>,
    /// Its items are the ids of timelines.
    watcher: Watcher<u64>,
    /// How many actions have not finished running. A thread that reads 0 sees the effects of all
    /// earlier ones.
    count: AtomicUsize,
    /// Held while actions run, which keeps them in order. It is taken before `pending`.
    running: Mutex<()>,
}

impl Completions {
    /// The thread starts with the first action that has to wait.
    pub fn new(thread_name: &'static str, system: &'static System) -> Self {
        Self {
            system,
            pending: Mutex::default(),
            watcher: Watcher::new(thread_name, system),
            count: AtomicUsize::new(0),
            running: Mutex::new(()),
        }
    }

    fn is_empty(&self) -> bool {
        self.count.load(Acquire) == 0
    }

    /// Runs the actions whose markers are complete.
    pub fn run_ready(&'static self) {
        if !self.is_empty() {
            self.run(self.running.lock());
        }
    }

    /// Like [`run_ready`](Self::run_ready), but it returns false if another thread runs actions for
    /// all of `limit`.
    pub fn try_run_ready(&'static self, limit: Duration) -> bool {
        if self.is_empty() {
            return true;
        }
        let Some(running) = self.running.try_lock_for(limit) else {
            return false;
        };
        self.run(running);
        true
    }

    /// Like [`run_ready`](Self::run_ready), for actions that may block. A stall notice says that it
    /// waits for `what`.
    pub fn run_ready_or_wait(&'static self, what: &str) {
        if !self.is_empty() {
            let stall = || Stall {
                what: what.into(),
                progress: self.count.load(Acquire) as u64,
            };
            // The GPU work is done, so a wait that gives up is no failure of the call.
            let _: Result = self
                .system
                .wait_outside(&stall, |limit| Ok(self.try_run_ready(limit)));
        }
    }

    fn run(&'static self, _running: MutexGuard<'_, ()>) {
        for timeline_id in self.watcher.take_due() {
            let health: Result = self.system.check().map_err(Into::into);
            for Action { marker, run } in self.take_due_actions(timeline_id, &health) {
                let outcome = match marker.map_or(Ok(true), |marker| marker.query()) {
                    Ok(true) => Ok(()),
                    Ok(false) => health.clone(),
                    Err(error) => Err(error),
                };
                thread::survive(|| run(outcome));
                self.count.fetch_sub(1, Release);
            }
        }
    }

    fn take_due_actions(&'static self, timeline_id: u64, health: &Result) -> Vec<Action> {
        let mut pending = self.pending.lock();
        let Some(actions) = pending.get_mut(&timeline_id) else {
            return Vec::new();
        };
        // After a GPU's failure no marker will complete, so all actions are due.
        let is_due = |action: &&Action| health.is_err() || is_complete(action.marker.as_ref());
        let count = actions.iter().take_while(is_due).count();
        let due = actions.drain(..count).collect();
        match actions.front() {
            Some(next) => self
                .watcher
                .watch_marker(timeline_id, timeline_id, next.marker.as_ref()),
            None => drop(pending.remove(&timeline_id)),
        }
        due
    }

    /// Runs `action` once a marker of `timeline` is complete, and after the timeline's earlier
    /// actions.
    ///
    /// The action must not call back into this. If this call fails, the action is dropped without
    /// running.
    pub fn after(
        &'static self,
        timeline: &Arc<Timeline>,
        marker: Option<Marker>,
        action: impl FnOnce(Result) + Send + 'static,
    ) -> Result {
        let is_due = is_complete(marker.as_ref());
        if is_due && self.is_empty() {
            action(marker.map_or(Ok(()), |marker| marker.query().map(drop)));
            return Ok(());
        }
        self.watcher.start(|| self.run(self.running.lock()))?;
        self.push(
            timeline,
            Action {
                marker,
                run: Box::new(action),
            },
        );
        // If another thread is running actions, this one is left to the completion thread.
        if is_due {
            self.try_run_ready(Duration::ZERO);
        }
        Ok(())
    }

    fn push(&'static self, timeline: &Arc<Timeline>, action: Action) {
        let id = timeline.id();
        let mut pending = self.pending.lock();
        self.count.fetch_add(1, Release);
        let actions = pending.entry(id).or_default();
        if actions.is_empty() {
            self.watcher.watch_marker(id, id, action.marker.as_ref());
        }
        actions.push_back(action);
        if actions.len() > MAX_ACTIONS {
            let halfway = actions[MAX_ACTIONS / 2].marker.clone();
            let timeline = timeline.clone();
            call::wait_at_end(move || {
                if let Some(marker) = halfway {
                    marker.wait_until_complete(self.system, &timeline)?;
                }
                self.run_ready_or_wait("earlier work to be retired");
                Ok(())
            });
        }
    }

    /// Drops `resource` once a marker of `timeline` is complete.
    ///
    /// The resource is leaked if this call fails, or if a GPU fails first. A trap stops only one
    /// wave, and the others may still use it.
    pub fn keep_until<T: Send + 'static>(
        &'static self,
        timeline: &Arc<Timeline>,
        marker: Marker,
        resource: T,
    ) -> Result {
        let resource = ManuallyDrop::new(resource);
        self.after(timeline, Some(marker.clone()), move |_| {
            if marker.is_complete() {
                drop(ManuallyDrop::into_inner(resource));
            }
        })
    }
}

#[cfg(test)]
mod tests;

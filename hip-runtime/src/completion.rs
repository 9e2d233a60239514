//! Short actions that follow GPU work without holding its stream: telling another process, signalling
//! a semaphore, freeing what the work used, printing what it wrote.
//!
//! A thread runs them as their markers complete. Synchronising calls run them too, so that their
//! effects are there when such a call returns. No action runs the application's code. Those that write
//! to a file may block, so they are kept apart from the rest, with a thread of their own.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use hsa_backend::{Stall, System, thread};
use parking_lot::{Mutex, MutexGuard};

use crate::device::Device;
use crate::epilogue;
use crate::error::Result;
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream, Watcher};

/// Past this many for one stream, a call that adds another waits until half of them have run.
const MOST_ACTIONS: usize = 1 << 16;

/// It gets the error if work before its marker was dropped, or if a GPU has failed.
type Action = Box<dyn FnOnce(Result) + Send>;

/// One stream's actions. Its markers complete in order, so only the first needs watching.
type Actions = VecDeque<(Option<Marker>, Action)>;

pub struct Completions {
    thread_name: &'static str,
    system: &'static System,
    /// By the stream's id. None is empty.
    pending: Mutex<HashMap<u64, Actions>>,
    watcher: &'static Watcher,
    /// Actions that have not finished running.
    count: AtomicUsize,
    /// Held while actions run, which keeps them in order.
    running: Mutex<()>,
}

fn is_due(marker: &Option<Marker>) -> bool {
    marker.as_ref().is_none_or(Marker::is_complete)
}

impl Completions {
    pub fn new(thread_name: &'static str, system: &'static System) -> Self {
        Self {
            thread_name,
            system,
            pending: Mutex::default(),
            watcher: Box::leak(Box::default()),
            count: AtomicUsize::new(0),
            running: Mutex::new(()),
        }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.count.load(Acquire) == 0
    }

    /// Runs the actions whose markers are complete.
    #[inline]
    pub fn run_ready(&self) {
        if !self.is_empty() {
            self.run(self.running.lock());
        }
    }

    /// Like [`run_ready`](Self::run_ready), but gives up if other actions go on running for `limit`.
    pub fn try_run_ready(&self, limit: Duration) -> bool {
        self.is_empty() || self.running.try_lock_for(limit).map(|running| self.run(running)).is_some()
    }

    /// Like [`run_ready`](Self::run_ready), for actions that may block: it says what it waits for.
    #[inline]
    pub fn run_ready_watched(&self, what: &str) {
        if !self.is_empty() {
            let stall = || Stall { what: what.into(), progress: self.count.load(Acquire) as u64 };
            // The GPU work is done, so a wait that gives up is no failure of the call.
            let _: Result = self.system.wait_outside(&stall, |limit| Ok(self.try_run_ready(limit)));
        }
    }

    fn run(&self, _running: MutexGuard<'_, ()>) {
        for stream in self.watcher.take_due() {
            let health = self.system.check().map_err(Into::into);
            for (marker, action) in self.take_due(&stream, health.is_err()) {
                let outcome = match marker.map_or(Ok(true), |marker| marker.query()) {
                    Ok(true) => Ok(()),
                    Ok(false) => health.clone(),
                    Err(error) => Err(error),
                };
                thread::survive(|| action(outcome));
                self.count.fetch_sub(1, Release);
            }
        }
    }

    /// After a GPU's failure no marker will complete, so all actions are due.
    fn take_due(&self, stream: &Arc<Stream>, gpu_has_failed: bool) -> Vec<(Option<Marker>, Action)> {
        let mut pending = self.pending.lock();
        let Some(actions) = pending.get_mut(&stream.id) else { return Vec::new() };
        let count = actions.iter().take_while(|(marker, _)| gpu_has_failed || is_due(marker)).count();
        let due = actions.drain(..count).collect();
        match actions.front() {
            Some((marker, _)) => self.watch(stream, marker),
            None => drop(pending.remove(&stream.id)),
        }
        due
    }

    fn watch(&self, stream: &Arc<Stream>, marker: &Option<Marker>) {
        match marker {
            Some(marker) => marker.watch_completion(self.watcher, stream),
            None => {
                self.watcher.watch(stream, &[]);
                self.watcher.make_due(stream.id);
            }
        }
    }

    /// Runs `action` once a marker of `stream` is complete, after the stream's earlier actions. It
    /// must not call back into this. On an error it is dropped unrun.
    pub fn after(
        &'static self,
        stream: &Arc<Stream>,
        marker: Option<Marker>,
        action: impl FnOnce(Result) + Send + 'static,
    ) -> Result {
        if self.is_empty() && is_due(&marker) {
            action(marker.map_or(Ok(()), |marker| marker.query().map(drop)));
            return Ok(());
        }
        self.watcher.start(self.thread_name, self.system, || self.run(self.running.lock()))?;
        let was_due = is_due(&marker);
        let mut pending = self.pending.lock();
        self.count.fetch_add(1, Release);
        let actions = pending.entry(stream.id).or_default();
        if actions.is_empty() {
            self.watch(stream, &marker);
        }
        actions.push_back((marker, Box::new(action)));
        if actions.len() > MOST_ACTIONS {
            let halfway = actions[MOST_ACTIONS / 2].0.clone();
            let stream = stream.clone();
            epilogue::add(move || {
                halfway.iter().try_for_each(|marker| marker.wait_until_complete(self.system, &stream))?;
                self.run_ready_watched("earlier work to be retired");
                Ok(())
            });
        }
        drop(pending);
        // If another thread is running actions, this one is left to our own thread.
        if was_due {
            self.try_run_ready(Duration::ZERO);
        }
        Ok(())
    }
}

impl Runtime {
    /// Runs a quick action once a marker of `stream` is complete. See [`Completions::after`].
    pub fn after(
        &'static self,
        stream: &Arc<Stream>,
        marker: Option<Marker>,
        action: impl FnOnce(Result) + Send + 'static,
    ) -> Result {
        self.completions.after(stream, marker, action)
    }

    /// Drops `resource` once a marker of `stream` is complete. It is never dropped if that cannot be
    /// watched, or if a GPU fails first: a trap stops only one wave, and others may still use it.
    pub fn keep_until<T: Send + Sync + 'static>(
        &'static self,
        stream: &Arc<Stream>,
        marker: Option<Marker>,
        resource: T,
    ) -> Result {
        let kept = std::mem::ManuallyDrop::new(resource);
        self.after(stream, marker.clone(), move |_| {
            if is_due(&marker) {
                drop(std::mem::ManuallyDrop::into_inner(kept));
            }
        })
    }

    /// Drops `resource` once the work that is now on `devices` is done, without waiting for that.
    pub fn retire<'a, T: Send + Sync + 'static>(
        &'static self,
        devices: impl IntoIterator<Item = &'a Device>,
        resource: T,
    ) {
        let resource = Arc::new(resource);
        let keep_for = |device: &Device| {
            let mut markers = device.streams.markers()?.into_iter();
            markers.try_for_each(|(stream, marker)| self.keep_until(&stream, Some(marker), resource.clone()))
        };
        if let Err(error) = devices.into_iter().try_for_each(keep_for) {
            log::info!("keeping memory that a GPU may still use: {error}");
            std::mem::forget(resource);
        }
    }
}

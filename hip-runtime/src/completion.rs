//! Short actions that follow GPU work without holding its stream: telling another process, signalling
//! a semaphore, freeing what the work used.
//!
//! A thread runs them as their markers complete. Synchronising calls run them too, so that their
//! effects are there when such a call returns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use hsa_backend::Stall;
use parking_lot::{Condvar, Mutex};

use crate::device::Device;
use crate::error::{Error, Result};
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream};

type Action = Box<dyn FnOnce(Result) + Send>;

/// One stream's actions. Its markers complete in order, so only the first needs watching.
struct Lane {
    stream: Arc<Stream>,
    actions: VecDeque<(Option<Marker>, Action)>,
}

#[derive(Default)]
struct Pending {
    lanes: Vec<Lane>,
    has_thread: bool,
}

#[derive(Default)]
pub struct Completions {
    pending: Mutex<Pending>,
    added: Condvar,
    /// Actions that have not finished running.
    count: AtomicUsize,
    /// Held while actions run, which keeps them in order.
    running: Mutex<()>,
}

fn is_due(marker: &Option<Marker>) -> bool {
    marker.as_ref().is_none_or(Marker::is_complete)
}

impl Completions {
    /// Runs the actions whose markers are complete.
    #[inline]
    pub fn run_ready(&self) {
        if self.count.load(Acquire) != 0 {
            self.run(None);
        }
    }

    /// With a `failure` no marker will complete, and every action gets that.
    fn run(&self, failure: Option<&Error>) {
        let _running = self.running.lock();
        let mut due = Vec::new();
        self.pending.lock().lanes.retain_mut(|lane| {
            let count =
                lane.actions.iter().take_while(|(marker, _)| failure.is_some() || is_due(marker)).count();
            due.extend(lane.actions.drain(..count));
            !lane.actions.is_empty()
        });
        let count = due.len();
        for (marker, action) in due {
            action(match (marker.map_or(Ok(true), |marker| marker.query()), failure) {
                (Ok(false), Some(failure)) => Err(failure.clone()),
                (outcome, _) => outcome.map(drop),
            });
        }
        self.count.fetch_sub(count, Release);
    }

    fn serve(&self, runtime: &Runtime) {
        loop {
            self.added.wait_while(&mut self.pending.lock(), |pending| pending.lanes.is_empty());
            let has_work = || {
                let lanes = &self.pending.lock().lanes;
                lanes.is_empty() || lanes.iter().any(|lane| is_due(&lane.actions[0].0))
            };
            match runtime.system.wait(has_work, &|| Stall { what: String::new(), progress: 0 }) {
                Ok(()) => self.run(None),
                Err(failure @ hsa_backend::Error::Gpu(_)) => self.run(Some(&failure.into())),
                Err(passing) => {
                    log::warn!("{passing}");
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        }
    }
}

impl Runtime {
    /// Runs `action` once a marker of `stream` is complete, after the stream's earlier actions. It
    /// must be quick, and must not call back into this. On an error it is dropped unrun.
    pub fn after(
        &'static self,
        stream: &Arc<Stream>,
        marker: Option<Marker>,
        action: impl FnOnce(Result) + Send + 'static,
    ) -> Result {
        let completions = &self.completions;
        if is_due(&marker) && completions.count.load(Acquire) == 0 {
            action(marker.map_or(Ok(()), |marker| marker.query().map(drop)));
            return Ok(());
        }
        let mut pending = completions.pending.lock();
        if !pending.has_thread {
            hsa_backend::thread::spawn("coxa-complete", move || completions.serve(self))?;
            pending.has_thread = true;
        }
        completions.count.fetch_add(1, Release);
        let (watched, entry) = (marker.clone(), (marker, Box::new(action) as Action));
        match pending.lanes.iter_mut().find(|lane| Arc::ptr_eq(&lane.stream, stream)) {
            Some(lane) => lane.actions.push_back(entry),
            None => {
                pending.lanes.push(Lane { stream: stream.clone(), actions: [entry].into() });
                completions.added.notify_one();
            }
        }
        drop(pending);
        // Its interrupt may have come before the thread could know of it.
        if is_due(&watched) {
            completions.run(None);
        }
        Ok(())
    }

    /// Drops `resource` once a marker of `stream` is complete, or never if that cannot be watched.
    pub fn keep_until<T: Send + Sync + 'static>(
        &'static self,
        stream: &Arc<Stream>,
        marker: Option<Marker>,
        resource: T,
    ) -> Result {
        let resource = Arc::new(resource);
        let kept = resource.clone();
        self.after(stream, marker, move |_| drop(kept)).inspect_err(|_| std::mem::forget(resource))
    }

    /// Drops `resource` once the work that is now on `devices` is done, without waiting for that.
    pub fn retire<'a, T: Send + Sync + 'static>(
        &'static self,
        devices: impl IntoIterator<Item = &'a Device>,
        resource: T,
    ) {
        let resource = Arc::new(resource);
        let keep_for = |device: &Device| {
            device.streams.markers()?.into_iter().try_for_each(|(stream, marker)| {
                let kept = resource.clone();
                self.after(&stream, Some(marker), move |_| drop(kept))
            })
        };
        if let Err(error) = devices.into_iter().try_for_each(keep_for) {
            log::info!("keeping memory that a GPU may still use: {error}");
            std::mem::forget(resource);
        }
    }
}

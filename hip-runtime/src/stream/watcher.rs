//! One thread's sleep on behalf of any number of streams that wait for the GPU or for each other.
//!
//! A stream is watched for signals, or until somebody makes it due. Then it is handed back once. A
//! wake-up costs the same however many streams are watched.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hsa_backend::{Signal, Stall, System, Watchlist, thread};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Stream;
use crate::error::Result;

/// How often the thread looks for a fault or a reset while it has no signal to sleep on.
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);
/// The pause after the kernel has refused a wait.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Watcher {
    /// Taken after the locks of streams and markers. Nothing is taken under it.
    state: Mutex<State>,
    changed: Condvar,
    /// Set once the thread runs.
    system: OnceLock<&'static System>,
}

#[derive(Default)]
struct State {
    /// The streams that are not due yet, by id.
    watched: HashMap<u64, Arc<Stream>>,
    signals: Watchlist,
    due: Vec<Arc<Stream>>,
    /// Whether the thread sleeps in the system's wait, and not on the condition variable.
    sleeps_on_gpu: bool,
}

impl State {
    fn has_due(&self) -> bool {
        !self.due.is_empty() || self.signals.due().is_some()
    }

    fn make_due(&mut self, stream: u64) {
        self.signals.remove(stream);
        self.due.extend(self.watched.remove(&stream));
    }
}

impl Watcher {
    /// Starts the thread, unless it runs already. It calls `serve` whenever some stream is due.
    pub fn start(
        &'static self,
        name: &str,
        system: &'static System,
        serve: impl Fn() + Send + 'static,
    ) -> Result {
        if self.system.get().is_some() {
            return Ok(());
        }
        let _starting = self.state.lock();
        if self.system.get().is_none() {
            thread::spawn(name, move || {
                loop {
                    thread::survive(|| {
                        self.sleep(system);
                        serve();
                    });
                }
            })?;
            self.system.get_or_init(|| system);
        }
        Ok(())
    }

    /// Watches for any of `signals`, which are submitted, in place of what it watched for this stream.
    pub fn watch(&self, stream: &Arc<Stream>, signals: &[Signal]) {
        let mut state = self.state.lock();
        let was_asleep_for_good = state.watched.is_empty();
        state.watched.insert(stream.id, stream.clone());
        // The interrupt of a complete signal may have come and gone.
        if signals.iter().any(Signal::is_complete) {
            state.make_due(stream.id);
            return self.wake(state);
        }
        state.signals.insert(stream.id, signals);
        if was_asleep_for_good || !signals.is_empty() {
            self.changed.notify_one();
        }
    }

    /// Does nothing unless the stream is watched.
    pub fn make_due(&self, stream: u64) {
        let mut state = self.state.lock();
        state.make_due(stream);
        self.wake(state);
    }

    fn wake(&self, state: MutexGuard<'_, State>) {
        let sleeps_on_gpu = state.sleeps_on_gpu;
        drop(state);
        match self.system.get() {
            Some(system) if sleeps_on_gpu => system.wake(),
            _ => drop(self.changed.notify_one()),
        }
    }

    /// Hands back the streams that are due. Once a GPU has failed, all are.
    pub fn take_due(&self) -> Vec<Arc<Stream>> {
        let mut state = self.state.lock();
        if self.system.get().is_some_and(|system| system.check().is_err()) {
            let all: Vec<_> = state.watched.keys().copied().collect();
            all.into_iter().for_each(|stream| state.make_due(stream));
        }
        while let Some(stream) = state.signals.due() {
            state.make_due(stream);
        }
        std::mem::take(&mut state.due)
    }

    fn sleep(&self, system: &System) {
        let mut state = self.state.lock();
        while !state.has_due() {
            let outcome = if state.watched.is_empty() {
                self.changed.wait(&mut state);
                Ok(())
            } else if state.signals.is_empty() {
                let is_time = self.changed.wait_for(&mut state, HEALTH_INTERVAL).timed_out();
                if is_time { MutexGuard::unlocked(&mut state, || system.poll()) } else { Ok(()) }
            } else {
                state.sleeps_on_gpu = true;
                let outcome = MutexGuard::unlocked(&mut state, || self.sleep_on_gpu(system));
                state.sleeps_on_gpu = false;
                outcome
            };
            match outcome {
                Ok(()) => {}
                Err(hsa_backend::Error::Gpu(_)) => return,
                Err(passing) => MutexGuard::unlocked(&mut state, || {
                    log::warn!("{passing}");
                    std::thread::sleep(RETRY_PAUSE);
                }),
            }
        }
    }

    fn sleep_on_gpu(&self, system: &System) -> hsa_backend::Result<()> {
        let is_over = || {
            let state = self.state.lock();
            state.has_due() || state.signals.is_empty()
        };
        // Waits of the runtime's own threads for the GPU are never reported as stalled.
        system.wait(is_over, &|| Stall { what: String::new(), progress: 0 })
    }
}

//! One thread's sleep on behalf of any number of timelines that wait for the GPU or for each other.
//!
//! An item is watched under a key, which is a timeline's id. When what it waits for has happened,
//! it falls *due*, and is handed back once. A wake-up costs the same however many items are
//! watched.
//!
//! Any thread may call any method. The watcher's lock is taken after those of timelines and
//! markers, and no other lock is taken under it.

use std::collections::HashMap;
use std::slice;
use std::time::{Duration, Instant};

use hsa_backend::{Signal, Stall, System, WaitMode, Watchlist, thread};
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::marker::{Marker, Stage};
use crate::error::Result;

/// How often the thread looks for a fault or a reset while it has no signal to sleep on.
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);
/// How long the thread goes on listening for interrupts after a signal that was sure to bring one.
/// The next such signal, as of a program's next frame, can then be added without waking it.
const LINGER: Duration = Duration::from_millis(250);
/// The pause after the kernel has refused a wait.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// Items that wait for signals or markers, and the thread that sleeps for them.
pub struct Watcher<T> {
    thread_name: &'static str,
    system: &'static System,
    has_thread: OnceCell<()>,
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    /// The items that are not due yet, by key.
    watched: HashMap<u64, T>,
    signals: Watchlist,
    due: Vec<T>,
    /// Whether the thread sleeps in the system's wait, and not on the condition variable.
    sleeps_on_gpu: bool,
    /// Whether the signals have changed since that sleep began, so that others may be the earliest.
    has_changed: bool,
    /// When a signal that is sure to interrupt was last added.
    last_sure_signal: Option<Instant>,
}

impl<T> State<T> {
    fn has_due(&self) -> bool {
        !self.due.is_empty() || self.signals.due().is_some()
    }

    fn listens_for_interrupts(&self) -> bool {
        !self.signals.is_empty()
            || self
                .last_sure_signal
                .is_some_and(|added| added.elapsed() < LINGER)
    }

    fn make_due(&mut self, key: u64) {
        self.signals.remove(key);
        self.has_changed = true;
        self.due.extend(self.watched.remove(&key));
    }
}

impl<T: Send> Watcher<T> {
    /// A watcher whose thread starts at its first use.
    pub fn new(thread_name: &'static str, system: &'static System) -> Self {
        let state = State {
            watched: HashMap::new(),
            signals: Watchlist::default(),
            due: Vec::new(),
            sleeps_on_gpu: false,
            has_changed: false,
            last_sure_signal: None,
        };
        Self {
            thread_name,
            system,
            has_thread: OnceCell::new(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub(super) fn system(&self) -> &'static System {
        self.system
    }

    /// Starts the thread, unless it runs already. It calls `serve` whenever some item is due.
    pub(super) fn start(&'static self, serve: impl Fn() + Send + 'static) -> Result {
        let run = move || {
            loop {
                thread::survive(|| {
                    self.sleep_until_due();
                    serve();
                });
            }
        };
        self.has_thread
            .get_or_try_init(|| thread::spawn(self.thread_name, run))?;
        Ok(())
    }

    /// Makes `item` due when any of `signals` is complete. They must be submitted. This replaces
    /// what was watched under `key`.
    pub(super) fn watch_signals(&self, key: u64, item: T, signals: &[Signal]) {
        let mut state = self.state.lock();
        if state.watched.is_empty() {
            self.changed.notify_one();
        }
        state.watched.insert(key, item);
        self.set_signals(state, key, signals);
    }

    fn set_signals(&self, mut state: MutexGuard<'_, State<T>>, key: u64, signals: &[Signal]) {
        // The interrupt of a complete signal may have come and gone.
        if signals.iter().any(Signal::is_complete) {
            state.make_due(key);
            self.wake(state);
            return;
        }
        state.signals.insert(key, signals);
        if signals.iter().any(Signal::will_surely_interrupt) {
            state.last_sure_signal = Some(Instant::now());
        }
        // The thread asks for the interrupts that it needs, since it must also allow for lost ones.
        if state.sleeps_on_gpu && !state.signals.earliest().all(Signal::will_interrupt) {
            state.has_changed = true;
            self.wake(state);
        } else if !signals.is_empty() {
            self.changed.notify_one();
        }
    }

    /// Makes `item` due when a marker that is not submitted has left `stage`.
    pub(super) fn watch_stage(&'static self, key: u64, item: T, marker: &Marker, stage: Stage) {
        self.watch_signals(key, item, &[]);
        marker.on_leaving(stage, move || self.make_due(key));
    }

    /// Makes `item` due when a marker is complete, or perhaps sooner. With no marker, it is due at
    /// once.
    pub(super) fn watch_marker(&'static self, key: u64, item: T, marker: Option<&Marker>) {
        let Some(marker) = marker else {
            self.watch_signals(key, item, &[]);
            self.make_due(key);
            return;
        };
        let stage = marker.stage();
        if stage == Stage::Submitted {
            self.watch_signals(key, item, slice::from_ref(marker.signal()));
            return;
        }
        self.watch_signals(key, item, &[]);
        let signal = marker.signal().clone();
        marker.on_leaving(stage, move || {
            if signal.is_submitted() {
                self.set_signals(self.state.lock(), key, slice::from_ref(&signal));
            } else {
                self.make_due(key);
            }
        });
    }

    fn make_due(&self, key: u64) {
        let mut state = self.state.lock();
        state.make_due(key);
        self.wake(state);
    }

    fn wake(&self, state: MutexGuard<'_, State<T>>) {
        let sleeps_on_gpu = state.sleeps_on_gpu;
        drop(state);
        if sleeps_on_gpu {
            self.system.wake();
        } else {
            self.changed.notify_one();
        }
    }

    /// Hands back the items that are due. Once a GPU has failed, all of them are.
    pub(super) fn take_due(&self) -> Vec<T> {
        let mut state = self.state.lock();
        if self.system.check().is_err() {
            for key in state.watched.keys().copied().collect::<Vec<_>>() {
                state.make_due(key);
            }
        }
        while let Some(key) = state.signals.due() {
            state.make_due(key);
        }
        std::mem::take(&mut state.due)
    }

    fn sleep_until_due(&self) {
        let mut state = self.state.lock();
        while !state.has_due() {
            match self.sleep_once(&mut state) {
                Ok(()) => {}
                Err(hsa_backend::Error::Gpu(_)) => return,
                Err(refusal) => MutexGuard::unlocked(&mut state, || {
                    log::warn!("{refusal}");
                    std::thread::sleep(RETRY_PAUSE);
                }),
            }
        }
    }

    fn sleep_once(&self, state: &mut MutexGuard<'_, State<T>>) -> hsa_backend::Result<()> {
        if !state.listens_for_interrupts() {
            if state.watched.is_empty() {
                self.changed.wait(state);
            } else if self.changed.wait_for(state, HEALTH_INTERVAL).timed_out() {
                MutexGuard::unlocked(state, || self.system.poll())?;
            }
            return Ok(());
        }
        state.sleeps_on_gpu = true;
        state.has_changed = false;
        let outcome = MutexGuard::unlocked(state, || self.sleep_on_gpu());
        state.sleeps_on_gpu = false;
        outcome
    }

    fn sleep_on_gpu(&self) -> hsa_backend::Result<()> {
        let is_over = || {
            let state = self.state.lock();
            state.has_due() || state.has_changed || !state.listens_for_interrupts()
        };
        let signals = || self.state.lock().signals.earliest().cloned().collect();
        // The description is never used: a wait of the runtime's own for the GPU is not reported as
        // stalled.
        self.system
            .wait(WaitMode::Sleep, is_over, &signals, &|| Stall {
                what: String::new(),
                progress: 0,
            })
    }
}

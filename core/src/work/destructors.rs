//! Running the destructors that the application has given for its own objects.
//!
//! A destructor may want a lock that the application holds around a call of ours. So destructors
//! run on a worker, one after another, as they do on CUDA. But AMD's runtime runs them inside the
//! call that lets the object go, and programs count on that. So that call, and every synchronising
//! call, waits for them for a while.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hsa_backend::thread;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::host_step::HostFunction;
use super::workers::WORKERS;
use crate::call;

/// A destructor that has run for this long is taken to be waiting for the caller.
const BLOCKED_AFTER: Duration = Duration::from_millis(250);
/// The longest that a call waits for all destructors together.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

static STATE: Mutex<State> = Mutex::new(State {
    waiting: VecDeque::new(),
    started: None,
});
static ALL_DONE: Condvar = Condvar::new();
/// Whether a worker is running them. It changes only under the lock, and is read without.
static HAS_WORKER: AtomicBool = AtomicBool::new(false);

struct State {
    waiting: VecDeque<(HostFunction, u64)>,
    /// When the one that is running began.
    started: Option<Instant>,
}

/// Has a destructor run soon. The caller may hold any lock.
pub fn run(destructor: HostFunction, data: u64) {
    let mut state = STATE.lock();
    state.waiting.push_back((destructor, data));
    if !HAS_WORKER.load(Relaxed) {
        match WORKERS.run(serve) {
            Ok(()) => HAS_WORKER.store(true, Relaxed),
            Err(error) => log::warn!("a user object's destructor is put off: {error}"),
        }
    }
    drop(state);
    await_at_end_of_call();
}

fn serve() {
    let mut state = STATE.lock();
    while let Some((destructor, data)) = state.waiting.pop_front() {
        state.started = Some(Instant::now());
        MutexGuard::unlocked(&mut state, || destructor(data));
    }
    state.started = None;
    HAS_WORKER.store(false, Relaxed);
    ALL_DONE.notify_all();
}

/// Makes the application's current call wait for the destructors that are due.
pub(crate) fn await_at_end_of_call() {
    if HAS_WORKER.load(Relaxed) && !thread::is_background() {
        call::wait_at_end(|| {
            wait();
            Ok(())
        });
    }
}

fn wait() {
    let deadline = Instant::now() + LONGEST_WAIT;
    let mut state = STATE.lock();
    while HAS_WORKER.load(Relaxed) {
        let until = deadline.min(state.started.unwrap_or_else(Instant::now) + BLOCKED_AFTER);
        if until <= Instant::now() {
            return;
        }
        ALL_DONE.wait_until(&mut state, until);
    }
}

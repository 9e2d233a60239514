//! The thread that gives back the memory of idle queues.
//!
//! A queue holds 20 to 70 MiB of host memory and perhaps gigabytes of scratch. A program may never make
//! another call after its busy phase, so a thread sweeps the queues for as long as there is
//! something to give back. Then it ends.

use std::time::Duration;

use parking_lot::Mutex;

use crate::thread;

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// Starts and ends one GPU's thread. No other lock is taken while its own is held.
#[derive(Default)]
pub struct Reclaimer(Mutex<ThreadState>);

#[derive(Default)]
struct ThreadState {
    is_running: bool,
    /// Whether a queue or scratch was allocated since the last sweep began, which may have missed
    /// it.
    has_new_memory: bool,
    is_stopped: bool,
}

impl Reclaimer {
    /// Notes that a queue or scratch has been allocated, and starts the thread unless it is
    /// running. `sweep` returns whether a later call could give back more.
    pub fn start(&'static self, sweep: impl Fn() -> bool + Send + 'static) {
        let mut state = self.0.lock();
        state.has_new_memory = true;
        if state.is_running || state.is_stopped {
            return;
        }
        match thread::spawn("coxa-reclaim", move || self.run(sweep)) {
            Ok(()) => state.is_running = true,
            Err(error) => log::info!("idle queues keep their memory: {error}"),
        }
    }

    /// Ends the sweeps for good.
    pub fn stop(&self) {
        self.0.lock().is_stopped = true;
    }

    fn run(&self, sweep: impl Fn() -> bool) {
        loop {
            std::thread::sleep(SWEEP_INTERVAL);
            {
                let mut state = self.0.lock();
                if state.is_stopped {
                    return;
                }
                state.has_new_memory = false;
            }
            let has_more = thread::survive(&sweep).unwrap_or(false);
            let mut state = self.0.lock();
            if !has_more && !state.has_new_memory {
                state.is_running = false;
                return;
            }
        }
    }
}

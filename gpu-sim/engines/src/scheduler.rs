//! Shares the host's cores among the launches of a process.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::Lock;
use crate::launch::{Launch, Turn};
use crate::shared::Shared;
use crate::threads::spawn;

/// Waking a thread costs more than a small kernel does, so help comes only after this many turns.
const TURNS_BEFORE_HELP: u32 = 2;
/// How long a helper lingers, in case another launch follows.
const HELPER_NAP: Duration = Duration::from_micros(200);

/// The launches that have workgroups left.
#[derive(Default)]
pub struct Scheduler {
    launches: Lock<VecDeque<Arc<Launch>>>,
    busy: AtomicBool,
    busy_turns: AtomicU32,
    helpers: OnceLock<Vec<Thread>>,
}

impl Scheduler {
    /// Hands a launch to the compute units.
    pub(crate) fn submit(&self, launch: Launch) -> Arc<Launch> {
        let launch = Arc::new(launch);
        let mut launches = self.launches.lock();
        launches.push_back(launch.clone());
        self.busy.store(true, Ordering::Release);
        launch
    }

    /// Gives one workgroup a turn, calls for help if there is more, and returns whether any got on.
    pub(crate) fn run_on_command_processor(&'static self, shared: &'static Shared) -> bool {
        if !self.busy.load(Ordering::Acquire) {
            return false;
        }
        let turn = self.run_turn(shared);
        if turn != Turn::More {
            self.busy_turns.store(0, Ordering::Relaxed);
        } else if self.busy_turns.fetch_add(1, Ordering::Relaxed) >= TURNS_BEFORE_HELP {
            self.helpers
                .get_or_init(|| start_helpers(self, shared))
                .iter()
                .for_each(Thread::unpark);
        }
        turn != Turn::Nothing
    }

    /// Gives a turn to the next launch that can use one.
    pub(crate) fn run_turn(&self, shared: &Shared) -> Turn {
        let mut tried = 0;
        loop {
            let mut launches = self.launches.lock();
            launches.retain(|launch| !launch.is_over());
            self.busy.store(!launches.is_empty(), Ordering::Release);
            if tried >= launches.len() {
                return Turn::Nothing;
            }
            launches.rotate_left(1);
            let (launch, others) = (launches[0].clone(), launches.len() > 1);
            drop(launches);
            match launch.run_turn(shared) {
                Turn::Nothing => tried += 1,
                Turn::Last if others => return Turn::More,
                turn => return turn,
            }
        }
    }
}

/// One thread for each further core. With fewer, or none, the work only takes longer.
fn start_helpers(scheduler: &'static Scheduler, shared: &'static Shared) -> Vec<Thread> {
    let help = move || {
        loop {
            while !shared.is_evicted() && scheduler.run_turn(shared) != Turn::Nothing {}
            shared.kick();
            thread::park_timeout(HELPER_NAP);
            if scheduler.busy_turns.load(Ordering::Relaxed) == 0 {
                thread::park();
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    (1..cores)
        .map_while(|_| spawn("coxa-sim-cu", help).ok())
        .collect()
}

//! Shares the host's cores among the launches of a process.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::engines::spawn;
use crate::launch::{Launch, Turn};
use crate::{Engines, Lock};

/// Waking a thread costs more than a small kernel does, so help comes only after this many turns.
const TURNS_BEFORE_HELP: u32 = 2;
/// How long a helper lingers, in case another launch follows.
const HELPER_NAP: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(crate) struct Scheduler {
    launches: Lock<VecDeque<Arc<Launch>>>,
    busy: AtomicBool,
    busy_turns: AtomicU32,
    helpers: OnceLock<Vec<Thread>>,
}

impl Scheduler {
    pub fn submit(&self, launch: Arc<Launch>) {
        let mut launches = self.launches.lock();
        launches.push_back(launch);
        self.busy.store(true, Ordering::Release);
    }

    /// Gives one workgroup a turn, calls for help if there is more, and returns whether any got on.
    pub fn run_on_command_processor(&self, engines: &'static Engines) -> bool {
        if !self.busy.load(Ordering::Acquire) {
            return false;
        }
        let turn = self.run_turn(engines);
        if turn != Turn::More {
            self.busy_turns.store(0, Ordering::Relaxed);
        } else if self.busy_turns.fetch_add(1, Ordering::Relaxed) >= TURNS_BEFORE_HELP {
            self.helpers.get_or_init(|| start_helpers(engines)).iter().for_each(Thread::unpark);
        }
        turn != Turn::Nothing
    }

    /// Gives a turn to the next launch that can use one.
    pub fn run_turn(&self, engines: &Engines) -> Turn {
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
            match launch.run_turn(engines) {
                Turn::Nothing => tried += 1,
                Turn::Last if others => return Turn::More,
                turn => return turn,
            }
        }
    }
}

/// One thread for each further core. With fewer, or none, the work only takes longer.
fn start_helpers(engines: &'static Engines) -> Vec<Thread> {
    let help = move || {
        loop {
            while !engines.is_evicted() && engines.scheduler.run_turn(engines) != Turn::Nothing {}
            engines.kick();
            thread::park_timeout(HELPER_NAP);
            if engines.scheduler.busy_turns.load(Ordering::Relaxed) == 0 {
                thread::park();
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    (1..cores).map_while(|_| spawn("coxa-sim-cu", help).ok()).collect()
}

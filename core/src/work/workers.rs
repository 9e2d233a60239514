//! The threads that run host functions, and the application's other code.
//!
//! Such code may block for as long as it likes, even for a later job, so no job may wait for
//! another to end. Yet a thousand short jobs should not start a thousand threads. So once there are
//! a few threads, a new one is only a *candidate*. It joins them if they have stopped taking jobs,
//! and ends otherwise.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hsa_backend::thread;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::Result;

/// How long a thread waits for another job before it ends.
pub(super) const LINGER: Duration = Duration::from_millis(500);
/// Up to this many threads join as soon as a job finds none idle.
const EAGER_THREADS: usize = 4;
/// If no job has started for this long, the threads are taken to be blocked.
const BLOCKED_AFTER: Duration = Duration::from_millis(2);

type Job = Box<dyn FnOnce() + Send>;

pub(super) static WORKERS: Workers = Workers::new();

/// Has a job that may block run soon. If this fails, the job is dropped without running.
pub fn run_on_worker(job: impl FnOnce() + Send + 'static) -> Result {
    WORKERS.run(job)
}

pub(super) struct Workers {
    state: Mutex<State>,
    job_added: Condvar,
}

struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
    /// Whether a new thread is still finding out if it is needed.
    has_candidate: bool,
    last_start: Option<Instant>,
}

impl Workers {
    const fn new() -> Self {
        let state = State {
            jobs: VecDeque::new(),
            threads: 0,
            idle: 0,
            has_candidate: false,
            last_start: None,
        };
        Self {
            state: Mutex::new(state),
            job_added: Condvar::new(),
        }
    }

    /// Has a job run soon. If this fails, the job is dropped without running.
    pub fn run(&'static self, job: impl FnOnce() + Send + 'static) -> Result {
        let mut state = self.state.lock();
        if state.jobs.len() >= state.idle {
            self.add_candidate(&mut state)?;
        }
        state.jobs.push_back(Box::new(job));
        self.job_added.notify_one();
        Ok(())
    }

    fn add_candidate(&'static self, state: &mut State) -> Result {
        if !state.has_candidate {
            thread::spawn("coxa-worker", || self.serve())?;
            state.has_candidate = true;
        }
        Ok(())
    }

    fn serve(&'static self) {
        let mut state = self.state.lock();
        let is_needed = is_needed(&mut state);
        state.has_candidate = false;
        if !is_needed {
            return;
        }
        state.threads += 1;
        while let Some(job) = self.next_job(&mut state) {
            MutexGuard::unlocked(&mut state, || thread::survive(job));
        }
        state.threads -= 1;
    }

    fn next_job(&'static self, state: &mut MutexGuard<'_, State>) -> Option<Job> {
        state.idle += 1;
        self.job_added
            .wait_while_for(state, |state| state.jobs.is_empty(), LINGER);
        state.idle -= 1;
        let job = state.jobs.pop_front()?;
        state.last_start = Some(Instant::now());
        if state.jobs.len() > state.idle
            && let Err(error) = self.add_candidate(state)
        {
            log::warn!("host functions wait for each other: {error}");
        }
        Some(job)
    }
}

/// Whether a candidate must join. It waits until the other threads have taken all the jobs, or seem
/// blocked.
fn is_needed(state: &mut MutexGuard<'_, State>) -> bool {
    while state.threads >= EAGER_THREADS {
        if state.jobs.len() <= state.idle {
            return false;
        }
        let quiet = state
            .last_start
            .map_or(BLOCKED_AFTER, |start| start.elapsed());
        if quiet >= BLOCKED_AFTER {
            break;
        }
        MutexGuard::unlocked(state, || std::thread::sleep(BLOCKED_AFTER - quiet));
    }
    true
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier, mpsc};

    use super::*;

    const HANG: Duration = Duration::from_secs(60);

    #[test]
    fn jobs_that_wait_for_each_other_all_get_a_thread() {
        static WORKERS: Workers = Workers::new();
        let barrier = Arc::new(Barrier::new(40));
        let (sender, receiver) = mpsc::channel();
        for _ in 0..40 {
            let (barrier, sender) = (barrier.clone(), sender.clone());
            WORKERS
                .run(move || sender.send(barrier.wait().is_leader()).unwrap())
                .unwrap();
        }
        assert_eq!(
            (0..40)
                .filter(|_| receiver.recv_timeout(HANG).unwrap())
                .count(),
            1
        );
    }

    #[test]
    fn a_job_that_panics_costs_no_later_job_its_turn() {
        static WORKERS: Workers = Workers::new();
        let (sender, receiver) = mpsc::channel();
        for number in 0..20 {
            let sender = sender.clone();
            WORKERS.run(|| panic!("a bug")).unwrap();
            WORKERS.run(move || sender.send(number).unwrap()).unwrap();
            assert_eq!(receiver.recv_timeout(HANG), Ok(number));
        }
    }
}

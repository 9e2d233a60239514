//! Threads for held streams. Each stream gets one to itself, because a host function may block.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::error::Result;

/// How long a thread waits for another job before it ends.
const LINGER: Duration = Duration::from_millis(500);

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    /// Never more than there are idle threads.
    jobs: Vec<Job>,
    idle: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: Vec::new(), idle: 0 });
static JOB_ADDED: Condvar = Condvar::new();

pub fn run(job: impl FnOnce() + Send + 'static) -> Result {
    let mut pool = POOL.lock();
    if pool.idle > pool.jobs.len() {
        pool.jobs.push(Box::new(job));
        JOB_ADDED.notify_one();
        return Ok(());
    }
    drop(pool);
    Ok(hsa_backend::thread::spawn("coxa-stream", || {
        job();
        while let Some(job) = next_job() {
            job();
        }
    })?)
}

fn next_job() -> Option<Job> {
    let mut pool = POOL.lock();
    pool.idle += 1;
    JOB_ADDED.wait_while_for(&mut pool, |pool| pool.jobs.is_empty(), LINGER);
    pool.idle -= 1;
    pool.jobs.pop()
}

//! The one wait: spin briefly, then sleep in the kernel, always watching for faults and resets.
//!
//! All signals share one KFD event, and that event wakes only one thread reliably. So one sleeper at
//! a time, the leader, is in the kernel; the others sleep on a condition variable, and the leader
//! wakes them whenever it returns. An interrupt with no leader stays latched for the next one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::{Duration, Instant};

use device_rocm::Event;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Error, Result, System, thread};

/// A short kernel finishes within this, sooner than a sleeping thread could wake.
const BRIEF_SPIN: Duration = Duration::from_micros(100);
/// The longest sleep between two looks at the GPU's health and at a peer's life.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// What a wait is waiting for, asked only once it has lasted a while.
pub struct Stall {
    /// A noun phrase.
    pub what: String,
    /// Any number that changes while the work advances.
    pub progress: u64,
}

/// How long threads spin before they sleep.
#[derive(Clone, Copy)]
pub enum WaitMode {
    /// About as long as a short kernel takes.
    SpinThenSleep,
    /// They never sleep.
    Spin,
    /// They sleep at once.
    Sleep,
}

pub(crate) struct Sleepers {
    pub event: Event,
    has_leader: Mutex<bool>,
    leader_returned: Condvar,
    patience: AtomicU8,
    /// The application's threads that are past spinning.
    foreground: AtomicUsize,
}

impl Sleepers {
    pub fn new(event: Event) -> Self {
        let (has_leader, leader_returned, foreground) = Default::default();
        Self {
            event,
            has_leader,
            leader_returned,
            patience: AtomicU8::new(WaitMode::SpinThenSleep as u8),
            foreground,
        }
    }
}

impl System {
    /// Waits until `ready`, which a signal's completion or [`wake`](Self::wake) makes true.
    #[inline]
    pub fn wait(&self, mut ready: impl FnMut() -> bool, stall: &dyn Fn() -> Stall) -> Result<()> {
        if ready() { Ok(()) } else { self.wait_slowly(&mut ready, stall) }
    }

    fn wait_slowly(&self, ready: &mut dyn FnMut() -> bool, stall: &dyn Fn() -> Stall) -> Result<()> {
        let patience = if thread::is_background() {
            WaitMode::Sleep as u8
        } else {
            self.sleepers.patience.load(Relaxed)
        };
        if patience != WaitMode::Sleep as u8 && spin(ready, BRIEF_SPIN) {
            return Ok(());
        }
        self.watch(stall, false, |slice| match patience == WaitMode::Spin as u8 {
            true => Ok(spin(ready, slice.min(Duration::from_millis(10)))),
            false => self.sleep(ready, slice),
        })
    }

    /// Waits for something that no GPU signals. `sleep` blocks for at most the time that it is
    /// given, and returns whether the wait is over.
    pub fn wait_outside<E: From<Error>>(
        &self,
        stall: &dyn Fn() -> Stall,
        sleep: impl FnMut(Duration) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        self.watch(stall, true, sleep)
    }

    fn watch<E: From<Error>>(
        &self,
        stall: &dyn Fn() -> Stall,
        outside: bool,
        mut sleep: impl FnMut(Duration) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        let mut watch = StallWatch::new(self, outside);
        self.check()?;
        while !sleep(watch.slice())? {
            self.probe()?;
            watch.look(stall)?;
        }
        Ok(())
    }

    fn sleep(&self, ready: &mut dyn FnMut() -> bool, slice: Duration) -> Result<bool> {
        let sleepers = &self.sleepers;
        let mut has_leader = sleepers.has_leader.lock();
        // Under the lock, so that a leader cannot return between this look and our sleep.
        if ready() {
            return Ok(true);
        }
        if *has_leader {
            sleepers.leader_returned.wait_for(&mut has_leader, slice);
        } else {
            *has_leader = true;
            let events = [&sleepers.event, &self.health.memory_fault, &self.health.reset];
            let slept = MutexGuard::unlocked(&mut has_leader, || Event::wait_any(events, Some(slice)));
            *has_leader = false;
            sleepers.leader_returned.notify_all();
            slept?;
        }
        drop(has_leader);
        Ok(ready())
    }

    /// Makes every sleeper look at its condition again, after the CPU changed one.
    pub fn wake(&self) {
        let has_leader = *self.sleepers.has_leader.lock();
        if has_leader && let Err(error) = self.sleepers.event.set() {
            log::warn!("{error}");
        }
    }

    /// Chooses how the application's threads wait.
    pub fn set_wait_mode(&self, patience: WaitMode) {
        self.sleepers.patience.store(patience as u8, Relaxed);
    }
}

fn spin(ready: &mut dyn FnMut() -> bool, limit: Duration) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
        std::thread::yield_now();
    }
}

/// Says now and then what a wait without progress is waiting for, and applies the user's timeout.
struct StallWatch<'a> {
    system: &'a System,
    foreground: bool,
    outside: bool,
    last_progress: Instant,
    last_look: Instant,
    progress: Option<u64>,
    next_notice: Option<Duration>,
}

impl<'a> StallWatch<'a> {
    fn new(system: &'a System, outside: bool) -> Self {
        let foreground = !thread::is_background();
        system.sleepers.foreground.fetch_add(foreground.into(), Relaxed);
        let now = Instant::now();
        let next_notice = system.options.stall_notice;
        Self { system, foreground, outside, last_progress: now, last_look: now, progress: None, next_notice }
    }

    fn slice(&self) -> Duration {
        let limits = [self.system.options.stall_notice, self.system.options.wait_timeout];
        let shortest = limits.into_iter().flatten().map(|limit| limit / 4).fold(LONGEST_SLEEP, Duration::min);
        shortest.max(Duration::from_millis(5))
    }

    fn look(&mut self, stall: &dyn Fn() -> Stall) -> Result<()> {
        if !(self.foreground || self.outside) || self.last_look.elapsed() < self.slice() / 2 {
            return Ok(());
        }
        self.last_look = Instant::now();
        let Stall { what, progress } = stall();
        let options = &self.system.options;
        if self.progress.replace(progress).is_some_and(|before| before != progress) {
            (self.last_progress, self.next_notice) = (self.last_look, options.stall_notice);
        }
        let stalled = self.last_progress.elapsed();
        if let Some(due) = self.next_notice.filter(|&due| stalled >= due) {
            self.next_notice = due.checked_mul(2);
            // A thread of the application says it better: it knows the call.
            if self.foreground || self.system.sleepers.foreground.load(Relaxed) == 0 {
                (options.on_stall)(due, &what);
            }
        }
        match options.wait_timeout {
            Some(after) if self.foreground && stalled >= after => Err(Error::TimedOut { after, what }),
            _ => Ok(()),
        }
    }
}

impl Drop for StallWatch<'_> {
    fn drop(&mut self) {
        self.system.sleepers.foreground.fetch_sub(self.foreground.into(), Relaxed);
    }
}

//! Waiting for a condition, and finding out that it will never hold.
//!
//! Any thread may call any method. The atomics here are settings and hints that guard no other
//! data, so relaxed order is enough for them.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use super::polling::{poll, spin};
use super::requests::Requests;
use super::sleepers::Sleepers;
use super::stall_timer::StallTimer;
use crate::error::{Error, Result};
use crate::failure::Failure;
use crate::options::Options;
use crate::signal::{Request, Signal, Stall};
use crate::thread;

/// An interrupt and a wake-up take tens of microseconds, during which the GPU has no work. After
/// a wait of this length, that is a percent or two.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_millis(2);
/// Firmware that has read a signal's mailbox changes its value within this, even if the signal is
/// that of a small copy kernel.
const RACE_WINDOW: Duration = Duration::from_micros(20);
/// How often a thread that only spins or polls makes the ioctl that reveals a fault.
const PROBE_INTERVAL: Duration = Duration::from_millis(10);
/// The longest sleep between two checks of the GPUs' health and of a peer's life.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);

/// What the wait needs of the kernel.
pub trait Interrupts: Send + Sync {
    /// Sleeps until an interrupt or a failure, or for `limit`. An interrupt that came while nobody
    /// slept ends the next sleep at once. Returns false if the limit has ended it.
    fn sleep(&self, limit: Duration) -> Result<bool>;
    /// Interrupts from the CPU.
    fn interrupt(&self) -> Result<()>;
    /// What the kernel or a GPU has reported, if anything. It does not block.
    fn find_failure(&self) -> Result<Option<Failure>>;
}

/// How the application's threads wait. The runtime's own always sleep at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitMode {
    /// They spin until a wake-up would add little to the wait, and then sleep.
    SpinThenSleep,
    /// They never sleep.
    Spin,
    /// They sleep at once.
    Sleep,
}

/// How one wait is made, where its caller chooses.
#[derive(Clone, Copy)]
pub struct WaitManner {
    /// Whether it only spins. Otherwise it sleeps at once.
    pub is_active: bool,
    /// Whether its condition can become true with no interrupt, so that its sleeps must be short.
    pub is_polled: bool,
    /// When it gives up.
    pub deadline: Option<Instant>,
}

/// What ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EndedBy {
    Interrupt,
    /// Something that no GPU signals, such as another process.
    Outside,
}

/// What all the process's waits share.
pub struct Waiter {
    failure: OnceLock<&'static Failure>,
    interrupts: Box<dyn Interrupts>,
    sleepers: Sleepers,
    options: Options,
    /// A [`WaitMode`].
    mode: AtomicU8,
    /// How many of the application's threads are in a wait, past its first spin.
    application_threads: AtomicUsize,
    created: Instant,
    /// When [`poll`](Self::poll) last probed, in milliseconds after `created`.
    last_probe_ms: AtomicU64,
}

impl Waiter {
    pub fn new(interrupts: Box<dyn Interrupts>, options: Options) -> Self {
        Self {
            failure: OnceLock::new(),
            interrupts,
            sleepers: Sleepers::default(),
            options,
            mode: AtomicU8::new(WaitMode::SpinThenSleep as u8),
            application_threads: AtomicUsize::new(0),
            created: Instant::now(),
            last_probe_ms: AtomicU64::new(0),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn set_mode(&self, mode: WaitMode) {
        self.mode.store(mode as u8, Relaxed);
    }

    /// How the calling thread waits, unless its call asks for another way.
    #[inline]
    pub fn mode(&self) -> WaitMode {
        let chosen = self.mode.load(Relaxed);
        if thread::is_background() || chosen == WaitMode::Sleep as u8 {
            WaitMode::Sleep
        } else if chosen == WaitMode::Spin as u8 {
            WaitMode::Spin
        } else {
            WaitMode::SpinThenSleep
        }
    }

    /// Waits until `ready`, which [`wake`](Self::wake) or the completion of one of `signals` makes
    /// true. It asks for those only before a sleep.
    pub fn wait(
        &self,
        mode: WaitMode,
        mut ready: impl FnMut() -> bool,
        signals: &dyn Fn() -> Vec<Signal>,
        stall: &dyn Fn() -> Stall,
    ) -> Result<()> {
        if ready() {
            return Ok(());
        }
        self.wait_slowly(mode, &mut ready, signals, stall)
    }

    /// Waits for one signal. `what` names the purpose, should the wait stall.
    pub fn wait_for(&self, signal: &Signal, what: &str) -> Result<()> {
        let signals = || vec![signal.clone()];
        let stall = || signal.stall(what);
        self.wait(self.mode(), || signal.is_complete(), &signals, &stall)
    }

    fn wait_slowly(
        &self,
        mode: WaitMode,
        ready: &mut dyn FnMut() -> bool,
        signals: &dyn Fn() -> Vec<Signal>,
        stall: &dyn Fn() -> Stall,
    ) -> Result<()> {
        if mode != WaitMode::Sleep && spin(ready, SPIN_BEFORE_SLEEP) {
            return Ok(());
        }
        let start = Instant::now();
        let mut requests = Requests::new();
        self.watch(EndedBy::Interrupt, stall, |limit| -> Result<bool> {
            if mode == WaitMode::Spin {
                return Ok(spin(ready, limit.min(PROBE_INTERVAL)));
            }
            let answer = requests.make(signals());
            if answer == Request::Racing && spin(ready, RACE_WINDOW) {
                return Ok(true);
            }
            // A thread of the runtime's serves many streams, so other interrupts must still wake it.
            if answer == Request::Refused && !thread::is_background() {
                return Ok(poll(ready, start, limit.min(PROBE_INTERVAL)));
            }
            let limit = limit.min(requests.sleep_limit(answer));
            self.sleepers.sleep(ready, limit, || {
                requests.note_sleep(self.interrupts.sleep(limit)?);
                Ok(())
            })
        })
    }

    /// Waits until `ready`, and returns false if the deadline comes first.
    pub fn wait_as(
        &self,
        manner: WaitManner,
        ready: &mut dyn FnMut() -> bool,
        stall: &dyn Fn() -> Stall,
    ) -> Result<bool> {
        let time_left = || match manner.deadline {
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        let start = Instant::now();
        let mut is_ready = false;
        self.watch(EndedBy::Interrupt, stall, |limit| -> Result<bool> {
            let limit = limit.min(time_left());
            is_ready = if manner.is_active || limit.is_zero() {
                spin(ready, limit.min(PROBE_INTERVAL))
            } else if manner.is_polled {
                poll(ready, start, limit.min(PROBE_INTERVAL))
            } else {
                self.sleepers
                    .sleep(ready, limit, || self.interrupts.sleep(limit).map(drop))?
            };
            Ok(is_ready || time_left().is_zero())
        })?;
        if !is_ready {
            // A caller that repeats short waits must still learn of a failure.
            self.poll()?;
        }
        Ok(is_ready)
    }

    /// Waits for something that no GPU signals. `sleep` blocks for at most the time that it is
    /// given, and returns whether the wait is over.
    pub fn wait_outside<E: From<Error>>(
        &self,
        stall: &dyn Fn() -> Stall,
        sleep: impl FnMut(Duration) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        self.watch(EndedBy::Outside, stall, sleep)
    }

    /// Repeats `sleep` until it returns true. In between, it looks for failures, tells the user of
    /// a stall, and applies the user's timeout.
    fn watch<E: From<Error>>(
        &self,
        ended_by: EndedBy,
        stall: &dyn Fn() -> Stall,
        mut sleep: impl FnMut(Duration) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        let is_application = !thread::is_background();
        let _counted = is_application.then(|| Counted::new(&self.application_threads));
        // A runtime thread that waits for a GPU holds nobody up by that alone.
        let reports_stalls = is_application || ended_by == EndedBy::Outside;
        let limit = self.sleep_limit();
        let mut last_reading = Instant::now();
        let mut timer = StallTimer::new(self.options.stall_notice, last_reading);
        self.check()?;
        while !sleep(limit)? {
            self.probe()?;
            // Describing a stall takes locks, and other threads' interrupts may wake this one
            // often.
            if !reports_stalls || last_reading.elapsed() < limit / 2 {
                continue;
            }
            last_reading = Instant::now();
            let Stall { what, progress } = stall();
            let stalled = timer.update(progress, last_reading);
            // If an application's thread is waiting too, its notice is the better one: it names the
            // call.
            if let Some(due) = timer.take_notice(stalled)
                && (is_application || self.application_threads.load(Relaxed) == 0)
            {
                (self.options.on_stall)(due, &what);
            }
            if let Some(after) = self.options.wait_timeout
                && is_application
                && stalled >= after
            {
                return Err(Error::TimedOut { after, what }.into());
            }
        }
        Ok(())
    }

    /// Short enough that a notice or a timeout comes at most a quarter late.
    fn sleep_limit(&self) -> Duration {
        let mut limit = LONGEST_SLEEP;
        for setting in [self.options.stall_notice, self.options.wait_timeout]
            .into_iter()
            .flatten()
        {
            limit = limit.min(setting / 4);
        }
        limit.max(SHORTEST_SLEEP)
    }

    /// Makes every sleeper check its condition again, after the CPU has changed one.
    pub fn wake(&self) {
        if self.sleepers.has_leader()
            && let Err(error) = self.interrupts.interrupt()
        {
            log::warn!("{error}");
        }
    }

    /// Fails if a failure has been found. It costs one load.
    pub fn check(&self) -> Result<()> {
        match self.failure.get() {
            Some(failure) => Err(Error::Gpu(failure)),
            None => Ok(()),
        }
    }

    /// Looks for a new failure, but not more often than a polling loop can afford.
    pub fn poll(&self) -> Result<()> {
        let now = self.created.elapsed().as_millis() as u64;
        if now.abs_diff(self.last_probe_ms.load(Relaxed)) < PROBE_INTERVAL.as_millis() as u64 {
            return self.check();
        }
        self.last_probe_ms.store(now, Relaxed);
        self.probe()
    }

    /// Looks for a new failure.
    pub fn probe(&self) -> Result<()> {
        self.check()?;
        if let Some(failure) = self.interrupts.find_failure()? {
            self.fail(failure);
        }
        self.check()
    }

    /// Ends every wait with `failure`, unless an earlier one has.
    pub fn fail(&self, failure: Failure) {
        self.failure.get_or_init(|| Box::leak(Box::new(failure)));
        self.wake();
    }
}

/// Adds one to a counter for as long as it lives.
struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    fn new(counter: &'a AtomicUsize) -> Self {
        counter.fetch_add(1, Relaxed);
        Self(counter)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests;

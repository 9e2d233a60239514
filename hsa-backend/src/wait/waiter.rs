//! Waiting for a condition, and finding out that it will never hold.
//!
//! Any thread may call any method. The atomics here are settings and hints that guard no other
//! data, so relaxed order is enough for them.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use super::sleepers::Sleepers;
use super::stall_timer::StallTimer;
use crate::error::{Error, Result};
use crate::failure::Failure;
use crate::options::Options;
use crate::signal::Stall;
use crate::thread;

/// A short kernel finishes within this, sooner than a sleeping thread could wake.
const BRIEF_SPIN: Duration = Duration::from_micros(100);
/// How often a thread that only spins or polls makes the ioctl that reveals a fault.
const PROBE_INTERVAL: Duration = Duration::from_millis(10);
/// The longest sleep between two checks of the GPUs' health and of a peer's life.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);
/// A polling thread sleeps for an eighth of the time that it has waited, within these bounds.
const SHORTEST_POLL: Duration = Duration::from_micros(20);
const LONGEST_POLL: Duration = Duration::from_millis(2);
/// How often a spinning thread checks its condition before it reads the clock and yields.
const SPINS_PER_YIELD: usize = 64;

/// What the wait needs of the kernel.
pub trait Interrupts: Send + Sync {
    /// Sleeps until an interrupt or a failure, or for `limit`. An interrupt that came while nobody
    /// slept ends the next sleep at once.
    fn sleep(&self, limit: Duration) -> Result<()>;
    /// Interrupts from the CPU.
    fn interrupt(&self) -> Result<()>;
    /// What the kernel or a GPU has reported, if anything. It does not block.
    fn find_failure(&self) -> Result<Option<Failure>>;
}

/// How the application's threads wait. The runtime's own always sleep at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitMode {
    /// They spin for about as long as a short kernel takes, and then sleep.
    SpinThenSleep,
    /// They never sleep.
    Spin,
    /// They sleep at once.
    Sleep,
}

/// How one wait is made, where its caller chooses.
#[derive(Clone, Copy)]
pub struct WaitManner {
    /// Whether it spins and sleeps.
    pub mode: WaitMode,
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
    /// How many of the application's threads are in a wait, past the brief spin.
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

    fn mode_of_this_thread(&self) -> WaitMode {
        let chosen = self.mode.load(Relaxed);
        if thread::is_background() || chosen == WaitMode::Sleep as u8 {
            WaitMode::Sleep
        } else if chosen == WaitMode::Spin as u8 {
            WaitMode::Spin
        } else {
            WaitMode::SpinThenSleep
        }
    }

    /// Waits until `ready`, which a signal's completion or [`wake`](Self::wake) makes true.
    pub fn wait(&self, mut ready: impl FnMut() -> bool, stall: &dyn Fn() -> Stall) -> Result<()> {
        if ready() {
            return Ok(());
        }
        self.wait_slowly(&mut ready, stall)
    }

    fn wait_slowly(
        &self,
        ready: &mut dyn FnMut() -> bool,
        stall: &dyn Fn() -> Stall,
    ) -> Result<()> {
        let manner = WaitManner {
            mode: self.mode_of_this_thread(),
            is_polled: false,
            deadline: None,
        };
        self.wait_as(manner, ready, stall).map(drop)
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
        if manner.mode != WaitMode::Sleep && spin(ready, BRIEF_SPIN.min(time_left())) {
            return Ok(true);
        }
        let start = Instant::now();
        let mut is_ready = false;
        self.watch(EndedBy::Interrupt, stall, |limit| -> Result<bool> {
            let limit = limit.min(time_left());
            is_ready = if manner.mode == WaitMode::Spin || limit.is_zero() {
                spin(ready, limit.min(PROBE_INTERVAL))
            } else if manner.is_polled {
                poll(ready, start, limit.min(PROBE_INTERVAL))
            } else {
                self.sleepers
                    .sleep(ready, limit, || self.interrupts.sleep(limit))?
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

/// Returns whether `ready` became true within `limit`.
fn spin(ready: &mut dyn FnMut() -> bool, limit: Duration) -> bool {
    // The shortest waits end before the clock is first read.
    let mut start = None;
    loop {
        for _ in 0..SPINS_PER_YIELD {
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

/// The same with short sleeps, for a wait that began at `start`.
fn poll(ready: &mut dyn FnMut() -> bool, start: Instant, limit: Duration) -> bool {
    let end = Instant::now() + limit;
    while !ready() {
        let now = Instant::now();
        if now >= end {
            return false;
        }
        std::thread::sleep(((now - start) / 8).clamp(SHORTEST_POLL, LONGEST_POLL));
    }
    true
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
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    /// A kernel whose sleeps return at once.
    #[derive(Default)]
    struct Kernel {
        sleeps: AtomicUsize,
        interrupts: AtomicUsize,
        /// What is reported after the third sleep.
        failure: Mutex<Option<Failure>>,
    }

    impl Interrupts for Arc<Kernel> {
        fn sleep(&self, _: Duration) -> Result<()> {
            self.sleeps.fetch_add(1, Relaxed);
            Ok(())
        }

        fn interrupt(&self) -> Result<()> {
            self.interrupts.fetch_add(1, Relaxed);
            Ok(())
        }

        fn find_failure(&self) -> Result<Option<Failure>> {
            Ok(self
                .failure
                .lock()
                .take_if(|_| self.sleeps.load(Relaxed) >= 3))
        }
    }

    fn waiter(wait_timeout: Option<Duration>) -> (Waiter, Arc<Kernel>) {
        let kernel = Arc::<Kernel>::default();
        (
            Waiter::new(
                Box::new(kernel.clone()),
                Options {
                    wait_timeout,
                    ..Options::default()
                },
            ),
            kernel,
        )
    }

    fn stuck() -> Stall {
        Stall {
            what: "a test".into(),
            progress: 0,
        }
    }

    #[test]
    fn a_wait_sleeps_until_its_condition_holds_and_no_longer() {
        let (waiter, kernel) = waiter(None);
        waiter.wait(|| true, &stuck).unwrap();
        assert_eq!(kernel.sleeps.load(Relaxed), 0);
        waiter
            .wait(|| kernel.sleeps.load(Relaxed) == 5, &stuck)
            .unwrap();
        assert_eq!(kernel.sleeps.load(Relaxed), 5);
    }

    #[test]
    fn a_failure_ends_the_wait_and_every_later_one() {
        let (waiter, kernel) = waiter(None);
        *kernel.failure.lock() = Some(Failure::Reset);
        assert!(waiter.check().is_ok());
        for _ in 0..2 {
            assert!(matches!(
                waiter.wait(|| false, &stuck),
                Err(Error::Gpu(Failure::Reset))
            ));
            assert_eq!(kernel.sleeps.load(Relaxed), 3);
        }
        assert!(matches!(
            waiter.wait_outside(&stuck, |_| Ok(false)),
            Err(Error::Gpu(_))
        ));
    }

    #[test]
    fn a_spinning_wait_never_sleeps_and_still_times_out() {
        let (waiter, kernel) = waiter(Some(Duration::from_millis(20)));
        waiter.set_mode(WaitMode::Spin);
        let outcome = waiter.wait(|| false, &stuck);
        assert!(matches!(outcome, Err(Error::TimedOut { what, .. }) if what == "a test"));
        assert_eq!(kernel.sleeps.load(Relaxed), 0);
    }

    #[test]
    fn progress_keeps_a_wait_from_timing_out() {
        let (waiter, _) = waiter(Some(Duration::from_millis(200)));
        let readings = AtomicU64::new(0);
        let advancing = || Stall {
            what: "a test".into(),
            progress: readings.fetch_add(1, Relaxed),
        };
        // Readings are 25 ms apart, so these outlast the timeout.
        waiter
            .wait(|| readings.load(Relaxed) > 12, &advancing)
            .unwrap();
    }

    #[test]
    fn a_wait_with_a_deadline_ends_there_in_every_manner() {
        let (waiter, _) = waiter(None);
        for (mode, is_polled) in [
            (WaitMode::Spin, false),
            (WaitMode::Sleep, false),
            (WaitMode::SpinThenSleep, true),
        ] {
            let deadline = Instant::now() + Duration::from_millis(5);
            let manner = WaitManner {
                mode,
                is_polled,
                deadline: Some(deadline),
            };
            assert!(!waiter.wait_as(manner, &mut || false, &stuck).unwrap());
            assert!(Instant::now() >= deadline);
            assert!(waiter.wait_as(manner, &mut || true, &stuck).unwrap());
        }
    }

    #[test]
    fn waking_makes_no_ioctl_while_nobody_sleeps() {
        let (waiter, kernel) = waiter(None);
        waiter.wake();
        assert_eq!(kernel.interrupts.load(Relaxed), 0);
    }
}

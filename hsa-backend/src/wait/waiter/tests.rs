//! The wait, with a kernel that only counts.

use std::sync::Arc;

use parking_lot::Mutex;

use super::WaitMode::{Sleep, Spin, SpinThenSleep};
use super::*;
use crate::testing::FakeSystem;

/// A kernel whose sleeps return at once.
#[derive(Default)]
struct Kernel {
    sleeps: AtomicUsize,
    last_limit: Mutex<Duration>,
    interrupts: AtomicUsize,
    /// What is reported after the third sleep.
    failure: Mutex<Option<Failure>>,
}

impl Interrupts for Arc<Kernel> {
    fn sleep(&self, limit: Duration) -> Result<bool> {
        *self.last_limit.lock() = limit;
        self.sleeps.fetch_add(1, Relaxed);
        Ok(false)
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
    waiter.wait(Sleep, || true, &Vec::new, &stuck).unwrap();
    assert_eq!(kernel.sleeps.load(Relaxed), 0);
    waiter
        .wait(
            SpinThenSleep,
            || kernel.sleeps.load(Relaxed) == 5,
            &Vec::new,
            &stuck,
        )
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
            waiter.wait(Sleep, || false, &Vec::new, &stuck),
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
    let outcome = waiter.wait(Spin, || false, &Vec::new, &stuck);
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
        .wait(Sleep, || readings.load(Relaxed) > 12, &Vec::new, &advancing)
        .unwrap();
}

#[test]
fn a_wait_with_a_deadline_ends_there_in_every_manner() {
    let (waiter, _) = waiter(None);
    for (is_active, is_polled) in [(true, false), (false, false), (false, true)] {
        let deadline = Instant::now() + Duration::from_millis(5);
        let manner = WaitManner {
            is_active,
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

#[test]
fn a_signal_interrupts_only_once_a_thread_is_about_to_sleep_on_it() {
    let system = FakeSystem::new(1).system();
    for (mode, interrupts) in [(Spin, false), (SpinThenSleep, true)] {
        let (waiter, _) = waiter(Some(Duration::from_millis(20)));
        waiter.set_mode(mode);
        let signal = system.new_signal().unwrap();
        assert!(!signal.will_interrupt());
        assert!(waiter.wait_for(&signal, "a test").is_err());
        assert_eq!(signal.will_interrupt(), interrupts);
    }
}

#[test]
fn a_wait_spins_before_its_first_sleep() {
    let (waiter, kernel) = waiter(None);
    let start = Instant::now();
    let has_slept = || kernel.sleeps.load(Relaxed) > 0;
    waiter
        .wait(SpinThenSleep, has_slept, &Vec::new, &stuck)
        .unwrap();
    assert!(start.elapsed() >= SPIN_BEFORE_SLEEP);
}

#[test]
fn a_sleep_on_an_interrupt_that_is_sure_needs_no_timer() {
    let (waiter, kernel) = waiter(None);
    let signal = FakeSystem::new(1).system().new_signal().unwrap();
    signal.interrupt_from_start();
    let has_slept = || kernel.sleeps.load(Relaxed) > 0;
    waiter
        .wait(Sleep, has_slept, &|| vec![signal.clone()], &stuck)
        .unwrap();
    assert_eq!(*kernel.last_limit.lock(), LONGEST_SLEEP);
}

/// Firmware that completes a signal during each sleep, and never interrupts.
struct Deaf(Arc<Mutex<Option<Signal>>>);

impl Interrupts for Deaf {
    fn sleep(&self, _: Duration) -> Result<bool> {
        self.0.lock().take().unwrap().complete();
        Ok(false)
    }

    fn interrupt(&self) -> Result<()> {
        Ok(())
    }

    fn find_failure(&self) -> Result<Option<Failure>> {
        Ok(None)
    }
}

#[test]
fn if_requests_go_unheard_every_signal_interrupts_from_its_start() {
    let system = FakeSystem::new(1).system();
    let pending = Arc::<Mutex<Option<Signal>>>::default();
    let waiter = Waiter::new(Box::new(Deaf(pending.clone())), Options::default());
    for expected in [false, false, false, true, true] {
        let signal = system.new_signal().unwrap();
        assert_eq!(signal.will_interrupt(), expected);
        *pending.lock() = Some(signal.clone());
        waiter.wait_for(&signal, "a test").unwrap();
    }
}

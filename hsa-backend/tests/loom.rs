//! Checks the modules whose orderings matter, under the interleavings that loom can tell apart.
//!
//! They take their primitives from `crate::sync`, so here they are compiled against loom's.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use loom::sync::Arc;
use loom::thread;

use self::first_sight::FirstSight;
use self::sleepers::Sleepers;
use self::sync::{AtomicBool, AtomicU64, Condvar, Mutex};

#[path = "../src/signal/first_sight.rs"]
mod first_sight;
#[path = "../src/wait/sleepers.rs"]
mod sleepers;
#[path = "../src/queue/slot.rs"]
mod slot;

mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicU64};
    pub use loom::sync::{Condvar, Mutex};
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(model);
}

#[test]
fn whoever_sees_a_header_sees_the_body_and_the_arguments() {
    check(|| {
        let slot = Arc::new(slot::Slot::default());
        let argument = Arc::new(AtomicU64::new(0));
        let command_processor = thread::spawn({
            let slot = slot.clone();
            let argument = argument.clone();
            move || {
                if slot[0].load(Acquire) != 0 {
                    assert_eq!(slot.each_ref().map(|word| word.load(Relaxed)), [7; 8]);
                    assert_eq!(argument.load(Relaxed), 9);
                }
            }
        });
        argument.store(9, Relaxed);
        slot::write_body(&slot, &[7; 8]);
        slot::publish(&slot, 7);
        command_processor.join().unwrap();
    });
}

#[test]
fn whoever_sees_a_signal_complete_sees_the_new_epoch() {
    check(|| {
        let first_sight = Arc::new(FirstSight::default());
        first_sight.reset();
        let epoch = Arc::new(AtomicU64::new(0));
        let observe = move || {
            first_sight.note(|| {
                epoch.fetch_add(1, Relaxed);
            });
            assert_ne!(epoch.load(Relaxed), 0);
        };
        let other = thread::spawn(observe.clone());
        observe();
        other.join().unwrap();
    });
}

/// Two conditions, and an event like KFD's: it stays set until one sleeper consumes it.
#[derive(Default)]
struct Process {
    sleepers: Sleepers,
    conditions: [AtomicBool; 2],
    is_event_set: Mutex<bool>,
    event: Condvar,
}

impl Process {
    fn set_event(&self) {
        *self.is_event_set.lock().unwrap() = true;
        self.event.notify_one();
    }

    fn sleep_on_event(&self) -> Result<(), ()> {
        let mut is_set = self.is_event_set.lock().unwrap();
        while !*is_set {
            is_set = self.event.wait(is_set).unwrap();
        }
        *is_set = false;
        Ok(())
    }

    /// No sleep times out under loom, so a lost wake-up shows as a deadlock.
    fn wait_for(&self, condition: usize) {
        let mut ready = || self.conditions[condition].load(Acquire);
        while !self
            .sleepers
            .sleep(&mut ready, Duration::MAX, || self.sleep_on_event())
            .unwrap()
        {}
    }
}

/// Makes two waiters' conditions true, and calls `wake` after each.
fn check_two_waiters(wake: fn(&Process)) {
    check(move || {
        let process = Arc::new(Process::default());
        let waiters = [0, 1].map(|condition| {
            let process = process.clone();
            thread::spawn(move || process.wait_for(condition))
        });
        for condition in &process.conditions {
            condition.store(true, Release);
            wake(&process);
        }
        for waiter in waiters {
            waiter.join().unwrap();
        }
    });
}

#[test]
fn interrupts_wake_every_waiter() {
    check_two_waiters(Process::set_event);
}

#[test]
fn the_cpu_wakes_every_waiter_though_it_sets_the_event_only_for_a_leader() {
    check_two_waiters(|process| {
        if process.sleepers.has_leader() {
            process.set_event();
        }
    });
}

//! Timelines with a test as the GPU.

use std::sync::mpsc;

use super::*;
use crate::ErrorKind;
use crate::testing::{Gate, TestCore, wait_until};
use crate::work::Report;

fn launch(test: &TestCore, timeline: &Arc<Timeline>, tag: u64) {
    let mut kernel = test.kernel(tag);
    let mut locked = timeline.lock();
    if !locked.try_submit(&mut kernel).unwrap() {
        locked.defer_work(kernel, 0).unwrap();
    }
}

fn hold(timeline: &Arc<Timeline>) -> Gate {
    let (gate, step) = Gate::with_step();
    timeline.lock().add_host_step(step).unwrap();
    gate
}

fn mark(timeline: &Arc<Timeline>) -> Marker {
    timeline
        .lock()
        .mark()
        .unwrap()
        .expect("the timeline has had work")
}

#[test]
fn work_behind_a_host_step_stays_out_of_the_queue_until_the_step_ends() {
    let test = TestCore::default();
    let timeline = test.timeline();
    launch(&test, &timeline, 1);
    let gate = hold(&timeline);
    launch(&test, &timeline, 2);
    let end = mark(&timeline);
    assert_eq!(test.run_gpu(), [1]);
    assert!(timeline.lock().waits_for_host() && !end.is_complete());

    gate.open();
    assert_eq!(test.run_gpu_until(|| end.is_complete()), [2]);
    assert!(timeline.lock().is_idle());
}

#[test]
fn a_host_task_runs_only_after_the_gpu_work_before_it() {
    let test = TestCore::default();
    let timeline = test.timeline();
    launch(&test, &timeline, 1);
    let kernel_end = mark(&timeline);
    let (sender, receiver) = mpsc::channel();
    let task = move || {
        sender.send(kernel_end.is_complete()).unwrap();
        Ok(())
    };
    timeline
        .lock()
        .add_host_step(HostStep::task("a task", task))
        .unwrap();
    assert!(receiver.recv_timeout(Duration::from_millis(20)).is_err());
    test.run_gpu();
    assert_eq!(receiver.recv(), Ok(true));
}

#[test]
fn a_wait_for_a_held_timeline_holds_its_own_timeline_and_no_other() {
    let test = TestCore::default();
    let [held, waiting, other] = [(); 3].map(|()| test.timeline());
    let gate = hold(&held);
    launch(&test, &held, 1);
    let promised = mark(&held);
    waiting.lock().wait_for(&promised, OnFailure::Fail).unwrap();
    launch(&test, &waiting, 2);
    launch(&test, &other, 3);
    let end = mark(&waiting);
    assert_eq!(test.run_gpu(), [3]);
    assert!(waiting.lock().waits_for_host());

    gate.open();
    assert_eq!(test.run_gpu_until(|| end.is_complete()), [1, 2]);
}

#[test]
fn a_failed_step_drops_the_work_behind_it_and_tells_the_callbacks() {
    let test = TestCore::default();
    let timeline = test.timeline();
    let gate = hold(&timeline);
    launch(&test, &timeline, 1);
    let (sender, receiver) = mpsc::channel();
    let callback = HostStep::callback("a callback", move |earlier| {
        sender.send(earlier).unwrap();
        Ok(())
    });
    timeline.lock().add_host_step(callback).unwrap();
    let end = mark(&timeline);

    gate.fail("the peer died");
    assert!(test.run_gpu_until(|| end.is_complete()).is_empty());
    assert_eq!(
        receiver.recv().unwrap().unwrap_err().to_string(),
        "the peer died"
    );
    assert_eq!(end.query().unwrap_err().to_string(), "the peer died");
    assert!(
        mark(&timeline).query().is_err(),
        "a later marker has failed too"
    );
}

#[test]
fn a_marker_fails_at_once_but_is_complete_only_after_the_earlier_kernels() {
    let test = TestCore::default();
    let [failing, waiting] = [(); 2].map(|()| test.timeline());
    let gate = hold(&failing);
    let awaited = mark(&failing);
    launch(&test, &waiting, 1);
    waiting.lock().wait_for(&awaited, OnFailure::Fail).unwrap();
    launch(&test, &waiting, 2);
    let end = mark(&waiting);

    gate.fail("the peer died");
    assert!(
        end.wait(test.core.system, &"the end", Report::InPassing)
            .is_err()
    );
    assert!(!end.is_complete(), "the first kernel is still running");
    assert_eq!(test.run_gpu_until(|| end.is_complete()), [1]);
}

#[test]
fn a_wait_that_needs_no_results_goes_on_after_a_failure() {
    let test = TestCore::default();
    let [failing, waiting] = [(); 2].map(|()| test.timeline());
    let gate = hold(&failing);
    let awaited = mark(&failing);
    waiting.lock().wait_for(&awaited, OnFailure::GoOn).unwrap();
    launch(&test, &waiting, 1);
    let end = mark(&waiting);
    gate.fail("the peer died");
    assert_eq!(test.run_gpu_until(|| end.is_complete()), [1]);
    assert!(end.query().unwrap());
}

#[test]
fn a_full_queue_defers_work_in_order_and_leaves_the_wait_to_the_end_of_the_call() {
    let test = TestCore::default();
    let timeline = test.timeline();
    let mut launched = 0;
    while !call::has_epilogue() {
        launch(&test, &timeline, launched);
        launched += 1;
    }
    // This is what a query does, and it must not block.
    let end = mark(&timeline);
    assert!(!end.is_complete());

    let gpu = std::thread::spawn(move || test.run_gpu_until(|| end.is_complete()));
    call::run_epilogue().unwrap();
    assert_eq!(gpu.join().unwrap(), Vec::from_iter(0..launched));
}

#[test]
fn a_panic_in_a_step_fails_the_timeline_and_does_not_hold_it() {
    let test = TestCore::default();
    for panics_on_host in [true, false] {
        let timeline = test.timeline();
        let gate = hold(&timeline);
        if panics_on_host {
            timeline
                .lock()
                .add_host_step(HostStep::task("a task", || panic!("a bug")))
                .unwrap();
        } else {
            timeline.lock().defer_work(|_| panic!("a bug"), 0).unwrap();
        }
        let end = mark(&timeline);
        gate.open();
        test.run_gpu_until(|| end.is_complete());
        assert_eq!(end.query().unwrap_err().kind(), ErrorKind::Bug);
    }
}

#[test]
fn a_task_that_waits_for_its_own_timeline_gets_an_error() {
    let test = TestCore::default();
    let timeline = test.timeline();
    let own = timeline.clone();
    let task = move || mark(&own).wait(own.system(), &own, Report::InPassing);
    timeline
        .lock()
        .add_host_step(HostStep::task("a task", task))
        .unwrap();
    wait_until(|| timeline.lock().failure().is_some());
    assert_eq!(
        mark(&timeline).query().unwrap_err().kind(),
        ErrorKind::NotSupported
    );
}

#[test]
fn a_reset_ends_the_waits_of_a_held_timeline() {
    let test = TestCore::default();
    let timeline = test.timeline();
    launch(&test, &timeline, 1);
    let (sender, receiver) = mpsc::channel();
    let callback = HostStep::callback("a callback", move |earlier| {
        sender.send(earlier).unwrap();
        Ok(())
    });
    timeline.lock().add_host_step(callback).unwrap();
    test.fake.fail(hsa_backend::Failure::Reset);
    test.fake.interrupt();
    assert_eq!(
        receiver.recv().unwrap().unwrap_err().kind(),
        ErrorKind::WorkFailed
    );
}

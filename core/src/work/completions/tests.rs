//! Completions with a test as the GPU.

use std::sync::mpsc;

use super::*;
use crate::testing::{Gate, TestCore, wait_until};

/// Launches a kernel, and returns the marker after it.
fn launch(test: &TestCore, timeline: &Arc<Timeline>) -> Marker {
    let mut locked = timeline.lock();
    let mut kernel = test.kernel(0);
    if !locked.try_submit(&mut kernel).unwrap() {
        locked.defer_work(kernel, 0).unwrap();
    }
    locked.mark().unwrap().unwrap()
}

#[test]
fn actions_run_in_their_timeline_s_order_even_if_a_later_one_has_nothing_to_wait_for() {
    let test = TestCore::default();
    let timeline = test.timeline();
    let (sender, receiver) = mpsc::channel();
    for (number, marker) in [
        Some(launch(&test, &timeline)),
        None,
        Some(launch(&test, &timeline)),
    ]
    .into_iter()
    .enumerate()
    {
        let sender = sender.clone();
        test.core
            .completions
            .after(&timeline, marker, move |_| sender.send(number).unwrap())
            .unwrap();
    }
    test.core.completions.run_ready();
    assert!(receiver.try_recv().is_err());
    test.run_gpu();
    assert_eq!(
        Vec::from_iter(receiver.iter().take(3)),
        [0, 1, 2],
        "the thread runs them unasked"
    );
}

#[test]
fn a_caller_that_sees_a_promised_marker_complete_finds_its_action_done() {
    let test = TestCore::default();
    let timeline = test.timeline();
    for _ in 0..300 {
        let (gate, step) = Gate::with_step();
        timeline.lock().add_host_step(step).unwrap();
        let marker = timeline.lock().mark().unwrap().unwrap();
        let resource = Arc::new(());
        test.core
            .completions
            .keep_until(&timeline, marker.clone(), resource.clone())
            .unwrap();
        gate.open();
        while !marker.is_complete() {
            std::thread::yield_now();
        }
        test.core.completions.run_ready();
        assert_eq!(Arc::strong_count(&resource), 1);
    }
}

#[test]
fn one_timeline_s_actions_do_not_wait_for_another_s() {
    let test = TestCore::default();
    let [held, free] = [(); 2].map(|()| test.timeline());
    let (_gate, step) = Gate::with_step();
    held.lock().add_host_step(step).unwrap();
    let [slow, quick] = [(); 2].map(|()| Arc::new(()));
    test.core
        .completions
        .keep_until(&held, launch(&test, &held), slow.clone())
        .unwrap();
    test.core
        .completions
        .keep_until(&free, launch(&test, &free), quick.clone())
        .unwrap();
    test.run_gpu_until(|| Arc::strong_count(&quick) == 1);
    assert_eq!(Arc::strong_count(&slow), 2);
}

#[test]
fn an_action_that_panics_costs_no_other_its_turn() {
    let test = TestCore::default();
    let timeline = test.timeline();
    let marker = launch(&test, &timeline);
    let resource = Arc::new(());
    test.core
        .completions
        .after(&timeline, Some(marker.clone()), |_| panic!("a bug"))
        .unwrap();
    test.core
        .completions
        .keep_until(&timeline, marker, resource.clone())
        .unwrap();
    test.run_gpu();
    wait_until(|| Arc::strong_count(&resource) == 1 && test.core.completions.is_empty());
}

#[test]
fn after_a_reset_actions_get_the_error_and_nothing_is_freed() {
    let test = TestCore::default();
    let timeline = test.timeline();
    let marker = launch(&test, &timeline);
    let resource = Arc::new(());
    let (sender, receiver) = mpsc::channel();
    test.core
        .completions
        .keep_until(&timeline, marker.clone(), resource.clone())
        .unwrap();
    test.core
        .completions
        .after(&timeline, Some(marker), move |outcome| {
            sender.send(outcome).unwrap()
        })
        .unwrap();
    test.fake.fail(hsa_backend::Failure::Reset);
    test.fake.interrupt();
    assert!(receiver.recv().unwrap().is_err());
    assert_eq!(Arc::strong_count(&resource), 2);
}

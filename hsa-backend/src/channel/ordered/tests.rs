//! Channels and the pools behind them, with a test as the GPU.

use super::copies::SDMA_THRESHOLD;
use super::*;
use crate::failure::Failure;
use crate::launch::Kernel;
use crate::launch::{Batch, GridSync, Shape};
use crate::memory::{Extent, Region};
use crate::options::Options;
use crate::queue::ring::SEGMENT_PACKETS;
use crate::signal::Request;
use crate::system::Gpu;
use crate::testing::{FakeSystem, Retired};

const NORMAL: QueueClass = QueueClass::Plain(Priority::Normal);
const LARGE_COPY: u64 = 10 << 20;

struct Bench {
    fake: FakeSystem,
    gpu: &'static Gpu,
    kernel: Kernel,
}

impl Bench {
    fn new() -> Self {
        Self::of(FakeSystem::new(1))
    }

    fn with_max_queues(count: usize) -> Self {
        Self::of(FakeSystem::with_options(
            1,
            Options {
                max_queues: Some(count),
                ..Options::default()
            },
        ))
    }

    fn of(fake: FakeSystem) -> Self {
        Self {
            fake,
            gpu: &fake.system().gpus()[0],
            kernel: fake.kernel(),
        }
    }

    fn with_dispatch<T>(&self, tag: u64, submit: impl FnOnce(&Dispatch<'_>) -> T) -> T {
        let shape = Shape::simple(&self.kernel, [1; 3], [1; 3]);
        submit(&Dispatch::packed(&self.kernel, &shape, &tag.to_le_bytes()))
    }

    fn launch(&self, channel: &mut Channel, tag: u64) -> Result<()> {
        // SAFETY: no kernel runs.
        self.with_dispatch(tag, |dispatch| unsafe {
            channel.dispatch_out_of_line(dispatch)
        })
    }

    /// A new stream's channel, with one kernel in it.
    fn busy_channel(&self, class: QueueClass, tag: u64) -> Channel {
        let mut channel = self.gpu.channel(class);
        self.launch(&mut channel, tag).unwrap();
        channel
    }

    /// Runs one queue as far as it can go.
    fn run_queue(&self, queue: usize) -> Vec<u64> {
        tags(std::iter::from_fn(|| self.fake.step_queue(queue)))
    }
}

/// The first argument of each kernel, and the size of each SDMA copy.
fn tags(packets: impl IntoIterator<Item = Retired>) -> Vec<u64> {
    let tag = |retired| match retired {
        Retired::Dispatch { first_argument, .. } => Some(first_argument),
        Retired::Copy(bytes) => Some(bytes),
        _ => None,
    };
    packets.into_iter().filter_map(tag).collect()
}

fn copy(channel: &mut Channel, bytes: u64, route: Route) -> Result<()> {
    // SAFETY: no copy runs.
    unsafe {
        channel.copy(
            Region::linear(1 << 32),
            Region::linear(2 << 32),
            Extent::linear(bytes),
            route,
        )
    }
}

fn is_busy<T>(outcome: Result<T>, cause: BusyCause) -> bool {
    matches!(outcome, Err(Error::Busy(busy)) if busy.cause == cause)
}

#[test]
fn a_mark_follows_the_work_and_releases_to_the_system() {
    let bench = Bench::new();
    let mut channel = bench.gpu.channel(NORMAL);
    assert!(channel.is_idle() && channel.mark().unwrap().is_none());
    assert_eq!(bench.fake.compute_queues(), 0);

    bench.launch(&mut channel, 1).unwrap();
    let signal = channel.mark().unwrap().unwrap();
    assert_eq!(channel.mark().unwrap().unwrap().address(), signal.address());
    channel.mark_anew().unwrap();
    bench.launch(&mut channel, 2).unwrap();
    assert!(!signal.is_complete());
    let expected = [
        Retired::Commands,
        Retired::Dispatch {
            first_argument: 1,
            acquires_from_system: true,
        },
        Retired::Barrier {
            releases_to_system: true,
        },
        Retired::Barrier {
            releases_to_system: false,
        },
        Retired::Dispatch {
            first_argument: 2,
            acquires_from_system: true,
        },
    ];
    assert_eq!(bench.fake.run_all(), expected);
    assert!(signal.is_complete() && !channel.is_idle());
}

#[test]
fn seeing_one_channel_finish_makes_another_acquire_from_the_system() {
    let bench = Bench::new();
    let mut reader = bench.busy_channel(NORMAL, 1);
    let mut writer = bench.gpu.channel(NORMAL);
    copy(&mut writer, LARGE_COPY, Route::Link).unwrap();
    bench.fake.run_all();
    assert!(writer.is_idle());
    bench.launch(&mut reader, 2).unwrap();
    assert_eq!(
        bench.fake.run_all(),
        [Retired::Dispatch {
            first_argument: 2,
            acquires_from_system: true
        }]
    );
}

#[test]
fn busy_channels_get_a_queue_each_and_an_idle_queue_is_reused() {
    let bench = Bench::new();
    let _first = bench.busy_channel(NORMAL, 1);
    let _second = bench.busy_channel(NORMAL, 2);
    assert_eq!(bench.fake.compute_queues(), 2);
    assert_eq!(bench.run_queue(0), [1]);
    let _third = bench.busy_channel(NORMAL, 3);
    assert_eq!(bench.fake.compute_queues(), 2);
    assert_eq!(bench.run_queue(0), [3]);
}

#[test]
fn at_the_limit_a_channel_waits_for_an_idle_queue_and_not_behind_an_endless_kernel() {
    let bench = Bench::with_max_queues(2);
    let _endless = bench.busy_channel(NORMAL, 1);
    let _brief = bench.busy_channel(NORMAL, 2);
    assert_eq!(bench.run_queue(1), [2]);
    let mut third = bench.gpu.channel(NORMAL);
    assert!(is_busy(bench.launch(&mut third, 3), BusyCause::NoIdleQueue));
    bench.run_queue(1);
    bench.launch(&mut third, 3).unwrap();
    assert_eq!(bench.run_queue(1), [3]);
    assert_eq!(bench.fake.compute_queues(), 2);
}

#[test]
fn channels_that_share_a_queue_each_keep_their_order() {
    let bench = Bench::with_max_queues(1);
    let mut first = bench.busy_channel(NORMAL, 1);
    let mut second = bench.busy_channel(NORMAL, 2);
    bench.launch(&mut first, 3).unwrap();
    bench.launch(&mut second, 4).unwrap();
    assert_eq!(bench.run_queue(0), [1, 2, 3, 4]);
}

#[test]
fn work_after_a_wait_stays_behind_the_signal() {
    for is_idle_at_the_wait in [true, false] {
        let bench = Bench::new();
        let signal = bench.busy_channel(NORMAL, 1).mark().unwrap().unwrap();
        let mut waiting = bench.gpu.channel(NORMAL);
        if !is_idle_at_the_wait {
            bench.launch(&mut waiting, 0).unwrap();
        }
        waiting.wait_for(&signal).unwrap();
        bench.launch(&mut waiting, 2).unwrap();
        assert!(!bench.run_queue(1).contains(&2));
        assert_eq!(bench.run_queue(0), [1]);
        assert_eq!(bench.run_queue(1), [2]);
    }
}

#[test]
fn a_copy_engine_runs_between_the_kernels_around_it() {
    let bench = Bench::new();
    let mut channel = bench.busy_channel(NORMAL, 1);
    copy(&mut channel, LARGE_COPY, Route::Link).unwrap();
    bench.launch(&mut channel, 2).unwrap();
    let retired = bench.fake.run_all();
    assert!(retired.contains(&Retired::Copy(LARGE_COPY)));
    assert_eq!(tags(retired), [1, LARGE_COPY, 2]);
}

#[test]
fn a_copy_takes_a_kernel_if_it_is_small_or_local_or_finds_the_engines_busy() {
    let bench = Bench::new();
    let by_engine = || {
        bench
            .fake
            .run_all()
            .iter()
            .filter(|packet| matches!(packet, Retired::Copy(_)))
            .count()
    };
    copy(
        &mut bench.gpu.channel(NORMAL),
        SDMA_THRESHOLD - 1,
        Route::Link,
    )
    .unwrap();
    copy(&mut bench.gpu.channel(NORMAL), LARGE_COPY, Route::Local).unwrap();
    assert_eq!(by_engine(), 0);
    for _ in 0..3 {
        copy(&mut bench.gpu.channel(NORMAL), LARGE_COPY, Route::Link).unwrap();
    }
    assert_eq!(by_engine(), 2);
}

#[test]
fn copies_go_round_the_copy_engines_ring() {
    let bench = Bench::new();
    let mut channel = bench.gpu.channel(NORMAL);
    for _ in 0..10_000 {
        copy(&mut channel, LARGE_COPY, Route::Link).unwrap();
        assert_eq!(bench.fake.run_all(), [Retired::Copy(LARGE_COPY)]);
    }
}

#[test]
fn a_copy_engine_interrupts_on_request_and_promptly_only_after_its_last_copy() {
    let bench = Bench::new();
    let mut channel = bench.gpu.channel(NORMAL);
    let mut next_copy = || {
        copy(&mut channel, LARGE_COPY, Route::Link).unwrap();
        channel.mark().unwrap().unwrap()
    };
    let [first, second] = [next_copy(), next_copy()];
    assert_eq!(first.request_interrupt(), Request::Refused);
    assert_eq!(second.request_interrupt(), Request::Granted);
    next_copy();
    // The interrupt comes with the packets between the second copy and the third.
    for interrupts in [false, false, true] {
        assert_eq!(bench.fake.step(), Some(Retired::Copy(LARGE_COPY)));
        assert_eq!(bench.fake.take_interrupt(), interrupts);
    }
    assert!(bench.fake.step().is_none() && !bench.fake.take_interrupt());
}

#[test]
fn a_signal_that_is_recycled_forgets_its_request_and_its_copy_engine() {
    let bench = Bench::new();
    let mut channel = bench.gpu.channel(NORMAL);
    copy(&mut channel, LARGE_COPY, Route::Link).unwrap();
    let signal = channel.mark().unwrap().unwrap();
    signal.request_interrupt();
    bench.fake.run_all();
    // The next copy makes the engine and the channel let go of the signal.
    copy(&mut channel, LARGE_COPY, Route::Link).unwrap();
    let signal = signal.recycle().unwrap();
    assert!(!signal.will_interrupt());
    assert_eq!(signal.request_interrupt(), Request::Racing);
}

#[test]
fn a_launch_in_any_order_is_never_its_own_mark() {
    let bench = Bench::new();
    let mut channel = bench.gpu.channel(NORMAL);
    let mut packets_for = |shape: Shape| {
        let dispatch = Dispatch::packed(&bench.kernel, &shape, &[0; 8]);
        // SAFETY: no kernel runs.
        unsafe { channel.dispatch(&dispatch) }.unwrap();
        channel.mark().unwrap();
        bench.fake.run_all().len()
    };
    let shape = Shape::simple(&bench.kernel, [1; 3], [1; 3]);
    for _ in 0..3 {
        packets_for(shape);
    }
    assert_eq!(packets_for(shape), 1);
    assert_eq!(packets_for(shape.in_any_order()), 2);
}

#[test]
fn a_mark_for_a_sleeper_is_sure_to_interrupt_after_a_kernel_or_a_copy() {
    let bench = Bench::new();
    let mut channel = bench.busy_channel(NORMAL, 1);
    let is_sure = |signal: Result<Option<Signal>>| signal.unwrap().unwrap().will_surely_interrupt();
    assert!(is_sure(channel.mark_for_sleeper()));
    copy(&mut channel, LARGE_COPY, Route::Link).unwrap();
    assert!(is_sure(channel.mark_for_sleeper()));
    bench.launch(&mut channel, 2).unwrap();
    channel.mark().unwrap().unwrap().request_interrupt();
    assert!(
        !is_sure(channel.mark_for_sleeper()),
        "that request came late"
    );
}

#[test]
fn work_after_a_copy_and_a_wait_stays_behind_both() {
    for is_copy_next in [true, false] {
        let bench = Bench::new();
        let signal = bench.busy_channel(NORMAL, 1).mark().unwrap().unwrap();
        let mut channel = bench.gpu.channel(NORMAL);
        copy(&mut channel, LARGE_COPY, Route::Link).unwrap();
        channel.wait_for(&signal).unwrap();
        if is_copy_next {
            copy(&mut channel, 2 * LARGE_COPY, Route::Link).unwrap();
            assert_eq!(bench.fake.compute_queues(), 1);
            assert_eq!(bench.fake.step_copy(), Some(Retired::Copy(LARGE_COPY)));
            assert_eq!(bench.fake.step_copy(), None);
            assert_eq!(tags(bench.fake.run_all()), [1, 2 * LARGE_COPY]);
        } else {
            bench.launch(&mut channel, 2).unwrap();
            assert_eq!(tags(bench.fake.run_all()), [1, LARGE_COPY, 2]);
        }
    }
}

#[test]
fn resident_arguments_give_the_same_launches_lap_after_lap() {
    let bench = Bench::new();
    let mut channel = bench.gpu.channel(NORMAL);
    for count in [1, 2, 3, 777, 5 * u64::from(SEGMENT_PACKETS)] {
        let mut batch = Batch::default();
        for tag in 0..count {
            bench.with_dispatch(tag, |dispatch| batch.push(dispatch));
        }
        for replay in 1..8 {
            bench.gpu.prepare_replay(&batch);
            assert_eq!(batch.has_memory(), replay >= 2);
            let mut seen = Vec::new();
            let end = loop {
                // SAFETY: no kernel runs.
                match unsafe { channel.replay_with_end(&batch) } {
                    Ok(end) => break end,
                    refusal => assert!(is_busy(refusal, BusyCause::QueueFull)),
                }
                seen.extend(bench.run_queue(0));
            };
            while !end.is_complete() {
                seen.extend(tags([bench.fake.step().unwrap()]));
            }
            assert!(seen.into_iter().eq(0..count));
            assert!(bench.fake.step().is_none() && !channel.is_idle());
        }
    }
}

#[test]
fn a_refused_replay_goes_on_where_it_stopped() {
    let bench = Bench::new();
    let count = 5 * u64::from(SEGMENT_PACKETS);
    let mut batch = Batch::default();
    for tag in 0..count {
        bench.with_dispatch(tag, |dispatch| batch.push(dispatch));
    }
    let mut channel = bench.gpu.channel(NORMAL);
    // SAFETY: no kernel runs.
    let mut replay = || unsafe { channel.replay(&batch, AfterBatch::Mark) };
    assert!(is_busy(replay(), BusyCause::QueueFull));
    let mut seen = bench.run_queue(0);
    replay().unwrap();
    seen.extend(bench.run_queue(0));
    assert!(seen.into_iter().eq(0..count));
    assert!(channel.is_idle());
}

#[test]
fn a_cooperative_grid_gets_a_queue_though_streams_have_all_that_the_gpu_runs() {
    let mut node = FakeSystem::mi100();
    node.compute_queues = 2;
    let bench = Bench::of(FakeSystem::with_nodes(vec![node], Options::default()));
    let mut stream = bench.busy_channel(NORMAL, 1);
    let mut channel = bench.gpu.channel(NORMAL);
    let mut launch_grid = || {
        bench.with_dispatch(77, |grid| {
            // SAFETY: no kernel runs.
            unsafe { channel.dispatch_cooperative(grid, &GridSync::default()) }
        })
    };
    assert!(is_busy(launch_grid(), BusyCause::NoIdleQueue));
    // The stream may not keep the one queue busy, nor take it back once it has drained.
    assert!(is_busy(
        bench.launch(&mut stream, 2),
        BusyCause::NoIdleQueue
    ));
    bench.fake.run_all();
    launch_grid().unwrap();
    assert_eq!(bench.fake.compute_queues(), 1);
    assert_eq!(tags(bench.fake.run_all()).last(), Some(&77));
}

#[test]
fn an_internal_channel_avoids_a_streams_queue_and_waits_for_room() {
    let bench = Bench::with_max_queues(1);
    let _endless = bench.busy_channel(NORMAL, 1);
    let count = 5 * u64::from(SEGMENT_PACKETS);
    let mut channel = bench.gpu.internal_channel();
    bench.launch(&mut channel, 0).unwrap();
    let mut seen = Vec::new();
    std::thread::scope(|scope| {
        let submitter = scope.spawn(|| {
            (1..count).try_for_each(|tag| bench.launch(&mut channel, tag))?;
            channel.finish("a test")
        });
        while !submitter.is_finished() {
            seen.extend(bench.run_queue(1));
            std::thread::yield_now();
        }
        submitter.join().unwrap().unwrap();
    });
    assert!(seen.into_iter().eq(0..count));
}

#[test]
fn a_failure_ends_the_wait_of_an_internal_channel() {
    let bench = Bench::new();
    let mut channel = bench.gpu.internal_channel();
    bench.launch(&mut channel, 1).unwrap();
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| channel.finish("a test"));
        bench.fake.fail(Failure::Reset);
        assert!(matches!(
            waiter.join().unwrap(),
            Err(Error::Gpu(Failure::Reset))
        ));
    });
}

#[test]
fn a_stall_names_the_kernel_that_a_signal_is_behind() {
    let bench = Bench::new();
    let signal = bench.busy_channel(NORMAL, 1).mark().unwrap().unwrap();
    bench.fake.step().unwrap();
    assert_eq!(
        signal.stall("a test").what,
        "a test; GPU 0 is running kernel coxa_fill"
    );
}

#[test]
fn sweeps_destroy_idle_queues_but_for_one_and_never_a_busy_one() {
    let bench = Bench::new();
    let mut channels = [1, 2, 3].map(|tag| bench.busy_channel(NORMAL, tag));
    for _ in 0..10 {
        bench.gpu.engines.compute.sweep();
        bench.run_queue(0);
        bench.run_queue(1);
    }
    assert_eq!(bench.fake.compute_queues(), 2);
    assert_eq!(bench.run_queue(2), [3]);
    // The channel whose queue is gone finds another.
    bench.launch(&mut channels[1], 4).unwrap();
    assert_eq!(tags(bench.fake.run_all()), [4]);
}

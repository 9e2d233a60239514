//! One ring, with a test as its command processor.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::busy::Busy;
use crate::launch::{Batch, Kernel, Shape, Sizes};
use crate::options::Options;
use crate::queue::{LockedRing, Priority, Requester};
use crate::testing::{FakeSystem, Retired};

const MI100: u32 = 90008;
/// It has its arguments in VRAM.
const MI300X: u32 = 90402;

struct Bench {
    fake: FakeSystem,
    ring: LockedRing,
    kernel: Kernel,
}

impl Bench {
    /// A ring whose first packet has been retired.
    fn new(target_version: u32) -> Self {
        let mut node = FakeSystem::mi100();
        node.target_version = target_version;
        let fake = FakeSystem::with_nodes(vec![node], Options::default());
        let pool = &fake.system().gpus()[0].engines.compute;
        let ring = pool
            .take(&QueueClass::Plain(Priority::Normal), Requester::Runtime)
            .unwrap()
            .ring;
        assert_eq!(fake.run_all(), [Retired::Commands]);
        Self {
            fake,
            ring,
            kernel: fake.kernel(),
        }
    }

    fn launch_with_stack(&mut self, argument: u64, private_size: u32) -> Result<()> {
        let shape = Shape::new(
            &self.kernel,
            Sizes {
                grid: [64, 1, 1],
                block: [64, 1, 1],
                dynamic_lds: 0,
                private_size,
            },
        );
        let argument = argument.to_le_bytes();
        let dispatch = Dispatch::packed(&self.kernel, &shape, &argument);
        // SAFETY: no kernel runs.
        unsafe {
            self.ring
                .dispatch(&dispatch, Scope::Agent, &LaunchAddresses::default())
        }
    }

    fn launch(&mut self, argument: u64) -> Result<()> {
        self.launch_with_stack(argument, 0)
    }

    fn append(&mut self, batch: &Batch) {
        let replay = Replay {
            batch,
            packets: &[],
            acquire: Scope::Agent,
            end: None,
        };
        // SAFETY: no kernel runs.
        unsafe { self.ring.append_batch(&replay, &mut 0) }.unwrap();
    }

    /// Runs everything, and returns the arguments that the kernels saw.
    fn run(&self) -> Vec<u64> {
        let argument = |retired| match retired {
            Retired::Dispatch { first_argument, .. } => Some(first_argument),
            _ => None,
        };
        self.fake
            .run_all()
            .into_iter()
            .filter_map(argument)
            .collect()
    }
}

#[track_caller]
fn refusal<T>(outcome: Result<T>, cause: BusyCause) -> Box<Busy> {
    match outcome {
        Err(Error::Busy(busy)) if busy.cause == cause => busy,
        other => panic!("expected {cause:?}, not {:?}", other.err()),
    }
}

#[test]
fn a_full_ring_refuses_work_until_its_oldest_segment_is_done() {
    let mut bench = Bench::new(MI100);
    let mut accepted = 0;
    while bench.launch(accepted).is_ok() {
        accepted += 1;
    }
    // The packet that a new ring starts with takes one place.
    assert_eq!(accepted, SEGMENTS as u64 * u64::from(SEGMENT_PACKETS) - 1);
    let written = bench.ring.write_index();
    let busy = refusal(bench.launch(accepted), BusyCause::QueueFull);
    assert_eq!(bench.ring.write_index(), written);

    // Every kernel of the segment has started, but only its signal frees it.
    for _ in 1..SEGMENT_PACKETS {
        bench.fake.step().unwrap();
    }
    refusal(bench.launch(accepted), BusyCause::QueueFull);
    bench.fake.step().unwrap();
    assert!(busy.is_over());
    bench.launch(accepted).unwrap();
}

#[test]
fn a_full_ring_still_has_room_for_a_checkpoint() {
    let mut bench = Bench::new(MI100);
    while bench.launch(0).is_ok() {}
    let checkpoint = bench.ring.checkpoint().unwrap();
    bench.run();
    assert!(checkpoint.is_complete() && bench.ring.is_idle());
}

#[test]
fn arguments_last_until_their_kernel_runs_over_several_laps() {
    for target in [MI100, MI300X] {
        let mut bench = Bench::new(target);
        let count = 3 * RING_PACKETS as u64;
        let mut seen = Vec::new();
        for argument in 0..count {
            // The GPU runs as late as it can.
            while bench.launch(argument).is_err() {
                if let Retired::Dispatch { first_argument, .. } = bench.fake.step().unwrap() {
                    seen.push(first_argument);
                }
            }
        }
        seen.extend(bench.run());
        assert!(seen.into_iter().eq(0..count));
    }
}

#[test]
fn staged_bytes_share_a_segment_with_their_packet() {
    let mut bench = Bench::new(MI300X);
    let bytes = [0xab_u8; 32 << 10];
    let extent = Extent::linear(bytes.len() as u64);
    for _ in 0..20 {
        // SAFETY: the source is `bytes`.
        let staged = unsafe {
            bench
                .ring
                .stage(Region::linear(bytes.as_ptr() as u64), extent, 512)
        }
        .unwrap();
        bench.launch(0).unwrap();
        let segment = (staged.address - bench.ring.memory.arguments) / SEGMENT_STRIDE;
        assert_eq!(segment as usize, bench.ring.segment);
        // SAFETY: the ring keeps these bytes, and nothing writes to them meanwhile.
        let copy = unsafe { std::slice::from_raw_parts(staged.address as *const u8, bytes.len()) };
        assert!(copy == bytes);
    }
    assert_eq!(bench.ring.segment, 2);
}

#[test]
fn with_arguments_in_vram_no_header_is_valid_before_the_flush() {
    for (target, expected_type) in [
        (MI100, packet::TYPE_KERNEL_DISPATCH),
        (MI300X, packet::TYPE_INVALID),
    ] {
        let mut bench = Bench::new(target);
        let shape = Shape::simple(&bench.kernel, [1; 3], [1; 3]);
        let mut batch = Batch::default();
        for argument in [7u64, 8] {
            batch.push(&Dispatch::packed(
                &bench.kernel,
                &shape,
                &argument.to_le_bytes(),
            ));
        }
        bench.append(&batch);
        for slot in &bench.ring.slots()[1..3] {
            assert_eq!(slot[0].load(Relaxed) & 0xff, expected_type);
        }
        assert_eq!(bench.run(), []);
        bench.ring.flush();
        assert_eq!(bench.run(), [7, 8]);
    }
}

#[test]
fn a_batch_rings_no_doorbell_even_where_it_ends_a_segment() {
    for target in [MI100, MI300X] {
        let mut bench = Bench::new(target);
        let shape = Shape::simple(&bench.kernel, [1; 3], [1; 3]);
        let count = u64::from(SEGMENT_PACKETS) + 10;
        let mut batch = Batch::default();
        for argument in 0..count {
            batch.push(&Dispatch::packed(
                &bench.kernel,
                &shape,
                &argument.to_le_bytes(),
            ));
        }
        bench.append(&batch);
        assert_eq!(bench.fake.step(), None);
        bench.ring.flush();
        assert!(bench.run().into_iter().eq(0..count));
    }
}

#[test]
fn only_a_signal_shows_that_the_ring_is_idle() {
    let mut bench = Bench::new(MI100);
    bench.launch(0).unwrap();
    bench.run();
    assert!(!bench.ring.is_idle());
    bench.ring.checkpoint().unwrap();
    let written = bench.ring.write_index();
    bench.ring.checkpoint().unwrap();
    assert_eq!(
        bench.ring.write_index(),
        written,
        "the last packet had a signal already"
    );
    bench.run();
    assert!(bench.ring.is_idle());
}

#[test]
fn a_span_is_done_at_its_checkpoint_though_later_work_is_not() {
    let mut bench = Bench::new(MI100);
    let first = bench.ring.assign_to(1);
    bench.launch(0).unwrap();
    bench.ring.checkpoint().unwrap();
    let second = bench.ring.assign_to(2);
    bench.launch(0).unwrap();
    assert!(bench.ring.may_be_running(first));
    assert!(
        bench.ring.checkpoint_after(first).is_some()
            && bench.ring.checkpoint_after(second).is_none()
    );
    bench.fake.step().unwrap();
    bench.fake.step().unwrap();
    assert!(!bench.ring.may_be_running(first));
    assert!(bench.ring.may_be_running(second));
}

#[test]
fn a_signal_that_somebody_still_holds_is_not_recycled() {
    let mut bench = Bench::new(MI100);
    let held = bench.ring.new_signal().unwrap();
    bench.ring.signal(Fences::SYSTEM, &held).unwrap();
    let mut addresses = HashSet::new();
    for _ in 0..2 * RING_PACKETS {
        let signal = bench.ring.new_signal().unwrap();
        assert!(!signal.is_complete() && signal.address() != held.address());
        addresses.insert(signal.address());
        bench.ring.signal(Fences::NONE, &signal).unwrap();
        bench.run();
    }
    assert!(held.is_complete());
    assert!(addresses.len() < 100, "the others are, and soon");
}

#[test]
fn a_signal_is_not_recycled_before_the_packets_that_name_it_have_run() {
    let mut bench = Bench::new(MI100);
    let submit_signal = |bench: &mut Bench| {
        let signal = bench.ring.new_signal().unwrap();
        bench.ring.signal(Fences::NONE, &signal).unwrap();
        signal
    };
    let awaited = submit_signal(&mut bench);
    for _ in 0..200 {
        submit_signal(&mut bench);
    }
    bench.run();
    bench.ring.wait_for(&awaited).unwrap();
    let mut in_flight = HashSet::from([awaited.address()]);
    drop(awaited);
    for _ in 0..500 {
        assert!(in_flight.insert(submit_signal(&mut bench).address()));
    }
    bench.run();
    assert!(bench.ring.is_idle());
}

#[test]
fn only_an_idle_ring_is_rewound() {
    for target in [MI100, MI300X] {
        let mut bench = Bench::new(target);
        let start = bench.ring.next_free_argument();
        for argument in [1, 2] {
            bench.launch(argument).unwrap();
            bench.ring.checkpoint().unwrap();
            bench.ring.rewind_if_idle();
        }
        assert_eq!(bench.run(), [1, 2]);
        bench.ring.rewind_if_idle();
        assert_eq!(bench.ring.next_free_argument(), start);
        assert_eq!(bench.ring.flushed_up_to, start);
        bench.launch(3).unwrap();
        assert_eq!(bench.run(), [3]);
    }
}

#[test]
fn a_rewound_ring_takes_as_much_as_a_new_one_and_overwrites_nothing() {
    let mut bench = Bench::new(MI100);
    for _ in 0..SEGMENT_PACKETS * 5 / 2 {
        bench.launch(0).unwrap();
    }
    bench.ring.checkpoint().unwrap();
    bench.run();
    bench.ring.rewind_if_idle();
    let accepted = (0..)
        .take_while(|&argument| bench.launch(argument).is_ok())
        .count() as u64;
    assert_eq!(accepted, SEGMENTS as u64 * u64::from(SEGMENT_PACKETS));
    assert!(bench.run().into_iter().eq(0..accepted));
}

#[test]
fn signals_that_were_made_elsewhere_do_not_pile_up() {
    let mut bench = Bench::new(MI100);
    for _ in 0..3 * RING_PACKETS {
        let signal = bench.fake.system().new_signal().unwrap();
        bench.ring.signal(Fences::NONE, &signal).unwrap();
        bench.run();
        bench.ring.rewind_if_idle();
    }
    assert!(bench.ring.signals.submitted().len() <= RING_PACKETS);
}

#[test]
fn scratch_grows_only_on_a_drained_ring_which_takes_no_work_meanwhile() {
    let mut bench = Bench::new(MI100);
    bench.launch(1).unwrap();
    let busy = refusal(bench.launch_with_stack(2, 100), BusyCause::ScratchGrowth);
    refusal(bench.launch(3), BusyCause::ScratchGrowth);
    assert_eq!(bench.run(), [1]);
    assert!(busy.is_over());
    bench.launch_with_stack(2, 100).unwrap();
    // 100 bytes for each of 64 lanes round up to 8 granules. Each of 8 engines gets 32 slots.
    assert_eq!(bench.ring.scratch_bytes(), 8 * 1024 * 32 * 8);
    assert_eq!(
        bench.ring.descriptor().compute_tmpring_size.load(Relaxed),
        256 | 8 << 12
    );

    bench.launch_with_stack(3, 50).unwrap();
    bench.ring.release_scratch();
    assert_ne!(bench.ring.scratch_bytes(), 0, "kernels may be using it");
    bench.ring.checkpoint().unwrap();
    assert_eq!(bench.run(), [2, 3]);
    bench.ring.release_scratch();
    assert_eq!(bench.ring.scratch_bytes(), 0);
}

#[test]
fn one_queue_may_borrow_scratch_for_every_wave_and_gives_it_back() {
    const SLOT_BYTES: u32 = (1 << 20) + 1024;
    let need = |bytes_per_wave| ScratchNeed {
        bytes_per_wave,
        waves: u32::MAX,
    };
    let Bench { fake, mut ring, .. } = Bench::new(MI100);
    ring.checkpoint().unwrap();
    fake.run_all();
    ring.require_scratch(need(SLOT_BYTES)).unwrap();
    assert_eq!(ring.scratch_bytes(), 3840 * u64::from(SLOT_BYTES));
    drop(ring);

    let pool = &fake.system().gpus()[0].engines.compute;
    let take = |priority| {
        let taken = pool.take(&QueueClass::Plain(priority), Requester::Runtime);
        taken.unwrap().ring
    };
    let bytes_of_another = || {
        let mut ring = take(Priority::High);
        ring.checkpoint().unwrap();
        fake.run_all();
        ring.require_scratch(need(SLOT_BYTES)).unwrap();
        let bytes = ring.scratch_bytes();
        ring.release_scratch();
        bytes
    };
    assert!(bytes_of_another() < 1300 << 20);
    let mut ring = take(Priority::Normal);
    for _ in 0..4 {
        ring.require_scratch(need(1024)).unwrap();
    }
    assert_eq!(ring.scratch_bytes(), 3840 * 1024);
    drop(ring);
    assert_eq!(bytes_of_another(), 3840 * u64::from(SLOT_BYTES));
}

//! A pool's arena, with buffers that only count their bytes and a test as the GPU.

use std::cell::Cell;

use coxa_core::testing::TestCore;

use super::*;
use crate::stream::LogicalTime;

const MIB: u64 = 1 << 20;

thread_local! {
    /// The bytes that the test's buffers have together.
    static VRAM_IN_USE: Cell<u64> = const { Cell::new(0) };
    static BUFFERS_MADE: Cell<usize> = const { Cell::new(0) };
}

struct CountedBuffer(Span);

impl ArenaBuffer for CountedBuffer {
    unsafe fn back(_: &'static Gpu, spans: &[Span], _: Visibility) -> Result<Vec<Self>> {
        VRAM_IN_USE.set(VRAM_IN_USE.get() + spans.iter().map(size_of_span).sum::<u64>());
        BUFFERS_MADE.set(BUFFERS_MADE.get() + spans.len());
        Ok(spans.iter().cloned().map(Self).collect())
    }

    fn span(&self) -> Span {
        self.0.clone()
    }

    fn map_on_peer(&self, _: &Gpu) -> Result {
        unreachable!("the test has one GPU")
    }
}

impl Drop for CountedBuffer {
    fn drop(&mut self) {
        VRAM_IN_USE.set(VRAM_IN_USE.get() - size_of_span(&self.0));
    }
}

struct TestPool {
    test: TestCore,
    store: Store<CountedBuffer>,
    frees: u64,
}

impl TestPool {
    fn new(max_size: u64) -> Self {
        let test = TestCore::default();
        let store = Store::new(
            test.gpu,
            test.core.memory.reserved,
            Box::leak(Box::default()),
            max_size,
        );
        Self {
            test,
            store,
            frees: 0,
        }
    }

    fn try_allocate(&mut self, stream: u64, size: u64) -> Option<Placement> {
        let clock = VectorClock::from([(stream, u64::MAX)]);
        let request = Request {
            stream,
            size,
            source: Source::Arena,
            clock,
            is_opportunistic: true,
            pressure: Pressure::Normal,
        };
        self.store.place(&request).unwrap()
    }

    fn allocate(&mut self, stream: u64, size: u64) -> Placement {
        self.try_allocate(stream, size)
            .expect("the pool has no limit")
    }

    /// Frees behind a kernel that runs until the test runs the GPU.
    fn free(&mut self, stream: u64, placement: &Placement, size: u64) {
        let timeline = self.test.timeline();
        let mut locked = timeline.lock();
        assert!(locked.try_submit(self.test.kernel(0)).unwrap());
        let marker = locked.mark().unwrap().unwrap();
        self.frees += 1;
        self.store.usage.used -= size;
        let time = LogicalTime {
            stream,
            frees: self.frees,
        };
        self.store.free.add_pending(Freed {
            span: placement.span.clone(),
            time,
            marker,
        });
    }

    /// Leaves 64 MiB pending in stream 1, in two halves with a live allocation between them.
    fn fragment(&mut self) {
        let [low, _, high] = [32, 2, 32].map(|size| self.allocate(1, size * MIB));
        let _fence = self.allocate(1, 2 * MIB);
        self.free(1, &low, 32 * MIB);
        self.free(1, &high, 32 * MIB);
    }
}

#[test]
fn freed_memory_serves_its_own_stream_at_once_and_another_only_after_the_work() {
    let mut pool = TestPool::new(u64::MAX);
    let first = pool.allocate(1, 4 * MIB);
    pool.free(1, &first, 4 * MIB);
    assert_eq!(pool.allocate(1, 4 * MIB).address, first.address);
    pool.free(1, &first, 4 * MIB);
    assert_ne!(pool.allocate(2, 4 * MIB).address, first.address);
    pool.test.run_gpu();
    assert_eq!(pool.allocate(2, 4 * MIB).address, first.address);
}

#[test]
fn a_trim_gives_back_nothing_that_queued_work_may_use() {
    let mut pool = TestPool::new(u64::MAX);
    let placement = pool.allocate(1, 8 * MIB);
    pool.free(1, &placement, 8 * MIB);
    for (has_run, left) in [(false, 8 * MIB), (true, 0)] {
        if has_run {
            pool.test.run_gpu();
        }
        pool.store.free.retire(usize::MAX, Marker::is_complete);
        pool.store.trim_to(0);
        assert_eq!((VRAM_IN_USE.get(), pool.store.usage.reserved), (left, left));
    }
}

#[test]
fn a_loop_that_shrinks_the_pool_each_round_makes_its_buffers_once() {
    let mut pool = TestPool::new(u64::MAX);
    let mut made_in_first_round = None;
    for _ in 0..5 {
        let placement = pool.allocate(1, 8 * MIB);
        pool.free(1, &placement, 8 * MIB);
        pool.test.run_gpu();
        pool.store.free.retire(usize::MAX, Marker::is_complete);
        pool.store.shrink_to(0);
        assert_eq!(pool.store.usage.reserved, 0);
        assert_eq!(
            *made_in_first_round.get_or_insert(BUFFERS_MADE.get()),
            BUFFERS_MADE.get()
        );
    }
}

#[test]
fn a_relocation_keeps_the_old_buffers_until_its_turn_and_the_pool_within_its_limit() {
    let mut pool = TestPool::new(u64::MAX);
    pool.fragment();
    let before = VRAM_IN_USE.get();
    let large = pool.allocate(1, 64 * MIB);
    let relocation = large
        .relocation
        .expect("growing by that much would pass the limit");
    assert_eq!(VRAM_IN_USE.get(), before);

    let span = pool.store.relocate(relocation);
    pool.store.back_missing(&span).unwrap();
    assert_eq!(VRAM_IN_USE.get(), pool.store.usage.reserved);
    assert!(VRAM_IN_USE.get() <= reserve_limit(68 * MIB));
    assert!(
        chunks_in(&mut pool.store.chunks, &large.span).all(|(_, chunk)| chunk.buffer.is_some())
    );
}

#[test]
fn a_dropped_relocation_leaves_memory_behind_both_the_old_and_the_new_addresses() {
    let mut pool = TestPool::new(u64::MAX);
    pool.fragment();
    let large = pool.allocate(1, 64 * MIB);
    let span = pool.store.cancel(large.relocation.unwrap());
    pool.store.back_missing(&span).unwrap();
    assert!(
        pool.store
            .chunks
            .values()
            .all(|chunk| chunk.buffer.is_some())
    );
    assert_eq!(VRAM_IN_USE.get(), pool.store.usage.reserved);
    assert_eq!(
        pool.store.usage.reserved,
        pool.store.usage.used + pool.store.free.pending_bytes()
    );
}

#[test]
fn a_pool_never_reserves_more_than_its_max_size() {
    let mut pool = TestPool::new(16 * MIB);
    let placement = pool.allocate(1, 12 * MIB);
    pool.free(1, &placement, 12 * MIB);
    assert!(pool.try_allocate(2, 12 * MIB).is_none());
    pool.test.run_gpu();
    assert!(pool.try_allocate(2, 16 * MIB).is_some());
    assert_eq!(VRAM_IN_USE.get(), 16 * MIB);
}

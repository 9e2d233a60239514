//! The free list against a model that has one entry for each address.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const REGION: Span = LARGE_PAGE - 512..LARGE_PAGE + 512;
const BLOCK: u64 = 4;
const STREAMS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Vacant,
    Idle,
    Pending { stream: u64, frees: u64 },
    Allocated,
}

#[derive(Clone, Debug)]
enum Action {
    Allocate {
        stream: u64,
        size: u64,
    },
    Free {
        stream: u64,
        which: usize,
    },
    /// A stream waits for what another has freed so far.
    Follow {
        stream: u64,
        other: u64,
    },
    /// The GPU gets past some of a stream's frees.
    Finish {
        stream: u64,
        count: u64,
    },
    Move {
        stream: u64,
        bytes: u64,
    },
    Trim,
}

fn action() -> impl Strategy<Value = Action> {
    let stream = || 0..STREAMS;
    prop_oneof![
        6 => (stream(), 1..24u64).prop_map(|(stream, size)| Action::Allocate { stream, size }),
        5 => (stream(), 0..64usize).prop_map(|(stream, which)| Action::Free { stream, which }),
        1 => (stream(), stream()).prop_map(|(stream, other)| Action::Follow { stream, other }),
        1 => (stream(), 1..12u64).prop_map(|(stream, count)| Action::Finish { stream, count }),
        1 => (stream(), 1..24u64).prop_map(|(stream, bytes)| Action::Move { stream, bytes }),
        1 => Just(Action::Trim),
    ]
}

struct Model {
    list: FreeList<LogicalTime>,
    cells: BTreeMap<u64, Cell>,
    live: Vec<Span>,
    clocks: Vec<VectorClock>,
    finished: Vec<u64>,
    frees: u64,
}

impl Model {
    fn new() -> Self {
        let mut list = FreeList::default();
        list.add_region(REGION);
        Self {
            list,
            cells: REGION.map(|address| (address, Cell::Vacant)).collect(),
            live: Vec::new(),
            clocks: (0..STREAMS)
                .map(|stream| VectorClock::from([(stream, u64::MAX)]))
                .collect(),
            finished: vec![0; STREAMS as usize],
            frees: 0,
        }
    }

    fn set(&mut self, span: &Span, cell: Cell) {
        self.cells
            .extend(span.clone().map(|address| (address, cell)));
    }

    fn is_usable(&self, span: &Span, clock: &VectorClock) -> bool {
        span.clone().all(|address| match self.cells.get(&address) {
            Some(Cell::Idle) => true,
            Some(Cell::Pending { stream, frees }) => {
                clock.get(stream).is_some_and(|seen| frees <= seen)
            }
            _ => false,
        })
    }

    fn count(&self, wanted: impl Fn(&Cell) -> bool) -> u64 {
        self.cells.values().filter(|cell| wanted(cell)).count() as u64
    }

    fn allocate(&mut self, size: u64, clock: &VectorClock) {
        let address = match self.list.find(size, clock) {
            Some(address) => address,
            None => {
                // A search is exhaustive as long as no index has more ranges than it looks at.
                if self.list.pending.len().max(self.list.idle.iter().count()) <= CANDIDATES {
                    assert!(
                        !REGION
                            .into_iter()
                            .any(|start| self.is_usable(&(start..start + size), clock))
                    );
                }
                let Some(growth) = self.list.plan_growth(size, BLOCK, clock) else {
                    return;
                };
                assert!(
                    growth
                        .fresh
                        .clone()
                        .all(|address| self.cells[&address] == Cell::Vacant)
                );
                for start in growth.fresh.clone().step_by(BLOCK as usize) {
                    self.list.add_block(start..start + BLOCK);
                }
                self.set(&growth.fresh, Cell::Idle);
                growth.address
            }
        };
        let span = address..address + size;
        assert!(self.is_usable(&span, clock));
        self.list.take(&span);
        self.set(&span, Cell::Allocated);
        self.live.push(span);
    }

    fn free(&mut self, stream: u64, span: Span) {
        self.frees += 1;
        let time = LogicalTime {
            stream,
            frees: self.frees,
        };
        self.set(
            &span,
            Cell::Pending {
                stream,
                frees: self.frees,
            },
        );
        self.list.add_pending(Freed {
            span,
            time,
            marker: time,
        });
    }

    fn release(&mut self, block: Span) {
        self.list.remove_block(&block);
        self.set(&block, Cell::Vacant);
        self.list.add_vacant(block);
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Allocate { stream, size } => {
                self.allocate(size, &self.clocks[stream as usize].clone())
            }
            Action::Free { stream, which } if !self.live.is_empty() => {
                let span = self.live.swap_remove(which % self.live.len());
                self.free(stream, span);
            }
            Action::Follow { stream, other } if stream != other => {
                self.clocks[stream as usize].insert(other, self.frees);
            }
            Action::Finish { stream, count } => {
                let finished = &mut self.finished;
                finished[stream as usize] = self.frees.min(finished[stream as usize] + count);
                self.list.retire(usize::MAX, |time| {
                    time.frees <= finished[time.stream as usize]
                });
                for cell in self.cells.values_mut() {
                    if matches!(*cell, Cell::Pending { stream, frees } if frees <= finished[stream as usize])
                    {
                        *cell = Cell::Idle;
                    }
                }
            }
            Action::Move { stream, bytes } => {
                let clock = self.clocks[stream as usize].clone();
                for block in self.list.movable_blocks(bytes, &clock, &(0..0)) {
                    assert!(self.is_usable(&block, &clock));
                    self.release(block);
                }
            }
            Action::Trim => {
                while let Some(block) = self.list.idle_block(&(0..0)) {
                    assert!(self.is_usable(&block, &VectorClock::new()));
                    self.release(block);
                }
                let mut blocks = REGION
                    .step_by(BLOCK as usize)
                    .map(|start| start..start + BLOCK);
                assert!(!blocks.any(|block| self.is_usable(&block, &VectorClock::new())));
            }
            Action::Free { .. } | Action::Follow { .. } => {}
        }
        assert_eq!(
            self.list.idle_bytes(),
            self.count(|cell| *cell == Cell::Idle)
        );
        assert_eq!(
            self.list.pending_bytes(),
            self.count(|cell| matches!(cell, Cell::Pending { .. }))
        );
        assert_eq!(
            self.list.vacant.bytes(),
            self.count(|cell| *cell == Cell::Vacant)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_address_goes_only_to_work_that_follows_its_free(actions in prop::collection::vec(action(), 1..200)) {
        let mut model = Model::new();
        for action in actions {
            model.apply(action);
        }

        // Waiting for the oldest frees in turn makes all of them usable in the end.
        let mut clock = model.clocks[0].clone();
        while let oldest @ [_, ..] = &model.list.oldest_not_before(&clock, 8)[..] {
            clock.extend(oldest.iter().map(|freed| (freed.time.stream, freed.time.frees)));
        }
        prop_assert!(model.list.pending.values().all(|freed| freed.is_before(&clock)));
    }
}

#[test]
fn two_temporaries_that_grow_in_turn_leave_no_hole() {
    let mut model = Model::new();
    let clock = model.clocks[0].clone();
    for size in (100..=200).step_by(BLOCK as usize) {
        model.allocate(size, &clock);
        if model.live.len() == 2 {
            let older = model.live.remove(0);
            model.free(0, older);
        }
    }
    assert_eq!(model.count(|cell| *cell != Cell::Vacant), 196 + 200);
}

#[test]
fn retiring_gives_up_on_busy_streams_and_reaches_the_others_later() {
    let mut model = Model::new();
    for _ in 0..10 {
        model.allocate(BLOCK, &VectorClock::new());
    }
    for (stream, span) in std::mem::take(&mut model.live).into_iter().enumerate() {
        model.free(stream as u64, span);
    }
    let idle_after_each = [(); 3].map(|()| {
        model.list.retire(4, |time| time.stream == 9);
        model.list.idle_bytes()
    });
    assert_eq!(idle_after_each, [0, 0, BLOCK]);
}

//! Describes the mistakes of one launch.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpu_sim_hub::finding::{self, Access, Finding, Kind, Operation, SharedSize, Space, Thread};
use gpu_sim_isa::{AccessKind, CallChain, Mistake, Position, Touch};

use crate::allocations::{Allocation, Allocations, Call};
use crate::symbols::KernelCode;

/// Describing a place takes milliseconds, so a launch describes no more than this many.
const MAX_PLACES: usize = 256;

/// A kind of mistake at an instruction.
type Place = (Discriminant<Mistake>, CallChain);

/// The findings of one launch. Each is described once, and its repeats are counted.
pub struct LaunchReports {
    /// The kernel that the launch runs.
    pub code: KernelCode,
    shared_size: SharedSize,
    /// Each finding's count is that of the repeats which have not been passed on.
    places: Mutex<HashMap<Place, Finding>>,
}

impl LaunchReports {
    /// For a kernel that is given so much shared memory.
    pub fn new(code: KernelCode, shared_size: SharedSize) -> Self {
        Self {
            code,
            shared_size,
            places: Mutex::default(),
        }
    }

    fn places(&self) -> MutexGuard<'_, HashMap<Place, Finding>> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a mistake of `count` threads, and returns its finding if the place is new.
    pub fn add(
        &self,
        mistake: &Mistake,
        count: u32,
        allocations: Option<&Allocations>,
    ) -> Option<Finding> {
        let chain = mistake.position().chain;
        let mut places = self.places();
        if let Some(known) = places.get_mut(&(discriminant(mistake), chain)) {
            known.count += u64::from(count);
            return None;
        }
        let is_trap = matches!(mistake, Mistake::Trap(..));
        if places.len() >= MAX_PLACES || is_trap && explains(&places, chain) {
            return None;
        }
        let finding = self.describe(mistake, allocations);
        places.insert((discriminant(mistake), chain), finding.clone());
        Some(Finding {
            count: count.into(),
            ..finding
        })
    }

    /// The finding of a page fault, unless the access has been reported as out of bounds.
    pub fn fault(
        &self,
        touch: &Touch,
        cause: &str,
        allocations: Option<&Allocations>,
    ) -> Option<Finding> {
        if explains(&self.places(), touch.by.chain) {
            return None;
        }
        Some(Finding {
            kind: Kind::Fault,
            count: 1,
            cause: Some(cause.into()),
            ..self.describe(&Mistake::Outside(*touch), allocations)
        })
    }

    /// The findings that have happened again since they were passed on, with those counts.
    pub fn take_repeats(&self) -> Vec<Finding> {
        let take = |finding: &mut Finding| Finding {
            count: std::mem::take(&mut finding.count),
            ..finding.clone()
        };
        let mut places = self.places();
        let repeated = places.values_mut().filter(|finding| finding.count != 0);
        repeated.map(take).collect()
    }

    fn describe(&self, mistake: &Mistake, allocations: Option<&Allocations>) -> Finding {
        let in_global = |kind, touch: &Touch| Finding {
            thread: Some(self.thread(touch, Space::Global)),
            allocation: allocations
                .and_then(|all| all.nearest(touch.address))
                .map(|nearest| describe_allocation(&nearest)),
            ..Finding::new(kind)
        };
        let in_shared = |kind, touch: &Touch| Finding {
            thread: Some(self.thread(touch, Space::Shared)),
            shared_size: Some(self.shared_size),
            ..Finding::new(kind)
        };
        let finding = match mistake {
            Mistake::Outside(touch) => in_global(Kind::OutOfBounds, touch),
            Mistake::Unwritten(touch) => in_global(Kind::Uninitialized, touch),
            Mistake::OutsideLds(touch) => in_shared(Kind::OutOfBounds, touch),
            Mistake::Race(touch, write) => Finding {
                other_thread: Some(self.thread(write, Space::Shared)),
                ..in_shared(Kind::Race, touch)
            },
            Mistake::Trap(position, cause) => Finding {
                thread: Some(self.thread_at(position)),
                cause: Some((*cause).into()),
                ..Finding::new(Kind::Trap)
            },
        };
        Finding {
            kernel: self.code.name(),
            ..finding
        }
    }

    fn thread_at(&self, position: &Position) -> Thread {
        Thread {
            block: position.group,
            thread: position.item,
            access: None,
            stack: self.code.frames(position.chain.addresses()),
        }
    }

    fn thread(&self, touch: &Touch, space: Space) -> Thread {
        let access = Access {
            operation: match touch.kind {
                AccessKind::Read => Operation::Read,
                AccessKind::Write => Operation::Write,
                AccessKind::Atomic => Operation::Atomic,
                AccessKind::Execute => Operation::Fetch,
            },
            space,
            address: touch.address,
            size: (touch.bytes != 0).then_some(touch.bytes),
        };
        Thread {
            access: Some(access),
            ..self.thread_at(&touch.by)
        }
    }
}

/// Whether an instruction has been found out of bounds, which explains its fault or trap.
fn explains(places: &HashMap<Place, Finding>, chain: CallChain) -> bool {
    places
        .iter()
        .any(|(place, finding)| place.1 == chain && finding.kind == Kind::OutOfBounds)
}

pub(crate) fn describe_allocation(allocation: &Allocation) -> finding::Allocation {
    let describe = |call: &Call| finding::Call {
        call: call.name.clone(),
        stack: call.stack.frames(),
    };
    finding::Allocation {
        address: allocation.addresses.start,
        size: allocation.addresses.end - allocation.addresses.start,
        made: describe(&allocation.made),
        freed: allocation.freed.as_ref().map(describe),
    }
}

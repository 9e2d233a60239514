//! A workgroup: its waves, its LDS and its barrier.

use std::sync::Arc;

use crate::{Access, Bus, CodeCache, Dispatch};

/// Why [`Workgroup::run`] returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave has ended.
    Finished,
    /// Call `run` again, after giving other workgroups a turn.
    Yielded {
        /// Every wave is waiting (in `s_sleep`, at a barrier or on global wave sync), so the host
        /// may rest. Otherwise the budget ran out.
        idle: bool,
    },
    /// A wave has halted and no other can go on. The workgroup will never finish.
    Halted {
        /// The address of the instruction at which the wave trapped or halted.
        pc: u64,
        /// The cause, for a log. Hardware tells nobody.
        reason: String,
    },
    /// The workgroup cannot go on.
    Stopped(Stop),
}

/// What ended a workgroup early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The bus refused an access: a GPU page fault.
    #[error("page fault at {address:#x} ({:?}) by the instruction at {pc:#x}", access.kind)]
    Fault {
        /// The instruction's address.
        pc: u64,
        /// The address that it touched.
        address: u64,
        /// How it touched it.
        access: Access,
    },
    /// An instruction that hardware has and the simulator lacks.
    #[error("the simulator does not implement {name}, at {pc:#x}")]
    UnknownInstruction {
        /// The instruction's address.
        pc: u64,
        /// Its name and encoding.
        name: String,
    },
    /// Code that hardware would run with unpredictable results.
    #[error("{message}, at {pc:#x}")]
    Violation {
        /// The instruction's address.
        pc: u64,
        /// The rule that it broke.
        message: String,
    },
}

/// One workgroup of a dispatch, which any thread may run.
pub struct Workgroup {
    dispatch: Arc<Dispatch>,
}

impl Workgroup {
    /// Sets up group `id`. Its waves take the scratch slots from `first_scratch_slot` on, which no
    /// other live workgroup may hold. The group size must be between 1 and 1024 work-items.
    pub fn new(dispatch: Arc<Dispatch>, _id: [u32; 3], _first_scratch_slot: u32) -> Self {
        Self { dispatch }
    }

    /// Runs its waves in turn, for about `budget` instructions in all.
    pub fn run(&mut self, _code: &CodeCache, _bus: &mut dyn Bus, _budget: u64) -> Outcome {
        Outcome::Stopped(Stop::UnknownInstruction { pc: self.dispatch.entry, name: "any instruction".into() })
    }
}

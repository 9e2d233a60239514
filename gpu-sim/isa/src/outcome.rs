//! How a workgroup's run ends.

use crate::Access;

/// Why [`Workgroup::run`](crate::Workgroup::run) returned.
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

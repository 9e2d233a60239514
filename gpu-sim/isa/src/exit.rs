//! How one instruction ends.

use crate::Stop;

/// The result of one instruction.
pub type Step = Result<(), Exit>;

/// Why a wave leaves its block.
pub enum Exit {
    /// Its `state` has changed.
    Parked,
    /// It is waiting for something that another wave or the host will do.
    Waiting,
    InvalidateCode,
    Trap(Cause),
    Stop(Box<Stop>),
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self::Stop(Box::new(stop))
    }
}

/// Why a wave traps.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// `s_trap` with this id.
    Software(u8),
    IllegalInstruction,
    /// An address outside every aperture, a misaligned atomic, or missing global wave sync.
    MemoryViolation,
}

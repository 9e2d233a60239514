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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// `s_trap` with this id.
    Software(u8),
    IllegalInstruction,
    /// An address outside every aperture, a misaligned atomic, or missing global wave sync.
    MemoryViolation,
}

impl Cause {
    /// What compilers make of `abort`, a failed `assert` and `__builtin_trap`.
    pub const ABORT: Self = Self::Software(2);

    /// What a report calls it. The traps of debuggers are no mistakes, and have no name.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::ABORT => Some("a failed assertion, an abort or a trap"),
            Self::Software(_) => None,
            Self::IllegalInstruction => Some("an illegal instruction"),
            Self::MemoryViolation => Some("a wild address or a misaligned atomic"),
        }
    }
}

//! The ways in which a wave touches memory.

/// How a wave touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What it does.
    pub kind: AccessKind,
    /// The cache that it goes through.
    pub unit: Unit,
    /// Bypasses the compute unit's cache: `glc`, or a scope of the whole GPU or more. Never set
    /// for atomics.
    pub glc: bool,
    /// Streams through L2.
    pub slc: bool,
    /// Bypasses the shader array's cache (RDNA).
    pub dlc: bool,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// A load.
    Read,
    /// A store.
    Write,
    /// A read-modify-write, done with the host's atomic instructions.
    Atomic,
    /// An instruction fetch.
    Execute,
}

/// The part of the compute unit that makes an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Scalar memory instructions and instruction fetches.
    Scalar,
    /// Buffer, flat, global and scratch instructions.
    Vector,
}

//! The instruction cache.

use crate::Arch;

/// The decoded code of one address space on one GPU.
///
/// This is the instruction cache: code that has run stays as it was first fetched, whatever
/// happens to its memory, until [`CodeCache::invalidate`].
pub struct CodeCache {
    arch: Arch,
}

impl CodeCache {
    /// An empty cache.
    pub fn new(arch: Arch) -> Self {
        Self { arch }
    }

    /// The instruction set that it decodes.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Forgets all code. A running workgroup notices at its next `run`.
    pub fn invalidate(&self) {}
}

//! Sets of GPUs, by their index among the visible ones.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// A set is the bits of one word, so a process sees at most this many GPUs.
pub const MAX_GPUS: usize = u64::BITS as usize;

/// A set of GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuSet(u64);

impl GpuSet {
    /// No GPU.
    pub const EMPTY: Self = Self(0);
    /// Every GPU.
    pub const ALL: Self = Self(u64::MAX);

    /// The set of one GPU.
    pub fn only(gpu: usize) -> Self {
        Self(1 << gpu)
    }

    /// Whether the set has no GPU.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether a GPU is in the set.
    pub fn contains(self, gpu: usize) -> bool {
        self.0 & (1 << gpu) != 0
    }

    /// Adds a GPU.
    pub fn insert(&mut self, gpu: usize) {
        self.0 |= 1 << gpu;
    }

    /// The GPUs that are in either set.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A set of GPUs that threads share. Every access is sequentially consistent.
#[derive(Default)]
pub struct AtomicGpuSet(AtomicU64);

impl AtomicGpuSet {
    /// An empty set.
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// The set as it is now.
    pub fn get(&self) -> GpuSet {
        GpuSet(self.0.load(SeqCst))
    }

    /// Replaces the set.
    pub fn set(&self, gpus: GpuSet) {
        self.0.store(gpus.0, SeqCst);
    }

    /// Adds a GPU, and returns whether it was missing before.
    pub fn insert(&self, gpu: usize) -> bool {
        !GpuSet(self.0.fetch_or(1 << gpu, SeqCst)).contains(gpu)
    }

    /// Removes a GPU, and returns whether it was there.
    pub fn remove(&self, gpu: usize) -> bool {
        GpuSet(self.0.fetch_and(!(1 << gpu), SeqCst)).contains(gpu)
    }
}

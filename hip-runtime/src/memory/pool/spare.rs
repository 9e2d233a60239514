//! Buffers that a pool has given up at a synchronising call, and that the kernel has not got back
//! yet.
//!
//! A pool's release threshold is 0 unless the application sets it. So a loop that allocates, frees
//! and synchronises would otherwise make and destroy its buffers in every round. Like the heap's
//! cache, spares count as free memory, and go when anything needs the room.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::memory::ranges::{Span, overlapping, size_of_span};

use crate::memory::arena::ArenaBuffer;

/// The most that the pools of one device keep.
const MAX_SPARE_BYTES: u64 = 64 << 20;

/// Counts the spare bytes of all the pools of one device.
#[derive(Default)]
pub struct SpareBudget(AtomicU64);

impl SpareBudget {
    pub fn used(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn try_take(&self, size: u64) -> bool {
        let add = |used: u64| Some(used + size).filter(|&sum| sum <= MAX_SPARE_BYTES);
        self.0.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    fn give_back(&self, size: u64) {
        self.0.fetch_sub(size, Relaxed);
    }
}

/// One pool's spare buffers.
pub struct Spares<B: ArenaBuffer> {
    budget: &'static SpareBudget,
    /// By address.
    buffers: BTreeMap<u64, B>,
}

impl<B: ArenaBuffer> Spares<B> {
    pub fn new(budget: &'static SpareBudget) -> Self {
        Self {
            budget,
            buffers: BTreeMap::new(),
        }
    }

    /// Keeps a buffer if there is room for it, and drops it if not.
    pub fn offer(&mut self, buffer: B) {
        let span = buffer.span();
        if self.budget.try_take(size_of_span(&span)) {
            self.buffers.insert(span.start, buffer);
        }
    }

    /// Takes out every spare that has a byte in `span`. It returns those that lie wholly within, in
    /// the order of their addresses, and drops the others.
    pub fn take_within(&mut self, span: &Span) -> Vec<B> {
        let touched = overlapping(&self.buffers, span, |buffer| buffer.span().end);
        let touched: Vec<_> = touched.map(|(spare, _)| spare).collect();
        let mut within = Vec::new();
        for spare in touched {
            let Some(buffer) = self.buffers.remove(&spare.start) else {
                continue;
            };
            self.budget.give_back(size_of_span(&spare));
            if span.start <= spare.start && spare.end <= span.end {
                within.push(buffer);
            }
        }
        within
    }

    pub fn clear(&mut self) {
        self.take_within(&(0..u64::MAX));
    }
}

impl<B: ArenaBuffer> Drop for Spares<B> {
    fn drop(&mut self) {
        self.clear();
    }
}

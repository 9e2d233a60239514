//! Buffers that a pool has given up at a synchronise, and that the kernel has not got back yet.
//!
//! A pool's release threshold is 0 unless the application sets it, so a loop that allocates, frees and
//! synchronises would otherwise make and destroy its buffers in every round. Like the heap's cache,
//! spares count as free memory, and go when anything needs the room.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::Buffer;

use crate::device::Device;
use crate::memory::arena::span_of;
use crate::memory::ranges::{Span, overlapping};

/// The most that the pools of one device keep.
const SPARE_BYTES: u64 = 64 << 20;

pub struct Spares {
    device: &'static Device,
    /// By address.
    buffers: BTreeMap<u64, Buffer>,
}

impl Spares {
    pub fn new(device: &'static Device) -> Self {
        Self { device, buffers: BTreeMap::new() }
    }

    /// Keeps a buffer if there is room for it.
    pub fn offer(&mut self, buffer: Buffer) {
        let add = |bytes: u64| Some(bytes + buffer.size()).filter(|&sum| sum <= SPARE_BYTES);
        if self.device.pools.spare_bytes.fetch_update(Relaxed, Relaxed, add).is_ok() {
            self.buffers.insert(buffer.address(), buffer);
        }
    }

    /// Clears some addresses of spares, and returns in order those that lie wholly within them.
    pub fn take_within(&mut self, span: &Span) -> Vec<Buffer> {
        let touched = overlapping(&self.buffers, span, |buffer| span_of(buffer).end);
        let touched: Vec<_> = touched.map(|(spare, _)| spare).collect();
        let mut within = Vec::new();
        for spare in touched {
            let Some(buffer) = self.buffers.remove(&spare.start) else { continue };
            self.device.pools.spare_bytes.fetch_sub(buffer.size(), Relaxed);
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

impl Drop for Spares {
    fn drop(&mut self) {
        self.clear();
    }
}

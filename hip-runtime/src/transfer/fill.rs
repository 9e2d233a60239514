//! Filling memory with a value.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::memory::Allocation;
use coxa_core::report;
use coxa_core::trace::Label;
use coxa_core::trace::tracer::{Activity, WorkKind};
use coxa_core::work::HostStep;
use device_rocm::Access;
use hsa_backend::{Extent, Region};

use super::blocking::{self, Wait};
use super::copy_end::span_of;
use crate::error::Result;
use crate::runtime::Runtime;
use crate::stream::Stream;

/// A fill as the application asked for it.
#[derive(Clone, Copy)]
pub struct Fill {
    pub to: Region,
    /// The width is in bytes.
    pub extent: Extent,
    pub value: u64,
    /// How many low bytes of the value are repeated: 1, 2, 4 or 8.
    pub element_size: u32,
}

impl Fill {
    pub fn linear(to: u64, value: u64, element_size: u32, count: u64) -> Self {
        let extent = Extent::linear(count.saturating_mul(element_size.into()));
        Self {
            to: Region::linear(to),
            extent,
            value,
            element_size,
        }
    }

    /// The element, repeated to fill eight bytes.
    fn pattern(&self) -> u64 {
        let element_mask = u64::MAX >> (64 - 8 * self.element_size);
        // This has a 1 at the start of each element, such as 0x0001_0001_0001_0001 for two bytes.
        let element_starts = u64::MAX / element_mask;
        (self.value & element_mask) * element_starts
    }

    /// The allocation that a fill which is not empty lies in.
    fn resolve(&self, runtime: &Runtime) -> Result<Arc<Allocation>> {
        let size = span_of(self.to, self.extent)?;
        let allocation = runtime.memory.get_range(self.to.address, size)?;
        allocation.check_writable(self.to.address, size)?;
        Ok(allocation)
    }

    /// Checks a fill for a graph. It may be in a graph's allocation that has no memory yet.
    pub fn check(&self, runtime: &Runtime) -> Result {
        let size = self.to.span(self.extent).unwrap_or(u64::MAX);
        if !runtime.memory.graphs.holds(self.to.address, size)? {
            self.resolve(runtime)?;
        }
        Ok(())
    }

    /// Puts the fill in a stream.
    ///
    /// # Safety
    ///
    /// The memory must be the caller's to write, and stay allocated until the fill is done.
    pub unsafe fn submit(&self, runtime: &Runtime, stream: &Stream) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.start(runtime, stream) }.map(drop)
    }

    /// Like [`submit`](Self::submit), and it waits for the fill, unless only the stream's GPU can
    /// see the result.
    ///
    /// # Safety
    ///
    /// As for `submit`.
    pub unsafe fn run(&self, runtime: &Runtime, stream: &Stream) -> Result {
        // SAFETY: the caller's promise.
        blocking::finish(stream, unsafe { self.start(runtime, stream) })
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    unsafe fn start(&self, runtime: &Runtime, stream: &Stream) -> Result<Wait> {
        let Self { to, extent, .. } = *self;
        if extent.bytes() == 0 {
            return Ok(Wait::NotNeeded);
        }
        let allocation = self.resolve(runtime)?;
        let pattern = self.pattern();
        let submit = || {
            if allocation.map_if_reachable(stream.gpu(), Access::Write)? {
                // SAFETY: the GPU maps the memory, and the caller keeps it until the fill is done.
                return stream.enqueue(move |channel| unsafe { channel.fill(to, extent, pattern) });
            }
            let other_gpu = allocation.copying_gpu(stream.gpu(), Access::Write)?;
            stream.enqueue_host(HostStep::task("a fill on another GPU", move || {
                let mut channel = other_gpu.internal_channel();
                // SAFETY: that GPU maps the memory, and the caller keeps it until the fill is done.
                unsafe { channel.fill(to, extent, pattern) }?;
                Ok(channel.finish("a fill")?)
            }))
        };
        stream.traced(submit, || {
            Label::plain(
                "fill",
                format_args!("{} fill", report::bytes(extent.bytes())),
            )
            .with(Activity::Transfer(WorkKind::Fill, extent.bytes()))
        })?;
        let is_seen_elsewhere =
            !allocation.is_local_to(stream.gpu()) || allocation.synchronous.load(Relaxed);
        Ok(if is_seen_elsewhere {
            Wait::Needed
        } else {
            Wait::NotNeeded
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pattern_repeats_only_the_element() {
        let pattern = |size| Fill::linear(0, 0x1122_3344_5566_7788, size, 1).pattern();
        assert_eq!(
            [1, 2, 4, 8].map(pattern),
            [
                0x8888_8888_8888_8888,
                0x7788_7788_7788_7788,
                0x5566_7788_5566_7788,
                0x1122_3344_5566_7788
            ]
        );
    }
}

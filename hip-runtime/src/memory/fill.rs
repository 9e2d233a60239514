//! Filling memory with a value.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::Access;
use hsa_backend::{Extent, Region};

use super::Allocation;
use crate::error::{Result, error};
use crate::report;
use crate::runtime::Runtime;
use crate::stream::{HostStep, Stream};
use crate::trace::{self, Label};

/// A fill as the application asked for it.
#[derive(Clone, Copy)]
pub struct Fill {
    pub to: Region,
    /// The width is in bytes.
    pub extent: Extent,
    pub value: u64,
    /// The bytes of the value that are repeated: 1, 2, 4 or 8.
    pub element_size: u32,
}

impl Fill {
    pub fn linear(to: u64, value: u64, element_size: u32, count: u64) -> Self {
        Self {
            to: Region::linear(to),
            extent: Extent::linear(count.saturating_mul(element_size.into())),
            value,
            element_size,
        }
    }

    fn pattern(&self) -> u64 {
        let mask = u64::MAX >> (64 - 8 * self.element_size);
        (self.value & mask) * (u64::MAX / mask)
    }

    /// Checks the destination of a fill that is not empty.
    pub fn resolve(&self, runtime: &Runtime) -> Result<Arc<Allocation>> {
        let address = self.to.address;
        let size = self.to.span(self.extent).ok_or_else(|| {
            error!(InvalidValue, "the box at {address:#x} is larger than the address space")
        })?;
        runtime.find_range(address, size)?.ok_or_else(|| runtime.memory.allocations.unknown(address))
    }

    /// The same, for a fill that is to be carried out. A wait for a value only reads its word.
    fn resolve_writable(&self, runtime: &Runtime) -> Result<Arc<Allocation>> {
        let allocation = self.resolve(runtime)?;
        allocation.check_writable(self.to.address, self.to.span(self.extent).unwrap_or_default())?;
        Ok(allocation)
    }

    /// The same for a fill that runs later, when a graph's allocations have their memory.
    pub fn check(&self, runtime: &Runtime) -> Result {
        let is_planned =
            runtime.is_planned(self.to.address, self.to.span(self.extent).unwrap_or(u64::MAX))?;
        if is_planned { Ok(()) } else { self.resolve_writable(runtime).map(drop) }
    }

    pub fn submit(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        self.start(runtime, stream).map(drop)
    }

    /// The same, and waits if anyone but this device could see the result.
    pub fn run(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        let must_wait = self.start(runtime, stream).inspect_err(|_| stream.report_failure())?;
        if must_wait { stream.wait_on_host(stream.marker()?) } else { Ok(()) }
    }

    /// Returns whether a synchronous caller has yet to wait.
    fn start(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result<bool> {
        if self.extent.bytes() == 0 {
            return Ok(false);
        }
        let allocation = self.resolve_writable(runtime)?;
        let (to, extent, pattern) = (self.to, self.extent, self.pattern());
        let submit = || {
            if allocation.reach_from(stream.gpu(), Access::Write)? {
                // SAFETY: HIP's contract keeps the caller's memory until the fill is done.
                return stream.enqueue(move |channel| unsafe { channel.fill(to, extent, pattern) });
            }
            let owner = allocation.copier(stream.gpu(), Access::Write)?;
            stream.enqueue_host(HostStep::task("a fill on another GPU", move || {
                let mut channel = owner.internal_channel();
                // SAFETY: HIP's contract keeps the caller's memory until the fill is done.
                unsafe { channel.fill(to, extent, pattern) }?;
                Ok(channel.finish("a fill")?)
            }))
        };
        trace::work(stream, submit, || {
            Label::plain("fill", format_args!("{} fill", report::bytes(extent.bytes())))
        })?;
        Ok(!allocation.is_local_to(stream.gpu()) || allocation.synchronous.load(Relaxed))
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
            [0x8888_8888_8888_8888, 0x7788_7788_7788_7788, 0x5566_7788_5566_7788, 0x1122_3344_5566_7788]
        );
    }
}

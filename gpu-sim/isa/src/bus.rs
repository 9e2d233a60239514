//! What the core needs from the rest of the GPU.

use crate::{Access, Mistake, Region, RegionState};

/// The GPU as one queue's waves see it.
///
/// The core remembers each [`Span`] together with the exact [`Access`] that obtained it, and asks
/// again for any other. It forgets them all when [`Workgroup::run`](crate::Workgroup::run) returns,
/// when a workgroup finishes, and at each [`Bus::cache_control`]. A checker behind this trait
/// therefore sees every distinct kind of access to a span at least once between two cache
/// operations.
///
/// # Safety
///
/// The host memory of a span must allow the access it was returned for until the `run` call that
/// asked for it returns. Host and GPU addresses must agree in their low four bits.
pub unsafe trait Bus {
    /// The span that contains `address`. The core asks again when an access runs past its end.
    fn translate(&mut self, address: u64, access: Access) -> Result<Span, Fault>;

    /// Whether an atomic on floats in the span of `address` does nothing, and returns 0.
    fn loses_float_atomic(&mut self, _address: u64) -> bool {
        false
    }

    /// A wave invalidated or wrote back a cache.
    fn cache_control(&mut self, operation: CacheOp);

    /// The present count of a clock.
    fn clock(&mut self, clock: Clock) -> u64;

    /// A wave ran `s_sendmsg sendmsg(MSG_INTERRUPT)` with this value in `m0`. A trap handler is
    /// privileged, and so is a dispatch with `PRIV` set.
    fn interrupt(&mut self, m0: u32, privileged: bool);

    /// The answer to `MSG_GET_DOORBELL`: the queue's 10-bit doorbell id.
    fn doorbell_id(&mut self) -> u32;

    /// The global wave sync resources of the queue. `None` means that the queue
    /// has none, which the wave takes as a memory violation.
    fn gws(&mut self) -> Option<&crate::Gws>;

    /// The region that holds `address`. Only a dispatch with
    /// [`Checks`](crate::Checks) asks, and it remembers the answer until its `run` call returns.
    fn region(&mut self, _address: u64) -> Region {
        Region {
            addresses: 0..u64::MAX,
            state: RegionState::Usable,
        }
    }

    /// So many work-items have made this mistake, of which it describes the first. The wave goes on
    /// as it would on hardware.
    fn mistake(&mut self, _mistake: Mistake, _count: u32) {}
}

/// GPU addresses that are contiguous in host memory.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The first GPU address.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// Where `start` lies in this process.
    pub host: *mut u8,
}

/// The bus refused an access. The bus keeps the reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

/// A cache instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheOp {
    /// `s_dcache_inv`.
    InvalidateScalar,
    /// `s_dcache_wb`.
    WriteBackScalar,
    /// `buffer_wbinvl1`, `buffer_gl0_inv`, or an invalidation below system scope.
    InvalidateVector,
    /// `buffer_gl1_inv` or `s_gl1_inv`: the shader array's cache.
    InvalidateShaderArray,
    /// `buffer_invl2`, or an invalidation at system scope.
    InvalidateL2,
    /// A write-back below system scope.
    WriteBackVector,
    /// gfx90a's `buffer_wbl2`, or a write-back at system scope.
    WriteBackL2,
}

/// A counter that waves can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// Shader cycles: `s_memtime` and the `SHADER_CYCLES` register.
    Shader,
    /// The constant-rate counter of `s_memrealtime` and `MSG_RTN_GET_REALTIME`.
    RealTime,
}

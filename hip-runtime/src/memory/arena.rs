//! Addresses that a pool or a graph grows into, and the memory that is put behind them.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Mapping};
use hsa_backend::Gpu;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::free_list::LARGE_PAGE;
use super::heap::BlockMap;
use super::ranges::{Span, size_of_span};
use crate::error::{Error, Result, error};

/// HIP promises this alignment.
pub const ALIGNMENT: u64 = 256;
/// The addresses that all regions may take as room to grow: an eighth of a 47-bit address space.
const ROOM_FOR_GROWTH: u64 = 16 << 40;
/// A new region takes at most one part in this many of what is left of that.
const SHARE_OF_ROOM: u64 = 128;
/// Freed memory is moved to where it is needed only once there is this much more than was ever in use.
const TOLERATED_BYTES: u64 = 8 << 20;

static RESERVED_ADDRESSES: AtomicU64 = AtomicU64::new(0);
pub static REGIONS: LazyLock<BlockMap> = LazyLock::new(BlockMap::default);

/// Who can touch the buffers behind a region.
#[derive(Clone, Copy)]
pub enum Visibility {
    GpusOnly,
    /// With a large BAR the CPU can too, as it can `hipMalloc`'s memory.
    CpuToo,
}

/// The counters behind `hipMemPoolAttr` and `hipGraphMemAttributeType`.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub reserved: u64,
    pub reserved_high: u64,
    pub used: u64,
    pub used_high: u64,
}

impl Usage {
    pub(super) fn add_used(&mut self, size: u64) {
        self.used += size;
        self.used_high = self.used_high.max(self.used);
    }

    pub(super) fn add_reserved(&mut self, size: u64) {
        self.reserved += size;
        self.reserved_high = self.reserved_high.max(self.reserved);
    }
}

/// How much memory may be reserved when at most `peak` bytes have been in use. The aim is a quarter
/// more, and buffers that are partly in use take the rest of that.
pub fn reserve_limit(peak: u64) -> u64 {
    peak + (peak / 5).max(TOLERATED_BYTES)
}

pub struct Region(Mapping);

impl Region {
    /// Reserves addresses for at least `size` bytes, and if it can for the whole of a GPU's memory on
    /// either side of their middle.
    pub fn reserve(gpu: &Gpu, size: u64) -> Result<Self> {
        let least = size.next_multiple_of(LARGE_PAGE);
        // Under `ulimit -v`, idle addresses are taken from the application.
        let is_limited = getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| limit != RLIM_INFINITY);
        let room =
            if is_limited { 0 } else { ROOM_FOR_GROWTH.saturating_sub(RESERVED_ADDRESSES.load(Relaxed)) };
        let roomy = (room / SHARE_OF_ROOM).max(4 * least).min(2 * gpu.node().vram.size).max(least);
        let mapping = device_rocm::reserve(roomy.next_multiple_of(LARGE_PAGE))
            .or_else(|_| device_rocm::reserve(least))?;
        RESERVED_ADDRESSES.fetch_add(mapping.size(), Relaxed);
        let region = Self(mapping);
        REGIONS.insert(region.span());
        Ok(region)
    }

    pub fn span(&self) -> Span {
        self.0.address()..self.0.address() + self.0.size()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        REGIONS.remove(self.0.address());
        RESERVED_ADDRESSES.fetch_sub(self.0.size(), Relaxed);
    }
}

pub fn span_of(buffer: &Buffer) -> Span {
    buffer.address()..buffer.address() + buffer.size()
}

/// Puts one buffer behind each of some spans of a region, or none.
pub fn back(gpu: &'static Gpu, spans: &[Span], visibility: Visibility) -> Result<Vec<Buffer>> {
    let size = spans.iter().map(size_of_span).sum();
    // Where hipMalloc makes GEM buffers, KFD does not count them, and would evict them to make room.
    if size > 0 && !gpu.vm().kfd().exports_dmabuf() && size > gpu.vm().free_vram()? {
        return Err(exhausted(gpu, size));
    }
    let new_buffer = match visibility {
        Visibility::GpusOnly => Buffer::vram_at,
        Visibility::CpuToo => Buffer::visible_vram_at,
    };
    // SAFETY: the spans are free parts of a region, which stays reserved while it has buffers.
    let buffers = spans.iter().map(|span| unsafe { new_buffer(gpu.vm(), span.start, size_of_span(span)) });
    buffers.collect::<device_rocm::Result<_>>().map_err(|cause| match cause.errno() {
        Some(libc::ENOMEM) => exhausted(gpu, size),
        _ => cause.into(),
    })
}

pub fn exhausted(gpu: &Gpu, size: u64) -> Error {
    let free = gpu.vm().free_vram().unwrap_or(0);
    error!(OutOfMemory, "{size} bytes were asked for, and GPU {} has {free} free", gpu.index())
}

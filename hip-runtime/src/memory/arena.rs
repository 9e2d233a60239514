//! The addresses that a pool or a graph grows into, and the memory that is put behind them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::Result;
use coxa_core::memory::heap::out_of_vram;
use coxa_core::memory::ranges::{ReservedRanges, Span, size_of_span, span_of};
use device_rocm::{Buffer, LARGE_PAGE, Mapping};
use hsa_backend::Gpu;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

/// HIP promises this alignment.
pub const ALIGNMENT: u64 = 256;
/// The addresses that all regions together may take as room to grow: an eighth of a 47-bit address
/// space.
const ROOM_FOR_GROWTH: u64 = 16 << 40;
/// A new region takes at most one part in this many of what is left of that.
const SHARE_OF_ROOM: u64 = 128;
/// However small the peak is, this much may be reserved beyond it.
const TOLERATED_BYTES: u64 = 8 << 20;

/// The size of all regions together.
static RESERVED_ADDRESSES: AtomicU64 = AtomicU64::new(0);

/// Who can touch the buffers behind a region.
#[derive(Clone, Copy)]
pub enum Visibility {
    GpusOnly,
    /// With a large BAR the CPU can too, as it can `hipMalloc`'s memory.
    CpuToo,
}

/// The counters behind `hipMemPoolAttr` and `hipGraphMemAttributeType`, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// What has memory behind it.
    pub reserved: u64,
    pub reserved_high: u64,
    /// What is allocated.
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

/// How much memory may be reserved when at most `peak` bytes have been in use. The aim is to stay
/// within a quarter more. This allows a fifth, since buffers that are partly in use add the rest.
pub fn reserve_limit(peak: u64) -> u64 {
    peak + (peak / 5).max(TOLERATED_BYTES)
}

/// Addresses that are reserved in the process, with no memory behind them.
pub struct Region {
    mapping: Mapping,
    listed_in: &'static ReservedRanges,
}

impl Region {
    /// Reserves at least `size` bytes. If addresses are plentiful it takes twice the GPU's memory,
    /// so that what is placed in the middle can grow either way.
    pub fn reserve(gpu: &Gpu, listed_in: &'static ReservedRanges, size: u64) -> Result<Self> {
        let least = size.next_multiple_of(LARGE_PAGE);
        // Under `ulimit -v`, any addresses that lie idle here are lacking in the application.
        let is_limited =
            getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| limit != RLIM_INFINITY);
        let room = if is_limited {
            0
        } else {
            ROOM_FOR_GROWTH.saturating_sub(RESERVED_ADDRESSES.load(Relaxed))
        };
        let wanted = (room / SHARE_OF_ROOM).max(4 * least);
        let roomy = wanted
            .min(2 * gpu.node().vram.size)
            .max(least)
            .next_multiple_of(LARGE_PAGE);
        let mapping = device_rocm::reserve(roomy).or_else(|_| device_rocm::reserve(least))?;
        RESERVED_ADDRESSES.fetch_add(mapping.size(), Relaxed);
        let region = Self { mapping, listed_in };
        listed_in.insert(region.span());
        Ok(region)
    }

    pub fn span(&self) -> Span {
        self.mapping.address()..self.mapping.address() + self.mapping.size()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.listed_in.remove(self.mapping.address());
        RESERVED_ADDRESSES.fetch_sub(self.mapping.size(), Relaxed);
    }
}

/// The memory behind some addresses of a region. It is a [`Buffer`], except in unit tests.
pub trait ArenaBuffer: Sized {
    /// Makes one buffer for each span, or none at all.
    ///
    /// # Safety
    ///
    /// The spans must be whole pages of a [`Region`] that have no buffer, and the region must
    /// outlive the buffers.
    unsafe fn back(gpu: &'static Gpu, spans: &[Span], visibility: Visibility) -> Result<Vec<Self>>;

    fn span(&self) -> Span;

    /// Lets another GPU use it.
    fn map_on_peer(&self, peer: &Gpu) -> Result;
}

impl ArenaBuffer for Buffer {
    unsafe fn back(gpu: &'static Gpu, spans: &[Span], visibility: Visibility) -> Result<Vec<Self>> {
        let size = spans.iter().map(size_of_span).sum();
        // Where hipMalloc makes GEM buffers, KFD does not count them, and would evict them to make
        // room.
        if size > 0 && !gpu.vm().kfd().exports_dmabuf() && size > gpu.vm().free_vram()? {
            return Err(out_of_vram(gpu, size));
        }
        let new_buffer = match visibility {
            Visibility::GpusOnly => Self::vram_at,
            Visibility::CpuToo => Self::visible_vram_at,
        };
        let mut buffers = Vec::new();
        for span in spans {
            // SAFETY: the caller's promise.
            match unsafe { new_buffer(gpu.vm(), span.start, size_of_span(span)) } {
                Ok(buffer) => buffers.push(buffer),
                Err(cause) if cause.errno() == Some(libc::ENOMEM) => {
                    // The message counts the free memory, which these are part of again.
                    drop(buffers);
                    return Err(out_of_vram(gpu, size));
                }
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(buffers)
    }

    fn span(&self) -> Span {
        span_of(self)
    }

    fn map_on_peer(&self, peer: &Gpu) -> Result {
        Ok(self.map_on(peer.vm())?)
    }
}

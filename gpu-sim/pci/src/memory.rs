//! Physical memory as one GPU reaches it: its VRAM, its hive's, and the guest's RAM over the bus.
//!
//! Each is a memfd that qemu maps too. A mapping is never undone, so a translation that has gone
//! stale leads to the wrong data, as on hardware, and never to a crash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use bytemuck::Pod;
use gpu_sim_engines::{Lock, Place};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// The size of a page, for the GPU and for the host.
pub const PAGE: u64 = 4096;

/// Bytes that are shared with the guest, and stay mapped for as long as the process lives.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    host: usize,
    len: u64,
}

impl Span {
    fn map(file: &File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping replaces nothing.
        let host = unsafe {
            libc::mmap(
                ptr::null_mut(),
                len as usize,
                protection,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        if host == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            host: host as usize,
            len,
        })
    }

    /// Its address in this process.
    pub fn host(self) -> usize {
        self.host
    }

    /// Its length in bytes, which is never 0.
    pub fn len(self) -> u64 {
        self.len
    }

    /// What is left of it from `offset` on, if anything.
    pub fn skip(self, offset: u64) -> Option<Self> {
        (offset < self.len).then(|| Self {
            host: self.host + offset as usize,
            len: self.len - offset,
        })
    }

    /// At most its first `len` bytes.
    pub fn take(self, len: u64) -> Self {
        Self {
            host: self.host,
            len: self.len.min(len),
        }
    }

    /// Both spans as one, if `next` starts where this one ends.
    pub fn join(self, next: Self) -> Option<Self> {
        (self.host + self.len as usize == next.host).then_some(Self {
            host: self.host,
            len: self.len + next.len,
        })
    }

    fn first<T>(self) -> Option<*mut T> {
        let pointer = self.host as *mut T;
        (pointer.is_aligned() && size_of::<T>() as u64 <= self.len).then_some(pointer)
    }

    /// Reads the word at its start in one access, if that is aligned and whole.
    pub fn load<T: Pod>(self) -> Option<T> {
        // SAFETY: the word lies in the span, and any bytes are a valid `T`.
        let value = unsafe { self.first::<T>()?.read_volatile() };
        fence(Ordering::Acquire);
        Some(value)
    }

    /// Writes the word at its start in one access, if that is aligned and whole.
    pub fn store<T: Pod>(self, value: T) -> Option<()> {
        fence(Ordering::Release);
        // SAFETY: the word lies in the span, to which Rust holds no reference.
        unsafe { self.first::<T>()?.write_volatile(value) };
        Some(())
    }

    /// Copies its start into `bytes`, as far as both go.
    pub fn read(self, bytes: &mut [u8]) {
        // SAFETY: the count exceeds neither side.
        unsafe {
            ptr::copy(
                self.host as *const u8,
                bytes.as_mut_ptr(),
                bytes.len().min(self.len as usize),
            )
        }
    }

    /// Copies `bytes` to its start, as far as both go.
    pub fn write(self, bytes: &[u8]) {
        // SAFETY: the count exceeds neither side.
        unsafe {
            ptr::copy(
                bytes.as_ptr(),
                self.host as *mut u8,
                bytes.len().min(self.len as usize),
            )
        }
    }

    /// Copies `source` to its start, as far as both go, and returns how far that is.
    pub fn copy_from(self, source: Self) -> u64 {
        let len = self.len.min(source.len);
        // SAFETY: the count exceeds neither side.
        unsafe { ptr::copy(source.host as *const u8, self.host as *mut u8, len as usize) };
        len
    }

    /// Repeats `word` over it. Whole pages of zeros go back to the host, which keeps VRAM sparse.
    pub fn fill(self, word: u32) {
        if word == 0 && self.discard() {
            return;
        }
        let pattern = [word; PAGE as usize / 4];
        let pages = std::iter::successors(Some(self), |rest| rest.skip(PAGE));
        pages.for_each(|page| page.write(bytemuck::cast_slice(&pattern)));
    }

    fn discard(self) -> bool {
        if !self.len.is_multiple_of(PAGE) {
            return false;
        }
        // SAFETY: the pages are the span's own, and stay mapped. A start that is not aligned is
        // refused.
        unsafe { libc::madvise(self.host as *mut _, self.len as usize, libc::MADV_REMOVE) == 0 }
    }
}

/// The memory of one GPU.
pub struct Vram {
    /// The index of that GPU.
    pub gpu: usize,
    /// What qemu maps as BAR 0.
    pub file: File,
    /// All of it.
    pub span: Span,
}

impl Vram {
    /// `size` bytes of zeros, which take no room until they are written.
    pub fn new(gpu: usize, size: u64) -> io::Result<Self> {
        let file = File::from(memfd_create("vram", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(size)?;
        Ok(Self {
            gpu,
            span: Span::map(&file)?,
            file,
        })
    }
}

/// The two kinds of physical address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// An offset into VRAM. In a hive, the GPUs' memories lie end to end.
    Vram,
    /// An address on the bus, which the guest's IOMMU may translate.
    System,
}

/// What one GPU can reach.
pub struct PhysicalMemory {
    /// The GPU's own VRAM alone, or that of each member of its hive.
    vrams: Vec<Arc<Vram>>,
    bus: Lock<Bus>,
}

#[derive(Default)]
struct Bus {
    /// The files of the guest's RAM, by device and inode.
    files: BTreeMap<(u64, u64), Span>,
    /// What is open to DMA, by bus address. Behind an IOMMU these are single pages.
    windows: BTreeMap<u64, Span>,
}

impl PhysicalMemory {
    /// These VRAMs, which are of one size, and nothing on the bus yet.
    pub fn new(vrams: Vec<Arc<Vram>>) -> Self {
        Self {
            vrams,
            bus: Lock::default(),
        }
    }

    /// Opens `size` bytes at `offset` in `file` to DMA at `address`.
    pub fn map_dma(&self, address: u64, size: u64, file: &File, offset: u64) -> io::Result<()> {
        let mut bus = self.bus.lock();
        let metadata = file.metadata()?;
        let identity = (metadata.dev(), metadata.ino());
        let whole = match bus.files.get(&identity) {
            Some(&whole) => whole,
            None => Span::map(file)?,
        };
        bus.files.insert(identity, whole);
        let window = whole
            .skip(offset)
            .filter(|rest| (1..=rest.len()).contains(&size));
        bus.windows.insert(
            address,
            window.ok_or(io::ErrorKind::InvalidInput)?.take(size),
        );
        Ok(())
    }

    /// Closes the windows that start in `size` bytes from `address`.
    pub fn unmap_dma(&self, address: u64, size: u64) {
        self.bus
            .lock()
            .windows
            .extract_if(address..address.saturating_add(size), |_, _| true)
            .for_each(drop);
    }

    /// The memory at `address`, and as much after it as is contiguous in this process.
    pub fn at(&self, domain: Domain, address: u64) -> Option<Span> {
        self.locate(domain, address).map(|(span, _)| span)
    }

    /// The same, with whose memory it is.
    pub fn locate(&self, domain: Domain, address: u64) -> Option<(Span, Place)> {
        match domain {
            Domain::Vram => {
                let size = self.vrams[0].span.len();
                let vram = self.vrams.get((address / size) as usize)?;
                Some((vram.span.skip(address % size)?, Place::Vram(vram.gpu)))
            }
            Domain::System => {
                let bus = self.bus.lock();
                let (start, window) = bus.windows.range(..=address).next_back()?;
                Some((window.skip(address - start)?, Place::Gtt))
            }
        }
    }
}

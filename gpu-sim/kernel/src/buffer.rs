//! A buffer that this process holds, and the engines' view of it.

use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};

use gpu_sim_abi::drm::{create, domain};
use gpu_sim_engines::{Caching, Lock, Place};
use gpu_sim_hub::Result;
use gpu_sim_hub::protocol::{BufferInfo, Grant, Request, Segment};
use gpu_sim_machine::{Gpu, Rule};
use nix::errno::Errno;

use crate::{MmapRequest, Process};

/// The view of each segment by its offset, so that one byte has one host address however it was reached.
pub(crate) type Views = Lock<HashMap<u64, Weak<View>>>;

pub(crate) struct Buffer {
    pub info: BufferInfo,
    pub grant: u64,
    view: Arc<View>,
}

/// This process's mapping of a segment.
pub(crate) struct View {
    process: &'static Process,
    offset: u64,
    host: usize,
    size: usize,
}

impl Buffer {
    /// Sends a request that the hub answers with a grant.
    pub fn obtain(process: &'static Process, request: &Request) -> Result<Arc<Self>> {
        Self::granted(process, process.link.call(request)?)
    }

    pub fn granted(process: &'static Process, grant: Grant) -> Result<Arc<Self>> {
        let Grant { id: grant, buffer: info } = grant;
        let view =
            View::of(process, info.segment).inspect_err(|_| process.link.post(&Request::Release(grant)))?;
        Ok(Arc::new(Self { info, grant, view }))
    }

    /// Where the engines see its first byte.
    pub fn host(&self) -> usize {
        self.view.host + (self.info.id - self.info.segment.offset) as usize
    }

    /// Maps a part of it for the client, and returns the address. The request's offset is in the buffer.
    ///
    /// # Safety
    ///
    /// `MAP_FIXED` replaces what was there.
    pub unsafe fn mmap(&self, request: MmapRequest) -> Result<usize> {
        let MmapRequest { address, length, protection, flags, offset } = request;
        if self.info.segment.shared_memory_id.is_none() {
            let memory = self.view.process.link.memory().as_raw_fd();
            let position = self.info.id + offset;
            // SAFETY: the caller answers for the address.
            let start = unsafe {
                libc::syscall(libc::SYS_mmap, address, length, protection, flags, memory, position)
            };
            return Ok(Errno::result(start)? as usize);
        }
        // Shared memory can only be attached whole, so a part of the view is duplicated instead.
        let placement = flags & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE | libc::MAP_32BIT);
        let reserve = placement | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let source = self.host() + offset as usize;
        let duplicate = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: the caller answers for the address, and the later calls touch only that range.
        unsafe {
            let start = libc::syscall(libc::SYS_mmap, address, length, libc::PROT_NONE, reserve, -1, 0usize);
            let start = Errno::result(start)? as usize;
            let window = Errno::result(libc::mremap(source as *mut _, 0, length, duplicate, start))?;
            Errno::result(libc::mprotect(window, length, protection))?;
            libc::madvise(window, length, libc::MADV_DOFORK);
            Ok(start)
        }
    }

    pub fn place(&self) -> Place {
        if self.info.spec.domains & domain::VRAM != 0 { Place::Vram(self.info.spec.gpu) } else { Place::Gtt }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.view.process.link.post(&Request::Release(self.grant));
    }
}

impl View {
    fn of(process: &'static Process, segment: Segment) -> Result<Arc<Self>> {
        let mut views = process.views.lock();
        if let Some(view) = views.get(&segment.offset).and_then(Weak::upgrade) {
            return Ok(view);
        }
        let size = segment.size as usize;
        let host = match segment.shared_memory_id {
            Some(id) => {
                // SAFETY: a new mapping replaces nothing.
                let attached = Errno::result(unsafe { libc::shmat(id, std::ptr::null(), 0) });
                if attached.is_err_and(|errno| errno != Errno::ENOMEM) {
                    let message = format_args!(
                        "under `ulimit -f`, the simulator serves only its own user and IPC namespace"
                    );
                    process.monitor.report(Rule::Unsupported, message);
                }
                attached? as usize
            }
            None => {
                let memory = process.link.memory().as_raw_fd();
                let protection = libc::PROT_READ | libc::PROT_WRITE;
                let flags = libc::MAP_SHARED | libc::MAP_NORESERVE;
                // SAFETY: a new mapping replaces nothing.
                Errno::result(unsafe {
                    libc::syscall(libc::SYS_mmap, 0usize, size, protection, flags, memory, segment.offset)
                })? as usize
            }
        };
        for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP] {
            // SAFETY: the mapping is ours, and keeps its contents.
            unsafe { libc::madvise(host as *mut _, size, advice) };
        }
        let view = Arc::new(Self { process, offset: segment.offset, host, size });
        views.insert(segment.offset, Arc::downgrade(&view));
        Ok(view)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let mut views = self.process.views.lock();
        if views.get(&self.offset).is_some_and(|view| view.strong_count() == 0) {
            views.remove(&self.offset);
        }
        // SAFETY: everything that used the mapping held this view.
        unsafe { libc::syscall(libc::SYS_munmap, self.host, self.size) };
    }
}

/// The cache type that `gpu`'s page table gives to memory in `place` that has these creation flags.
pub(crate) fn caching(gpu: &Gpu, place: Place, flags: u64) -> Caching {
    let chip = gpu.chip;
    match place {
        _ if flags & create::UNCACHED != 0 => Caching::Coherent,
        _ if flags & create::COHERENT != 0 && !chip.scoped_coherence => Caching::Coherent,
        Place::Vram(owner) if owner == gpu.index && chip.probes_own_vram => Caching::Probed,
        Place::Gtt | Place::User if !chip.caches_host_memory => Caching::Coherent,
        _ => Caching::Cached,
    }
}

//! A buffer that this process holds, and the engines' view of it.

use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};

use gpu_sim_abi::drm::{create, domain};
use gpu_sim_engines::{Caching, Lock, Place};
use gpu_sim_hub::Result;
use gpu_sim_hub::protocol::{BufferInfo, Grant, Request};
use gpu_sim_machine::Gpu;
use nix::errno::Errno;

use crate::Process;

/// The view of each buffer by its id, so that one byte has one host address however it was reached.
pub(crate) type Views = Lock<HashMap<u64, Weak<View>>>;

pub(crate) struct Buffer {
    pub info: BufferInfo,
    pub grant: u64,
    view: Arc<View>,
}

pub(crate) struct View {
    process: &'static Process,
    id: u64,
    host: usize,
    size: usize,
}

impl Buffer {
    /// Sends a request that the hub answers with a grant.
    pub fn obtain(process: &'static Process, request: &Request) -> Result<Arc<Self>> {
        let Grant { id: grant, buffer: info } = process.link.call(request)?;
        let view = View::of(process, &info).inspect_err(|_| process.link.post(&Request::Release(grant)))?;
        Ok(Arc::new(Self { info, grant, view }))
    }

    /// Where the engines see its first byte.
    pub fn host(&self) -> usize {
        self.view.host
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
    fn of(process: &'static Process, info: &BufferInfo) -> Result<Arc<Self>> {
        let mut views = process.views.lock();
        if let Some(view) = views.get(&info.id).and_then(Weak::upgrade) {
            return Ok(view);
        }
        let (size, memory) = (info.spec.size as usize, process.link.memory().as_raw_fd());
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_NORESERVE);
        // SAFETY: a new mapping replaces nothing.
        let host = Errno::result(unsafe {
            libc::syscall(libc::SYS_mmap, 0usize, size, protection, flags, memory, info.id)
        })?;
        for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP] {
            // SAFETY: the mapping is ours, and keeps its contents.
            unsafe { libc::madvise(host as *mut _, size, advice) };
        }
        let view = Arc::new(Self { process, id: info.id, host: host as usize, size });
        views.insert(info.id, Arc::downgrade(&view));
        Ok(view)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let mut views = self.process.views.lock();
        if views.get(&self.id).is_some_and(|view| view.strong_count() == 0) {
            views.remove(&self.id);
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

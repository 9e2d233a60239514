//! A buffer that this process holds, and the engines' view of it.

use std::os::fd::AsRawFd;
use std::sync::Arc;

use gpu_sim_abi::drm::{create, domain};
use gpu_sim_engines::{Caching, Place};
use gpu_sim_hub::Result;
use gpu_sim_hub::protocol::{BufferInfo, Grant, Request};
use gpu_sim_machine::Gpu;
use nix::errno::Errno;

use crate::client::Client;
use crate::view::View;

/// The arguments of `mmap`, but for the descriptor.
#[derive(Clone, Copy, Debug)]
pub struct MmapRequest {
    /// Where.
    pub address: usize,
    /// How many bytes.
    pub length: usize,
    /// `PROT_*`.
    pub protection: i32,
    /// `MAP_*`.
    pub flags: i32,
    /// What.
    pub offset: u64,
}

pub(crate) struct Buffer {
    pub info: BufferInfo,
    pub grant: u64,
    view: Arc<View>,
    client: &'static Client,
}

impl Buffer {
    /// Sends a request that the hub answers with a grant.
    pub fn obtain(client: &'static Client, request: &Request) -> Result<Arc<Self>> {
        Self::granted(client, client.link.call(request)?)
    }

    pub fn granted(client: &'static Client, grant: Grant) -> Result<Arc<Self>> {
        let Grant {
            id: grant,
            buffer: info,
        } = grant;
        let view = View::of(&client.views, client.link, &client.monitor, info.segment)
            .inspect_err(|_| client.link.post(&Request::Release(grant)))?;
        Ok(Arc::new(Self {
            info,
            grant,
            view,
            client,
        }))
    }

    /// Where the engines see its first byte.
    pub fn host(&self) -> usize {
        self.view.host + (self.info.id - self.info.segment.offset) as usize
    }

    /// Maps a part of it for the client, and returns the address. The request's offset is in the
    /// buffer.
    ///
    /// # Safety
    ///
    /// `MAP_FIXED` replaces what was there.
    pub unsafe fn mmap(&self, request: MmapRequest) -> Result<usize> {
        let MmapRequest {
            address,
            length,
            protection,
            flags,
            offset,
        } = request;
        if self.info.segment.shared_memory_id.is_none() {
            let memory = self.client.link.memory().as_raw_fd();
            let position = self.info.id + offset;
            // SAFETY: the caller answers for the address.
            let start = unsafe {
                libc::syscall(
                    libc::SYS_mmap,
                    address,
                    length,
                    protection,
                    flags,
                    memory,
                    position,
                )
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
            let start = libc::syscall(
                libc::SYS_mmap,
                address,
                length,
                libc::PROT_NONE,
                reserve,
                -1,
                0usize,
            );
            let start = Errno::result(start)? as usize;
            let window =
                Errno::result(libc::mremap(source as *mut _, 0, length, duplicate, start))?;
            Errno::result(libc::mprotect(window, length, protection))?;
            libc::madvise(window, length, libc::MADV_DOFORK);
            Ok(start)
        }
    }

    pub fn place(&self) -> Place {
        if self.info.spec.domains & domain::VRAM != 0 {
            Place::Vram(self.info.spec.gpu)
        } else {
            Place::Gtt
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.client.link.post(&Request::Release(self.grant));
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

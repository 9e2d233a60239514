//! The CPU's mappings of simulated descriptors.

use std::ops::Range;
use std::sync::Arc;

use gpu_sim_abi::drm::create::{CPU_ACCESS_REQUIRED, NO_CPU_ACCESS};
use gpu_sim_abi::drm::domain;
use gpu_sim_engines::{Watch, Window};
use gpu_sim_hub::protocol::{BufferName, Request};
use gpu_sim_hub::{Kind, Result, Token};
use nix::errno::Errno;

use crate::PAGE;
use crate::buffer::{Buffer, MmapRequest};
use crate::process::Process;

impl Process {
    /// Maps a simulated descriptor, and returns the address.
    ///
    /// # Safety
    ///
    /// As with the real call, `MAP_FIXED` replaces what was there.
    pub unsafe fn mmap(&'static self, token: Token, request: MmapRequest) -> Result<usize> {
        let length = (request.length as u64)
            .checked_next_multiple_of(PAGE)
            .ok_or(Errno::ENOMEM)?;
        // The driver makes an exception for old libhsakmt's private mappings with no access.
        let is_shared =
            request.flags & libc::MAP_SHARED != 0 || request.protection == libc::PROT_NONE;
        if length == 0 || !request.offset.is_multiple_of(PAGE) || !is_shared {
            return Err(Errno::EINVAL);
        }
        let (buffer, offset) = match token.kind {
            Kind::Kfd(_) => self.kfd_of(token)?.pages_at(request.offset, length)?,
            Kind::Render(_) => match self
                .kfd()
                .and_then(|kfd| kfd.buffer_at(token.id, request.offset))
            {
                Some(buffer) => (buffer, 0),
                None => (
                    Buffer::obtain(
                        &self.client,
                        &Request::Hold(BufferName::Offset(token.id, request.offset)),
                    )?,
                    0,
                ),
            },
            Kind::DmaBuf(_) => (
                Buffer::obtain(&self.client, &Request::Hold(BufferName::DmaBuf(token.id)))?,
                request.offset,
            ),
            Kind::Syncobj | Kind::SyncFile => return Err(Errno::ENODEV),
        };
        if offset.saturating_add(length) > buffer.info.spec.size {
            return Err(Errno::EINVAL);
        }
        if buffer.info.spec.flags & NO_CPU_ACCESS != 0 {
            return Err(Errno::EPERM);
        }

        let length = length as usize;
        let fixed = request.flags & libc::MAP_FIXED != 0;
        let _replaced =
            fixed.then(|| self.unmapping(request.address..request.address.saturating_add(length)));
        let flags = request.flags & !(libc::MAP_POPULATE | libc::MAP_LOCKED) | libc::MAP_NORESERVE;
        // SAFETY: the caller answers for the address.
        let start = unsafe {
            buffer.mmap(MmapRequest {
                length,
                flags,
                offset,
                ..request
            })
        }?;
        // SAFETY: the mapping is new, and keeps its contents.
        unsafe {
            libc::madvise(start as *mut _, length, libc::MADV_DONTDUMP);
            if matches!(token.kind, Kind::Kfd(_)) {
                libc::madvise(start as *mut _, length, libc::MADV_DONTFORK);
            }
        }
        self.client.engines.windows.add(Window {
            range: start..start + length,
            host: buffer.host() + offset as usize,
            protection: request.protection,
            watch: self.watch(token, &buffer),
            render_node: match token.kind {
                Kind::Render(gpu) => Some(gpu),
                _ => None,
            },
            owner: buffer,
        });
        Ok(start)
    }

    /// The path that `/proc/self/maps` shows for an address, if a render node maps it.
    pub fn mapped_file_name(&self, address: usize) -> Option<String> {
        let gpu = self.client.engines.windows.render_node_at(address)?;
        let minor = self.link.machine.gpus[gpu].render_minor();
        Some(format!("/dev/dri/renderD{minor}"))
    }

    /// Takes note that a range is about to be unmapped or replaced. Drop the result afterwards.
    pub fn unmapping(&self, range: Range<usize>) -> impl Sized + use<> {
        let range = range.start
            ..range
                .end
                .checked_next_multiple_of(PAGE as usize)
                .unwrap_or(usize::MAX);
        self.kfd()
            .inspect(|kfd| kfd.unmapping(range.start as u64..range.end as u64));
        self.client.engines.windows.remove(range)
    }

    fn watch(&self, token: Token, buffer: &Arc<Buffer>) -> Watch {
        let (spec, options) = (buffer.info.spec, &self.link.options);
        let gpu = &self.link.machine.gpus[spec.gpu];
        // The kernel flushes the HDP for a graphics driver, and moves its buffers into view.
        let is_outside_bar = !gpu.large_bar() && spec.flags & CPU_ACCESS_REQUIRED == 0;
        if self.drm.is_graphics(token.id) || spec.domains & domain::VRAM == 0 {
            Watch::Nothing
        } else if buffer.info.in_vram && is_outside_bar && !options.no_checks {
            Watch::Everything
        } else if buffer.info.in_vram && options.checks_caches() && gpu.chip.needs_hdp_flush {
            Watch::Writes(spec.gpu)
        } else if options.check {
            Watch::FirstWrite
        } else {
            Watch::Nothing
        }
    }
}

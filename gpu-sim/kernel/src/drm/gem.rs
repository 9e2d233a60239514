//! GEM buffers, their dma-bufs and their mappings in a file's own VM.

use std::time::Duration;

use gpu_sim_abi::drm::{self as abi, create, domain, gem, page, va};
use gpu_sim_engines::Mapping;
use gpu_sim_hub::Result;
use gpu_sim_hub::protocol::{BufferInfo, BufferName, Metadata, NewBuffer, Request};
use gpu_sim_machine::Rule;
use nix::errno::Errno;

use super::File;
use super::info::LOW_ADDRESSES;
use super::submit::Graphics;
use crate::buffer::{Buffer, caching};
use crate::client::install;
use crate::{PAGE, user};

/// The flags that both releases take. Neither takes COHERENT or UNCACHED.
const CREATION_FLAGS: u64 = create::CPU_ACCESS_REQUIRED
    | create::NO_CPU_ACCESS
    | create::CPU_GTT_USWC
    | create::VRAM_CLEARED
    | create::VM_ALWAYS_VALID
    | create::EXPLICIT_SYNC
    | create::DISCARDABLE;
const DOMAINS: u64 =
    domain::CPU | domain::GTT | domain::VRAM | domain::GDS | domain::GWS | domain::OA;
const ADDRESS_MASK: u64 = (1 << 48) - 1;

impl File {
    fn describe(self, handle: u32) -> Result<BufferInfo> {
        self.client
            .link
            .call(&Request::Describe(BufferName::Handle(self.id, handle)))
    }

    pub(super) fn create(self, args: &mut abi::GemCreate) -> Result<()> {
        let (allowed, implied) = if self.client.is_6_12() {
            (CREATION_FLAGS | create::GFX12_DCC, create::VRAM_CLEARED)
        } else {
            (CREATION_FLAGS, 0)
        };
        if args.domain_flags & !allowed != 0 || args.domains & !DOMAINS != 0 {
            let reason = format_args!(
                "GEM_CREATE takes no flags {:#x} in domains {:#x}",
                args.domain_flags, args.domains
            );
            return Err(self.client.refuse(Errno::EINVAL, reason));
        }
        let size = args
            .bo_size
            .checked_next_multiple_of(PAGE)
            .filter(|&size| size != 0)
            .ok_or(Errno::EINVAL)?;
        let spec = NewBuffer {
            gpu: self.gpu.index,
            size,
            alignment: args.alignment.wrapping_add(PAGE - 1) & !(PAGE - 1),
            domains: args.domains,
            flags: args.domain_flags | implied,
        };
        let handle: u32 = self.client.link.call(&Request::GemCreate(self.id, spec))?;
        // The handle shares its place in the union with the size.
        *args = abi::GemCreate {
            bo_size: handle.into(),
            ..Default::default()
        };
        Ok(())
    }

    pub(super) fn close(self, args: &mut abi::GemClose) -> Result<()> {
        let client = self.client;
        self.wait_before_unmapping(args.handle);
        let buffer = client.link.call(&Request::GemClose(self.id, args.handle))?;
        if let Some(graphics) = self.drm.0.lock().get_mut(&self.id) {
            for (start, _) in graphics
                .mappings
                .extract_if(.., |_, handle| *handle == args.handle)
            {
                graphics.context.unmap(start);
            }
        }
        if let Some(address) = self
            .kfd
            .filter(|_| !client.is_6_12())
            .and_then(|kfd| kfd.maps_in(self.id, buffer))
        {
            let message = format_args!(
                "GEM_CLOSE on the acquired render file frees KFD's mapping at {address:#x} on Linux 6.1"
            );
            client.monitor.report(Rule::GemHandle, message);
        }
        Ok(())
    }

    /// Any job of this file may be using the buffer. Those of other files are not seen.
    pub(super) fn wait_for_buffer(self, args: &mut abi::GemWaitIdle) -> Result<()> {
        self.describe(args.handle)?;
        let is_idle = self.wait_for_jobs(Duration::from_nanos(args.timeout))?;
        // The status, which says whether it is still busy, shares its place with the handle.
        *args = abi::GemWaitIdle {
            handle: (!is_idle).into(),
            ..Default::default()
        };
        Ok(())
    }

    /// Linux clears a mapping only behind the jobs that were submitted before, and radeonsi frees
    /// buffers that are in use. Here the call itself waits for them.
    fn wait_before_unmapping(self, handle: u32) {
        let is_mapped = |graphics: &Graphics| {
            graphics.last_context != 0 && graphics.mappings.values().any(|&each| each == handle)
        };
        if self.drm.0.lock().get(&self.id).is_some_and(is_mapped) {
            self.drain();
        }
    }

    pub(super) fn mmap_offset(self, args: &mut abi::GemMmap) -> Result<()> {
        let info = self.describe(args.addr_ptr as u32)?;
        if info.spec.flags & create::NO_CPU_ACCESS != 0 {
            return Err(Errno::EPERM);
        }
        args.addr_ptr = info.id;
        Ok(())
    }

    pub(super) fn metadata(self, args: &mut abi::GemMetadata) -> Result<()> {
        let new = match args.op {
            gem::METADATA_OP_GET_METADATA => None,
            gem::METADATA_OP_SET_METADATA => {
                let bytes = bytemuck::bytes_of(&args.data)
                    .get(..args.data_size_bytes as usize)
                    .ok_or(Errno::EINVAL)?;
                Some(Metadata {
                    flags: args.flags,
                    tiling: args.tiling_info,
                    bytes: bytes.to_vec(),
                })
            }
            _ => return Err(Errno::EINVAL),
        };
        let Metadata {
            flags,
            tiling,
            bytes,
        } = self.client.link.call(&Request::Metadata(
            BufferName::Handle(self.id, args.handle),
            new,
        ))?;
        (args.flags, args.tiling_info, args.data_size_bytes) = (flags, tiling, bytes.len() as u32);
        bytemuck::bytes_of_mut(&mut args.data)[..bytes.len()].copy_from_slice(&bytes);
        Ok(())
    }

    pub(super) fn creation_info(self, args: &mut abi::GemOp) -> Result<()> {
        let spec = self.describe(args.handle)?.spec;
        if args.op != gem::OP_GET_GEM_CREATE_INFO {
            return Err(Errno::EINVAL);
        }
        let info = abi::GemCreate {
            bo_size: spec.size,
            alignment: spec.alignment,
            domains: spec.domains,
            domain_flags: spec.flags,
        };
        user::write_all(args.value, &[info])
    }

    pub(super) fn export(self, args: &mut abi::Prime) -> Result<()> {
        if args.flags as i32 & !(libc::O_CLOEXEC | libc::O_RDWR) != 0 {
            return Err(Errno::EINVAL);
        }
        args.fd = install(
            self.client
                .link
                .open(&Request::GemExport(self.id, args.handle))?,
            args.flags,
        );
        Ok(())
    }

    pub(super) fn import(self, args: &mut abi::Prime) -> Result<()> {
        args.handle = self
            .client
            .link
            .call(&Request::GemImport(self.id, self.client.token(args.fd)?.id))?;
        Ok(())
    }

    pub(super) fn change_mapping(self, args: &mut abi::GemVa) -> Result<()> {
        let start = args.va_address & ADDRESS_MASK;
        let end = start.saturating_add(args.map_size);
        if start < LOW_ADDRESSES
            || end > ADDRESS_MASK
            || !(start | args.map_size | args.offset_in_bo).is_multiple_of(PAGE)
        {
            return Err(Errno::EINVAL);
        }
        if args.flags & page::PRT != 0 || matches!(args.operation, va::CLEAR | va::REPLACE) {
            self.client.monitor.report(
                Rule::Unsupported,
                format_args!("GEM_VA at {start:#x}: the simulator lacks sparse buffers"),
            );
            return Err(Errno::EINVAL);
        }
        if args.operation == va::UNMAP {
            self.wait_before_unmapping(args.handle);
        }
        self.with_graphics(|graphics| match args.operation {
            va::MAP => self.map(graphics, start, args),
            va::UNMAP if graphics.mappings.get(&start) == Some(&args.handle) => {
                graphics.mappings.remove(&start);
                graphics.context.unmap(start);
                Ok(())
            }
            va::UNMAP => Err(Errno::ENOENT),
            _ => Err(Errno::EINVAL),
        })
    }

    fn map(self, graphics: &mut Graphics, start: u64, args: &abi::GemVa) -> Result<()> {
        let buffer = Buffer::obtain(
            self.client,
            &Request::Hold(BufferName::Handle(self.id, args.handle)),
        )?;
        let spec = buffer.info.spec;
        if args.map_size == 0 || args.offset_in_bo.saturating_add(args.map_size) > spec.size {
            return Err(Errno::EINVAL);
        }
        let cache_flags = if self.client.is_6_12() { spec.flags } else { 0 };
        let mapping = Mapping {
            start,
            len: args.map_size,
            host: buffer.host() + args.offset_in_bo as usize,
            writable: args.flags & page::WRITEABLE != 0,
            executable: args.flags & page::EXECUTABLE != 0,
            caching: caching(self.gpu, buffer.place(), cache_flags),
            place: buffer.place(),
            may_migrate: false,
            written: false.into(),
            owner: Some(buffer),
        };
        // SAFETY: the range lies inside a buffer that the mapping holds.
        if !unsafe { graphics.context.space.insert(mapping) } {
            return Err(Errno::EINVAL);
        }
        graphics.mappings.insert(start, args.handle);
        Ok(())
    }
}

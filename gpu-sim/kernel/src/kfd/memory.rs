//! Allocations, their mappings on GPUs, and dma-bufs.

use std::sync::Arc;

use gpu_sim_abi::drm::{create, domain};
use gpu_sim_abi::kfd::{self as abi, alloc};
use gpu_sim_engines::{Context, Mapping, Owner, Place};
use gpu_sim_hub::protocol::{BufferInfo, BufferName, Grant, Metadata, NewBuffer, Request, Usage};
use gpu_sim_hub::{Kind, Result};
use gpu_sim_machine::{Links, Rule};
use nix::errno::Errno;

use super::{
    DOORBELLS_SIZE, Kfd, OFFSET_MMIO, State, doorbells_position, gpu_offset, mmio_position,
};
use crate::buffer::{Buffer, caching};
use crate::client::install;
use crate::{ADDRESS_LIMIT, PAGE, user};

pub(super) struct Allocation {
    address: u64,
    size: u64,
    /// `KFD_IOC_ALLOC_MEM_FLAGS_*`.
    flags: u32,
    /// The GPU that it was allocated or imported on.
    gpu: usize,
    backing: Backing,
    /// The GPUs that map it.
    mapped: Vec<usize>,
    /// Whether it is an import of another buffer than the client meant.
    is_mistaken: bool,
    is_import: bool,
}

enum Backing {
    Buffer(Arc<Buffer>),
    /// The client's pages, or the doorbell or MMIO pages, at this host address.
    Pages(usize),
}

impl Allocation {
    pub fn buffer(&self) -> Option<&Arc<Buffer>> {
        match &self.backing {
            Backing::Buffer(buffer) => Some(buffer),
            Backing::Pages(_) => None,
        }
    }
}

impl State {
    fn add(&mut self, gpu_id: u32, allocation: Allocation) -> u64 {
        self.last_handle += 1;
        let handle = u64::from(gpu_id) << 32 | u64::from(self.last_handle);
        if let Some(buffer) = allocation.buffer() {
            self.unfenced.remove(&buffer.info.id);
            self.handles_of_buffer
                .entry(buffer.info.id)
                .or_default()
                .push(handle);
        }
        self.allocations.insert(handle, allocation);
        handle
    }

    fn allocations_of(&self, buffer: u64) -> impl Iterator<Item = &Allocation> {
        self.handles_of_buffer
            .get(&buffer)
            .into_iter()
            .flatten()
            .map(|handle| &self.allocations[handle])
    }

    fn gpu_of_file(&self, file: u64) -> Option<usize> {
        self.devices
            .iter()
            .find(|device| device.file == Some(file))
            .map(|device| device.context.gpu.index)
    }
}

impl Kfd {
    /// The allocation that an acquired render file may map at this offset.
    pub fn buffer_at(&self, file: u64, offset: u64) -> Option<Arc<Buffer>> {
        let state = self.state.lock();
        let gpu = state.gpu_of_file(file)?;
        state
            .allocations_of(offset)
            .find(|allocation| allocation.gpu == gpu)?
            .buffer()
            .cloned()
    }

    /// The address at which KFD maps a buffer in a render file's VM, if it does.
    pub fn maps_in(&self, file: u64, buffer: u64) -> Option<u64> {
        let state = self.state.lock();
        let gpu = state.gpu_of_file(file)?;
        state
            .allocations_of(buffer)
            .find(|allocation| allocation.mapped.contains(&gpu))
            .map(|allocation| allocation.address)
    }

    pub(super) fn available_memory(&self, args: &mut abi::AvailableMemory) -> Result<()> {
        let gpu = self.state.lock().device(args.gpu_id)?.context.gpu;
        args.available = self
            .client
            .link
            .call::<Usage>(&Request::Usage(gpu.index))?
            .kfd_available
            & !((2 << 20) - 1);
        Ok(())
    }

    pub(super) fn allocate(&self, args: &mut abi::AllocMemory) -> Result<()> {
        let client = self.client;
        let (flags, gpu) = (
            args.flags,
            self.state.lock().bound(args.gpu_id, Errno::ENODEV)?.gpu,
        );
        // Linux 6.1 ignores the flags that it does not know.
        let flags = if client.is_6_12() {
            flags
        } else {
            flags & !(alloc::EXT_COHERENT | alloc::CONTIGUOUS)
        };
        // An APU's VRAM is GTT (`amdgpu_amdkfd_gpuvm_alloc_memory_of_gpu`).
        let is_on_apu = gpu.chip.is_apu && flags & alloc::VRAM != 0;
        let flags = if is_on_apu {
            flags & !(alloc::VRAM | alloc::PUBLIC) | alloc::GTT
        } else {
            flags
        };
        let has = |flag: u32| flags & flag != 0;
        let size = args
            .size
            .checked_next_multiple_of(PAGE)
            .filter(|&size| size != 0)
            .ok_or(Errno::EINVAL)?;
        if has(alloc::VRAM) && has(alloc::PUBLIC) && !gpu.large_bar() {
            return Err(client.refuse(Errno::EINVAL, "PUBLIC VRAM needs a large BAR"));
        }
        if has(alloc::AQL_QUEUE_MEM) {
            return Err(client.refuse(
                Errno::EINVAL,
                format_args!("this kernel and GPU do not honour all of {flags:#x}"),
            ));
        }

        let backing = if has(alloc::VRAM | alloc::GTT) {
            let creation_flags = [
                (alloc::VRAM | alloc::GTT, create::VRAM_CLEARED),
                (alloc::PUBLIC, create::CPU_ACCESS_REQUIRED),
                (alloc::COHERENT | alloc::EXT_COHERENT, create::COHERENT),
                (alloc::UNCACHED, create::UNCACHED),
            ];
            let flags = creation_flags
                .into_iter()
                .filter(|pair| has(pair.0))
                .map(|pair| pair.1)
                .sum();
            let domains = if has(alloc::VRAM) {
                domain::VRAM
            } else {
                domain::GTT
            };
            let buffer = Buffer::obtain(
                client,
                &Request::Allocate(NewBuffer {
                    gpu: gpu.index,
                    size,
                    alignment: PAGE,
                    domains,
                    flags,
                }),
            )?;
            args.mmap_offset = buffer.info.id;
            Backing::Buffer(buffer)
        } else if has(alloc::USERPTR)
            && args.mmap_offset != 0
            && args.mmap_offset.is_multiple_of(PAGE)
        {
            let host = args.mmap_offset as usize;
            // The kernel cannot get pages from a mapping of device memory.
            if client
                .engines
                .windows
                .overlaps(host..host.saturating_add(size as usize))
            {
                return Err(client.refuse(
                    Errno::EFAULT,
                    format_args!("the userptr {host:#x} is a mapping of a buffer"),
                ));
            }
            if size > client.link.machine.host_memory {
                return Err(Errno::ENOMEM);
            }
            user::check_pages(args.mmap_offset, size)?;
            if self.user_pages_changed() {
                return Err(Errno::EAGAIN);
            }
            Backing::Pages(host)
        } else if has(alloc::DOORBELL) && args.size == DOORBELLS_SIZE {
            Backing::Pages(self.pages.host() + doorbells_position(gpu) as usize)
        } else if has(alloc::MMIO_REMAP) && args.size == PAGE {
            args.mmap_offset = OFFSET_MMIO | gpu_offset(gpu);
            Backing::Pages(self.pages.host() + mmio_position(gpu) as usize)
        } else {
            return Err(Errno::EINVAL);
        };
        let allocation = Allocation {
            address: args.va_addr,
            size,
            flags,
            gpu: gpu.index,
            backing,
            mapped: Vec::new(),
            is_mistaken: false,
            is_import: false,
        };
        args.handle = self.state.lock().add(args.gpu_id, allocation);
        Ok(())
    }

    /// Linux 6.12 gives up on a userptr whose pages change while it collects them, as when a write
    /// fault replaces the zero page. In stress mode that happens to every third.
    fn user_pages_changed(&self) -> bool {
        let mut state = self.state.lock();
        state.userptr_requests += 1;
        self.client.link.options.stress.is_some()
            && self.client.is_6_12()
            && state.userptr_requests % 3 == 1
    }

    pub(super) fn free(&self, args: &mut abi::FreeMemory) -> Result<()> {
        let state = &mut *self.state.lock();
        let allocation = state.allocations.get(&args.handle).ok_or(Errno::EINVAL)?;
        if state.event_page == Some(args.handle) {
            return Err(Errno::EPERM);
        }
        if !allocation.mapped.is_empty() {
            return Err(self.client.refuse(
                Errno::EBUSY,
                format_args!("{:#x} is freed while mapped", allocation.address),
            ));
        }
        // Linux 6.12 gives a buffer the eviction fence at each import, and takes it away at each
        // free.
        if let Some(buffer) = allocation.buffer()
            && self.client.is_6_12()
            && allocation.is_import
            && !allocation.is_mistaken
            && state
                .allocations_of(buffer.info.id)
                .any(|other| other.is_import && !other.mapped.is_empty())
        {
            state.unfenced.insert(buffer.info.id);
        }
        if let Some(id) = allocation.buffer().map(|buffer| buffer.info.id)
            && let Some(handles) = state.handles_of_buffer.get_mut(&id)
        {
            handles.retain(|&handle| handle != args.handle);
            if handles.is_empty() {
                state.handles_of_buffer.remove(&id);
            }
        }
        state.allocations.remove(&args.handle);
        Ok(())
    }

    /// Applies `action` on each GPU of a MAP or an UNMAP, and keeps count of how far it got.
    fn on_each_gpu(
        &self,
        args: &mut abi::MapMemory,
        action: impl Fn(&mut State, &Context) -> Result<()>,
    ) -> Result<()> {
        if args.n_devices == 0 || args.n_success > args.n_devices {
            return Err(Errno::EINVAL);
        }
        let gpu_ids: Vec<u32> = user::read_all(args.device_ids_array_ptr, args.n_devices)?;
        let mut state = self.state.lock();
        state.device((args.handle >> 32) as u32)?;
        for &gpu_id in &gpu_ids[args.n_success as usize..] {
            let context = state.bound(gpu_id, Errno::ENODEV)?;
            action(&mut state, &context)?;
            args.n_success += 1;
        }
        Ok(())
    }

    pub(super) fn map(&self, args: &mut abi::MapMemory) -> Result<()> {
        let handle = args.handle;
        self.on_each_gpu(args, |state, context| {
            let allocation = state.allocations.get_mut(&handle).ok_or(Errno::ENOMEM)?;
            if !allocation.mapped.contains(&context.gpu.index) {
                self.map_on(allocation, context)?;
                allocation.mapped.push(context.gpu.index);
            }
            Ok(())
        })
    }

    /// The buffer that a GPU gets when it maps an allocation. Linux 6.12 reaches another GPU's
    /// buffer through an export, unless xGMI joins the two or they see system memory at the
    /// same addresses.
    fn attach(
        &self,
        allocation: &Allocation,
        buffer: &Arc<Buffer>,
        gpu: usize,
    ) -> Result<Arc<Buffer>> {
        let machine = &self.client.link.machine;
        let needs_export = if allocation.flags & alloc::VRAM != 0 {
            machine.links == Links::Pcie
        } else {
            machine.iommu
        };
        let attached = if self.client.is_6_12() && gpu != allocation.gpu && needs_export {
            Buffer::obtain(self.client, &Request::Attach(buffer.grant))?
        } else {
            buffer.clone()
        };
        if allocation.is_mistaken || attached.info.id != buffer.info.id {
            let message = format_args!(
                "MAP of {:#x} on GPU {gpu} maps another buffer, since a FREE deleted a number in KFD's shared table",
                allocation.address
            );
            self.client.monitor.report(Rule::GemHandle, message);
        }
        Ok(attached)
    }

    fn map_on(&self, allocation: &Allocation, context: &Context) -> Result<()> {
        let (client, gpu) = (self.client, context.gpu);
        let &Allocation {
            address,
            size,
            flags,
            ..
        } = allocation;
        let refuse = |problem| {
            client.refuse(
                Errno::EINVAL,
                format_args!("MAP of {address:#x} on GPU {}: {problem}", gpu.index),
            )
        };
        // Linux 6.1 has the trap handler in the first pages, and 6.12 has moved it to the top.
        let lowest = if client.is_6_12() {
            PAGE
        } else {
            self.lowest_address()
        };
        if !address.is_multiple_of(PAGE)
            || address < lowest
            || address.saturating_add(size) > ADDRESS_LIMIT
        {
            return Err(refuse("the address is unaligned or out of range"));
        }
        let (host, place, owner) = match &allocation.backing {
            Backing::Buffer(buffer) => {
                let attached = self.attach(allocation, buffer, gpu.index)?;
                if attached.info.spec.size < size {
                    return Err(refuse("the buffer that KFD found for it is too short"));
                }
                (attached.host(), attached.place(), Some(attached as Owner))
            }
            Backing::Pages(host) => (
                *host,
                if flags & alloc::USERPTR != 0 {
                    Place::User
                } else {
                    Place::Gtt
                },
                None,
            ),
        };
        if let Some(buffer) = allocation.buffer().filter(|_| flags & alloc::VRAM != 0) {
            if !client.link.machine.reaches_vram(gpu.index, allocation.gpu) {
                return Err(refuse("it cannot reach that GPU's VRAM"));
            }
            if !buffer.info.in_vram {
                client.link.call::<()>(&Request::Place(buffer.grant))?;
            }
        }
        // On 6.12 the cache type belongs to the buffer. On 6.1 an import forgets it.
        let cache_flags = match allocation.buffer() {
            Some(buffer) if client.is_6_12() => buffer.info.spec.flags,
            _ if flags & (alloc::UNCACHED | alloc::DOORBELL | alloc::MMIO_REMAP) != 0 => {
                create::UNCACHED
            }
            _ if flags & (alloc::COHERENT | alloc::EXT_COHERENT) != 0 => create::COHERENT,
            _ => 0,
        };
        let mapping = Mapping {
            start: address,
            len: size,
            host,
            writable: flags & alloc::WRITABLE != 0,
            executable: flags & alloc::EXECUTABLE != 0,
            caching: caching(gpu, place, cache_flags),
            place,
            may_migrate: false,
            written: false.into(),
            owner,
        };
        self.unmapping(address..address + size);
        // SAFETY: the client allocated or registered this memory for its GPUs.
        if unsafe { context.space.insert(mapping) } {
            Ok(())
        } else {
            Err(refuse("it overlaps another mapping"))
        }
    }

    pub(super) fn unmap(&self, args: &mut abi::MapMemory) -> Result<()> {
        let handle = args.handle;
        self.on_each_gpu(args, |state, context| {
            let allocation = state.allocations.get_mut(&handle).ok_or(Errno::ENOMEM)?;
            let (gpu, address) = (context.gpu.index, allocation.address);
            let index = allocation.mapped.iter().position(|&mapped| mapped == gpu).ok_or(Errno::EINVAL)?;
            if let Some((id, _)) = state.queues.iter().find(|(_, queue)| queue.uses(gpu, address)) {
                return Err(self
                    .client
                    .refuse(Errno::EBUSY, format_args!("UNMAP of {address:#x}, which queue {id} uses")));
            }
            if allocation.is_import && allocation.buffer().is_some_and(|buffer| state.unfenced.remove(&buffer.info.id)) {
                let message = format_args!(
                    "{address:#x} has been mapped with no eviction fence since another import of its buffer was freed"
                );
                self.client.monitor.report(Rule::EvictionFence, message);
            }
            allocation.mapped.swap_remove(index);
            context.unmap(address);
            Ok(())
        })
    }

    pub(super) fn dma_buf_info(&self, args: &mut abi::DmabufInfo) -> Result<()> {
        let (link, name) = (
            self.client.link,
            BufferName::DmaBuf(self.client.token(args.dmabuf_fd as i32)?.id),
        );
        let spec = link.call::<BufferInfo>(&Request::Describe(name))?.spec;
        (args.size, args.gpu_id) = (spec.size, link.machine.gpus[spec.gpu].id());
        args.flags = if spec.domains & domain::VRAM != 0 {
            alloc::VRAM
        } else {
            alloc::GTT
        };
        if spec.flags & create::CPU_ACCESS_REQUIRED != 0 {
            args.flags |= alloc::PUBLIC;
        }
        // Later stable releases of 6.12 demand room for the metadata even with no pointer.
        if args.metadata_ptr != 0 || self.client.is_6_12() {
            let bytes = link.call::<Metadata>(&Request::Metadata(name, None))?.bytes;
            if bytes.len() > std::mem::replace(&mut args.metadata_size, bytes.len() as u32) as usize
            {
                return Err(Errno::EINVAL);
            }
            if args.metadata_ptr != 0 {
                user::write_all(args.metadata_ptr, &bytes)?;
            }
        }
        Ok(())
    }

    pub(super) fn import(&self, args: &mut abi::ImportDmabuf) -> Result<()> {
        let gpu = self
            .state
            .lock()
            .bound(args.gpu_id, Errno::ENODEV)?
            .gpu
            .index;
        let dma_buf = self.client.token(args.dmabuf_fd as i32)?;
        let (grant, was_exported_wrongly): (Grant, bool) =
            self.client.link.call(&Request::Import(dma_buf.id, gpu))?;
        let buffer = Buffer::granted(self.client, grant)?;
        let is_mistaken = was_exported_wrongly || dma_buf.kind != Kind::DmaBuf(buffer.info.id);
        // Another GPU's buffer is pinned in host memory, where every GPU can reach it.
        let kind = if buffer.place() == Place::Vram(gpu) {
            alloc::VRAM
        } else {
            alloc::GTT
        };
        let allocation = Allocation {
            address: args.va_addr,
            size: buffer.info.spec.size,
            flags: kind | alloc::WRITABLE | alloc::EXECUTABLE,
            gpu,
            backing: Backing::Buffer(buffer),
            mapped: Vec::new(),
            is_mistaken,
            is_import: true,
        };
        args.handle = self.state.lock().add(args.gpu_id, allocation);
        Ok(())
    }

    pub(super) fn export(&self, args: &mut abi::ExportDmabuf) -> Result<()> {
        let state = self.state.lock();
        let allocation = state.allocations.get(&args.handle).ok_or(Errno::EINVAL)?;
        let request = Request::Export(allocation.buffer().ok_or(Errno::EPERM)?.grant);
        args.dmabuf_fd = install(self.client.link.open(&request)?, args.flags) as u32;
        Ok(())
    }
}

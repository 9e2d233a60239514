//! Memory that GPUs can map: VRAM, GTT, the process's own pages and imported dma-bufs.

mod host_pages;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::identity;
use crate::import_group::ImportGroup;
use crate::ioctl::{self, Request, WithAddresses};
use crate::mapping::{LARGE_PAGE, Mapping, Overlay, alignment_for, reserve};
use crate::render::GemBuffer;
use crate::sharing;
use crate::uapi::*;
use crate::vm::Vm;

const READ_ONLY: u32 = KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE | KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE;
const READ_WRITE: u32 = READ_ONLY | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE;

/// An overlay takes one or two of the 65,530 VMAs that `vm.max_map_count` often allows.
const MAX_OVERLAYS: usize = 16 << 10;

/// How a GPU may cache a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caching {
    /// Others see writes only across a system-scope release and acquire.
    Cached,
    /// Fine-grained: coherent with the CPU and peers while a kernel runs.
    Coherent,
    /// Never held in a GPU cache. For signals, rings and whatever is polled.
    Uncached,
}

impl Caching {
    fn flags(self) -> u32 {
        match self {
            Self::Cached => 0,
            Self::Coherent => KFD_IOC_ALLOC_MEM_FLAGS_COHERENT,
            Self::Uncached => KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED,
        }
    }
}

/// Who may come to use a new buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Users {
    /// Only the GPU that it is made on.
    Owner,
    ThisProcess,
    AnyProcess,
}

/// A KFD allocation. It has one address, on the CPU and on every GPU that maps it.
pub struct Buffer {
    owner: &'static Vm,
    pub(crate) handle: u64,
    serial: u64,
    address: u64,
    size: u64,
    /// The ids of the GPUs that map it. This is locked before `unchecked_export`.
    mapped_on: Mutex<Vec<u32>>,
    /// The GEM buffer that this is an import of, on Linux 6.1.
    gem: Option<GemBuffer>,
    /// What frees it, if it is an import on a later kernel.
    import_group: Option<ImportGroup>,
    /// The buffer's `mmap` offset, until its first export has been checked against that.
    unchecked_export: Mutex<Option<u64>>,
    is_writable: bool,
    /// The address range that it owns. `None` if the range is the caller's.
    range: Option<Mapping>,
    /// Its mapping for the CPU, if that lies in a range of the caller's.
    overlay: Option<Overlay>,
    retire_address: AtomicBool,
}

impl Buffer {
    /// VRAM for the runtime's own use. The CPU cannot touch it.
    pub fn private_vram(owner: &'static Vm, size: u64) -> Result<Self> {
        let range = reserve(size)?;
        // A small buffer, as for a queue or a module, is needed even if it evicts another
        // process's. A large one, as for scratch, fails instead, and its caller can ask for
        // less.
        if size >= LARGE_PAGE {
            owner.check_free_vram_if_gem(range.size())?;
        }
        let flags = vram_flags(owner);
        // SAFETY: the buffer takes the range over.
        let (buffer, _) = unsafe {
            Self::allocate_checked(
                owner,
                range.address(),
                range.size(),
                flags,
                Users::ThisProcess,
            )
        }?;
        buffer.owning(range).mapped_on_owner()
    }

    /// A little VRAM that only its GPU and the CPU use. The BAR must be large.
    pub fn visible_vram(owner: &'static Vm, size: u64) -> Result<Self> {
        let mut range = reserve(size)?;
        // SAFETY: the buffer takes the range over.
        let (buffer, offset) = unsafe {
            Self::allocate_checked(
                owner,
                range.address(),
                range.size(),
                vram_flags(owner),
                Users::Owner,
            )
        }?;
        range.back_with(owner.render.file.as_fd(), offset)?;
        buffer.owning(range).mapped_on_owner()
    }

    /// Like [`private_vram`](Self::private_vram), in whole pages that the caller has reserved.
    ///
    /// # Safety
    ///
    /// The pages must stay reserved, and hold nothing else, until the buffer is dropped.
    pub unsafe fn vram_at(owner: &'static Vm, address: u64, size: u64) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (buffer, _) = unsafe {
            Self::allocate_checked(owner, address, size, vram_flags(owner), Users::ThisProcess)
        }?;
        buffer.mapped_on_owner()
    }

    /// Like [`vram_at`](Self::vram_at), but with a large BAR the CPU can touch it too, unless so
    /// many such buffers exist that their mappings would be a good part of `vm.max_map_count`.
    ///
    /// # Safety
    ///
    /// As for [`vram_at`](Self::vram_at).
    pub unsafe fn visible_vram_at(owner: &'static Vm, address: u64, size: u64) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (mut buffer, offset) = unsafe {
            Self::allocate_checked(owner, address, size, vram_flags(owner), Users::ThisProcess)
        }?;
        if owner.node().vram.large_bar && Overlay::count() < MAX_OVERLAYS {
            // SAFETY: the caller's promise.
            let overlay = unsafe {
                Overlay::of_file(address..address + size, owner.render.file.as_fd(), offset)
            }?;
            buffer.overlay = Some(overlay);
        }
        buffer.mapped_on_owner()
    }

    /// VRAM that [`export`](Self::export) can share, where the kernel allows it. With a large BAR
    /// the CPU can touch it too.
    pub fn vram(owner: &'static Vm, size: u64, caching: Caching) -> Result<Self> {
        let mut range = reserve(size)?;
        owner.check_free_vram_if_gem(range.size())?;
        if !owner.kfd.exports_dmabuf() && caching == Caching::Cached {
            return Self::vram_through_gem(owner, range);
        }
        let flags = vram_flags(owner) | caching.flags();
        // SAFETY: the buffer takes the range over.
        let (buffer, offset) = unsafe {
            Self::allocate_checked(
                owner,
                range.address(),
                range.size(),
                flags,
                Users::AnyProcess,
            )
        }?;
        if owner.node().vram.large_bar {
            range.back_with(owner.render.file.as_fd(), offset)?;
        }
        buffer.owning(range).mapped_on_owner()
    }

    /// Linux 6.1 cannot export a KFD allocation, but it can import a GEM buffer.
    fn vram_through_gem(owner: &'static Vm, mut range: Mapping) -> Result<Self> {
        let vram = &owner.node().vram;
        let gem = GemBuffer::create(
            owner.gem_file()?,
            vram,
            range.size(),
            alignment_for(range.size()),
        )?;
        if vram.large_bar {
            range.back_with(gem.render.file.as_fd(), gem.mmap_offset()?)?;
        }
        let dmabuf = gem.export()?;
        // SAFETY: the buffer takes the range over.
        let mut buffer =
            unsafe { Self::import_at(owner, dmabuf.as_fd(), range.address(), range.size()) }?;
        buffer.gem = Some(gem);
        buffer.owning(range).mapped_on_owner()
    }

    /// Zeroed system memory that the kernel allocates and never moves, for one GPU.
    pub fn gtt(owner: &'static Vm, size: u64, caching: Caching) -> Result<Self> {
        Self::gtt_for(Users::Owner, owner, size, caching)
    }

    /// Like [`gtt`](Self::gtt), on each of `gpus`, of which there is at least one.
    pub fn gtt_on_all(gpus: &[&'static Vm], size: u64, caching: Caching) -> Result<Self> {
        let users = if gpus.len() > 1 {
            Users::ThisProcess
        } else {
            Users::Owner
        };
        let buffer = Self::gtt_for(users, gpus[0], size, caching)?;
        for gpu in gpus {
            buffer.map_on(gpu)?;
        }
        Ok(buffer)
    }

    fn gtt_for(users: Users, owner: &'static Vm, size: u64, caching: Caching) -> Result<Self> {
        let mut range = reserve(size)?;
        let flags = KFD_IOC_ALLOC_MEM_FLAGS_GTT | caching.flags();
        // SAFETY: the buffer takes the range over.
        let (buffer, offset) =
            unsafe { Self::allocate_checked(owner, range.address(), range.size(), flags, users) }?;
        range.back_with(owner.render.file.as_fd(), offset)?;
        buffer.owning(range).mapped_on_owner()
    }

    /// Imports a dma-buf, on no GPU yet. `owner` must be the GPU that it was made on: Linux 6.1
    /// refuses any other, and 6.12 would move it to system memory.
    pub fn import(owner: &'static Vm, dmabuf: BorrowedFd<'_>, size: u64) -> Result<Self> {
        sharing::begin();
        // It may hold a tiled image, which must start at a multiple of its block: the texture unit
        // takes the address's lower bits for a swizzle of pipes and banks.
        const LARGEST_BLOCK: u64 = 256 << 10;
        let block = size.min(LARGEST_BLOCK).next_power_of_two();
        let range = Mapping::reserve(size, alignment_for(size).max(block))?;
        // SAFETY: the buffer takes the range over.
        Ok(unsafe { Self::import_at(owner, dmabuf, range.address(), range.size()) }?.owning(range))
    }

    /// Like [`import`](Self::import), at an address that the caller has reserved.
    ///
    /// # Safety
    ///
    /// As for [`vram_at`](Self::vram_at).
    pub(crate) unsafe fn import_at(
        owner: &'static Vm,
        dmabuf: BorrowedFd<'_>,
        address: u64,
        size: u64,
    ) -> Result<Self> {
        let group = if owner.kfd.exports_dmabuf() {
            Some(ImportGroup::join(owner, dmabuf)?)
        } else {
            None
        };
        // SAFETY: the caller's promise.
        let handle = unsafe { identity::import(owner, dmabuf, address) }?;
        let mut buffer = Self::new(owner, handle, address, size);
        buffer.import_group = group;
        Ok(buffer)
    }

    /// Allocates VRAM or GTT, and returns it with its `mmap` offset. If it may be exported, by us
    /// or by KFD for a second GPU, this makes sure that an export yields this very buffer.
    ///
    /// # Safety
    ///
    /// As for [`vram_at`](Self::vram_at).
    unsafe fn allocate_checked(
        owner: &'static Vm,
        address: u64,
        size: u64,
        flags: u32,
        users: Users,
    ) -> Result<(Self, u64)> {
        let will_be_exported = match users {
            Users::Owner => false,
            Users::ThisProcess => Vm::count() > 1,
            Users::AnyProcess => true,
        };
        identity::with_retries(|| {
            // SAFETY: the caller's promise.
            let (mut buffer, offset) =
                unsafe { Self::allocate(owner, address, size, flags | READ_WRITE, 0) }?;
            if owner.kfd.exports_dmabuf() {
                *buffer.unchecked_export.get_mut() = Some(offset);
            }
            if will_be_exported
                && let Err(error) = buffer.check_first_export()
                // With no free descriptor, the check is put off until the first export or peer.
                && !error.is_out_of_descriptors()
            {
                return Err(error);
            }
            Ok((buffer, offset))
        })
    }

    /// Checks that exporting the buffer yields this buffer, unless that has been done.
    fn check_first_export(&self) -> Result<()> {
        let mut unchecked = self.unchecked_export.lock();
        if let Some(mmap_offset) = *unchecked {
            identity::check_export(self.owner, self.handle, mmap_offset)?;
            *unchecked = None;
        }
        Ok(())
    }

    /// `AMDKFD_IOC_ALLOC_MEMORY_OF_GPU`. Returns the buffer and the offset at which the render node
    /// maps it. `pages` is the CPU's address of a userptr, and otherwise 0.
    ///
    /// # Safety
    ///
    /// The range at `address`, and any at `pages`, must be the caller's until the buffer is
    /// dropped.
    unsafe fn allocate(
        owner: &'static Vm,
        address: u64,
        size: u64,
        flags: u32,
        pages: u64,
    ) -> Result<(Self, u64)> {
        let request = kfd_ioctl_alloc_memory_of_gpu_args {
            va_addr: address,
            size,
            handle: 0,
            mmap_offset: pages,
            gpu_id: owner.node().gpu_id,
            flags,
        };
        // SAFETY: the caller's promise.
        let answer = unsafe {
            owner
                .kfd
                .file
                .call_with_addresses(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, request)
        }?;
        let mut buffer = Self::new(owner, answer.handle, address, size);
        buffer.is_writable = flags & KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE != 0;
        Ok((buffer, answer.mmap_offset))
    }

    fn new(owner: &'static Vm, handle: u64, address: u64, size: u64) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            owner,
            handle,
            serial: COUNT.fetch_add(1, Relaxed),
            address,
            size,
            mapped_on: Mutex::default(),
            gem: None,
            import_group: None,
            unchecked_export: Mutex::new(None),
            is_writable: true,
            range: None,
            overlay: None,
            retire_address: AtomicBool::new(false),
        }
    }

    fn owning(mut self, range: Mapping) -> Self {
        self.range = Some(range);
        self
    }

    fn mapped_on_owner(self) -> Result<Self> {
        self.map_on(self.owner)?;
        Ok(self)
    }

    /// `AMDKFD_IOC_MAP_MEMORY_TO_GPU`: lets a GPU use the buffer, unless it already can. VRAM maps
    /// only on its owner and on peers.
    pub fn map_on(&self, vm: &Vm) -> Result<()> {
        let gpu_id = vm.node().gpu_id;
        let mut mapped_on = self.mapped_on.lock();
        if !mapped_on.contains(&gpu_id) {
            if gpu_id != self.owner.node().gpu_id {
                self.check_first_export()?;
            }
            self.change_mapping(AMDKFD_IOC_MAP_MEMORY_TO_GPU, gpu_id)?;
            mapped_on.push(gpu_id);
        }
        Ok(())
    }

    /// `AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU`: takes the buffer from a GPU, if it is there.
    pub(crate) fn unmap_from(&self, vm: &Vm) -> Result<()> {
        let gpu_id = vm.node().gpu_id;
        let mut mapped_on = self.mapped_on.lock();
        if mapped_on.contains(&gpu_id) {
            self.change_mapping(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, gpu_id)?;
            mapped_on.retain(|&other| other != gpu_id);
        }
        Ok(())
    }

    fn change_mapping(
        &self,
        request: Request<kfd_ioctl_map_memory_to_gpu_args, WithAddresses>,
        gpu_id: u32,
    ) -> Result<()> {
        let arguments = kfd_ioctl_map_memory_to_gpu_args {
            handle: self.handle,
            device_ids_array_ptr: &raw const gpu_id as u64,
            n_devices: 1,
            n_success: 0,
        };
        // SAFETY: the kernel reads `gpu_id` during the call.
        unsafe { self.owner.kfd.file.call_with_addresses(request, arguments) }.map(drop)
    }

    /// Fails if [`export`](Self::export) cannot work on this kernel.
    pub fn check_exportable(&self) -> Result<()> {
        if self.gem.is_some() || self.owner.kfd.exports_dmabuf() {
            return Ok(());
        }
        Err(Error::KernelTooOld {
            what: "sharing fine-grained, uncached or imported memory",
            release: "6.4",
        })
    }

    /// A new dma-buf descriptor for the whole buffer.
    pub fn export(&self) -> Result<OwnedFd> {
        self.check_exportable()?;
        sharing::begin();
        if let Some(gem) = &self.gem {
            return gem.export();
        }
        self.check_first_export()?;
        self.owner.kfd.export(self.handle)
    }

    /// Whether GPUs may write to it.
    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// Keeps the buffer's addresses unmapped for ever once it is dropped.
    pub fn never_reuse_address(&self) {
        self.retire_address.store(true, Relaxed);
    }

    /// A number that no other buffer of this process has or will have.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The length, in whole pages.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The GPU that it was allocated or imported on.
    pub fn owner(&self) -> &'static Vm {
        self.owner
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut is_unmapped = true;
        for gpu_id in std::mem::take(self.mapped_on.get_mut()) {
            is_unmapped &=
                ioctl::release(|| self.change_mapping(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, gpu_id));
        }
        let is_released = match self.import_group.take() {
            Some(group) => {
                group.leave(self.handle, self.address);
                is_unmapped
            }
            None => self.owner.kfd.free(self.handle),
        };
        match self.range.take() {
            // A GPU may still map these addresses, so nothing else may have them.
            Some(range) if !is_released => std::mem::forget(range),
            Some(range) if *self.retire_address.get_mut() => range.retire(),
            _ => {}
        }
    }
}

/// The flags for VRAM. Peers over PCIe can map only what is public, which needs a large BAR.
fn vram_flags(owner: &Vm) -> u32 {
    let public = if owner.node().vram.large_bar {
        KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC
    } else {
        0
    };
    KFD_IOC_ALLOC_MEM_FLAGS_VRAM | public
}

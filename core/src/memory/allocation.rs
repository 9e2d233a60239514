//! A range of memory that the runtime knows, what keeps it alive, and which GPUs map it.

use std::any::Any;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use device_rocm::{Access, Alias, Buffer, Caching, SvmRange};
use hsa_backend::{Gpu, Module};
use once_cell::race::OnceBox;
use parking_lot::{Mutex, MutexGuard};

use super::advice::Advice;
use super::heap::Piece;
use super::ranges::{overlap, span_of};
use crate::error::{Result, ensure, error};
use crate::gpu_set::{AtomicGpuSet, GpuSet};
use crate::report;
use crate::tool::{self, Change, Class, Hold, Subject};

/// How an allocation came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Plain device memory.
    Device,
    /// Host memory that the runtime allocated and pinned.
    Pinned,
    /// The application's own host memory, pinned.
    Registered,
    /// The application's own host memory, pinned, at addresses that only GPUs can use.
    Locked,
    /// Managed memory.
    Managed,
    /// The storage of a `__managed__` variable.
    ManagedVariable,
    /// Device memory from a pool.
    Pooled,
    /// Device memory that a graph allocated.
    Graph,
    /// Device memory that is mapped at addresses which the application reserved.
    Mapped,
    /// Another process's memory, opened from its handle.
    Imported,
    /// Another API's memory.
    External,
    /// Another API's image, whose texels only image instructions can find.
    SwizzledImage,
    /// A loaded module's code and variables.
    Code,
}

impl Kind {
    /// Whether the CPU and every GPU can use it.
    pub fn is_on_host(self) -> bool {
        matches!(
            self,
            Self::Pinned | Self::Registered | Self::Managed | Self::ManagedVariable
        )
    }

    /// Whether it takes advice and prefetches.
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedVariable)
    }

    /// Whether enabling peer access maps it on the peer.
    pub fn follows_peer_access(self) -> bool {
        matches!(
            self,
            Self::Device | Self::Code | Self::Imported | Self::External
        )
    }

    /// What made it, as a user would say.
    pub fn origin(self, is_from_hsa: bool) -> &'static str {
        match self {
            Self::Device | Self::Pinned if is_from_hsa => "hsa_amd_memory_pool_allocate",
            Self::External if is_from_hsa => "hsa_amd_interop_map_buffer",
            Self::Device => "hipMalloc",
            Self::Pinned => "hipHostMalloc",
            Self::Registered => "hipHostRegister",
            Self::Locked => "hsa_amd_memory_lock",
            Self::Managed => "hipMallocManaged",
            Self::ManagedVariable => "managed variable",
            Self::Pooled => "hipMallocAsync",
            Self::Graph => "graph allocation",
            Self::Mapped => "hipMemMap",
            Self::Imported => "hipIpcOpenMemHandle",
            Self::External => "hipExternalMemoryGetMappedBuffer",
            Self::SwizzledImage => "hipExternalMemoryGetMappedMipmappedArray",
            Self::Code => "code object",
        }
    }
}

/// What keeps an allocation's memory. Dropping it frees that memory.
pub enum Backing {
    /// A part of one of a heap's buffers.
    Piece(Piece),
    /// A part of what an allocator in the crate above manages.
    Suballocation(Box<dyn Suballocation>),
    /// Imported buffers, or pinned pages.
    Buffers(Vec<Arc<Buffer>>),
    /// Mappings of dma-bufs at addresses that the application chose.
    Aliases(Vec<Arc<Alias>>),
    /// Pages that the kernel manages.
    Svm(SvmRange),
    /// A loaded code object.
    Code(Arc<Module>),
}

/// Device memory that a pool or a graph has handed out.
pub trait Suballocation: Any + Send + Sync {
    /// Lets another GPU use it.
    fn map_on(&self, gpu: &'static Gpu) -> Result;

    /// The heap's pieces that it lies in, all of one buffer. There are none if it cannot be
    /// exported.
    fn pieces(&self) -> &[Arc<Piece>];
}

/// The offer of an allocation to other processes. Dropping it revokes it.
pub trait Export: Send + Sync {
    /// The bytes that another process opens it with.
    fn handle(&self) -> [u8; 64];

    /// Stops other processes from opening it.
    fn revoke(&self);
}

/// A range of memory that a pointer of the application's may point into.
pub struct Allocation {
    /// Its first byte, on the CPU and on every GPU.
    pub address: u64,
    /// The size that was asked for.
    pub size: u64,
    /// How it came to be.
    pub kind: Kind,
    /// The index of the GPU that has the memory. For host memory, it is the GPU that was current.
    pub device: usize,
    /// The flags that the application gave.
    pub flags: u32,
    /// How GPUs cache it.
    pub caching: Caching,
    /// Whether it was imported from another process's pool.
    pub is_from_foreign_pool: bool,
    /// Whether an HSA call made it, and so HSA's shut-down frees it, and not HIP's reset.
    pub is_from_hsa: bool,
    /// A number that no other allocation of the process has had. The registry sets it.
    pub id: AtomicU64,
    /// Whether blocking copies and fills must wait for the GPU, even where only that GPU could
    /// tell.
    pub synchronous: AtomicBool,
    /// What keeps the memory.
    pub backing: Backing,
    extras: OnceBox<Extras>,
    /// The other GPUs whose streams have been given it.
    other_users: AtomicGpuSet,
}

/// What few allocations ever get. It is kept apart, so that the others are quick to make and to drop.
#[derive(Default)]
struct Extras {
    export: OnceLock<Box<dyn Export>>,
    advice: Mutex<Advice>,
}

impl Allocation {
    /// Cached memory with no flags.
    #[inline(always)]
    pub fn new(address: u64, size: u64, kind: Kind, device: usize, backing: Backing) -> Self {
        // Another process or API may look at such memory as soon as a call returns.
        let synchronous = matches!(kind, Kind::Imported | Kind::External | Kind::SwizzledImage);
        Self {
            address,
            size,
            kind,
            device,
            flags: 0,
            caching: Caching::Cached,
            is_from_foreign_pool: false,
            is_from_hsa: false,
            id: AtomicU64::new(0),
            synchronous: AtomicBool::new(synchronous),
            backing,
            extras: OnceBox::new(),
            other_users: AtomicGpuSet::new(),
        }
    }

    /// What the application has said about its pages.
    pub fn advice(&self) -> MutexGuard<'_, Advice> {
        self.extras.get_or_init(Box::default).advice.lock()
    }

    /// Its offer to other processes, once it has been exported.
    pub(crate) fn export(&self) -> &OnceLock<Box<dyn Export>> {
        &self.extras.get_or_init(Box::default).export
    }

    /// Its backing, if that is a suballocation of type `T`.
    pub fn suballocation<T: Suballocation>(&self) -> Option<&T> {
        let Backing::Suballocation(suballocation) = &self.backing else {
            return None;
        };
        let any: &dyn Any = &**suballocation;
        any.downcast_ref()
    }

    /// The buffer that holds its first byte. SVM has none, and neither has the memory of graphs and
    /// private pools.
    pub fn buffer(&self) -> Option<&Buffer> {
        match &self.backing {
            Backing::Piece(piece) => Some(piece.buffer()),
            Backing::Suballocation(part) => part.pieces().first().map(|piece| piece.buffer()),
            Backing::Buffers(buffers) => Some(&buffers[0]),
            Backing::Aliases(aliases) => Some(aliases[0].buffer()),
            Backing::Code(module) => Some(module.memory()),
            Backing::Svm(_) => None,
        }
    }

    /// Its buffer, if it is device memory that the application has allocated.
    pub fn device_buffer(&self) -> Option<&Buffer> {
        let is_device_memory = matches!(self.kind, Kind::Device | Kind::Pooled | Kind::Mapped);
        self.buffer().filter(|_| is_device_memory)
    }

    /// Whether the kernel can make a dma-buf of it.
    pub fn is_exportable(&self) -> bool {
        self.buffer()
            .is_some_and(|buffer| buffer.check_exportable().is_ok())
    }

    /// The base 2 logarithm of its slot's size, if it is in one of a heap's slabs.
    pub(super) fn slot_bits(&self) -> Option<u32> {
        match &self.backing {
            Backing::Piece(piece) => piece.slot_bits(),
            _ => None,
        }
    }

    /// Fails if any of `size` bytes at `address` are registered pages that can only be read.
    pub fn check_writable(&self, address: u64, size: u64) -> Result {
        let (Kind::Registered, Backing::Buffers(buffers)) = (self.kind, &self.backing) else {
            return Ok(());
        };
        for buffer in buffers.iter().filter(|buffer| !buffer.is_writable()) {
            ensure!(
                !overlap(&(address..address + size), &span_of(buffer)),
                InvalidArgument,
                "{size} bytes at {address:#x} are in a read-only part of a {self}"
            );
        }
        Ok(())
    }

    /// Lets a GPU read and write it.
    pub fn map_on(&self, gpu: &'static Gpu) -> Result {
        self.map_with_access(gpu, Access::Write)
    }

    fn map_with_access(&self, gpu: &'static Gpu, access: Access) -> Result {
        self.other_users.insert(gpu.index());
        match &self.backing {
            Backing::Piece(piece) => piece.buffer().map_on(gpu.vm())?,
            Backing::Suballocation(part) => part.map_on(gpu)?,
            Backing::Buffers(buffers) => buffers
                .iter()
                .try_for_each(|buffer| buffer.map_on(gpu.vm()))?,
            Backing::Aliases(aliases) => {
                for alias in aliases {
                    let is_allowed =
                        alias.map_on(gpu.vm())? == Access::Write || access == Access::Read;
                    ensure!(
                        is_allowed,
                        InvalidArgument,
                        "device {} may only read the {self}",
                        gpu.index()
                    );
                }
            }
            Backing::Code(module) => module.memory().map_on(gpu.vm())?,
            // Every GPU maps an SVM range from the start.
            Backing::Svm(_) => {}
        }
        Ok(())
    }

    /// Maps it on a GPU that has enabled peer access to [`device`](Self::device).
    pub(super) fn map_for_peer_access(&self, peer: &'static Gpu) -> Result {
        // Imported memory may really be on a hidden GPU, to which the peer has no link.
        self.map_if_reachable(peer, Access::Write).map(drop)
    }

    /// Maps it on a GPU for a copy or a fill, if that GPU has a path to it. Returns whether the GPU
    /// can use it.
    #[inline]
    pub fn map_if_reachable(&self, gpu: &'static Gpu, access: Access) -> Result<bool> {
        let is_own = self.device == gpu.index() && self.kind != Kind::Mapped;
        if is_own || self.kind.is_on_host() {
            return Ok(true);
        }
        self.map_if_peer(gpu, access)
    }

    fn map_if_peer(&self, gpu: &'static Gpu, access: Access) -> Result<bool> {
        if self.is_denied_to(gpu) {
            // This fails if every other GPU is denied too.
            self.any_gpu_with_access(gpu)?;
            return Ok(false);
        }
        // Even a GPU that cannot map it is a user, because its stream runs the copy through the
        // host.
        self.other_users.insert(gpu.index());
        // Imported memory may be on a GPU that is hidden, which only its buffer tells.
        let owner = match self.buffer() {
            Some(buffer) => buffer.owner().node(),
            None => gpu.system().gpus()[self.device].node(),
        };
        let is_reachable = self.kind == Kind::Locked
            || owner.gpu_id == gpu.node().gpu_id
            || gpu.node().link_to(owner).is_some();
        if is_reachable {
            self.map_with_access(gpu, access)?;
        }
        Ok(is_reachable)
    }

    /// Chooses the GPU that moves it to or from the host for a stream of `own`, and maps it there.
    pub fn copying_gpu(&self, own: &'static Gpu, access: Access) -> Result<&'static Gpu> {
        // Access to such memory is set for each GPU, so its owner may have less than the stream's
        // GPU.
        if self.kind == Kind::Mapped && self.map_if_reachable(own, access)? {
            return Ok(own);
        }
        let owner = &own.system().gpus()[self.device];
        let chosen = if self.is_denied_to(owner) {
            self.any_gpu_with_access(owner)?
        } else {
            owner
        };
        self.map_if_reachable(chosen, access)?;
        Ok(chosen)
    }

    fn aliases(&self) -> &[Arc<Alias>] {
        match &self.backing {
            Backing::Aliases(aliases) => aliases,
            _ => &[],
        }
    }

    /// Whether `hipMemSetAccess` has taken a GPU's access away.
    fn is_denied_to(&self, gpu: &Gpu) -> bool {
        self.aliases().iter().any(|alias| alias.is_denied(gpu.vm()))
    }

    fn any_gpu_with_access(&self, denied: &Gpu) -> Result<&'static Gpu> {
        let has_access = |gpu: &&Gpu| {
            self.aliases()
                .iter()
                .all(|alias| alias.access(gpu.vm()).is_some())
        };
        let found = denied.system().gpus().iter().find(has_access);
        found.ok_or_else(|| {
            error!(
                InvalidArgument,
                "hipMemSetAccess has left no device with access to the {self}"
            )
        })
    }

    /// Whether it is in a GPU's own memory.
    pub fn is_local_to(&self, gpu: &Gpu) -> bool {
        if self.kind.is_on_host() || self.kind == Kind::Locked {
            return false;
        }
        let is_local = |buffer: &Buffer| std::ptr::eq(buffer.owner(), gpu.vm());
        match &self.backing {
            Backing::Piece(_) | Backing::Suballocation(_) | Backing::Code(_) => {
                self.device == gpu.index()
            }
            Backing::Buffers(buffers) => is_local(&buffers[0]),
            Backing::Aliases(aliases) => aliases.iter().all(|alias| is_local(alias.buffer())),
            Backing::Svm(_) => false,
        }
    }

    /// The GPUs whose work may be using it.
    pub fn users(&self) -> GpuSet {
        // Every GPU maps host memory. A pool's memory may still be mapped for the allocation that
        // had it before.
        if self.kind.is_on_host() || matches!(self.kind, Kind::Pooled | Kind::Graph) {
            GpuSet::ALL
        } else {
            self.other_users.get().union(GpuSet::only(self.device))
        }
    }

    /// Tells the tool, if there is one, that another process or API may write to it.
    pub fn note_shared(&self) {
        self.tell_tool(Change::Shared);
    }

    #[inline]
    pub(super) fn tell_tool(&self, change: Change) {
        if tool::is_attached() {
            tool::tell(change, self.for_tool());
        }
    }

    pub(super) fn hold_for_tool(&self) -> Hold {
        Hold::new(self.for_tool())
    }

    fn for_tool(&self) -> Subject {
        let class = match self.kind {
            Kind::Device | Kind::Pooled | Kind::Graph => Class::Device,
            Kind::Pinned | Kind::Managed => Class::Host,
            Kind::Code => Class::Code,
            _ => Class::Borrowed,
        };
        Subject {
            id: self.id.load(Relaxed),
            address: self.address,
            size: self.size,
            class,
        }
    }

    /// Stops other processes from opening it. Copies in flight may keep the allocation itself for a
    /// while.
    pub fn revoke_export(&self) {
        if let Some(export) = self.extras.get().and_then(|extras| extras.export.get()) {
            export.revoke();
        }
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} at {:#x}",
            report::bytes(self.size),
            self.kind.origin(self.is_from_hsa),
            self.address
        )
    }
}

//! A range of memory that HIP knows, and what keeps it alive.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use device_rocm::{Access, Alias, Buffer, Caching, SvmRange};
use hsa_backend::Gpu;
use parking_lot::{Mutex, MutexGuard};

use super::Advice;
use super::heap::Piece;
use super::planned::Tenancy;
use super::pool::Lease;
use crate::error::{Result, ensure, error};
use crate::ipc::Export;
use crate::report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Pinned,
    Registered,
    Managed,
    ManagedVariable,
    Pooled,
    /// Allocated by a graph.
    Planned,
    /// Mapped at addresses that the application reserved.
    Mapped,
    /// Opened from another process's handle.
    Imported,
    /// Mapped from another API's memory.
    External,
    /// A loaded module's code and variables.
    Code,
}

impl Kind {
    /// Whether the CPU and every GPU can use it.
    #[inline]
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered | Self::Managed | Self::ManagedVariable)
    }

    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedVariable)
    }

    /// What made it, as a user would say.
    pub fn origin(self) -> &'static str {
        match self {
            Self::Device => "hipMalloc",
            Self::Pinned => "hipHostMalloc",
            Self::Registered => "hipHostRegister",
            Self::Managed => "hipMallocManaged",
            Self::ManagedVariable => "managed variable",
            Self::Pooled => "hipMallocAsync",
            Self::Planned => "graph allocation",
            Self::Mapped => "hipMemMap",
            Self::Imported => "hipIpcOpenMemHandle",
            Self::External => "hipExternalMemoryGetMappedBuffer",
            Self::Code => "code object",
        }
    }
}

pub enum Backing {
    Piece(Piece),
    Lease(Lease),
    Tenancy(Tenancy),
    Buffers(Vec<Arc<Buffer>>),
    Aliases(Vec<Arc<Alias>>),
    Svm(SvmRange),
    Code(Arc<hsa_backend::Module>),
}

pub struct Allocation {
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    pub device: usize,
    /// As the application gave them.
    pub flags: u32,
    pub caching: Caching,
    /// Unique in the process; the registry sets it.
    pub id: AtomicU64,
    /// Whether copies and fills that could return early must not.
    pub synchronous: AtomicBool,
    advice: OnceLock<Box<Mutex<Advice>>>,
    pub export: OnceLock<Box<Export>>,
    /// The other devices whose streams have been given it, as bits.
    guests: AtomicU64,
    pub backing: Backing,
}

impl Allocation {
    /// In the flags that an exporter sends for memory from a pool. No allocation flag has this bit.
    pub const FROM_POOL: u32 = 1 << 16;

    #[inline(always)]
    pub fn new(address: u64, size: u64, kind: Kind, device: usize, backing: Backing) -> Self {
        let (id, advice, export, guests) = Default::default();
        // Another process may look as soon as the call returns.
        let synchronous = matches!(kind, Kind::Imported | Kind::External).into();
        Self {
            address,
            size,
            kind,
            device,
            flags: 0,
            caching: Caching::Cached,
            id,
            synchronous,
            advice,
            export,
            guests,
            backing,
        }
    }

    pub fn advice(&self) -> MutexGuard<'_, Advice> {
        self.advice.get_or_init(Box::default).lock()
    }

    /// The buffer that holds its first byte. The memory of graphs and of private pools has none.
    pub fn buffer(&self) -> &Buffer {
        match &self.backing {
            Backing::Piece(piece) => piece.buffer(),
            Backing::Lease(lease) => lease.buffer(),
            Backing::Buffers(buffers) => &buffers[0],
            Backing::Aliases(aliases) => aliases[0].buffer(),
            Backing::Code(module) => module.memory(),
            Backing::Tenancy(_) => unreachable!("a graph's memory is never exported"),
            Backing::Svm(_) => unreachable!("every GPU maps host memory, so nothing asks for its buffer"),
        }
    }

    /// The base 2 logarithm of its slot's size, if it is in one of a heap's slabs.
    #[inline]
    pub fn slot_bits(&self) -> Option<u32> {
        match &self.backing {
            Backing::Piece(piece) => piece.slot_bits(),
            _ => None,
        }
    }

    /// Whether `hipDeviceEnablePeerAccess` covers it.
    #[inline]
    pub fn follows_peer_access(&self) -> bool {
        matches!(self.kind, Kind::Device | Kind::Code)
    }

    pub fn map_on(&self, gpu: &Gpu) -> Result {
        self.map_for(gpu, Access::Write)
    }

    fn map_for(&self, gpu: &Gpu, access: Access) -> Result {
        self.note_user(gpu);
        match &self.backing {
            Backing::Aliases(aliases) => aliases.iter().try_for_each(|alias| {
                let is_allowed = alias.map_on(gpu.vm())? == Access::Write || access == Access::Read;
                ensure!(is_allowed, InvalidValue, "device {} may only read the {self}", gpu.index());
                Ok(())
            }),
            Backing::Buffers(buffers) => Ok(buffers.iter().try_for_each(|buffer| buffer.map_on(gpu.vm()))?),
            Backing::Lease(lease) => lease.map_on(gpu),
            Backing::Tenancy(tenancy) => tenancy.map_on(gpu),
            _ => Ok(self.buffer().map_on(gpu.vm())?),
        }
    }

    fn note_user(&self, gpu: &Gpu) {
        self.guests.fetch_or(1 << gpu.index(), Relaxed);
    }

    /// Whether a GPU can address it, after mapping it there if the two are peers.
    #[inline]
    pub fn reach_from(&self, gpu: &Gpu, access: Access) -> Result<bool> {
        if self.device == gpu.index() && self.kind != Kind::Mapped || self.kind.is_on_host() {
            return Ok(true);
        }
        if self.stand_in_for(gpu)?.is_some() {
            return Ok(false);
        }
        self.note_user(gpu);
        let owner = match &self.backing {
            Backing::Lease(_) | Backing::Tenancy(_) => gpu.system().gpus()[self.device].node(),
            _ => self.buffer().owner().node(),
        };
        let reachable = owner.gpu_id == gpu.node().gpu_id || gpu.node().link_to(owner).is_some();
        if reachable {
            self.map_for(gpu, access)?;
        }
        Ok(reachable)
    }

    /// The GPU that moves it to or from pageable memory for a stream of `own`, with it mapped there.
    pub fn copier(&self, own: &'static Gpu, access: Access) -> Result<&'static Gpu> {
        // The owner of such memory need not have the rights that the stream's device has.
        if self.kind == Kind::Mapped && self.reach_from(own, access)? {
            return Ok(own);
        }
        let owner = &own.system().gpus()[self.device];
        let copier = self.stand_in_for(owner)?.unwrap_or(owner);
        self.reach_from(copier, access).map(|_| copier)
    }

    /// Another GPU that has access, if `hipMemSetAccess` has taken this one's away.
    fn stand_in_for(&self, gpu: &Gpu) -> Result<Option<&'static Gpu>> {
        let Backing::Aliases(aliases) = &self.backing else { return Ok(None) };
        if !aliases.iter().any(|alias| alias.is_denied(gpu.vm())) {
            return Ok(None);
        }
        let has_access = |other: &&Gpu| aliases.iter().all(|alias| alias.access(other.vm()).is_some());
        gpu.system().gpus().iter().find(has_access).map(Some).ok_or_else(|| {
            error!(InvalidValue, "hipMemSetAccess has left no device with access to the {self}")
        })
    }

    /// Whether it is in a GPU's own memory.
    #[inline]
    pub fn is_local_to(&self, gpu: &Gpu) -> bool {
        let is_local = |buffer: &Buffer| std::ptr::eq(buffer.owner(), gpu.vm());
        match &self.backing {
            _ if self.kind.is_on_host() => false,
            Backing::Aliases(aliases) => aliases.iter().all(|alias| is_local(alias.buffer())),
            Backing::Lease(_) | Backing::Tenancy(_) => self.device == gpu.index(),
            _ => is_local(self.buffer()),
        }
    }

    /// The devices that may be using it, as bits.
    pub fn users(&self) -> u64 {
        if self.kind.is_on_host() || matches!(self.kind, Kind::Pooled | Kind::Planned) {
            u64::MAX
        } else {
            self.guests.load(Relaxed) | 1 << self.device
        }
    }

    /// Whether `hipMemPoolImportPointer` opened it.
    pub fn is_from_foreign_pool(&self) -> bool {
        self.kind == Kind::Imported && self.flags & Self::FROM_POOL != 0
    }

    /// Stops other processes from opening it. Copies in flight may keep the allocation itself a while.
    #[inline]
    pub fn revoke_export(&self) {
        if let Some(export) = self.export.get() {
            export.revoke();
        }
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} at {:#x}", report::bytes(self.size), self.kind.origin(), self.address)
    }
}

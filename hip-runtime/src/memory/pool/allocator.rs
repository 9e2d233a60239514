//! One pool, and the allocations that it has handed out.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use coxa_core::ipc::pool_file;
use coxa_core::ipc::wire::{PoolFile, PoolName};
use coxa_core::memory::heap::{Piece, out_of_vram};
use coxa_core::memory::ranges::Span;
use coxa_core::memory::{Allocation, Backing, BusyMemory, Kind, Suballocation};
use coxa_core::work::{HostStep, Marker};
use coxa_core::{AtomicGpuSet, GpuSet};
use device_rocm::Caching;
use hsa_backend::Gpu;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::placement::Search;
use super::spare::SpareBudget;
use super::store::{
    BUSY_STREAMS_PER_CALL, Placement, Pressure, Relocation, Request, Source, Store,
};
use super::worklist::Worklist;
use crate::device::{Device, Devices};
use crate::error::{Result, ensure};
use crate::handles::{Handle, Table, Tag};
use crate::memory::arena::Usage;
use crate::memory::free_list::{Freed, VectorClock};
use crate::status::Status;
use crate::stream::{LogicalTime, Stream};

pub static POOLS: Table<Pool> = Table::new(Tag::Pool, "memory pool", Status::InvalidValue);

/// A pool's part in sharing memory between processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Private,
    Exportable,
    /// It stands for the pool of another process that has this name, and only opens that one's
    /// pointers.
    Imported(PoolName),
}

/// The ways in which a stream may get what another has freed. All are on at first.
pub struct Reuse {
    /// `hipMemPoolReuseFollowEventDependencies`: once it has waited for a later event of the other
    /// stream.
    pub follows_events: AtomicBool,
    /// `hipMemPoolReuseAllowOpportunistic`: once the other stream is seen to be past the free.
    pub is_opportunistic: AtomicBool,
    /// `hipMemPoolReuseAllowInternalDependencies`: by being made to wait for the free.
    pub adds_dependencies: AtomicBool,
}

pub struct Pool {
    pub handle: Handle<Self>,
    pub device: &'static Device,
    pub sharing: Sharing,
    pub reuse: Reuse,
    devices: Devices,
    /// What other processes know it by. It is made at the first export.
    own_name: OnceCell<PoolName>,
    max_size: u64,
    /// The bytes that it keeps across a synchronising call.
    release_threshold: AtomicU64,
    /// The other devices that may use its memory.
    peers: AtomicGpuSet,
    is_destroyed: AtomicBool,
    /// The device's list of the pools that the next synchronising call shrinks.
    to_shrink: &'static Worklist<Self>,
    is_listed_to_shrink: AtomicBool,
    store: Mutex<Store>,
}

impl Pool {
    pub(super) fn create(
        devices: Devices,
        device: &'static Device,
        sharing: Sharing,
        max_size: u64,
        to_shrink: &'static Worklist<Self>,
        spare_budget: &'static SpareBudget,
    ) -> Result<Arc<Self>> {
        let max_size = if max_size == 0 { u64::MAX } else { max_size };
        let make = |handle| Self {
            handle,
            device,
            sharing,
            reuse: Reuse {
                follows_events: AtomicBool::new(true),
                is_opportunistic: AtomicBool::new(true),
                adds_dependencies: AtomicBool::new(true),
            },
            devices,
            own_name: OnceCell::new(),
            max_size,
            release_threshold: AtomicU64::new(0),
            peers: AtomicGpuSet::new(),
            is_destroyed: AtomicBool::new(false),
            to_shrink,
            is_listed_to_shrink: AtomicBool::new(false),
            store: Mutex::new(Store::new(
                device.gpu,
                device.core.memory.reserved,
                spare_budget,
                max_size,
            )),
        };
        POOLS.get(POOLS.insert(|handle| Arc::new(make(handle)))?)
    }

    pub(super) fn destroy(self: &Arc<Self>) -> Result {
        POOLS.remove(self.handle)?;
        self.is_destroyed.store(true, SeqCst);
        self.trim_to(0);
        self.devices
            .drop_after_work(GpuSet::ALL, TrimOnDrop(self.clone()));
        Ok(())
    }

    /// Allocates `size` bytes, which is not 0, for work that comes later in `stream`.
    pub fn allocate(self: &Arc<Self>, stream: &Stream, size: u64) -> Result<u64> {
        let is_imported = matches!(self.sharing, Sharing::Imported(_));
        ensure!(
            !is_imported,
            InvalidValue,
            "only the process that made a pool can allocate from it"
        );
        if size > self.device.gpu.node().vram.size {
            return Err(out_of_vram(self.device.gpu, size).into());
        }
        let search = Search {
            device: self.device,
            store: &self.store,
            stream,
            request: self.request(stream, size),
            max_size: self.max_size,
            may_add_dependencies: self.reuse.adds_dependencies.load(Relaxed),
        };
        let Placement {
            address,
            span,
            pieces,
            relocation,
        } = search.run()?;
        let pooled = PoolAllocation {
            pool: self.clone(),
            span,
            size,
            pieces,
            is_freed: AtomicBool::new(false),
        };
        let backing = Backing::Suballocation(Box::new(pooled));
        let allocation = Allocation::new(address, size, Kind::Pooled, self.device.index(), backing);
        if let Err(error) = self
            .queue_relocation(stream, relocation)
            .and_then(|()| self.map_on_peers(&allocation))
        {
            // Queued work may still use this memory, for an earlier allocation.
            self.devices.drop_after_work(GpuSet::ALL, allocation);
            return Err(error.into());
        }
        Ok(self.device.core.memory.publish(allocation)?)
    }

    fn request(&self, stream: &Stream, size: u64) -> Request {
        let mut clock = VectorClock::new();
        if self.reuse.follows_events.load(Relaxed) {
            clock.extend(
                stream
                    .comes_after()
                    .iter()
                    .map(|time| (time.stream, time.frees)),
            );
        }
        // Work comes after all the earlier frees of its own stream.
        clock.insert(stream.id, u64::MAX);
        let core = self.device.core;
        let heap = core.memory.heaps.vram(self.device.index(), Caching::Cached);
        let source = if core.machine.settings.guard {
            Source::Guarded(heap)
        } else if self.sharing == Sharing::Exportable {
            Source::Exportable(heap)
        } else {
            Source::Arena
        };
        let is_opportunistic = self.reuse.is_opportunistic.load(Relaxed);
        Request {
            stream: stream.id,
            size,
            source,
            clock,
            is_opportunistic,
            pressure: Pressure::Normal,
        }
    }

    fn queue_relocation(
        self: &Arc<Self>,
        stream: &Stream,
        relocation: Option<Relocation>,
    ) -> coxa_core::Result {
        if relocation.is_none() {
            return Ok(());
        }
        let step = QueuedRelocation {
            pool: self.clone(),
            relocation,
        };
        stream.enqueue_host(HostStep::task(
            "the relocation of a pool's memory",
            move || step.run(),
        ))
    }

    pub fn release_threshold(&self) -> u64 {
        self.release_threshold.load(Relaxed)
    }

    pub fn set_release_threshold(self: &Arc<Self>, bytes: u64) {
        self.release_threshold.store(bytes, Relaxed);
        self.shrink_later();
    }

    /// Gives idle memory back until at most `keep` bytes are reserved.
    pub fn trim_to(&self, keep: u64) {
        let mut store = self.store.lock();
        store.free.retire(usize::MAX, Marker::is_complete);
        store.trim_to(keep);
    }

    /// Has the next synchronising call apply the release threshold.
    fn shrink_later(self: &Arc<Self>) {
        if !self.is_listed_to_shrink.swap(true, SeqCst) {
            self.to_shrink.push(self);
        }
    }

    /// Gives back the idle memory beyond the release threshold. It never blocks.
    pub(super) fn apply_release_threshold(self: &Arc<Self>) {
        self.is_listed_to_shrink.store(false, SeqCst);
        let Some(mut store) = self.store.try_lock() else {
            return self.shrink_later();
        };
        store
            .free
            .retire(BUSY_STREAMS_PER_CALL, Marker::is_complete);
        if self.is_destroyed.load(SeqCst) {
            store.trim_to(0);
        } else {
            store.shrink_to(self.release_threshold());
        }
        let has_more_to_come = store.free.pending_bytes() > 0;
        drop(store);
        if has_more_to_come {
            self.shrink_later();
        }
    }

    pub(super) fn add_busy_memory(&self, busy: &mut BusyMemory) {
        let store = self.store.lock();
        busy.bytes += store.free.pending_bytes();
        busy.markers.extend(store.free.oldest_markers().cloned());
    }

    pub fn with_usage<T>(&self, body: impl FnOnce(&mut Usage) -> T) -> T {
        body(&mut self.store.lock().usage)
    }

    /// The other devices that may use its memory.
    pub fn peers(&self) -> impl Iterator<Item = &'static Device> + use<> {
        self.devices.among(self.peers.get())
    }

    pub(in crate::memory) fn map_on_peers(&self, allocation: &Allocation) -> coxa_core::Result {
        self.peers()
            .try_for_each(|peer| allocation.map_on(peer.gpu))
    }

    pub fn is_open_to(&self, device: usize) -> bool {
        device == self.device.index() || self.peers.get().contains(device)
    }

    /// Lets another device use its present and future allocations.
    pub fn grant_access(&self, peer: &Device) -> Result {
        let own = self.device.index();
        if peer.index() == own {
            return Ok(());
        }
        let core = self.device.core;
        core.machine.check_reach(peer.index(), own)?;
        self.peers.insert(peer.index());
        let is_ours = |allocation: &Allocation| match self.sharing {
            // An imported pointer does not know its pool, so all of those on this device get the
            // mapping.
            Sharing::Imported(_) => allocation.is_from_foreign_pool && allocation.device == own,
            Sharing::Private | Sharing::Exportable => allocation
                .suballocation::<PoolAllocation>()
                .is_some_and(|pooled| std::ptr::eq(&*pooled.pool, self)),
        };
        for allocation in core.memory.allocations.matching(is_ours) {
            allocation.map_on(peer.gpu)?;
        }
        Ok(())
    }

    /// Stops mapping new allocations on another device.
    pub fn revoke_access(&self, peer: &Device) -> Result {
        ensure!(
            peer.index() != self.device.index(),
            InvalidDevice,
            "a pool's own device always has access"
        );
        self.peers.remove(peer.index());
        Ok(())
    }

    /// The name that is in its descriptor, and in the handles of its allocations.
    pub(in crate::memory) fn shared_name(&self) -> Result<PoolName> {
        match self.sharing {
            Sharing::Imported(name) => Ok(name),
            Sharing::Private | Sharing::Exportable => {
                Ok(*self.own_name.get_or_try_init(pool_file::new_name)?)
            }
        }
    }

    /// A descriptor with which another process imports it.
    pub fn export(&self) -> Result<OwnedFd> {
        Ok(pool_file::write(&PoolFile {
            name: self.shared_name()?,
            gpu_id: self.device.gpu.node().gpu_id,
        })?)
    }
}

/// Keeps a destroyed pool while work may use what was freed into it, and then gives that memory
/// back.
struct TrimOnDrop(Arc<Pool>);

impl Drop for TrimOnDrop {
    fn drop(&mut self) {
        self.0.trim_to(0);
    }
}

/// Memory that a pool has handed out. If it is dropped before it is freed in a stream, it is idle
/// at once.
pub struct PoolAllocation {
    pub pool: Arc<Pool>,
    /// The addresses that it takes, which may be more than were asked for.
    span: Span,
    /// The size that was asked for.
    size: u64,
    /// The heap's pieces that it lies in. There are none if it is in the pool's arena.
    pieces: Vec<Arc<Piece>>,
    is_freed: AtomicBool,
}

impl PoolAllocation {
    /// Gives the memory back for whatever comes after `time` of `stream`, or after `marker` is
    /// complete.
    pub(in crate::memory) fn free_at(
        &self,
        stream: &Stream,
        time: LogicalTime,
        marker: Marker,
    ) -> Result {
        self.free(Some(Freed {
            span: self.span.clone(),
            time,
            marker: marker.clone(),
        }));
        if self.pool.is_destroyed.load(SeqCst) {
            // Nothing else keeps the pool now, and with it the memory that the stream may still
            // use.
            let completions = self.pool.device.core.completions;
            completions.keep_until(stream.timeline(), marker, TrimOnDrop(self.pool.clone()))?;
        }
        Ok(())
    }

    fn free(&self, pending: Option<Freed<Marker>>) {
        if self.is_freed.swap(true, Relaxed) {
            return;
        }
        let mut store = self.pool.store.lock();
        store.usage.used -= self.size;
        match pending {
            Some(freed) => store.free.add_pending(freed),
            None => store.free.add_idle(self.span.clone()),
        }
        if self.pool.is_destroyed.load(SeqCst) {
            store.trim_to(0);
        }
        drop(store);
        self.pool.shrink_later();
    }
}

impl Suballocation for PoolAllocation {
    fn map_on(&self, gpu: &'static Gpu) -> coxa_core::Result {
        match self.pieces.first() {
            Some(piece) => Ok(piece.buffer().map_on(gpu.vm())?),
            None => self.pool.store.lock().map_on(&self.span, gpu),
        }
    }

    fn pieces(&self) -> &[Arc<Piece>] {
        &self.pieces
    }
}

impl Drop for PoolAllocation {
    fn drop(&mut self) {
        self.free(None);
    }
}

/// A relocation on a stream's backlog.
struct QueuedRelocation {
    pool: Arc<Pool>,
    /// `None` once it has run.
    relocation: Option<Relocation>,
}

impl QueuedRelocation {
    fn run(mut self) -> coxa_core::Result {
        let Some(relocation) = self.relocation.take() else {
            return Ok(());
        };
        // Both steps are under one lock, so that no other allocation from the pool takes the memory
        // in between.
        let mut store = self.pool.store.lock();
        let span = store.relocate(relocation);
        if store.back_missing(&span).is_ok() {
            return Ok(());
        }
        drop(store);
        let device = self.pool.device;
        device.core.memory.reclaimer.with_room(device.index(), || {
            self.pool.store.lock().back_missing(&span)
        })
    }
}

impl Drop for QueuedRelocation {
    /// If the stream has failed, the application still has its pointer, and may go on to use it.
    fn drop(&mut self) {
        let Some(relocation) = self.relocation.take() else {
            return;
        };
        let mut store = self.pool.store.lock();
        let span = store.cancel(relocation);
        if let Err(error) = store.back_missing(&span) {
            log::warn!("an allocation in a stream that has failed has no memory: {error}");
        }
        drop(store);
        self.pool.shrink_later();
    }
}

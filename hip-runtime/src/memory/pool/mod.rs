//! Stream-ordered allocation.
//!
//! A pool keeps what is freed in a [free list](super::free_list), with a marker for the work that last
//! used it. The stream that freed it can reuse it at once, and so can one that has waited for a later
//! event of that stream. Any other can once the marker is complete.
//!
//! When nothing that is free fits, the pool grows. Past a quarter more than was ever in use, it first
//! gives back as much as it adds. If work that is still queued uses that memory, this is a
//! *relocation*: a step in the stream, which frees the old buffers and makes the new ones.
//!
//! A pool's lock may be taken under a stream's, so it is never held while a stream is called.

mod allocate;
mod spare;
mod store;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use device_rocm::Buffer;
use hsa_backend::Gpu;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use self::store::{PATIENCE, Store};
use super::free_list::Freed;
use super::heap::Piece;
use super::ranges::Span;
use super::reclaim::BusyMemory;
use super::{Allocation, Backing, Usage};
use crate::Status;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::handles::{Handle, Table, Tag};
use crate::runtime::Runtime;
use crate::stream::{Marker, Moment};
use crate::sweep::push_weak;

pub static POOLS: Table<Pool> = Table::new(Tag::Pool, "memory pool", Status::InvalidValue);

/// A pool's part in sharing memory between processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Private,
    Exportable,
    /// It stands for another process's pool, and only opens that one's pointers.
    Imported,
}

/// The ways in which a stream may get what another has freed.
pub struct Reuse {
    pub follows_events: AtomicBool,
    pub is_opportunistic: AtomicBool,
    pub adds_dependencies: AtomicBool,
}

pub struct Pool {
    pub handle: Handle<Self>,
    pub device: &'static Device,
    pub sharing: Sharing,
    pub reuse: Reuse,
    max_size: u64,
    /// The bytes that it keeps across a synchronise.
    release_threshold: AtomicU64,
    /// The other devices that may use its memory, as bits.
    open_to: AtomicU64,
    is_destroyed: AtomicBool,
    /// Whether it is in its device's list of pools that the next synchronise looks at.
    wants_attention: AtomicBool,
    store: Mutex<Store>,
}

/// Memory on loan from a pool.
pub struct Lease {
    pub pool: Arc<Pool>,
    span: Span,
    /// What was asked for.
    size: u64,
    /// What it lies in, all of one buffer, unless it is in the pool's arena.
    pieces: Vec<Arc<Piece>>,
    has_ended: AtomicBool,
}

/// A device's pools.
#[derive(Default)]
pub struct Pools {
    default: OnceCell<Arc<Pool>>,
    current: Mutex<Option<Arc<Pool>>>,
    all: Mutex<Vec<Weak<Pool>>>,
    /// Those that may have memory to give back, now or once more work is done.
    wanting_attention: Mutex<Vec<Weak<Pool>>>,
    any_wants_attention: AtomicBool,
    spare_bytes: AtomicU64,
}

impl Pool {
    /// A `max_size` of 0 sets no limit.
    pub fn create(device: &'static Device, sharing: Sharing, max_size: u64) -> Result<Arc<Self>> {
        let max_size = if max_size == 0 { u64::MAX } else { max_size };
        let pool = POOLS.get(POOLS.insert(|handle| {
            Arc::new(Self {
                handle,
                device,
                sharing,
                reuse: Reuse {
                    follows_events: AtomicBool::new(true),
                    is_opportunistic: AtomicBool::new(true),
                    adds_dependencies: AtomicBool::new(true),
                },
                max_size,
                release_threshold: AtomicU64::new(0),
                open_to: AtomicU64::new(0),
                is_destroyed: AtomicBool::new(false),
                wants_attention: AtomicBool::new(false),
                store: Mutex::new(Store::new(device, max_size)),
            })
        })?)?;
        push_weak(&mut device.pools.all.lock(), &pool);
        Ok(pool)
    }

    /// Its allocations stay valid until they are freed.
    pub fn destroy(runtime: &'static Runtime, handle: Handle<Self>) -> Result {
        let pools = &POOLS.get(handle)?.device.pools;
        ensure!(
            pools.default.get().is_none_or(|pool| pool.handle != handle),
            InvalidValue,
            "a device's default pool cannot be destroyed"
        );
        pools.current.lock().take_if(|pool| pool.handle == handle);
        let pool = POOLS.remove(handle)?;
        pool.is_destroyed.store(true, SeqCst);
        pool.trim_to(0);
        runtime.retire(runtime.devices, Remains(pool));
        Ok(())
    }

    pub fn release_threshold(&self) -> u64 {
        self.release_threshold.load(Relaxed)
    }

    pub fn set_release_threshold(self: &Arc<Self>, bytes: u64) {
        self.release_threshold.store(bytes, Relaxed);
        self.ask_for_attention();
    }

    /// Gives idle memory back until at most `keep` bytes are reserved.
    pub fn trim_to(&self, keep: u64) {
        let mut store = self.store.lock();
        store.free.retire(usize::MAX, Marker::is_complete);
        store.trim_to(keep);
    }

    fn ask_for_attention(self: &Arc<Self>) {
        if !self.wants_attention.swap(true, SeqCst) {
            let pools = &self.device.pools;
            let mut wanting = pools.wanting_attention.lock();
            push_weak(&mut wanting, self);
            pools.any_wants_attention.store(true, SeqCst);
        }
    }

    /// Applies the release threshold, and says whether there may be more to do later.
    fn after_synchronize(&self) -> bool {
        let Some(mut store) = self.store.try_lock() else { return true };
        store.free.retire(PATIENCE, Marker::is_complete);
        if self.is_destroyed.load(SeqCst) {
            store.trim_to(0);
        } else {
            store.shrink_to(self.release_threshold());
        }
        store.free.pending_bytes() > 0
    }

    pub fn with_usage<T>(&self, body: impl FnOnce(&mut Usage) -> T) -> T {
        body(&mut self.store.lock().usage)
    }

    /// The other devices that may use its memory.
    pub fn peers(&self, runtime: &Runtime) -> Vec<&'static Device> {
        let open_to = self.open_to.load(SeqCst);
        runtime.devices.iter().filter(|peer| open_to >> peer.index() & 1 != 0).collect()
    }

    pub fn is_open_to(&self, device: usize) -> bool {
        device == self.device.index() || self.open_to.load(SeqCst) >> device & 1 != 0
    }

    pub fn set_access(&self, runtime: &Runtime, peer: &Device, allowed: bool) -> Result {
        let own = self.device.index();
        if peer.index() == own {
            ensure!(allowed, InvalidDevice, "a pool's own device always has access");
            return Ok(());
        }
        if !allowed {
            self.open_to.fetch_and(!(1 << peer.index()), SeqCst);
            return Ok(());
        }
        runtime.machine.check_reach(peer.index(), own)?;
        self.open_to.fetch_or(1 << peer.index(), SeqCst);
        let is_ours = |allocation: &Allocation| match &allocation.backing {
            Backing::Lease(lease) => std::ptr::eq(&*lease.pool, self),
            // Imported pointers do not know their pool, so all on this device get the mapping.
            _ => {
                self.sharing == Sharing::Imported
                    && allocation.device == own
                    && allocation.is_from_foreign_pool()
            }
        };
        let allocations = runtime.memory.allocations.matching(is_ours);
        allocations.iter().try_for_each(|allocation| allocation.map_on(peer.gpu))
    }
}

/// A destroyed pool, kept while work may use what was freed into it.
pub(super) struct Remains(Arc<Pool>);

impl Drop for Remains {
    fn drop(&mut self) {
        self.0.trim_to(0);
    }
}

impl Pools {
    pub fn default_pool(&self, device: &'static Device) -> Result<Arc<Pool>> {
        self.default.get_or_try_init(|| Pool::create(device, Sharing::Private, 0)).cloned()
    }

    pub fn current(&self, device: &'static Device) -> Result<Arc<Pool>> {
        self.current.lock().clone().map_or_else(|| self.default_pool(device), Ok)
    }

    pub fn set_current(&self, pool: Arc<Pool>) {
        *self.current.lock() = Some(pool);
    }

    fn all(&self) -> Vec<Arc<Pool>> {
        self.all.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Applies each pool's release threshold. It never blocks.
    #[inline]
    pub fn after_synchronize(&self) {
        if self.any_wants_attention.load(Relaxed) {
            self.attend();
        }
    }

    #[cold]
    fn attend(&self) {
        self.any_wants_attention.store(false, SeqCst);
        let wanting = std::mem::take(&mut *self.wanting_attention.lock());
        for pool in wanting.iter().filter_map(Weak::upgrade) {
            pool.wants_attention.store(false, SeqCst);
            if pool.after_synchronize() {
                pool.ask_for_attention();
            }
        }
    }

    pub fn trim(&self) {
        self.all().iter().for_each(|pool| pool.trim_to(0));
    }

    /// What the pools have given up, and the kernel has not got back yet.
    pub(super) fn spare_bytes(&self) -> u64 {
        self.spare_bytes.load(Relaxed)
    }

    pub(super) fn add_busy_memory(&self, busy: &mut BusyMemory) {
        for pool in self.all() {
            let store = pool.store.lock();
            busy.bytes += store.free.pending_bytes();
            busy.markers.extend(store.free.oldest_markers().cloned());
        }
    }

    pub fn reset(&self) {
        self.current.lock().take();
        for pool in self.all() {
            if self.default.get().is_none_or(|default| default.handle != pool.handle) {
                pool.is_destroyed.store(true, SeqCst);
                POOLS.remove(pool.handle).ok();
            }
        }
    }
}

impl Lease {
    /// The buffer that it lies in. Only the memory of an exportable pool is sure to have one.
    pub fn buffer(&self) -> &Buffer {
        self.pieces.first().expect("only an exportable pool's memory is exported").buffer()
    }

    /// Notes that another process maps these bytes.
    pub fn expose(&self) {
        for piece in &self.pieces {
            piece.expose();
        }
    }

    pub(super) fn map_on(&self, gpu: &Gpu) -> Result {
        match self.pieces.first() {
            Some(piece) => Ok(piece.buffer().map_on(gpu.vm())?),
            None => self.pool.store.lock().map_on(&self.span, &gpu.system().gpus()[gpu.index()]),
        }
    }

    /// Gives the memory back for whatever comes after `moment`. If the pool is destroyed, the caller
    /// must keep what this returns until the marker is complete.
    pub(super) fn end_at(&self, moment: Moment, marker: Marker) -> Option<Remains> {
        self.end(Some(Freed { span: self.span.clone(), moment, marker }));
        self.pool.is_destroyed.load(SeqCst).then(|| Remains(self.pool.clone()))
    }

    fn end(&self, pending: Option<Freed<Marker>>) {
        if self.has_ended.swap(true, Relaxed) {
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
        self.pool.ask_for_attention();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end(None);
    }
}

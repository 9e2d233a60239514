//! Stream-ordered allocation.
//!
//! A pool takes pieces from its device's heap and keeps the freed ones, each with a marker for the
//! work that last used it. The stream that freed a piece can reuse it at once, and so can one that has
//! waited for a later event of that stream. Any other can once the marker is complete.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use device_rocm::{Buffer, Caching};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::heap::Piece;
use super::{Allocation, Backing, Kind};
use crate::Status;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::handles::{Handle, Table, Tag};
use crate::runtime::Runtime;
use crate::stream::{Marker, Moment, Stream};

pub static POOLS: Table<Pool> = Table::new(Tag::Pool, "memory pool", Status::InvalidValue);

/// A pool's part in sharing memory between processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Private,
    Exportable,
    /// It stands for another process's pool, and only opens that one's pointers.
    Imported,
}

pub struct Pool {
    pub handle: Handle<Self>,
    pub device: &'static Device,
    pub sharing: Sharing,
    max_size: u64,
    /// Whether to follow events, to be opportunistic, and to insert dependencies, in HIP's order.
    pub reuse: [AtomicBool; 3],
    /// The bytes that it keeps across a synchronise.
    pub release_threshold: AtomicU64,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub reserved: u64,
    pub reserved_high: u64,
    pub used: u64,
    pub used_high: u64,
}

impl Usage {
    pub(super) fn add_used(&mut self, size: u64) {
        self.used += size;
        self.used_high = self.used_high.max(self.used);
    }

    pub(super) fn add_reserved(&mut self, size: u64) {
        self.reserved += size;
        self.reserved_high = self.reserved_high.max(self.reserved);
    }
}

#[derive(Default)]
struct State {
    usage: Usage,
    /// By size, then address.
    free: BTreeMap<(u64, u64), Freed>,
    /// The other devices that may use its memory, as bits.
    open_to: u64,
}

struct Freed {
    piece: Piece,
    last_use: Option<(Moment, Marker)>,
}

impl Freed {
    fn is_idle(&self) -> bool {
        self.last_use.as_ref().is_none_or(|(_, marker)| marker.is_complete())
    }
}

/// A piece on loan from a pool.
pub struct Lease {
    pub pool: Arc<Pool>,
    piece: Option<Piece>,
    /// What the piece can hold, and what was asked for.
    capacity: u64,
    size: u64,
    last_use: Mutex<Option<(Moment, Marker)>>,
}

/// A device's pools.
#[derive(Default)]
pub struct Pools {
    default: OnceCell<Arc<Pool>>,
    current: Mutex<Option<Arc<Pool>>>,
    all: Mutex<Vec<Weak<Pool>>>,
    /// Whether any has freed memory, so that a synchronise need not look otherwise.
    has_free: AtomicBool,
}

impl Pool {
    pub fn create(device: &'static Device, sharing: Sharing, max_size: u64) -> Result<Arc<Self>> {
        let (reuse, release_threshold, state) =
            ([true; 3].map(AtomicBool::new), AtomicU64::new(0), Mutex::default());
        let pool = POOLS.get(POOLS.insert(|handle| {
            Arc::new(Self { handle, device, sharing, max_size, reuse, release_threshold, state })
        })?)?;
        let mut all = device.pools.all.lock();
        all.retain(|pool| pool.strong_count() > 0);
        all.push(Arc::downgrade(&pool));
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
        pool.release_threshold.store(0, Relaxed);
        runtime.retire(runtime.devices, pool);
        Ok(())
    }

    /// Allocates `size` bytes, which is not 0, for work that comes later in `stream`.
    pub fn allocate(
        self: &Arc<Self>,
        runtime: &'static Runtime,
        stream: &Arc<Stream>,
        size: u64,
    ) -> Result<u64> {
        ensure!(
            self.sharing != Sharing::Imported,
            InvalidValue,
            "only the process that made a pool can allocate from it"
        );
        // More than an eighth of slack would waste what a later, larger request could use, so it comes last.
        let (capacity, piece) = match self.take_free(stream, size, size / 8) {
            Some(found) => found,
            None => match runtime.with_room(self.device, || self.grow(runtime, size)) {
                Ok(piece) => (size, piece),
                Err(error) => self.take_free(stream, size, u64::MAX).ok_or(error)?,
            },
        };
        let mut state = self.state.lock();
        state.usage.add_used(size);
        let open_to = state.open_to;
        drop(state);
        let address = piece.address();
        let lease =
            Lease { pool: self.clone(), piece: Some(piece), capacity, size, last_use: Mutex::new(None) };
        let allocation =
            Allocation::new(address, size, Kind::Pooled, self.device.index(), Backing::Lease(lease));
        runtime
            .devices
            .iter()
            .filter(|peer| open_to >> peer.index() & 1 != 0)
            .try_for_each(|peer| allocation.map_on(peer.gpu))?;
        runtime.publish(allocation)
    }

    /// The smallest piece that `stream` may use and that has at most `slack` bytes too many, with its size.
    fn take_free(&self, stream: &Arc<Stream>, size: u64, slack: u64) -> Option<(u64, Piece)> {
        let is_usable = |freed: &Freed| match &freed.last_use {
            Some((moment, marker)) => {
                let [follows_events, is_opportunistic, _] =
                    self.reuse.each_ref().map(|flag| flag.load(Relaxed));
                stream.is_own(*moment)
                    || is_opportunistic && marker.is_complete()
                    || follows_events && stream.is_after(*moment)
            }
            None => true,
        };
        let mut state = self.state.lock();
        let (&key, _) = state
            .free
            .range((size, 0)..=(size.saturating_add(slack), u64::MAX))
            .find(|(_, freed)| is_usable(freed))?;
        Some((key.0, state.free.remove(&key)?.piece))
    }

    fn grow(&self, runtime: &'static Runtime, size: u64) -> Result<Piece> {
        let mut state = self.state.lock();
        let wanted = state.usage.reserved.saturating_add(size);
        ensure!(
            self.max_size == 0 || wanted <= self.max_size,
            OutOfMemory,
            "the pool would exceed its maxSize of {} bytes",
            self.max_size
        );
        let piece = runtime.memory.heaps[self.device.index()][Caching::Cached as usize].allocate(size)?;
        state.usage.add_reserved(size);
        Ok(piece)
    }

    /// Gives idle memory back until at most `keep` bytes are reserved.
    pub fn trim_to(&self, keep: u64) {
        let State { usage, free, .. } = &mut *self.state.lock();
        free.retain(|&(size, _), freed| {
            let stays = usage.reserved <= keep || !freed.is_idle();
            usage.reserved -= if stays { 0 } else { size };
            stays
        });
        self.device.pools.has_free.fetch_or(!free.is_empty(), Relaxed);
    }

    pub fn with_usage<T>(&self, body: impl FnOnce(&mut Usage) -> T) -> T {
        body(&mut self.state.lock().usage)
    }

    /// The other devices that may use its memory.
    pub fn peers(&self, runtime: &Runtime) -> Vec<&'static Device> {
        let open_to = self.state.lock().open_to;
        runtime.devices.iter().filter(|peer| open_to >> peer.index() & 1 != 0).collect()
    }

    pub fn is_open_to(&self, device: usize) -> bool {
        device == self.device.index() || self.state.lock().open_to >> device & 1 != 0
    }

    pub fn set_access(&self, runtime: &Runtime, peer: &Device, allowed: bool) -> Result {
        let (own, index) = (self.device.index(), peer.index());
        if index == own {
            ensure!(allowed, InvalidDevice, "a pool's own device always has access");
            return Ok(());
        }
        if allowed {
            runtime.machine.check_reach(index, own)?;
        }
        let mut state = self.state.lock();
        state.open_to = state.open_to & !(1 << index) | u64::from(allowed) << index;
        drop(state);
        let is_ours = |allocation: &Allocation| {
            allowed
                && matches!(&allocation.backing, Backing::Lease(lease) if std::ptr::eq(&*lease.pool, self))
        };
        runtime
            .memory
            .allocations
            .matching(is_ours)
            .iter()
            .try_for_each(|allocation| allocation.map_on(peer.gpu))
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

    fn each(&self, body: impl Fn(&Pool)) {
        let all: Vec<_> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().for_each(|pool| body(pool));
    }

    /// Applies each pool's release threshold.
    #[inline]
    pub fn after_synchronize(&self) {
        if self.has_free.load(Relaxed) && self.has_free.swap(false, Relaxed) {
            self.each(|pool| pool.trim_to(pool.release_threshold.load(Relaxed)));
        }
    }

    pub fn trim(&self) {
        self.each(|pool| pool.trim_to(0));
    }

    pub fn reset(&self) {
        self.current.lock().take();
        self.each(|pool| {
            if self.default.get().is_none_or(|default| default.handle != pool.handle) {
                POOLS.remove(pool.handle).ok();
            }
        });
    }
}

impl Lease {
    pub fn buffer(&self) -> &Buffer {
        self.piece().buffer()
    }

    /// Notes that another process maps these bytes.
    pub fn expose(&self) {
        self.piece().expose();
    }

    pub fn piece(&self) -> &Piece {
        self.piece.as_ref().expect("taken only on drop")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(piece) = self.piece.take() else { return };
        let mut state = self.pool.state.lock();
        state.usage.used -= self.size;
        state.free.insert(
            (self.capacity, piece.address()),
            Freed { piece, last_use: self.last_use.get_mut().take() },
        );
        self.pool.device.pools.has_free.store(true, Relaxed);
    }
}

impl Runtime {
    /// Frees device memory after the work that is now in `stream`.
    pub fn release_after(&'static self, stream: &Arc<Stream>, address: u64) -> Result {
        let is_device_memory =
            |kind| matches!(kind, Kind::Pooled | Kind::Planned | Kind::Device | Kind::Managed);
        if self.memory.allocations.get(address)?.is_from_foreign_pool() {
            return self.close_memory(stream.device_index(), address);
        }
        let marker = stream.record(false)?;
        let allocation = self.memory.allocations.remove(address, is_device_memory)?;
        allocation.revoke_export();
        match &allocation.backing {
            Backing::Lease(lease) if POOLS.find(lease.pool.handle).is_some() => {
                *lease.last_use.lock() = marker.map(|marker| (stream.moment_of_free(), marker));
                Ok(())
            }
            Backing::Tenancy(tenancy) => {
                tenancy.used_until(marker);
                Ok(())
            }
            _ => self.keep_until(stream, marker, allocation),
        }
    }
}

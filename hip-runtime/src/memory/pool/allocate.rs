//! Allocating from a pool for a stream, with the waits that this needs when memory is short.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::Caching;

use super::store::{Placement, Pressure, Relocation, Request, Source};
use super::{Lease, Pool, Sharing};
use crate::Status;
use crate::error::{Error, Result, ensure, error};
use crate::memory::free_list::Horizon;
use crate::memory::{Allocation, Backing, Kind, arena};
use crate::runtime::Runtime;
use crate::stream::{HostStep, Marker, Stream};

impl Pool {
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
        if size > self.device.gpu.node().vram.size {
            return Err(arena::exhausted(self.device.gpu, size));
        }
        let Placement { address, span, pieces, relocation } = self.place(runtime, stream, size)?;
        let lease = Lease { pool: self.clone(), span, size, pieces, has_ended: AtomicBool::new(false) };
        let allocation =
            Allocation::new(address, size, Kind::Pooled, self.device.index(), Backing::Lease(lease));
        let mut outcome = Ok(());
        if relocation.is_some() {
            let step = QueuedRelocation { pool: self.clone(), relocation };
            let run = move || step.run(runtime);
            outcome = stream.enqueue_host(HostStep::task("the relocation of a pool's memory", run));
        }
        let map_on_peers = || self.peers(runtime).iter().try_for_each(|peer| allocation.map_on(peer.gpu));
        if let Err(error) = outcome.and_then(|()| map_on_peers()) {
            // Queued work may still use this memory for an earlier allocation.
            runtime.retire(runtime.devices, allocation);
            return Err(error);
        }
        runtime.publish(allocation)
    }

    fn request(&self, runtime: &'static Runtime, stream: &Stream, size: u64) -> Request {
        let mut horizon = Horizon::new();
        if self.reuse.follows_events.load(Relaxed) {
            horizon.extend(stream.followed().iter().map(|moment| (moment.stream, moment.frees)));
        }
        horizon.insert(stream.id, u64::MAX);
        let heap = &runtime.memory.heaps[self.device.index()][Caching::Cached as usize];
        let source = match self.sharing {
            _ if runtime.machine.settings.guard => Source::Guarded(heap),
            Sharing::Exportable => Source::Exportable(heap),
            _ => Source::Arena,
        };
        let is_opportunistic = self.reuse.is_opportunistic.load(Relaxed);
        Request { stream: stream.id, size, source, horizon, is_opportunistic, pressure: Pressure::Normal }
    }

    /// Makes room by ever dearer means: what is cached, a wait in the stream, and a wait here.
    fn place(&self, runtime: &'static Runtime, stream: &Arc<Stream>, size: u64) -> Result<Placement> {
        let mut request = self.request(runtime, stream, size);
        let mut bytes_to_await = size;
        // With nothing to wait for, the last frees may have just finished, so it tries once more.
        let mut may_wait = true;
        loop {
            let mut store = self.store.lock();
            if store.usage.used + size > self.max_size {
                return Err(self.too_large());
            }
            let outcome = store.place(&request);
            drop(store);
            // `None` if it is the pool that is full, and not the GPU.
            let gpu_refusal = match outcome {
                Ok(Some(placement)) => return Ok(placement),
                Ok(None) => None,
                Err(error) if error.status() == Status::OutOfMemory => Some(error),
                Err(error) => return Err(error),
            };
            if request.pressure == Pressure::Normal {
                request.pressure = Pressure::Full;
                request.is_opportunistic = true;
            } else if self.add_dependencies(stream, &mut request, bytes_to_await)? {
                bytes_to_await = bytes_to_await.saturating_mul(2);
            } else if !may_wait {
                return Err(gpu_refusal.unwrap_or_else(|| self.too_large()));
            } else if gpu_refusal.is_some() {
                let shortfall = size.saturating_sub(self.store.lock().free.idle_bytes());
                may_wait = runtime.wait_for_frees(self.device, shortfall)?;
            } else {
                let markers: Vec<Marker> = self.store.lock().free.oldest_markers().cloned().collect();
                may_wait = !markers.is_empty();
                if may_wait {
                    runtime.wait_for_any(self.device, &markers)?;
                }
            }
            if gpu_refusal.is_some() {
                runtime.trim(self.device);
            }
        }
    }

    fn too_large(&self) -> Error {
        error!(OutOfMemory, "the pool would exceed its maxSize of {} bytes", self.max_size)
    }

    /// Makes the stream wait for some of the frees of others, if that can make room, and says whether.
    fn add_dependencies(&self, stream: &Arc<Stream>, request: &mut Request, bytes: u64) -> Result<bool> {
        if !self.reuse.adds_dependencies.load(Relaxed) {
            return Ok(false);
        }
        let free_vram = self.device.gpu.vm().free_vram()?;
        let store = self.store.lock();
        let can_make_room = match request.source {
            Source::Arena => request.size <= free_vram + store.free.idle_bytes() + store.free.pending_bytes(),
            Source::Exportable(_) => store.free.find(request.size, &store.free.all_frees()).is_some(),
            Source::Guarded(_) => false,
        };
        let frees =
            if can_make_room { store.free.oldest_beyond(&request.horizon, bytes) } else { Vec::new() };
        drop(store);
        for freed in &frees {
            stream.wait_for_completion(&freed.marker)?;
            request.horizon.insert(freed.moment.stream, freed.moment.frees);
        }
        Ok(!frees.is_empty())
    }
}

/// A relocation on a stream's backlog.
struct QueuedRelocation {
    pool: Arc<Pool>,
    relocation: Option<Relocation>,
}

impl QueuedRelocation {
    fn run(mut self, runtime: &Runtime) -> Result {
        let Some(relocation) = self.relocation.take() else { return Ok(()) };
        // Under one lock, so that no other allocation from the pool takes the memory in between.
        let mut store = self.pool.store.lock();
        let span = store.relocate(relocation);
        if store.back_missing(&span).is_ok() {
            return Ok(());
        }
        drop(store);
        runtime.with_room(self.pool.device, || self.pool.store.lock().back_missing(&span))
    }
}

impl Drop for QueuedRelocation {
    /// The stream has failed, but the application has its pointer, and may go on to use it.
    fn drop(&mut self) {
        let Some(relocation) = self.relocation.take() else { return };
        let mut store = self.pool.store.lock();
        let span = store.cancel(relocation);
        if let Err(error) = store.back_missing(&span) {
            log::warn!("an allocation in a stream that has failed has no memory: {error}");
        }
        drop(store);
        self.pool.ask_for_attention();
    }
}

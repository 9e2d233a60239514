//! Finding a place in a pool for a stream, with the waits that this takes when memory is short.

use coxa_core::work::Marker;
use parking_lot::Mutex;

use super::store::{Placement, Pressure, Request, Source, Store};
use crate::device::Device;
use crate::error::{Error, Result, error};
use crate::stream::Stream;

/// One allocation's search for a place. It takes the pool's lock for each try, and never holds it
/// while it waits.
pub struct Search<'a> {
    pub device: &'a Device,
    pub store: &'a Mutex<Store>,
    pub stream: &'a Stream,
    pub request: Request,
    /// The pool's `maxSize`.
    pub max_size: u64,
    /// Whether the pool may make the stream wait for the frees of other streams.
    pub may_add_dependencies: bool,
}

impl Search<'_> {
    /// Tries until the request is placed. After each failure it takes the next of these means:
    ///
    /// 1. It uses up all idle memory, and gives back what is cached.
    /// 2. It makes the stream wait for frees in other streams, for twice as many bytes each time.
    /// 3. It waits here for freed memory to become idle.
    pub fn run(mut self) -> Result<Placement> {
        let size = self.request.size;
        let mut bytes_to_await = size;
        // After a wait that finds nothing to wait for, it tries once more. The last frees may have
        // just finished.
        let mut may_wait = true;
        loop {
            let mut store = self.store.lock();
            if store.usage.used + size > self.max_size {
                return Err(self.too_large());
            }
            let outcome = store.place(&self.request);
            drop(store);
            // This is `None` if it is the pool that is full, and not the GPU.
            let gpu_refusal = match outcome {
                Ok(Some(placement)) => return Ok(placement),
                Ok(None) => None,
                Err(error) if error.is_out_of_memory() => Some(error),
                Err(error) => return Err(error.into()),
            };
            if self.request.pressure == Pressure::Normal {
                self.request.pressure = Pressure::Full;
                self.request.is_opportunistic = true;
            } else if self.add_dependencies(bytes_to_await)? {
                bytes_to_await = bytes_to_await.saturating_mul(2);
            } else if !may_wait {
                return Err(gpu_refusal.map_or_else(|| self.too_large(), Error::from));
            } else if gpu_refusal.is_some() {
                may_wait = self.wait_for_any_free_on_gpu()?;
            } else {
                may_wait = self.wait_for_a_free_in_pool()?;
            }
            if gpu_refusal.is_some() {
                self.device.core.memory.reclaimer.trim(self.device.index());
            }
        }
    }

    fn too_large(&self) -> Error {
        error!(
            OutOfMemory,
            "the pool would exceed its maxSize of {} bytes", self.max_size
        )
    }

    /// Makes the stream wait for about `bytes` of other streams' frees, if that can make room.
    /// Returns whether it did.
    fn add_dependencies(&mut self, bytes: u64) -> Result<bool> {
        if !self.may_add_dependencies {
            return Ok(false);
        }
        let size = self.request.size;
        let free_vram = self.device.gpu.vm().free_vram()?;
        let store = self.store.lock();
        let can_make_room = match self.request.source {
            Source::Arena => {
                size <= free_vram + store.free.idle_bytes() + store.free.pending_bytes()
            }
            Source::Exportable(_) => store
                .free
                .find(size, &store.free.after_all_frees())
                .is_some(),
            Source::Guarded(_) => false,
        };
        if !can_make_room {
            return Ok(false);
        }
        let frees = store.free.oldest_not_before(&self.request.clock, bytes);
        drop(store);
        for freed in &frees {
            self.stream.wait_for_completion(&freed.marker)?;
            self.request
                .clock
                .insert(freed.time.stream, freed.time.frees);
        }
        Ok(!frees.is_empty())
    }

    /// Returns whether there was anything to wait for.
    fn wait_for_any_free_on_gpu(&self) -> Result<bool> {
        let shortfall = self
            .request
            .size
            .saturating_sub(self.store.lock().free.idle_bytes());
        Ok(self
            .device
            .core
            .memory
            .reclaimer
            .wait_for_frees(self.device.index(), shortfall)?)
    }

    /// Returns whether there was anything to wait for.
    fn wait_for_a_free_in_pool(&self) -> Result<bool> {
        let markers: Vec<Marker> = self.store.lock().free.oldest_markers().cloned().collect();
        if markers.is_empty() {
            return Ok(false);
        }
        self.device
            .core
            .memory
            .reclaimer
            .wait_for_any(self.device.index(), &markers)?;
        Ok(true)
    }
}

//! Making room when a GPU is full: giving back what is cached, and waiting for frees that are still
//! queued.

use std::sync::OnceLock;
use std::time::Duration;

use hsa_backend::System;

use super::heap::{Heap, Heaps};
use crate::error::Result;
use crate::work::{Completions, Marker};

/// The pause while another thread is still submitting the work that holds some freed memory.
const SUBMISSION_PAUSE: Duration = Duration::from_millis(1);

/// Memory that is freed, but that queued work may still use.
#[derive(Default)]
pub struct BusyMemory {
    /// How much there is.
    pub bytes: u64,
    /// None of it becomes idle before one of these is complete.
    pub markers: Vec<Marker>,
}

/// Something in the crate above that keeps freed memory of one GPU, such as its pools. Like the
/// kernel's shrinkers, it gives that memory back when asked.
pub trait Shrinker: Sync {
    /// Gives back what it does not keep across a synchronising call. It must never block.
    fn after_synchronize(&self) {}

    /// Gives back all of its idle memory.
    fn trim(&self) {}

    /// The idle bytes that are reported to the application as free.
    fn cached_bytes(&self) -> u64 {
        0
    }

    /// Adds the memory that will be idle once queued work is done.
    fn add_busy_memory(&self, busy: &mut BusyMemory);
}

/// Gets memory back from everything that caches it. GPUs are named by their index.
pub struct Reclaimer {
    system: &'static System,
    heaps: &'static Heaps,
    completions: &'static Completions,
    /// For each GPU.
    shrinkers: Vec<OnceLock<Vec<&'static dyn Shrinker>>>,
}

impl Reclaimer {
    pub(super) fn new(
        system: &'static System,
        heaps: &'static Heaps,
        completions: &'static Completions,
    ) -> Self {
        let shrinkers = system.gpus().iter().map(|_| OnceLock::new()).collect();
        Self {
            system,
            heaps,
            completions,
            shrinkers,
        }
    }

    /// Names the shrinkers of a GPU. Only the first call has an effect.
    pub fn set_shrinkers(&self, gpu: usize, shrinkers: Vec<&'static dyn Shrinker>) {
        self.shrinkers[gpu].get_or_init(|| shrinkers);
    }

    fn shrinkers(&self, gpu: usize) -> &[&'static dyn Shrinker] {
        self.shrinkers[gpu].get().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn after_synchronize(&self) {
        for gpu in 0..self.shrinkers.len() {
            for shrinker in self.shrinkers(gpu) {
                shrinker.after_synchronize();
            }
        }
    }

    /// The memory of a GPU that the kernel counts as used, but that nothing is using.
    pub(super) fn cached_bytes(&self, gpu: usize) -> u64 {
        let in_heaps: u64 = self.heaps.of_gpu(gpu).iter().map(Heap::unused_bytes).sum();
        let in_shrinkers: u64 = self
            .shrinkers(gpu)
            .iter()
            .map(|shrinker| shrinker.cached_bytes())
            .sum();
        in_heaps + in_shrinkers + self.system.gpus()[gpu].idle_scratch_bytes()
    }

    /// Returns the unused memory of a GPU, and of the host, to the kernel.
    pub fn trim(&self, gpu: usize) {
        // Each step may free memory into what the next one trims.
        self.completions.run_ready();
        for shrinker in self.shrinkers(gpu) {
            shrinker.trim();
        }
        for heap in self.heaps.of_gpu(gpu).iter().chain(self.heaps.of_host()) {
            heap.trim();
        }
        self.system.gpus()[gpu].trim();
    }

    /// Makes an attempt to allocate. If memory runs out, it trims and makes one more.
    pub fn with_room<T>(&self, gpu: usize, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.is_out_of_memory() => {
                self.trim(gpu);
                attempt()
            }
            outcome => outcome,
        }
    }

    /// Like [`with_room`](Self::with_room), but it also waits for frees that are still queued, if
    /// they can make room for `size` bytes. The caller must hold no lock.
    pub fn with_room_or_wait<T>(
        &self,
        gpu: usize,
        size: u64,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let mut outcome = self.with_room(gpu, &attempt);
        let mut has_waited = true;
        while has_waited
            && outcome
                .as_ref()
                .is_err_and(|error| error.is_out_of_memory())
        {
            // Even with nothing to wait for it tries once more, since the last frees may have just
            // finished.
            has_waited = self.wait_for_frees(gpu, size)?;
            self.trim(gpu);
            outcome = attempt();
        }
        outcome
    }

    /// Waits until some freed memory of a GPU has become idle, and returns true. It returns false
    /// at once if all of that memory together could not make room for `size` bytes.
    pub fn wait_for_frees(&self, gpu: usize, size: u64) -> Result<bool> {
        let mut busy = BusyMemory::default();
        for shrinker in self.shrinkers(gpu) {
            shrinker.add_busy_memory(&mut busy);
        }
        if busy.bytes == 0 || size > self.system.gpus()[gpu].vm().free_vram()? + busy.bytes {
            return Ok(false);
        }
        self.wait_for_any(gpu, &busy.markers)?;
        Ok(true)
    }

    /// Waits until the GPU is past one of the markers of some busy memory, whether or not its work
    /// has failed.
    pub fn wait_for_any(&self, gpu: usize, markers: &[Marker]) -> Result {
        if markers.is_empty() {
            std::thread::sleep(SUBMISSION_PAUSE);
        }
        let subject = format!("freed memory of GPU {gpu} that queued work still uses");
        Marker::wait_until_any_is_complete(markers, self.system, &subject)
    }
}

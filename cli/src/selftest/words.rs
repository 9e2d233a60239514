//! Words that the host and a kernel use together.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::hip::{Address, Gpu, Handle, made};
use super::patterns::compare;

const HOST_COHERENT: u32 = 0x4000_0000;
const ATTACH_GLOBAL: u32 = 1;

/// Words that both the host and kernels use.
#[derive(Clone, Copy)]
pub struct Shared {
    pub address: Address,
    words: &'static [AtomicU32],
}

impl Shared {
    /// Pinned memory that kernels can use while the host does.
    pub fn pinned(gpu: &Gpu, count: usize) -> Result<Self> {
        let address = made(|address| gpu.hipHostMalloc(address, 4 * count, HOST_COHERENT))?;
        // SAFETY: the words have just been allocated, and a check frees nothing that it shares.
        Ok(unsafe { Self::zeroed(address, count) })
    }

    pub fn managed(gpu: &Gpu, count: usize) -> Result<Self> {
        let address = made(|address| gpu.hipMallocManaged(address, 4 * count, ATTACH_GLOBAL))?;
        // SAFETY: the words have just been allocated, and a check frees nothing that it shares.
        Ok(unsafe { Self::zeroed(address, count) })
    }

    pub fn registered(gpu: &Gpu, count: usize) -> Result<Self> {
        let host = vec![0; count].leak().as_mut_ptr();
        gpu.hipHostRegister(host, 4 * count, 0)?;
        // SAFETY: the words have just been leaked.
        Ok(unsafe { Self::zeroed(host as Address, count) })
    }

    /// # Safety
    ///
    /// `address` must lead to `count` writable words that are never freed.
    unsafe fn zeroed(address: Address, count: usize) -> Self {
        // SAFETY: the caller's promise.
        let words = unsafe { std::slice::from_raw_parts(address as *const _, count) };
        let shared = Self { address, words };
        for index in 0..count {
            shared.set(index, 0);
        }
        shared
    }

    pub fn set(self, index: usize, value: u32) {
        self.words[index].store(value, Release);
    }

    pub fn get(self, index: usize) -> u32 {
        self.words[index].load(Acquire)
    }

    pub fn expect(self, expected: &[u32]) -> Result<()> {
        compare(
            &(0..self.words.len())
                .map(|index| self.get(index))
                .collect::<Vec<_>>(),
            expected,
        )
    }
}

/// A kernel that keeps a stream busy until the host lets it end.
pub struct Gate(Shared);

impl Gate {
    // The words of the kernel `shake_hands`.
    const IS_RUNNING: usize = 0;
    const MAY_END: usize = 1;
    const HAS_ENDED: usize = 2;

    /// Returns once the kernel is running.
    pub fn close(gpu: &Gpu, stream: Handle) -> Result<Self> {
        let words = Shared::pinned(gpu, 3)?;
        let start = Instant::now();
        gpu.kernel(c"shake_hands")?
            .on(stream)
            .launch(1, words.address, 0)?;
        while words.get(Self::IS_RUNNING) == 0 {
            ensure!(
                start.elapsed().as_secs() < 20,
                "the host does not see what a running kernel wrote"
            );
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(Self(words))
    }

    pub fn open(&self) {
        self.0.set(Self::MAY_END, 1);
    }

    pub fn was_passed(&self) -> bool {
        self.0.get(Self::HAS_ENDED) == 1
    }
}

//! The checks' data: patterns of words, and words that the host and a kernel use together.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::hip::{Address, Gpu, Handle, made};

const HOST_COHERENT: u32 = 0x4000_0000;

impl Gpu {
    /// Zeroed host memory that kernels can use while the host does.
    pub fn pinned(&self, words: usize) -> Result<Shared> {
        Ok(Shared::zeroed(made(|address| self.hipHostMalloc(address, 4 * words, HOST_COHERENT))?, words))
    }

    pub fn managed(&self, words: usize) -> Result<Shared> {
        const ATTACH_GLOBAL: u32 = 1;
        Ok(Shared::zeroed(made(|address| self.hipMallocManaged(address, 4 * words, ATTACH_GLOBAL))?, words))
    }

    pub fn registered(&self, words: usize) -> Result<Shared> {
        let host = vec![0; words].leak().as_mut_ptr();
        self.hipHostRegister(host, 4 * words, 0).map(|()| Shared::zeroed(host as Address, words))
    }
}

/// Words that both the host and kernels use.
#[derive(Clone, Copy)]
pub struct Shared {
    pub address: Address,
    words: &'static [AtomicU32],
}

impl Shared {
    fn zeroed(address: Address, count: usize) -> Self {
        // SAFETY: the callers above have just got this many words, which are never freed.
        let words = unsafe { std::slice::from_raw_parts(address as *const _, count) };
        let shared = Self { address, words };
        (0..count).for_each(|index| shared.set(index, 0));
        shared
    }

    pub fn set(self, index: usize, value: u32) {
        self.words[index].store(value, Release);
    }

    pub fn get(self, index: usize) -> u32 {
        self.words[index].load(Acquire)
    }

    pub fn expect(self, expected: &[u32]) -> Result<()> {
        compare(&(0..self.words.len()).map(|index| self.get(index)).collect::<Vec<_>>(), expected)
    }
}

/// A kernel that keeps a stream busy until the host lets it end.
pub struct Gate(Shared);

impl Gate {
    /// Returns once the kernel is running.
    pub fn close(gpu: &Gpu, stream: Handle) -> Result<Self> {
        let (words, start) = (gpu.pinned(3)?, Instant::now());
        gpu.kernel(c"shake_hands")?.on(stream).launch(1, words.address, 0)?;
        while words.get(0) == 0 {
            ensure!(start.elapsed().as_secs() < 20, "the host does not see what a running kernel wrote");
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(Self(words))
    }

    pub fn open(&self) {
        self.0.set(1, 1);
    }

    pub fn was_passed(&self) -> bool {
        self.0.get(2) == 1
    }
}

/// `count` different words, each raised by `added`.
pub fn pattern(count: u32, added: u32) -> Vec<u32> {
    (0..count).map(|index| index.wrapping_mul(0x0101_0305).wrapping_add(added)).collect()
}

pub fn compare(found: &[u32], expected: &[u32]) -> Result<()> {
    let mut wrong = found.iter().zip(expected).enumerate().filter(|(_, (found, expected))| found != expected);
    let Some((index, (found, expected))) = wrong.next() else { return Ok(()) };
    bail!("word {index} is {found:#x}, not {expected:#x}, and {} more are wrong", wrong.count())
}

//! Queues in plain memory, and the least of a command processor and a copy engine.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use device_rocm::PAGE;

use crate::abi::packet::{self, Scope};
use crate::abi::queue::AmdQueue;
use crate::abi::sdma;
use crate::abi::signal::AmdSignal;
use crate::error::Result;
use crate::memory::GpuVisibleMemory;
use crate::queue::driver::{
    ARGUMENT_BYTES, ArgumentMemory, COPY_RING_BYTES, ComputeMemory, ComputeQueue, CopyQueue,
    RING_PACKETS, ScratchMemory,
};

/// Where the made-up address of scratch is. Nothing touches it.
const SCRATCH_ADDRESS: u64 = 1 << 40;

/// A packet that a queue has finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Retired {
    /// A kernel.
    Dispatch {
        /// The first eight bytes of its arguments, as they were when it ran.
        first_argument: u64,
        /// Whether it acquired at system scope.
        acquires_from_system: bool,
    },
    /// A barrier.
    Barrier {
        /// Whether it released at system scope.
        releases_to_system: bool,
    },
    /// PM4 commands, which invalidate the instruction caches.
    Commands,
    /// A packet of a copy engine, with the bytes that it copies.
    Copy(u64),
}

/// The queue's side of a [`ComputeQueue`].
pub struct FakeCompute {
    slots: GpuVisibleMemory,
    control: GpuVisibleMemory,
    arguments: GpuVisibleMemory,
    argument_memory: ArgumentMemory,
    doorbell: AtomicU64,
}

impl FakeCompute {
    pub fn new(argument_memory: ArgumentMemory) -> Result<Arc<Self>> {
        let queue = Self {
            slots: GpuVisibleMemory::without_gpu(
                (RING_PACKETS * size_of::<packet::Packet>()) as u64,
            )?,
            control: GpuVisibleMemory::without_gpu(PAGE)?,
            arguments: GpuVisibleMemory::without_gpu(ARGUMENT_BYTES)?,
            argument_memory,
            // It holds the index of the last packet, and there is none yet.
            doorbell: AtomicU64::new(u64::MAX),
        };
        for slot in queue.slots() {
            slot[0].store(packet::TYPE_INVALID, Relaxed);
        }
        Ok(Arc::new(queue))
    }

    fn slots(&self) -> &[[AtomicU64; 8]; RING_PACKETS] {
        self.slots.get(0)
    }

    fn descriptor(&self) -> &AmdQueue {
        self.control.get(0)
    }

    /// Retires the next packet, unless there is none or it is waiting for a signal.
    pub fn step(&self, timestamp: u64, interrupt: impl Fn()) -> Option<Retired> {
        let rung = self.doorbell.load(Acquire).wrapping_add(1);
        let read_index = self.descriptor().read_dispatch_id.load(Relaxed);
        if read_index == rung {
            return None;
        }
        assert!(
            rung - read_index <= RING_PACKETS as u64,
            "the ring has overrun"
        );
        assert!(
            self.descriptor().write_dispatch_id.load(Relaxed) >= rung,
            "the write index is behind the doorbell"
        );
        let slot = &self.slots()[read_index as usize % RING_PACKETS];
        let words = slot.each_ref().map(|word| word.load(Acquire));
        let is_system_scope = |shift: u32| words[0] >> shift & 3 == Scope::System as u64;
        let retired = match words[0] & 0xff {
            packet::TYPE_KERNEL_DISPATCH => {
                let arguments = words[packet::KERNARG_ADDRESS_WORD] as *const u64;
                Retired::Dispatch {
                    // SAFETY: a packet's arguments stay until it is done.
                    first_argument: unsafe { arguments.read_volatile() },
                    acquires_from_system: is_system_scope(packet::HEADER_ACQUIRE_FENCE_SCOPE),
                }
            }
            packet::TYPE_BARRIER_AND => {
                // SAFETY: a ring names only signals, whose memory is never freed.
                let dependency = unsafe { (words[1] as *const AmdSignal).as_ref() };
                if dependency.is_some_and(|signal| signal.value.load(Acquire) != 0) {
                    return None;
                }
                Retired::Barrier {
                    releases_to_system: is_system_scope(packet::HEADER_RELEASE_FENCE_SCOPE),
                }
            }
            packet::TYPE_VENDOR_SPECIFIC => Retired::Commands,
            other => panic!("the doorbell was rung for a packet of type {other}"),
        };
        slot[0].store(packet::TYPE_INVALID, Relaxed);
        self.descriptor()
            .read_dispatch_id
            .store(read_index + 1, Release);
        // SAFETY: a ring names only signals, whose memory is never freed.
        if let Some(completion) = unsafe { (words[7] as *const AmdSignal).as_ref() } {
            completion.end_ts.store(timestamp, Relaxed);
            assert_eq!(
                completion.value.fetch_sub(1, Release),
                1,
                "a signal was completed twice"
            );
            if completion.is_connected() {
                interrupt();
            }
        }
        Some(retired)
    }
}

// SAFETY: the `Arc` keeps all of the memory where it is.
unsafe impl ComputeQueue for Arc<FakeCompute> {
    fn memory(&self) -> ComputeMemory {
        ComputeMemory {
            slots: self.slots(),
            descriptor: self.descriptor(),
            doorbell: &raw const self.doorbell,
            arguments: self.arguments.address(),
            argument_memory: self.argument_memory,
        }
    }

    fn set_priority(&mut self, _: u32) -> Result<()> {
        Ok(())
    }

    fn set_cu_mask(&self, _: &[u32]) -> Result<()> {
        Ok(())
    }

    fn remap(&self) -> Result<()> {
        let descriptor = self.descriptor();
        let is_drained =
            descriptor.read_dispatch_id.load(Relaxed) == descriptor.write_dispatch_id.load(Relaxed);
        assert!(is_drained, "scratch has changed under unfinished packets");
        Ok(())
    }

    fn allocate_scratch(&self, bytes: u64) -> device_rocm::Result<ScratchMemory> {
        Ok(ScratchMemory {
            address: SCRATCH_ADDRESS,
            size: bytes,
            _owner: Box::new(()),
        })
    }

    fn free_vram(&self) -> u64 {
        u64::MAX
    }
}

/// The queue's side of a [`CopyQueue`].
pub struct FakeCopy {
    ring: GpuVisibleMemory,
    read_pointer: AtomicU64,
    write_pointer: AtomicU64,
    doorbell: AtomicU64,
}

impl FakeCopy {
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            ring: GpuVisibleMemory::without_gpu(COPY_RING_BYTES)?,
            read_pointer: AtomicU64::new(0),
            write_pointer: AtomicU64::new(0),
            doorbell: AtomicU64::new(0),
        }))
    }

    /// Runs up to the next copy's signal, and returns the bytes copied. Returns `None` if there is no
    /// copy, or if it is waiting for a signal.
    pub fn step(self: &Arc<Self>, interrupt: impl Fn()) -> Option<Retired> {
        let end = self.doorbell.load(Acquire);
        let mut read = self.read_pointer.load(Relaxed);
        let mut copied = 0;
        while read < end {
            // Indexing fails if a packet straddles the ring's end.
            let rest = &self.ring()[(read % COPY_RING_BYTES / 4) as usize..];
            let word = |index: usize| rest[index].load(Relaxed);
            let address = || u64::from(word(1)) | u64::from(word(2)) << 32;
            // SAFETY: polls and fences name only signals and the mailbox, which are never freed.
            let target = || unsafe { &*(address() as *const AtomicU64) };
            let length = match word(0) & 0xff {
                sdma::OP_NOP => 1,
                sdma::OP_GCR => sdma::WRITE_BACK.len(),
                sdma::OP_POLL_REGMEM if word(0) == sdma::HDP_FLUSH[0] => sdma::HDP_FLUSH.len(),
                sdma::OP_POLL_REGMEM if target().load(Acquire) != 0 => return None,
                sdma::OP_POLL_REGMEM => 6,
                sdma::OP_COPY => {
                    copied += u64::from(word(1)) + 1;
                    sdma::COPY_WORDS
                }
                sdma::OP_FENCE => {
                    target().store(word(3).into(), Release);
                    4
                }
                sdma::OP_TRAP => {
                    interrupt();
                    2
                }
                other => panic!("SDMA opcode {other} is unknown"),
            };
            let is_end_of_copy = word(0) & 0xff == sdma::OP_FENCE && copied != 0;
            read += 4 * length as u64;
            self.read_pointer.store(read, Release);
            if is_end_of_copy {
                return Some(Retired::Copy(copied));
            }
        }
        None
    }
}

impl CopyQueue for Arc<FakeCopy> {
    fn ring(&self) -> &[AtomicU32] {
        self.ring.slice(0, COPY_RING_BYTES as usize / 4)
    }

    fn read_pointer(&self) -> &AtomicU64 {
        &self.read_pointer
    }

    fn write_pointer(&self) -> &AtomicU64 {
        &self.write_pointer
    }

    fn doorbell(&self) -> &AtomicU64 {
        &self.doorbell
    }
}

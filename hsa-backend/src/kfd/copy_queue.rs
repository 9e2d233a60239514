//! Making an SDMA queue.

use std::sync::atomic::{AtomicU32, AtomicU64};

use device_rocm::{Buffer, Caching, PAGE, Queue, QueueKind, QueueSpec, Result, Vm};

use crate::memory::shared::slice_of_buffer;
use crate::queue::driver::{COPY_RING_BYTES, CopyQueue};
use crate::target::generation::SdmaFormat;

// The engine writes one pointer and the CPU the other, so each has a cache line.
const READ_OFFSET: u64 = 0;
const WRITE_OFFSET: u64 = 64;
/// The highest, which ROCr gives its SDMA queues too.
const PRIORITY: u32 = 15;

pub struct KfdCopyQueue {
    queue: Queue,
    /// An unused queue that keeps this one off engine 0.
    _placeholder: Option<Queue>,
}

impl KfdCopyQueue {
    pub fn create(vm: &'static Vm, format: &SdmaFormat) -> Result<Self> {
        let mut kind = QueueKind::Sdma;
        let mut placeholder = None;
        if format.first_engine_only_uploads {
            if vm.kfd().chooses_sdma_engines() {
                kind = QueueKind::SdmaOnEngine(1);
            } else {
                // KFD deals queues to the two engines in turn, which AMD's runtime relies on too.
                placeholder = Some(create_queue(vm, QueueKind::Sdma, PAGE)?);
            }
        }
        Ok(Self {
            queue: create_queue(vm, kind, COPY_RING_BYTES)?,
            _placeholder: placeholder,
        })
    }

    fn pointer(&self, offset: u64) -> &AtomicU64 {
        // SAFETY: the buffer is GTT.
        unsafe { &slice_of_buffer(&self.queue.spec().control, offset, 1)[0] }
    }
}

impl CopyQueue for KfdCopyQueue {
    fn ring(&self) -> &[AtomicU32] {
        // SAFETY: the buffer is GTT.
        unsafe {
            slice_of_buffer(
                &self.queue.spec().ring,
                0,
                COPY_RING_BYTES as usize / size_of::<u32>(),
            )
        }
    }

    fn read_pointer(&self) -> &AtomicU64 {
        self.pointer(READ_OFFSET)
    }

    fn write_pointer(&self) -> &AtomicU64 {
        self.pointer(WRITE_OFFSET)
    }

    fn doorbell(&self) -> &AtomicU64 {
        self.queue.doorbell()
    }
}

fn create_queue(vm: &'static Vm, kind: QueueKind, ring_bytes: u64) -> Result<Queue> {
    let spec = QueueSpec {
        kind,
        ring: Buffer::gtt(vm, ring_bytes, Caching::Uncached)?,
        control: Buffer::gtt(vm, PAGE, Caching::Uncached)?,
        read_offset: READ_OFFSET,
        write_offset: WRITE_OFFSET,
        priority: PRIORITY,
    };
    Queue::create(vm, spec)
}

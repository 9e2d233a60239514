//! The flags and limits of a device. The application may set them before any GPU is opened.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use coxa_core::MAX_GPUS;

const DEFAULT_STACK_SIZE: u32 = 1024;
const DEFAULT_HEAP_SIZE: u64 = 8 << 20;

pub struct DeviceOptions {
    /// Its `hipDeviceSchedule…` flags.
    pub flags: AtomicU32,
    /// `hipLimitStackSize`: the bytes that each thread gets, in a kernel whose stack has no fixed
    /// size.
    pub stack_size: AtomicU32,
    /// `hipLimitMallocHeapSize`. It is only kept for the application to ask about.
    pub heap_size: AtomicU64,
}

impl DeviceOptions {
    /// Those of the device with this index.
    pub fn of(device: usize) -> &'static Self {
        static ALL: [DeviceOptions; MAX_GPUS] = [const { DeviceOptions::new() }; MAX_GPUS];
        &ALL[device]
    }

    const fn new() -> Self {
        Self {
            flags: AtomicU32::new(0),
            stack_size: AtomicU32::new(DEFAULT_STACK_SIZE),
            heap_size: AtomicU64::new(DEFAULT_HEAP_SIZE),
        }
    }

    pub fn reset_limits(&self) {
        self.stack_size.store(DEFAULT_STACK_SIZE, Relaxed);
        self.heap_size.store(DEFAULT_HEAP_SIZE, Relaxed);
    }
}

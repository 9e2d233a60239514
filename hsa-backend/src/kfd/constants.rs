//! Memory that the CPU writes once and a GPU then reads often: the runtime's own programs, and the
//! arguments of graphs. It is VRAM if the CPU can reach that.

use std::sync::{Arc, Weak};

use device_rocm::{Buffer, Caching, Vm};
use parking_lot::Mutex;

use crate::error::Result;
use crate::launch::StoredArguments;

/// Small graphs share buffers of this size, so that each does not cost system calls and a mapping.
const SHARED_BUFFER_BYTES: u64 = 128 << 10;

/// The GPU caches it, so a system-scope acquire must come between a write and the first read.
pub fn allocate_constants(vm: &'static Vm, size: u64) -> Result<Buffer> {
    if vm.node().vram.large_bar {
        match Buffer::visible_vram(vm, size) {
            Ok(buffer) => return Ok(buffer),
            Err(error) => log::info!("keeping code or arguments in host memory: {error}"),
        }
    }
    Ok(Buffer::gtt(vm, size, Caching::Cached)?)
}

/// Copies `bytes`, and waits until they have arrived. Stores to VRAM are write-combined and posted,
/// and a read cannot pass them. ROCr loads small code objects so (`GpuAgent::PcieWcFlush`).
///
/// # Safety
///
/// The bytes at `address` must be the caller's to write.
pub unsafe fn write_through_bar(address: u64, bytes: &[u8]) {
    let Some(&last_byte) = bytes.last() else {
        return;
    };
    let start = address as *mut u8;
    // SAFETY: the caller's promise.
    unsafe {
        std::ptr::copy_nonoverlapping(bytes.as_ptr(), start, bytes.len());
        let last = start.add(bytes.len() - 1);
        std::arch::x86_64::_mm_sfence();
        last.write_volatile(last_byte);
        std::arch::x86_64::_mm_mfence();
        last.read_volatile();
    }
}

/// Hands out parts of buffers. No byte is used twice, and a buffer is freed with its last part.
#[derive(Default)]
pub struct ArgumentStore {
    /// The latest buffer, and the address of its first unused byte.
    latest: Mutex<(Weak<Buffer>, u64)>,
}

impl ArgumentStore {
    pub fn store(&self, vm: &'static Vm, bytes: &[u8], alignment: u64) -> Result<StoredArguments> {
        let room = bytes.len() as u64 + alignment;
        let mut latest = self.latest.lock();
        let (buffer, unused) = match latest.0.upgrade() {
            Some(buffer) if latest.1 + room <= buffer.address() + buffer.size() => {
                (buffer, latest.1)
            }
            _ => {
                let buffer = allocate_constants(vm, room.max(SHARED_BUFFER_BYTES))?;
                let start = buffer.address();
                (Arc::new(buffer), start)
            }
        };
        let address = unused.next_multiple_of(alignment);
        *latest = (Arc::downgrade(&buffer), address + bytes.len() as u64);
        drop(latest);
        // SAFETY: the CPU maps the buffer, and these bytes of it have just been set aside.
        unsafe { write_through_bar(address, bytes) };
        Ok(StoredArguments {
            address,
            _owner: buffer,
        })
    }
}

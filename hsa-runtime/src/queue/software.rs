//! A queue whose packets the application takes too, so that kernels can send it requests.

use coxa_core::Core;
use coxa_core::memory::Kind;
use device_rocm::{Caching, PAGE};
use hsa_backend::{AmdQueue, QueueHeader};

use crate::error::Result;

const PACKET_SIZE: u64 = 64;
const HSA_PACKET_TYPE_INVALID: u16 = 1;

/// One allocation: a page for the descriptor, and then the ring.
pub struct SoftwareQueue {
    core: &'static Core,
    pub address: u64,
}

impl SoftwareQueue {
    /// The ring's address in `header` is replaced.
    pub fn create(core: &'static Core, header: QueueHeader) -> Result<Self> {
        let packets = u64::from(header.packets);
        let size = PAGE + packets * PACKET_SIZE;
        let address = core
            .memory
            .allocate_for_hsa(0, size, Kind::Pinned, Caching::Coherent)?;
        let ring = address + PAGE;
        // SAFETY: the allocation is new, on the host, of that size, and aligned to a page.
        let descriptor = unsafe {
            (address as *mut u8).write_bytes(0, size as usize);
            for packet in 0..packets {
                ((ring + packet * PACKET_SIZE) as *mut u16).write(HSA_PACKET_TYPE_INVALID);
            }
            &*(address as *const AmdQueue)
        };
        descriptor.describe(&QueueHeader { ring, ..header });
        Ok(Self { core, address })
    }

    pub(super) fn destroy(&self) -> Result {
        self.core
            .memory
            .allocations
            .remove(self.address, |_| true)?;
        Ok(())
    }
}

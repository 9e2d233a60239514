//! Another API's memory, which comes as a dma-buf.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use coxa_core::memory::Kind;
use coxa_core::memory::dmabuf::{self, DmabufInfo};
use device_rocm::Buffer;

use crate::device::Device;
use crate::error::{Result, ensure};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;

pub static MEMORIES: Table<ExternalMemory> = Table::new(
    Tag::ExternalMemory,
    "external memory object",
    Status::InvalidValue,
);

pub struct ExternalMemory {
    device: &'static Device,
    descriptor: OwnedFd,
    info: DmabufInfo,
    /// The size that the application declared, which may be less than the dma-buf's.
    size: u64,
}

impl ExternalMemory {
    /// It keeps a duplicate of the descriptor.
    pub fn import(
        device: &'static Device,
        descriptor: BorrowedFd<'_>,
        size: u64,
    ) -> Result<Handle<Self>> {
        let info = dmabuf::inspect(device.core.machine, device.gpu, descriptor)?;
        ensure!(
            size != 0 && size <= info.size,
            InvalidValue,
            "the size given is {size} bytes, and the dma-buf has {}",
            info.size
        );
        MEMORIES.add(Self {
            device,
            descriptor: dmabuf::duplicate(descriptor)?,
            info,
            size,
        })
    }

    /// Returns the address of a new mapping. Each is an import of its own, so mappings may overlap,
    /// and may outlive this object.
    pub fn map(&self, offset: u64, size: u64) -> Result<u64> {
        ensure!(size != 0, InvalidValue, "the range to map is empty");
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.size),
            InvalidValue,
            "{size} bytes at offset {offset} run past the end of the {} bytes that were imported",
            self.size
        );
        let buffer = Arc::new(Buffer::import(
            self.info.owner,
            self.descriptor.as_fd(),
            self.info.size,
        )?);
        let allocation = dmabuf::allocation_in(
            self.device.core.machine,
            buffer,
            offset..offset + size,
            self.device.gpu,
            Kind::External,
        )?;
        Ok(self.device.core.memory.publish(allocation)?)
    }
}

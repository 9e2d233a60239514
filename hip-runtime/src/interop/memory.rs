//! Another API's memory, which comes as a dma-buf.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use coxa_core::memory::Kind;
use coxa_core::memory::dmabuf::{self, DmabufInfo};
use device_rocm::Buffer;
use hsa_backend::image::Layout;

use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::image::{Mipmap, Request, Storage};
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

    /// All of a dma-buf, for the runtime's own use.
    pub(super) fn whole(device: &'static Device, descriptor: OwnedFd) -> Result<Self> {
        let info = dmabuf::inspect(device.core.machine, device.gpu, descriptor.as_fd())?;
        Ok(Self {
            device,
            descriptor,
            size: info.size,
            info,
        })
    }

    /// Returns the address of a new mapping. Each is an import of its own, so mappings may overlap,
    /// and may outlive this object.
    pub fn map(&self, offset: u64, size: u64) -> Result<u64> {
        self.map_as(Kind::External, offset, size)
    }

    /// Maps the image that the memory holds. Its exporter says how it is laid out, and the
    /// application's description must agree.
    pub fn map_image(&self, offset: u64, request: Request) -> Result<Handle<Mipmap>> {
        let asked = request.shape()?;
        let (layout, _) = self.image_layout()?;
        ensure!(
            offset == 0,
            InvalidValue,
            "the image starts at offset 0 of its memory, and not at {offset}"
        );
        let (shape, texel) = (layout.shape, layout.texel_bytes);
        ensure!(
            (asked.size, asked.levels, request.format.bytes()) == (shape.size, shape.levels, texel),
            InvalidValue,
            "the image has {:?} texels of {texel} bytes and {} levels, and the description {:?} of {} and {}",
            shape.size,
            shape.levels,
            asked.size,
            request.format.bytes(),
            asked.levels
        );
        self.map_layout(layout.seen_as(asked.geometry)?, request)
    }

    /// The layout of the image that the memory holds, and the exporter's words that state it.
    pub(super) fn image_layout(&self) -> Result<(Layout, Vec<u32>)> {
        let device = self.device;
        let kfd = device.gpu.system().kfd();
        let info = kfd.dmabuf_info(self.descriptor.as_fd());
        let metadata = info.map_err(coxa_core::Error::from)?.metadata;
        let layout = Layout::exported(device.images()?, device.gpu.node().device_id, &metadata)
            .map_err(|cause| error!(NotSupported, "{cause}"))?;
        Ok((layout, metadata))
    }

    /// Maps an image whose layout and request agree.
    pub(super) fn map_layout(&self, layout: Layout, request: Request) -> Result<Handle<Mipmap>> {
        ensure!(
            layout.bytes() <= self.size,
            InvalidValue,
            "the image takes at least {} bytes, and {} were imported",
            layout.bytes(),
            self.size
        );
        let kind = if layout.is_swizzled() {
            Kind::SwizzledImage
        } else {
            Kind::External
        };
        let address = self.map_as(kind, 0, self.size)?;
        Ok(Mipmap::adopt(Storage {
            device: self.device,
            address,
            layout,
            request,
        }))
    }

    fn map_as(&self, kind: Kind, offset: u64, size: u64) -> Result<u64> {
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
            kind,
        )?;
        Ok(self.device.core.memory.publish(allocation)?)
    }
}

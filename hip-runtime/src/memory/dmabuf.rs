//! Taking in a dma-buf, whether it comes from another process, from Vulkan or from `hipMemCreate`.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use device_rocm::{Buffer, Vm};

use super::{Allocation, Backing, Kind};
use crate::device::Device;
use crate::error::{Result, ensure, error, os_error};
use crate::runtime::Runtime;

impl Runtime {
    /// The GPU that a dma-buf must be imported on, even one that is hidden from HIP, and its size.
    pub fn dmabuf_owner(&self, device: &Device, dmabuf: BorrowedFd<'_>) -> Result<(&'static Vm, u64)> {
        let kfd = self.system.kfd();
        let info = kfd.dmabuf_info(dmabuf).map_err(|cause| match cause.errno() {
            Some(libc::EINVAL | libc::EBADF) => error!(
                InvalidValue,
                "the descriptor is not a dma-buf of an AMD GPU that this process may use"
            ),
            _ => cause.into(),
        })?;
        let node = self.machine.nodes.iter().find(|node| node.gpu_id == info.gpu_id);
        let owner = Vm::acquire(
            kfd,
            node.ok_or_else(|| {
                error!(InvalidDevice, "the memory is on a GPU that this container cannot open")
            })?,
        )?;
        if info.in_vram {
            check_path(device, owner)?;
        }
        Ok((owner, info.size))
    }

    /// The device of a GPU that is not hidden.
    pub(super) fn device_with(&self, vm: &Vm) -> Option<&'static Device> {
        self.devices.iter().find(|device| std::ptr::eq(device.gpu.vm(), vm))
    }

    /// Maps an imported buffer for `device`, and describes a part of it.
    pub fn adopt(
        &self,
        device: &Device,
        buffer: Arc<Buffer>,
        offset: u64,
        size: u64,
        kind: Kind,
    ) -> Result<Allocation> {
        let owner = self.device_with(buffer.owner()).unwrap_or(device);
        let allocation = Allocation::new(
            buffer.address() + offset,
            size,
            kind,
            owner.index(),
            Backing::Buffers(vec![buffer]),
        );
        allocation.map_on(owner.gpu)?;
        allocation.map_on(device.gpu)?;
        Ok(allocation)
    }
}

/// Fails unless `device` can map memory of `owner`.
pub fn check_path(device: &Device, owner: &Vm) -> Result {
    let (own, other) = (device.gpu.node(), owner.node());
    ensure!(
        own.gpu_id == other.gpu_id || own.link_to(other).is_some(),
        PeerAccessUnsupported,
        "the memory is on the GPU at {}, and device {} is not its peer; open it with that GPU as the current device",
        other.pci,
        device.index()
    );
    Ok(())
}

pub fn duplicate(dmabuf: BorrowedFd<'_>) -> Result<OwnedFd> {
    dmabuf.try_clone_to_owned().map_err(|cause| os_error("dup", cause))
}

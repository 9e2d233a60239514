//! Taking in a dma-buf, whether it comes from another process, from Vulkan or from this process
//! itself.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use device_rocm::{Buffer, Vm};
use hsa_backend::Gpu;

use super::allocation::{Allocation, Backing, Kind};
use super::ranges::{Span, size_of_span};
use crate::error::{Error, Result, ensure, error};
use crate::machine::Machine;

/// What the kernel says about a dma-buf.
pub struct DmabufInfo {
    /// The address space of the GPU that has the memory, which may be hidden. The dma-buf is
    /// imported there.
    pub owner: &'static Vm,
    /// Its size in bytes.
    pub size: u64,
}

/// Asks the kernel about a dma-buf, and checks that `user` can map it.
pub fn inspect(machine: &Machine, user: &Gpu, dmabuf: BorrowedFd<'_>) -> Result<DmabufInfo> {
    let kfd = user.system().kfd();
    let info = kfd
        .dmabuf_info(dmabuf)
        .map_err(|cause| match cause.errno() {
            Some(libc::EINVAL | libc::EBADF) => {
                error!(
                    InvalidArgument,
                    "the descriptor is not a dma-buf of an AMD GPU that this process may use"
                )
            }
            _ => cause.into(),
        })?;
    let Some(node) = machine.nodes.iter().find(|node| node.gpu_id == info.gpu_id) else {
        return Err(error!(
            InvalidDevice,
            "the memory is on a GPU that this container cannot open"
        ));
    };
    let owner = Vm::acquire(kfd, node)?;
    if info.in_vram {
        check_path(user, owner)?;
    }
    Ok(DmabufInfo {
        owner,
        size: info.size,
    })
}

/// Fails unless `user` can map the VRAM of `owner`.
pub(crate) fn check_path(user: &Gpu, owner: &Vm) -> Result {
    ensure!(
        user.node().gpu_id == owner.node().gpu_id || user.node().link_to(owner.node()).is_some(),
        NoPeerLink,
        "the memory is on the GPU at {}, and device {} is not its peer; open it with that GPU as the current device",
        owner.node().pci,
        user.index()
    );
    Ok(())
}

/// The GPU that imported memory is said to be on: its owner, or `user` if the owner is hidden.
pub fn visible_owner(machine: &Machine, owner: &Vm, user: &'static Gpu) -> &'static Gpu {
    user.system().gpus()[..machine.devices.len()]
        .iter()
        .find(|gpu| std::ptr::eq(gpu.vm(), owner))
        .unwrap_or(user)
}

/// Maps an imported buffer on `user`, and makes an allocation of the bytes at `offsets` in it.
pub fn allocation_in(
    machine: &Machine,
    buffer: Arc<Buffer>,
    offsets: Span,
    user: &'static Gpu,
    kind: Kind,
) -> Result<Allocation> {
    let owner = visible_owner(machine, buffer.owner(), user);
    let address = buffer.address() + offsets.start;
    let backing = Backing::Buffers(vec![buffer]);
    let allocation = Allocation::new(
        address,
        size_of_span(&offsets),
        kind,
        owner.index(),
        backing,
    );
    allocation.map_on(owner)?;
    allocation.map_on(user)?;
    // The exporter may have left it in a GPU's cache before it shared anything.
    hsa_backend::acquire_everywhere();
    Ok(allocation)
}

/// A descriptor of the same dma-buf that the runtime owns.
pub fn duplicate(dmabuf: BorrowedFd<'_>) -> Result<OwnedFd> {
    dmabuf
        .try_clone_to_owned()
        .map_err(|cause| Error::os("dup", cause))
}

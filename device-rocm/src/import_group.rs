//! Keeping a buffer's eviction fence while a process has imported it more than once.
//!
//! That fence stops the process's queues before the kernel moves the buffer. A process has one on
//! each buffer, however often it imports it, and every `AMDKFD_IOC_FREE_MEMORY_OF_GPU` removes it
//! (`amdgpu_amdkfd_remove_eviction_fence`). Under memory pressure the buffer could then move while
//! kernels use its old pages through another import.
//!
//! So an import that is no longer wanted is only unmapped, and is freed together with the last one.
//! On Linux 6.1 that would not help, since there unmapping removes the fence too.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

use parking_lot::Mutex;

use crate::error::Result;
use crate::vm::Vm;
use crate::{fork, identity};

/// A mapping may come and go for ever beside one that stays. At this many, the unwanted imports are
/// replaced with one.
const MAX_UNWANTED: usize = 64;

/// By the inode of the dma-buf. The lock is held while a group is freed, so that no new import of
/// the buffer comes before the last free.
static GROUPS: Mutex<BTreeMap<u64, Group>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Group {
    members: usize,
    /// The handles of imports that no GPU maps any more.
    unwanted: Vec<u64>,
}

/// One import's membership of the group of all the process's imports of its buffer.
pub(crate) struct ImportGroup {
    owner: &'static Vm,
    inode: u64,
}

impl ImportGroup {
    /// This must come before the import.
    pub fn join(owner: &'static Vm, dmabuf: BorrowedFd<'_>) -> Result<Self> {
        let inode = identity::inode(dmabuf)?;
        GROUPS.lock().entry(inode).or_default().members += 1;
        Ok(Self { owner, inode })
    }

    /// Leaves the group, which takes over the unmapped import `handle` that was at `address`.
    pub fn leave(self, handle: u64, address: u64) {
        if fork::is_child() {
            return;
        }
        let mut groups = GROUPS.lock();
        let group = groups.entry(self.inode).or_default();
        group.unwanted.push(handle);
        if group.members > 1
            && group.unwanted.len() >= MAX_UNWANTED
            && let Ok(dmabuf) = self.owner.kfd.export(handle)
        {
            self.free_unwanted(group);
            // A new import puts the fence back.
            // SAFETY: it is never mapped, so its address does not matter.
            match unsafe { identity::import(self.owner, dmabuf.as_fd(), address) } {
                Ok(handle) => group.unwanted.push(handle),
                Err(error) => {
                    log::warn!("a buffer that is mapped twice is not safe from eviction: {error}")
                }
            }
        }
        // Dropping `self` takes the lock again.
        drop(groups);
    }

    fn free_unwanted(&self, group: &mut Group) {
        for handle in group.unwanted.drain(..) {
            self.owner.kfd.free(handle);
        }
    }
}

impl Drop for ImportGroup {
    fn drop(&mut self) {
        // A child has no such imports, and another thread of its parent may have held the lock.
        if fork::is_child() {
            return;
        }
        let mut groups = GROUPS.lock();
        let group = groups.entry(self.inode).or_default();
        group.members -= 1;
        if group.members == 0 {
            self.free_unwanted(group);
            groups.remove(&self.inode);
        }
    }
}

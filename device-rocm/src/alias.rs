//! A dma-buf at addresses of the caller's choice, with rights for each GPU.
//!
//! KFD can map an import only whole and writable. A partial or read-only mapping is made with
//! `DRM_IOCTL_AMDGPU_GEM_VA`, in the page tables that KFD has acquired.
//!
//! That ioctl neither waits for the page tables nor flushes the TLB, while KFD's map does both, and
//! so does its unmap on all but an MI100 with early firmware (`kfd_flush_tlb_after_unmap`).
//! So after each GEM_VA, KFD maps or unmaps a *hidden import*: a second import of the buffer,
//! at an address that nobody is told.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::ioctl;
use crate::mapping::Access;
use crate::render::ImportedHandle;
use crate::uapi::*;
use crate::vm::Vm;

/// The start of a dma-buf, or all of it, at reserved addresses.
pub struct Alias {
    /// Declared before `import`, so that the GEM mappings are dropped first.
    grants: Mutex<Grants>,
    import: Buffer,
    size: u64,
}

#[derive(Default)]
struct Grants {
    given: Vec<Grant>,
    /// The GPUs whose access was set to none. Others that have no grant may be given one on
    /// demand.
    denied: BTreeSet<u32>,
    /// It is made for the first GEM mapping, and serves all GPUs.
    hidden_import: Option<Arc<Buffer>>,
}

struct Grant {
    gpu_id: u32,
    access: Access,
    /// `None` if KFD maps the import.
    gem_mapping: Option<GemMapping>,
}

impl Alias {
    /// Puts a dma-buf of `whole_size` bytes at `range`, on no GPU yet. `owner` is as for
    /// [`Buffer::import`].
    ///
    /// # Safety
    ///
    /// `range` must stay reserved, and hold nothing else, until the alias is dropped.
    pub unsafe fn new(
        owner: &'static Vm,
        dmabuf: BorrowedFd<'_>,
        whole_size: u64,
        range: Range<u64>,
    ) -> Result<Self> {
        let size = range.end - range.start;
        if size < whole_size && !owner.kfd.keeps_gem_mappings() {
            return Err(Error::KernelTooOld {
                what: "mapping a part of a buffer",
                release: "6.8",
            });
        }
        crate::sharing::begin();
        // SAFETY: the caller answers for `range`. If the buffer is longer, KFD never maps the
        // import.
        let import = unsafe { Buffer::import_at(owner, dmabuf, range.start, whole_size) }?;
        Ok(Self {
            grants: Mutex::default(),
            import,
            size,
        })
    }

    /// The buffer behind it, which may be longer.
    pub fn buffer(&self) -> &Buffer {
        &self.import
    }

    /// The length, in whole pages.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What a GPU may do, if anything.
    pub fn access(&self, vm: &Vm) -> Option<Access> {
        let grants = self.grants.lock();
        grants.position(vm).map(|index| grants.given[index].access)
    }

    /// Changes what a GPU may do. A GPU that uses the range meanwhile faults. A read-only grant is
    /// not enforced before Linux 6.8, nor for an xGMI peer after 6.12.
    pub fn set_access(&self, vm: &'static Vm, access: Option<Access>) -> Result<()> {
        let mut grants = self.grants.lock();
        if let Some(index) = grants.position(vm) {
            if Some(grants.given[index].access) == access {
                return Ok(());
            }
            if grants.given[index].gem_mapping.is_none() {
                self.import.unmap_from(vm)?;
            }
            grants.given.swap_remove(index);
        }
        let Some(access) = access else {
            grants.denied.insert(vm.node().gpu_id);
            return Ok(());
        };
        grants.denied.remove(&vm.node().gpu_id);
        self.grant(&mut grants, vm, access)
    }

    /// Whether a GPU's access was last set to none.
    pub fn is_denied(&self, vm: &Vm) -> bool {
        self.grants.lock().denied.contains(&vm.node().gpu_id)
    }

    /// Gives a GPU write access unless it has a grant already, and returns what it may do.
    pub fn map_on(&self, vm: &'static Vm) -> Result<Access> {
        let mut grants = self.grants.lock();
        match grants.position(vm) {
            Some(index) => Ok(grants.given[index].access),
            None => self
                .grant(&mut grants, vm, Access::Write)
                .map(|()| Access::Write),
        }
    }

    fn grant(&self, grants: &mut Grants, vm: &'static Vm, access: Access) -> Result<()> {
        let is_partial = self.size < self.import.size();
        let gem_mapping = if (is_partial || access == Access::Read) && self.can_use_gem_va(vm) {
            Some(self.map_with_gem_va(grants, vm, access)?)
        } else if is_partial {
            return Err(Error::PartialMappingOnXgmiPeer);
        } else {
            self.import.map_on(vm)?;
            None
        };
        grants.given.push(Grant {
            gpu_id: vm.node().gpu_id,
            access,
            gem_mapping,
        });
        Ok(())
    }

    fn can_use_gem_va(&self, vm: &Vm) -> bool {
        let is_xgmi_peer = vm
            .node()
            .link_to(self.import.owner().node())
            .is_some_and(|link| link.xgmi);
        vm.kfd.keeps_gem_mappings() && (!is_xgmi_peer || vm.kfd.gem_imports_from_xgmi_peers())
    }

    fn map_with_gem_va(
        &self,
        grants: &mut Grants,
        vm: &'static Vm,
        access: Access,
    ) -> Result<GemMapping> {
        let import = &self.import;
        let dmabuf = import.export()?;
        let hidden_import = match &grants.hidden_import {
            Some(hidden_import) => hidden_import.clone(),
            None => Arc::new(Buffer::import(
                import.owner(),
                dmabuf.as_fd(),
                import.size(),
            )?),
        };
        grants.hidden_import = Some(hidden_import.clone());
        let handle = vm.render.import(dmabuf.as_fd())?;
        let writable = if access == Access::Write {
            AMDGPU_VM_PAGE_WRITEABLE
        } else {
            0
        };
        let request = drm_amdgpu_gem_va {
            handle: handle.number,
            operation: AMDGPU_VA_OP_MAP,
            flags: AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_EXECUTABLE | writable,
            va_address: import.address(),
            map_size: self.size,
            ..Default::default()
        };
        // SAFETY: the addresses are those that `new` was promised, and the mapping goes with
        // `self`.
        unsafe {
            vm.render
                .file
                .call_with_addresses(DRM_IOCTL_AMDGPU_GEM_VA, request)
        }?;
        let gem_mapping = GemMapping {
            vm,
            request,
            hidden_import,
            _handle: handle,
        };
        gem_mapping.hidden_import.map_on(vm)?;
        Ok(gem_mapping)
    }
}

impl Grants {
    fn position(&self, vm: &Vm) -> Option<usize> {
        self.given
            .iter()
            .position(|grant| grant.gpu_id == vm.node().gpu_id)
    }
}

/// A mapping that GEM_VA has made on one GPU.
struct GemMapping {
    vm: &'static Vm,
    request: drm_amdgpu_gem_va,
    hidden_import: Arc<Buffer>,
    _handle: ImportedHandle<'static>,
}

impl Drop for GemMapping {
    fn drop(&mut self) {
        let request = drm_amdgpu_gem_va {
            operation: AMDGPU_VA_OP_UNMAP,
            ..self.request
        };
        // SAFETY: this only removes a mapping.
        ioctl::release(|| unsafe {
            self.vm
                .render
                .file
                .call_with_addresses(DRM_IOCTL_AMDGPU_GEM_VA, request)
        });
        if let Err(error) = self.hidden_import.unmap_from(self.vm) {
            log::warn!("{error}");
        }
    }
}

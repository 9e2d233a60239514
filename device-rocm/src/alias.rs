//! A dma-buf at addresses of the caller's choice, with rights for each GPU.
//!
//! KFD maps an import whole and writable. Anything less is a *window*, which GEM_VA puts into the
//! page tables that KFD has acquired. That ioctl neither waits for the tables nor flushes a TLB, so
//! each change is followed by one through KFD, which does both: of the *anchor*, a second import
//! at an address that nobody is told.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::render::ImportedHandle;
use crate::uapi::*;
use crate::{Access, Buffer, Error, Result, Vm};

/// The start of a dma-buf, or all of it, at reserved addresses.
pub struct Alias {
    /// Before `import`, so that the windows close first.
    state: Mutex<State>,
    import: Buffer,
    size: u64,
}

#[derive(Default)]
struct State {
    grants: Vec<Grant>,
    /// The GPUs that were told to keep out, unlike those that were told nothing.
    barred: BTreeSet<u32>,
    /// Kept once it is made, since freeing any import takes the eviction fence off the buffer.
    anchor: Option<Arc<Buffer>>,
}

struct Grant {
    gpu_id: u32,
    access: Access,
    /// `None` if KFD maps the import.
    window: Option<Window>,
}

impl Alias {
    /// Puts a dma-buf of `whole_size` bytes at `range`, on no GPU yet. `owner` is as for [`Buffer::import`].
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
            return Err(Error::KernelTooOld { what: "mapping a part of a buffer", release: "6.8" });
        }
        Ok(Self {
            state: Mutex::default(),
            import: Buffer::import_at(owner, dmabuf, range.start, whole_size)?,
            size,
        })
    }

    /// The buffer behind it, which may be the longer.
    pub fn buffer(&self) -> &Buffer {
        &self.import
    }

    /// The length, in whole pages.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What a GPU may do, if anything.
    pub fn access(&self, vm: &Vm) -> Option<Access> {
        let state = self.state.lock();
        state.position(vm).map(|index| state.grants[index].access)
    }

    /// Changes what a GPU may do, which faults if it is using the range meanwhile. Before Linux 6.8,
    /// nothing stops a GPU that may read from writing.
    pub fn set_access(&self, vm: &'static Vm, access: Option<Access>) -> Result<()> {
        let mut state = self.state.lock();
        if let Some(index) = state.position(vm) {
            if Some(state.grants[index].access) == access {
                return Ok(());
            }
            if state.grants[index].window.is_none() {
                self.import.unmap_from(vm)?;
            }
            state.grants.swap_remove(index);
        }
        let Some(access) = access else {
            state.barred.insert(vm.node().gpu_id);
            return Ok(());
        };
        state.barred.remove(&vm.node().gpu_id);
        self.grant(&mut state, vm, access)
    }

    /// Whether a GPU's access was last set to none.
    pub fn is_denied(&self, vm: &Vm) -> bool {
        self.state.lock().barred.contains(&vm.node().gpu_id)
    }

    /// What a GPU may do, after allowing it everything if it could do nothing.
    pub fn map_on(&self, vm: &'static Vm) -> Result<Access> {
        let mut state = self.state.lock();
        match state.position(vm) {
            Some(index) => Ok(state.grants[index].access),
            None => self.grant(&mut state, vm, Access::Write).map(|()| Access::Write),
        }
    }

    fn grant(&self, state: &mut State, vm: &'static Vm, access: Access) -> Result<()> {
        let is_restricted = self.size < self.import.size() || access == Access::Read;
        let window = if is_restricted && vm.kfd.keeps_gem_mappings() {
            Some(self.open_window(state, vm, access)?)
        } else {
            self.import.map_on(vm)?;
            None
        };
        state.grants.push(Grant { gpu_id: vm.node().gpu_id, access, window });
        Ok(())
    }

    fn open_window(&self, state: &mut State, vm: &'static Vm, access: Access) -> Result<Window> {
        let (import, dmabuf) = (&self.import, self.import.export()?);
        let anchor = match &state.anchor {
            Some(anchor) => anchor.clone(),
            None => Arc::new(Buffer::import(import.owner(), dmabuf.as_fd(), import.size())?),
        };
        state.anchor = Some(anchor.clone());
        let handle = vm.render.import(dmabuf.as_fd())?;
        let writable = if access == Access::Write { AMDGPU_VM_PAGE_WRITEABLE } else { 0 };
        let request = drm_amdgpu_gem_va {
            handle: handle.number,
            operation: AMDGPU_VA_OP_MAP,
            flags: AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_EXECUTABLE | writable,
            va_address: import.address(),
            map_size: self.size,
            ..Default::default()
        };
        vm.render.file.call(DRM_IOCTL_AMDGPU_GEM_VA, request)?;
        let window = Window { vm, request, anchor, _handle: handle };
        window.anchor.map_on(vm).map(|()| window)
    }
}

impl State {
    fn position(&self, vm: &Vm) -> Option<usize> {
        self.grants.iter().position(|grant| grant.gpu_id == vm.node().gpu_id)
    }
}

struct Window {
    vm: &'static Vm,
    request: drm_amdgpu_gem_va,
    anchor: Arc<Buffer>,
    _handle: ImportedHandle<'static>,
}

impl Drop for Window {
    fn drop(&mut self) {
        let request = drm_amdgpu_gem_va { operation: AMDGPU_VA_OP_UNMAP, ..self.request };
        self.vm.render.file.release(DRM_IOCTL_AMDGPU_GEM_VA, request);
        if let Err(error) = self.anchor.unmap_from(self.vm) {
            log::warn!("{error}");
        }
    }
}

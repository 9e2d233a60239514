//! `/dev/kfd`: the state that the kernel keeps once per address space.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::identity::SpareDescriptor;
use crate::ioctl::DeviceFile;
use crate::topology::Node;
use crate::uapi::*;
use crate::{Buffer, DmaBufInfo, Error, Result, Vm};

/// The interface of Linux 6.1.
const OLDEST_MINOR: u32 = 11;
const MINOR_EXPORT_DMABUF: u32 = 12;
const MINOR_RUNTIME_ENABLE: u32 = 13;
const MINOR_GEM_VA: u32 = 15;
const MINOR_SDMA_BY_ENGINE: u32 = 17;

/// Whether a GPU retries an access that faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Xnack {
    /// A page fault is fatal.
    Off,
    /// The kernel may resolve the fault, and the wave goes on.
    On,
}

/// The process's connection to KFD.
pub struct Kfd {
    pub(crate) file: DeviceFile,
    minor: u32,
    vms: Mutex<Vec<&'static Vm>>,
    /// The page of event mailboxes. The kernel takes it once and never gives it back.
    pub(crate) event_page: Mutex<Option<Buffer>>,
    pub(crate) spare_descriptor: SpareDescriptor,
}

impl Kfd {
    /// Opens `/dev/kfd`, or returns the connection that is already open.
    pub fn open() -> Result<&'static Self> {
        static KFD: OnceLock<Kfd> = OnceLock::new();
        if let Some(kfd) = KFD.get() {
            return Ok(kfd);
        }
        let file = DeviceFile::open(Path::new("/dev/kfd"))?;
        let minor = file.call(AMDKFD_IOC_GET_VERSION, Default::default())?.minor_version;
        if minor < OLDEST_MINOR {
            return Err(Error::KernelTooOld { what: "Coxa", release: "6.1" });
        }
        let kfd = KFD.get_or_init(|| Self {
            file,
            minor,
            vms: Mutex::default(),
            event_page: Mutex::default(),
            spare_descriptor: SpareDescriptor::default(),
        });
        if kfd.exports_dmabuf() {
            kfd.spare_descriptor.refill();
        }
        Ok(kfd)
    }

    /// N of interface version 1.N.
    pub fn minor_version(&self) -> u32 {
        self.minor
    }

    /// Whether any KFD allocation can become a dma-buf.
    pub fn exports_dmabuf(&self) -> bool {
        self.minor >= MINOR_EXPORT_DMABUF
    }

    /// Whether what GEM_VA maps in an acquired address space survives an eviction.
    pub(crate) fn keeps_gem_mappings(&self) -> bool {
        self.minor >= MINOR_GEM_VA
    }

    /// Whether a copy queue can be put on an engine of the caller's choice.
    pub fn chooses_sdma_engines(&self) -> bool {
        self.minor >= MINOR_SDMA_BY_ENGINE
    }

    /// The process's address space on a GPU, acquired on the first call.
    pub fn vm(&'static self, node: &Node) -> Result<&'static Vm> {
        let mut vms = self.vms.lock();
        if let Some(vm) = vms.iter().find(|vm| vm.node().gpu_id == node.gpu_id) {
            return Ok(vm);
        }
        let vm = Box::leak(Box::new(Vm::acquire(self, node.clone())?));
        vms.push(vm);
        Ok(vm)
    }

    /// Whether a buffer may come to be mapped on another GPU than its own.
    pub(crate) fn has_several_vms(&self) -> bool {
        self.vms.lock().len() > 1
    }

    /// AMDKFD_IOC_EXPORT_DMABUF. The first export of an allocation may be of another buffer: see
    /// [`crate::identity`].
    pub(crate) fn export(&self, handle: u64) -> Result<OwnedFd> {
        let flags = (libc::O_CLOEXEC | libc::O_RDWR) as u32;
        let request = kfd_ioctl_export_dmabuf_args { handle, flags, dmabuf_fd: 0 };
        let fd = self.file.call(AMDKFD_IOC_EXPORT_DMABUF, request)?.dmabuf_fd;
        // SAFETY: the kernel has just made this descriptor for us.
        Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
    }

    pub(crate) fn apertures(&self, gpu_id: u32) -> Result<kfd_process_device_apertures> {
        let count = self.file.call(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, Default::default())?.num_of_nodes;
        let mut all = vec![kfd_process_device_apertures::default(); count as usize];
        let request = kfd_ioctl_get_process_apertures_new_args {
            kfd_process_device_apertures_ptr: all.as_mut_ptr() as u64,
            num_of_nodes: count,
            pad: 0,
        };
        self.file.call(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, request)?;
        let found = all.into_iter().find(|apertures| apertures.gpu_id == gpu_id);
        found.ok_or(Error::errno_of("AMDKFD_IOC_GET_PROCESS_APERTURES_NEW", libc::ENODEV))
    }

    /// Chooses whether GPU page faults are retried. Only before any queue, and only with SVM.
    pub fn set_xnack(&self, enabled: bool) -> Result<()> {
        let request = kfd_ioctl_set_xnack_mode_args { xnack_enabled: enabled.into() };
        self.file.call(AMDKFD_IOC_SET_XNACK_MODE, request).map(drop)
    }

    /// Has the kernel report queue errors, if it can. Only before any queue.
    ///
    /// `nodes` are all the GPUs of the topology. `runtime_enable` in `kfd_chardev.c` sends a command to
    /// the MES firmware of each, used or not, and waits seconds for one that runtime power management
    /// has suspended. Only binding the process to a GPU keeps it awake, which setting its policy does.
    pub fn enable_queue_errors(&'static self, nodes: &[Node]) -> Result<()> {
        if self.minor < MINOR_RUNTIME_ENABLE {
            return Ok(());
        }
        for node in nodes.iter().filter(|node| node.has_mes()) {
            let is_in_use = self.vms.lock().iter().any(|vm| vm.node().gpu_id == node.gpu_id);
            if !is_in_use {
                self.vm(node)?.set_memory_policy()?;
            }
        }
        let mode_mask = KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK;
        let request = kfd_ioctl_runtime_enable_args { mode_mask, ..Default::default() };
        match self.file.call(AMDKFD_IOC_RUNTIME_ENABLE, request) {
            Err(error) if error.errno() != Some(libc::EBUSY) => Err(error),
            _ => Ok(()),
        }
    }

    /// The size and owner of a dma-buf. Fails for any descriptor that is not amdgpu's dma-buf.
    pub fn dmabuf_info(&self, dmabuf: BorrowedFd<'_>) -> Result<DmaBufInfo> {
        let request =
            kfd_ioctl_get_dmabuf_info_args { dmabuf_fd: dmabuf.as_raw_fd() as u32, ..Default::default() };
        let info = self.file.call(AMDKFD_IOC_GET_DMABUF_INFO, request)?;
        Ok(DmaBufInfo {
            size: info.size,
            gpu_id: info.gpu_id,
            in_vram: info.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM != 0,
        })
    }
}

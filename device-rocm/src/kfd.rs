//! `/dev/kfd`: the state that the kernel keeps once per address space.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::OnceLock;

use crate::error::{Error, Result};
use crate::ioctl::{self, DeviceFile};
use crate::spare_descriptor::SpareDescriptor;
use crate::uapi::*;

// N of interface version 1.N, from the history at the top of `linux/kfd_ioctl.h`.
const MINOR_LINUX_6_1: u32 = 11;
const MINOR_EXPORT_DMABUF: u32 = 12;
const MINOR_RUNTIME_ENABLE: u32 = 13;
const MINOR_GEM_VA: u32 = 15;
const MINOR_SDMA_BY_ENGINE: u32 = 17;
const MINOR_LINUX_6_12: u32 = 17;

/// Whether a GPU retries an access that faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Xnack {
    /// A page fault is fatal.
    Off,
    /// The kernel may resolve the fault, and the wave goes on.
    On,
}

impl Xnack {
    /// Whether amdgpu was loaded with `noretry=0`, which gfx906 and gfx908 need for XNACK.
    pub fn is_allowed_by_module() -> bool {
        let noretry = std::fs::read_to_string("/sys/module/amdgpu/parameters/noretry");
        noretry.is_ok_and(|value| value.trim() == "0")
    }
}

/// What KFD knows about a dma-buf.
#[derive(Clone, Debug)]
pub struct DmaBufInfo {
    /// Its size in bytes.
    pub size: u64,
    /// The GPU that it was made on.
    pub gpu_id: u32,
    /// Whether it is VRAM rather than system memory.
    pub in_vram: bool,
    /// The words that its maker has left on it with `DRM_AMDGPU_GEM_METADATA`, if any.
    pub metadata: Vec<u32>,
}

/// The process's connection to KFD.
pub struct Kfd {
    pub(crate) file: DeviceFile,
    minor: u32,
    pub(crate) spare_descriptor: SpareDescriptor,
}

impl Kfd {
    /// Opens `/dev/kfd` and asks `AMDKFD_IOC_GET_VERSION`, or returns the open connection.
    pub fn open() -> Result<&'static Self> {
        static KFD: OnceLock<Kfd> = OnceLock::new();
        if let Some(kfd) = KFD.get() {
            return Ok(kfd);
        }
        let file = DeviceFile::open(Path::new("/dev/kfd"))?;
        let minor = file
            .call(AMDKFD_IOC_GET_VERSION, Default::default())?
            .minor_version;
        if minor < MINOR_LINUX_6_1 {
            return Err(Error::KernelTooOld {
                what: "Coxa",
                release: "6.1",
            });
        }
        let kfd = KFD.get_or_init(|| Self {
            file,
            minor,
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

    /// Whether it has `AMDKFD_IOC_RUNTIME_ENABLE`.
    pub(crate) fn has_runtime_enable(&self) -> bool {
        self.minor >= MINOR_RUNTIME_ENABLE
    }

    /// Whether what GEM_VA maps in an acquired address space survives an eviction.
    pub(crate) fn keeps_gem_mappings(&self) -> bool {
        self.minor >= MINOR_GEM_VA
    }

    /// Whether a render node whose address space KFD has acquired can import the VRAM of an xGMI
    /// peer.
    ///
    /// `amdgpu_gem_object_open` maps such an import for DMA. In Linux 7.2, `amdgpu_dma_buf_map`
    /// refuses that with a warning. Releases between 6.12 and that are assumed to do the same.
    pub(crate) fn gem_imports_from_xgmi_peers(&self) -> bool {
        self.minor <= MINOR_LINUX_6_12
    }

    /// Whether a GPU reset may take the doorbells' pages away. Linux 7.2 does, and 6.12 does not.
    pub(crate) fn reset_unmaps_doorbells(&self) -> bool {
        self.minor > MINOR_LINUX_6_12
    }

    /// Whether a copy queue can be put on an engine of the caller's choice.
    pub fn chooses_sdma_engines(&self) -> bool {
        self.minor >= MINOR_SDMA_BY_ENGINE
    }

    /// Whether `AMDKFD_IOC_ACQUIRE_VM` is known to wait for earlier writes to the page tables.
    pub(crate) fn acquire_waits_for_page_tables(&self) -> bool {
        self.minor <= MINOR_LINUX_6_12
    }

    /// `AMDKFD_IOC_EXPORT_DMABUF`. The first export of an allocation may yield another buffer, as
    /// the module `identity` explains.
    pub(crate) fn export(&self, handle: u64) -> Result<OwnedFd> {
        let flags = (libc::O_CLOEXEC | libc::O_RDWR) as u32;
        let request = kfd_ioctl_export_dmabuf_args {
            handle,
            flags,
            dmabuf_fd: 0,
        };
        let fd = self.file.call(AMDKFD_IOC_EXPORT_DMABUF, request)?.dmabuf_fd;
        // SAFETY: the kernel has just made this descriptor for us.
        Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
    }

    /// `AMDKFD_IOC_FREE_MEMORY_OF_GPU`, for an allocation that no GPU maps. Returns whether it
    /// worked.
    pub(crate) fn free(&self, handle: u64) -> bool {
        ioctl::release(|| {
            self.file.call(
                AMDKFD_IOC_FREE_MEMORY_OF_GPU,
                kfd_ioctl_free_memory_of_gpu_args { handle },
            )
        })
    }

    /// `AMDKFD_IOC_GET_PROCESS_APERTURES_NEW`: where a GPU has LDS and scratch in flat addresses.
    pub(crate) fn apertures(&self, gpu_id: u32) -> Result<kfd_process_device_apertures> {
        let fill = |entries: &mut [kfd_process_device_apertures]| {
            let request = kfd_ioctl_get_process_apertures_new_args {
                kfd_process_device_apertures_ptr: entries.as_mut_ptr() as u64,
                num_of_nodes: entries.len() as u32,
                pad: 0,
            };
            // SAFETY: the kernel writes at most `num_of_nodes` entries, during the call.
            unsafe {
                self.file
                    .call_with_addresses(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, request)
            }
        };
        let count = fill(&mut [])?.num_of_nodes;
        let mut entries = vec![kfd_process_device_apertures::default(); count as usize];
        fill(&mut entries)?;
        let found = entries.into_iter().find(|entry| entry.gpu_id == gpu_id);
        found.ok_or(Error::errno_of(
            "AMDKFD_IOC_GET_PROCESS_APERTURES_NEW",
            libc::ENODEV,
        ))
    }

    /// `AMDKFD_IOC_SET_XNACK_MODE`. It must come before any queue.
    pub fn set_xnack(&self, mode: Xnack) -> Result<()> {
        let request = kfd_ioctl_set_xnack_mode_args {
            xnack_enabled: (mode == Xnack::On).into(),
        };
        match self.file.call(AMDKFD_IOC_SET_XNACK_MODE, request) {
            // A kernel that is built without SVM refuses both modes, and never retries a fault.
            Err(error) if mode == Xnack::Off && error.errno() == Some(libc::EPERM) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// `AMDKFD_IOC_RUNTIME_ENABLE`. It must come before any queue.
    pub(crate) fn runtime_enable(&self) -> Result<()> {
        let mode_mask = KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK;
        let request = kfd_ioctl_runtime_enable_args {
            mode_mask,
            ..Default::default()
        };
        // SAFETY: the only address, that of a debugger's `r_debug`, is null.
        match unsafe {
            self.file
                .call_with_addresses(AMDKFD_IOC_RUNTIME_ENABLE, request)
        } {
            // It is enabled already.
            Err(error) if error.errno() == Some(libc::EBUSY) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// `AMDKFD_IOC_GET_DMABUF_INFO`. Fails for any descriptor that is not amdgpu's dma-buf.
    pub fn dmabuf_info(&self, dmabuf: BorrowedFd<'_>) -> Result<DmaBufInfo> {
        // `DRM_AMDGPU_GEM_METADATA` takes no more than this. Later stable releases of Linux 6.12 refuse
        // the call unless there is room for the metadata, whether or not it is asked for.
        let mut metadata = vec![0; 64];
        let request = kfd_ioctl_get_dmabuf_info_args {
            dmabuf_fd: dmabuf.as_raw_fd() as u32,
            metadata_ptr: metadata.as_mut_ptr() as u64,
            metadata_size: size_of_val(&metadata[..]) as u32,
            ..Default::default()
        };
        // SAFETY: the only address is that of `metadata`, with its size.
        let info = unsafe {
            self.file
                .call_with_addresses(AMDKFD_IOC_GET_DMABUF_INFO, request)
        }?;
        metadata.truncate(info.metadata_size as usize / 4);
        Ok(DmaBufInfo {
            size: info.size,
            gpu_id: info.gpu_id,
            in_vram: info.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM != 0,
            metadata,
        })
    }
}

//! `AMDKFD_IOC_SVM` on any pages of the process, one attribute at a time.

use std::ops::Range;

use crate::error::Result;
use crate::kfd::Kfd;
use crate::mapping::PAGE;
use crate::uapi::*;

/// `kfd_ioctl_svm_args` ends in an array of attributes.
#[repr(C)]
struct WithAttribute(kfd_ioctl_svm_args, kfd_ioctl_svm_attribute);

/// A property that each page has or lacks.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum SvmFlag {
    /// The CPU may use it.
    HostAccess = KFD_IOCTL_SVM_FLAG_HOST_ACCESS,
    /// A running kernel and the CPU see each other's writes.
    Coherent = KFD_IOCTL_SVM_FLAG_COHERENT,
    /// It may stay on any GPU that xGMI joins to its preferred one.
    HiveLocal = KFD_IOCTL_SVM_FLAG_HIVE_LOCAL,
    /// GPUs may only read it.
    ReadOnly = KFD_IOCTL_SVM_FLAG_GPU_RO,
    /// GPUs may execute it.
    Executable = KFD_IOCTL_SVM_FLAG_GPU_EXEC,
    /// It is mostly read.
    ReadMostly = KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY,
}

/// What a GPU may do with some pages.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum SvmAccess {
    /// It uses them, and may move them.
    Moving = KFD_IOCTL_SVM_ATTR_ACCESS,
    /// It uses them where they are.
    InPlace = KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE,
    /// It may not use them.
    None = KFD_IOCTL_SVM_ATTR_NO_ACCESS,
}

/// Where some pages are, or should be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SvmLocation {
    /// Nowhere in particular, or not all in one place.
    Undefined,
    /// System memory.
    Host,
    /// The GPU with this id.
    Gpu(u32),
}

impl SvmLocation {
    fn encode(self) -> u32 {
        match self {
            Self::Undefined => KFD_IOCTL_SVM_LOCATION_UNDEFINED,
            Self::Host => KFD_IOCTL_SVM_LOCATION_SYSMEM,
            Self::Gpu(id) => id,
        }
    }

    fn decode(value: u32) -> Self {
        match value {
            KFD_IOCTL_SVM_LOCATION_UNDEFINED => Self::Undefined,
            KFD_IOCTL_SVM_LOCATION_SYSMEM => Self::Host,
            id => Self::Gpu(id),
        }
    }
}

/// Something to tell the kernel about some pages.
#[derive(Clone, Copy)]
pub enum SvmSetting {
    /// Sets or clears a flag.
    Flag(SvmFlag, bool),
    /// What the GPU with this id may do.
    Access(u32, SvmAccess),
    /// Where they should stay.
    Prefer(SvmLocation),
    /// Moves them now.
    Prefetch(SvmLocation),
    /// The base 2 logarithm of how many move together.
    Granularity(u32),
}

/// Some pages of the process, as KFD's shared virtual memory sees them.
pub struct SvmPages {
    kfd: &'static Kfd,
    addresses: Range<u64>,
}

impl SvmPages {
    /// The pages that hold any of `bytes`.
    pub fn new(kfd: &'static Kfd, bytes: Range<u64>) -> Self {
        let addresses = bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE);
        Self { kfd, addresses }
    }

    /// Changes one attribute.
    ///
    /// # Safety
    ///
    /// GPUs may come to read and write the pages until they are unmapped, so they must be the
    /// caller's.
    pub unsafe fn set(&self, setting: SvmSetting) -> Result<()> {
        let (kind, value) = match setting {
            SvmSetting::Flag(flag, true) => (KFD_IOCTL_SVM_ATTR_SET_FLAGS, flag as u32),
            SvmSetting::Flag(flag, false) => (KFD_IOCTL_SVM_ATTR_CLR_FLAGS, flag as u32),
            SvmSetting::Access(gpu_id, access) => (access as u32, gpu_id),
            SvmSetting::Prefer(place) => (KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, place.encode()),
            SvmSetting::Prefetch(place) => (KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, place.encode()),
            SvmSetting::Granularity(bits) => (KFD_IOCTL_SVM_ATTR_GRANULARITY, bits),
        };
        // SAFETY: the caller's promise.
        unsafe { self.call(KFD_IOCTL_SVM_OP_SET_ATTR, kind, value) }.map(drop)
    }

    /// Whether they have a flag, or `None` if only some do.
    pub fn flag(&self, flag: SvmFlag) -> Result<Option<bool>> {
        if self.get(KFD_IOCTL_SVM_ATTR_SET_FLAGS, 0)?.value & flag as u32 != 0 {
            return Ok(Some(true));
        }
        let all_lack_it = self.get(KFD_IOCTL_SVM_ATTR_CLR_FLAGS, 0)?.value & flag as u32 != 0;
        Ok(all_lack_it.then_some(false))
    }

    /// What the GPU with this id may do with all of them.
    pub fn access(&self, gpu_id: u32) -> Result<SvmAccess> {
        Ok(match self.get(KFD_IOCTL_SVM_ATTR_ACCESS, gpu_id)?.r#type {
            KFD_IOCTL_SVM_ATTR_ACCESS => SvmAccess::Moving,
            KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE => SvmAccess::InPlace,
            _ => SvmAccess::None,
        })
    }

    /// Where they should stay.
    pub fn preferred_location(&self) -> Result<SvmLocation> {
        let answer = self.get(KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, 0)?;
        Ok(SvmLocation::decode(answer.value))
    }

    /// Where they were last prefetched to.
    pub fn prefetch_location(&self) -> Result<SvmLocation> {
        let answer = self.get(KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, 0)?;
        Ok(SvmLocation::decode(answer.value))
    }

    /// The base 2 logarithm of how many move together.
    pub fn granularity(&self) -> Result<u32> {
        Ok(self.get(KFD_IOCTL_SVM_ATTR_GRANULARITY, 0)?.value)
    }

    fn get(&self, kind: u32, value: u32) -> Result<kfd_ioctl_svm_attribute> {
        // SAFETY: a query gives no GPU access to anything.
        unsafe { self.call(KFD_IOCTL_SVM_OP_GET_ATTR, kind, value) }
    }

    /// # Safety
    ///
    /// As for [`set`](Self::set), if `op` sets an attribute.
    unsafe fn call(&self, op: u32, kind: u32, value: u32) -> Result<kfd_ioctl_svm_attribute> {
        let arguments = kfd_ioctl_svm_args {
            start_addr: self.addresses.start,
            size: self.addresses.end - self.addresses.start,
            op,
            nattr: 1,
        };
        let attribute = kfd_ioctl_svm_attribute {
            r#type: kind,
            value,
        };
        let request = WithAttribute(arguments, attribute);
        // SAFETY: the caller's promise. The kernel forgets the pages when they are unmapped.
        let answer = unsafe {
            self.kfd
                .file
                .call_with_addresses(AMDKFD_IOC_SVM.extended(), request)
        }?;
        Ok(answer.1)
    }
}

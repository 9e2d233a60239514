//! Shared virtual memory: ordinary pages that the kernel maps on GPUs, and moves when asked.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::kfd::Kfd;
use crate::mapping::{Mapping, PAGE, alignment_for};
use crate::uapi::*;
use crate::vm::Vm;

/// Zeroed memory that the CPU and some GPUs share. The kernel forgets it when it is unmapped.
pub struct SvmRange {
    kfd: &'static Kfd,
    mapping: Mapping,
}

/// Something to tell the kernel about some pages. `None` for a GPU means system memory.
#[derive(Clone, Copy)]
pub enum SvmHint<'a> {
    /// They are mostly read.
    ReadMostly,
    /// They are written often too.
    NotReadMostly,
    /// A running kernel and the CPU see each other's writes.
    FineGrained,
    /// They see each other's writes only between kernels.
    CoarseGrained,
    /// Where they should stay.
    Prefer(Option<&'a Vm>),
    /// They may stay anywhere.
    PreferNothing,
    /// A GPU uses them, and may move them.
    Access(&'a Vm),
    /// A GPU uses them where they are.
    AccessInPlace(&'a Vm),
    /// Moves them now.
    Prefetch(Option<&'a Vm>),
}

/// `kfd_ioctl_svm_args` ends in an array of attributes.
#[repr(C)]
struct WithAttribute(kfd_ioctl_svm_args, kfd_ioctl_svm_attribute);

impl SvmRange {
    /// Maps new memory, and gives the GPUs in `vms` access to it. `vms` must not be empty.
    pub fn new(vms: &[&'static Vm], size: u64) -> Result<Self> {
        let mapping = Mapping::anonymous(size, alignment_for(size))?;
        mapping.keep_from_children()?;
        let range = Self {
            kfd: vms[0].kfd,
            mapping,
        };
        for vm in vms {
            range.hint(range.pages(), SvmHint::Access(vm))?;
        }
        Ok(range)
    }

    /// The first byte.
    pub fn address(&self) -> u64 {
        self.mapping.address()
    }

    fn pages(&self) -> Range<u64> {
        self.address() / PAGE..(self.address() + self.mapping.size()) / PAGE
    }

    /// `AMDKFD_IOC_SVM` with one attribute. `pages` are addresses divided by the page size, and
    /// must lie in this range.
    pub fn hint(&self, pages: Range<u64>, hint: SvmHint<'_>) -> Result<()> {
        let own = self.pages();
        if pages.start < own.start || pages.end > own.end || pages.start > pages.end {
            return Err(Error::errno_of("AMDKFD_IOC_SVM", libc::EINVAL));
        }
        let arguments = kfd_ioctl_svm_args {
            start_addr: pages.start * PAGE,
            size: (pages.end - pages.start) * PAGE,
            op: KFD_IOCTL_SVM_OP_SET_ATTR,
            nattr: 1,
        };
        let request = WithAttribute(arguments, hint.attribute());
        // SAFETY: the pages are ours, and the kernel forgets them when they are unmapped.
        unsafe {
            self.kfd
                .file
                .call_with_addresses(AMDKFD_IOC_SVM.extended(), request)
        }
        .map(drop)
    }
}

impl SvmHint<'_> {
    fn attribute(self) -> kfd_ioctl_svm_attribute {
        let location =
            |vm: Option<&Vm>| vm.map_or(KFD_IOCTL_SVM_LOCATION_SYSMEM, |vm| vm.node().gpu_id);
        let (r#type, value) = match self {
            Self::ReadMostly => (
                KFD_IOCTL_SVM_ATTR_SET_FLAGS,
                KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY,
            ),
            Self::NotReadMostly => (
                KFD_IOCTL_SVM_ATTR_CLR_FLAGS,
                KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY,
            ),
            Self::FineGrained => (KFD_IOCTL_SVM_ATTR_SET_FLAGS, KFD_IOCTL_SVM_FLAG_COHERENT),
            Self::CoarseGrained => (KFD_IOCTL_SVM_ATTR_CLR_FLAGS, KFD_IOCTL_SVM_FLAG_COHERENT),
            Self::Prefer(vm) => (KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, location(vm)),
            Self::PreferNothing => (
                KFD_IOCTL_SVM_ATTR_PREFERRED_LOC,
                KFD_IOCTL_SVM_LOCATION_UNDEFINED,
            ),
            Self::Access(vm) => (KFD_IOCTL_SVM_ATTR_ACCESS, vm.node().gpu_id),
            Self::AccessInPlace(vm) => (KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE, vm.node().gpu_id),
            Self::Prefetch(vm) => (KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, location(vm)),
        };
        kfd_ioctl_svm_attribute { r#type, value }
    }
}

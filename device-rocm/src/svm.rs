//! Shared virtual memory: ordinary pages that the kernel maps on GPUs, and moves when asked.

use std::ops::Range;

use crate::uapi::*;
use crate::{Kfd, Mapping, PAGE, Result, Vm};

const SYSTEM_MEMORY: u32 = 0;
const NOWHERE: u32 = u32::MAX;

/// Zeroed memory that the CPU and some GPUs share. The kernel forgets it when it is unmapped.
pub struct SvmRange {
    kfd: &'static Kfd,
    mapping: Mapping,
}

/// Something to tell the kernel about some pages. A place of `None` is system memory.
#[derive(Clone, Copy)]
pub enum SvmHint<'a> {
    /// They are mostly read.
    ReadMostly,
    /// They are not.
    NotReadMostly,
    /// A running kernel and the CPU see each other's writes.
    FineGrained,
    /// They need not.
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

/// The request is followed by its attributes.
#[repr(C)]
struct WithAttribute(kfd_ioctl_svm_args, kfd_ioctl_svm_attribute);

impl SvmRange {
    /// `vms` is not empty.
    pub fn new(vms: &[&'static Vm], size: u64) -> Result<Self> {
        let range =
            Self { kfd: vms[0].kfd, mapping: Mapping::anonymous(size, crate::buffer::alignment_for(size))? };
        range.mapping.keep_from_children()?;
        let pages = range.address() / PAGE..(range.address() + range.mapping.size()) / PAGE;
        vms.iter().try_for_each(|vm| range.hint(pages.clone(), SvmHint::Access(vm)))?;
        Ok(range)
    }

    /// The first byte.
    pub fn address(&self) -> u64 {
        self.mapping.address()
    }

    /// `pages` are page numbers within the range.
    pub fn hint(&self, pages: Range<u64>, hint: SvmHint<'_>) -> Result<()> {
        let place = |vm: Option<&Vm>| vm.map_or(SYSTEM_MEMORY, |vm| vm.node().gpu_id);
        let flag = |on| if on { KFD_IOCTL_SVM_ATTR_SET_FLAGS } else { KFD_IOCTL_SVM_ATTR_CLR_FLAGS };
        let (r#type, value) = match hint {
            SvmHint::ReadMostly => (flag(true), KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY),
            SvmHint::NotReadMostly => (flag(false), KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY),
            SvmHint::FineGrained => (flag(true), KFD_IOCTL_SVM_FLAG_COHERENT),
            SvmHint::CoarseGrained => (flag(false), KFD_IOCTL_SVM_FLAG_COHERENT),
            SvmHint::Prefer(vm) => (KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, place(vm)),
            SvmHint::PreferNothing => (KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, NOWHERE),
            SvmHint::Access(vm) => (KFD_IOCTL_SVM_ATTR_ACCESS, place(Some(vm))),
            SvmHint::AccessInPlace(vm) => (KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE, place(Some(vm))),
            SvmHint::Prefetch(vm) => (KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, place(vm)),
        };
        let (start_addr, size) = (pages.start * PAGE, (pages.end - pages.start) * PAGE);
        let request = kfd_ioctl_svm_args { start_addr, size, op: KFD_IOCTL_SVM_OP_SET_ATTR, nattr: 1 };
        self.kfd
            .file
            .call(
                AMDKFD_IOC_SVM.extended(),
                WithAttribute(request, kfd_ioctl_svm_attribute { r#type, value }),
            )
            .map(drop)
    }
}

//! Shared virtual memory: ordinary pages that the kernel maps on GPUs, and moves when asked.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::kfd::Kfd;
use crate::mapping::{Mapping, PAGE, alignment_for};
use crate::svm_attributes::{SvmAccess, SvmFlag, SvmLocation, SvmPages, SvmSetting};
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
        let pages = SvmPages::new(self.kfd, pages.start * PAGE..pages.end * PAGE);
        // SAFETY: the pages are ours.
        unsafe { pages.set(hint.setting()) }
    }
}

impl SvmHint<'_> {
    /// Gives the hint for bytes of any host memory. `vm` is any GPU's.
    ///
    /// # Safety
    ///
    /// XNACK must be on, so that GPUs can reach these pages already.
    pub unsafe fn give_for(self, vm: &Vm, bytes: Range<u64>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { SvmPages::new(vm.kfd, bytes).set(self.setting()) }
    }

    fn setting(self) -> SvmSetting {
        let location =
            |vm: Option<&Vm>| vm.map_or(SvmLocation::Host, |vm| SvmLocation::Gpu(vm.node().gpu_id));
        match self {
            Self::ReadMostly => SvmSetting::Flag(SvmFlag::ReadMostly, true),
            Self::NotReadMostly => SvmSetting::Flag(SvmFlag::ReadMostly, false),
            Self::FineGrained => SvmSetting::Flag(SvmFlag::Coherent, true),
            Self::CoarseGrained => SvmSetting::Flag(SvmFlag::Coherent, false),
            Self::Prefer(vm) => SvmSetting::Prefer(location(vm)),
            Self::PreferNothing => SvmSetting::Prefer(SvmLocation::Undefined),
            Self::Access(vm) => SvmSetting::Access(vm.node().gpu_id, SvmAccess::Moving),
            Self::AccessInPlace(vm) => SvmSetting::Access(vm.node().gpu_id, SvmAccess::InPlace),
            Self::Prefetch(vm) => SvmSetting::Prefetch(location(vm)),
        }
    }
}

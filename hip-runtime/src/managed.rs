//! Advice about managed memory, or with XNACK any host memory, and prefetches of it.
//!
//! Where the kernel has SVM, it acts on them. Otherwise managed memory stays in coherent host
//! memory, as on AMD's runtime, and the advice is only kept for the application to ask about.

use std::ops::Range;
use std::sync::Arc;

use coxa_core::memory::{Allocation, Backing, Hints, NO_LOCATION};
use coxa_core::work::HostStep;
use device_rocm::{Access, PAGE, SvmHint, Vm, is_accessible};

use crate::device::Device;
use crate::error::{Result, ensure};
use crate::graph::capture;
use crate::runtime::Runtime;
use crate::stream::Stream;

#[derive(Clone, Copy)]
pub enum Processor {
    Cpu,
    Gpu(&'static Device),
}

impl Processor {
    /// Its number in [`Hints`].
    fn location(self) -> i32 {
        match self {
            Self::Cpu => -1,
            Self::Gpu(device) => device.index() as i32,
        }
    }

    fn vm(self) -> Option<&'static Vm> {
        match self {
            Self::Cpu => None,
            Self::Gpu(device) => Some(device.gpu.vm()),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Advice {
    ReadMostly,
    NotReadMostly,
    Prefer(Processor),
    PreferNothing,
    /// The processor uses the pages where they are.
    AccessedBy(Processor),
    NotAccessedBy(Processor),
    CoarseGrained,
    FineGrained,
}

impl Advice {
    /// What the kernel is told. It takes no advice about the CPU's access.
    fn svm_hint(self) -> Option<SvmHint<'static>> {
        Some(match self {
            Self::ReadMostly => SvmHint::ReadMostly,
            Self::NotReadMostly => SvmHint::NotReadMostly,
            Self::Prefer(processor) => SvmHint::Prefer(processor.vm()),
            Self::PreferNothing => SvmHint::PreferNothing,
            Self::AccessedBy(processor) => SvmHint::AccessInPlace(processor.vm()?),
            Self::NotAccessedBy(processor) => SvmHint::Access(processor.vm()?),
            Self::CoarseGrained => SvmHint::CoarseGrained,
            Self::FineGrained => SvmHint::FineGrained,
        })
    }

    fn note_in(self, hints: &mut Hints) {
        match self {
            Self::ReadMostly => hints.read_mostly = true,
            Self::NotReadMostly => hints.read_mostly = false,
            Self::Prefer(processor) => hints.preferred = processor.location(),
            Self::PreferNothing => hints.preferred = NO_LOCATION,
            Self::AccessedBy(Processor::Cpu) => hints.accessed_by_cpu = true,
            Self::NotAccessedBy(Processor::Cpu) => hints.accessed_by_cpu = false,
            Self::AccessedBy(Processor::Gpu(device)) => hints.accessed_by |= 1 << device.index(),
            Self::NotAccessedBy(Processor::Gpu(device)) => {
                hints.accessed_by &= !(1 << device.index())
            }
            Self::CoarseGrained => hints.coarse_grained = true,
            Self::FineGrained => hints.coarse_grained = false,
        }
    }
}

/// The pages that a range of one allocation touches.
pub struct Pages {
    pub allocation: Arc<Allocation>,
    numbers: Range<u64>,
}

impl Pages {
    /// The range may be in any kind of memory.
    pub fn of(runtime: &Runtime, address: u64, size: u64) -> Result<Self> {
        ensure!(size != 0, InvalidValue, "the range is empty");
        let allocation = runtime.memory.get_range(address, size)?;
        Ok(Self {
            allocation,
            numbers: address / PAGE..(address + size).div_ceil(PAGE),
        })
    }

    /// The range must be in memory that takes advice, which all host memory does.
    pub fn on_host(runtime: &Runtime, address: u64, size: u64) -> Result<Self> {
        let pages = Self::of(runtime, address, size)?;
        let allocation = &pages.allocation;
        ensure!(
            allocation.kind.is_on_host(),
            InvalidValue,
            "{address:#x} is in a {allocation}, not in managed memory"
        );
        Ok(pages)
    }

    pub fn advise(&self, advice: Advice) -> Result {
        if let Some(hint) = advice.svm_hint() {
            self.tell_kernel(hint)?;
        }
        self.allocation
            .advice()
            .change(self.numbers.clone(), |hints| advice.note_in(hints));
        Ok(())
    }

    /// Moves the pages when the stream gets here.
    pub fn prefetch(self, to: Processor, stream: &Stream) -> Result {
        self.allocation
            .advice()
            .change(self.numbers.clone(), |hints| {
                hints.last_prefetch = to.location()
            });
        if !matches!(self.allocation.backing, Backing::Svm(_)) {
            return Ok(());
        }
        enqueue_prefetch(stream, move || self.tell_kernel(SvmHint::Prefetch(to.vm())))
    }

    /// What `read` gives for every page, or `None` if the pages differ in that.
    pub fn common<T: PartialEq>(&self, read: impl Fn(&Hints) -> T) -> Option<T> {
        let hints = self.allocation.advice().within(self.numbers.clone());
        let mut values = hints.iter().map(read);
        let first = values.next()?;
        values.all(|value| value == first).then_some(first)
    }

    fn tell_kernel(&self, hint: SvmHint<'_>) -> Result {
        if let Backing::Svm(range) = &self.allocation.backing {
            range.hint(self.numbers.clone(), hint)?;
        }
        Ok(())
    }
}

/// Whether GPUs retry faults, so that the application's own memory serves as managed memory.
pub fn has_xnack(runtime: &Runtime) -> bool {
    runtime.devices.get(0).info.model.target.xnack == Some(true)
}

/// Host memory that the runtime did not allocate, and that GPUs reach by XNACK.
pub struct PlainPages {
    vm: &'static Vm,
    bytes: Range<u64>,
}

impl PlainPages {
    /// `None` if XNACK is off, or if the range is not such memory.
    pub fn of(runtime: &Runtime, address: u64, size: u64) -> Option<Self> {
        let (device, memory) = (runtime.devices.get(0), &runtime.core.memory);
        let is_plain = has_xnack(runtime)
            && size != 0
            && memory.allocations.find(address).is_none()
            && !memory.reserved.contains(address);
        let bytes = address..address.checked_add(size)?;
        (is_plain && is_accessible(address, size, Access::Read)).then(|| Self {
            vm: device.gpu.vm(),
            bytes,
        })
    }

    pub fn advise(&self, advice: Advice) -> Result {
        advice
            .svm_hint()
            .map_or(Ok(()), |hint| self.tell_kernel(hint))
    }

    pub fn prefetch(self, to: Processor, stream: &Stream) -> Result {
        enqueue_prefetch(stream, move || self.tell_kernel(SvmHint::Prefetch(to.vm())))
    }

    fn tell_kernel(&self, hint: SvmHint<'_>) -> Result {
        // SAFETY: `of` has found XNACK on.
        Ok(unsafe { hint.give_for(self.vm, self.bytes.clone()) }?)
    }
}

fn enqueue_prefetch(stream: &Stream, prefetch: impl FnOnce() -> Result + Send + 'static) -> Result {
    // A prefetch is only a hint, so a captured graph can do without it.
    if capture::info(stream, |capture| capture.is_some())? {
        return Ok(());
    }
    let step = HostStep::task("a prefetch", move || {
        // This fails if the GPU has no room, for example. The pages are usable wherever they are.
        if let Err(error) = prefetch() {
            log::info!("a prefetch moved nothing: {error}");
        }
        Ok(())
    });
    Ok(stream.enqueue_host(step)?)
}

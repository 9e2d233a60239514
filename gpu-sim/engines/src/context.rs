//! One process's state on one GPU.

use std::collections::HashMap;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use bytemuck::Pod;
use gpu_sim_hub::{Counter, monotonic_now};
use gpu_sim_isa::{Arch, CodeCache, TrapHandler};
use gpu_sim_machine::{Gpu, LogLevel, Rule};

use crate::halt::{Halt, Origin};
use crate::memory::Use;
use crate::shared::Shared;
use crate::{AddressSpace, Lock, Mapping, PageFault, Place, guard};

/// The base of the flat window onto LDS.
pub const LDS_APERTURE: u64 = 1 << 48;
/// The base of the flat window onto scratch.
pub const SCRATCH_APERTURE: u64 = 2 << 48;

/// What the HDP flush register holds while nobody has written to it.
const HDP_IDLE: u32 = !0;
/// How much of a kernel's code is compared to notice that it has changed.
const CODE_SAMPLE: u64 = 256;
/// How much a copy or a fill moves before other work gets a turn.
pub(crate) const BYTES_PER_TURN: u64 = 1 << 20;

/// What a GPU tells its driver.
#[derive(Clone, Copy, Debug)]
pub enum Interrupt {
    /// The end of a compute packet, with an event's id.
    Signal(u32),
    /// An SDMA `TRAP` packet, with the low 28 bits of an event's id.
    SdmaTrap(u32),
    /// A wave's message, with the low 24 bits of an event's id.
    Message(u32),
    /// A message from a trap handler, with its `m0`.
    Trap(u32),
    /// The queue with doorbell `.0` met a bad packet, with `EC_QUEUE_PACKET_*` code `.1`.
    BadPacket(u32, u32),
    /// An access was refused, and the process's queues on this GPU have stopped for good.
    PageFault(PageFault),
}

/// How the trap handler behind the kernel's is found.
#[derive(Clone, Copy)]
enum SecondHandler {
    Given(TrapHandler),
    /// Its entry and its data are the two words at this address, which the driver may change at any
    /// time.
    InMemory(u64),
}

/// An address space on a GPU, with the caches and settings that go with it.
pub struct Context {
    /// The GPU.
    pub gpu: &'static Gpu,
    /// The page table.
    pub space: AddressSpace,
    pub(crate) shared: &'static Shared,
    pub(crate) code: CodeCache,
    trap_handler: Lock<SecondHandler>,
    /// The first bytes of each kernel that has run since the instruction cache was invalidated.
    cached_code: Lock<HashMap<u64, Vec<u8>>>,
    hdp_register: Option<&'static AtomicU32>,
    stopped: AtomicBool,
    driver: Box<dyn Fn(Interrupt) + Send + Sync>,
}

impl Context {
    pub(crate) fn new(
        shared: &'static Shared,
        gpu: &'static Gpu,
        hdp_register: Option<&'static AtomicU32>,
        driver: impl Fn(Interrupt) + Send + Sync + 'static,
    ) -> Self {
        hdp_register.inspect(|register| register.store(HDP_IDLE, Ordering::Relaxed));
        let arch = Arch::from_name(gpu.chip.target).expect("the shader core knows every chip");
        Self {
            gpu,
            space: AddressSpace::default(),
            shared,
            code: CodeCache::new(arch),
            trap_handler: Lock::new(SecondHandler::Given(TrapHandler { entry: 0, data: 0 })),
            cached_code: Lock::default(),
            hdp_register,
            stopped: AtomicBool::new(false),
            driver: Box::new(driver),
        }
    }

    /// Chains a trap handler behind the kernel's, or none if `entry` is 0.
    pub fn set_trap_handler(&self, entry: u64, data: u64) {
        *self.trap_handler.lock() = SecondHandler::Given(TrapHandler { entry, data });
    }

    /// Names the memory of the kernel's trap handler (the TMA), which starts with where the next
    /// one is.
    pub fn set_trap_memory(&self, address: u64) {
        *self.trap_handler.lock() = SecondHandler::InMemory(address);
    }

    pub(crate) fn trap_handler(&self) -> Result<Option<TrapHandler>, PageFault> {
        let source = *self.trap_handler.lock();
        let handler = match source {
            SecondHandler::Given(handler) => handler,
            SecondHandler::InMemory(address) => {
                let [entry, data] = self.space.read(address)?;
                TrapHandler { entry, data }
            }
        };
        Ok((handler.entry != 0).then_some(handler))
    }

    /// Removes the mapping that starts at `start`, once no engine is using it.
    pub fn unmap(&self, start: u64) -> Option<Mapping> {
        let mapping = self.space.remove(start)?;
        self.shared.coherence.forget(self.gpu.index, &mapping);
        if let Some(allocations) = self.shared.allocations {
            allocations.note_unmapped(&(start..mapping.end()));
        }
        Some(mapping)
    }

    /// Writes a word that a packet names, which may lie in an allocation of the program's.
    pub(crate) fn store<T: Pod>(&self, address: u64, value: T) -> Result<(), PageFault> {
        self.note_write(address, size_of::<T>() as u64, None);
        self.space.store(address, value)
    }

    /// Tells `--check` of a write that is about to be made, and of its source if it is a copy.
    pub(crate) fn note_write(&self, to: u64, len: u64, from: Option<u64>) {
        if let Some(allocations) = self.shared.allocations {
            allocations.note_write(to..to.saturating_add(len), from);
        }
    }

    /// The counter behind timestamps.
    pub fn clock(gpu: &Gpu) -> u64 {
        (monotonic_now().as_nanos() * u128::from(gpu.chip.counter_khz) / 1_000_000) as u64
    }

    /// Whether a fault or a reset has ended all its work.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire) || self.shared.was_reset()
    }

    pub(crate) fn interrupt(&self, interrupt: Interrupt) {
        self.shared.monitor.count(Counter::Interrupts);
        (self.driver)(interrupt);
    }

    /// Deals with what stopped the work at `origin`.
    pub(crate) fn halt(&self, origin: Origin, halt: Halt) {
        let monitor = self.shared.monitor;
        match halt {
            Halt::Fault(fault) => {
                if !self.stopped.swap(true, Ordering::AcqRel) {
                    monitor.log(LogLevel::Faults, format_args!("{fault}, in {origin}"));
                    monitor.count(Counter::PageFaults);
                    self.interrupt(Interrupt::PageFault(fault));
                }
            }
            Halt::Broken(rule, message) => {
                monitor.report_fatal(rule, format_args!("{message}, in {origin}"))
            }
            Halt::Reported => {}
        }
    }

    /// Acts on a store to the HDP flush register, which comes before the doorbell that needs it.
    pub(crate) fn notice_hdp_flush(&self) {
        if let Some(register) = self.hdp_register
            && register.load(Ordering::Relaxed) != HDP_IDLE
        {
            register.swap(HDP_IDLE, Ordering::AcqRel);
            self.shared.windows.flush_hdp(self.gpu.index);
        }
    }

    pub(crate) fn invalidate_code(&self) {
        self.code.invalidate();
        self.cached_code.lock().clear();
    }

    /// Reports a kernel whose code differs from what the instruction cache may still hold.
    pub(crate) fn check_code(&self, entry: u64, origin: Origin) -> Result<(), PageFault> {
        let mapping = self.space.translate(entry, Use::Execute)?;
        let mut code = vec![0; CODE_SAMPLE.min(mapping.end() - entry) as usize];
        self.space.read_bytes(entry, &mut code, Use::Execute)?;
        let old = self.cached_code.lock().insert(entry, code.clone());
        if old.is_some_and(|old| old.iter().zip(&code).any(|(old, new)| old != new)) {
            let message = format_args!(
                "the code at {entry:#x} has changed since it last ran, with no ACQUIRE_MEM"
            );
            self.shared
                .monitor
                .report(Rule::StaleCode, format_args!("{message}, in {origin}"));
        }
        Ok(())
    }

    /// Whether the GPU can do an atomic on this mapping.
    pub(crate) fn has_atomics(&self, mapping: &Mapping) -> bool {
        self.shared.monitor.machine.pcie_atomics || matches!(mapping.place, Place::Vram(_))
    }

    /// Copies as much of `len` bytes as one turn and the two mappings allow, and returns how much.
    /// `observe` sees the mapping, address and length of the source, and then of the destination.
    pub(crate) fn copy(
        &self,
        from: u64,
        to: u64,
        len: u64,
        mut observe: impl FnMut(Use, &Mapping, u64, u64),
    ) -> Result<u64, PageFault> {
        let (source, target) = (
            self.space.translate(from, Use::Read)?,
            self.space.translate(to, Use::Write)?,
        );
        let len = len
            .min(BYTES_PER_TURN)
            .min(source.end() - from)
            .min(target.end() - to);
        observe(Use::Read, &source, from, len);
        self.note_write(to, len, Some(from));
        // SAFETY: the destination is writable GPU memory.
        unsafe { guard::copy(source.host_of(from), target.host_of(to), len as usize) }.map_err(
            |host| {
                if source.host_range().contains(&host) {
                    &source
                } else {
                    &target
                }
                .fault_at(host)
            },
        )?;
        observe(Use::Write, &target, to, len);
        Ok(len)
    }

    /// Like [`Context::copy`], from a repeated word. `to` and `len` are whole words, unless the
    /// word's bytes are all the same.
    pub(crate) fn fill(
        &self,
        word: u32,
        to: u64,
        len: u64,
        mut observe: impl FnMut(Use, &Mapping, u64, u64),
    ) -> Result<u64, PageFault> {
        let target = self.space.translate(to, Use::Write)?;
        let len = len.min(BYTES_PER_TURN).min(target.end() - to);
        self.note_write(to, len, None);
        // SAFETY: the range lies inside a writable mapping.
        target.touch(to, |first: *mut u8| unsafe {
            let words = len as usize / 4;
            (0..words).for_each(|index| first.cast::<u32>().add(index).write_unaligned(word));
            ptr::write_bytes(first.add(4 * words), word as u8, len as usize % 4);
        })?;
        observe(Use::Write, &target, to, len);
        Ok(len)
    }
}

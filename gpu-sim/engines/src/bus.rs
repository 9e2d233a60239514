//! The GPU as the waves of one launch see it, for one turn.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpu_sim_hub::monotonic_now;
use gpu_sim_isa::{Access, AccessKind, Bus, CacheOp, Clock, Fault, Gws, Mistake, Region, Span};
use gpu_sim_machine::{LogLevel, Rule};

use crate::coherence::Samples;
use crate::costs::Costs;
use crate::halt::{Halt, Origin};
use crate::hazard::Suspect;
use crate::inspector;
use crate::memory::{Use, canonical};
use crate::{Caching, Context, Control, Interrupt, Mapping, PageFault, Place};

const RECENT_MAPPINGS: usize = 16;

pub(crate) struct WaveBus<'a> {
    control: &'a Control,
    origin: Origin,
    /// The bytes that the waves should not be reading.
    suspects: &'a [Suspect],
    context: &'a Context,
    /// Every mapping handed out, which cannot be unmapped until the turn ends.
    held: Vec<Arc<Mapping>>,
    samples: Samples,
    /// Takes the kernel's mistakes, each with the number of its work-items.
    on_mistake: &'a dyn Fn(&Mistake, u32),
    /// Why the last translation was refused.
    pub fault: Option<PageFault>,
}

impl<'a> WaveBus<'a> {
    pub fn new(
        control: &'a Control,
        origin: Origin,
        suspects: &'a [Suspect],
        on_mistake: &'a dyn Fn(&Mistake, u32),
    ) -> Self {
        Self {
            control,
            origin,
            suspects,
            context: &control.context,
            held: Vec::new(),
            samples: Samples::default(),
            on_mistake,
            fault: None,
        }
    }

    pub fn into_samples(self) -> Samples {
        self.samples
    }

    /// What a host fault at this address means.
    pub fn explain(&self, host: usize) -> Halt {
        match self
            .held
            .iter()
            .find(|mapping| mapping.host_range().contains(&host))
        {
            Some(mapping) => Halt::Fault(mapping.fault_at(host)),
            None => Halt::Broken(
                Rule::Unsupported,
                format!("the shader core crashed at host address {host:#x}"),
            ),
        }
    }

    /// Where `held` has the mapping for this access. The page table is shared among threads, so it
    /// is asked last.
    fn hold(&mut self, address: u64, purpose: Use) -> Result<usize, PageFault> {
        let mut recent = self.held.iter().enumerate().rev().take(RECENT_MAPPINGS);
        let serves = |held: &Mapping| {
            (held.start..held.end()).contains(&address) && held.refusal(purpose).is_none()
        };
        if let Some((index, _)) = recent.find(|(_, held)| serves(held)) {
            return Ok(index);
        }
        self.held
            .push(self.context.space.translate(address, purpose)?);
        Ok(self.held.len() - 1)
    }

    /// Cuts a span short of every suspect byte, so that the core has to ask for that very byte.
    fn avoid_suspects(&self, mapping: &Mapping, address: u64, purpose: Use) -> (u64, u64) {
        let (mut start, mut end) = (mapping.start, mapping.end());
        for suspect in self.suspects.iter().filter(|suspect| suspect.is_live()) {
            if mapping.host_range().contains(&suspect.host()) {
                let at = mapping.start + (suspect.host() - mapping.host) as u64;
                match at.cmp(&address) {
                    std::cmp::Ordering::Less => start = start.max(at + 1),
                    std::cmp::Ordering::Greater => end = end.min(at),
                    std::cmp::Ordering::Equal => {
                        self.context
                            .shared
                            .coherence
                            .touch(suspect, purpose, self.origin)
                    }
                }
            }
        }
        (start, end)
    }
}

// SAFETY: `held` keeps each span's mapping in its table, and so its memory alive, for the turn.
// Pages that a client takes away from a user mapping end the turn through the guard.
unsafe impl Bus for WaveBus<'_> {
    fn translate(&mut self, address: u64, access: Access) -> Result<Span, Fault> {
        let purpose = match access.kind {
            AccessKind::Read => Use::Read,
            AccessKind::Write | AccessKind::Atomic => Use::Write,
            AccessKind::Execute => Use::Execute,
        };
        let index = self.hold(canonical(address), purpose).map_err(|fault| {
            self.fault = Some(fault);
            Fault
        })?;
        let mapping = &*self.held[index];
        let (high_bits, address) = (address - canonical(address), canonical(address));
        let shared = self.context.shared;
        if access.kind == AccessKind::Atomic
            && mapping.caching == Caching::Coherent
            && !self.context.has_atomics(mapping)
        {
            let message = format_args!(
                "an atomic on host memory at {address:#x}, in {}",
                self.origin
            );
            shared.monitor.report(Rule::PcieAtomics, message);
        }
        if purpose == Use::Write && !mapping.written.load(Ordering::Relaxed) {
            mapping.written.store(true, Ordering::SeqCst);
        }

        // Atomics and volatile accesses are how kernels talk to each other, fences or not.
        let plain = access.kind != AccessKind::Atomic && !access.glc;
        let (mut start, mut end) = (mapping.start, mapping.end());
        if shared.coherence.is_on() && (plain || access.kind == AccessKind::Write) {
            (start, end) = self.avoid_suspects(mapping, address, purpose);
            if plain {
                self.samples.note(mapping, address, purpose, self.origin);
            }
        }
        Ok(Span {
            start: high_bits + start,
            len: end - start,
            host: mapping.host_of(start) as *mut u8,
        })
    }

    fn loses_float_atomic(&mut self, address: u64) -> bool {
        let Context { gpu, shared, .. } = self.context;
        if !gpu.chip.loses_float_atomics {
            return false;
        }
        let is_lost = self
            .hold(canonical(address), Use::Write)
            .is_ok_and(|index| {
                let mapping = &self.held[index];
                let is_on_host = !matches!(mapping.place, Place::Vram(_)) && !mapping.may_migrate;
                is_on_host && mapping.caching == Caching::Coherent
            });
        // It is no broken rule, since AMD documents the result and its tests expect it.
        if is_lost && !shared.has_lost_float_atomic.swap(true, Ordering::Relaxed) {
            let message = format_args!(
                "an atomic on floats in coherent host memory at {address:#x} did nothing, as on a \
                 real {}. Use device memory, or safeAtomicAdd",
                gpu.chip.target
            );
            shared.monitor.log(LogLevel::Off, message);
        }
        is_lost
    }

    fn cache_control(&mut self, operation: CacheOp) {
        match operation {
            CacheOp::InvalidateL2 => {
                self.suspects.iter().for_each(|suspect| suspect.clear());
                self.samples.manages_cache = true;
                Costs::of(self.context).system_acquire();
            }
            CacheOp::WriteBackL2 => {
                self.samples.manages_cache = true;
                Costs::of(self.context).system_release();
            }
            _ => {}
        }
    }

    fn clock(&mut self, clock: Clock) -> u64 {
        let gpu = self.context.gpu;
        match clock {
            Clock::Shader => {
                let (now, mhz) = (monotonic_now(), u64::from(gpu.chip.engine_mhz));
                now.as_secs() * 1_000_000 * mhz + u64::from(now.subsec_nanos()) * mhz / 1000
            }
            Clock::RealTime => Context::clock(gpu),
        }
    }

    fn interrupt(&mut self, m0: u32, privileged: bool) {
        let data = m0 & 0xff_ffff;
        self.context.interrupt(if privileged {
            Interrupt::Trap(data)
        } else {
            Interrupt::Message(data)
        });
    }

    fn doorbell_id(&mut self) -> u32 {
        self.control.doorbell_id
    }

    fn gws(&mut self) -> Option<&Gws> {
        self.control.gws.get()
    }

    fn region(&mut self, address: u64) -> Region {
        inspector::region(self.context, address)
    }

    fn mistake(&mut self, mistake: Mistake, count: u32) {
        (self.on_mistake)(&mistake, count);
    }
}

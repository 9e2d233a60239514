//! The driver's own rings: the KIQ, the scheduler's HIQ, and its compute and SDMA rings.
//!
//! Their packets are privileged: they write registers and page tables, and map queues. User queues
//! have none of these, and run on `gpu-sim-engines`.

mod pm4;
mod sdma;
mod space;

use gpu_sim_machine::{LogLevel, Rule};

pub use self::space::Space;
use crate::gpu::Gpu;
use crate::model::SdmaEngine;
use crate::registers::{compute_ring_size, doorbell_offset, ring_size};

/// The most packets that a ring runs in one go, in case an indirect buffer leads back to itself.
const PACKETS_PER_TURN: usize = 1 << 16;

/// Why a ring cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// The hardware would hang, until the driver resets it.
    #[error("nothing suitable is mapped at {0:#x}")]
    Fault(u64),
    /// So it would here. The driver's `hang_hws` sends such a header on purpose.
    #[error("the header {0:#010x} is malformed")]
    Malformed(u32),
    /// The hardware might go on.
    #[error("the device lacks {0}")]
    Unsupported(String),
}

/// Which engine reads a ring.
#[derive(Clone, Copy)]
pub enum RingKind {
    /// A compute micro engine. The number tells its hardware queue in interrupts.
    Pm4 {
        ring_id: u8,
    },
    Sdma(&'static SdmaEngine),
}

/// What follows a packet.
enum Next {
    Packet,
    /// The same packet, which is waiting.
    Retry,
    Call(IndirectBuffer),
}

#[derive(Clone, Copy)]
struct IndirectBuffer {
    space: Space,
    next: u64,
    end: u64,
}

impl IndirectBuffer {
    fn new(space: Space, address: u64, words: u32) -> Self {
        let next = address & 0xffff_ffff_fffc;
        Self { space, next, end: next + 4 * u64::from(words) }
    }
}

/// A ring in the address space of VMID 0.
pub struct KernelRing {
    pub kind: RingKind,
    base: u64,
    size: u64,
    read_pointer_address: u64,
    /// How many bytes have been read and written since it started.
    read: u64,
    written: u64,
    indirect: Option<IndirectBuffer>,
    stopped: bool,
}

impl KernelRing {
    fn new(kind: RingKind, base: u64, size: u64, read_pointer_address: u64) -> Self {
        Self { kind, base, size, read_pointer_address, read: 0, written: 0, indirect: None, stopped: false }
    }

    /// Takes a doorbell's value, which counts words for PM4 and bytes for SDMA.
    pub fn set_write_pointer(&mut self, value: u64) {
        self.written = match self.kind {
            RingKind::Pm4 { .. } => value.wrapping_mul(4),
            RingKind::Sdma(_) => value,
        };
    }

    /// Whether it has packets left that it may run.
    pub fn has_work(&self) -> bool {
        !self.stopped && (self.read < self.written || self.indirect.is_some())
    }

    /// Word `index` of the next packet.
    fn word(&self, gpu: &Gpu, index: u64) -> Result<u32, Stop> {
        match self.indirect {
            Some(buffer) => gpu.load(buffer.space, buffer.next + 4 * index),
            None => gpu.load(Space::Kernel, self.base.wrapping_add((self.read + 4 * index) % self.size)),
        }
    }

    /// Runs the next packet, and returns false if that has to wait.
    fn step(&mut self, gpu: &mut Gpu) -> Result<bool, Stop> {
        let header = self.word(gpu, 0)?;
        let (length, is_padding) = match self.kind {
            RingKind::Pm4 { .. } => (pm4::length(header)?, pm4::is_padding(header)),
            RingKind::Sdma(_) => {
                (sdma::length(header, |index| self.word(gpu, index))?, sdma::is_padding(header))
            }
        };
        let next = if is_padding { Next::Packet } else { self.execute(gpu, length)? };
        if matches!(next, Next::Retry) {
            return Ok(false);
        }

        match &mut self.indirect {
            Some(buffer) => buffer.next += 4 * length,
            None => self.read += 4 * length,
        }
        if let Next::Call(buffer) = next {
            self.indirect = Some(buffer);
        }
        self.indirect.take_if(|buffer| buffer.next >= buffer.end);
        match self.kind {
            RingKind::Pm4 { .. } => {
                gpu.store(Space::Kernel, self.read_pointer_address, (self.read % self.size / 4) as u32)?
            }
            RingKind::Sdma(_) => gpu.store(Space::Kernel, self.read_pointer_address, self.read)?,
        }
        Ok(true)
    }

    fn execute(&self, gpu: &mut Gpu, length: u64) -> Result<Next, Stop> {
        let words = (0..length).map(|index| self.word(gpu, index)).collect::<Result<Vec<_>, _>>()?;
        let space = self.indirect.map_or(Space::Kernel, |buffer| buffer.space);
        gpu.monitor.log(LogLevel::Packets, format_args!("the driver's ring at {:#x}: {words:x?}", self.base));
        match self.kind {
            RingKind::Pm4 { ring_id } => pm4::execute(gpu, ring_id, space, &words),
            RingKind::Sdma(engine) => sdma::execute(gpu, engine, space, &words),
        }
    }
}

impl Gpu {
    /// Starts the kernel interface queue, the only one that the driver activates through registers.
    pub fn start_kiq(&mut self) {
        let mqd = self.registers.pair(self.model.registers.cp_mqd_base_addr_lo);
        if let Err(stop) = self.start_compute_ring(mqd, 0) {
            self.report(&stop);
        }
    }

    fn start_compute_ring(&mut self, mqd: u64, ring_id: u8) -> Result<(), Stop> {
        let layout = &self.model.compute_mqd;
        let ring = KernelRing::new(
            RingKind::Pm4 { ring_id },
            self.mqd_pair(mqd, layout.cp_hqd_pq_base_lo)? << 8,
            compute_ring_size(self.mqd_word(mqd, layout.cp_hqd_pq_control)?),
            self.mqd_pair(mqd, layout.cp_hqd_pq_rptr_report_addr_lo)?,
        );
        self.rings.insert(doorbell_offset(self.mqd_word(mqd, layout.cp_hqd_pq_doorbell_control)?), ring);
        Ok(())
    }

    /// Starts the ring that the registers of `engine` describe.
    pub fn start_sdma_ring(&mut self, engine: &'static SdmaEngine) {
        let map = &self.model.registers;
        let base = engine.base;
        let ring = KernelRing::new(
            RingKind::Sdma(engine),
            self.registers.pair(base + map.sdma_gfx_rb_base_lo) << 8,
            ring_size(self.registers.get(base + map.sdma_gfx_rb_cntl)),
            self.registers.halves(base + map.sdma_gfx_rb_rptr_addr_lo, base + map.sdma_gfx_rb_rptr_addr_hi),
        );
        self.rings.insert(doorbell_offset(self.registers.get(base + map.sdma_gfx_doorbell_offset)), ring);
    }

    /// Runs the ring with this doorbell until it is empty or has to wait.
    pub fn run_ring(&mut self, doorbell: u32) {
        // It leaves the table meanwhile, since its packets may add and remove other rings.
        let Some(mut ring) = self.rings.remove(&doorbell) else { return };
        for _ in 0..PACKETS_PER_TURN {
            if !ring.has_work() {
                break;
            }
            match ring.step(self) {
                Ok(true) => {}
                Ok(false) => break,
                Err(stop) => {
                    self.report(&stop);
                    ring.stopped = true;
                }
            }
        }
        self.rings.entry(doorbell).or_insert(ring);
    }

    fn report(&self, stop: &Stop) {
        let message = format_args!("a ring of the driver on GPU {} has stopped: {stop}", self.facts.index);
        match stop {
            Stop::Fault(_) => self.monitor.report(Rule::Packet, message),
            Stop::Malformed(_) => self.monitor.log(LogLevel::Faults, message),
            Stop::Unsupported(_) => self.monitor.report(Rule::Unsupported, message),
        }
    }
}

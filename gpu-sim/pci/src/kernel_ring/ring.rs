//! One of the driver's rings, and how far it has been read.

use gpu_sim_engines::pm4_packet;
use gpu_sim_machine::LogLevel;

use super::next::{IndirectBuffer, Next, RingChange};
use super::{pm4, sdma};
use crate::blocks::Blocks;
use crate::hub::{Hub, Space};
use crate::model::SdmaEngine;
use crate::stop::Stop;
use crate::submissions::Completion;

/// Which engine reads a ring.
#[derive(Clone, Copy)]
pub enum RingKind {
    /// A graphics or compute micro engine. The number tells its hardware queue in interrupts.
    Pm4 {
        ring_id: u8,
    },
    Sdma(&'static SdmaEngine),
}

/// What a step came to.
pub enum Progress {
    Waiting,
    Advanced,
    /// It has advanced, and another ring is to be changed before it goes on.
    Requested(RingChange),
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
    /// The graphics driver's buffer that it has called last.
    user_buffer: Option<Completion>,
    stopped: bool,
}

impl KernelRing {
    pub fn new(kind: RingKind, base: u64, size: u64, read_pointer_address: u64) -> Self {
        Self {
            kind,
            base,
            size,
            read_pointer_address,
            read: 0,
            written: 0,
            indirect: None,
            user_buffer: None,
            stopped: false,
        }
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

    /// Makes it stand still for good.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    /// Word `index` of the next packet.
    fn word(&self, hub: Hub, index: u64) -> Result<u32, Stop> {
        match self.indirect {
            Some(buffer) => hub.load(buffer.space, buffer.next + 4 * index),
            None => hub.load(
                Space::Kernel,
                self.base.wrapping_add((self.read + 4 * index) % self.size),
            ),
        }
    }

    /// Runs the next packet, unless it has to wait.
    pub fn step(&mut self, blocks: &mut Blocks) -> Result<Progress, Stop> {
        if self
            .user_buffer
            .as_ref()
            .is_some_and(|completion| !completion.is_done())
        {
            return Ok(Progress::Waiting);
        }
        let header = self.word(blocks.hub(), 0)?;
        let (length, is_padding) = match self.kind {
            RingKind::Pm4 { .. } => (pm4::length(header)?, pm4_packet::is_padding(header)),
            RingKind::Sdma(_) => (
                sdma::length(header, |index| self.word(blocks.hub(), index))?,
                sdma::is_padding(header),
            ),
        };
        let next = if is_padding {
            Next::Packet
        } else {
            self.execute(blocks, length)?
        };
        if matches!(next, Next::Retry) {
            return Ok(Progress::Waiting);
        }

        self.advance(length);
        let mut progress = Progress::Advanced;
        match next {
            Next::Packet | Next::Retry => {}
            Next::Skip(words) => self.advance(words.into()),
            Next::Call(buffer) => self.indirect = Some(buffer),
            Next::Await(completion) => self.user_buffer = Some(completion),
            Next::Change(change) => progress = Progress::Requested(change),
        }
        self.indirect.take_if(|buffer| buffer.next >= buffer.end);
        self.publish_read_pointer(blocks.hub())?;
        Ok(progress)
    }

    fn advance(&mut self, words: u64) {
        match &mut self.indirect {
            Some(buffer) => buffer.next += 4 * words,
            None => self.read += 4 * words,
        }
    }

    fn publish_read_pointer(&self, hub: Hub) -> Result<(), Stop> {
        let address = self.read_pointer_address;
        match self.kind {
            RingKind::Pm4 { .. } => {
                hub.store(Space::Kernel, address, (self.read % self.size / 4) as u32)
            }
            RingKind::Sdma(_) => hub.store(Space::Kernel, address, self.read),
        }
    }

    fn execute(&self, blocks: &mut Blocks, length: u64) -> Result<Next, Stop> {
        let words = (0..length)
            .map(|index| self.word(blocks.hub(), index))
            .collect::<Result<Vec<_>, _>>()?;
        let space = self.indirect.map_or(Space::Kernel, |buffer| buffer.space);
        let base = self.base;
        blocks.monitor.log(
            LogLevel::Packets,
            format_args!("the driver's ring at {base:#x}: {words:x?}"),
        );
        match self.kind {
            RingKind::Pm4 { ring_id } => pm4::execute(blocks, ring_id, &words),
            RingKind::Sdma(engine) => sdma::execute(blocks, engine, space, &words),
        }
    }
}

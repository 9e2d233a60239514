//! An SDMA queue: versions 4 (gfx9) to 7 (gfx12).

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpu_sim_hub::Counter;
use gpu_sim_machine::{Injection, LogLevel, Rule};

use crate::costs::Costs;
use crate::halt::{Halt, Origin};
use crate::memory::Use;
use crate::queue::{Queue, poll_satisfied, wide};
use crate::scheduler::Scheduler;
use crate::{Context, Control, Interrupt, Mapping, Place, QueueMemory};

const NOP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL_REGMEM: u8 = 8;
const ATOMIC: u8 = 10;
const CONSTANT_FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const GCR: u8 = 17;

const COPY_LINEAR: u8 = 0;
const COPY_RECTANGLE: u8 = 4;
const TIMESTAMP_GET_GLOBAL: u8 = 2;
const ATOMIC_ADD_64: u32 = 47;
/// The `POLL_REGMEM` that firmware takes as an HDP flush.
const HDP_FLUSH: [u32; 6] = [8, 0, 0x8000_0000, 0, 0, 0];
const LONGEST_PACKET: usize = 13;

/// An SDMA queue.
pub struct SdmaQueue {
    control: Arc<Control>,
    memory: QueueMemory,
    /// The byte position of the next packet, and the doorbell's value.
    next: u64,
    rung: u64,
    /// How many bytes of the packet at `next` have been moved, once it has started.
    moved: Option<u64>,
    /// The engine that it runs on, if the driver has said.
    engine: Option<u32>,
    /// The address that the packet before polled, if it did.
    last_polled: Option<u64>,
}

impl SdmaQueue {
    /// An empty queue.
    pub fn new(control: Arc<Control>, memory: QueueMemory) -> Self {
        memory.doorbell.store(0, Ordering::Release);
        Self {
            control,
            memory,
            next: 0,
            rung: 0,
            moved: None,
            engine: None,
            last_polled: None,
        }
    }

    /// The same, on this engine.
    pub fn on_engine(self, engine: u32) -> Self {
        Self {
            engine: Some(engine),
            ..self
        }
    }

    fn has_errata(&self) -> bool {
        self.context()
            .shared
            .monitor
            .options
            .injects(Injection::SdmaErrata)
    }

    fn check_engine(&self, from: u64, to: u64) -> Result<(), Halt> {
        let context = self.context();
        if !self.has_errata() || !context.gpu.chip.sdma0_only_uploads || self.engine != Some(0) {
            return Ok(());
        }
        let is_vram = |address| {
            context
                .space
                .find(address)
                .is_some_and(|mapping| matches!(mapping.place, Place::Vram(_)))
        };
        if is_vram(from) || !is_vram(to) {
            let message =
                format!("SDMA engine 0 is safe only for uploads, and copies {from:#x} to {to:#x}");
            return Err(Halt::Broken(Rule::Packet, message));
        }
        Ok(())
    }

    fn context(&self) -> &Context {
        &self.control.context
    }

    /// Later versions reach memory through the GPU's L2, and version 4 goes around it.
    fn shares_l2(&self) -> bool {
        !self.context().gpu.chip.is_gfx9()
    }

    fn observer(&self) -> impl Fn(Use, &Mapping, u64, u64) {
        let (shared, origin, shares_l2) = (self.context().shared, self.origin(), self.shares_l2());
        move |purpose, mapping, address, len| {
            if purpose == Use::Write {
                shared.monitor.host.add(Counter::SdmaBytes, len);
            }
            shared
                .coherence
                .transfer(origin, shares_l2, purpose, mapping, address, len);
        }
    }

    fn read_doorbell(&mut self) -> Result<(), Halt> {
        let value = self.memory.doorbell.load(Ordering::Acquire);
        if value != self.rung {
            self.context().shared.monitor.count(Counter::Doorbells);
            self.memory
                .check_doorbell(value, value, self.next, self.memory.ring_size)?;
            if value < self.rung || !value.is_multiple_of(4) {
                let message = format!(
                    "doorbell value {value} is not a count of bytes that follows {}",
                    self.rung
                );
                return Err(Halt::Broken(Rule::Doorbell, message));
            }
            self.rung = value;
        }
        Ok(())
    }

    /// The length in words of the packet with this header.
    fn length(&self, header: u32) -> Result<u64, Halt> {
        Ok(match (header as u8, (header >> 8) as u8) {
            (NOP, _) => 1 + u64::from(header >> 16 & 0x3fff),
            (TRAP, 0) => 2,
            (TIMESTAMP, TIMESTAMP_GET_GLOBAL) => 3,
            (FENCE, 0) => 4,
            (CONSTANT_FILL, 0) => 5,
            (GCR, 0 | 1) if self.shares_l2() => 5,
            (POLL_REGMEM, 0) => 6,
            (COPY, COPY_LINEAR) => 7,
            (ATOMIC, 0) => 8,
            (COPY, COPY_RECTANGLE) => LONGEST_PACKET as u64,
            _ => {
                return Err(Halt::Broken(
                    Rule::Packet,
                    format!("the SDMA header {header:#010x} is unknown"),
                ));
            }
        })
    }

    /// The byte count in `word`, which is stored less one.
    fn count(&self, word: u32) -> Result<u64, Halt> {
        let bits = self.context().gpu.chip.sdma_count_bits;
        if word >> bits != 0 {
            return Err(Halt::Broken(
                Rule::Packet,
                format!("the count {word:#x} does not fit in {bits} bits"),
            ));
        }
        Ok(u64::from(word) + 1)
    }

    fn aligned(address: u64, alignment: u64) -> Result<u64, Halt> {
        if !address.is_multiple_of(alignment) {
            return Err(Halt::Broken(
                Rule::Packet,
                format!("{address:#x} is not aligned to {alignment} bytes"),
            ));
        }
        Ok(address)
    }

    fn count_signal(&self, words: &[u32]) {
        let bytes = match words[0] as u8 {
            POLL_REGMEM if words != HDP_FLUSH => 4,
            FENCE => 4,
            ATOMIC => 8,
            _ => return,
        };
        Costs::of(self.context()).signal(wide(&words[1..]), bytes);
    }

    /// Does some of a packet. Returns how many bytes it has moved by now, and whether it is done.
    fn execute(&self, words: &[u32], moved: u64) -> Result<(u64, bool), Halt> {
        let (context, header) = (self.context(), words[0]);
        let coherence = &context.shared.coherence;
        let advance = |total: u64, step: u64| (moved + step, moved + step == total);
        match (header as u8, (header >> 8) as u8) {
            (COPY, COPY_LINEAR) => {
                let (total, from, to) =
                    (self.count(words[1])?, wide(&words[3..]), wide(&words[5..]));
                self.check_engine(from, to)?;
                return Ok(advance(
                    total,
                    context.copy(from + moved, to + moved, total - moved, self.observer())?,
                ));
            }
            (COPY, _) => {
                let (total, step) = self.copy_rectangle(words, moved)?;
                return Ok(advance(total, step));
            }
            (CONSTANT_FILL, _) => {
                let (to, total) = (wide(&words[1..]), self.count(words[4])?);
                let (to, word, total) = match header >> 30 {
                    0 => (to, (words[3] & 0xff) * 0x0101_0101, total),
                    2 => (Self::aligned(to, 4)?, words[3], total.next_multiple_of(4)),
                    size => {
                        return Err(Halt::Broken(
                            Rule::Packet,
                            format!("there is no fill size {size}"),
                        ));
                    }
                };
                return Ok(advance(
                    total,
                    context.fill(word, to + moved, total - moved, self.observer())?,
                ));
            }
            (POLL_REGMEM, _) if words == HDP_FLUSH => {
                context.shared.windows.flush_hdp(context.gpu.index)
            }
            (POLL_REGMEM, _) if header >> 31 == 0 => {
                return Err(Halt::Broken(
                    Rule::Packet,
                    "a user queue cannot poll a register".into(),
                ));
            }
            (POLL_REGMEM, _) => {
                let address = Self::aligned(wide(&words[1..]), 4)?;
                if self.has_errata()
                    && context.gpu.chip.sdma_polls_early
                    && self.last_polled != Some(address)
                {
                    return Ok((0, true));
                }
                let value: u32 = self.control.polled(address, Use::Read)?.load(address)?;
                return Ok((
                    0,
                    poll_satisfied(header >> 28 & 7, value & words[4], words[3]),
                ));
            }
            (FENCE, _) => {
                coherence.announce(self.origin());
                context.store(Self::aligned(wide(&words[1..]), 4)?, words[3])?;
            }
            (ATOMIC, _) => {
                coherence.announce(self.origin());
                self.atomic(
                    header >> 25,
                    Self::aligned(wide(&words[1..]), 8)?,
                    wide(&words[3..]),
                )?;
            }
            (TRAP, _) => context.interrupt(Interrupt::SdmaTrap(words[1] & 0xfff_ffff)),
            (TIMESTAMP, _) => context.space.store(
                Self::aligned(wide(&words[1..]), 8)?,
                Context::clock(context.gpu),
            )?,
            (GCR, _) => {
                const GL2_INVALIDATE: u32 = 1 << 30;
                const GL2_WRITE_BACK: u32 = 1 << 31;
                if words[2] & GL2_WRITE_BACK != 0 {
                    coherence.release(context.gpu.index);
                    Costs::of(context).system_release();
                }
                if words[2] & GL2_INVALIDATE != 0 {
                    coherence.acquire(context.gpu.index);
                    Costs::of(context).system_acquire();
                }
            }
            _ => {}
        }
        Ok((0, true))
    }

    fn atomic(&self, operation: u32, address: u64, operand: u64) -> Result<(), Halt> {
        let mapping = self.control.polled(address, Use::Write)?;
        if operation != ATOMIC_ADD_64 {
            return Err(Halt::Broken(
                Rule::Unsupported,
                format!("the simulator lacks SDMA atomic {operation}"),
            ));
        }
        if !self.context().has_atomics(&mapping) {
            return Err(Halt::Broken(
                Rule::PcieAtomics,
                format!("an atomic on host memory at {address:#x}"),
            ));
        }
        mapping.touch(address, |word| {
            // SAFETY: the word is aligned and inside the mapping.
            unsafe { AtomicU64::from_ptr(word) }.fetch_add(operand, Ordering::AcqRel)
        })?;
        Ok(())
    }

    /// Copies some of one row of a box. Returns the box's size in bytes, and how many it copied.
    fn copy_rectangle(&self, words: &[u32], moved: u64) -> Result<(u64, u64), Halt> {
        let field = |word: u32, shift: u32, bits: u32| u64::from(word) >> shift & ((1 << bits) - 1);
        let element = words[0] >> 29;
        // The widths of x and y, of z, of a pitch and of a slice's pitch.
        let (xy, depth, pitch_bits, slice_bits) = if self.context().gpu.chip.generation() >= 12 {
            (16, 14, 16, 32)
        } else {
            (14, 11, 19, 28)
        };
        let row = (field(words[11], 0, xy) + 1) << element;
        let (rows, slices) = (field(words[11], 16, xy) + 1, field(words[12], 0, depth) + 1);
        let (x, y, z) = (moved % row, moved / row % rows, moved / row / rows);
        let place = |side: &[u32]| {
            let (pitch, slice_pitch) = (
                field(side[3], 32 - pitch_bits, pitch_bits) + 1,
                field(side[4], 0, slice_bits) + 1,
            );
            let index = field(side[2], 0, xy)
                + (field(side[2], 16, xy) + y) * pitch
                + (field(side[3], 0, depth) + z) * slice_pitch;
            Self::aligned(wide(side), 4).map(|base| base.wrapping_add((index << element) + x))
        };
        let step = self.context().copy(
            place(&words[1..])?,
            place(&words[6..])?,
            row - x,
            self.observer(),
        )?;
        Ok((row * rows * slices, step))
    }
}

impl Queue for SdmaQueue {
    fn step(&mut self, _: &Scheduler) -> Result<bool, Halt> {
        self.read_doorbell()?;
        if self.next == self.rung {
            return Ok(false);
        }
        let offset = self.next % self.memory.ring_size;
        let address = self.memory.ring.start + offset;
        let header: u32 = self.memory.ring.load(address)?;
        let size = 4 * self.length(header)?;
        if offset + size > self.memory.ring_size {
            return Err(Halt::Broken(
                Rule::Packet,
                format!("the packet at {address:#x} straddles the ring's end"),
            ));
        }
        if self.next + size > self.rung {
            return Err(Halt::Broken(
                Rule::Doorbell,
                format!(
                    "doorbell value {} ends inside the packet at {address:#x}",
                    self.rung
                ),
            ));
        }
        if header as u8 != NOP {
            let mut words = [0; LONGEST_PACKET];
            let words = &mut words[..size as usize / 4];
            self.context()
                .space
                .read_bytes(address, bytemuck::cast_slice_mut(words), Use::Read)?;
            if self.moved.is_none() {
                self.control.count_packet(Counter::SdmaPackets)?;
                self.context().shared.monitor.log(
                    LogLevel::Packets,
                    format_args!("{}: {words:x?}", self.origin()),
                );
                self.count_signal(words);
                self.context().notice_hdp_flush();
            }
            let (moved, done) = self.execute(words, self.moved.unwrap_or(0))?;
            if !done {
                return Ok(self.moved.replace(moved) != Some(moved));
            }
            self.last_polled = (header as u8 == POLL_REGMEM).then(|| wide(&words[1..]));
        }
        (self.next, self.moved) = (self.next + size, None);
        self.memory.publish_read(self.next)?;
        Ok(true)
    }

    fn origin(&self) -> Origin {
        self.control.origin("the SDMA packet at byte", self.next)
    }
}

//! The packet processor of an AQL queue.

mod dispatch;
mod scratch;
mod signal;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpu_sim_abi::hsa::{self, BarrierPacket, BarrierValuePacket, condition, header, packet, scope};
use gpu_sim_abi::kfd::exception;
use gpu_sim_hub::Counter;
use gpu_sim_machine::{LogLevel, Rule};

use self::dispatch::Running;
use self::scratch::ScratchState;
use crate::costs::{Costs, SIGNAL_BYTES};
use crate::halt::{Halt, Origin};
use crate::pm4::{self, Pm4};
use crate::queue::{Queue, wide};
use crate::scheduler::Scheduler;
use crate::{Context, Control, Interrupt, QueueMemory};

const PACKET_SIZE: u64 = 64;
/// The vendor packet that wraps a PM4 indirect buffer.
const FORMAT_PM4: u8 = 1;
/// Producers ring in any order, so polling can miss the highest value. After this long, whatever
/// had been reserved at the last ring is taken as rung.
const OVERWRITTEN_DOORBELL: Duration = Duration::from_millis(2);

type Packet = [u32; 16];

/// An AQL queue.
pub struct AqlQueue {
    control: Arc<Control>,
    memory: QueueMemory,
    doorbell: u64,
    /// The index of the next packet, and of the first that has not been rung.
    next: u64,
    rung: u64,
    /// The write index at the last ring, if that was further on, and when that was.
    reserved: Option<(u64, Instant)>,
    /// What the packet at `next` is waiting for, once it has started.
    waiting: Option<Waiting>,
    running: VecDeque<Running>,
    scratch: ScratchState,
    /// Firmware's own copy of the descriptor, on a GPU where it keeps one.
    scratch_copy: Option<hsa::Queue>,
}

enum Waiting {
    /// The signals that have not been seen at 0 yet. One is enough if the flag is set.
    Signals([u64; 5], bool),
    Value(BarrierValuePacket),
    Commands(Box<Pm4>),
    /// A dispatch that could not be launched yet.
    Launch,
}

/// A fault in a packet that firmware notices: its code in `queue_inactive_signal` and for KFD.
#[derive(Clone, Copy)]
struct BadPacket(i64, u32);

impl AqlQueue {
    /// An empty queue.
    pub fn new(control: Arc<Control>, memory: QueueMemory) -> Self {
        // The value is the last packet's index, so this stands for none.
        memory.doorbell.store(u64::MAX, Ordering::Release);
        Self {
            control,
            memory,
            doorbell: u64::MAX,
            next: 0,
            rung: 0,
            reserved: None,
            waiting: None,
            running: VecDeque::new(),
            scratch: ScratchState::Ready,
            scratch_copy: None,
        }
    }

    fn context(&self) -> &Context {
        &self.control.context
    }

    fn slots(&self) -> u64 {
        self.memory.ring_size / PACKET_SIZE
    }

    fn packet_address(&self) -> u64 {
        self.memory.ring.start + self.next % self.slots() * PACKET_SIZE
    }

    /// The address of the `amd_queue_t`, which firmware finds from the read index inside it.
    fn descriptor_address(&self) -> u64 {
        self.memory
            .read_pointer
            .start
            .wrapping_sub(std::mem::offset_of!(hsa::Queue, read_dispatch_id) as u64)
    }

    fn descriptor(&self) -> Result<hsa::Queue, Halt> {
        Ok(self.context().space.read(self.descriptor_address())?)
    }

    fn read_doorbell(&mut self) -> Result<(), Halt> {
        let value = self.memory.doorbell.load(Ordering::Acquire);
        if value != self.doorbell {
            self.doorbell = value;
            self.context().shared.monitor.count(Counter::Doorbells);
            let end = value.wrapping_add(1);
            let written = self
                .memory
                .check_doorbell(value, end, self.next, self.slots())?;
            self.rung = self.rung.max(end);
            self.reserved = (written > self.rung).then(|| (written, Instant::now()));
        } else if let Some((written, _)) = self
            .reserved
            .take_if(|(_, since)| since.elapsed() > OVERWRITTEN_DOORBELL)
            && self.descriptor()?.kind != hsa::queue_type::SINGLE
        {
            self.rung = written;
        }
        Ok(())
    }

    /// Starts or continues the packet at `next`, and returns whether that got anywhere.
    fn process(&mut self, scheduler: &Scheduler) -> Result<bool, Halt> {
        let address = self.packet_address();
        let header: u16 = self.memory.ring.load(address)?;
        let fenced_off = header >> header::BARRIER & 1 != 0 && !self.running.is_empty();
        if header as u8 == packet::INVALID || fenced_off {
            return Ok(false);
        }
        let words: Packet = self.memory.ring.load(address)?;
        let started = self.waiting.is_none();
        let mut waiting = match self.waiting.take() {
            Some(waiting) => waiting,
            None => self.start(&words)?,
        };
        let done = match &mut waiting {
            Waiting::Launch => self.dispatch(scheduler, bytemuck::cast(words))?,
            Waiting::Signals(signals, any) => self.signals_are_zero(signals, *any)?,
            Waiting::Value(packet) => self.value_matches(packet)?,
            Waiting::Commands(commands) => commands.run(scheduler, self.origin())?,
        };
        if !done {
            self.waiting = Some(waiting);
            return Ok(started);
        }
        let origin = self.origin();
        self.memory
            .ring
            .store(address, u16::from(packet::INVALID))?;
        self.next += 1;
        self.memory.publish_read(self.next)?;
        if !matches!(waiting, Waiting::Launch) {
            self.acquire(header);
            self.complete(origin, header, wide(&words[14..]), None)?;
        }
        Ok(true)
    }

    fn start(&self, words: &Packet) -> Result<Waiting, Halt> {
        self.control.count_packet(Counter::Packets)?;
        let (kind, format) = (words[0] as u8, (words[0] >> 16) as u8);
        self.context().shared.monitor.log(
            LogLevel::Packets,
            format_args!(
                "{}: {}, barrier {}, acquire {}, release {}, signal {:#x}",
                self.origin(),
                std::fmt::from_fn(|f| f.write_str(packet::name(kind).unwrap_or("unknown"))),
                words[0] >> header::BARRIER & 1,
                words[0] >> header::SCACQUIRE_FENCE_SCOPE & 3,
                words[0] >> header::SCRELEASE_FENCE_SCOPE & 3,
                wide(&words[14..]),
            ),
        );
        let costs = Costs::of(self.context());
        costs.fences(words[0] as u16);
        let chip = self.context().gpu.chip;
        match (kind, format) {
            (packet::KERNEL_DISPATCH, _) => Ok(Waiting::Launch),
            (packet::BARRIER_AND | packet::BARRIER_OR, _) => {
                let packet: BarrierPacket = bytemuck::cast(*words);
                for signal in packet.dep_signal {
                    costs.signal(signal, SIGNAL_BYTES);
                }
                Ok(Waiting::Signals(
                    packet.dep_signal,
                    kind == packet::BARRIER_OR,
                ))
            }
            (packet::VENDOR_SPECIFIC, hsa::vendor::BARRIER_VALUE) if chip.barrier_value => {
                let packet: BarrierValuePacket = bytemuck::cast(*words);
                costs.signal(packet.signal, SIGNAL_BYTES);
                Ok(Waiting::Value(packet))
            }
            (packet::VENDOR_SPECIFIC, FORMAT_PM4) => {
                const VALID: u32 = 1 << 23;
                const REMAINING_WORDS: u32 = 10;
                if words[1] & !2 != pm4::INDIRECT_BUFFER_HEADER
                    || words[4] & VALID == 0
                    || words[5] != REMAINING_WORDS
                {
                    return Err(Halt::Broken(
                        Rule::Packet,
                        format!(
                            "a PM4 packet holds {:x?}, not an INDIRECT_BUFFER",
                            &words[1..6]
                        ),
                    ));
                }
                let mut commands = Box::new(Pm4::new(self.control.clone()));
                commands.call(wide(&words[2..]), words[4] & 0xf_ffff)?;
                Ok(Waiting::Commands(commands))
            }
            (packet::VENDOR_SPECIFIC, _) => {
                let message = format!("{} has no vendor packet of format {format}", chip.target);
                Err(self.reject(BadPacket(256, exception::VENDOR_UNSUPPORTED), &message))
            }
            _ => Err(self.reject(
                BadPacket(32, exception::UNSUPPORTED),
                &format!("there is no packet of type {kind}"),
            )),
        }
    }

    fn signals_are_zero(&self, signals: &mut [u64; 5], any: bool) -> Result<bool, Halt> {
        for signal in signals.iter_mut().filter(|signal| **signal != 0) {
            if signal::load(&self.control, *signal)? == 0 {
                if any {
                    return Ok(true);
                }
                *signal = 0;
            }
        }
        Ok(*signals == [0; 5])
    }

    fn value_matches(&self, packet: &BarrierValuePacket) -> Result<bool, Halt> {
        if packet.signal == 0 {
            return Ok(true);
        }
        let value = signal::load(&self.control, packet.signal)? & packet.mask;
        match packet.cond {
            condition::EQ => Ok(value == packet.value),
            condition::NE => Ok(value != packet.value),
            condition::LT => Ok(value < packet.value),
            condition::GTE => Ok(value >= packet.value),
            other => Err(Halt::Broken(
                Rule::Packet,
                format!("there is no barrier condition {other}"),
            )),
        }
    }

    fn acquire(&self, header: u16) {
        if header >> header::SCACQUIRE_FENCE_SCOPE & 3 == scope::SYSTEM {
            let (shared, gpu) = (self.context().shared, self.context().gpu.index);
            shared.coherence.acquire(gpu);
            // AMD's runtime follows its writes through the BAR with nothing else.
            shared.windows.flush_hdp(gpu);
        }
    }

    /// The end of a packet: its release fence, and then its signal.
    fn complete(
        &self,
        origin: Origin,
        header: u16,
        signal: u64,
        start_time: Option<u64>,
    ) -> Result<(), Halt> {
        let context = self.context();
        if header >> header::SCRELEASE_FENCE_SCOPE & 3 == scope::SYSTEM {
            context.shared.coherence.release(origin.gpu);
        }
        if signal == 0 {
            return Ok(());
        }
        Costs::of(context).signal(signal, SIGNAL_BYTES);
        context.shared.coherence.announce(origin);
        // Reading the whole descriptor would take the write index's cache line from the client.
        let offset = std::mem::offset_of!(hsa::Queue, queue_properties) as u64;
        let properties: u32 = context.space.read(self.descriptor_address() + offset)?;
        let timed = properties & hsa::queue_property::ENABLE_PROFILING != 0;
        let times = timed
            .then(|| Context::clock(context.gpu))
            .map(|now| [start_time.unwrap_or(now), now + 1]);
        signal::complete(&self.control, signal, times)
    }

    /// Stops at a packet that firmware refuses, and tells the host in both of firmware's ways.
    fn reject(&self, BadPacket(code, exception): BadPacket, message: &str) -> Halt {
        let context = self.context();
        let address = self.packet_address();
        context.shared.monitor.report(
            Rule::Packet,
            format_args!("{message}, in {} at {address:#x}", self.origin()),
        );
        let told = self
            .descriptor()
            .and_then(|queue| match queue.queue_inactive_signal {
                0 => Ok(()),
                inactive => signal::raise(&self.control, inactive, code),
            });
        context.interrupt(Interrupt::BadPacket(self.control.doorbell_id, exception));
        told.err().unwrap_or(Halt::Reported)
    }
}

impl Queue for AqlQueue {
    fn step(&mut self, scheduler: &Scheduler) -> Result<bool, Halt> {
        if self.retire()? {
            return Ok(true);
        }
        // A real doorbell costs its writer the same whatever the GPU does. Here each look takes its
        // cache line away, so an unchecked queue looks only when it has nothing else to do.
        if self.context().shared.monitor.options.no_checks
            && self.next < self.rung
            && self.process(scheduler)?
        {
            return Ok(true);
        }
        self.read_doorbell()?;
        Ok(self.next < self.rung && self.process(scheduler)?)
    }

    fn origin(&self) -> Origin {
        self.control.origin("AQL packet", self.next)
    }
}

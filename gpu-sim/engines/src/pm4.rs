//! PM4 indirect buffers: what AQL's vendor packet and a graphics driver's transfers need of them.

use std::collections::HashMap;
use std::sync::Arc;

use gpu_sim_isa::Dispatch;
use gpu_sim_machine::{LogLevel, Rule};

use crate::costs::Costs;
use crate::halt::{Halt, Origin};
use crate::inspector::KernelObject;
use crate::launch::{Fate, Launch};
use crate::memory::{Use, canonical};
use crate::pm4_packet::{
    self, ACQUIRE_MEM, COPY_DATA, DISPATCH_DIRECT, DISPATCH_DIRECT_INTERLEAVED, DMA_DATA, IB_SIZE,
    INDIRECT_BUFFER, NOP, PRED_EXEC, RELEASE_MEM, SET_SH_REG, SET_SH_REG_INDEX, SET_SH_REG_PAIRS,
    SET_SH_REG_PAIRS_PACKED, SET_SH_REG_PAIRS_PACKED_N, WAIT_REG_MEM, WRITE_DATA,
};
use crate::queue::{poll_satisfied, wide};
use crate::scheduler::Scheduler;
use crate::{Context, Control, Interrupt};

/// The header of a four-word `INDIRECT_BUFFER`.
pub(crate) const INDIRECT_BUFFER_HEADER: u32 = 0xc002_3f00;
const MAX_DEPTH: usize = 2;
const PACKETS_PER_TURN: usize = 4096;

/// Compute registers, in words from the first shader register.
const COMPUTE_NUM_THREAD_X: u32 = 0x207;
const COMPUTE_PGM_LO: u32 = 0x20c;
const COMPUTE_PGM_RSRC1: u32 = 0x212;
const COMPUTE_PGM_RSRC2: u32 = 0x213;
const COMPUTE_USER_DATA_0: u32 = 0x240;

/// An interpreter, with the indirect buffers that it is inside.
pub(crate) struct Pm4 {
    control: Arc<Control>,
    /// The address of the next packet and of the end, for each level.
    stack: Vec<(u64, u64)>,
    registers: HashMap<u32, u32>,
    launch: Option<Arc<Launch>>,
    hung: bool,
}

impl Pm4 {
    pub fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            stack: Vec::new(),
            registers: HashMap::new(),
            launch: None,
            hung: false,
        }
    }

    fn context(&self) -> &Context {
        &self.control.context
    }

    /// Enters the indirect buffer of `words` words at `address`.
    pub fn call(&mut self, address: u64, words: u32) -> Result<(), Halt> {
        if self.stack.len() == MAX_DEPTH {
            return Err(Halt::Broken(
                Rule::Packet,
                format!("the indirect buffer at {address:#x} is nested too deeply"),
            ));
        }
        let start = address & 0xffff_ffff_fffc;
        self.stack.push((start, start + 4 * u64::from(words)));
        Ok(())
    }

    /// Runs until it has to wait, and returns whether it has reached the end.
    pub fn run(&mut self, scheduler: &Scheduler, origin: Origin) -> Result<bool, Halt> {
        for _ in 0..PACKETS_PER_TURN {
            self.launch.take_if(|launch| launch.is_finished());
            if self.hung || self.launch.is_some() {
                break;
            }
            let Some(&(address, end)) = self.stack.last() else {
                return Ok(true);
            };
            if address >= end {
                self.stack.pop();
                continue;
            }
            let packet = self.fetch(address, end)?;
            let level = self.stack.len() - 1;
            self.stack[level].0 += 4 * packet.len() as u64;
            if packet.len() > 1 && !self.execute(scheduler, origin, address, &packet)? {
                self.stack[level].0 = address;
                break;
            }
        }
        Ok(false)
    }

    fn fetch(&self, address: u64, end: u64) -> Result<Vec<u32>, Halt> {
        let read = |words: &mut [u32]| {
            self.context()
                .space
                .read_bytes(address, bytemuck::cast_slice_mut(words), Use::Execute)
        };
        let mut packet = vec![0];
        read(&mut packet)?;
        let header = packet[0];
        let Some(length) = pm4_packet::length(header).filter(|length| address + 4 * length <= end)
        else {
            return Err(Halt::Broken(
                Rule::Packet,
                format!("the PM4 header {header:#010x} at {address:#x} is malformed"),
            ));
        };
        packet.resize(length as usize, 0);
        read(&mut packet)?;
        Ok(packet)
    }

    /// Executes a packet, or returns false if it must be tried again.
    fn execute(
        &mut self,
        scheduler: &Scheduler,
        origin: Origin,
        address: u64,
        packet: &[u32],
    ) -> Result<bool, Halt> {
        let control = self.control.clone();
        let (context, opcode, body) = (
            &*control.context,
            pm4_packet::opcode(packet[0]),
            &packet[1..],
        );
        context.shared.monitor.log(
            LogLevel::Packets,
            format_args!("{origin}: PM4 {opcode:#04x} {body:x?}"),
        );
        let pointer = |index: usize| wide(&body[index..]) & 0xffff_ffff_ffff;
        let is_memory = |selector: u32| matches!(selector & 0xf, 1 | 2 | 5);
        match (opcode, body.len()) {
            (INDIRECT_BUFFER, 3) => {
                const CHAIN: u32 = 1 << 20;
                if body[2] & CHAIN != 0 {
                    self.stack.pop();
                }
                self.call(pointer(0), body[2] & IB_SIZE)?;
            }
            (ACQUIRE_MEM, 6) if context.gpu.chip.is_gfx9() => {
                self.control_caches(body[0] >> 29 & 1, body[0] >> 23 & 1, body[0] >> 18 & 1);
            }
            (ACQUIRE_MEM, 7) if !context.gpu.chip.is_gfx9() => {
                self.control_caches(body[6] & 3, body[6] >> 14 & 1, body[6] >> 15 & 1);
            }
            (SET_SH_REG | SET_SH_REG_INDEX, _) => self
                .registers
                .extend((body[0] & 0xffff..).zip(body[1..].iter().copied())),
            (SET_SH_REG_PAIRS, _) => {
                for pair in body.chunks_exact(2) {
                    self.registers.insert(pair[0] & 0xffff, pair[1]);
                }
            }
            // After the count, each word of two registers is followed by their values.
            (SET_SH_REG_PAIRS_PACKED | SET_SH_REG_PAIRS_PACKED_N, _) => {
                for words in body[1..].chunks_exact(3) {
                    self.registers.insert(words[0] & 0xffff, words[1]);
                    self.registers.insert(words[0] >> 16, words[2]);
                }
            }
            (DISPATCH_DIRECT | DISPATCH_DIRECT_INTERLEAVED, 4) => {
                self.dispatch(scheduler, origin, [body[0], body[1], body[2]], body[3])?
            }
            (WRITE_DATA, 4..) if is_memory(body[0] >> 8) => {
                (pointer(1)..)
                    .step_by(4)
                    .zip(&body[3..])
                    .try_for_each(|(to, &word)| context.store(to, word))?;
            }
            (WAIT_REG_MEM, 6) if body[0] >> 4 & 3 == 1 => {
                return Ok(poll_satisfied(
                    body[0] & 7,
                    context.space.read::<u32>(pointer(1))? & body[4],
                    body[3],
                ));
            }
            // A write to one register and a wait on another: of those, a user queue can flush the
            // HDP.
            (WAIT_REG_MEM, 6) if body[0] >> 4 & 15 == 4 => {
                context.shared.windows.flush_hdp(context.gpu.index)
            }
            // One interpreter stands for all the XCCs, so it runs what any of them would.
            (PRED_EXEC, 1) => {}
            (COPY_DATA, 5) if is_memory(body[0] >> 8) => {
                let is_wide = body[0] >> 16 & 1 != 0;
                let value = match body[0] & 0xf {
                    1 | 2 if is_wide => context.space.read(pointer(1))?,
                    1 | 2 => context.space.read::<u32>(pointer(1))?.into(),
                    5 => wide(&body[1..]),
                    9 => Context::clock(context.gpu),
                    _ => 0,
                };
                self.store(pointer(3), value, is_wide)?;
            }
            (RELEASE_MEM, 7) => self.release(origin, body, pointer(2))?,
            (DMA_DATA, 6) => self.dma(
                body[0],
                pointer(1),
                pointer(3),
                (body[5] & 0x3ff_ffff).into(),
            )?,
            (WRITE_DATA | WAIT_REG_MEM | COPY_DATA, 4..) => {}
            _ if opcode == NOP || pm4_packet::is_graphics(opcode) => {}
            (opcode, words) => {
                let rule = if opcode == ACQUIRE_MEM {
                    Rule::Packet
                } else {
                    Rule::Unsupported
                };
                return Err(Halt::Broken(
                    rule,
                    format!(
                        "PM4 opcode {opcode:#04x} with {words} words, at {address:#x}, is unknown"
                    ),
                ));
            }
        }
        Ok(true)
    }

    fn store(&self, address: u64, value: u64, is_wide: bool) -> Result<(), Halt> {
        let context = self.context();
        Ok(if is_wide {
            context.store(address, value)
        } else {
            context.store(address, value as u32)
        }?)
    }

    fn release(&self, origin: Origin, body: &[u32], address: u64) -> Result<(), Halt> {
        let context = self.context();
        let write_back_bit = if context.gpu.chip.is_gfx9() { 15 } else { 21 };
        self.control_caches(0, 0, body[0] >> write_back_bit & 1);
        context.shared.coherence.announce(origin);
        match body[1] >> 29 {
            size @ (1 | 2) => self.store(address, wide(&body[4..]), size == 2)?,
            3 => self.store(address, Context::clock(context.gpu), true)?,
            _ => {}
        }
        if matches!(body[1] >> 24 & 7, 1 | 2) {
            context.interrupt(Interrupt::Signal(body[6]));
        }
        Ok(())
    }

    fn control_caches(&self, invalidate_code: u32, invalidate_l2: u32, write_back_l2: u32) {
        let context = self.context();
        if invalidate_code != 0 {
            context.invalidate_code();
        }
        if invalidate_l2 != 0 {
            context.shared.coherence.acquire(context.gpu.index);
            Costs::of(context).system_acquire();
        }
        // Invalidating the L2 cannot drop what is dirty in it.
        if write_back_l2 | invalidate_l2 != 0 {
            context.shared.coherence.release(context.gpu.index);
            Costs::of(context).system_release();
        }
    }

    fn dma(&self, control: u32, source: u64, to: u64, len: u64) -> Result<(), Halt> {
        const GDS: u32 = 1;
        const DATA: u32 = 2;
        const NOWHERE: u32 = 2;
        let (source_kind, target_kind) = (control >> 29 & 3, control >> 20 & 3);
        let mut moved = 0;
        while moved < len && source_kind != GDS && !matches!(target_kind, GDS | NOWHERE) {
            moved += if source_kind == DATA {
                self.context()
                    .fill(source as u32, to + moved, len - moved, |_, _, _, _| ())?
            } else {
                self.context()
                    .copy(source + moved, to + moved, len - moved, |_, _, _, _| ())?
            };
        }
        Ok(())
    }

    fn dispatch(
        &mut self,
        scheduler: &Scheduler,
        origin: Origin,
        groups: [u32; 3],
        initiator: u32,
    ) -> Result<(), Halt> {
        const PARTIAL_GROUPS: u32 = 1 << 1;
        const WAVE32: u32 = 1 << 15;
        let register = |index: u32| self.registers.get(&index).copied().unwrap_or(0);
        let threads = [0, 1, 2].map(|axis| register(COMPUTE_NUM_THREAD_X + axis));
        // On gfx12 the bits above these choose an order of the threads, which no result depends on.
        let group_size = threads.map(|word| word & 0x1fff);
        let rsrc2 = register(COMPUTE_PGM_RSRC2);
        if !(1..=1024).contains(&group_size.into_iter().map(u64::from).product::<u64>()) {
            return Err(Halt::Broken(
                Rule::Packet,
                format!("the workgroup size is {group_size:?}"),
            ));
        }
        if rsrc2 & 1 != 0 {
            return Err(Halt::Broken(
                Rule::Unsupported,
                "the simulator lacks scratch for PM4 dispatches".into(),
            ));
        }
        let extent = |axis: usize| {
            let (size, last) = (u64::from(group_size[axis]), u64::from(threads[axis] >> 16));
            let missing = if initiator & PARTIAL_GROUPS != 0 && last != 0 {
                size.saturating_sub(last)
            } else {
                0
            };
            (u64::from(groups[axis]) * size).saturating_sub(missing)
        };
        let dispatch = Dispatch {
            entry: canonical(
                wide(&[
                    register(COMPUTE_PGM_LO),
                    register(COMPUTE_PGM_LO + 1) & 0xff,
                ]) << 8,
            ),
            rsrc1: register(COMPUTE_PGM_RSRC1),
            rsrc2,
            user_sgprs: std::array::from_fn(|index| register(COMPUTE_USER_DATA_0 + index as u32)),
            grid: [0, 1, 2].map(extent),
            group_size,
            lds_bytes: (rsrc2 >> 15 & 0x1ff) * 512,
            wave32: initiator & WAVE32 != 0,
            is_graphics: true,
            ..Dispatch::default()
        };
        match Launch::fate(&self.control)? {
            Fate::Run => {
                // A graphics driver's shaders have no descriptor.
                let kernel = KernelObject {
                    descriptor: 0,
                    static_lds: dispatch.lds_bytes,
                };
                let launch = Launch::new(
                    &self.control,
                    origin,
                    kernel,
                    dispatch,
                    u32::MAX,
                    Vec::new(),
                );
                self.launch = Some(scheduler.submit(launch));
            }
            Fate::Hang => self.hung = true,
            Fate::Skip => {}
        }
        Ok(())
    }
}

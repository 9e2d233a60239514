//! The compute unit as one wave sees it, and the loop that runs that wave.

use crate::alu::Temporaries;
use crate::code::{Block, Blocks};
use crate::instruction::{Instruction, Operand};
use crate::lanes::Lanes;
use crate::memory::Memory;
use crate::trap::{self, Cause};
use crate::wave::{POISON, State, Wave};
use crate::{Dispatch, Stop};

/// The result of one instruction.
pub type Step = Result<(), Exit>;

/// Why a wave leaves its block.
pub enum Exit {
    /// Its `state` has changed.
    Parked,
    /// It is waiting for something that another wave or the host will do.
    Waiting,
    InvalidateCode,
    Trap(Cause),
    Stop(Box<Stop>),
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self::Stop(Box::new(stop))
    }
}

/// Why a wave's turn ended.
pub enum Pause {
    Waiting,
    InvalidateCode,
    Other,
}

/// Everything that an instruction can touch.
pub struct Cu<'a, 'bus> {
    pub wave: &'a mut Wave,
    pub lds: &'a mut [u64],
    pub memory: &'a mut Memory<'bus>,
    pub dispatch: &'a Dispatch,
    pub temporaries: &'a mut Temporaries,
    /// The workgroup's other waves.
    pub others: [&'a [Wave]; 2],
}

impl Cu<'_, '_> {
    /// Runs the wave until it pauses or `spent`, a count of instructions, passes `limit`.
    pub fn run(&mut self, blocks: &Blocks, spent: &mut u64, limit: u64) -> Result<Pause, Stop> {
        while *spent <= limit {
            let block = blocks.at(self.wave.pc, self.memory)?;
            self.provide_registers(block)?;
            *spent += block.instructions.len() as u64;
            self.wave.pc = block.end;
            let Err((exit, address)) = self.run_block(block) else { continue };
            match exit {
                Exit::Parked => {}
                Exit::Waiting => return Ok(Pause::Waiting),
                Exit::InvalidateCode => return Ok(Pause::InvalidateCode),
                Exit::Trap(cause) => trap::enter(self.wave, self.dispatch.trap_handler, cause, address),
                Exit::Stop(stop) => return Err(*stop),
            }
            if self.wave.state != State::Ready {
                break;
            }
        }
        Ok(Pause::Other)
    }

    #[inline(always)]
    fn run_block(&mut self, block: &Block) -> Result<(), (Exit, u64)> {
        if self.wave.waits.is_some() {
            return self.run_block_checking_waits(block);
        }
        for instruction in &block.instructions {
            (instruction.effect)(self, instruction).map_err(|exit| (exit, instruction.address))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn run_block_checking_waits(&mut self, block: &Block) -> Result<(), (Exit, u64)> {
        for instruction in &block.instructions {
            let at = |exit| (exit, instruction.address);
            if let Some(waits) = &mut self.wave.waits {
                waits.issue(instruction, self.wave.family, self.wave.wave32).map_err(at)?;
            }
            (instruction.effect)(self, instruction).map_err(at)?;
        }
        Ok(())
    }

    fn provide_registers(&mut self, block: &Block) -> Result<(), Stop> {
        let (allocated, used) = (self.wave.vgpr_count, block.vgprs[usize::from(self.wave.wave32)]);
        if used > allocated {
            let message = format!("code uses v{}, but the dispatch has {allocated} registers", used - 1);
            return Err(Stop::Violation { pc: self.wave.pc, message });
        }
        if block.vgprs_and_accumulators > self.wave.vgprs.len() {
            self.wave.vgprs.resize(block.vgprs_and_accumulators, Lanes([POISON; 64]));
        }
        Ok(())
    }

    /// A 32-bit operand that is the same in all lanes.
    #[inline(always)]
    pub fn word(&self, operand: Operand) -> u32 {
        self.wave.uniform(operand, false, self.dispatch) as u32
    }

    /// A 64-bit operand that is the same in all lanes.
    #[inline(always)]
    pub fn pair(&self, operand: Operand) -> u64 {
        self.wave.uniform(operand, true, self.dispatch)
    }

    /// Word `index` of any operand, in one lane. A constant is repeated in every word.
    #[inline(always)]
    pub fn lane(&self, operand: Operand, index: usize, lane: usize) -> u32 {
        match operand {
            Operand::Vector(first) => self.wave.vgprs[usize::from(first) + index][lane],
            Operand::Scalar(first) => self.wave.sgprs[usize::from(first) + index],
            other => self.word(other),
        }
    }
}

/// Stops the workgroup at an instruction, or a use of one, that the simulator lacks.
pub fn unimplemented(instruction: &Instruction, detail: &str) -> Exit {
    Stop::UnknownInstruction { pc: instruction.address, name: format!("{}{detail}", instruction.name) }.into()
}

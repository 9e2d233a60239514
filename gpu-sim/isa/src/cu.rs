//! The compute unit as one wave sees it.

use crate::exit::Cause;
use crate::lanes::Lanes;
use crate::operand::Operand;
use crate::shadow::{Doubt, Shadow};
use crate::spans::Memory;
use crate::wave::Wave;
use crate::{CallChain, Checks, Dispatch, Mistake, Position, Region};

/// The results of a lanewise operation, before they go to registers.
#[derive(Default)]
pub struct Outputs {
    pub words: [Lanes; 2],
    /// 0 or 1.
    pub flags: Lanes,
}

/// Room for sources that are not simply a vector register, and for results.
#[derive(Default)]
pub struct Temporaries {
    pub sources: [[Lanes; 2]; 4],
    pub outputs: Outputs,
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
    /// The workgroup's id.
    pub group: [u32; 3],
    /// It is empty unless the dispatch is checked.
    pub shadow: &'a mut Shadow,
}

impl Cu<'_, '_> {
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

    /// Whether memory instructions must tell `check` of their accesses.
    #[inline(always)]
    pub fn is_checked(&self) -> bool {
        self.dispatch.checks != Checks::Off
    }

    /// The wave's number in its workgroup.
    #[inline(always)]
    pub fn wave_index(&self) -> usize {
        self.others[0].len()
    }

    /// The doubts about the registers of a checked wave.
    #[inline(always)]
    pub fn doubts(&mut self) -> &mut Vec<Doubt> {
        let index = self.wave_index();
        &mut self.shadow.doubts[index]
    }

    #[inline(always)]
    pub fn region(&mut self, address: u64) -> &Region {
        self.shadow.regions.at(self.memory.bus, address)
    }

    pub fn position(&self, lane: usize, chain: CallChain) -> Position {
        Position::new(self.dispatch, self.group, (self.wave_index(), lane), chain)
    }

    /// Tells the bus that the instruction at `pc` traps.
    #[cold]
    pub fn report_trap(&mut self, pc: u64, cause: Cause) {
        if let Some(name) = cause.name() {
            let position = self.position(self.wave.blamed_lane(), self.wave.call_chain(pc));
            self.memory.bus.mistake(Mistake::Trap(position, name), 1);
        }
    }
}

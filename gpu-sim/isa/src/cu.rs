//! The compute unit as one wave sees it.

use crate::Dispatch;
use crate::lanes::Lanes;
use crate::operand::Operand;
use crate::spans::Memory;
use crate::wave::Wave;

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
}

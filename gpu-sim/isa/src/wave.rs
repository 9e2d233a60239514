//! The registers of one wave.

use std::ops::Range;

use crate::arch::Family;
use crate::lanes::Lanes;
use crate::operand::Operand;
use crate::waits::Waits;
use crate::{CallChain, Dispatch, Outcome};

/// Fills what hardware leaves undefined: a NaN as a float, and far from any mapping as an address.
pub const POISON: u32 = 0x7ffb_adbd;
/// Beyond this depth the outer calls are forgotten. Code may also call and never return.
const MAX_CALLS: usize = 1024;

/// Scalar registers with a name, by their encoding on gfx9.
pub mod sgpr {
    /// On gfx9. Later generations reach the pair through `s_setreg`.
    pub const FLAT_SCRATCH: usize = 102;
    pub const VCC: usize = 106;
    pub const TTMP: usize = 108;
    pub const M0: usize = 124;
    pub const EXEC: usize = 126;
    /// Past the encodable registers: takes what is written to `null`.
    pub const DISCARD: usize = 160;
    /// Past the encodable registers: the flat scratch base after gfx9.
    pub const HIDDEN_FLAT_SCRATCH: usize = 192;
}

/// Whether a wave can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    AtBarrier,
    Halted,
    Ended,
}

/// How far a wave is through the barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Outside,
    Signalled,
    /// Every wave has signalled, and this one has not waited yet.
    Open,
}

/// One wave.
pub struct Wave {
    pub family: Family,
    pub state: State,
    /// While a block runs, the address that follows it.
    pub pc: u64,
    pub sgprs: [u32; 256],
    pub scc: bool,
    /// Grows to include the accumulation registers when code first names them.
    pub vgprs: Vec<Lanes>,
    /// The vector registers that the dispatch allocated.
    pub vgpr_count: usize,
    pub wave32: bool,
    /// The `MODE` register.
    pub mode: u32,
    /// The `TRAPSTS` register.
    pub trap_status: u32,
    /// Where it sits on the chip: a compute unit in bits 8 and up, and a slot below.
    pub seat: u32,
    /// The die that it runs on.
    pub xcc: u32,
    pub barrier: Phase,
    /// `STATUS.PRIV`.
    pub in_trap_handler: bool,
    /// `STATUS.HALT`, which takes effect outside the trap handler.
    pub halt: bool,
    /// The address and the cause of its last trap.
    pub last_trap: Option<(u64, String)>,
    /// Its part of the queue's scratch memory. Empty if that is not known.
    pub scratch: Range<u64>,
    /// The round of the global barrier at which it is waiting.
    pub gws_round: Option<u64>,
    /// Its loads in flight, if it is one of the waves that are checked.
    pub waits: Option<Box<Waits>>,
    /// The return address of each call that is under way, for reports.
    pub returns: Vec<u64>,
    /// The lane whose address has caused a fault or a trap.
    pub refused_lane: Option<u8>,
}

impl Wave {
    #[inline(always)]
    pub fn lane_count(&self) -> usize {
        if self.wave32 { 32 } else { 64 }
    }

    #[inline(always)]
    pub fn pair(&self, first: usize) -> u64 {
        u64::from(self.sgprs[first % 256]) | u64::from(self.sgprs[(first + 1) % 256]) << 32
    }

    #[inline(always)]
    pub fn set_pair(&mut self, first: usize, value: u64) {
        self.sgprs[first % 256] = value as u32;
        self.sgprs[(first + 1) % 256] = (value >> 32) as u32;
    }

    /// The lane mask that starts at a scalar register.
    #[inline(always)]
    pub fn mask(&self, first: usize) -> u64 {
        if self.wave32 {
            self.sgprs[first % 256].into()
        } else {
            self.pair(first)
        }
    }

    #[inline(always)]
    pub fn set_mask(&mut self, first: usize, mask: u64) {
        if self.wave32 {
            self.sgprs[first % 256] = mask as u32
        } else {
            self.set_pair(first, mask)
        }
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(sgpr::EXEC)
    }

    pub fn m0(&self) -> u32 {
        self.sgprs[sgpr::M0]
    }

    /// The first register of the pair that holds the flat scratch base.
    pub fn flat_scratch_register(&self) -> usize {
        if self.family == Family::Gfx9 {
            sgpr::FLAT_SCRATCH
        } else {
            sgpr::HIDDEN_FLAT_SCRATCH
        }
    }

    /// The value of an operand that is the same in all lanes, as 64 bits if `wide`.
    #[inline(always)]
    pub fn uniform(&self, operand: Operand, wide: bool, dispatch: &Dispatch) -> u64 {
        match operand {
            Operand::Scalar(first) if wide => self.pair(first.into()),
            Operand::Scalar(number) => self.sgprs[usize::from(number)].into(),
            Operand::Constant(value) => value,
            other => self.state_operand(other, dispatch),
        }
    }

    fn state_operand(&self, operand: Operand, dispatch: &Dispatch) -> u64 {
        match operand {
            Operand::Scc => self.scc.into(),
            Operand::VccIsZero => (self.mask(sgpr::VCC) == 0).into(),
            Operand::ExecIsZero => (self.exec() == 0).into(),
            Operand::Aperture { private, limit } => {
                let base = if private {
                    dispatch.private_aperture
                } else {
                    dispatch.shared_aperture
                };
                if limit {
                    base | u64::from(u32::MAX)
                } else {
                    base
                }
            }
            _ => 0,
        }
    }

    /// Notes a jump to `target`, which may be a return. A call saves the address in `pc`.
    pub fn note_jump(&mut self, target: u64, is_call: bool) {
        if self.returns.pop_if(|last| *last == target).is_none() && is_call {
            if self.returns.len() == MAX_CALLS {
                self.returns.drain(..MAX_CALLS / 2);
            }
            self.returns.push(self.pc);
        }
    }

    /// The instruction at `pc`, with the calls that led to it.
    #[inline]
    pub fn call_chain(&self, pc: u64) -> CallChain {
        CallChain::new(pc, &self.returns)
    }

    /// The lane that stands for it in the report of a fault or a trap.
    pub fn blamed_lane(&self) -> usize {
        let first_active = self.exec().trailing_zeros() as usize % 64;
        self.refused_lane.map_or(first_active, usize::from)
    }

    /// Why it halted, if it has.
    pub fn halt_report(&self) -> Option<Outcome> {
        (self.state == State::Halted).then(|| {
            let (pc, reason) = self
                .last_trap
                .clone()
                .unwrap_or_else(|| (self.pc.wrapping_sub(4), "s_sethalt".into()));
            Outcome::Halted { pc, reason }
        })
    }
}

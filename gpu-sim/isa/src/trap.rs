//! Traps, as the kernel's first-level handler (`cwsr_trap_handler_gfx9.asm` and its gfx10 twin)
//! passes them on.

use crate::TrapHandler;
use crate::control::registers;
use crate::wave::{State, Wave, sgpr};

const TRAPSTS_MEM_VIOL: u32 = 1 << 8;
const TRAPSTS_ILLEGAL_INST: u32 = 1 << 11;

/// Why a wave traps.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// `s_trap` with this id.
    Software(u8),
    IllegalInstruction,
    /// An address outside every aperture, a misaligned atomic, or missing global wave sync.
    MemoryViolation,
}

/// Takes a trap at the instruction at `pc`.
pub fn enter(wave: &mut Wave, handler: Option<TrapHandler>, cause: Cause, pc: u64) {
    let (id, status_bit, reason) = match cause {
        Cause::Software(id) => (id, 0, format!("s_trap {id}")),
        Cause::IllegalInstruction => (0, TRAPSTS_ILLEGAL_INST, "an illegal instruction".into()),
        Cause::MemoryViolation => (0, TRAPSTS_MEM_VIOL, "a memory violation".into()),
    };
    wave.trap_status |= status_bit;
    wave.waits = None;
    if wave.in_trap_handler {
        wave.last_trap = Some((pc, format!("{reason} in the trap handler")));
        wave.state = State::Halted;
        return;
    }
    wave.last_trap = Some((pc, reason));
    match handler.filter(|handler| handler.entry != 0) {
        Some(handler) => {
            wave.in_trap_handler = true;
            wave.set_pair(sgpr::TTMP, pc & ((1 << 48) - 1) | u64::from(id) << 48);
            wave.set_pair(sgpr::TTMP + 2, handler.entry);
            wave.sgprs[sgpr::TTMP + 12] = registers::status(wave);
            wave.set_pair(sgpr::TTMP + 14, handler.data);
            wave.pc = handler.entry;
        }
        // With no second handler, the kernel's steps over `s_trap` and halts on anything else.
        None if status_bit == 0 => wave.pc = pc.wrapping_add(4),
        None => wave.state = State::Halted,
    }
}

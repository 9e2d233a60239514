//! Traps, as the kernel's first-level handler (`cwsr_trap_handler_gfx*.asm`) passes them on.

use crate::TrapHandler;
use crate::arch::Family;
use crate::control::registers;
use crate::exit::Cause;
use crate::wave::{State, Wave, sgpr};

/// Takes a trap at the instruction at `pc`.
pub fn enter(wave: &mut Wave, handler: Option<TrapHandler>, cause: Cause, pc: u64) {
    // The bits of `TRAPSTS`, or of gfx12's `EXCP_FLAG_PRIV`, and where the id lies above the PC.
    let (violation, illegal, id_shift) = if wave.family >= Family::Gfx12 {
        (4, 6, 60)
    } else {
        (8, 11, 48)
    };
    let (id, status_bit, reason) = match cause {
        Cause::Software(id) => (id, 0, format!("s_trap {id}")),
        Cause::IllegalInstruction => (0, 1 << illegal, "an illegal instruction".into()),
        Cause::MemoryViolation => (0, 1 << violation, "a memory violation".into()),
    };
    wave.trap_status |= status_bit;
    wave.waits = wave.waits.take().map(|_| Box::default());
    if wave.in_trap_handler {
        wave.last_trap = Some((pc, format!("{reason} in the trap handler")));
        wave.state = State::Halted;
        return;
    }
    wave.last_trap = Some((pc, reason));
    match handler.filter(|handler| handler.entry != 0) {
        Some(handler) => {
            wave.in_trap_handler = true;
            wave.set_pair(sgpr::TTMP, pc & ((1 << 48) - 1) | u64::from(id) << id_shift);
            wave.set_pair(sgpr::TTMP + 2, handler.entry);
            wave.sgprs[sgpr::TTMP + 12] = registers::saved_state(wave);
            wave.set_pair(sgpr::TTMP + 14, handler.data);
            wave.pc = handler.entry;
        }
        // With no second handler, the kernel's steps over `s_trap` and halts on anything else.
        None if status_bit == 0 => wave.pc = pc.wrapping_add(4),
        None => wave.state = State::Halted,
    }
}

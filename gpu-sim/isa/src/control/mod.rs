//! Scalar instructions that steer a wave: branches, waits, messages and traps.

pub mod registers;

use crate::arch::Family;
use crate::cu::{Cu, Exit, Step, unimplemented};
use crate::instruction::Instruction;
use crate::operation::{Form, Kind, Operation};
use crate::trap::Cause;
use crate::wave::{State, Wave, sgpr};

const MSG_INTERRUPT: i32 = 1;
const MSG_GET_DOORBELL: i32 = 10;

/// The operation called `s_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "branch" => branch(|_| true),
        "cbranch_scc0" => branch(|wave| !wave.scc),
        "cbranch_scc1" => branch(|wave| wave.scc),
        "cbranch_vccz" => branch(|wave| wave.mask(sgpr::VCC) == 0),
        "cbranch_vccnz" => branch(|wave| wave.mask(sgpr::VCC) != 0),
        "cbranch_execz" => branch(|wave| wave.exec() == 0),
        "cbranch_execnz" => branch(|wave| wave.exec() != 0),
        // No debugger is ever attached.
        "cbranch_cdbgsys" | "cbranch_cdbguser" | "cbranch_cdbgsys_or_user" | "cbranch_cdbgsys_and_user" => {
            Operation::nothing()
        }
        "getpc_b64" => Operation::new(Kind::B64, &[], |cu, instruction| {
            cu.wave.set_pair(instruction.result.register(), instruction.address.wrapping_add(4));
            Ok(())
        }),
        "setpc_b64" => {
            jump(Kind::None, &[Kind::B64], |cu, instruction| cu.pair(instruction.sources[0].operand))
        }
        "swappc_b64" => {
            jump(Kind::B64, &[Kind::B64], |cu, instruction| cu.pair(instruction.sources[0].operand))
        }
        "call_b64" => jump(Kind::B64, &[], |cu, instruction| branch_target(cu.wave, instruction)),
        "rfe_b64" | "rfe_restore_b64" => Operation::new(Kind::None, &[Kind::B64], |cu, instruction| {
            cu.wave.pc = cu.pair(instruction.sources[0].operand) & ((1 << 48) - 4);
            cu.wave.in_trap_handler = false;
            halt_if_asked(cu.wave)
        })
        .form(Form::EndsBlock),

        "endpgm" | "endpgm_saved" | "endpgm_ordered_ps_done" => last(|cu, _| park(cu.wave, State::Ended)),
        "barrier" => last(|cu, _| park(cu.wave, State::AtBarrier)),
        "sleep" => last(|_, _| Err(Exit::Waiting)),
        "icache_inv" => last(|_, _| Err(Exit::InvalidateCode)),
        "trap" => last(|_, instruction| Err(Exit::Trap(Cause::Software(instruction.immediate as u8)))),
        "code_end" => illegal(),
        "setkill" => last(|cu, instruction| match instruction.immediate & 1 {
            0 => Ok(()),
            _ => park(cu.wave, State::Ended),
        }),
        "sethalt" => last(|cu, instruction| {
            cu.wave.halt = instruction.immediate & 1 != 0;
            halt_if_asked(cu.wave)
        }),
        "sendmsg" => Operation::new(Kind::None, &[], send_message),
        "sendmsghalt" => last(|cu, instruction| {
            send_message(cu, instruction)?;
            cu.wave.halt = true;
            halt_if_asked(cu.wave)
        }),

        "waitcnt" => wait(|count, family| {
            let lgkm_mask = if family == Family::Gfx9 { 15 } else { 63 };
            [
                Some(count & 15 | count >> 14 << 4),
                Some(count >> 8 & lgkm_mask).filter(|&count| count != lgkm_mask),
            ]
        }),
        "waitcnt_vmcnt" => wait(|count, _| [Some(count & 63), None]),
        "waitcnt_lgkmcnt" => wait(|count, _| [None, Some(count & 63)]),
        "wait_idle" => wait(|_, _| [Some(0), Some(0)]),

        "nop" | "wakeup" | "setprio" | "incperflevel" | "decperflevel" | "ttracedata" | "ttracedata_imm"
        | "inst_prefetch" | "clause" | "version" | "waitcnt_depctr" | "waitcnt_vscnt" | "waitcnt_expcnt" => {
            Operation::nothing()
        }
        _ => return registers::operation(name),
    })
}

/// What an encoding that the GPU does not have does.
pub fn illegal() -> Operation {
    last(|_, _| Err(Exit::Trap(Cause::IllegalInstruction)))
}

/// What an instruction that the simulator does not have does.
pub fn unknown() -> Operation {
    last(|_, instruction| Err(unimplemented(instruction, &format!(" ({:#010x})", instruction.immediate))))
}

fn last(effect: impl Fn(&mut Cu, &Instruction) -> Step + Send + Sync + 'static) -> Operation {
    Operation::new(Kind::None, &[], effect).form(Form::EndsBlock)
}

fn branch_target(wave: &Wave, instruction: &Instruction) -> u64 {
    wave.pc.wrapping_add_signed(i64::from(instruction.immediate) * 4)
}

fn branch(taken: impl Fn(&Wave) -> bool + Send + Sync + 'static) -> Operation {
    last(move |cu, instruction| {
        if taken(cu.wave) {
            cu.wave.pc = branch_target(cu.wave, instruction);
        }
        Ok(())
    })
}

/// Goes to `target`, and saves the return address if it has a `link` result.
fn jump(link: Kind, sources: &[Kind], target: fn(&Cu, &Instruction) -> u64) -> Operation {
    Operation::new(link, sources, move |cu, instruction| {
        let target = target(cu, instruction) & !3;
        if link != Kind::None {
            cu.wave.set_pair(instruction.result.register(), cu.wave.pc);
        }
        cu.wave.pc = target;
        Ok(())
    })
    .form(Form::EndsBlock)
}

fn park(wave: &mut Wave, state: State) -> Step {
    wave.state = state;
    Err(Exit::Parked)
}

fn halt_if_asked(wave: &mut Wave) -> Step {
    if wave.halt && !wave.in_trap_handler { park(wave, State::Halted) } else { Ok(()) }
}

/// `counts` gives the vector memory count and the LDS and scalar count that an immediate allows.
fn wait(counts: fn(u64, Family) -> [Option<u64>; 2]) -> Operation {
    Operation::new(Kind::None, &[], move |cu, instruction| {
        if let Some(waits) = &mut cu.wave.waits {
            let [vector, lds_and_scalar] = counts((instruction.immediate as u16).into(), cu.wave.family);
            if let Some(count) = vector {
                waits.wait_for_vector(count);
            }
            if let Some(count) = lds_and_scalar {
                waits.wait_for_lds_and_scalar(count);
            }
        }
        Ok(())
    })
}

fn send_message(cu: &mut Cu, instruction: &Instruction) -> Step {
    match instruction.immediate & 15 {
        MSG_INTERRUPT => cu.memory.bus.interrupt(cu.wave.m0(), cu.wave.in_trap_handler),
        MSG_GET_DOORBELL => {
            let id = cu.memory.bus.doorbell_id();
            cu.wave.set_pair(sgpr::EXEC, id.into());
        }
        other => return Err(unimplemented(instruction, &format!(" with message {other}"))),
    }
    Ok(())
}

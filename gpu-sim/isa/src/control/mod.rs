//! Scalar instructions that steer a wave: branches, waits, messages and traps.

pub mod barrier;
mod messages;
pub mod registers;

use crate::arch::Family;
use crate::cu::Cu;
use crate::exit::{Cause, Exit, Step};
use crate::instruction::{Instruction, Operation, unimplemented};
use crate::operand::{Form, Kind};
use crate::wave::{State, Wave, sgpr};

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
        "cbranch_cdbgsys"
        | "cbranch_cdbguser"
        | "cbranch_cdbgsys_or_user"
        | "cbranch_cdbgsys_and_user" => Operation::nothing(),
        "getpc_b64" => Operation::new(Kind::B64, &[], |cu, instruction| {
            cu.wave.set_pair(
                instruction.result.register(),
                instruction.address.wrapping_add(4),
            );
            Ok(())
        }),
        "setpc_b64" => jump(Kind::None, &[Kind::B64], |cu, instruction| {
            cu.pair(instruction.sources[0].operand)
        }),
        "swappc_b64" => jump(Kind::B64, &[Kind::B64], |cu, instruction| {
            cu.pair(instruction.sources[0].operand)
        }),
        "call_b64" => jump(Kind::B64, &[], |cu, instruction| {
            branch_target(cu.wave, instruction)
        }),
        "rfe_b64" | "rfe_restore_b64" => {
            Operation::new(Kind::None, &[Kind::B64], |cu, instruction| {
                cu.wave.pc = cu.pair(instruction.sources[0].operand) & ((1 << 48) - 4);
                cu.wave.in_trap_handler = false;
                halt_if_asked(cu.wave)
            })
            .form(Form::EndsBlock)
        }

        "endpgm" | "endpgm_saved" | "endpgm_ordered_ps_done" => {
            last(|cu, _| park(cu.wave, State::Ended))
        }
        "sleep" => last(|_, _| Err(Exit::Waiting)),
        "sleep_var" => Operation::new(Kind::None, &[Kind::B32], |_, _| Err(Exit::Waiting))
            .form(Form::EndsBlock),
        "icache_inv" => last(|_, _| Err(Exit::InvalidateCode)),
        "trap" => last(|cu, instruction| {
            let cause = Cause::Software(instruction.immediate as u8);
            // A fault of gfx11, for which compilers add code that tells the host itself.
            let is_lost = cu.wave.family == Family::Gfx11 && cu.dispatch.is_privileged();
            if cause == Cause::ABORT && is_lost {
                cu.report_trap(instruction.address, cause);
                return Ok(());
            }
            Err(Exit::Trap(cause))
        }),
        "code_end" => illegal(),
        "setkill" => last(|cu, instruction| match instruction.immediate & 1 {
            0 => Ok(()),
            _ => park(cu.wave, State::Ended),
        }),
        "sethalt" => last(|cu, instruction| {
            cu.wave.halt = instruction.immediate & 1 != 0;
            halt_if_asked(cu.wave)
        }),

        "waitcnt" => wait(|counts, family| {
            let (vector, others) = match family {
                Family::Gfx9 => (counts & 15 | counts >> 14 << 4, counts >> 8 & 15),
                Family::Gfx10 => (counts & 15 | counts >> 14 << 4, counts >> 8 & 63),
                _ => (counts >> 10, counts >> 4 & 63),
            };
            [Some(vector), Some(others), Some(others)]
        }),
        "waitcnt_vmcnt" | "wait_loadcnt" => wait(|count, _| [Some(count & 63), None, None]),
        "waitcnt_lgkmcnt" => wait(|count, _| [None, Some(count & 63), Some(count & 63)]),
        "wait_dscnt" | "wait_storecnt_dscnt" => wait(|counts, _| [None, Some(counts & 63), None]),
        "wait_loadcnt_dscnt" => wait(|counts, _| [Some(counts >> 8 & 63), Some(counts & 63), None]),
        "wait_kmcnt" => wait(|count, _| [None, None, Some(count & 31)]),
        "wait_idle" => wait(|_, _| [Some(0); 3]),

        // Waits for what is never in flight here, and hints.
        "waitcnt_depctr"
        | "waitcnt_vscnt"
        | "waitcnt_expcnt"
        | "wait_alu"
        | "wait_event"
        | "wait_storecnt"
        | "wait_samplecnt"
        | "wait_bvhcnt"
        | "wait_expcnt"
        | "nop"
        | "wakeup"
        | "setprio"
        | "incperflevel"
        | "decperflevel"
        | "ttracedata"
        | "ttracedata_imm"
        | "inst_prefetch"
        | "set_inst_prefetch_distance"
        | "clause"
        | "version"
        | "delay_alu"
        | "singleuse_vdst" => Operation::nothing(),
        _ => {
            return [
                barrier::operation,
                messages::operation,
                registers::operation,
            ]
            .into_iter()
            .find_map(|find| find(name));
        }
    })
}

/// What an encoding that the GPU does not have does.
pub fn illegal() -> Operation {
    last(|_, _| Err(Exit::Trap(Cause::IllegalInstruction)))
}

/// What an instruction that the simulator does not have does.
pub fn unknown() -> Operation {
    last(|_, instruction| {
        Err(unimplemented(
            instruction,
            &format!(" ({:#010x})", instruction.immediate),
        ))
    })
}

fn last(effect: impl Fn(&mut Cu, &Instruction) -> Step + Send + Sync + 'static) -> Operation {
    Operation::new(Kind::None, &[], effect).form(Form::EndsBlock)
}

fn branch_target(wave: &Wave, instruction: &Instruction) -> u64 {
    wave.pc
        .wrapping_add_signed(i64::from(instruction.immediate) * 4)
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
        cu.wave.note_jump(target, link != Kind::None);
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
    if wave.halt && !wave.in_trap_handler {
        park(wave, State::Halted)
    } else {
        Ok(())
    }
}

/// `counts` gives how many vector memory, LDS and scalar instructions an immediate leaves in
/// flight.
fn wait(counts: fn(u64, Family) -> [Option<u64>; 3]) -> Operation {
    Operation::new(Kind::None, &[], move |cu, instruction| {
        if let Some(waits) = &mut cu.wave.waits {
            waits.wait(counts(
                (instruction.immediate as u16).into(),
                cu.wave.family,
            ));
        }
        Ok(())
    })
}

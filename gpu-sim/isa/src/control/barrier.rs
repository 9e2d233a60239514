//! The workgroup barrier. A wave signals it and then waits for it: in one instruction or, on
//! gfx12, in two.

use super::{last, park};
use crate::Stop;
use crate::cu::Cu;
use crate::exit::Step;
use crate::instruction::{Instruction, Operation, unimplemented};
use crate::operand::{Counter, Kind};
use crate::wave::{Phase, State, Wave};

const WORKGROUP_BARRIER: i32 = -1;

/// The operation called `s_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "barrier" => last(|cu, _| {
            cu.wave.barrier = Phase::Signalled;
            park(cu.wave, State::AtBarrier)
        }),
        "barrier_signal" => Operation::new(Kind::None, &[Kind::B32], signal),
        "barrier_signal_isfirst" => Operation::new(Kind::None, &[Kind::B32], |cu, instruction| {
            cu.wave.scc = count(cu, has_signalled) == 0;
            signal(cu, instruction)
        }),
        "barrier_wait" => last(wait),
        "get_barrier_state" => Operation::new(Kind::B32, &[Kind::B32], |cu, instruction| {
            require_workgroup_barrier(instruction, cu.word(instruction.sources[0].operand) as i32)?;
            let members = count(cu, |wave| wave.state != State::Ended);
            cu.wave.sgprs[instruction.result.register()] =
                (count(cu, has_signalled) % members) << 16 | members << 4 | 1;
            Ok(())
        })
        .counted(Counter::Scalar),
        _ => return None,
    })
}

/// Returns whether it opened. Waves that have ended do not count.
pub fn open_if_all_have_signalled(waves: &mut [Wave]) -> bool {
    let opens = waves
        .iter()
        .all(|wave| wave.state == State::Ended || has_signalled(wave));
    if opens {
        for wave in waves {
            match wave.state {
                State::AtBarrier => (wave.state, wave.barrier) = (State::Ready, Phase::Outside),
                _ => wave.barrier = Phase::Open,
            }
        }
    }
    opens
}

fn has_signalled(wave: &Wave) -> bool {
    wave.barrier == Phase::Signalled
}

fn count(cu: &Cu, test: fn(&Wave) -> bool) -> u32 {
    cu.others
        .into_iter()
        .flatten()
        .chain([&*cu.wave])
        .filter(|wave| test(wave))
        .count() as u32
}

fn require_workgroup_barrier(instruction: &Instruction, id: i32) -> Step {
    if id == WORKGROUP_BARRIER {
        Ok(())
    } else {
        Err(unimplemented(instruction, &format!(" on barrier {id}")))
    }
}

fn signal(cu: &mut Cu, instruction: &Instruction) -> Step {
    require_workgroup_barrier(instruction, cu.word(instruction.sources[0].operand) as i32)?;
    cu.wave.barrier = Phase::Signalled;
    Ok(())
}

fn wait(cu: &mut Cu, instruction: &Instruction) -> Step {
    require_workgroup_barrier(instruction, instruction.immediate)?;
    match cu.wave.barrier {
        Phase::Signalled => park(cu.wave, State::AtBarrier),
        Phase::Open => {
            cu.wave.barrier = Phase::Outside;
            Ok(())
        }
        Phase::Outside => {
            let message = "a wave waits for a barrier that it has not signalled".into();
            Err(Stop::Violation {
                pc: instruction.address,
                message,
            }
            .into())
        }
    }
}

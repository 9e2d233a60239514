//! `s_sendmsg` and its forms that halt or return a value.

use super::{halt_if_asked, last};
use crate::Clock;
use crate::arch::Family;
use crate::cu::Cu;
use crate::exit::{Exit, Step};
use crate::instruction::{Instruction, Operation, unimplemented};
use crate::operand::{Counter, Kind};
use crate::wave::sgpr;

const INTERRUPT: u8 = 1;
const DEALLOC_VGPRS: u8 = 3;
const GET_DOORBELL: u8 = 10;
const RTN_GET_DOORBELL: u8 = 128;
const RTN_GET_REALTIME: u8 = 131;

/// The operation called `s_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "sendmsg" => Operation::new(Kind::None, &[], send),
        "sendmsghalt" => last(|cu, instruction| {
            send(cu, instruction)?;
            cu.wave.halt = true;
            halt_if_asked(cu.wave)
        }),
        "sendmsg_rtn_b32" => Operation::new(Kind::B32, &[], ask).counted(Counter::Scalar),
        "sendmsg_rtn_b64" => Operation::new(Kind::B64, &[], ask).counted(Counter::Scalar),
        _ => return None,
    })
}

fn send(cu: &mut Cu, instruction: &Instruction) -> Step {
    match (instruction.immediate as u8, cu.wave.family >= Family::Gfx11) {
        (INTERRUPT, _) => cu.memory.bus.interrupt(
            cu.wave.m0(),
            cu.wave.in_trap_handler || cu.dispatch.is_privileged(),
        ),
        (DEALLOC_VGPRS, true) => cu.wave.vgpr_count = 0,
        (GET_DOORBELL, false) => {
            let id = cu.memory.bus.doorbell_id();
            cu.wave.set_pair(sgpr::EXEC, id.into());
        }
        _ => return Err(unknown(instruction)),
    }
    Ok(())
}

fn ask(cu: &mut Cu, instruction: &Instruction) -> Step {
    let answer = match instruction.immediate as u8 {
        RTN_GET_DOORBELL => cu.memory.bus.doorbell_id().into(),
        RTN_GET_REALTIME => cu.memory.bus.clock(Clock::RealTime),
        _ => return Err(unknown(instruction)),
    };
    for word in 0..instruction.operation.result.words(true) {
        cu.wave.sgprs[instruction.result.register() + word] = (answer >> (32 * word)) as u32;
    }
    Ok(())
}

fn unknown(instruction: &Instruction) -> Exit {
    unimplemented(
        instruction,
        &format!(" with message {}", instruction.immediate as u8),
    )
}

//! The instructions of global wave sync.

use super::slot;
use crate::cu::Cu;
use crate::exit::{Cause, Exit, Step};
use crate::gws::Resource;
use crate::instruction::{Instruction, Operation};
use crate::operand::{Counter, Form, Kind};

/// Acts on a resource with the instruction's data, and says whether the wave may go on.
type Action = fn(&mut Resource, u32) -> bool;

/// The operation called `ds_gws_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    let action: Action = match name {
        "init" => |resource, count| {
            resource.counter = count;
            true
        },
        "barrier" => |resource, next_count| {
            let last = resource.counter == 0;
            resource.counter = if last {
                next_count
            } else {
                resource.counter - 1
            };
            resource.round += u64::from(last);
            last
        },
        "sema_v" => |resource, _| release(resource, 1),
        "sema_br" => release,
        "sema_p" => |resource, _| {
            resource
                .counter
                .checked_sub(1)
                .map(|left| resource.counter = left)
                .is_some()
        },
        "sema_release_all" => |resource, _| {
            resource.round += 1;
            true
        },
        _ => return None,
    };
    let data = if matches!(name, "init" | "barrier" | "sema_br") {
        Kind::B32
    } else {
        Kind::None
    };
    let retries = name == "sema_p";
    let operation = Operation::new(Kind::None, &[data], move |cu, instruction| {
        run(cu, instruction, action, retries)
    });
    Some(operation.form(Form::EndsBlock).counted(Counter::Lds))
}

fn release(resource: &mut Resource, count: u32) -> bool {
    resource.counter = resource.counter.wrapping_add(count);
    true
}

/// A wave that must wait runs the instruction again on each turn. It repeats the action only if
/// `retries`; otherwise it just looks for the end of the round.
fn run(cu: &mut Cu, instruction: &Instruction, action: Action, retries: bool) -> Step {
    let first_lane = cu.wave.exec().trailing_zeros() as usize % 64;
    let data = cu.lane(instruction.sources[slot::ADDRESS].operand, 0, first_lane);
    let id = ((cu.wave.m0() >> 16) + instruction.immediate as u32) as usize % 64;
    let gws = cu
        .memory
        .bus
        .gws()
        .ok_or(Exit::Trap(Cause::MemoryViolation))?;
    let mut resource = gws.resource(id);
    let passes = match cu.wave.gws_round {
        Some(round) => round != resource.round || retries && action(&mut resource, data),
        None => action(&mut resource, data),
    };
    cu.wave.gws_round = (!passes).then_some(resource.round);
    if passes {
        return Ok(());
    }
    cu.wave.pc = instruction.address;
    Err(Exit::Waiting)
}

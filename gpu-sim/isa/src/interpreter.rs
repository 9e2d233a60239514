//! The loop that runs one wave.

use crate::arch::Family;
use crate::code::{Block, Blocks};
use crate::cu::Cu;
use crate::exit::{Exit, Step};
use crate::halves::{bits_loaded, bits_read};
use crate::instruction::{Extra, Instruction};
use crate::lanes::Lanes;
use crate::operand::{Counter, Source};
use crate::waits::{MemoryInstruction, Waits};
use crate::wave::{POISON, State};
use crate::{Effort, Stop, check, trap};

/// Why a wave's turn ended.
pub enum Pause {
    Waiting,
    InvalidateCode,
    Other,
}

/// Runs the wave until it pauses or `spent`, a count of instructions, passes `limit`. It adds
/// what it runs to `effort`.
pub fn run(
    cu: &mut Cu,
    blocks: &Blocks,
    spent: &mut u64,
    limit: u64,
    effort: &mut Effort,
) -> Result<Pause, Stop> {
    while *spent <= limit {
        let block = blocks.at(cu.wave.pc, cu.memory)?;
        provide_registers(cu, block)?;
        *spent += block.instructions.len() as u64;
        *effort += block.effort;
        cu.wave.pc = block.end;
        let Err((exit, address)) = run_block(cu, block) else {
            continue;
        };
        match exit {
            Exit::Parked => {}
            Exit::Waiting => return Ok(Pause::Waiting),
            Exit::InvalidateCode => return Ok(Pause::InvalidateCode),
            Exit::Trap(cause) => {
                cu.report_trap(address, cause);
                trap::enter(cu.wave, cu.dispatch.trap_handler, cause, address);
            }
            Exit::Stop(stop) => return Err(*stop),
        }
        if cu.wave.state != State::Ready {
            break;
        }
    }
    Ok(Pause::Other)
}

#[inline(always)]
fn run_block(cu: &mut Cu, block: &Block) -> Result<(), (Exit, u64)> {
    if cu.wave.waits.is_some() || cu.is_checked() {
        return run_block_with_checks(cu, block);
    }
    for instruction in &block.instructions {
        (instruction.effect)(cu, instruction).map_err(|exit| (exit, instruction.address))?;
    }
    Ok(())
}

#[inline(never)]
fn run_block_with_checks(cu: &mut Cu, block: &Block) -> Result<(), (Exit, u64)> {
    let is_checked = cu.is_checked();
    for instruction in &block.instructions {
        let at = |exit| (exit, instruction.address);
        if let Some(waits) = &mut cu.wave.waits {
            issue(waits, instruction, cu.wave.family, cu.wave.wave32).map_err(at)?;
        }
        if is_checked && !cu.doubts().is_empty() {
            check::doubts::before(cu, instruction);
        }
        (instruction.effect)(cu, instruction).map_err(at)?;
    }
    Ok(())
}

fn provide_registers(cu: &mut Cu, block: &Block) -> Result<(), Stop> {
    let (allocated, used) = (cu.wave.vgpr_count, block.vgprs[usize::from(cu.wave.wave32)]);
    if used > allocated {
        let message = format!(
            "code uses v{}, but the dispatch has {allocated} registers",
            used - 1
        );
        return Err(Stop::Violation {
            pc: cu.wave.pc,
            message,
        });
    }
    if block.vgprs_and_accumulators > cu.wave.vgprs.len() {
        cu.wave
            .vgprs
            .resize(block.vgprs_and_accumulators, Lanes([POISON; 64]));
    }
    Ok(())
}

/// Checks an instruction's sources, then records what it loads.
#[inline]
fn issue(waits: &mut Waits, instruction: &Instruction, family: Family, wave32: bool) -> Step {
    if waits.has_loads() {
        for part in instruction.parts() {
            check_sources(waits, part, &part.sources, wave32)?;
        }
        if let Extra::UpperSources(upper) = &instruction.extra {
            check_sources(waits, instruction, upper, wave32)?;
        }
    }
    let operation = instruction.operation;
    if operation.counter != Counter::None {
        let issued = MemoryInstruction {
            name: instruction.name,
            address: instruction.address,
            counter: operation.counter,
            result: instruction.result,
            result_kind: operation.result,
            result_bits: bits_loaded(instruction),
            into_lds: instruction.into_lds,
        };
        waits.record(&issued, family);
    }
    Ok(())
}

#[inline]
fn check_sources(
    waits: &Waits,
    instruction: &Instruction,
    sources: &[Source; 4],
    wave32: bool,
) -> Step {
    for (index, source) in sources.iter().enumerate() {
        let words = source.kind.words(wave32);
        let bits = || bits_read(instruction, index, source);
        waits.check(
            instruction.name,
            instruction.address,
            source.operand,
            words,
            bits,
        )?;
    }
    Ok(())
}

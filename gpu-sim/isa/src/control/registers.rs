//! The hardware registers behind `s_getreg` and `s_setreg`, and the instructions that set `MODE`.

use crate::Clock;
use crate::arch::Family;
use crate::cu::{Cu, Step, unimplemented};
use crate::instruction::Instruction;
use crate::operation::{Form, Kind, Operation};
use crate::wave::{Wave, sgpr};

const MODE: i32 = 1;
const STATUS: i32 = 2;
const TRAPSTS: i32 = 3;
const HW_ID: i32 = 4;
const GPR_ALLOC: i32 = 5;
const LDS_ALLOC: i32 = 6;
const IB_STS: i32 = 7;
const SH_MEM_BASES: i32 = 15;
const FLAT_SCR_LO: i32 = 20;
const FLAT_SCR_HI: i32 = 21;
const HW_ID1: i32 = 23;
const HW_ID2: i32 = 24;
const SHADER_CYCLES: i32 = 29;

/// In `MODE`: a clamp turns NaN into 0.
pub const MODE_DX10_CLAMP: u32 = 1 << 8;
/// In `MODE`: `m0` is added to the numbers of vector registers.
pub const MODE_GPR_INDEXING: u32 = 1 << 27;
const STATUS_HALT: u32 = 1 << 13;

/// The operation called `s_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "getreg_b32" => Operation::new(Kind::B32, &[], |cu, instruction| {
            let (shift, mask) = field(instruction);
            let value = read(cu, instruction.immediate & 63).ok_or_else(|| unknown_register(instruction))?;
            cu.wave.sgprs[instruction.result.register()] = (value & mask) >> shift;
            Ok(())
        }),
        "setreg_b32" => Operation::new(Kind::None, &[Kind::None, Kind::B32], write),
        "setreg_imm32_b32" => {
            Operation::new(Kind::None, &[Kind::None, Kind::B32], write).form(Form::Literal(1))
        }
        "round_mode" => {
            set(&[], |cu, instruction| replace(&mut cu.wave.mode, 0, 15, instruction.immediate as u32))
        }
        "denorm_mode" => {
            set(&[], |cu, instruction| replace(&mut cu.wave.mode, 4, 15, instruction.immediate as u32))
        }
        "set_gpr_idx_on" => set(&[Kind::B32], |cu, instruction| {
            cu.wave.mode |= MODE_GPR_INDEXING;
            set_index(cu, instruction);
            set_indexed_operands(cu, instruction);
        }),
        "set_gpr_idx_idx" => set(&[Kind::B32], set_index),
        "set_gpr_idx_mode" => set(&[], set_indexed_operands),
        "set_gpr_idx_off" => set(&[], |cu, _| cu.wave.mode &= !MODE_GPR_INDEXING),
        _ => return None,
    })
}

/// The `STATUS` register.
pub fn status(wave: &Wave) -> u32 {
    const TRAP_ENABLED_AND_VALID: u32 = 1 << 6 | 1 << 16;
    u32::from(wave.scc)
        | u32::from(wave.in_trap_handler) << 5
        | u32::from(wave.exec() == 0) << 9
        | u32::from(wave.mask(sgpr::VCC) == 0) << 10
        | if wave.halt { STATUS_HALT } else { 0 }
        | TRAP_ENABLED_AND_VALID
}

fn set(sources: &[Kind], effect: fn(&mut Cu, &Instruction)) -> Operation {
    Operation::new(Kind::None, sources, move |cu, instruction| {
        effect(cu, instruction);
        Ok(())
    })
}

fn replace(register: &mut u32, shift: u32, mask: u32, value: u32) {
    *register = *register & !(mask << shift) | (value & mask) << shift;
}

fn set_index(cu: &mut Cu, instruction: &Instruction) {
    let index = cu.word(instruction.sources[0].operand);
    replace(&mut cu.wave.sgprs[sgpr::M0], 0, 0xff, index);
}

fn set_indexed_operands(cu: &mut Cu, instruction: &Instruction) {
    replace(&mut cu.wave.sgprs[sgpr::M0], 12, 15, instruction.immediate as u32);
}

/// The shift and the mask of the bits that an instruction names.
fn field(instruction: &Instruction) -> (u32, u32) {
    let (shift, last_bit) = (instruction.immediate as u32 >> 6 & 31, instruction.immediate as u32 >> 11 & 31);
    (shift, u32::MAX >> (31 - last_bit) << shift)
}

fn unknown_register(instruction: &Instruction) -> crate::cu::Exit {
    unimplemented(instruction, &format!(" on hardware register {}", instruction.immediate & 63))
}

fn read(cu: &mut Cu, id: i32) -> Option<u32> {
    let wave = &*cu.wave;
    Some(match (id, wave.family) {
        (MODE, _) => wave.mode,
        (STATUS, _) => status(wave),
        (TRAPSTS, _) => wave.trap_status,
        (HW_ID, _) => wave.seat,
        (HW_ID1, Family::Gfx10) => wave.seat & 0xff | (wave.seat >> 8 & 3) << 10 | wave.seat >> 10 << 16,
        (GPR_ALLOC, _) => (wave.vgpr_count as u32 / 4 - 1) << 8,
        (LDS_ALLOC, _) => (size_of_val(cu.lds) as u32 / 256) << 12,
        // Nothing is ever outstanding, and there is one queue as far as a wave can tell.
        (IB_STS, _) | (HW_ID2, Family::Gfx10) => 0,
        (SH_MEM_BASES, _) => {
            (cu.dispatch.shared_aperture >> 48 << 16 | cu.dispatch.private_aperture >> 48) as u32
        }
        (FLAT_SCR_LO, Family::Gfx10) => wave.sgprs[sgpr::HIDDEN_FLAT_SCRATCH],
        (FLAT_SCR_HI, Family::Gfx10) => wave.sgprs[sgpr::HIDDEN_FLAT_SCRATCH + 1],
        (SHADER_CYCLES, Family::Gfx10) => cu.memory.bus.clock(Clock::Shader) as u32 & 0xf_ffff,
        _ => return None,
    })
}

fn write(cu: &mut Cu, instruction: &Instruction) -> Step {
    let id = instruction.immediate & 63;
    let (shift, mask) = field(instruction);
    let old = read(cu, id).ok_or_else(|| unknown_register(instruction))?;
    let value = old & !mask | cu.word(instruction.sources[1].operand) << shift & mask;
    let wave = &mut *cu.wave;
    match id {
        MODE => wave.mode = value,
        TRAPSTS => wave.trap_status = value,
        STATUS if wave.in_trap_handler => (wave.scc, wave.halt) = (value & 1 != 0, value & STATUS_HALT != 0),
        FLAT_SCR_LO => wave.sgprs[sgpr::HIDDEN_FLAT_SCRATCH] = value,
        FLAT_SCR_HI => wave.sgprs[sgpr::HIDDEN_FLAT_SCRATCH + 1] = value,
        // The others are read-only.
        _ => {}
    }
    Ok(())
}

//! The hardware registers behind `s_getreg` and `s_setreg`, and the instructions that set `MODE`.

use crate::Clock;
use crate::arch::Family;
use crate::cu::Cu;
use crate::exit::Step;
use crate::instruction::{Instruction, Operation, unimplemented};
use crate::operand::{Form, Kind};
use crate::wave::{Wave, sgpr};

const MODE: i32 = 1;
const STATUS: i32 = 2;
const TRAPSTS: i32 = 3;
const HW_ID: i32 = 4;
const STATE_PRIV: i32 = 4;
const GPR_ALLOC: i32 = 5;
const LDS_ALLOC: i32 = 6;
const IB_STS: i32 = 7;
const SH_MEM_BASES: i32 = 15;
const EXCP_FLAG_PRIV: i32 = 17;
const EXCP_FLAG_USER: i32 = 18;
const TRAP_CTRL: i32 = 19;
const XCC_ID: i32 = 20;
const FLAT_SCR_LO: i32 = 20;
const FLAT_SCR_HI: i32 = 21;
const HW_ID1: i32 = 23;
const HW_ID2: i32 = 24;
const SCHED_MODE: i32 = 26;
const SHADER_CYCLES: i32 = 29;
const SHADER_CYCLES_HI: i32 = 30;

/// In `MODE`: a clamp turns NaN into 0.
pub const MODE_DX10_CLAMP: u32 = 1 << 8;
/// In `MODE`: `m0` is added to the numbers of vector registers.
pub const MODE_GPR_INDEXING: u32 = 1 << 27;
/// The bits of `MODE` that say "round to nearest and keep denormals" in every format.
pub const DEFAULT_FLOAT_MODE: u32 = 0xf0;

/// The operation called `s_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "getreg_b32" => Operation::new(Kind::B32, &[], |cu, instruction| {
            let (shift, mask) = field(instruction);
            let value = read(cu, instruction.immediate & 63)
                .ok_or_else(|| unknown_register(instruction))?;
            cu.wave.sgprs[instruction.result.register()] = (value & mask) >> shift;
            Ok(())
        }),
        "setreg_b32" => Operation::new(Kind::None, &[Kind::None, Kind::B32], write),
        "setreg_imm32_b32" => {
            Operation::new(Kind::None, &[Kind::None, Kind::B32], write).form(Form::Literal(1))
        }
        "round_mode" => set(&[], |cu, instruction| {
            replace(&mut cu.wave.mode, 0, 15, instruction.immediate as u32)
        }),
        "denorm_mode" => set(&[], |cu, instruction| {
            replace(&mut cu.wave.mode, 4, 15, instruction.immediate as u32)
        }),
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

/// The register that a trap handler saves and restores, and its bits for SCC and for a halt.
fn saved_register(family: Family) -> (i32, u32, u32) {
    if family >= Family::Gfx12 {
        (STATE_PRIV, 9, 14)
    } else {
        (STATUS, 0, 13)
    }
}

/// The value of that register.
pub fn saved_state(wave: &Wave) -> u32 {
    let (id, scc, halt) = saved_register(wave.family);
    u32::from(wave.scc) << scc
        | u32::from(wave.halt) << halt
        | if id == STATUS { status(wave) } else { 0 }
}

/// The bits of `STATUS` that cannot be written.
fn status(wave: &Wave) -> u32 {
    const TRAP_ENABLED_AND_VALID: u32 = 1 << 6 | 1 << 16;
    u32::from(wave.in_trap_handler) << 5
        | u32::from(wave.exec() == 0) << 9
        | u32::from(wave.mask(sgpr::VCC) == 0) << 10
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
    replace(
        &mut cu.wave.sgprs[sgpr::M0],
        12,
        15,
        instruction.immediate as u32,
    );
}

/// The shift and the mask of the bits that an instruction names.
fn field(instruction: &Instruction) -> (u32, u32) {
    let (shift, last_bit) = (
        instruction.immediate as u32 >> 6 & 31,
        instruction.immediate as u32 >> 11 & 31,
    );
    (shift, u32::MAX >> (31 - last_bit) << shift)
}

fn unknown_register(instruction: &Instruction) -> crate::exit::Exit {
    unimplemented(
        instruction,
        &format!(" on hardware register {}", instruction.immediate & 63),
    )
}

fn read(cu: &mut Cu, id: i32) -> Option<u32> {
    use Family::{Gfx9, Gfx10, Gfx11, Gfx12};
    let wave = &*cu.wave;
    let vgpr_granules = (wave.vgpr_count as u32 / 4).saturating_sub(1);
    Some(match (id, wave.family) {
        (MODE, _) => wave.mode,
        (STATUS, Gfx12) => status(wave),
        (STATUS, _) | (STATE_PRIV, Gfx12) => saved_state(wave),
        (TRAPSTS, Gfx9 | Gfx10 | Gfx11) | (EXCP_FLAG_PRIV, Gfx12) => wave.trap_status,
        (HW_ID, Gfx9 | Gfx10) => wave.seat,
        (XCC_ID, Gfx9) => wave.xcc,
        (GPR_ALLOC, Gfx9 | Gfx10) => vgpr_granules << 8,
        (GPR_ALLOC, _) => vgpr_granules << 12,
        (LDS_ALLOC, _) => (size_of_val(cu.lds) as u32 / 256) << 12,
        (SH_MEM_BASES, Gfx9 | Gfx10 | Gfx11) => {
            (cu.dispatch.shared_aperture >> 48 << 16 | cu.dispatch.private_aperture >> 48) as u32
        }
        // Nothing is ever outstanding, and no float exception is raised.
        (IB_STS, _) | (EXCP_FLAG_USER | TRAP_CTRL | SCHED_MODE, Gfx12) => 0,
        (_, Gfx9) => return None,
        (HW_ID1, _) => wave.seat & 0xff | (wave.seat >> 8 & 3) << 10 | wave.seat >> 10 << 16,
        // There is one queue, as far as a wave can tell.
        (HW_ID2, _) => 0,
        (FLAT_SCR_LO, _) => wave.sgprs[sgpr::HIDDEN_FLAT_SCRATCH],
        (FLAT_SCR_HI, _) => wave.sgprs[sgpr::HIDDEN_FLAT_SCRATCH + 1],
        (SHADER_CYCLES, Gfx12) => cu.memory.bus.clock(Clock::Shader) as u32,
        (SHADER_CYCLES, _) => cu.memory.bus.clock(Clock::Shader) as u32 & 0xf_ffff,
        (SHADER_CYCLES_HI, Gfx12) => (cu.memory.bus.clock(Clock::Shader) >> 32) as u32,
        _ => return None,
    })
}

fn write(cu: &mut Cu, instruction: &Instruction) -> Step {
    let id = instruction.immediate & 63;
    let (shift, mask) = field(instruction);
    let old = read(cu, id).ok_or_else(|| unknown_register(instruction))?;
    let value = old & !mask | cu.word(instruction.sources[1].operand) << shift & mask;
    let wave = &mut *cu.wave;
    let (saved, scc, halt) = saved_register(wave.family);
    match id {
        MODE => wave.mode = value,
        TRAPSTS | EXCP_FLAG_PRIV => wave.trap_status = value,
        _ if id == saved && wave.in_trap_handler => {
            (wave.scc, wave.halt) = (value >> scc & 1 != 0, value >> halt & 1 != 0)
        }
        FLAT_SCR_LO | FLAT_SCR_HI if wave.family == Family::Gfx10 => {
            wave.sgprs[sgpr::HIDDEN_FLAT_SCRATCH + (id - FLAT_SCR_LO) as usize] = value
        }
        // The others are read-only.
        _ => {}
    }
    Ok(())
}

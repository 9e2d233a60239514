//! From machine code to [`Instruction`]s.

mod buffer;
mod describe;
mod dpp;
mod dual;
mod flat;
mod image;
mod memory;
mod operand;
mod packed;
mod scalar;
mod table;
mod vector;

use std::sync::LazyLock;

pub use describe::{Description, describe};

use crate::arch::Family;
use crate::instruction::{Instruction, Operation};
use crate::{Arch, Stop, control};

const ILLEGAL: &str = "an illegal instruction";
static TRAPS: LazyLock<Operation> = LazyLock::new(control::illegal);
static STOPS: LazyLock<Operation> = LazyLock::new(control::unknown);

/// Why there is no instruction to run.
enum Failure {
    /// Hardware would trap.
    Illegal,
    /// Hardware has it and the simulator does not.
    Unknown(&'static str),
    Fetch(Stop),
}

type Decoded<T = Instruction> = Result<T, Failure>;

/// Reads one instruction.
struct Decoder<'a> {
    arch: Arch,
    family: Family,
    address: u64,
    /// The words before any literal, as far as they have been read.
    bits: u128,
    length: u64,
    literal: Option<u32>,
    fetch: &'a mut dyn FnMut(u64) -> Result<u32, Stop>,
}

/// The instruction at `address`, and its length in bytes. What cannot be decoded becomes an
/// instruction that traps or stops when it is reached.
pub fn instruction(
    arch: Arch,
    address: u64,
    fetch: &mut dyn FnMut(u64) -> Result<u32, Stop>,
) -> Result<(Instruction, u64), Stop> {
    let bits = fetch(address)?.into();
    let mut decoder = Decoder {
        arch,
        family: arch.traits().family,
        address,
        bits,
        length: 4,
        literal: None,
        fetch,
    };
    let instruction = match decoder.any() {
        Ok(instruction) => instruction.finished(),
        Err(Failure::Illegal) => Instruction::new(&TRAPS, ILLEGAL, address),
        Err(Failure::Unknown(name)) => Instruction {
            immediate: bits as i32,
            ..Instruction::new(&STOPS, name, address)
        },
        Err(Failure::Fetch(stop)) => return Err(stop),
    };
    Ok((instruction, decoder.length))
}

impl Decoder<'_> {
    fn any(&mut self) -> Decoded {
        use Family::{Gfx9, Gfx10, Gfx11, Gfx12};
        match self.field(23, 9) {
            0x000..=0x0f7 => return self.vop2(),
            0x0f8..=0x0fb => return self.vopc(),
            0x0fc..=0x0ff => return self.vop1(),
            0x100..=0x15f => return self.sop2(),
            0x160..=0x17c => return self.sopk(),
            0x17d => return self.sop1(),
            0x17e => return self.sopc(),
            0x17f => return self.sopp(),
            _ => {}
        }
        let long: fn(&mut Self) -> Decoded = match (self.field(26, 6), self.family) {
            (0x30, Gfx9) | (0x3d, Gfx10 | Gfx11 | Gfx12) => Self::smem,
            (0x34, Gfx9) if self.field(23, 3) == 7 => Self::vop3p,
            (0x33, Gfx11 | Gfx12) if self.field(24, 2) != 0 => {
                return Err(Failure::Unknown("interpolation"));
            }
            (0x33, Gfx10 | Gfx11 | Gfx12) => Self::vop3p,
            (0x34, Gfx9) | (0x35, Gfx10 | Gfx11 | Gfx12) => Self::vop3,
            (0x32, Gfx11 | Gfx12) => Self::vopd,
            (0x36, _) => Self::ds,
            (0x37, Gfx9 | Gfx10 | Gfx11) | (0x3b, Gfx12) => Self::flat,
            (0x38 | 0x3a, Gfx9 | Gfx10 | Gfx11) | (0x31, Gfx12) => Self::buffer,
            (0x3c, Gfx9 | Gfx10 | Gfx11) | (0x34 | 0x39, Gfx12) => Self::image,
            _ => return Err(Failure::Illegal),
        };
        self.extend()?;
        long(self)
    }

    fn next_word(&mut self) -> Decoded<u32> {
        let word = (self.fetch)(self.address.wrapping_add(self.length)).map_err(Failure::Fetch)?;
        self.length += 4;
        Ok(word)
    }

    /// Adds the next word to `bits`.
    fn extend(&mut self) -> Decoded<()> {
        let position = 8 * self.length;
        self.bits |= u128::from(self.next_word()?) << position;
        Ok(())
    }

    fn field(&self, first: u32, count: u32) -> u32 {
        (self.bits >> first & ((1 << count) - 1)) as u32
    }

    fn signed_field(&self, first: u32, count: u32) -> i32 {
        (self.field(first, count) << (32 - count)) as i32 >> (32 - count)
    }

    fn bit(&self, index: u32) -> bool {
        self.field(index, 1) != 0
    }

    /// An instruction with no operands yet.
    fn start(&self, section: &'static str, opcode: u32) -> Decoded {
        let entry = table::find(self.arch, section, opcode).ok_or(Failure::Illegal)?;
        let operation = entry.operation().ok_or(Failure::Unknown(entry.name))?;
        let keeps_other_half = !self.arch.traits().register_ecc;
        Ok(Instruction {
            keeps_other_half,
            ..Instruction::new(operation, entry.name, self.address)
        })
    }
}

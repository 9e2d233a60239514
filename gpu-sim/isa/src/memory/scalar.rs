//! Scalar memory instructions, and the clocks that share their encoding.

use super::atomic::Atomic;
use super::buffer::Descriptor;
use super::transfer::Layout;
use super::{cache_control, slot};
use crate::check::{self, LaneAccess};
use crate::cu::Cu;
use crate::exit::{Cause, Exit};
use crate::instruction::{Instruction, Operation};
use crate::operand::{Counter, Field, Form, Kind, Operand};
use crate::{Access, AccessKind, CacheOp, Clock, Stop, Unit, host};

/// The operation called `s_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    let operation = match name {
        "dcache_inv" | "dcache_inv_vol" => cache_control(CacheOp::InvalidateScalar),
        "dcache_wb" | "dcache_wb_vol" => cache_control(CacheOp::WriteBackScalar),
        "gl1_inv" => cache_control(CacheOp::InvalidateShaderArray),
        "atc_probe" | "atc_probe_buffer" | "dcache_discard" | "dcache_discard_x2" => {
            Operation::nothing()
        }
        _ if name.contains("prefetch_") => Operation::nothing(),
        "memtime" => clock(Clock::Shader),
        "memrealtime" => clock(Clock::RealTime),
        _ => {
            let (base, name) = name
                .strip_prefix("buffer_")
                .map_or((Kind::B64, name), |name| (Kind::Words(4), name));
            match name.split_once('_')? {
                ("load", size @ ("i8" | "u8" | "i16" | "u16")) => {
                    load_part(base, Layout::named(size)?)
                }
                ("load", size) => load(base, word_count(size)?),
                ("store", size) => store(base, word_count(size)?),
                ("atomic", name) => atomic(base, Atomic::global(name)?),
                _ => return None,
            }
        }
    };
    Some(operation.counted(Counter::Scalar))
}

fn word_count(size: &str) -> Option<u8> {
    match size.strip_prefix('b') {
        Some(bits) => Some((bits.parse::<u32>().ok()? / 32) as u8),
        None => size
            .strip_prefix("dwordx")
            .map_or((size == "dword").then_some(1), |count| count.parse().ok()),
    }
}

fn clock(clock: Clock) -> Operation {
    Operation::new(Kind::B64, &[], move |cu, instruction| {
        let count = cu.memory.bus.clock(clock);
        cu.wave.set_pair(instruction.result.register(), count);
        Ok(())
    })
}

/// The address of the first word, and how many bytes from there are in range.
fn locate(cu: &Cu, instruction: &Instruction) -> (u64, u64) {
    locate_aligned(cu, instruction, 4)
}

fn locate_aligned(cu: &Cu, instruction: &Instruction, alignment: u64) -> (u64, u64) {
    let aligned = |address: u64| address & !(alignment - 1);
    let base = instruction.sources[slot::BASE];
    let offset = i64::from(cu.word(instruction.sources[slot::OFFSET].operand))
        + i64::from(instruction.immediate);
    if base.kind == Kind::B64 {
        return (
            aligned(cu.pair(base.operand).wrapping_add_signed(offset)),
            u64::MAX,
        );
    }
    let descriptor = Descriptor::read(cu.wave, base.operand);
    let size = u64::from(descriptor.records) * u64::from(descriptor.stride.max(1));
    (
        aligned(descriptor.base.wrapping_add_signed(offset)),
        size.saturating_sub(aligned(offset as u64)),
    )
}

/// Where `bytes` bytes, aligned to their size, lie in the host.
fn pointer(
    cu: &mut Cu,
    instruction: &Instruction,
    kind: AccessKind,
    address: u64,
    bytes: u64,
) -> Result<*mut u8, Exit> {
    let (policy, pc) = (instruction.policy, instruction.address);
    let access = Access {
        kind,
        unit: Unit::Scalar,
        glc: policy.glc,
        slc: false,
        dlc: policy.dlc,
    };
    let span = cu.memory.span(address, access, pc)?;
    if span.holds(address, bytes) {
        Ok(span.pointer(address))
    } else {
        Err(Stop::Fault {
            pc,
            address,
            access,
        }
        .into())
    }
}

/// Shows the checks an access of `bytes` bytes, if they are on.
#[inline(always)]
fn announce(cu: &mut Cu, instruction: &Instruction, kind: AccessKind, address: u64, bytes: u64) {
    if cu.is_checked() && bytes != 0 {
        let access = LaneAccess {
            instruction,
            kind,
            bytes: bytes as usize,
            register: instruction.result,
            first_byte: 0,
        };
        check::global::scalar_access(cu, &access, address);
    }
}

/// Splits `words` words into pieces of one or two, so that no aligned 64-bit value is torn. Gives
/// each piece's first word, address and size in bytes.
fn pieces(address: u64, in_range: u64, words: u8) -> impl Iterator<Item = (usize, u64, u64)> {
    let words = u64::from(words).min(in_range.div_ceil(4));
    let step = if address.is_multiple_of(8) && words.is_multiple_of(2) {
        2
    } else {
        1
    };
    (0..words).step_by(step).map(move |word| {
        (
            word as usize,
            address.wrapping_add(4 * word),
            4 * step as u64,
        )
    })
}

fn load(base: Kind, words: u8) -> Operation {
    Operation::new(
        Kind::Words(words),
        &[Kind::None, Kind::None, base, Kind::B32],
        move |cu, instruction| {
            let ((address, in_range), first) =
                (locate(cu, instruction), instruction.result.register());
            let bytes = in_range.min(4 * u64::from(words));
            announce(cu, instruction, AccessKind::Read, address, bytes);
            cu.wave.sgprs[first..][..words.into()].fill(0);
            for (word, address, bytes) in pieces(address, in_range, words) {
                let pointer = pointer(cu, instruction, AccessKind::Read, address, bytes)?;
                // SAFETY: the bus vouches for these bytes.
                unsafe {
                    match bytes {
                        4 => cu.wave.sgprs[first + word] = host::read(pointer),
                        _ => cu.wave.set_pair(first + word, host::read(pointer)),
                    }
                }
            }
            Ok(())
        },
    )
}

fn load_part(base: Kind, layout: Layout) -> Operation {
    Operation::new(
        Kind::Words(1),
        &[Kind::None, Kind::None, base, Kind::B32],
        move |cu, instruction| {
            let bytes = layout.bytes as u64;
            let (address, in_range) = locate_aligned(cu, instruction, bytes);
            let mut value = 0;
            if in_range >= bytes {
                announce(cu, instruction, AccessKind::Read, address, bytes);
                let pointer = pointer(cu, instruction, AccessKind::Read, address, bytes)?;
                // SAFETY: the bus vouches for these bytes.
                value = unsafe {
                    if bytes == 1 {
                        host::read::<u8>(pointer).into()
                    } else {
                        host::read::<u16>(pointer).into()
                    }
                };
            }
            cu.wave.sgprs[instruction.result.register()] = Field {
                shift: 0,
                bits: 8 * bytes as u8,
            }
            .extract(value, layout.signed);
            Ok(())
        },
    )
}

fn store(base: Kind, words: u8) -> Operation {
    Operation::new(
        Kind::None,
        &[Kind::None, Kind::Words(words), base, Kind::B32],
        move |cu, instruction| {
            let ((address, in_range), first) = (
                locate(cu, instruction),
                instruction.sources[slot::DATA].operand.register(),
            );
            for (word, address, bytes) in pieces(address, in_range, words) {
                announce(cu, instruction, AccessKind::Write, address, bytes);
                let pointer = pointer(cu, instruction, AccessKind::Write, address, bytes)?;
                let value = cu.wave.pair(first + word);
                // SAFETY: the bus vouches for these bytes.
                unsafe {
                    if bytes == 4 {
                        host::write(pointer, value as u32)
                    } else {
                        host::write(pointer, value)
                    }
                }
            }
            Ok(())
        },
    )
}

fn atomic(base: Kind, atomic: Atomic) -> Operation {
    let (words, bytes) = (atomic.words as u8, 4 * atomic.words as u64);
    let data = Kind::Words(if atomic.has_second_data {
        2 * words
    } else {
        words
    });
    Operation::new(
        Kind::Words(words),
        &[Kind::None, data, base, Kind::B32],
        move |cu, instruction| {
            let ((address, in_range), first) = (
                locate(cu, instruction),
                instruction.sources[slot::DATA].operand.register(),
            );
            if address % bytes != 0 {
                return Err(Exit::Trap(Cause::MemoryViolation));
            }
            let [data, second] = [first, first + atomic.words]
                .map(|first| cu.wave.pair(first) & u64::MAX >> (64 - 8 * bytes));
            let mut old = 0;
            if in_range >= bytes {
                announce(cu, instruction, AccessKind::Atomic, address, bytes);
                let pointer = pointer(cu, instruction, AccessKind::Atomic, address, bytes)?;
                // SAFETY: the bus vouches for these bytes, and they are aligned.
                old = unsafe { atomic.apply(pointer, data, second) };
            }
            if let Operand::Scalar(first) = instruction.result {
                (0..atomic.words).for_each(|word| {
                    cu.wave.sgprs[usize::from(first) + word] = (old >> (32 * word)) as u32
                });
            }
            Ok(())
        },
    )
    .form(Form::Atomic)
}

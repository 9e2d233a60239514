//! `ds_` instructions on the local data share.

use super::atomic::Atomic;
use super::request::{Request, address_register, with_staging};
use super::transfer::{Layout, Transfer};
use super::{exchange, gws};
use crate::cu::Cu;
use crate::exit::Step;
use crate::instruction::{Instruction, Operation};
use crate::lanes::{Lanes, vectorized};
use crate::operand::{Counter, Kind};

const WORD: Kind = Kind::B32;
/// gfx11 renamed these. Its `cmpstore` also takes its operands in the order of a global `cmpswap`.
const NEWER_SPELLINGS: [(&str, &str); 6] = [
    ("cmpstore", "cmpswap"),
    ("storexchg", "wrxchg"),
    ("store", "write"),
    ("load", "read"),
    ("_2addr", "2"),
    ("_stride64", "st64"),
];

/// The operation called `ds_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    if let Some(name) = name.strip_prefix("gws_") {
        return gws::operation(name);
    }
    let name = &*NEWER_SPELLINGS
        .iter()
        .fold(name.to_owned(), |name, (new, old)| name.replace(new, old));
    let operation = match name {
        "nop" => Operation::nothing(),
        "append" => count_lanes(u32::wrapping_add),
        "consume" => count_lanes(u32::wrapping_sub),
        "read_addtid_b32" => by_lane(WORD, Kind::None, Transfer::Load(Layout::named("b32")?)),
        "write_addtid_b32" => by_lane(Kind::None, WORD, Transfer::Store(Layout::named("b32")?)),
        _ => exchange::operation(name).or_else(|| addressed(name))?,
    };
    Some(operation.counted(Counter::Lds))
}

fn addressed(name: &str) -> Option<Operation> {
    let (returns, name) = (
        name.starts_with("read") || name.contains("_rtn_"),
        name.replace("_rtn_", "_"),
    );
    let (stem, rest) = name.split_once('_')?;
    // A paired instruction has two offsets, counted in elements or in 64s of them.
    let (stem, pair_scale) = match stem {
        "read2" | "write2" | "wrxchg2" => (stem.strip_suffix('2')?, Some(1)),
        _ => stem
            .strip_suffix("2st64")
            .map_or((stem, None), |stem| (stem, Some(64))),
    };
    let transfer = match stem {
        "read" => Transfer::Load(Layout::named(rest)?),
        "write" => Transfer::Store(Layout::named(rest)?),
        _ => Transfer::Atomic(Atomic::typed(&format!("{stem}_{rest}"))?),
    };
    let words = transfer.words() as u8;
    let only_if = |wanted: bool, words: u8| {
        if wanted {
            Kind::Words(words)
        } else {
            Kind::None
        }
    };
    let second_data = match transfer {
        Transfer::Load(_) => false,
        Transfer::Store(_) => pair_scale.is_some(),
        Transfer::Atomic(atomic) => pair_scale.is_some() || atomic.has_second_data,
    };
    let result = only_if(
        returns,
        if pair_scale.is_some() {
            2 * words
        } else {
            words
        },
    );
    let sources = [
        WORD,
        only_if(stem != "read", words),
        only_if(second_data, words),
    ];
    Some(Operation::new(result, &sources, move |cu, instruction| {
        vectorized(
            #[inline(always)]
            || match pair_scale {
                Some(scale) => run_pair(cu, Request::new(transfer, instruction), scale),
                None => {
                    let addresses = at_offset(cu, instruction, instruction.immediate as u32);
                    Request::new(transfer, instruction).lds(cu, &addresses, cu.wave.exec())
                }
            },
        )
    }))
}

#[inline(always)]
fn at_offset(cu: &Cu, instruction: &Instruction, offset: u32) -> Lanes {
    let register = address_register(cu, instruction, 0);
    Lanes(std::array::from_fn(|lane| {
        register[lane].wrapping_add(offset)
    }))
}

#[inline(always)]
fn run_pair(cu: &mut Cu, first: Request, scale: u32) -> Step {
    let (instruction, words) = (first.instruction, first.transfer.words());
    let offset =
        |shift: u32| (instruction.immediate as u32 >> shift & 255) * scale * 4 * words as u32;
    let (first_addresses, second_addresses) = (
        at_offset(cu, instruction, offset(0)),
        at_offset(cu, instruction, offset(8)),
    );
    let second = Request {
        data: first.second_data,
        result: first.result.map(|result| result + words),
        ..first
    };
    let both = |cu: &mut Cu, second: Request| {
        first.lds(cu, &first_addresses, cu.wave.exec())?;
        second.lds(cu, &second_addresses, cu.wave.exec())
    };
    if !matches!(first.transfer, Transfer::Atomic(_)) {
        return both(cu, second);
    }
    // The first exchange's result may overwrite the data of the second.
    with_staging(cu, |cu, staging| {
        cu.wave
            .vgprs
            .copy_within(second.data..second.data + words, staging);
        both(
            cu,
            Request {
                data: staging,
                ..second
            },
        )
    })
}

fn offset_from_m0(cu: &Cu, instruction: &Instruction) -> u32 {
    (cu.wave.m0() & 0xffff) + instruction.immediate as u32
}

fn by_lane(result: Kind, data: Kind, transfer: Transfer) -> Operation {
    Operation::new(result, &[Kind::None, data], move |cu, instruction| {
        let (base, mask) = (offset_from_m0(cu, instruction), cu.wave.exec());
        Request::new(transfer, instruction).lds(
            cu,
            &Lanes(Lanes::IDS.map(|lane| base + 4 * lane)),
            mask,
        )
    })
}

/// Updates a counter by the number of active lanes, and gives them all its old value.
fn count_lanes(update: fn(u32, u32) -> u32) -> Operation {
    Operation::new(WORD, &[], move |cu, instruction| {
        let (address, exec) = (offset_from_m0(cu, instruction) as usize, cu.wave.exec());
        let shift = address / 4 % 2 * 32;
        let old = cu.lds.get_mut(address / 8).map_or(0, |words| {
            let old = (*words >> shift) as u32;
            *words ^= u64::from(old ^ update(old, exec.count_ones())) << shift;
            old
        });
        cu.wave.vgprs[instruction.result.register()].merge(&Lanes([old; 64]), exec);
        Ok(())
    })
}

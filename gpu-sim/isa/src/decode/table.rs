//! Opcode tables.
//!
//! A file in `tables/` has a `[section]` per encoding. Each line gives an opcode and the names,
//! as LLVM spells them, of that opcode and the ones after it. `name=other` borrows the meaning of
//! another name, and `-` removes an opcode that an earlier file gave. `[vop3]` leaves out the long
//! forms of `vop1`, `vop2` and `vopc` instructions.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::instruction::Operation;
use crate::{Arch, alu, control, memory};

/// One opcode.
pub struct Entry {
    pub name: &'static str,
    meaning: &'static str,
    operation: OnceLock<Option<Operation>>,
}

impl Entry {
    /// What it does, if the simulator implements it.
    pub fn operation(&self) -> Option<&Operation> {
        self.operation
            .get_or_init(|| operation_named(self.meaning))
            .as_ref()
    }
}

type Table = HashMap<(&'static str, u32), Entry>;

/// The entry for an opcode of the encoding `section`, if the GPU has it.
pub fn find(arch: Arch, section: &'static str, opcode: u32) -> Option<&'static Entry> {
    static TABLES: [OnceLock<Table>; Arch::ALL.len()] = [const { OnceLock::new() }; _];
    TABLES[arch as usize]
        .get_or_init(|| parse(arch.traits().opcodes))
        .get(&(section, opcode))
}

fn parse(files: &[&'static str]) -> Table {
    let mut table = Table::new();
    let mut section = "";
    for line in files
        .iter()
        .flat_map(|file| file.lines())
        .filter(|line| !line.starts_with('#'))
    {
        if let Some(heading) = line.strip_prefix('[') {
            section = heading.trim_end_matches(']');
        } else if let Some((first, names)) = line.split_once(':') {
            let first: u32 = first
                .parse()
                .expect("a line of an opcode table starts with a number");
            for (opcode, word) in (first..).zip(names.split_whitespace()) {
                let (name, meaning) = word.split_once('=').unwrap_or((word, word));
                match name {
                    "-" => table.remove(&(section, opcode)),
                    _ => table.insert(
                        (section, opcode),
                        Entry {
                            name,
                            meaning,
                            operation: OnceLock::new(),
                        },
                    ),
                };
            }
        }
    }
    table
}

/// The operation with this name, in the spelling of gfx9 where generations differ.
fn operation_named(name: &str) -> Option<Operation> {
    match name.split_once('_')? {
        ("s", rest) => alu::scalar(rest)
            .or_else(|| control::operation(rest))
            .or_else(|| memory::scalar(rest)),
        ("v", rest) => alu::vector(rest),
        ("ds", rest) => memory::lds(rest),
        ("buffer" | "tbuffer", rest) => memory::buffer(rest),
        ("image", _) => memory::image_placeholder(name),
        (segment, rest) => memory::flat(segment, rest),
    }
}

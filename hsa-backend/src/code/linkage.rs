//! What a code object offers to an application that launches its kernels itself: its symbols and
//! its segments.

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::elf::CodeObject;
use crate::error::Result;

const DESCRIPTOR_SIZE: u64 = 64;

/// A loadable part of the file.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Where it is in the file.
    pub file_offset: u64,
    /// The bytes that the file has of it.
    pub file_size: u64,
    /// Where it is from the load address.
    pub offset: u64,
    /// Its bytes in memory. Those that the file lacks are zeros.
    pub size: u64,
}

/// A kernel's descriptor or a variable.
#[derive(Debug)]
pub struct Symbol {
    /// Its name. A descriptor's ends in `.kd`.
    pub name: String,
    /// Where it is from the load address.
    pub offset: u64,
    /// Its bytes.
    pub size: u64,
    /// What it is.
    pub kind: SymbolKind,
}

/// What a symbol is.
#[derive(Clone, Copy, Debug)]
pub enum SymbolKind {
    /// A kernel, with what a dispatch of it needs.
    Kernel {
        /// The bytes of its arguments.
        argument_size: u32,
        /// Their alignment.
        argument_alignment: u32,
        /// The bytes of its static LDS.
        lds_size: u32,
        /// The bytes of stack that it is known to need.
        private_size: u32,
        /// Whether it may need more.
        has_dynamic_stack: bool,
    },
    /// A variable.
    Variable {
        /// That of its section.
        alignment: u64,
        /// Whether its section is read-only.
        is_constant: bool,
    },
}

/// The symbols and the segments of a code object.
#[derive(Debug)]
pub struct Linkage {
    /// What it defines.
    pub symbols: Vec<Symbol>,
    /// What is loaded.
    pub segments: Vec<Segment>,
}

impl Linkage {
    /// Reads the ELF file that `object` was parsed from, and that is so known to be within the
    /// limits.
    pub fn read(file: &[u8], object: &CodeObject) -> Result<Self> {
        let header = FileHeader64::<LE>::parse(file)?;
        let mut segments = Vec::new();
        for segment in header.program_headers(LE, file)? {
            if segment.p_type(LE) == elf::PT_LOAD {
                segments.push(Segment {
                    file_offset: segment.p_offset(LE),
                    file_size: segment.p_filesz(LE),
                    offset: segment.p_vaddr(LE),
                    size: segment.p_memsz(LE),
                });
            }
        }
        let mut sections = BTreeMap::new();
        for section in header.section_headers(LE, file)? {
            if section.sh_flags(LE).contains(elf::SHF_ALLOC) {
                sections.insert(section.sh_addr(LE), section);
            }
        }

        let mut symbols = Vec::new();
        for info in object.kernels() {
            symbols.push(Symbol {
                name: info.symbol.clone(),
                offset: info.descriptor_offset,
                size: DESCRIPTOR_SIZE,
                kind: SymbolKind::Kernel {
                    argument_size: info.argument_size,
                    argument_alignment: info.argument_alignment,
                    lds_size: info.lds_size,
                    private_size: info.private_size,
                    has_dynamic_stack: info.dynamic_stack,
                },
            });
        }
        for (name, (offset, size)) in object.symbols() {
            let section = sections
                .range(..=offset)
                .next_back()
                .map(|(_, section)| section);
            symbols.push(Symbol {
                name: name.into(),
                offset,
                size,
                kind: SymbolKind::Variable {
                    alignment: section.map_or(1, |section| section.sh_addralign(LE)),
                    is_constant: section
                        .is_some_and(|section| !section.sh_flags(LE).contains(elf::SHF_WRITE)),
                },
            });
        }
        symbols.sort_by(|left, right| (left.offset, &left.name).cmp(&(right.offset, &right.name)));
        Ok(Self { symbols, segments })
    }

    /// Where the file has the byte at `offset` from the load address, if it has that byte.
    pub fn file_offset(&self, offset: u64) -> Option<u64> {
        let holds = |segment: &&Segment| offset.wrapping_sub(segment.offset) < segment.file_size;
        let segment = self.segments.iter().find(holds)?;
        segment.file_offset.checked_add(offset - segment.offset)
    }
}

//! A code object: an ELF shared object for one GPU target, versions 4 to 6.
//!
//! The names of the constants are those of LLVM's `AMDGPUUsage`.

use std::collections::HashMap;
use std::sync::Arc;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex};

use super::formats::Formats;
use super::image::Image;
use super::metadata::{KernelInfo, Note};
use crate::error::{Error, Result};
use crate::target::TargetId;

/// The most GPU memory that a code object can occupy, its zeroed globals included.
pub const MAX_LOADED_SIZE: u64 = 256 << 30;
/// How far the initialised part may spread beyond the size of the file.
const MAX_PADDING: u64 = 64 << 20;
/// Instruction prefetch reads up to three cache lines past the end of the code.
const PREFETCH_MARGIN: u64 = 3 * 128;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

type Symbols<'a> = SymbolTable<'a, FileHeader64<LE>>;

/// A word that depends on where the object is loaded.
struct Relocation {
    offset: usize,
    /// Relative to the load address, unless `is_absolute`.
    value: u64,
    is_absolute: bool,
    /// The word takes `width` bytes of the value, after a shift to the right by this.
    shift: u32,
    width: usize,
}

/// How many more bytes parsing may read. Tables and names can overlap, so without a limit a crafted
/// file could take time and memory by the square of its size.
struct Budget(usize);

impl Budget {
    fn spend<'a, T>(&mut self, items: &'a [T]) -> Result<&'a [T]> {
        let left = self.0.checked_sub(size_of_val(items));
        self.0 = left.ok_or_else(|| Error::invalid_code("its tables overlap"))?;
        Ok(items)
    }
}

/// A parsed and checked code object.
pub struct CodeObject {
    target: TargetId,
    /// The initialised part, laid out as in memory. Zeros follow, up to `size`.
    contents: Vec<u8>,
    relocations: Vec<Relocation>,
    size: u64,
    kernels: HashMap<String, KernelInfo>,
    formats: Arc<Formats>,
    /// The offset and size of each global.
    symbols: HashMap<String, (u64, u64)>,
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::invalid_code(error)
    }
}

impl CodeObject {
    /// Parses a whole ELF file.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let header = FileHeader64::<LE>::parse(file)?;
        check_header(header)?;
        let mut budget = Budget(4 * file.len());
        let (contents, size) = lay_out(header, file)?;
        let sections = header.sections(LE, file)?;
        let table = sections.symbols(LE, file, elf::SHT_DYNSYM)?;
        let mut symbols = defined_symbols(&table, size, &mut budget)?;

        let mut relocations = Vec::new();
        for section in sections
            .iter()
            .filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC))
        {
            let Some((entries, _)) = section.rela(LE, file)? else {
                continue;
            };
            for entry in budget.spend(entries)? {
                relocations.extend(Relocation::parse(entry, &table, contents.len())?);
            }
        }

        let mut target = None;
        let mut kernels = HashMap::new();
        let mut formats = Formats::default();
        for note in metadata_notes(header, file, &mut budget)? {
            let note = Note::parse(note)?;
            target = TargetId::from_triple(note.target);
            formats.extend(note.formats.iter().copied());
            for kernel in &note.kernels {
                // A kernel's descriptor is no global, so it leaves the symbols.
                let symbol = symbols.remove(kernel.symbol);
                let Some((offset, descriptor)) =
                    symbol.and_then(|(offset, _)| descriptor_at(&contents, offset))
                else {
                    return Err(Error::invalid_code(format!(
                        "the kernel descriptor {} is missing or points outside the code",
                        kernel.symbol
                    )));
                };
                let info = kernel.check(offset, descriptor)?;
                kernels.insert(info.name.clone(), info);
            }
        }
        let target = target.ok_or_else(|| Error::invalid_code("its metadata names no target"))?;
        Ok(Self {
            target,
            contents,
            relocations,
            size,
            kernels,
            formats: Arc::new(formats),
            symbols,
        })
    }

    /// The GPUs that it runs on.
    pub fn target(&self) -> &TargetId {
        &self.target
    }

    /// The bytes of GPU memory that it occupies.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes that must be mapped for it.
    pub(crate) fn size_with_prefetch(&self) -> u64 {
        self.size + PREFETCH_MARGIN
    }

    /// Its kernels, in no order.
    pub fn kernels(&self) -> impl Iterator<Item = &KernelInfo> {
        self.kernels.values()
    }

    /// The kernel with this mangled name.
    pub(crate) fn kernel(&self, name: &str) -> Option<&KernelInfo> {
        self.kernels.get(name)
    }

    /// The offset and size of a global.
    pub(crate) fn symbol(&self, name: &str) -> Option<(u64, u64)> {
        self.symbols.get(name).copied()
    }

    /// The name, offset and size of each global.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = (&str, (u64, u64))> {
        self.symbols
            .iter()
            .map(|(name, &place)| (name.as_str(), place))
    }

    pub(crate) fn formats(&self) -> Arc<Formats> {
        self.formats.clone()
    }

    /// Takes the initialised part, relocated for `address`.
    pub fn take_contents(&mut self, address: u64) -> Vec<u8> {
        let mut contents = std::mem::take(&mut self.contents);
        for Relocation {
            offset,
            value,
            is_absolute,
            shift,
            width,
        } in self.relocations.drain(..)
        {
            let value = if is_absolute {
                value
            } else {
                value.wrapping_add(address)
            };
            contents[offset..][..width].copy_from_slice(&(value >> shift).to_le_bytes()[..width]);
        }
        contents
    }
}

/// The offset and size of each symbol that lies in the `size` bytes of the loaded object.
fn defined_symbols(
    table: &Symbols<'_>,
    size: u64,
    budget: &mut Budget,
) -> Result<HashMap<String, (u64, u64)>> {
    let mut symbols = HashMap::new();
    for symbol in table
        .iter()
        .filter(|symbol| !symbol.is_undefined(LE) && !symbol.is_absolute(LE))
    {
        let offset = symbol.st_value(LE);
        let length = symbol.st_size(LE);
        if offset.checked_add(length).is_none_or(|end| end > size) {
            return Err(Error::invalid_code("a symbol lies outside its segments"));
        }
        let name = budget.spend(table.symbol_name(LE, symbol)?)?;
        symbols.insert(String::from_utf8_lossy(name).into_owned(), (offset, length));
    }
    Ok(symbols)
}

impl Relocation {
    /// Returns `None` for one that does nothing. `limit` is the length of the initialised part.
    fn parse(entry: &elf::Rela64<LE>, table: &Symbols<'_>, limit: usize) -> Result<Option<Self>> {
        let (base, is_absolute) = match entry.r_sym(LE, false) {
            0 => (0, false),
            index => {
                let symbol = table.symbol(SymbolIndex(index as usize))?;
                if symbol.is_undefined(LE) && !symbol.is_weak() {
                    let name = String::from_utf8_lossy(table.symbol_name(LE, symbol)?);
                    return Err(Error::invalid_code(format!(
                        "it needs the undefined symbol {name}"
                    )));
                }
                (
                    symbol.st_value(LE),
                    symbol.is_undefined(LE) || symbol.is_absolute(LE),
                )
            }
        };
        let (shift, width) = match entry.r_type(LE, false).0 {
            R_AMDGPU_NONE => return Ok(None),
            R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32 => (0, 4),
            R_AMDGPU_ABS32_HI => (32, 4),
            R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => (0, 8),
            other => {
                return Err(Error::invalid_code(format!(
                    "relocation type {other} is unknown"
                )));
            }
        };
        let offset = entry.r_offset.get(LE) as usize;
        if offset.checked_add(width).is_none_or(|end| end > limit) {
            return Err(Error::invalid_code(
                "a relocation lies outside its segments",
            ));
        }
        let value = base.wrapping_add_signed(entry.r_addend.get(LE));
        Ok(Some(Self {
            offset,
            value,
            is_absolute,
            shift,
            width,
        }))
    }
}

/// The bytes of an ELF file, which end with the last thing that its headers describe.
pub(super) fn whole_file(image: Image<'_>) -> Result<&[u8]> {
    if !image.starts_with(&elf::ELFMAG) {
        return Err(Error::invalid_code(
            "it is neither an ELF file nor an offload bundle",
        ));
    }
    if let Some(length) = image.length() {
        return image.bytes(0, length);
    }
    let header = FileHeader64::<LE>::parse(image.bytes(0, size_of::<FileHeader64<LE>>() as u64)?)?;
    let table_end = |offset: u64, count: u16, size: u16| {
        offset.saturating_add(u64::from(count) * u64::from(size))
    };
    let headers_end = table_end(
        header.e_shoff(LE),
        header.e_shnum(LE),
        header.e_shentsize(LE),
    )
    .max(table_end(
        header.e_phoff(LE),
        header.e_phnum(LE),
        header.e_phentsize(LE),
    ));
    let sections = header.section_headers(LE, image.bytes(0, headers_end)?)?;
    let ends = sections
        .iter()
        .filter_map(|section| section.file_range(LE))
        .map(|(at, size)| at.saturating_add(size));
    image.bytes(0, ends.fold(headers_end, u64::max))
}

fn check_header(header: &FileHeader64<LE>) -> Result<()> {
    header.endian()?;
    let ident = header.e_ident();
    if header.e_machine(LE) != elf::EM_AMDGPU
        || ident.os_abi.0 != ELFOSABI_AMDGPU_HSA
        || header.e_type(LE) != elf::ET_DYN
    {
        return Err(Error::invalid_code(
            "it is not a linked AMDGPU HSA code object",
        ));
    }
    // `ELFABIVERSION_AMDGPU_HSA_V2` is 0.
    match u32::from(ident.abi_version) + 2 {
        4..=6 => Ok(()),
        version => Err(Error::invalid_code(format!(
            "it is of version {version}; versions 4 to 6 are supported"
        ))),
    }
}

/// Returns the initialised part as it lies in memory, and the size with the zeros that follow.
fn lay_out(header: &FileHeader64<LE>, file: &[u8]) -> Result<(Vec<u8>, u64)> {
    let mut contents = Vec::new();
    let mut size = 0;
    for segment in header
        .program_headers(LE, file)?
        .iter()
        .filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    {
        let bytes = segment
            .data(LE, file)
            .map_err(|()| Error::invalid_code("a segment is cut short"))?;
        let start = segment.p_vaddr(LE);
        let length = segment.p_memsz(LE);
        let end = start.saturating_add(length);
        if start < size || end > MAX_LOADED_SIZE || bytes.len() as u64 > length {
            return Err(Error::invalid_code("a segment is misplaced"));
        }
        size = end;
        if !bytes.is_empty() {
            if start > file.len() as u64 + MAX_PADDING {
                return Err(Error::invalid_code("its segments lie too far apart"));
            }
            contents.resize(start as usize, 0);
            contents.extend_from_slice(bytes);
        }
    }
    if contents.is_empty() {
        return Err(Error::invalid_code("it has nothing to load"));
    }
    Ok((contents, size))
}

/// The contents of the metadata notes. There are several if the linker did not merge them.
fn metadata_notes<'a>(
    header: &FileHeader64<LE>,
    file: &'a [u8],
    budget: &mut Budget,
) -> Result<Vec<&'a [u8]>> {
    let mut found = Vec::new();
    for segment in header.program_headers(LE, file)? {
        let Some(mut notes) = segment.notes(LE, file)? else {
            continue;
        };
        budget.spend(segment.data(LE, file).unwrap_or_default())?;
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                found.push(note.desc());
            }
        }
    }
    Ok(found)
}

/// The kernel descriptor at `offset`, if it and its entry point are aligned and inside `contents`.
fn descriptor_at(contents: &[u8], offset: u64) -> Option<(u64, &[u8; 64])> {
    /// `kernel_code_entry_byte_offset` is the descriptor's third 64-bit word.
    const ENTRY_WORD: usize = 2;
    const DESCRIPTOR_ALIGNMENT: u64 = 64;
    const ENTRY_ALIGNMENT: u64 = 256;
    let descriptor: &[u8; 64] = contents.get(offset as usize..)?.first_chunk()?;
    let entry =
        offset.checked_add_signed(i64::from_le_bytes(descriptor.as_chunks().0[ENTRY_WORD]))?;
    let is_sound = offset.is_multiple_of(DESCRIPTOR_ALIGNMENT)
        && entry.is_multiple_of(ENTRY_ALIGNMENT)
        && entry < contents.len() as u64;
    is_sound.then_some((offset, descriptor))
}

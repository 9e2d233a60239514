//! A code object: an ELF shared object for one GPU target, versions 2 to 6.
//!
//! The names of the constants are those of LLVM's `AMDGPUUsage`.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex};

use super::descriptor::Descriptor;
use super::formats::Formats;
use super::header;
use super::image::Image;
use super::layout::Layout;
use super::metadata::{KernelInfo, Note};
use crate::error::{Error, Result};
use crate::target::TargetId;

/// Instruction prefetch reads up to three cache lines past the end of the code.
const PREFETCH_MARGIN: u64 = 3 * 128;

/// In version 2, the type of a kernel's symbol.
const STT_AMDGPU_HSA_KERNEL: u8 = 10;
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
    /// The symbol of another code object whose address has yet to be added.
    undefined: Option<String>,
    /// The word takes `width` bytes of the value, after a shift to the right by this.
    shift: u32,
    width: usize,
}

/// A symbol that lies in the loaded object.
#[derive(Clone, Copy)]
struct Symbol {
    offset: u64,
    size: u64,
    kind: SymbolKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SymbolKind {
    Variable,
    Function,
    Descriptor,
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
    symbols: HashMap<String, Symbol>,
    /// If it has line numbers: the whole file, and the address that it gives its first byte. The
    /// GPUs that load it share the file.
    pub(crate) debug_file: Option<(Arc<Vec<u8>>, u64)>,
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::invalid_code(error)
    }
}

impl CodeObject {
    /// Parses a whole ELF file. If it gets the file's memory, it needs no more, unless the file has line
    /// numbers and so is kept.
    pub fn parse<'a>(bytes: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        let bytes = bytes.into();
        let file = &*bytes;
        let header = FileHeader64::<LE>::parse(file)?;
        let version = header::version(header)?;
        let target = header::target(header.e_flags(LE).0, version);
        let mut budget = Budget(4 * file.len());
        let layout = Layout::of(header, file)?;
        let sections = header.sections(LE, file)?;
        let table = sections.symbols(LE, file, elf::SHT_DYNSYM)?;
        // ROCr reads the full table, which is all that a static link has. `strip` leaves the other.
        let mut symbols = HashMap::new();
        for table in [&sections.symbols(LE, file, elf::SHT_SYMTAB)?, &table] {
            add_symbols(&mut symbols, table, &layout, &mut budget)?;
        }

        let mut relocations = Vec::new();
        for section in sections
            .iter()
            .filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC))
        {
            let Some((entries, _)) = section.rela(LE, file)? else {
                continue;
            };
            for entry in budget.spend(entries)? {
                relocations.extend(Relocation::parse(entry, &table, &layout, &mut budget)?);
            }
        }

        let descriptor = |name: &str| {
            let symbol = symbols.get(name);
            symbol
                .and_then(|symbol| Descriptor::at(&layout, file, symbol.offset, version, &target))
                .ok_or_else(|| {
                    Error::invalid_code(format!(
                        "the kernel descriptor {name} is missing or points outside the code"
                    ))
                })
        };
        let mut kernels = HashMap::new();
        let mut formats = Formats::default();
        for note in metadata_notes(header, file, &mut budget)? {
            let note = Note::parse(note)?;
            formats.extend(note.formats.iter().copied());
            for kernel in &note.kernels {
                let info = kernel.check(&descriptor(&kernel.symbol())?)?;
                kernels.insert(info.name.clone(), info);
            }
        }
        let described: HashSet<_> = kernels.values().map(|info| info.symbol.clone()).collect();
        for (name, symbol) in &symbols {
            if symbol.kind == SymbolKind::Descriptor && !described.contains(name) {
                let info = KernelInfo::undescribed(name, &descriptor(name)?)?;
                kernels.entry(info.name.clone()).or_insert(info);
            }
        }
        symbols.retain(|name, symbol| {
            symbol.kind != SymbolKind::Descriptor && !described.contains(name)
        });
        let has_lines = sections.section_by_name(LE, b".debug_line").is_some();
        let (contents, debug_file) = if has_lines {
            let contents = layout.arrange_copy(file);
            (contents, Some((Arc::new(bytes.into_owned()), layout.base)))
        } else {
            (layout.arrange(bytes), None)
        };
        Ok(Self {
            debug_file,
            target,
            contents,
            relocations,
            size: layout.size,
            kernels,
            formats: Arc::new(formats),
            symbols,
        })
    }

    /// Gives it the address of each symbol that it needs from outside, and that `find` knows.
    pub fn link(&mut self, find: impl Fn(&str) -> Option<u64>) {
        for relocation in &mut self.relocations {
            if let Some(address) = relocation.undefined.as_deref().and_then(&find) {
                relocation.value = relocation.value.wrapping_add(address);
                relocation.undefined = None;
            }
        }
    }

    /// A symbol that it still needs from outside. It must not be loaded while there is one.
    pub fn undefined_symbol(&self) -> Option<&str> {
        self.relocations
            .iter()
            .find_map(|relocation| relocation.undefined.as_deref())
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
        self.symbols
            .get(name)
            .map(|symbol| (symbol.offset, symbol.size))
    }

    /// The name, offset and size of each variable.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = (&str, (u64, u64))> {
        self.symbols
            .iter()
            .filter(|(_, symbol)| symbol.kind == SymbolKind::Variable)
            .map(|(name, symbol)| (name.as_str(), (symbol.offset, symbol.size)))
    }

    pub(crate) fn formats(&self) -> Arc<Formats> {
        self.formats.clone()
    }

    /// All that is needed once it is loaded.
    pub(crate) fn without_contents(&self) -> Self {
        Self {
            target: self.target.clone(),
            contents: Vec::new(),
            relocations: Vec::new(),
            size: self.size,
            kernels: self.kernels.clone(),
            formats: self.formats.clone(),
            symbols: self.symbols.clone(),
            debug_file: None,
        }
    }

    /// The initialised part, relocated for `address`. It can be relocated again for another.
    pub fn contents_at(&mut self, address: u64) -> &[u8] {
        for &Relocation {
            offset,
            value,
            is_absolute,
            shift,
            width,
            ..
        } in &self.relocations
        {
            let value = if is_absolute {
                value
            } else {
                value.wrapping_add(address)
            };
            self.contents[offset..][..width]
                .copy_from_slice(&(value >> shift).to_le_bytes()[..width]);
        }
        &self.contents
    }
}

/// Adds the table's global symbols. One that lies outside the segments can be of no use.
fn add_symbols(
    symbols: &mut HashMap<String, Symbol>,
    table: &Symbols<'_>,
    layout: &Layout,
    budget: &mut Budget,
) -> Result<()> {
    for symbol in table.iter() {
        let is_old_kernel = symbol.st_type().0 == STT_AMDGPU_HSA_KERNEL;
        let offset = symbol.st_value(LE).wrapping_sub(layout.base);
        let size = symbol.st_size(LE);
        if symbol.is_undefined(LE)
            || symbol.is_absolute(LE)
            || symbol.is_local() && !is_old_kernel
            || offset.checked_add(size).is_none_or(|end| end > layout.size)
        {
            continue;
        }
        let name = budget.spend(table.symbol_name(LE, symbol)?)?;
        let kind = if is_old_kernel || name.ends_with(b".kd") {
            SymbolKind::Descriptor
        } else if symbol.st_type() == elf::STT_FUNC {
            SymbolKind::Function
        } else {
            SymbolKind::Variable
        };
        symbols.insert(
            String::from_utf8_lossy(name).into_owned(),
            Symbol { offset, size, kind },
        );
    }
    Ok(())
}

impl Relocation {
    /// Returns `None` for one that does nothing.
    fn parse(
        entry: &elf::Rela64<LE>,
        table: &Symbols<'_>,
        layout: &Layout,
        budget: &mut Budget,
    ) -> Result<Option<Self>> {
        let mut undefined = None;
        let (symbol_value, is_absolute) = match entry.r_sym(LE, false) {
            0 => (0, false),
            index => {
                let symbol = table.symbol(SymbolIndex(index as usize))?;
                if symbol.is_undefined(LE) && !symbol.is_weak() {
                    let name = budget.spend(table.symbol_name(LE, symbol)?)?;
                    undefined = Some(String::from_utf8_lossy(name).into_owned());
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
        let offset = entry.r_offset.get(LE).wrapping_sub(layout.base) as usize;
        if offset
            .checked_add(width)
            .is_none_or(|end| end > layout.initialised_size())
        {
            return Err(Error::invalid_code(
                "a relocation lies outside its segments",
            ));
        }
        let mut value = symbol_value.wrapping_add_signed(entry.r_addend.get(LE));
        if !is_absolute {
            value = value.wrapping_sub(layout.base);
        }
        Ok(Some(Self {
            offset,
            value,
            is_absolute,
            undefined,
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

/// The contents of the metadata notes. There are several if the linker did not merge them.
fn metadata_notes<'a>(
    header: &FileHeader64<LE>,
    file: &'a [u8],
    budget: &mut Budget,
) -> Result<Vec<&'a [u8]>> {
    let mut lists = Vec::new();
    for segment in header.program_headers(LE, file)? {
        if let Some(notes) = segment.notes(LE, file)? {
            budget.spend(segment.data(LE, file).unwrap_or_default())?;
            lists.push(notes);
        }
    }
    // A linker script may give the notes no segment.
    if lists.is_empty() {
        for section in header.section_headers(LE, file)? {
            if let Some(notes) = section.notes(LE, file)? {
                budget.spend(section.data(LE, file)?)?;
                lists.push(notes);
            }
        }
    }
    let mut found = Vec::new();
    for mut notes in lists {
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                found.push(note.desc());
            }
        }
    }
    Ok(found)
}

//! A code object: an ELF shared object for one GPU target, versions 4 to 6.

use std::collections::HashMap;
use std::sync::Arc;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex};

use super::metadata::{KernelInfo, Note};
use super::{Image, TargetId};
use crate::hostcall::Formats;
use crate::{Error, Result};

/// The most GPU memory that a code object can occupy, its zeroed globals included.
pub const MAX_LOADED_SIZE: u64 = 256 << 30;
/// How far the initialised part may spread beyond the size of the file.
const MAX_PADDING: u64 = 64 << 20;
const OS_ABI_HSA: u8 = 64;
const NOTE_METADATA: u32 = 32;

/// A word that depends on where the object is loaded.
struct Relocation {
    offset: usize,
    /// Relative to the load address, unless `absolute`.
    value: u64,
    absolute: bool,
    shift: u32,
    width: usize,
}

/// What is left of the bytes that parsing may go through. Headers and names can overlap, and a small
/// file would otherwise take time and memory by the square of its size.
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
    pub(super) size: u64,
    pub(super) kernels: HashMap<String, KernelInfo>,
    pub(super) formats: Arc<Formats>,
    /// The offset and size of each global.
    pub(super) symbols: HashMap<String, (u64, u64)>,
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
        let mut symbols = HashMap::new();
        for symbol in table.iter().filter(|symbol| !symbol.is_undefined(LE) && !symbol.is_absolute(LE)) {
            let (offset, length) = (symbol.st_value(LE), symbol.st_size(LE));
            if offset.checked_add(length).is_none_or(|end| end > size) {
                return Err(Error::invalid_code("a symbol lies outside its segments"));
            }
            symbols.insert(
                String::from_utf8_lossy(budget.spend(table.symbol_name(LE, symbol)?)?).into_owned(),
                (offset, length),
            );
        }

        let mut relocations = Vec::new();
        for section in sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            for entry in budget.spend(section.rela(LE, file)?.map_or(&[][..], |(entries, _)| entries))? {
                let (base, absolute) = match entry.r_sym(LE, false) {
                    0 => (0, false),
                    index => {
                        let symbol = table.symbol(SymbolIndex(index as usize))?;
                        if symbol.is_undefined(LE) && !symbol.is_weak() {
                            let name = String::from_utf8_lossy(table.symbol_name(LE, symbol)?);
                            return Err(Error::invalid_code(format!("it needs the undefined symbol {name}")));
                        }
                        (symbol.st_value(LE), symbol.is_undefined(LE) || symbol.is_absolute(LE))
                    }
                };
                let (shift, width) = match entry.r_type(LE, false).0 {
                    0 => continue,
                    1 | 6 => (0, 4),
                    2 => (32, 4),
                    3 | 13 => (0, 8),
                    other => return Err(Error::invalid_code(format!("relocation type {other} is unknown"))),
                };
                let offset = entry.r_offset.get(LE) as usize;
                if offset.checked_add(width).is_none_or(|end| end > contents.len()) {
                    return Err(Error::invalid_code("a relocation lies outside its segments"));
                }
                let value = base.wrapping_add_signed(entry.r_addend.get(LE));
                relocations.push(Relocation { offset, value, absolute, shift, width });
            }
        }

        let mut target = None;
        let (mut kernels, mut formats) = (HashMap::new(), Formats::default());
        for note in metadata_notes(header, file, &mut budget)? {
            let note = Note::parse(note)?;
            target = TargetId::from_triple(note.target);
            formats.extend(note.formats.iter().copied());
            for kernel in &note.kernels {
                let (offset, descriptor) =
                    descriptor(&contents, symbols.remove(kernel.symbol), kernel.symbol)?;
                let info = kernel.check(offset, descriptor)?;
                kernels.insert(info.name.clone(), info);
            }
        }
        let target = target.ok_or_else(|| Error::invalid_code("its metadata names no target"))?;
        Ok(Self { target, contents, relocations, size, kernels, formats: Arc::new(formats), symbols })
    }

    /// The GPUs that it runs on.
    pub fn target(&self) -> &TargetId {
        &self.target
    }

    /// The bytes of GPU memory that it occupies.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Its kernels, in no order.
    pub fn kernels(&self) -> impl Iterator<Item = &KernelInfo> {
        self.kernels.values()
    }

    /// Takes the initialised part, relocated for `address`.
    pub fn take_contents(&mut self, address: u64) -> Vec<u8> {
        let mut contents = std::mem::take(&mut self.contents);
        for Relocation { offset, value, absolute, shift, width } in self.relocations.drain(..) {
            let value = if absolute { value } else { value.wrapping_add(address) } >> shift;
            contents[offset..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
        contents
    }
}

/// The bytes of an ELF file, which end with the last thing that its headers describe.
pub(super) fn whole_file(image: Image<'_>) -> Result<&[u8]> {
    if !image.starts_with(&elf::ELFMAG) {
        return Err(Error::invalid_code("it is neither an ELF file nor an offload bundle"));
    }
    if let Some(length) = image.length() {
        return image.bytes(0, length);
    }
    let header = FileHeader64::<LE>::parse(image.bytes(0, size_of::<FileHeader64<LE>>() as u64)?)?;
    let table_end =
        |offset: u64, count: u16, size: u16| offset.saturating_add(u64::from(count) * u64::from(size));
    let headers_end = table_end(header.e_shoff(LE), header.e_shnum(LE), header.e_shentsize(LE))
        .max(table_end(header.e_phoff(LE), header.e_phnum(LE), header.e_phentsize(LE)));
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
        || ident.os_abi.0 != OS_ABI_HSA
        || header.e_type(LE) != elf::ET_DYN
    {
        return Err(Error::invalid_code("it is not a linked AMDGPU HSA code object"));
    }
    match u32::from(ident.abi_version) + 2 {
        4..=6 => Ok(()),
        version => {
            Err(Error::invalid_code(format!("it is of version {version}; versions 4 to 6 are supported")))
        }
    }
}

fn lay_out(header: &FileHeader64<LE>, file: &[u8]) -> Result<(Vec<u8>, u64)> {
    let (mut contents, mut size) = (Vec::new(), 0);
    for segment in
        header.program_headers(LE, file)?.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    {
        let bytes = segment.data(LE, file).map_err(|()| Error::invalid_code("a segment is cut short"))?;
        let (start, length) = (segment.p_vaddr(LE), segment.p_memsz(LE));
        let end = start.checked_add(length).filter(|&end| end <= MAX_LOADED_SIZE && start >= size);
        size = end
            .filter(|_| bytes.len() as u64 <= length)
            .ok_or_else(|| Error::invalid_code("a segment is misplaced"))?;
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

/// There are several when objects were linked without merging them.
fn metadata_notes<'a>(
    header: &FileHeader64<LE>,
    file: &'a [u8],
    budget: &mut Budget,
) -> Result<Vec<&'a [u8]>> {
    let mut found = Vec::new();
    for segment in header.program_headers(LE, file)? {
        let Some(mut notes) = segment.notes(LE, file)? else { continue };
        budget.spend(segment.data(LE, file).unwrap_or_default())?;
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == NOTE_METADATA {
                found.push(note.desc());
            }
        }
    }
    Ok(found)
}

fn descriptor<'a>(contents: &'a [u8], symbol: Option<(u64, u64)>, name: &str) -> Result<(u64, &'a [u8; 64])> {
    let checked = symbol.and_then(|(offset, _)| {
        let descriptor: &[u8; 64] = contents.get(offset as usize..)?.first_chunk()?;
        let entry = offset.checked_add_signed(i64::from_le_bytes(descriptor.as_chunks().0[2]))?;
        (offset.is_multiple_of(64) && entry.is_multiple_of(256) && entry < contents.len() as u64)
            .then_some((offset, descriptor))
    });
    checked.ok_or_else(|| {
        Error::invalid_code(format!("the kernel descriptor {name} is missing or points outside the code"))
    })
}

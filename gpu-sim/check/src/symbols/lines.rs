//! Looks addresses up in an ELF file's DWARF, or failing that in its symbols.

use addr2line::Context;
use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use gpu_sim_hub::finding::Frame;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};

/// The most characters in a name or a path. A finding must fit one message to the hub.
const MAX_TEXT: usize = 400;
/// The most frames in a stack.
const MAX_FRAMES: usize = 8;
/// Frames in these files say less than that of the line which called into them.
const HIP_HEADERS: [&str; 3] = ["/include/hip/", "/__clang_hip_", "/__clang_cuda_"];

/// An ELF file.
pub struct Symbols<'a> {
    file: &'a [u8],
    sections: SectionTable<'a, FileHeader64<LE>>,
}

impl<'a> Symbols<'a> {
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(file).ok()?.sections(LE, file);
        Some(Self {
            file,
            sections: sections.ok()?,
        })
    }

    /// The value of a dynamic symbol that the file defines.
    pub fn export(&self, name: &str) -> Option<u64> {
        let table = self.sections.symbols(LE, self.file, elf::SHT_DYNSYM).ok()?;
        let is_wanted = |symbol: &&elf::Sym64<LE>| {
            symbol.st_value(LE) != 0 && table.symbol_name(LE, symbol) == Ok(name.as_bytes())
        };
        Some(table.iter().find(is_wanted)?.st_value(LE))
    }

    /// The frames of the instruction at each address: its own, and those that it is inlined in.
    /// `module` is the file's name.
    pub fn frames(&self, module: Option<&str>, addresses: &[u64]) -> Vec<Frame> {
        let dwarf = self.dwarf();
        let mut frames = Vec::new();
        for &address in addresses {
            let plain = self.function_at(module, address);
            let with_lines = dwarf.as_ref().map(|dwarf| lines_of(dwarf, address, &plain));
            match with_lines {
                Some(with_lines) if !with_lines.is_empty() => frames.extend(with_lines),
                _ => frames.push(plain),
            }
        }
        frames
    }

    fn dwarf(&self) -> Option<Context<EndianSlice<'a, LittleEndian>>> {
        let section = |id: SectionId| {
            let found = self.sections.section_by_name(LE, id.name().as_bytes());
            let data = found
                .filter(|(_, section)| !section.sh_flags(LE).contains(elf::SHF_COMPRESSED))
                .map_or(Ok(&[][..]), |(_, section)| section.data(LE, self.file));
            data.map(|data| EndianSlice::new(data, LittleEndian))
        };
        Context::from_dwarf(Dwarf::load(section).ok()?).ok()
    }

    fn function_at(&self, module: Option<&str>, address: u64) -> Frame {
        let found = [elf::SHT_SYMTAB, elf::SHT_DYNSYM]
            .into_iter()
            .find_map(|kind| {
                let table = self.sections.symbols(LE, self.file, kind).ok()?;
                let symbol = table.iter().find(|symbol| holds(symbol, address))?;
                Some((table.symbol_name(LE, symbol).ok()?, symbol.st_value(LE)))
            });
        frame_without_line(module, found, address)
    }
}

/// Whether a symbol is a function with an instruction at `address`.
pub fn holds(symbol: &elf::Sym64<LE>, address: u64) -> bool {
    symbol.st_type() == elf::STT_FUNC
        && address.wrapping_sub(symbol.st_value(LE)) < symbol.st_size(LE)
}

/// `function` has the name and the start of the function that holds `address`.
pub fn frame_without_line(
    module: Option<&str>,
    function: Option<(&[u8], u64)>,
    address: u64,
) -> Frame {
    Frame {
        function: function.map(|(name, _)| demangle(name)),
        offset: address - function.map_or(0, |(_, start)| start),
        module: module.map(shortened),
        ..Frame::default()
    }
}

fn lines_of(
    dwarf: &Context<EndianSlice<'_, LittleEndian>>,
    address: u64,
    plain: &Frame,
) -> Vec<Frame> {
    let mut frames = Vec::new();
    let Ok(mut found) = dwarf.find_frames(address).skip_all_loads() else {
        return frames;
    };
    while let Ok(Some(frame)) = found.next() {
        let Some(location) = frame.location else {
            continue;
        };
        let function = frame.function.map(|function| demangle(&function.name));
        frames.push(Frame {
            function: function.or_else(|| plain.function.clone()),
            file: location.file.map(shortened),
            line: location.line,
            column: location.column.filter(|&column| column != 0),
            ..plain.clone()
        });
    }
    frames
}

/// Leaves out the frames inside HIP's headers and the device libraries, so that the first is the
/// user's own line. Of too many it keeps the innermost, and the last.
pub fn trimmed(mut frames: Vec<Frame>) -> Vec<Frame> {
    let is_users = |frame: &Frame| {
        let file = frame.file.as_ref();
        file.is_some_and(|file| !HIP_HEADERS.iter().any(|part| file.contains(part)))
    };
    // Without any line of the user's, a library's frames are all that there is to tell.
    if let Some(first) = frames.iter().position(is_users) {
        let is_inside_hip = |frame: &Frame| frame.file.is_some() || frame.module.is_none();
        let inside = frames[..first]
            .iter()
            .take_while(|&frame| is_inside_hip(frame));
        frames.drain(..inside.count());
    }
    if frames.len() > MAX_FRAMES {
        frames.drain(MAX_FRAMES - 1..frames.len() - 1);
    }
    frames
}

pub fn demangle(name: &[u8]) -> String {
    // A plain name such as `f` would pass for a mangled type.
    let symbol = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| name.starts_with(b"_Z"));
    let demangled = symbol.and_then(|symbol| symbol.demangle(&Default::default()).ok());
    shortened(&demangled.unwrap_or_else(|| String::from_utf8_lossy(name).into_owned()))
}

fn shortened(text: &str) -> String {
    if text.len() <= MAX_TEXT {
        return text.into();
    }
    let (head, tail) = (
        text.floor_char_boundary(MAX_TEXT / 2),
        text.ceil_char_boundary(text.len() - MAX_TEXT / 2),
    );
    format!("{}...{}", &text[..head], &text[tail..])
}

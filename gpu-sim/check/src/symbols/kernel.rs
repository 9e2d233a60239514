//! The name and the lines of a kernel.
//!
//! Names come from the loaded code object, which begins with its ELF header and holds its dynamic
//! symbols. Lines are not loaded, so they come from its file.

use std::sync::OnceLock;

use gpu_sim_hub::finding::Frame;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, Sym64};
use object::pod;
use object::read::StringTable;
use object::read::elf::{FileHeader, ProgramHeader, Sym};

use super::debug_list::file_with_bias;
use super::lines::{Symbols, demangle, frame_without_line, holds, trimmed};
use super::modules::OwnMemory;

const PAGE: u64 = 4096;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_STRSZ: u64 = 10;

type Locate = Box<dyn Fn(u64) -> Option<(u64, usize)> + Send + Sync>;

/// A kernel in a GPU's memory. Nothing is read until a name or a line is wanted.
pub struct KernelCode {
    descriptor: u64,
    locate: Locate,
    object: OnceLock<Option<LoadedObject>>,
}

struct LoadedObject {
    /// What the loader has added to the addresses in the file.
    bias: u64,
    symbols: Vec<Sym64<LE>>,
    names: Vec<u8>,
    /// The whole file, if the runtime lists it.
    file: Option<Vec<u8>>,
}

impl KernelCode {
    /// The kernel whose descriptor is at this GPU address. `locate` gives the buffer that holds a GPU
    /// address: its first address, and where that lies in the host.
    pub fn new(
        descriptor: u64,
        locate: impl Fn(u64) -> Option<(u64, usize)> + Send + Sync + 'static,
    ) -> Self {
        Self {
            descriptor,
            locate: Box::new(locate),
            object: OnceLock::new(),
        }
    }

    fn object(&self) -> Option<&LoadedObject> {
        let find = || {
            let memory = OwnMemory::open()?;
            let (start, host) = (self.locate)(self.descriptor)?;
            let read = |address: u64, length| {
                memory.bytes(
                    (host as u64).checked_add(address.checked_sub(start)?)?,
                    length,
                )
            };
            let mut pages = (start / PAGE..=self.descriptor / PAGE).rev();
            let mut object = pages.find_map(|page| LoadedObject::read(page * PAGE, read))?;
            object.file = file_with_bias(&memory, object.bias);
            Some(object)
        };
        self.object.get_or_init(find).as_ref()
    }

    /// Its demangled name.
    pub fn name(&self) -> Option<String> {
        let object = self.object()?;
        let offset = self.descriptor.wrapping_sub(object.bias);
        let here = object
            .symbols
            .iter()
            .filter(|symbol| symbol.st_value(LE) == offset);
        let mut names = here.filter_map(|symbol| object.name_of(symbol)?.strip_suffix(b".kd"));
        names.next().map(demangle)
    }

    /// The frames of an instruction and of the calls that led to it, the innermost first.
    pub fn frames(&self, addresses: &[u64]) -> Vec<Frame> {
        let Some(object) = self.object() else {
            let bare = |&address| frame_without_line(None, None, address);
            return addresses.iter().map(bare).collect();
        };
        let offset = |address: &u64| address.wrapping_sub(object.bias);
        let offsets: Vec<_> = addresses.iter().map(offset).collect();
        trimmed(match object.file.as_deref().and_then(Symbols::parse) {
            Some(symbols) => symbols.frames(None, &offsets),
            None => offsets.iter().map(|&at| object.frame(at)).collect(),
        })
    }
}

impl LoadedObject {
    /// The code object that starts at `address`, if one does. `read` gives so many bytes at a GPU
    /// address.
    fn read(address: u64, read: impl Fn(u64, u64) -> Option<Vec<u8>>) -> Option<Self> {
        let header = read(address, size_of::<FileHeader64<LE>>() as u64)?;
        let header = FileHeader64::<LE>::parse(&*header).ok()?;
        let length = usize::from(header.e_phnum(LE)) * size_of::<ProgramHeader64<LE>>();
        let segments = read(address.checked_add(header.e_phoff(LE))?, length as u64)?;
        let segments: &[ProgramHeader64<LE>] = pod::slice_from_all_bytes(&segments).ok()?;
        let first = |kind| segments.iter().find(|segment| segment.p_type(LE) == kind);
        let bias = address.wrapping_sub(first(elf::PT_LOAD)?.p_vaddr(LE));
        let at = |in_file: u64, length: u64| read(bias.wrapping_add(in_file), length);
        let dynamic = first(elf::PT_DYNAMIC)?;
        let dynamic = at(dynamic.p_vaddr(LE), dynamic.p_filesz(LE))?;
        let words = dynamic.as_chunks::<8>().0;
        let value = |tag: u64| {
            let entry = words
                .as_chunks::<2>()
                .0
                .iter()
                .find(|entry| entry[0] == tag.to_le_bytes())?;
            Some(u64::from_le_bytes(entry[1]))
        };
        // Nothing says how many symbols there are. Linkers put their names after them, and whatever
        // lies between passes for no function or descriptor.
        let (first_symbol, first_name) = (value(DT_SYMTAB)?, value(DT_STRTAB)?);
        let symbols = at(first_symbol, first_name.checked_sub(first_symbol)?)?;
        let count = symbols.len() / size_of::<Sym64<LE>>();
        Some(Self {
            bias,
            symbols: pod::slice_from_bytes(&symbols, count).ok()?.0.into(),
            names: at(first_name, value(DT_STRSZ)?)?,
            file: None,
        })
    }

    fn name_of(&self, symbol: &Sym64<LE>) -> Option<&[u8]> {
        let names: StringTable = StringTable::new(&self.names);
        symbol.name(LE, names).ok()
    }

    fn frame(&self, offset: u64) -> Frame {
        let mut functions = self.symbols.iter().filter(|symbol| holds(symbol, offset));
        let function =
            functions.find_map(|symbol| Some((self.name_of(symbol)?, symbol.st_value(LE))));
        frame_without_line(None, function, offset)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A code object whose first segment, like that of any, is loaded as it lies in the file.
    const FILE: &[u8] = include_bytes!("../../../../hsa-backend/programs/gfx908.hsaco");

    fn loaded(file: &[u8]) -> Vec<u8> {
        let mut memory = vec![0; 1 << 16];
        let header = FileHeader64::<LE>::parse(file).unwrap();
        for segment in header.program_headers(LE, file).unwrap() {
            let data = segment.data(LE, file).unwrap();
            memory[segment.p_vaddr(LE) as usize..][..data.len()].copy_from_slice(data);
        }
        memory
    }

    fn read(memory: &[u8]) -> Option<LoadedObject> {
        LoadedObject::read(0, |at, length| {
            Some(memory.get(at as usize..)?.get(..length as usize)?.into())
        })
    }

    #[test]
    fn a_loaded_object_names_its_kernels() {
        let start = Symbols::parse(FILE).unwrap().export("coxa_fill").unwrap();
        let frame = read(&loaded(FILE)).unwrap().frame(start + 8);
        assert_eq!(
            (frame.function.as_deref(), frame.offset),
            (Some("coxa_fill"), 8)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damaged_code_still_gives_one_frame_for_an_address(
            changes in prop::collection::vec((0..FILE.len(), any::<u8>()), 1..40),
            address in 0..0x4000_u64,
        ) {
            let (mut file, mut memory) = (FILE.to_vec(), loaded(FILE));
            for (at, byte) in changes {
                (file[at], memory[at]) = (byte, byte);
            }
            if let Some(object) = read(&memory) {
                prop_assert!(object.frame(address).line.is_none());
            }
            if let Some(symbols) = Symbols::parse(&file) {
                prop_assert_eq!(symbols.frames(None, &[address]).len(), 1);
            }
        }
    }
}

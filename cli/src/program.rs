//! What a program needs of a HIP runtime, as far as its files tell. None of its code is run.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use hsa_backend::code::{Image, TargetId, targets};
use object::elf::{DT_FLAGS, PT_TLS};
use object::read::ReadCache;
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

use crate::files::SONAMES;
use crate::loader;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const DF_STATIC_TLS: u64 = 0x10;
/// A library that claims more is damaged.
const MAX_STATIC_TLS: u64 = 64 << 20;

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// The HIP program in a command line.
pub struct Program {
    path: PathBuf,
}

/// A library that a program loads at its start.
pub struct Library {
    pub name: String,
    /// `None` if the loader cannot find it.
    pub path: Option<PathBuf>,
}

impl Program {
    /// The first word that names a HIP program, so that `env`, `timeout` or `mpirun` may come
    /// before.
    pub fn find(words: &[OsString]) -> Option<Self> {
        let mut files = words.iter().filter_map(|word| locate(word));
        files.find(|path| links_hip(path)).map(|path| Self { path })
    }

    /// The GPUs that it has code for: its own, or if it has none, those that all its libraries
    /// have.
    pub fn targets(&self) -> Vec<TargetId> {
        if let Some(own) = targets_of(&self.path) {
            return own;
        }
        let libraries = libraries_of(&self.path).unwrap_or_default();
        let mut lists = libraries
            .iter()
            .filter_map(|library| targets_of(library.path.as_deref()?));
        let mut common = lists.next().unwrap_or_default();
        for list in lists {
            common.retain(|target| list.iter().any(|other| other.processor == target.processor));
        }
        common
    }
}

/// Whether a file links a HIP runtime, itself or through a library. Asking the loader takes a
/// process, so the file's own strings come first.
fn links_hip(path: &Path) -> bool {
    let Some(strings) = section(path, ".dynstr") else {
        return false;
    };
    let is_runtime = |name: &[u8]| SONAMES.iter().any(|soname| soname.as_bytes() == name);
    strings.split(|&byte| byte == 0).any(is_runtime)
        || libraries_of(path).is_ok_and(|libraries| {
            libraries
                .iter()
                .any(|library| is_runtime(library.name.as_bytes()))
        })
}

/// The most static thread-local storage that a program in a command line needs for the libraries
/// that it starts with. GCC's sanitizers take up to a megabyte.
pub fn static_tls(words: &[OsString]) -> u64 {
    let needed_by = |path: &Path| {
        let libraries = libraries_of(path).unwrap_or_default();
        libraries
            .iter()
            .filter_map(|library| static_tls_of(library.path.as_deref()?))
            .sum()
    };
    let preloaded = env::var("LD_PRELOAD").unwrap_or_default();
    let preloaded: u64 = preloaded
        .split([':', ' '])
        .filter_map(|path| static_tls_of(Path::new(path)))
        .sum();
    let programs = words.iter().filter_map(|word| locate(word));
    preloaded + programs.map(|path| needed_by(&path)).max().unwrap_or(0)
}

fn static_tls_of(library: &Path) -> Option<u64> {
    with_elf(library, |elf| {
        let endian = elf.endian();
        let (entries, _) = elf.elf_section_table().dynamic(endian, elf.data()).ok()??;
        let flags = entries
            .iter()
            .find(|entry| entry.d_tag(endian) == DT_FLAGS)?;
        let segment = elf
            .elf_program_headers()
            .iter()
            .find(|segment| segment.p_type(endian) == PT_TLS)?;
        let bytes = segment
            .p_memsz(endian)
            .saturating_add(segment.p_align(endian));
        (flags.d_val(endian) & DF_STATIC_TLS != 0).then_some(bytes.min(MAX_STATIC_TLS))
    })
}

/// Whether a library is one of Coxa's stubs, from any build. `None` if it cannot be read.
pub fn is_coxa_stub(path: &Path) -> Option<bool> {
    const RUNTIME: &[u8] = b"libcoxa.so.1";
    let constants = with_elf(path, |elf| match elf.section_by_name(".rodata") {
        Some(section) => Some(section.data().ok()?.to_vec()),
        None => Some(Vec::new()),
    })?;
    Some(
        constants
            .windows(RUNTIME.len())
            .any(|bytes| bytes == RUNTIME),
    )
}

/// The file that a word names, as a path or as a command.
pub fn locate(word: &OsStr) -> Option<PathBuf> {
    if word.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(word)).filter(|path| path.is_file());
    }
    let directories = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&directories)
        .chain([".".into()])
        .map(|directory| directory.join(word))
        .find(|path| path.is_file())
}

fn with_elf<T>(path: &Path, read: impl FnOnce(&Elf<'_>) -> Option<T>) -> Option<T> {
    read(&Elf::parse(&ReadCache::new(File::open(path).ok()?)).ok()?)
}

fn section(path: &Path, name: &str) -> Option<Vec<u8>> {
    with_elf(path, |elf| {
        Some(elf.section_by_name(name)?.data().ok()?.to_vec())
    })
}

/// The names that a file takes from libraries, or `None` if it is no 64-bit ELF file.
pub fn imports_of(path: &Path) -> Option<Vec<String>> {
    with_elf(path, |elf| {
        let needed = elf
            .dynamic_symbols()
            .filter(|symbol| symbol.is_undefined() && !symbol.is_weak());
        Some(
            needed
                .filter_map(|symbol| Some(symbol.name().ok()?.to_owned()))
                .collect(),
        )
    })
}

/// Whether a file has code of that name, as far as its symbol tables tell.
pub fn defines(path: &Path, name: &str) -> bool {
    let found = with_elf(path, |elf| {
        let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
        symbols
            .any(|symbol| symbol.is_definition() && symbol.name() == Ok(name))
            .then_some(())
    });
    found.is_some()
}

/// The targets of a file's first bundle. Its others were built with the same options.
pub fn targets_of(path: &Path) -> Option<Vec<TargetId>> {
    targets(Image::new(&section(path, ".hip_fatbin")?)).ok()
}

/// What the loader would load with Coxa's libraries first on its search path.
pub fn libraries_of(program: &Path) -> Result<Vec<Library>> {
    if with_elf(program, |elf| elf.section_by_name(".dynamic").map(drop)).is_none() {
        return Ok(Vec::new());
    }
    let mut trace = Command::new(LOADER);
    loader::search_first(
        trace
            .arg(program)
            .env("LD_TRACE_LOADED_OBJECTS", "1")
            .env_remove("LD_PRELOAD"),
    )?;
    let entry = |line: &str| {
        // A library that was linked by its path has no other name.
        let line = line.trim();
        let by_path = || Some((line.rsplit_once(" (")?.0, line)).filter(|_| line.starts_with('/'));
        let (name, place) = line.split_once(" => ").or_else(by_path)?;
        Some(Library {
            name: name.into(),
            path: place.rsplit_once(" (").map(|(path, _)| path.into()),
        })
    };
    Ok(String::from_utf8_lossy(&trace.output()?.stdout)
        .lines()
        .filter_map(entry)
        .collect())
}

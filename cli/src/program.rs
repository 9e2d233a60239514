//! What a program needs of a HIP runtime, as far as its files tell. None of its code is run.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use hsa_backend::code::{Image, TargetId, targets};
use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

use crate::files::SONAMES;
use crate::loader;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// The HIP program in a command line.
pub struct Program {
    /// The runtime that it links, itself or through a library.
    pub soname: &'static str,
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
        files.find_map(|path| {
            Some(Self {
                soname: soname_of(&path)?,
                path,
            })
        })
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

/// The runtime that a file links. Asking the loader takes a process, so the file's own strings come
/// first.
fn soname_of(path: &Path) -> Option<&'static str> {
    let strings = section(path, ".dynstr")?;
    let is_named = |soname: &&str| {
        strings
            .split(|&byte| byte == 0)
            .any(|name| name == soname.as_bytes())
    };
    if let Some(soname) = SONAMES.into_iter().find(is_named) {
        return Some(soname);
    }
    let libraries = libraries_of(path).ok()?;
    SONAMES
        .into_iter()
        .find(|soname| libraries.iter().any(|library| library.name == *soname))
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
        let (name, place) = line.trim().split_once(" => ")?;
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

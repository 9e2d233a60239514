//! What a command line needs of a HIP runtime, as far as its files tell.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

const SONAMES: [&str; 3] = ["libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"];
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

/// The HIP program in a command line.
pub struct Program {
    /// The runtime that it links, itself or through a library.
    pub soname: &'static str,
    path: PathBuf,
}

impl Program {
    /// The first word that names a HIP program, so that `env`, `timeout` or `mpirun` may come before.
    pub fn find(words: &[OsString]) -> Option<Self> {
        words.iter().filter_map(|word| locate(word)).find_map(|path| {
            let strings = section(&path, ".dynstr")?;
            let direct = SONAMES
                .into_iter()
                .find(|soname| strings.split(|&byte| byte == 0).any(|name| name == soname.as_bytes()));
            let indirect = || {
                let libraries = libraries_of(&path);
                SONAMES.into_iter().find(|soname| libraries.iter().any(|library| library.0 == *soname))
            };
            Some(Self { soname: direct.or_else(indirect)?, path })
        })
    }

    /// The GPUs that it has code for: its own, or if it has none, its libraries'.
    pub fn targets(&self) -> BTreeSet<String> {
        let of_file = |path: &Path| section(path, ".hip_fatbin").map(|bundles| targets_in(&bundles));
        of_file(&self.path)
            .or_else(|| {
                libraries_of(&self.path)
                    .iter()
                    .filter_map(|library| of_file(library.1.as_deref()?))
                    .reduce(|all, more| &all & &more)
            })
            .unwrap_or_default()
    }
}

/// The file that a word names, as a path or as a command.
fn locate(word: &OsStr) -> Option<PathBuf> {
    if word.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(word)).filter(|path| path.is_file());
    }
    let directories = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&directories)
        .chain([".".into()])
        .map(|directory| directory.join(word))
        .find(|path| path.is_file())
}

fn section(path: &Path, name: &str) -> Option<Vec<u8>> {
    let file = ReadCache::new(File::open(path).ok()?);
    Some(ElfFile64::<Endianness, _>::parse(&file).ok()?.section_by_name(name)?.data().ok()?.to_vec())
}

/// The name of each library that a program loads at its start, and its file if the loader finds one.
fn libraries_of(program: &Path) -> Vec<(String, Option<PathBuf>)> {
    let mut trace = Command::new(LOADER);
    trace.arg(program).env("LD_TRACE_LOADED_OBJECTS", "1");
    let is_dynamic = section(program, ".interp").is_some();
    let listing =
        is_dynamic.then(|| trace.output().ok()).flatten().map(|output| output.stdout).unwrap_or_default();
    let entry = |line: &str| {
        let (name, place) = line.trim().split_once(" => ")?;
        Some((name.into(), place.rsplit_once(" (").map(|(path, _)| path.into())))
    };
    String::from_utf8_lossy(&listing).lines().filter_map(entry).collect()
}

fn targets_in(bundles: &[u8]) -> BTreeSet<String> {
    let name = |rest: &[u8]| {
        String::from_utf8_lossy(&rest[..rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()])
            .into()
    };
    (0..bundles.len()).filter_map(|start| bundles[start..].strip_prefix(b"amdhsa--")).map(name).collect()
}

//! Which of Coxa's libraries stands in for the one that was asked for.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use crate::elf::Dynamic;
use crate::names::{self, Family, Request};

const RUNTIME: &str = "libcoxa.so.1";

/// What the loader is to load.
pub enum Choice {
    Library(PathBuf),
    Nothing,
}

/// What of `ours` to load when `asker` wants `wanted`, or `None` to leave that to the loader.
pub fn choose(request: &Request, wanted: &Path, asker: &Path, ours: &Path) -> Option<Choice> {
    if asker.parent() == Some(ours) && names_coxa(asker) {
        // Coxa opens AMD's library for the hiprtc that HIP 5.2 has inside it.
        if is_path(wanted) {
            return None;
        }
        // It opens the name with no version only to reserve that. Here this would do harm, since
        // the next to ask may need another version.
        if request.major.is_none() {
            return Some(Choice::Nothing);
        }
    }
    // The same name has another ABI in each major version. So a name with no version gets that of
    // the file which it would have reached, or else the one that the process is using.
    let family = request.family;
    let major = request
        .major
        .or_else(|| major_of(&intended_file(wanted, asker)?, family))
        .or_else(|| Some(family.first_major.load(Relaxed)).filter(|&major| major != 0))
        .unwrap_or(family.default_major);
    let library = ours.join(format!("{}.so.{major}", family.stem));
    if !library.exists() {
        return None;
    }
    family
        .first_major
        .compare_exchange(0, major, Relaxed, Relaxed)
        .ok();
    Some(Choice::Library(library))
}

/// Other libraries may share Coxa's directory.
fn names_coxa(library: &Path) -> bool {
    library.ends_with(RUNTIME) || names::parse(library).is_some()
}

/// Whether the loader opens this name as it stands, with no search.
pub fn is_path(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().contains(&b'/')
}

/// The file that the path or the asker's RPATH leads to. Coxa's own unversioned link is none, since
/// it says nothing of the asker.
fn intended_file(wanted: &Path, asker: &Path) -> Option<PathBuf> {
    let file = if is_path(wanted) {
        wanted.into()
    } else {
        // The program itself has no name in the loader's list.
        let is_program = asker.as_os_str().is_empty();
        let asker = if is_program {
            std::env::current_exe().ok()?
        } else {
            asker.into()
        };
        let directories = Dynamic::read(&asker)?.search_path(asker.parent()?)?;
        directories
            .iter()
            .map(|directory| directory.join(wanted))
            .find(|file| file.exists())?
    };
    (!file.with_file_name(RUNTIME).exists()).then_some(file)
}

/// The major version of a library, by its soname or, if a packager has cut that, its version nodes.
fn major_of(file: &Path, family: &Family) -> Option<u32> {
    let dynamic = Dynamic::read(file)?;
    let by_soname = dynamic
        .strings()
        .filter_map(|string| names::parse(Path::new(string)))
        .filter(|name| name.family.stem == family.stem)
        .find_map(|name| name.major);
    by_soname.or_else(|| {
        let mut nodes = family.first_nodes.iter();
        let (_, major) = nodes.find(|(node, _)| dynamic.strings().any(|string| string == *node))?;
        Some(*major)
    })
}

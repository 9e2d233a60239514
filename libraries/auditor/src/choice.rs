//! Which of Coxa's libraries stands in for the one that was asked for.

use core::sync::atomic::Ordering::Relaxed;

use crate::elf::Dynamic;
use crate::linux;
use crate::names::{self, Family, Request};
use crate::path::{self, PathBuffer};

const RUNTIME: &[u8] = b"libcoxa.so.1";
/// No file has this path. Answering null instead makes glibc 2.36 read an unset variable.
const NOTHING: &[u8] = b"/dev/null/none";

/// What to load when `asker` wants `wanted`, or `None` to leave that to the loader. Coxa's libraries
/// are in the directory `ours`.
pub fn choose(request: &Request, wanted: &[u8], asker: &[u8], ours: &[u8]) -> Option<PathBuffer> {
    let is_runtime = path::file_name(asker) == RUNTIME;
    // Coxa opens AMD's library for the hiprtc that HIP 5.2 has inside it.
    if is_runtime && path::has_directory(wanted) {
        return None;
    }
    // Coxa opens the name with no version only to reserve it. Here that would do harm, since the
    // next to ask may need another version.
    let is_stub = path::directory(asker) == ours && names::parse(asker).is_some();
    if (is_runtime || is_stub) && request.major.is_none() {
        return PathBuffer::of(&[NOTHING]);
    }
    // The same name has another ABI in each major version. So a name with no version gets that of
    // the file which it would have reached, or else the one that the process is using.
    let family = request.family;
    let major = request
        .major
        .or_else(|| major_of(&intended_file(wanted, asker)?, family))
        .or_else(|| Some(family.first_major.load(Relaxed)).filter(|&major| major != 0))
        .unwrap_or(family.default_major);
    let digit = char::from_digit(major.into(), 10)? as u8;
    let library =
        PathBuffer::of(&[ours, family.stem.as_bytes(), b".so.", &[digit]]).filter(linux::exists)?;
    family
        .first_major
        .compare_exchange(0, major, Relaxed, Relaxed)
        .ok();
    Some(library)
}

/// The file that the path or the asker's RPATH leads to. Coxa's own unversioned link is none, since
/// it says nothing of the asker.
fn intended_file(wanted: &[u8], asker: &[u8]) -> Option<PathBuffer> {
    let file = if path::has_directory(wanted) {
        PathBuffer::of(&[wanted])?
    } else if asker.is_empty() {
        search(&linux::program()?, wanted)?
    } else {
        search(&PathBuffer::of(&[asker])?, wanted)?
    };
    let is_ours = linux::exists(&PathBuffer::of(&[path::directory(file.bytes()), RUNTIME])?);
    (!is_ours).then_some(file)
}

/// Looks for `name` in the directories of a file's RPATH or RUNPATH.
fn search(file: &PathBuffer, name: &[u8]) -> Option<PathBuffer> {
    let origin = path::directory(file.bytes());
    let candidate = |entry: &[u8]| match entry
        .strip_prefix(b"$ORIGIN")
        .or(entry.strip_prefix(b"${ORIGIN}"))
    {
        Some(rest) => PathBuffer::of(&[origin, rest, b"/", name]),
        None => PathBuffer::of(&[entry, b"/", name]),
    };
    linux::with_file(file, |bytes| {
        let entries = Dynamic::parse(bytes)?
            .search_path()?
            .split(|&byte| byte == b':');
        entries.filter_map(candidate).find(linux::exists)
    })
}

/// The major version of a library, by its soname or, if a packager has cut that, its version nodes.
fn major_of(file: &PathBuffer, family: &Family) -> Option<u8> {
    linux::with_file(file, |bytes| {
        let dynamic = Dynamic::parse(bytes)?;
        let by_soname = dynamic
            .soname()
            .and_then(|soname| names::parse(soname)?.major);
        by_soname.or_else(|| {
            let (_, major) = family
                .first_nodes
                .iter()
                .find(|(node, _)| dynamic.mentions(node))?;
            Some(*major)
        })
    })
}

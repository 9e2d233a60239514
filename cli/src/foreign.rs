//! Finds AMD's runtime in a running program, which can get it past `coxa run` by clearing its
//! environment.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::files::AUDITOR;
use crate::program::is_coxa_stub;

/// How the files of the libraries that Coxa stands in for begin.
const RUNTIMES: [&str; 2] = ["libamdhip64", "libhsa-runtime64"];
/// The auditor lets only Coxa load this, which does so for the hiprtc inside it.
const HOLDS_HIPRTC: &str = "libamdhip64.so.5.";

/// A library of AMD's runtime that a process or one of its descendants has loaded.
pub fn runtime_in(process: u32) -> Option<String> {
    let maps = fs::read(format!("/proc/{process}/maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    // A program that only reads such a file, as a linker does, does not map it for execution.
    let libraries: BTreeSet<_> = maps
        .lines()
        .filter(|line| {
            line.split(' ')
                .nth(1)
                .is_some_and(|access| access.contains('x'))
        })
        .filter_map(|line| Some(&line[line.find('/')?..]))
        .collect();
    let is_audited = libraries.iter().any(|library| library.ends_with(AUDITOR));
    let is_foreign = |library: &&str| {
        let name = library.rsplit('/').next().unwrap_or(library);
        // The process may have another root, as in a container.
        let file = format!("/proc/{process}/root{library}");
        RUNTIMES.iter().any(|runtime| name.starts_with(runtime))
            && !(is_audited && name.starts_with(HOLDS_HIPRTC))
            && is_coxa_stub(Path::new(&file)) == Some(false)
    };
    match libraries.into_iter().find(is_foreign) {
        Some(library) => Some(library.into()),
        None => children_of(process).into_iter().find_map(runtime_in),
    }
}

/// Linux lists each child under the thread that started it.
fn children_of(process: u32) -> Vec<u32> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten()
    {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(
            list.split_whitespace()
                .filter_map(|child| child.parse::<u32>().ok()),
        );
    }
    children
}

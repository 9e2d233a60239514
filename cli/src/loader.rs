//! Making the dynamic loader give a program Coxa's libraries.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::files::AUDITOR;
use crate::{installation, substitution};

/// Makes `command` and its descendants get Coxa's libraries whenever they ask for AMD's. Its own
/// libraries need `static_tls` bytes of static thread-local storage.
pub fn substitute(command: &mut Command, static_tls: u64) -> Result<()> {
    let ours = directory_with(AUDITOR)?;
    command.envs(substitution::variables(
        &ours,
        static_tls,
        substitution::inherited,
    ));
    Ok(())
}

/// The directory of the libraries, as it can stand in a list, if this one is there.
fn directory_with(name: &str) -> Result<PathBuf> {
    let directory = installation::libraries()?;
    let library = directory.join(name);
    ensure!(
        library.exists(),
        "{} is missing; `cargo build --release` makes it",
        library.display()
    );
    listable(&directory)
}

/// Makes `command` preload one of Coxa's libraries.
pub fn preload(command: &mut Command, name: &str) -> Result<()> {
    // What is preloaded already stays in front, since sanitizers insist on being first.
    extend_list(
        command,
        "LD_PRELOAD",
        directory_with(name)?.join(name).as_os_str(),
        End::Back,
    );
    Ok(())
}

/// Makes `command` look among Coxa's libraries first.
pub fn search_first(command: &mut Command) -> Result<()> {
    extend_list(
        command,
        "LD_LIBRARY_PATH",
        listable(&installation::libraries()?)?.as_os_str(),
        End::Front,
    );
    Ok(())
}

/// A name for `directory` that can stand in the loader's lists, which have no way to quote.
///
/// A path with a separator in it is replaced by that of a descriptor, which stays open for good.
fn listable(directory: &Path) -> Result<PathBuf> {
    if !directory
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| b" :;$".contains(byte))
    {
        return Ok(directory.into());
    }
    let fd = File::open(directory)
        .with_context(|| format!("cannot open {}", directory.display()))?
        .into_raw_fd();
    Ok(format!("/proc/{}/fd/{fd}", std::process::id()).into())
}

enum End {
    Front,
    Back,
}

/// Adds an entry to a variable that is a list, as `command` would otherwise get it.
fn extend_list(command: &mut Command, variable: &str, entry: &OsStr, end: End) {
    let set_on_command = command
        .get_envs()
        .find(|(name, _)| *name == variable)
        .and_then(|(_, value)| value);
    let before = set_on_command
        .map(OsString::from)
        .or_else(|| env::var_os(variable))
        .unwrap_or_default();
    let list = match end {
        _ if before.is_empty() => entry.into(),
        End::Front => [entry, &before].join(OsStr::new(":")),
        End::Back => [&before, entry].join(OsStr::new(":")),
    };
    command.env(variable, list);
}

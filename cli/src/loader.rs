//! Making the dynamic loader give a program Coxa's libraries.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::installation;

/// Makes `command` preload one of Coxa's libraries.
pub fn preload(command: &mut Command, name: &str) -> Result<()> {
    let directory = installation::libraries()?;
    let library = directory.join(name);
    ensure!(library.exists(), "{} is missing; `cargo build --release` makes it", library.display());
    extend_list(command, "LD_PRELOAD", listable(&directory)?.join(name).as_os_str(), false);
    Ok(())
}

/// Makes `command` look among Coxa's libraries first.
pub fn search_first(command: &mut Command) -> Result<()> {
    extend_list(command, "LD_LIBRARY_PATH", listable(&installation::libraries()?)?.as_os_str(), true);
    Ok(())
}

/// A name for `directory` that can stand in the loader's lists, which have no way to quote.
fn listable(directory: &Path) -> Result<PathBuf> {
    if !directory.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)) {
        return Ok(directory.into());
    }
    let fd =
        File::open(directory).with_context(|| format!("cannot open {}", directory.display()))?.into_raw_fd();
    Ok(format!("/proc/{}/fd/{fd}", std::process::id()).into())
}

/// What is preloaded already stays in front, since sanitizers insist on that.
fn extend_list(command: &mut Command, variable: &str, entry: &OsStr, in_front: bool) {
    let set_here = command
        .get_envs()
        .find(|(name, _)| *name == variable)
        .and_then(|(_, value)| value.map(OsString::from));
    let mut parts: Vec<OsString> =
        set_here.or_else(|| env::var_os(variable)).filter(|list| !list.is_empty()).into_iter().collect();
    parts.insert(if in_front { 0 } else { parts.len() }, entry.into());
    command.env(variable, parts.join(OsStr::new(":")));
}

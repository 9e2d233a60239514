//! `coxa install`: lays out `bin`, `lib` and `include` under a prefix.
//!
//! The command carries the libraries and headers inside it, because `cargo install` copies nothing else.

use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::ExitCode;
use std::{env, io};

use anyhow::{Context, Result, bail};
use nix::sys::stat::{Mode, umask};

use crate::installation::{SIMULATOR, SONAMES};
use crate::output;

/// Each file's path under a prefix, and its contents.
const CARRIED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));
/// What `-lamdhip64` finds, and where it leads: the soname of our headers.
const LINK_NAME: (&str, &str) = ("lib/libamdhip64.so", SONAMES[1]);

pub fn run(prefix: &Path) -> Result<ExitCode> {
    // A shell leaves the tilde of `--prefix=~/coxa` as it is.
    let in_home = prefix.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    let prefix = std::path::absolute(in_home.as_deref().unwrap_or(prefix))?;
    // As with install(1), everyone may use the result.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let mut names = CARRIED.iter().map(|file| file.0).chain([LINK_NAME.0]).map(|name| prefix.join(name));
    let is_ours = prefix.join("lib").join(SIMULATOR).exists();
    if !is_ours && let Some(taken) = names.find(|path| path.symlink_metadata().is_ok()) {
        bail!(
            "{} belongs to another HIP installation, which Coxa will not replace; \
             choose a prefix of its own, such as /opt/coxa",
            taken.display()
        );
    }
    unpack(&prefix)?;
    let command = prefix.join("bin/coxa");
    write(&command, &fs::read(env::current_exe()?)?, 0o755)?;
    output::print(format!("Coxa is installed in {}. Try: {} doctor\n", prefix.display(), command.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// Writes the libraries and the headers.
pub fn unpack(prefix: impl AsRef<Path>) -> Result<()> {
    // In a generic function this waits for code generation, so `cargo check` passes it by.
    const { assert!(all_have_contents(CARRIED), "cargo has not linked the libraries where build.rs expects") };
    let prefix = prefix.as_ref();
    // The simulator goes first. It marks the prefix as ours, should this be cut short and run again.
    let (marker, others): (Vec<_>, Vec<_>) = CARRIED.iter().partition(|file| file.0.ends_with(SIMULATOR));
    marker
        .into_iter()
        .chain(others)
        .try_for_each(|&(name, bytes)| write(&prefix.join(name), bytes, 0o644))?;
    place(&prefix.join(LINK_NAME.0), |path| symlink(LINK_NAME.1, path))
}

const fn all_have_contents(mut files: &[(&str, &[u8])]) -> bool {
    while let [(_, [_, ..]), rest @ ..] = files {
        files = rest;
    }
    files.is_empty()
}

fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    place(path, |path| {
        fs::write(path, bytes).and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
    })
}

/// Makes a file under another name and renames it, so that programs which use the old one go on.
fn place(path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let unfinished = path.with_added_extension(std::process::id().to_string());
    let placed =
        (path.parent().map_or(Ok(()), |parent| DirBuilder::new().recursive(true).mode(0o755).create(parent)))
            .and_then(|()| create(&unfinished))
            .and_then(|()| fs::rename(&unfinished, path))
            .inspect_err(|_| drop(fs::remove_file(&unfinished)));
    let is_denied = placed.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    let advice = if is_denied { " (use sudo, or a directory of your own)" } else { "" };
    placed.with_context(|| format!("cannot write {}{advice}", path.display()))
}

//! `coxa install`: lays out `bin`, `lib` and `include` under a prefix.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Result, bail};
use nix::sys::stat::{Mode, umask};

use crate::files::{self, Libraries, SIMULATOR};
use crate::output;

pub fn run(prefix: &Path) -> Result<ExitCode> {
    let prefix = std::path::absolute(expand_tilde(prefix))?;
    refuse_another_hip(&prefix)?;
    // As with install(1), everyone may use the result.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    files::write_libraries(&prefix, &Libraries::find()?)?;
    files::write_headers(&prefix)?;
    let command = prefix.join("bin/coxa");
    files::write(&command, &fs::read(env::current_exe()?)?, 0o755)?;
    output::print(format!(
        "Coxa is installed in {}. Try: {} doctor\n",
        prefix.display(),
        command.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// A shell leaves the tilde of `--prefix=~/coxa` as it is.
fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn refuse_another_hip(prefix: &Path) -> Result<()> {
    let is_ours = prefix.join("lib").join(SIMULATOR).exists();
    if !is_ours
        && let Some(taken) = files::paths(prefix).find(|path| path.symlink_metadata().is_ok())
    {
        bail!(
            "{} belongs to another HIP installation, which Coxa will not replace; \
             choose a prefix of its own, such as /opt/coxa",
            taken.display()
        );
    }
    Ok(())
}

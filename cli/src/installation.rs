//! Where Coxa's libraries and headers are: in a checkout, under a prefix, or still inside the command.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::install;

/// The runtime, under each of its names.
pub const SONAMES: [&str; 3] = ["libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"];
/// The simulator's preloaded library.
pub const SIMULATOR: &str = "libcoxa_sim.so";

/// The directory of the libraries.
pub fn libraries() -> Result<PathBuf> {
    let beside = own_directory()?;
    let is_complete = |directory: &PathBuf| directory.join(SIMULATOR).exists();
    let found = [beside.clone(), beside.with_file_name("lib")].into_iter().find(is_complete);
    found.map_or_else(|| Ok(unpacked()?.join("lib")), Ok)
}

/// The directory above `include/hip` and `lib/cmake`. In a checkout that is `hip-headers`.
pub fn prefix() -> Result<PathBuf> {
    let libraries = libraries()?;
    let mut candidates = [libraries.join(".."), libraries.join("../../hip-headers")].into_iter();
    candidates
        .find(|root| root.join("include/hip/host").is_dir())
        .map_or_else(unpacked, |root| Ok(root.canonicalize()?))
}

fn own_directory() -> Result<PathBuf> {
    let command = env::current_exe().context("cannot find the coxa command's own file")?;
    Ok(command.parent().unwrap_or(&command).into())
}

/// The prefix of a command that stands alone. Programs keep its path, so it is not in a cache.
fn unpacked() -> Result<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share"))).unwrap_or_default();
    let prefix = data.join(concat!("coxa/", env!("CARGO_PKG_VERSION")));
    refresh(&prefix)
        .context("cannot unpack Coxa's libraries; set XDG_DATA_HOME, or use `coxa install --prefix DIR`")?;
    Ok(prefix.canonicalize()?)
}

/// Unpacks unless this very build has. Processes that start together write the same files.
fn refresh(prefix: &Path) -> Result<()> {
    let command = env::current_exe()?.metadata()?;
    let (stamp, build) = (prefix.join("unpacked-by"), format!("{} {}\n", command.len(), command.mtime()));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&build) {
        install::unpack(prefix)?;
        fs::write(stamp, build)?;
    }
    Ok(())
}

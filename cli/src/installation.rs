//! Where Coxa's libraries and headers are: in a checkout, under a prefix, or still inside the
//! command.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::files::{self, Libraries};

/// The directory of the libraries.
pub fn libraries() -> Result<PathBuf> {
    match Libraries::find()? {
        Libraries::In(directory) => Ok(directory),
        Libraries::Carried => Ok(unpacked()?.join("lib")),
    }
}

/// The directory above `include/hip`. In a checkout it is `hip-headers`, so that an edit shows at
/// once.
pub fn header_root() -> Result<PathBuf> {
    let in_checkout = libraries()?.join("../../hip-headers");
    if has_headers(&in_checkout) {
        Ok(in_checkout.canonicalize()?)
    } else {
        prefix()
    }
}

/// A directory with both `include/hip` and `lib/libamdhip64.so`, as pkg-config and CMake need.
pub fn prefix() -> Result<PathBuf> {
    let libraries = libraries()?;
    let above = libraries.join("..");
    if has_headers(&above) {
        return Ok(above.canonicalize()?);
    }
    // Cargo's directory is no prefix, so it gets one, whose libraries are links to those just
    // built.
    let prefix = libraries.join("prefix");
    match files::write_headers(&prefix)
        .and_then(|()| files::link_libraries(&prefix, Path::new("../..")))
    {
        Ok(()) => Ok(prefix),
        // The directory may be another user's.
        Err(_) => unpacked(),
    }
}

fn has_headers(root: &Path) -> bool {
    root.join("include/hip/host").is_dir()
}

/// The prefix of a command that stands alone. Programs keep its path, so it is not in a cache.
fn unpacked() -> Result<PathBuf> {
    let given = env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let data = given
        .or_else(|| Some(env::home_dir()?.join(".local/share")))
        .unwrap_or_default();
    let prefix = data.join(concat!("coxa/", env!("CARGO_PKG_VERSION")));
    refresh(&prefix).context(
        "cannot unpack Coxa's libraries; set XDG_DATA_HOME, or use `coxa install --prefix DIR`",
    )?;
    Ok(prefix.canonicalize()?)
}

/// Unpacks unless this very build has. Processes that start together write the same files.
fn refresh(prefix: &Path) -> Result<()> {
    let libraries = Libraries::find()?;
    let command = env::current_exe()?.metadata()?;
    let build = format!("{} {}\n", command.len(), command.mtime());
    let stamp = prefix.join("unpacked-by");
    // Libraries outside the command can change without it.
    let is_current =
        libraries == Libraries::Carried && fs::read_to_string(&stamp).is_ok_and(|old| old == build);
    if !is_current {
        files::write_libraries(prefix, &libraries)?;
        files::write_headers(prefix)?;
        fs::write(stamp, build)?;
    }
    Ok(())
}

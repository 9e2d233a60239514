//! The files of an installation: which they are, where they come from, and how they are written.

use std::borrow::Cow;
use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};

/// The runtime's stubs, which are what programs link.
pub const SONAMES: [&str; 3] = ["libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"];
/// The soname whose ABI Coxa's headers have.
pub const DEFAULT_SONAME: &str = SONAMES[1];
/// HSA's stub.
pub const HSA_SONAME: &str = "libhsa-runtime64.so.1";
/// The simulator's preloaded library.
pub const SIMULATOR: &str = "libcoxa_sim.so";
/// The library that has the loader take Coxa's libraries for AMD's.
pub const AUDITOR: &str = "libcoxa_audit.so";
/// What `-lamdhip64` finds.
pub const LINK_NAME: &str = "libamdhip64.so";

/// Each library's installed name, and the name that cargo gives it.
///
/// The simulator is first. It marks a prefix as Coxa's, should an installation be cut short and run
/// again.
const LIBRARIES: [(&str, &str); 7] = [
    (SIMULATOR, SIMULATOR),
    (AUDITOR, AUDITOR),
    ("libcoxa.so.1", "libcoxa.so"),
    (SONAMES[0], "libamdhip64_5.so"),
    (SONAMES[1], "libamdhip64_6.so"),
    (SONAMES[2], "libamdhip64_7.so"),
    (HSA_SONAME, "libhsa_runtime64.so"),
];

/// Each unversioned name, and the library that it is a link to. OpenMP opens HSA by that name.
const LINKS: [(&str, &str); 2] = [
    (LINK_NAME, DEFAULT_SONAME),
    ("libhsa-runtime64.so", HSA_SONAME),
];

/// Each file of `hip-headers`: its path under a prefix, and its contents.
const HEADERS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// Where this command's libraries are.
#[derive(PartialEq)]
pub enum Libraries {
    /// In cargo's directory, or in a prefix's `lib`.
    In(PathBuf),
    /// Inside the command, as after `cargo install`.
    Carried,
}

impl Libraries {
    pub fn find() -> Result<Self> {
        let command = env::current_exe().context("cannot find the coxa command's own file")?;
        let beside = command.parent().unwrap_or(&command);
        for directory in [beside.into(), beside.with_file_name("lib")] {
            if directory.join(SIMULATOR).exists() {
                return Ok(Self::In(directory));
            }
        }
        ensure!(
            !carried_libraries::LIBRARIES.is_empty(),
            "Coxa's libraries are not beside {}; `cargo build --release` makes them, \
             and `coxa install --prefix DIR` copies them with the command",
            command.display()
        );
        Ok(Self::Carried)
    }

    fn read(&self, installed_name: &str, cargo_name: &str) -> Result<Cow<'static, [u8]>> {
        match self {
            Self::In(directory) => {
                let built = directory.join(cargo_name);
                let path = if built.exists() {
                    built
                } else {
                    directory.join(installed_name)
                };
                Ok(fs::read(&path)
                    .with_context(|| format!("cannot read {}", path.display()))?
                    .into())
            }
            Self::Carried => {
                let found = carried_libraries::LIBRARIES
                    .iter()
                    .find(|(name, _)| *name == cargo_name);
                let (_, bytes) =
                    found.with_context(|| format!("the command does not carry {cargo_name}"))?;
                Ok(Cow::Borrowed(bytes))
            }
        }
    }
}

/// The path of every library and header under `prefix`.
pub fn paths(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    let headers = HEADERS.iter().map(|(name, _)| prefix.join(name));
    headers.chain(library_names().map(|name| prefix.join("lib").join(name)))
}

fn library_names() -> impl Iterator<Item = &'static str> {
    LIBRARIES.into_iter().chain(LINKS).map(|(name, _)| name)
}

pub fn write_headers(prefix: &Path) -> Result<()> {
    for (name, bytes) in HEADERS {
        let path = prefix.join(name);
        // A new time on a header would make its users compile again.
        if !fs::read(&path).is_ok_and(|old| old == *bytes) {
            write(&path, bytes, 0o644)?;
        }
    }
    Ok(())
}

pub fn write_libraries(prefix: &Path, source: &Libraries) -> Result<()> {
    let directory = prefix.join("lib");
    for (installed_name, cargo_name) in LIBRARIES {
        write(
            &directory.join(installed_name),
            &source.read(installed_name, cargo_name)?,
            0o644,
        )?;
    }
    for (name, library) in LINKS {
        place(&directory.join(name), |path| symlink(library, path))?;
    }
    Ok(())
}

/// Gives `prefix` links to the libraries in `directory`, which is a path from the prefix's `lib`.
pub fn link_libraries(prefix: &Path, directory: &Path) -> Result<()> {
    for name in library_names() {
        place(&prefix.join("lib").join(name), |path| {
            symlink(directory.join(name), path)
        })?;
    }
    Ok(())
}

pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    place(path, |path| {
        fs::write(path, bytes)?;
        fs::set_permissions(path, Permissions::from_mode(mode))
    })
}

/// Makes a file under another name and renames it, so that programs which use the old one go on.
fn place(path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let unfinished = path.with_added_extension(std::process::id().to_string());
    let attempt = || {
        if let Some(parent) = path.parent() {
            DirBuilder::new()
                .recursive(true)
                .mode(0o755)
                .create(parent)?;
        }
        create(&unfinished)?;
        fs::rename(&unfinished, path)
    };
    let Err(error) = attempt() else {
        return Ok(());
    };
    fs::remove_file(&unfinished).ok();
    let advice = match error.kind() {
        ErrorKind::PermissionDenied => " (use sudo, or a directory of your own)",
        _ => "",
    };
    Err(error).with_context(|| format!("cannot write {}{advice}", path.display()))
}

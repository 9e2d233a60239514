//! `coxa env`: the variables with which other tools find Coxa.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::{installation, output};

/// Who reads the lines.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Shell,
    /// A container's `--env-file`, which has no quoting.
    EnvFile,
}

pub fn run(syntax: Syntax) -> Result<ExitCode> {
    let libraries = installation::libraries()?;
    let prefix = installation::prefix()?;
    let mut text = Vec::new();
    for (name, ours) in [
        ("LD_LIBRARY_PATH", libraries),
        ("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")),
        ("CMAKE_PREFIX_PATH", prefix),
    ] {
        ensure!(
            !ours
                .as_os_str()
                .as_bytes()
                .iter()
                .any(|byte| b":;\n".contains(byte)),
            "{name} cannot hold {ours:?}; use `coxa run`, or install Coxa under a path without `:` or `;`"
        );
        // This machine's other directories mean nothing in a container.
        let before = env::var_os(name).filter(|list| syntax == Syntax::Shell && !list.is_empty());
        let others = before
            .iter()
            .flat_map(env::split_paths)
            .filter(|path| *path != ours);
        let list = env::join_paths([ours.clone()].into_iter().chain(others))?;
        let (keyword, value) = match syntax {
            Syntax::EnvFile => ("", list.as_bytes().into()),
            Syntax::Shell => ("export ", shlex::bytes::try_quote(list.as_bytes())?),
        };
        text.extend([keyword.as_bytes(), name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    output::print(text)?;
    Ok(ExitCode::SUCCESS)
}

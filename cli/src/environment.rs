//! `coxa env`: the variables with which other tools find Coxa.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::{installation, output, substitution};

/// Who reads the lines.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Shell,
    /// A container's `--env-file`, which has no quoting.
    EnvFile,
}

/// With `substitutes`, the variables also win over an RPATH or a full path.
pub fn run(syntax: Syntax, substitutes: bool) -> Result<ExitCode> {
    let libraries = installation::libraries()?;
    let prefix = installation::prefix()?;
    // This machine's other settings mean nothing in a container.
    let before: substitution::Inherited = match syntax {
        Syntax::Shell => substitution::inherited,
        Syntax::EnvFile => |_| None,
    };
    let mut variables = Vec::new();
    for (name, ours) in [
        ("LD_LIBRARY_PATH", libraries.clone()),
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
        let old_list = before(name);
        let others = old_list
            .iter()
            .flat_map(env::split_paths)
            .filter(|path| *path != ours);
        variables.push((
            name,
            env::join_paths([ours.clone()].into_iter().chain(others))?,
        ));
    }
    if substitutes {
        variables.extend(substitution::variables(&libraries, 0, before));
    }
    let mut text = Vec::new();
    for (name, value) in variables {
        let (keyword, value) = match syntax {
            Syntax::EnvFile => ("", value.as_bytes().into()),
            Syntax::Shell => ("export ", shlex::bytes::try_quote(value.as_bytes())?),
        };
        text.extend([keyword.as_bytes(), name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    output::print(text)?;
    Ok(ExitCode::SUCCESS)
}

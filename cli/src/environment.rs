//! `coxa env`: the variables with which other tools find Coxa.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::{installation, output};

/// Prints lines for a shell to evaluate, or with `plain`, lines for a container's `--env-file`.
pub fn run(plain: bool) -> Result<ExitCode> {
    let (libraries, prefix) = (installation::libraries()?, installation::prefix()?);
    let mut text = Vec::new();
    for (name, ours) in [
        ("LD_LIBRARY_PATH", libraries),
        ("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")),
        ("CMAKE_PREFIX_PATH", prefix),
    ] {
        ensure!(
            !ours.as_os_str().as_bytes().iter().any(|byte| b":;\n".contains(byte)),
            "{name} cannot hold {ours:?}; use `coxa run`, or install Coxa under a path without `:` or `;`"
        );
        // This machine's other directories mean nothing in a container.
        let before = env::var_os(name).filter(|list| !plain && !list.is_empty());
        let others = before.iter().flat_map(env::split_paths).filter(|path| *path != ours);
        let list = env::join_paths([ours.clone()].into_iter().chain(others))?;
        let (keyword, value) = match plain {
            true => ("", list.as_bytes().into()),
            false => ("export ", shlex::bytes::try_quote(list.as_bytes())?),
        };
        text.extend([keyword.as_bytes(), name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    output::print(text)?;
    Ok(ExitCode::SUCCESS)
}

//! Where a command's results go: to standard output, for people or as JSON, or to a file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

/// How a command prints its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

pub fn show(result: &(impl Display + Serialize), format: Format) -> Result<()> {
    match format {
        Format::Text => print(result.to_string()),
        Format::Json => print(serde_json::to_string_pretty(result)? + "\n"),
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Creates or empties the file that an option names.
///
/// A file that does not start with `beginning`, as the option's own do, is refused. In
/// `coxa run --trace ./program input` the program itself would otherwise be destroyed.
pub fn create(option: &str, path: &Path, beginning: &str) -> Result<File> {
    let mut found = Vec::new();
    let failure = || format!("{option} cannot write to {}", path.display());
    if path.is_file() {
        let read = |file: File| file.take(beginning.len() as u64).read_to_end(&mut found);
        File::open(path).and_then(read).with_context(failure)?;
    }
    ensure!(
        found.is_empty() || found == beginning.as_bytes(),
        "{option} will not overwrite {}, which holds something else; use `{option} FILE -- PROGRAM` with another file",
        path.display()
    );
    File::create(path).with_context(failure)
}

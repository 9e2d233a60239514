//! Printing a command's result, for people or as JSON.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;
use serde::Serialize;

pub fn show(result: &(impl Display + Serialize), json: bool) -> Result<()> {
    print(if json { serde_json::to_string_pretty(result)? + "\n" } else { result.to_string() })
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

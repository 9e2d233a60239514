//! Puts the functions that every process runs side by side.

use std::io;
use std::path::Path;

/// Gives the linker `libraries/start_up.ld`, which says why.
pub fn order_functions() -> io::Result<()> {
    let script = Path::new("../start_up.ld").canonicalize()?;
    println!("cargo::rerun-if-changed={}", script.display());
    println!("cargo::rustc-cdylib-link-arg=-T{}", script.display());
    Ok(())
}

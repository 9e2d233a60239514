//! Lists the files that the command carries inside it: the libraries and everything in `hip-headers`.
//!
//! Stable cargo does not tell a crate where a dependency's `cdylib` is. It links each into `deps`, beside
//! this script's `build` directory, before it compiles the command. Should that change, the build fails:
//! here if the directory is gone, and in `install::unpack` if a library is not put there.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

const HEADERS: &str = "../hip-headers";
/// Where the libraries are, from `OUT_DIR`.
const BUILT: &str = "../../../deps";
/// Each library's installed name, and the name that cargo gives it.
const LIBRARIES: [(&str, &str); 4] = [
    ("libamdhip64.so.5", "libamdhip64_5.so"),
    ("libamdhip64.so.6", "libamdhip64_6.so"),
    ("libamdhip64.so.7", "libamdhip64_7.so"),
    ("libcoxa_sim.so", "libcoxa_sim.so"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    if !out.join(BUILT).is_dir() {
        return Err(
            format!("cargo has no {}, where Coxa's libraries should be", out.join(BUILT).display()).into()
        );
    }
    let mut headers = Vec::new();
    // Not `lib` as a whole: its links lead into the target directory.
    for part in ["include", "share", "lib/cmake", "lib/pkgconfig"] {
        println!("cargo::rerun-if-changed={HEADERS}/{part}");
        list(part, &mut headers)?;
    }
    headers.sort();
    let mut table = String::new();
    // Relative to cargo's variables, so that a checkout still builds after it is moved.
    let mut carry = |name: &str, base: &str, path: String| {
        writeln!(table, "({name:?}, include_bytes!(concat!(env!({base:?}), {path:?}))),")
    };
    for name in headers {
        carry(&name, "CARGO_MANIFEST_DIR", format!("/{HEADERS}/{name}"))?;
    }
    for (name, file) in LIBRARIES {
        // `cargo check` links nothing, and gets an empty file.
        let _ = File::create_new(out.join(BUILT).join(file));
        carry(&format!("lib/{name}"), "OUT_DIR", format!("/{BUILT}/{file}"))?;
    }
    Ok(fs::write(out.join("carried.rs"), format!("&[{table}]"))?)
}

fn list(directory: &str, files: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(Path::new(HEADERS).join(directory))? {
        let entry = entry?;
        let name = format!("{directory}/{}", entry.file_name().display());
        if entry.file_type()?.is_dir() { list(&name, files)? } else { files.push(name) }
    }
    Ok(())
}

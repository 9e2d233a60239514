//! Lists the files that the command carries inside it: the libraries and everything in `hip-headers`.
//!
//! Stable cargo does not tell a crate where a dependency's `cdylib` is. It links each into `deps`, beside
//! this script's `build` directory, before it compiles the command. Should that change, the build fails:
//! here if the directory is gone, and in `install::unpack` if a library is not put there.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

/// Each library's installed name, and the name that cargo gives it.
const LIBRARIES: [(&str, &str); 4] = [
    ("libamdhip64.so.5", "libamdhip64_5.so"),
    ("libamdhip64.so.6", "libamdhip64_6.so"),
    ("libamdhip64.so.7", "libamdhip64_7.so"),
    ("libcoxa_sim.so", "libcoxa_sim.so"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let built = out.ancestors().nth(3).ok_or("OUT_DIR is not inside a target directory")?.join("deps");
    if !built.is_dir() {
        return Err(format!("cargo has no {}, where Coxa's libraries should be", built.display()).into());
    }
    let headers = Path::new("../hip-headers").canonicalize()?;
    let mut files = Vec::new();
    // Not `lib` as a whole: its links lead into the target directory.
    for part in ["include", "share", "lib/cmake", "lib/pkgconfig"] {
        println!("cargo::rerun-if-changed=../hip-headers/{part}");
        list(&headers, Path::new(part), &mut files)?;
    }
    files.sort();
    for (name, file) in LIBRARIES {
        // `cargo check` links nothing, and gets an empty file.
        let _ = File::create_new(built.join(file));
        files.push((Path::new("lib").join(name), built.join(file)));
    }
    let mut table = String::new();
    for (name, source) in files {
        writeln!(table, "({name:?}, include_bytes!({source:?})),")?;
    }
    Ok(fs::write(out.join("carried.rs"), format!("&[{table}]"))?)
}

fn list(root: &Path, directory: &Path, files: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(directory))? {
        let entry = entry?;
        let name = directory.join(entry.file_name());
        if entry.file_type()?.is_dir() { list(root, &name, files)? } else { files.push((name, entry.path())) }
    }
    Ok(())
}

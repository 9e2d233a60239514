//! Turns `exports.txt` into one soname's symbols, version nodes and file names.
//!
//! rustc passes its own version script, so a `no_mangle` function would lose its version. Instead each
//! export is a jump in assembly with a `.symver`, and a second script, which lld accepts, declares
//! the nodes.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The soname that `-lamdhip64` and `dlopen("libamdhip64.so")` get: that of our headers.
const DEFAULT_MAJOR: &str = "6";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let package = env::var("CARGO_PKG_NAME")?;
    let major = package.trim_start_matches("amdhip64-");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=../exports.txt");

    let mut code = format!("hip_runtime::serve_abi!({major});\n");
    let mut nodes = BTreeSet::new();
    for line in fs::read_to_string("../exports.txt")?.lines().filter(|line| !line.starts_with('#')) {
        let [name, node, majors, target] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("exports.txt: expected four columns in {line:?}").into());
        };
        if majors.contains(major) {
            nodes.insert(format!("hip_{node}"));
            let target = match target {
                "yes" => format!("=> {name}"),
                "no" => "unsupported".into(),
                "hiprtc" => "forwarded".into(),
                other => format!("=> {other}"),
            };
            writeln!(code, "hip_runtime::export!({name} @ \"hip_{node}\" {target});")?;
        }
    }
    fs::write(out.join("exports.rs"), code)?;

    let mut script = String::new();
    let mut previous = "";
    for node in &nodes {
        writeln!(script, "{node} {{ }} {previous};")?;
        previous = node;
    }
    fs::write(out.join("versions.map"), script)?;
    println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}/versions.map", out.display());
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libamdhip64.so.{major}");
    // Our threads and KFD's state outlive a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    // Cargo cannot name its output after a soname, so link the real names to its file.
    let profile = out.ancestors().nth(3).ok_or("OUT_DIR is not inside a target directory")?;
    link(&profile.join(format!("libamdhip64.so.{major}")), major)?;
    if major == DEFAULT_MAJOR {
        link(&profile.join("libamdhip64.so"), major)?;
    }
    Ok(())
}

fn link(name: &Path, major: &str) -> std::io::Result<()> {
    match std::os::unix::fs::symlink(format!("libamdhip64_{major}.so"), name) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}

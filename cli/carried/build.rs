//! Builds the libraries that the command carries, if it carries any.
//!
//! Stable cargo does not tell a crate where a dependency's `cdylib` is. So this runs a build of its
//! own, under `OUT_DIR`.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each package, and the file that it makes.
const LIBRARIES: [(&str, &str); 7] = [
    ("coxa-audit", "libcoxa_audit.so"),
    ("libcoxa", "libcoxa.so"),
    ("amdhip64-5", "libamdhip64_5.so"),
    ("amdhip64-6", "libamdhip64_6.so"),
    ("amdhip64-7", "libamdhip64_7.so"),
    ("hsa-runtime64", "libhsa_runtime64.so"),
    ("gpu-sim-shim", "libcoxa_sim.so"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut table = String::new();
    if env::var_os("CARGO_FEATURE_BUILT_BY_WORKSPACE").is_none() {
        let products = build(&out.join("target"))?;
        for (_, file) in LIBRARIES {
            let path = products.join(file);
            rerun_when_stale(&path)?;
            writeln!(table, "({file:?}, include_bytes!({path:?})),")?;
        }
    }
    fs::write(out.join("libraries.rs"), format!("&[{table}]"))?;
    Ok(())
}

/// Returns the directory of the products.
fn build(target_directory: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--release", "--locked", "--target", &target]);
    cargo.arg("--target-dir").arg(target_directory);
    // The outer build holds the lock of a build directory that the user's configuration may name.
    cargo.env("CARGO_BUILD_BUILD_DIR", target_directory);
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    for (package, _) in LIBRARIES {
        cargo.args(["--package", package]);
    }
    if !cargo.status()?.success() {
        return Err("cannot build Coxa's libraries".into());
    }
    Ok(target_directory.join(target).join("release"))
}

/// Beside each product cargo lists its sources, in the syntax of a Makefile's rule.
fn rerun_when_stale(library: &Path) -> Result<(), Box<dyn Error>> {
    let rule = fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    Ok(())
}

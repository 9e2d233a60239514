//! Compiles `coxa-auditor` on its own, and makes it all of this library.
//!
//! It must need no C library. An auditor would get a second copy of that, which slows the start of
//! every process, and which Valgrind takes for the program's, so that it checks nothing. Code without
//! std must be compiled to abort on a panic, and cargo cannot set that for one package.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const SOURCES: &str = "../auditor/src";
const EXPORTS: [&str; 2] = ["la_version", "la_objsearch"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCES}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (archive, script) = (out.join("libauditor.a"), out.join("exports.map"));
    let status = Command::new(env::var("RUSTC")?)
        .args([
            "--edition=2024",
            "--crate-name=coxa_auditor",
            "--crate-type=staticlib",
        ])
        .args([
            "--cfg",
            "feature=\"freestanding\"",
            "--target",
            &env::var("TARGET")?,
        ])
        .args([
            "-Cpanic=abort",
            "-Copt-level=s",
            "-Clto",
            "-Ccodegen-units=1",
        ])
        .arg(format!("{SOURCES}/lib.rs"))
        .arg("-o")
        .arg(&archive)
        .status()?;
    if !status.success() {
        return Err("cannot compile the auditor".into());
    }
    fs::write(&script, format!("{{ global: {}; }};", EXPORTS.join("; ")))?;
    println!("cargo::rustc-cdylib-link-arg={}", archive.display());
    for name in EXPORTS {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--undefined={name}");
    }
    // Nothing here unwinds. The linker would keep std's unwinder all the same, and the C library for it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--defsym=rust_eh_personality=la_version");
    println!("cargo::rustc-cdylib-link-arg=-nostartfiles");
    println!(
        "cargo::rustc-cdylib-link-arg=-Wl,--version-script={}",
        script.display()
    );
    Ok(())
}

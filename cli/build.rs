//! Writes tables for the command: the files of `hip-headers`, and HIP's and HSA's calls.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const HEADERS: &str = "../hip-headers";

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("headers.rs"), headers()?)?;
    fs::write(out.join("calls.rs"), calls()?)?;
    fs::write(
        out.join("unsupported_hsa_calls.rs"),
        unsupported_hsa_calls()?,
    )?;
    Ok(())
}

fn headers() -> Result<String, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={HEADERS}");
    let mut names = Vec::new();
    for part in ["include", "lib", "share"] {
        list(part, &mut names)?;
    }
    names.sort();
    let mut table = String::new();
    for name in names {
        // The path is relative to cargo's variable, so that a checkout still builds after it is
        // moved.
        let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{HEADERS}/{name}\")");
        writeln!(table, "({name:?}, include_bytes!({path})),")?;
    }
    Ok(format!("&[{table}]"))
}

fn list(directory: &str, files: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(Path::new(HEADERS).join(directory))? {
        let entry = entry?;
        let name = format!("{directory}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            list(&name, files)?;
        } else {
            files.push(name);
        }
    }
    Ok(())
}

fn calls() -> Result<String, Box<dyn Error>> {
    let mut table = String::new();
    for declaration in hip_declarations::read(Path::new("../hip-runtime/src/api"))? {
        let export = declaration.export;
        writeln!(
            table,
            "Call {{ name: {:?}, majors: &{:?}, is_supported: {} }},",
            export.name,
            export.majors,
            declaration.function != "unsupported"
        )?;
    }
    Ok(format!("&[{table}]"))
}

fn unsupported_hsa_calls() -> Result<String, Box<dyn Error>> {
    let mut declarations = hsa_declarations::read(Path::new("../hsa-runtime/src/api"))?;
    declarations.retain(|declaration| !declaration.is_supported());
    let names: Vec<_> = declarations.iter().map(|call| &call.name).collect();
    Ok(format!("&{names:?}"))
}

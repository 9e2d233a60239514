//! Gives the linker the order of the library's functions. The script says why.

fn main() -> std::io::Result<()> {
    let script = std::fs::canonicalize("start_up.ld")?;
    println!("cargo::rerun-if-changed={}", script.display());
    println!("cargo::rustc-cdylib-link-arg=-T{}", script.display());
    Ok(())
}

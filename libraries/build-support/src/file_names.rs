//! A library's soname, and the link of that name beside cargo's file.
//!
//! Cargo cannot put a version after `.so`, and has no step after the build. Yet the loader must
//! find `target/release/libamdhip64.so.6`, so these links are the one thing that a build script
//! makes outside its `OUT_DIR`. No later step of the build reads them.

use std::env;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

/// Gives the package's `cdylib`, which cargo calls `file`, its soname.
pub fn name_library(file: &str, soname: &str) -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // The runtime's threads and KFD's state outlive a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    add_link(file, soname)
}

/// Makes `name` a link to `file` in the directory of cargo's products.
pub fn add_link(file: &str, name: &str) -> io::Result<()> {
    let Some(directory) = product_directory() else {
        // `cargo check` has no products. A file that never exists makes a later build run this
        // again.
        println!("cargo::rerun-if-changed=no-product-directory");
        return Ok(());
    };
    match symlink(file, directory.join(name)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}

/// `target/release`, or whatever stands for it in this build.
///
/// The Cargo Book ("Dynamic library paths") says that this directory is on the loader's path, and
/// ("Build cache") that with `--target` it is one level deeper, under the target's name.
fn product_directory() -> Option<PathBuf> {
    let profile = env::var("PROFILE").ok()?;
    let target = env::var("TARGET").ok()?;
    let search_path = env::var_os("LD_LIBRARY_PATH")?;
    // Cargo's entries come before the user's, who may have another build's directory there.
    let for_host = env::split_paths(&search_path)
        .take(2)
        .find(|directory| directory.ends_with(&profile))?;
    let names_target = PathBuf::from(env::var_os("OUT_DIR")?)
        .iter()
        .any(|part| part == target.as_str());
    let for_target = for_host.with_file_name(&target).join(&profile);
    Some(if names_target && for_target.is_dir() {
        for_target
    } else {
        for_host
    })
}

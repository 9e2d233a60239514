//! Writes a stub library: its symbols, their version nodes, and its description for `coxa-stub`.
//!
//! rustc passes its own version script, so a `no_mangle` function would lose its version. Instead
//! each export is a jump in assembly with a `.symver`, and a second script, which lld accepts,
//! declares the nodes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::file_names::{add_link, name_library};
use crate::function_order::order_functions;

/// The soname that `-lamdhip64` and `dlopen("libamdhip64.so")` get: that of our headers.
const DEFAULT_MAJOR: u8 = 6;
const HIP_ERROR_SHARED_OBJECT_INIT_FAILED: u32 = 303;
const HSA_STATUS_ERROR: u32 = 0x1000;

/// Builds `libamdhip64.so.MAJOR`.
pub fn hip_stub(major: u8) -> io::Result<()> {
    let declarations = hip_declarations::read(Path::new("../../hip-runtime/src/api"))
        .map_err(|error| io::Error::other(error.to_string()))?;
    let fingerprint = hip_declarations::fingerprint(&declarations);
    let mut exports = String::new();
    let mut nodes = BTreeSet::new();
    for (id, declaration) in declarations.iter().enumerate() {
        let export = &declaration.export;
        if export.majors.contains(&major) {
            exports += &format!(
                "{} @ {:?} = {id} -> {:?};\n",
                export.name, export.node, declaration.returns
            );
            nodes.insert(export.node.as_str());
        }
    }
    let front_end = format!(
        r#"unversioned_name: c"libamdhip64.so",
        lookup_symbol: c"coxa_hip_function",
        fingerprint: {fingerprint},
        major: {major},
        failure_status: {HIP_ERROR_SHARED_OBJECT_INIT_FAILED},"#
    );
    write_stub(&front_end, &exports, &nodes)?;

    let file = format!("libamdhip64_{major}.so");
    if major == DEFAULT_MAJOR {
        add_link(&file, "libamdhip64.so")?;
    }
    name_library(&file, &format!("libamdhip64.so.{major}"))
}

/// Builds `libhsa-runtime64.so.1`.
pub fn hsa_stub() -> io::Result<()> {
    let declarations = hsa_declarations::read(Path::new("../../hsa-runtime/src/api"))
        .map_err(|error| io::Error::other(error.to_string()))?;
    let fingerprint = hsa_declarations::fingerprint(&declarations);
    let node = hsa_declarations::NODE;
    let mut exports = String::new();
    for (id, declaration) in declarations.iter().enumerate() {
        let returns = if declaration.returns_status() {
            "Status"
        } else {
            "Other"
        };
        exports += &format!("{} @ {node:?} = {id} -> {returns};\n", declaration.name);
    }
    let front_end = format!(
        r#"unversioned_name: c"libhsa-runtime64.so",
        lookup_symbol: c"coxa_hsa_function",
        fingerprint: {fingerprint},
        major: 1,
        failure_status: {HSA_STATUS_ERROR},"#
    );
    write_stub(&front_end, &exports, &BTreeSet::from([node]))?;

    let file = "libhsa_runtime64.so";
    add_link(file, "libhsa-runtime64.so")?;
    name_library(file, "libhsa-runtime64.so.1")
}

fn write_stub(front_end: &str, exports: &str, nodes: &BTreeSet<&str>) -> io::Result<()> {
    let stub = format!("coxa_stub::stub! {{ FrontEnd {{ {front_end} }} {exports} }}");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("stub.rs"), stub)?;
    order_functions()?;
    declare_nodes(nodes, &out.join("versions.map"))
}

/// Each node inherits from the one before it.
fn declare_nodes(nodes: &BTreeSet<&str>, script_path: &Path) -> io::Result<()> {
    let mut script = String::new();
    let mut previous = "";
    for node in nodes {
        script += &format!("{node} {{ }} {previous};\n");
        previous = node;
    }
    println!(
        "cargo::rustc-cdylib-link-arg=-Wl,--version-script={}",
        script_path.display()
    );
    fs::write(script_path, script)
}

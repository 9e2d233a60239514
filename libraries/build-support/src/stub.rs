//! Writes a stub library: its symbols, their version nodes, and its description for `coxa-stub`.
//!
//! rustc passes its own version script, so a `no_mangle` function would lose its version. Instead
//! each export is a jump in assembly with a `.symver`, and a second script, which lld accepts,
//! declares the nodes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::file_names::{add_link, name_library};

/// The soname that `-lamdhip64` and `dlopen("libamdhip64.so")` get: that of our headers.
const DEFAULT_MAJOR: u8 = 6;
const HIP_ERROR_SHARED_OBJECT_INIT_FAILED: u32 = 303;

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
    let stub = format!(
        r#"coxa_stub::stub! {{
            FrontEnd {{
                unversioned_name: c"libamdhip64.so",
                lookup_symbol: c"coxa_hip_function",
                fingerprint: {fingerprint},
                major: {major},
                failure_status: {HIP_ERROR_SHARED_OBJECT_INIT_FAILED},
            }}
            {exports}
        }}"#
    );
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("stub.rs"), stub)?;
    declare_nodes(&nodes, &out.join("versions.map"))?;

    let file = format!("libamdhip64_{major}.so");
    if major == DEFAULT_MAJOR {
        add_link(&file, "libamdhip64.so")?;
    }
    name_library(&file, &format!("libamdhip64.so.{major}"))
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

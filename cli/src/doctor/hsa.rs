//! Whether the parts of a program that use HSA will get Coxa's, and not AMD's.
//!
//! A process can have only one owner of a GPU, so whichever runtime starts second fails.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files::HSA_SONAME;
use crate::finding::Finding;
use crate::program::{Library, defines, imports_of, is_coxa_stub, libraries_of};

const UNSUPPORTED: &[&str] = include!(concat!(env!("OUT_DIR"), "/unsupported_hsa_calls.rs"));
const RUNTIME: &str = "libhsa-runtime64";

/// Libraries that load HSA only later, each with the plug-in beside it that does.
const PLUGINS: [(&str, &str); 1] = [("libuct.so", "ucx/libuct_rocm.so.0")];

/// Nothing, if no part of the program uses HSA.
pub fn examine(program: &Path, libraries: &[Library]) -> Result<Vec<Finding>> {
    let mut files = vec![program.to_owned()];
    let mut runtimes = BTreeSet::new();
    let mut add = |library: &Library| match &library.path {
        Some(path) if library.name.starts_with(RUNTIME) => drop(runtimes.insert(path.clone())),
        // With a DT_RPATH the loader lists AMD's HIP, whose imports are not the program's.
        Some(path) if !library.name.starts_with("libamdhip64") => files.push(path.clone()),
        _ => {}
    };
    libraries.iter().for_each(&mut add);
    let plugins: Vec<PathBuf> = libraries.iter().filter_map(plugin_of).collect();
    for plugin in &plugins {
        libraries_of(plugin)?.iter().for_each(&mut add);
    }
    files.extend(plugins);
    files.sort();
    files.dedup();

    let mut findings = Vec::new();
    for file in &files {
        findings.extend(examine_file(file));
    }
    for runtime in runtimes {
        if is_coxa_stub(&runtime) == Some(false) {
            let text = format!(
                "An RPATH gives it AMD's {}, whatever LD_LIBRARY_PATH says. \
                 That cannot share a GPU with Coxa in one process.",
                runtime.display()
            );
            findings
                .push(Finding::note(text).fix(
                    "Start it with `coxa run`, or after `eval \"$(coxa env --substitute)\"`.",
                ));
        }
    }
    Ok(findings)
}

fn plugin_of(library: &Library) -> Option<PathBuf> {
    let (_, plugin) = PLUGINS
        .iter()
        .find(|(host, _)| library.name.starts_with(host))?;
    Some(library.path.as_ref()?.parent()?.join(plugin)).filter(|path| path.is_file())
}

fn examine_file(file: &Path) -> Vec<Finding> {
    let name = file.file_name().unwrap_or_default().display();
    if defines(file, "hsaKmtOpenKFD") && defines(file, "hsa_init") {
        let text = format!(
            "{name} has AMD's HSA runtime linked into it, \
             which cannot share a GPU with Coxa in one process."
        );
        return vec![Finding::problem(text).fix(format!("Link it with {HSA_SONAME} instead."))];
    }
    let mut calls = imports_of(file).unwrap_or_default();
    calls.retain(|call| call.starts_with("hsa_"));
    if calls.is_empty() {
        return Vec::new();
    }
    let count = calls.len();
    calls.retain(|call| UNSUPPORTED.contains(&call.as_str()));
    let mut findings = vec![Finding::ok(format!(
        "Coxa implements {} of the {count} HSA calls that {name} imports.",
        count - calls.len()
    ))];
    if !calls.is_empty() {
        findings.push(Finding::note(format!(
            "These return an error, if it calls them: {}.",
            calls.join(", ")
        )));
    }
    findings
}

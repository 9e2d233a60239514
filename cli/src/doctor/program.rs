//! Whether a program, with the libraries that it loads, will run on Coxa and on these GPUs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use coxa_core::machine::DeviceInfo;

use super::hsa;
use crate::files::SONAMES;
use crate::finding::Finding;
use crate::installation;
use crate::program::{Library, imports_of, libraries_of, locate, targets_of};
use crate::simulation::preset_for;

/// One name that a `libamdhip64` exports.
struct Call {
    name: &'static str,
    /// The last number of each soname that has it.
    majors: &'static [u8],
    is_supported: bool,
}

const CALLS: &[Call] = include!(concat!(env!("OUT_DIR"), "/calls.rs"));
const RUNTIME: &str = "libamdhip64.so";

pub fn examine(word: &OsStr, devices: &[DeviceInfo]) -> Result<Vec<Finding>> {
    let path = locate(word)
        .with_context(|| format!("there is no file or command called {}", word.display()))?;
    if imports_of(&path).is_none() {
        let not_elf = Finding::problem("It is not a 64-bit ELF file, so it cannot be examined.");
        return Ok(vec![not_elf.fix(
            "For a script, name the program or the library that makes its HIP calls.",
        )]);
    }
    let libraries = libraries_of(&path)?;
    let hsa_findings = hsa::examine(&path, &libraries)?;
    let Some(runtime) = libraries
        .iter()
        .find(|library| library.name.starts_with(RUNTIME))
    else {
        if !hsa_findings.is_empty() {
            return Ok(hsa_findings);
        }
        let no_hip = Finding::note(
            "It does not link libamdhip64. If it loads that later, `coxa run` still serves it.",
        );
        return Ok(vec![
            no_hip.fix("To check more, name the library that makes its HIP calls."),
        ]);
    };
    let Some(soname) = SONAMES.into_iter().find(|soname| runtime.name == *soname) else {
        let text = format!(
            "It links {}, and Coxa has only {}.",
            runtime.name,
            SONAMES.join(", ")
        );
        return Ok(vec![
            Finding::problem(text).fix("Build it with HIP 5, 6 or 7, or with `coxa cc`."),
        ]);
    };
    let mut findings = vec![
        Finding::ok(format!("It links {soname}.")),
        search_path(runtime)?,
    ];
    for library in libraries.iter().filter(|library| library.path.is_none()) {
        let missing = Finding::problem(format!(
            "It needs {}, which the loader cannot find.",
            library.name
        ));
        findings.push(missing.fix("Install it, or add its directory to LD_LIBRARY_PATH."));
    }
    let clients = libraries
        .iter()
        .filter(|library| !is_runtime(&library.name));
    let files: Vec<PathBuf> = [path]
        .into_iter()
        .chain(clients.filter_map(|library| library.path.clone()))
        .collect();
    findings.extend(imports(
        soname,
        &files
            .iter()
            .filter_map(|file| imports_of(file))
            .flatten()
            .collect(),
    ));
    findings.extend(files.iter().flat_map(|file| gpu_code(file, devices)));
    findings.extend(hsa_findings);
    Ok(findings)
}

/// With a DT_RPATH the loader lists AMD's runtime, whose own imports are not the program's.
fn is_runtime(name: &str) -> bool {
    [RUNTIME, "libhsa-runtime64.so"]
        .iter()
        .any(|start| name.starts_with(start))
}

fn search_path(runtime: &Library) -> Result<Finding> {
    let ours = installation::libraries()?
        .join(&runtime.name)
        .canonicalize()?;
    Ok(
        match runtime
            .path
            .as_ref()
            .filter(|path| path.canonicalize().ok().as_ref() != Some(&ours))
        {
            None => Finding::ok("`coxa run` or LD_LIBRARY_PATH gives it Coxa's library."),
            Some(other) => Finding::note(format!(
                "An RPATH gives it {}, whatever LD_LIBRARY_PATH says.",
                other.display()
            ))
            .fix(format!(
                "Start it with `coxa run`, or with LD_PRELOAD={}.",
                ours.display()
            )),
        },
    )
}

fn imports(soname: &str, names: &BTreeSet<String>) -> Vec<Finding> {
    let mut working = 0;
    let mut unsupported = Vec::new();
    let mut absent = Vec::new();
    for call in CALLS.iter().filter(|call| names.contains(call.name)) {
        let is_exported = call
            .majors
            .iter()
            .any(|major| soname.ends_with(&format!(".{major}")));
        // hiprtc's names may come from libhiprtc.
        if !is_exported && !call.name.starts_with("hiprtc") {
            absent.push(call.name);
        } else if call.is_supported {
            working += 1;
        } else {
            unsupported.push(call.name);
        }
    }
    let mut findings = vec![Finding::ok(format!(
        "Coxa implements {working} of the HIP calls that it imports."
    ))];
    if !unsupported.is_empty() {
        let text = format!(
            "These return hipErrorNotSupported, if it calls them: {}.",
            unsupported.join(", ")
        );
        findings.push(Finding::note(text));
    }
    if !absent.is_empty() {
        let text = format!("{soname} does not have these: {}.", absent.join(", "));
        findings.push(
            Finding::problem(text)
                .fix("Build the program and its libraries with one version of HIP."),
        );
    }
    findings
}

fn gpu_code(file: &Path, devices: &[DeviceInfo]) -> Vec<Finding> {
    let Some(targets) = targets_of(file) else {
        return Vec::new();
    };
    let name = file.file_name().unwrap_or_default().display();
    let listed: Vec<_> = targets.iter().map(ToString::to_string).collect();
    let preset = preset_for(&targets).filter(|_| devices.is_empty());
    let simulated = preset
        .map(|preset| format!(" It can run on a simulated {preset}."))
        .unwrap_or_default();
    let mut findings = vec![Finding::ok(format!(
        "{name} has code for {}.{simulated}",
        listed.join(", ")
    ))];
    for (index, DeviceInfo { model, .. }) in devices.iter().enumerate() {
        if !targets.iter().any(|code| {
            code.fit(&model.target, model.generation.generic_target)
                .is_some()
        }) {
            let missing = Finding::problem(format!(
                "{name} has no code for GPU {index}, a {}.",
                model.target
            ));
            findings.push(missing.fix(format!(
                "Build it with --offload-arch={}.",
                model.target.processor
            )));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Verdict;

    #[test]
    fn imports_are_sorted_by_what_becomes_of_them() {
        let names = [
            "printf",
            "hipMalloc",
            "hipMemMapArrayAsync",
            "hipChooseDeviceR0600",
        ]
        .map(String::from)
        .into();
        let [working, unsupported, absent] = &imports(SONAMES[0], &names)[..] else {
            panic!("three findings")
        };
        assert!(
            working.text.contains("implements 1 of")
                && unsupported.text.ends_with(": hipMemMapArrayAsync.")
        );
        assert!(
            absent.verdict == Verdict::Problem && absent.text.ends_with(": hipChooseDeviceR0600.")
        );
        assert_eq!(imports(SONAMES[1], &names).len(), 2);
    }
}

//! `coxa cc`: clang, set up to compile HIP with Coxa's headers and to link Coxa's library.
//!
//! It takes hipcc's place in a build, so it has hipcc's habits: C++ and CUDA files are HIP, the
//! default is `-O3`, and `--genco` makes a module file. Everything else goes to clang as it is.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use coxa_core::machine::Machine;

use crate::installation;

const DEFAULT_CLANG: &str = "clang++-19";
const DEBIAN_DEVICE_LIBS: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
/// For a machine with no GPU: those of the presets that Debian 12's device libraries know.
const DEFAULT_GPUS: [&str; 3] = ["gfx908", "gfx90a", "gfx1030"];

const STOP_BEFORE_LINKING: [&str; 9] = [
    "-c",
    "-S",
    "-E",
    "-M",
    "-MM",
    "-fsyntax-only",
    "--genco",
    "--offload-device-only",
    "--cuda-device-only",
];
const NEED_NO_DEVICE_LIBRARIES: [&str; 6] = [
    "-nogpulib",
    "-nocudalib",
    "--hip-device-lib",
    "--offload-host-only",
    "--cuda-host-only",
    "--no-offload-arch",
];
/// Options whose value, the next argument, may look like a source file.
const TAKE_A_FILE_NAME: [&str; 7] = ["-o", "-include", "-MF", "-MT", "-MQ", "-D", "-I"];

/// Replaces this process with clang, so it returns only an error.
pub fn run(clang_args: &[OsString]) -> Result<ExitCode> {
    if clang_args.is_empty() {
        bail!("nothing to compile; try: coxa cc program.hip -o program");
    }
    let device_libs = setting("HIP_DEVICE_LIB_PATH", DEBIAN_DEVICE_LIBS);
    let clang = setting("COXA_CLANG", DEFAULT_CLANG);
    let arguments = full_arguments(
        clang_args,
        &installation::header_root()?,
        &installation::libraries()?,
        &device_libs,
        &default_gpus(),
    );
    check_device_libraries(&arguments)?;
    Err(Command::new(&clang).args(arguments).exec()).with_context(|| {
        format!(
            "cannot run {}; install Debian's clang-19, clang-tools-19, lld-19 and rocm-device-libs, \
             or set COXA_CLANG to clang 19 or later",
            clang.display()
        )
    })
}

/// clang's own message for a GPU that the device libraries do not know names no cure.
fn check_device_libraries(arguments: &[OsString]) -> Result<()> {
    let arguments: Vec<_> = arguments.iter().map(|a| a.to_string_lossy()).collect();
    let has = |prefix: &str| arguments.iter().any(|a| a.starts_with(prefix));
    let values = |option| arguments.iter().filter_map(move |a| a.strip_prefix(option));
    let compiles_hip = arguments.iter().any(|a| a == "hip" || a.ends_with(".hip"));
    if !compiles_hip || NEED_NO_DEVICE_LIBRARIES.into_iter().any(has) {
        return Ok(());
    }
    let Some(directory) = values("--rocm-device-lib-path=").next_back() else {
        return Ok(());
    };
    for target in values("--offload-arch=").flat_map(|list| list.split(',')) {
        let processor = target.split(':').next().unwrap_or_default();
        let Some(version) = processor.strip_prefix("gfx") else {
            continue;
        };
        let file = format!("oclc_isa_version_{version}.bc");
        if !Path::new(directory).join(&file).exists() {
            bail!(
                "{directory} has no device library for {processor} ({file}); install Debian's \
                 rocm-device-libs, or for GPUs newer than it, conda-forge's, and set \
                 HIP_DEVICE_LIB_PATH to its lib/amdgcn/bitcode"
            );
        }
    }
    Ok(())
}

/// Whether a file is one to compile, by its name.
pub fn is_source(path: &Path) -> bool {
    language_of(path.as_os_str()).is_some()
        || path.extension().is_some_and(|extension| extension == "hip")
}

/// A variable without the spaces around it. An empty one counts as unset.
fn setting(name: &str, default: &str) -> OsString {
    let value = env::var_os(name).unwrap_or_default();
    match value.as_bytes().trim_ascii() {
        [] => default.into(),
        trimmed => OsStr::from_bytes(trimmed).into(),
    }
}

/// As with hipcc, the default is to compile for this machine's GPUs.
fn default_gpus() -> BTreeSet<String> {
    let devices = Machine::discover()
        .map(|machine| machine.devices)
        .unwrap_or_default();
    if devices.is_empty() {
        return DEFAULT_GPUS.map(String::from).into();
    }
    devices
        .into_iter()
        .map(|device| device.model.target.processor)
        .collect()
}

fn full_arguments(
    given: &[OsString],
    root: &Path,
    library_dir: &Path,
    device_libs: &OsStr,
    gpus: &BTreeSet<String>,
) -> Vec<OsString> {
    let has_prefix = |prefix: &str| {
        given
            .iter()
            .any(|argument| argument.as_bytes().starts_with(prefix.as_bytes()))
    };

    // Ours come first, so that the user's own options override them.
    let mut all = vec![
        "-Wno-unused-command-line-argument".into(),
        "-O3".into(),
        joined("--rocm-path=", root),
    ];
    // Without this, AMD's headers in /usr/include would win.
    all.extend(["-isystem".into(), root.join("include").into()]);
    if !has_prefix("--rocm-device-lib-path") && !has_prefix("--hip-device-lib-path") {
        all.push(joined("--rocm-device-lib-path=", device_libs));
    }
    if !has_prefix("--offload-arch") && !has_prefix("--cuda-gpu-arch") {
        all.extend(gpus.iter().map(|gpu| joined("--offload-arch=", gpu)));
    }

    let names_languages = has_prefix("-x");
    for (index, argument) in given.iter().enumerate() {
        let is_value = index > 0
            && TAKE_A_FILE_NAME
                .iter()
                .any(|option| given[index - 1] == *option);
        match language_of(argument) {
            Some(language) if !names_languages && !is_value => {
                all.extend([
                    "-x".into(),
                    language.into(),
                    argument.clone(),
                    "-x".into(),
                    "none".into(),
                ]);
            }
            _ if argument == "--genco" => all.extend(["--offload-device-only".into(), "-c".into()]),
            // Coxa's library has hiprtc's names, and finds an installed compiler at run time.
            _ if argument == "-lhiprtc" => {}
            _ => all.push(argument.clone()),
        }
    }

    if !given
        .iter()
        .any(|argument| STOP_BEFORE_LINKING.iter().any(|option| argument == option))
    {
        all.extend([joined("-L", library_dir), "-lamdhip64".into()]);
        // -Wl would split a path at its commas.
        all.extend(["-Xlinker".into(), joined("-rpath=", library_dir)]);
    }
    all
}

/// The language of a source file for which clang++ would guess another than hipcc does.
fn language_of(argument: &OsStr) -> Option<&'static str> {
    if argument.as_bytes().starts_with(b"-") {
        return None;
    }
    match Path::new(argument).extension()?.to_str()? {
        "cu" | "cpp" | "cc" | "cxx" => Some("hip"),
        "c" => Some("c"),
        _ => None,
    }
}

fn joined(option: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut argument = OsString::from(option);
    argument.push(value);
    argument
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line_for(given: &str) -> String {
        let given: Vec<OsString> = given.split(' ').map(OsString::from).collect();
        let all = full_arguments(
            &given,
            Path::new("/p"),
            Path::new("/p/lib"),
            OsStr::new("/bitcode"),
            &["gfx908".into()].into(),
        );
        all.join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn cpp_and_cuda_files_are_hip_and_other_inputs_are_not() {
        let line = line_for("a.cu b.o c.c -o out.cpp");
        assert!(
            line.contains(
                "-x hip a.cu -x none b.o -x c c.c -x none -o out.cpp -L/p/lib -lamdhip64"
            ),
            "{line}"
        );
    }

    #[test]
    fn the_users_language_and_gpus_replace_the_defaults() {
        let line = line_for("-x c++ --offload-arch=gfx906 a.cpp");
        assert!(
            !line.contains("-x hip") && !line.contains("gfx908"),
            "{line}"
        );
        assert!(line_for("a.hip").contains("--offload-arch=gfx908"));
    }

    #[test]
    fn compiling_alone_adds_no_library() {
        assert!(line_for("-c a.hip").ends_with("-c a.hip"));
        assert!(line_for("--genco a.hip").ends_with("--offload-device-only -c a.hip"));
    }
}

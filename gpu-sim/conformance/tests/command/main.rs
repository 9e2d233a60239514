//! The `coxa` command, from outside.

mod doctor;
mod generations;
mod info;
mod install;
mod run;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use gpu_sim_conformance::{Outcome, build_directory, coxa, coxa_path};

/// Prints which runtime answered and which GPU it found.
const PROGRAM: &str = r#"
#include <hip/hip_runtime.h>
#include <dlfcn.h>
#include <cstdio>
__global__ void nothing() {}
int main() {
  hipDeviceProp_t gpu;
  Dl_info runtime;
  if (hipGetDeviceProperties(&gpu, 0) != hipSuccess) return 1;
  dladdr(dlsym(RTLD_DEFAULT, "hipMalloc"), &runtime);
  printf("%s %s\n", runtime.dli_fname, gpu.gcnArchName);
}
"#;

fn compile(name: &str, compiler: &mut Command) -> PathBuf {
    let (program, source) = (build_directory().join(name), build_directory().join(format!("{name}.hip")));
    std::fs::write(&source, PROGRAM).unwrap();
    Outcome::of(compiler.arg(source).arg("-o").arg(&program)).passed();
    program
}

/// `PROGRAM` for gfx90a, from Debian's hipcc, with a DT_RPATH that leads to AMD's library.
fn with_rpath() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    let rpath = "-Wl,--disable-new-dtags,-rpath,/usr/lib/x86_64-linux-gnu";
    PATH.get_or_init(|| compile("with-rpath", Command::new("hipcc").args(["--offload-arch=gfx90a", rpath])))
}

#[test]
fn cc_compiles_for_the_gpus_that_are_there() {
    let arguments = |machine| {
        let mut cc = coxa(["sim", machine, "--"]);
        Outcome::of(cc.arg(coxa_path()).args(["cc", "a.hip"]).env("COXA_CLANG", "echo")).passed()
    };
    assert_eq!(arguments("mi250x").matches("--offload-arch=").count(), 1);
    assert!(arguments("mi250x").contains("=gfx90a") && arguments("none").contains("=gfx1030"));
}

#[test]
fn there_is_a_version_and_each_help_has_examples() {
    assert_eq!(
        Outcome::of(&mut coxa(["--version"])).passed(),
        concat!("coxa ", env!("CARGO_PKG_VERSION"), "\n")
    );
    for name in ["run", "sim", "info", "doctor", "cc", "env", "install"] {
        let help = Outcome::of(&mut coxa([name, "--help"])).passed();
        assert!(
            help.split_once("Examples:")
                .is_some_and(|(_, examples)| examples.contains(&format!("coxa {name}")))
        );
    }
}

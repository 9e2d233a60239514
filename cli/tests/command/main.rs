//! The `coxa` command, from outside.
//!
//! `cargo build --release && cargo test --release --test command -- --ignored` runs these.

mod cc;
mod check;
mod doctor;
mod generations;
mod hazards;
mod help;
mod info;
mod install;
mod libraries;
mod run;
mod substitution;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use gpu_sim_conformance::{Outcome, build_directory};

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
    let program = build_directory().join(name);
    let source = build_directory().join(format!("{name}.hip"));
    std::fs::write(&source, PROGRAM).unwrap();
    Outcome::of(compiler.arg(source).arg("-o").arg(&program)).passed();
    program
}

/// `PROGRAM` for gfx90a, from Debian's hipcc, with a DT_RPATH that leads to AMD's library.
fn with_rpath() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    let rpath = "-Wl,--disable-new-dtags,-rpath,/usr/lib/x86_64-linux-gnu";
    PATH.get_or_init(|| {
        compile(
            "with-rpath",
            Command::new("hipcc").args(["--offload-arch=gfx90a", rpath]),
        )
    })
}

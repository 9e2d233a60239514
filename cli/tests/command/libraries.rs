//! How a stub finds `libcoxa.so.1`, and what happens if it cannot.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use gpu_sim_conformance::{Outcome, build_directory, coxa, coxa_path};
use tempfile::TempDir;

const STUB: &str = "libamdhip64.so.6";
const CORE: &str = "libcoxa.so.1";

/// Allocates, and prints the status with its text. With an argument, it frees through that library.
const PROGRAM: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int hipMalloc(void**, size_t);
const char* hipGetErrorString(int);
int main(int count, char** words) {
  void* device;
  int status = hipMalloc(&device, 16);
  if (count > 1 && !status) status = ((int (*)(void*))dlsym(dlopen(words[1], RTLD_NOW), "hipFree"))(device);
  printf("%d %s\n", status, hipGetErrorString(status));
}
"#;

/// Uses HIP in its constructor without linking it, so the loader may run that before the stub's.
const EARLY_USER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int hipRuntimeGetVersion(int*);
unsigned short __gnu_f2h_ieee(float);
__attribute__((constructor)) static void early(void) {
  int version = 0;
  if (dlopen("libcoxa.so.1", RTLD_LAZY | RTLD_NOLOAD)) puts("the stub's constructor came first");
  printf("%#x ", __gnu_f2h_ieee(1.5f));
  hipRuntimeGetVersion(&version);
  printf("%d ", version / 10000000);
}
"#;

fn built(name: &str) -> PathBuf {
    coxa_path().with_file_name(name)
}

fn compile(name: &str, source: &str, compiler: &mut Command) -> PathBuf {
    let product = build_directory().join(name);
    let file = product.with_extension("c");
    fs::write(&file, source).unwrap();
    Outcome::of(compiler.arg(file).arg("-o").arg(&product)).passed();
    product
}

/// Runs `PROGRAM` with nothing but `directory` on the search path.
fn with_libraries_in(directory: &Path, variables: &[String]) -> Command {
    static PROGRAM_PATH: OnceLock<PathBuf> = OnceLock::new();
    let program = PROGRAM_PATH.get_or_init(|| {
        compile(
            "allocates",
            PROGRAM,
            Command::new("cc")
                .arg("-Wl,--no-as-needed")
                .arg(built(STUB)),
        )
    });
    let mut command = coxa(["sim", "rx6800xt", "--", "env"]);
    command
        .arg(format!("LD_LIBRARY_PATH={}", directory.display()))
        .args(variables)
        .arg(program);
    command
}

fn directory_with(copies: &[&str]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for name in copies {
        fs::copy(built(name), directory.path().join(name)).unwrap();
    }
    directory
}

#[track_caller]
fn assert_works(command: &mut Command) {
    assert_eq!(Outcome::of(command).passed(), "0 no error\n");
}

/// The program must reach its end, with hipErrorSharedObjectInitFailed and the cause on both
/// streams.
#[track_caller]
fn assert_refused(directory: &Path, cause: &str) {
    let outcome = Outcome::of(&mut with_libraries_in(directory, &[]));
    let path = directory
        .canonicalize()
        .unwrap()
        .join(CORE)
        .display()
        .to_string();
    assert!(
        outcome.stderr.contains(&path) && outcome.stderr.contains(cause),
        "{outcome:?}"
    );
    let printed = outcome.passed();
    assert!(
        printed.starts_with("303 ") && printed.contains(cause),
        "{printed}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn the_libraries_work_as_a_set_in_another_directory() {
    assert_works(&mut with_libraries_in(
        directory_with(&[STUB, CORE]).path(),
        &[],
    ));
}

#[test]
#[ignore = "needs the release build"]
fn a_link_to_a_stub_is_enough() {
    let directory = directory_with(&[]);
    symlink(built(STUB), directory.path().join(STUB)).unwrap();
    assert_works(&mut with_libraries_in(directory.path(), &[]));
}

#[test]
#[ignore = "needs the release build"]
fn preloading_a_stub_is_enough() {
    let preload = format!(
        "LD_PRELOAD={}:{}",
        built("libcoxa_sim.so").display(),
        built(STUB).display()
    );
    assert_works(&mut with_libraries_in(
        directory_with(&[]).path(),
        &[preload],
    ));
}

#[test]
#[ignore = "needs the release build"]
fn stubs_from_two_directories_share_one_runtime() {
    let first = directory_with(&[STUB, CORE]);
    let second = directory_with(&["libamdhip64.so.7", CORE]);
    assert_works(with_libraries_in(first.path(), &[]).arg(second.path().join("libamdhip64.so.7")));
}

#[test]
#[ignore = "needs the release build"]
fn a_call_may_come_before_the_stubs_constructor() {
    let early = compile(
        "early-user.so",
        EARLY_USER,
        Command::new("cc").args(["-shared", "-fPIC"]),
    );
    // The constructor of the library that is linked last runs first.
    let mut compiler = Command::new("cc");
    compiler
        .arg("-Wl,--no-as-needed")
        .arg(built(STUB))
        .arg(early);
    let program = compile("allocates-after-early-user", PROGRAM, &mut compiler);
    let outcome = Outcome::of(
        coxa(["sim", "rx6800xt", "--"])
            .arg(program)
            .env("LD_LIBRARY_PATH", built("")),
    );
    assert_eq!(outcome.passed(), "0x3e00 6 0 no error\n");
}

#[test]
#[ignore = "needs the release build"]
fn a_missing_or_damaged_library_is_an_error() {
    let directory = directory_with(&[STUB]);
    assert_refused(directory.path(), "is missing");
    fs::write(directory.path().join(CORE), "not a library").unwrap();
    assert_refused(directory.path(), "file too short");
}

#[test]
#[ignore = "needs the release build"]
fn a_library_of_another_build_is_an_error() {
    // The real library answers so to a stub whose fingerprint differs.
    let refuses_all = "void* coxa_hip_function(void) { return 0; }";
    for source in [refuses_all, "int has_no_hip;"] {
        let directory = directory_with(&[STUB]);
        let other = compile(
            "other-build.so",
            source,
            Command::new("cc").args(["-shared", "-fPIC"]),
        );
        fs::copy(other, directory.path().join(CORE)).unwrap();
        assert_refused(directory.path(), "another build");
    }
}

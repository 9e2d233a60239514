//! Which library a process gets under `coxa run`, however it asks for AMD's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use gpu_sim_conformance::{Outcome, build_directory, coxa, coxa_path};

/// Opens each argument, and prints the file in which `hipInit`, or else `hsa_init`, is found through it.
const OPENER: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char** words) {
  for (int index = 1; index < count; index++) {
    Dl_info found;
    void* library = dlopen(words[index], RTLD_NOW);
    void* call = library ? dlsym(library, "hipInit") ?: dlsym(library, "hsa_init") : NULL;
    puts(call && dladdr(call, &found) ? found.dli_fname : dlerror());
  }
  usleep(100000);  // Time for `coxa run` to look at the mappings.
}
"#;

fn compile(product: &Path, source: &str, options: &[&str]) {
    let file = product.with_added_extension("c");
    fs::create_dir_all(product.parent().unwrap()).unwrap();
    fs::write(&file, source).unwrap();
    Outcome::of(
        Command::new("cc")
            .arg(file)
            .args(options)
            .arg("-o")
            .arg(product),
    )
    .passed();
}

/// A package's directory, with a stand-in for AMD's runtime of HIP 7 under `name`, and an
/// `extension.so` that finds that through `$ORIGIN`. `dtags` chooses an RPATH or a RUNPATH.
fn package(directory: &str, name: &str, dtags: &str) -> PathBuf {
    let directory = build_directory().join(directory);
    let (runtime, nodes) = (directory.join(name), directory.join("nodes"));
    fs::create_dir_all(&directory).unwrap();
    fs::write(&nodes, "hip_4.2 { hipInit; }; hip_6.0 {}; hip_6.5 {};").unwrap();
    let naming = format!("-Wl,-soname,{name},--version-script,{}", nodes.display());
    compile(
        &runtime,
        "int hipInit(void) { return 0; }",
        &["-shared", &naming],
    );
    let source = "int hipInit(void); int start(void) { return hipInit(); }";
    let search = format!("-Wl,--{dtags}-new-dtags,-rpath,$ORIGIN");
    let options = ["-shared", "-fPIC", runtime.to_str().unwrap(), &search];
    compile(&directory.join("extension.so"), source, &options);
    directory
}

fn opener() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let program = build_directory().join("opener");
        compile(&program, OPENER, &[]);
        program
    })
}

/// A grandchild of `coxa run` opens each library, and must get the stub beside it.
#[track_caller]
fn assert_gets(expected: &[(&Path, &str)]) {
    let mut command = coxa([
        "run",
        "--sim",
        "none",
        "--",
        "sh",
        "-c",
        "\"$@\"; true",
        "-",
    ]);
    let outcome = Outcome::of(
        command
            .arg(opener())
            .args(expected.iter().map(|pair| pair.0)),
    );
    assert_eq!(outcome.stderr, "");
    let line = |stub| format!("{}\n", coxa_path().with_file_name(stub).display());
    let lines: String = expected.iter().map(|pair| line(pair.1)).collect();
    assert_eq!(outcome.passed(), lines);
}

#[test]
#[ignore = "needs the release build"]
fn a_bundled_runtime_gives_way_to_the_stub_of_its_version() {
    let names = [
        "libamdhip64.so",
        "libamdhip64.so.7",
        "libamdhip64-1a2b3c4d.so.7.2.70204",
    ];
    for (index, name) in names.into_iter().enumerate() {
        for dtags in ["enable", "disable"] {
            let directory = package(&format!("package-{index}-{dtags}"), name, dtags);
            let by_rpath = (&*directory.join("extension.so"), "libamdhip64.so.7");
            let by_path = (&*directory.join(name), "libamdhip64.so.7");
            let older = (Path::new("libamdhip64.so.6"), "libamdhip64.so.6");
            assert_gets(&[by_rpath, by_path]);
            assert_gets(&[older, by_path, by_rpath]);
        }
    }
}

#[test]
#[ignore = "needs the release build"]
fn the_name_with_no_version_means_the_one_in_use() {
    let unversioned = Path::new("libamdhip64.so");
    assert_gets(&[(unversioned, "libamdhip64.so.6")]);
    let newest = (Path::new("libamdhip64.so.7"), "libamdhip64.so.7");
    let not_installed = Path::new("/no/rocm/lib/libamdhip64.so");
    assert_gets(&[newest, (unversioned, newest.1), (not_installed, newest.1)]);
}

#[test]
#[ignore = "needs the release build"]
fn a_bundled_hsa_runtime_gives_way_too() {
    let directory = build_directory().join("package-with-hsa");
    for name in ["libhsa-runtime64.so", "libhsa-runtime64.so.1"] {
        compile(
            &directory.join(name),
            "void hsa_init(void) {}",
            &["-shared"],
        );
        assert_gets(&[(&directory.join(name), "libhsa-runtime64.so.1")]);
    }
}

#[test]
#[ignore = "needs the release build"]
fn env_substitutes_only_when_asked() {
    let directory = package("package-for-env", "libamdhip64.so.7", "disable");
    let stub = coxa_path().with_file_name("libamdhip64.so.7");
    for (option, expected) in [
        ("", directory.join("libamdhip64.so.7")),
        ("--substitute", stub),
    ] {
        let script = format!("eval \"$(\"$0\" env {option})\" && \"$@\"");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script])
            .arg(coxa_path())
            .arg(opener())
            .arg(directory.join("extension.so"));
        assert_eq!(
            Outcome::of(&mut shell).passed(),
            format!("{}\n", expected.display())
        );
    }
}

#[test]
#[ignore = "needs the release build"]
fn the_warning_is_for_amds_runtime_and_not_for_a_copy_of_coxas() {
    let theirs =
        package("package-for-warning", "libamdhip64.so.7", "disable").join("libamdhip64.so.7");
    let copy = theirs.with_file_name("libamdhip64.so.6");
    fs::copy(coxa_path().with_file_name("libamdhip64.so.6"), &copy).unwrap();
    for (library, is_foreign) in [(theirs, true), (copy, false)] {
        let mut command = coxa(["run", "--sim", "none", "--", "env", "-u", "LD_AUDIT"]);
        let outcome = Outcome::of(command.arg(opener()).arg(library));
        assert_eq!(
            outcome.stderr.contains("AMD's runtime"),
            is_foreign,
            "{outcome:?}"
        );
    }
}

#[test]
#[ignore = "needs the release build"]
fn valgrind_still_finds_a_programs_faults_and_no_others() {
    let program = build_directory().join("overruns");
    let source = "#include <stdlib.h>\nint main(void) { ((volatile char*)malloc(4))[4] = 1; }";
    compile(
        &program,
        source,
        &[
            "-w",
            "-Wl,--no-as-needed",
            coxa_path()
                .with_file_name("libamdhip64.so.6")
                .to_str()
                .unwrap(),
        ],
    );
    let outcome = Outcome::of(coxa(["run", "--sim", "none", "--", "valgrind"]).arg(program));
    let finds = |text| outcome.stderr.contains(text);
    assert!(
        finds("Invalid write of size 1") && finds("1 errors from 1 contexts"),
        "{outcome:?}"
    );
}

/// Such are jemalloc, and GCC's sanitizers.
#[test]
#[ignore = "needs the release build"]
fn a_library_with_much_static_tls_still_loads() {
    for (bytes, is_named) in [(3000, false), (100_000, true)] {
        let library = build_directory().join(format!("tls-{bytes}.so"));
        let program = library.with_extension("");
        let source = format!("__thread char all[{bytes}]; int first(void) {{ return all[0]; }}");
        compile(
            &library,
            &source,
            &["-shared", "-fPIC", "-ftls-model=initial-exec"],
        );
        let source = "int first(void); int main(void) { return first(); }";
        compile(&program, source, &[library.to_str().unwrap()]);
        let mut command = coxa(["run", "--sim", "none", "--"]);
        if is_named {
            command.arg(program);
        } else {
            // A path inside a script is hidden from `coxa run`.
            command.args(["sh", "-c", &format!("'{}'", program.display())]);
        }
        Outcome::of(&mut command).passed();
    }
}

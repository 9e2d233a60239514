//! Tests of the simulator from outside, and what the `coxa` command's tests share with them.
//!
//! They need the release build and the packages of `scripts/install-packages test`, so plain `cargo
//! test` ignores them. `scripts/test` runs them.
//!
//! `clients/` holds a C program that uses KFD and DRM as a runtime does, built against the system's
//! headers. `client*` are its plumbing, and the other files its scenarios. Those about a rule keep
//! it by default and break it on request. A test demands both that the right client passes and that
//! the wrong one is caught.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

/// The Linux releases that the simulator models.
pub const KERNELS: [&str; 2] = ["6.1", "6.12"];
/// The presets for which the client has kernels.
pub const PRESETS: [&str; 3] = ["rx6800xt", "2xmi100", "mi250x"];

const BROKEN_RULE_STATUS: i32 = 70;
const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients");

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// The command.
    pub command: String,
    /// Its exit status, or `None` if a signal ended it.
    pub status: Option<i32>,
    /// What it printed.
    pub stdout: String,
    /// What it complained of.
    pub stderr: String,
}

impl Outcome {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let Output {
            status,
            stdout,
            stderr,
        } = command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            command: format!("{command:?}"),
            status: status.code(),
            stdout,
            stderr,
        }
    }

    /// Asserts that it succeeded, and returns what it printed.
    #[track_caller]
    pub fn passed(self) -> String {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self.stdout
    }

    /// Asserts that it failed only because `rule` was reported, with an address or a value.
    #[track_caller]
    pub fn broke(self, rule: &str) {
        let report = self
            .stderr
            .lines()
            .find(|line| line.starts_with(&format!("coxa-sim: rule {rule}: ")));
        let is_specific = report.is_some_and(|line| line.contains("0x") || line.contains("packet"));
        assert!(
            self.status == Some(BROKEN_RULE_STATUS) && is_specific,
            "expected {rule}: {self:#?}"
        );
    }
}

/// The `coxa` command that `cargo build --release` has made. The scripts use the same one.
pub fn coxa_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/release/coxa");
        let path = path.canonicalize().unwrap_or(path);
        let is_built = path.exists() && path.with_file_name("libcoxa.so.1").exists();
        assert!(
            is_built,
            "{} and its libraries are missing: run `cargo build --release`",
            path.display()
        );
        path
    })
}

/// `coxa` with these arguments, under a time limit.
pub fn coxa(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new("timeout");
    command
        .args(["-s", "KILL", "100"])
        .arg(coxa_path())
        .args(arguments)
        .env_remove("LD_LIBRARY_PATH");
    command
}

/// A directory for what the tests build.
pub fn build_directory() -> PathBuf {
    let directory = coxa_path().with_file_name("conformance");
    std::fs::create_dir_all(&directory).expect("the target directory is writable");
    directory
}

/// The C client, with its kernels beside it.
pub fn client() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let program = build_directory().join("client");
        // Debian's kfd_ioctl.h wants libdrm's headers under the kernel's name for their folder.
        let _ = std::os::unix::fs::symlink("/usr/include/libdrm", build_directory().join("drm"));
        let files = std::fs::read_dir(CLIENTS)
            .expect("the clients' sources are there")
            .flatten()
            .map(|entry| entry.path());
        let mut compile = Command::new("cc");
        compile
            .args([
                "-O1",
                "-Wall",
                "-Wextra",
                "-Wno-missing-field-initializers",
                "-Werror",
                "-I",
            ])
            .arg(build_directory());
        compile
            .args(files.filter(|path| path.extension() == Some("c".as_ref())))
            .args(["-lvulkan", "-o"])
            .arg(&program);
        Outcome::of(&mut compile).passed();
        for (target, version) in [("gfx908", 90008), ("gfx90a", 90010), ("gfx1030", 100_300)] {
            let mut compile = Command::new("clang-19");
            compile.args([
                "--target=amdgcn-amd-amdhsa",
                "-nogpulib",
                "-O2",
                "-Wall",
                "-Werror",
                &format!("-mcpu={target}"),
            ]);
            compile
                .arg(format!("{CLIENTS}/kernels.cl"))
                .arg("-o")
                .arg(format!("{}-{version}.hsaco", program.display()));
            Outcome::of(&mut compile).passed();
        }
        program
    })
}

/// A machine file with this text, which lasts as long as the result.
pub fn machine_file(text: &str) -> tempfile::TempPath {
    let file = tempfile::NamedTempFile::new()
        .expect("there is a temporary directory")
        .into_temp_path();
    std::fs::write(&file, text).expect("the file is ours");
    file
}

/// Runs the client with `words` on a machine, with the simulator's `options`.
pub fn scenario(machine: impl AsRef<OsStr>, options: &[&str], words: &[&str]) -> Outcome {
    Outcome::of(
        coxa(["sim"])
            .arg(machine)
            .args(options)
            .arg("--")
            .arg(client())
            .args(words),
    )
}

/// Asserts that each scenario's own checks hold, under both kernels.
#[track_caller]
pub fn hold(machine: impl AsRef<OsStr>, names: &[&str]) {
    for name in names {
        for kernel in KERNELS {
            scenario(&machine, &["--kernel", kernel], &[name]).passed();
        }
    }
}

/// Asserts that each scenario passes, and breaks `rule` when it is told to be wrong.
#[track_caller]
pub fn caught(machine: impl AsRef<OsStr>, rule: &str, names: &[&str]) {
    hold(&machine, names);
    for name in names {
        for kernel in KERNELS {
            scenario(&machine, &["--kernel", kernel], &[name, "wrong"]).broke(rule);
        }
    }
}

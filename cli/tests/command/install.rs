//! `coxa install`, `coxa env`, and a command without libraries. `scripts/check-installs` does more.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use gpu_sim_conformance::{Outcome, coxa, coxa_path};

use crate::compile;

#[test]
#[ignore = "needs the release build"]
fn an_installed_copy_compiles_and_runs_from_an_awkward_path() {
    let prefix = tempfile::Builder::new()
        .prefix("it's my coxa")
        .tempdir()
        .unwrap();
    for _ in 0..2 {
        Outcome::of(coxa(["install", "--prefix"]).arg(prefix.path())).passed();
    }
    let path = prefix.path().join("bin/coxa");
    let installed = || Command::new(&path);
    let program = compile(
        "compressed",
        installed().args(["cc", "--offload-arch=gfx908", "--offload-compress"]),
    );
    let outcome = Outcome::of(
        installed()
            .args(["sim", "none", "--"])
            .arg(&path)
            .arg("run")
            .arg(program),
    );
    assert!(outcome.passed().contains("libamdhip64.so.6 gfx908"));

    let mut shell = Command::new("sh");
    shell
        .args([
            "-c",
            r#"eval "$("$0" env)"; eval "$("$0" env)"; printenv LD_LIBRARY_PATH"#,
        ])
        .arg(&path);
    let libraries = prefix
        .path()
        .canonicalize()
        .unwrap()
        .join("lib")
        .display()
        .to_string();
    assert_eq!(
        Outcome::of(shell.env("LD_LIBRARY_PATH", "/other")).passed(),
        format!("{libraries}:/other\n")
    );
    let plain = Outcome::of(
        installed()
            .args(["env", "--plain"])
            .env("LD_LIBRARY_PATH", "/other"),
    )
    .passed();
    assert!(
        plain.starts_with(&format!("LD_LIBRARY_PATH={libraries}\n")),
        "{plain}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn a_tilde_means_home_and_the_umask_hides_nothing() {
    let home = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"umask 077 && "$0" install --prefix=~/coxa"#])
        .arg(coxa_path());
    Outcome::of(shell.env("HOME", home.path()).current_dir(&home)).passed();
    for name in ["coxa", "coxa/include/hip", "coxa/bin/coxa"] {
        assert_eq!(
            home.path()
                .join(name)
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o755,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the release build"]
fn a_library_behind_a_link_is_not_taken_for_amds() {
    let prefix = tempfile::tempdir().unwrap();
    fs::create_dir(prefix.path().join("lib64"))
        .and_then(|()| symlink("lib64", prefix.path().join("lib")))
        .unwrap();
    Outcome::of(coxa(["install", "--prefix"]).arg(prefix.path())).passed();
    // The shell has the library preloaded, and lives long enough to be looked at.
    let mut run = Command::new(prefix.path().join("bin/coxa"));
    run.args([
        "run",
        "--sim",
        "none",
        "--",
        "env",
        "LD_PRELOAD=libamdhip64.so.5",
        "sh",
        "-c",
    ]);
    let outcome = Outcome::of(run.arg("sleep 0.3; grep -c lib64/libamdhip64 /proc/$$/maps"));
    assert!(
        outcome.status == Some(0) && outcome.stderr.is_empty(),
        "{outcome:?}"
    );
}

#[test]
#[ignore = "needs the release build"]
fn another_hip_is_not_replaced() {
    let prefix = tempfile::tempdir().unwrap();
    let theirs = prefix.path().join("include/hip/hip_runtime.h");
    fs::create_dir_all(theirs.parent().unwrap())
        .and_then(|()| fs::write(&theirs, "AMD's"))
        .unwrap();
    let outcome = Outcome::of(coxa(["install", "--prefix"]).arg(prefix.path()));
    assert!(
        outcome.status == Some(1) && outcome.stderr.contains("another HIP installation"),
        "{outcome:?}"
    );
    assert!(fs::read(theirs).unwrap() == b"AMD's" && !prefix.path().join("lib").exists());
}

#[test]
#[ignore = "needs the release build"]
fn a_command_that_was_copied_without_its_libraries_says_how_to_install() {
    let home = tempfile::tempdir().unwrap();
    let alone = home.path().join("coxa");
    Outcome::of(Command::new("cp").arg(coxa_path()).arg(&alone)).passed();
    let outcome = Outcome::of(Command::new(alone).args(["info", "--sim", "mi250x"]));
    assert!(
        outcome.status == Some(1) && outcome.stderr.contains("coxa install --prefix"),
        "{outcome:?}"
    );
}

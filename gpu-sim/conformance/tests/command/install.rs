//! `coxa install`, `coxa env`, and a command that stands alone. `scripts/check-installs` does more.

use std::fs;
use std::process::Command;

use gpu_sim_conformance::{Outcome, coxa, coxa_path};

use crate::compile;

#[test]
fn an_installed_copy_compiles_and_runs_from_an_awkward_path() {
    let prefix = tempfile::Builder::new().prefix("it's my coxa").tempdir().unwrap();
    for _ in 0..2 {
        Outcome::of(coxa(["install", "--prefix"]).arg(prefix.path())).passed();
    }
    let path = prefix.path().join("bin/coxa");
    let installed = || Command::new(&path);
    let program =
        compile("compressed", installed().args(["cc", "--offload-arch=gfx908", "--offload-compress"]));
    let outcome = Outcome::of(installed().args(["sim", "none", "--"]).arg(&path).arg("run").arg(program));
    assert!(outcome.passed().contains("libamdhip64.so.6 gfx908"));

    let mut shell = Command::new("sh");
    shell.args(["-c", r#"eval "$("$0" env)"; eval "$("$0" env)"; printenv LD_LIBRARY_PATH"#]).arg(&path);
    let libraries = prefix.path().canonicalize().unwrap().join("lib").display().to_string();
    assert_eq!(Outcome::of(shell.env("LD_LIBRARY_PATH", "/other")).passed(), format!("{libraries}:/other\n"));
    let plain = Outcome::of(installed().args(["env", "--plain"]).env("LD_LIBRARY_PATH", "/other")).passed();
    assert!(plain.starts_with(&format!("LD_LIBRARY_PATH={libraries}\n")), "{plain}");
}

#[test]
fn another_hip_is_not_replaced() {
    let prefix = tempfile::tempdir().unwrap();
    let theirs = prefix.path().join("include/hip/hip_runtime.h");
    fs::create_dir_all(theirs.parent().unwrap()).and_then(|()| fs::write(&theirs, "AMD's")).unwrap();
    let outcome = Outcome::of(coxa(["install", "--prefix"]).arg(prefix.path()));
    assert!(outcome.status == Some(1) && outcome.stderr.contains("another HIP installation"), "{outcome:?}");
    assert!(fs::read(theirs).unwrap() == b"AMD's" && !prefix.path().join("lib").exists());
}

#[test]
fn a_lone_command_unpacks_the_libraries_that_were_built_with_it() {
    let home = tempfile::tempdir().unwrap();
    let alone = home.path().join("coxa");
    Outcome::of(Command::new("cp").arg(coxa_path()).arg(&alone)).passed();
    let mut info = Command::new(alone);
    info.args(["info", "--sim", "mi250x"]).env("HOME", home.path()).env_remove("XDG_DATA_HOME");
    assert!(Outcome::of(&mut info).passed().contains("gfx90a"));
    let unpacked = home.path().join(concat!(".local/share/coxa/", env!("CARGO_PKG_VERSION"), "/lib"));
    for name in ["libamdhip64.so", "libamdhip64.so.5", "libamdhip64.so.7", "libcoxa_sim.so"] {
        assert!(
            fs::read(unpacked.join(name)).unwrap() == fs::read(coxa_path().with_file_name(name)).unwrap(),
            "{name}"
        );
    }
}

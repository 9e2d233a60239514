//! The GPU programs that are committed as binaries: they match their source, and wait for their
//! loads.

use std::fs;
use std::path::Path;
use std::process::Command;

use gpu_sim_conformance::{Outcome, coxa};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
#[ignore = "needs the release build"]
fn rebuilding_gives_the_committed_files() {
    for (directory, extension) in [("hsa-backend/programs", "hsaco"), ("cli/selftest", "co")] {
        let (directory, rebuilt) = (
            Path::new(ROOT).join(directory),
            tempfile::tempdir().unwrap(),
        );
        Outcome::of(Command::new(directory.join("build")).arg(rebuilt.path())).passed();
        let files = |directory: &Path| {
            let paths = fs::read_dir(directory)
                .unwrap()
                .map(|entry| entry.unwrap().path());
            let binaries = paths.filter(|path| path.extension() == Some(extension.as_ref()));
            let mut files: Vec<_> = binaries
                .map(|path| {
                    (
                        path.file_name().unwrap().to_owned(),
                        fs::read(path).unwrap(),
                    )
                })
                .collect();
            files.sort();
            files
        };
        let committed = files(&directory);
        assert!(
            !committed.is_empty() && committed == files(rebuilt.path()),
            "run {}/build",
            directory.display()
        );
    }
}

/// A function's machine code, and the same with each `s_waitcnt` turned into `s_nop`.
fn with_and_without_waits(target: &str, function: &str) -> [Vec<u8>; 2] {
    const S_NOP: u32 = 0xbf80_0000;
    let mut disassemble = Command::new("llvm-objdump-19");
    disassemble.args([
        format!("--disassemble-symbols={function}"),
        format!("{ROOT}/hsa-backend/programs/{target}.hsaco"),
    ]);
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for (text, comment) in Outcome::of(&mut disassemble)
        .passed()
        .lines()
        .filter_map(|line| line.split_once("// "))
    {
        for word in comment
            .split_whitespace()
            .skip(1)
            .map_while(|word| u32::from_str_radix(word, 16).ok())
        {
            with.extend(word.to_le_bytes());
            without.extend(
                if text.trim().starts_with("s_waitcnt") {
                    S_NOP
                } else {
                    word
                }
                .to_le_bytes(),
            );
        }
    }
    [with, without]
}

#[test]
#[ignore = "needs the release build"]
fn a_missing_s_waitcnt_in_them_would_be_reported() {
    let prefix = tempfile::tempdir().unwrap();
    Outcome::of(coxa(["install", "--prefix"]).arg(prefix.path())).passed();
    let (command, library) = (
        prefix.path().join("bin/coxa"),
        prefix.path().join("lib/libcoxa.so.1"),
    );
    let whole = fs::read(&library).unwrap();
    for (machine, target) in [
        ("2xmi100", "gfx908"),
        ("mi250x", "gfx90a"),
        ("rx6800xt", "gfx10-3-generic"),
    ] {
        for (function, check) in [
            ("coxa_copy", "copy-kernels"),
            ("coxa_fill", "copy-kernels"),
            ("coxa_copy_row", "copy-kernels"),
            ("coxa_fill_row", "copy-kernels"),
            ("coxa_arm_grid_barrier", "cooperative"),
            ("coxa_trap_handler", "trap"),
        ] {
            let run = |bytes: &[u8]| {
                fs::write(&library, bytes).unwrap();
                Outcome::of(coxa(["sim", machine, "--"]).arg(&command).args([
                    "selftest-step",
                    check,
                    "0",
                ]))
            };
            run(&whole).passed();
            let ([with, without], mut damaged) =
                (with_and_without_waits(target, function), whole.clone());
            for start in memchr::memmem::find_iter(&whole, &with) {
                damaged[start..][..without.len()].copy_from_slice(&without);
            }
            let outcome = run(&damaged);
            assert!(
                outcome.stderr.contains("before an s_waitcnt"),
                "{function} on {target}: {outcome:?}"
            );
        }
    }
}

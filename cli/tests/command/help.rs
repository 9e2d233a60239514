//! `--help` and `--version`.

use gpu_sim_conformance::{Outcome, coxa};

#[test]
#[ignore = "needs the release build"]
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

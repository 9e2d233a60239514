//! Machine files and options, as people write them.

use std::time::Duration;

use gpu_sim_machine::files::{Node, Tree};
use gpu_sim_machine::{Injection, Kernel, Links, Machine, PRESETS, SaveArea};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const GPU: &str = "[[gpu]]\nchip = 'gfx908'\ncompute_units = 120\nvram_mib = 32752\n";

fn parse(text: &str) -> Result<Machine, String> {
    Machine::parse("my.toml", text).map_err(|error| error.to_string())
}

#[test]
fn every_setting_is_read() {
    let machine = parse(&format!(
        "kernel = '6.1'\nsvm = true\npcie_atomics = false\nlinks = 'pcie'\n{GPU}bar_mib = 256\n{GPU}"
    ))
    .unwrap();
    assert_eq!(
        (
            machine.kernel,
            machine.svm,
            machine.pcie_atomics,
            machine.links
        ),
        (Kernel::Linux6_1, true, false, Links::Pcie)
    );
    assert_eq!(
        (
            machine.gpus[0].chip.target,
            machine.gpus[0].vram,
            machine.gpus[0].visible_vram
        ),
        ("gfx908", 32752 << 20, 256 << 20)
    );
    assert!(machine.reaches_vram(0, 1) && !machine.reaches_vram(1, 0));
}

#[test]
fn spelling_and_line_endings_do_not_matter() {
    let clean = format!("kernel = '6.1'\nlinks = 'xgmi'\n{GPU}");
    let typed = clean
        .replace("'6.1'", "6.1")
        .replace("xgmi", " xGMI")
        .replace("gfx908", "GFX908 ");
    for text in [
        typed,
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
    ] {
        assert_eq!(parse(&text).unwrap(), parse(&clean).unwrap());
    }
}

#[test]
fn mistakes_come_with_their_line() {
    for (text, expected) in [
        (
            "\nkernel = '5.15'".into(),
            "line 2: unknown kernel release `5.15`",
        ),
        (
            "kernel = 6.10".into(),
            "line 1: unknown kernel release `6.10`",
        ),
        (
            format!("{GPU}vram_gib = 3"),
            "line 5: unknown field `vram_gib`",
        ),
        (
            format!("{GPU}{}", GPU.replace("gfx908", "gfx2000")),
            "line 6: unknown chip `gfx2000`",
        ),
        (
            GPU.replace("32752", "'32 GiB'"),
            "line 4: invalid type: string \"32 GiB\", expected a whole number",
        ),
        (
            GPU.replace("[[gpu]]", "[gpu]"),
            "line 1: invalid type: map, expected [[gpu]]",
        ),
        (
            "kernel = 6".into(),
            "line 1: unknown kernel release `6`: use 6.1 or 6.12",
        ),
        (
            GPU.replace("32752", "32"),
            "line 4: vram_mib is 32, but must be between 64",
        ),
        (
            format!("\n\n{}", GPU.replace("compute_units = 120\n", "")),
            "line 3: missing field `compute_units`",
        ),
        (
            format!(
                "links = 'xgmi'\n{}",
                GPU.replace("gfx908", "gfx1030").replace("120", "72")
            ),
            "line 3: gfx1030 has no xGMI",
        ),
        (GPU.repeat(17), "line 65: a machine has at most 16 GPUs"),
        ("svm = true\nlinks".into(), "line 2: "),
    ] {
        let message = parse(&text).unwrap_err();
        assert!(
            message.starts_with(&format!("my.toml, {expected}")),
            "{message}"
        );
    }
}

#[test]
fn save_areas_match_the_kernels_figures() {
    for (chip, units, control_stack, size, debug) in [
        ("gfx1030", "60", 0x6000, 0x13f_2000, 0xf000),
        ("gfx1030", "80", 0x7000, 0x1a9_7000, 0x1_4000),
        ("gfx908", "120", 0x9000, 0x45e_1000, 0x2_0000),
        ("gfx90a", "104", 0x9000, 0x3c9_1000, 0x2_0000),
    ] {
        let machine = parse(&GPU.replace("gfx908", chip).replace("120", units)).unwrap();
        assert_eq!(
            machine.gpus[0].save_area(),
            SaveArea {
                control_stack,
                size,
                debug
            }
        );
    }
}

#[test]
fn paths_resolve_through_links() {
    let tree = Tree::new(&Machine::load("2xmi100").unwrap(), 4);
    let vendor = tree
        .resolve("/sys/dev/char/226:132/device/drm/..//vendor", true)
        .unwrap();
    assert_eq!(
        vendor,
        (
            "/sys/devices/pci0a00:00/0000:17:00.0/vendor",
            &Node::File(b"0x1002\n".into())
        )
    );
    let nodes = tree
        .resolve("/sys/class/kfd/kfd/topology/nodes/", true)
        .unwrap()
        .0;
    assert_eq!(
        tree.children(nodes)
            .map(|child| child.0)
            .collect::<Vec<_>>(),
        ["0", "1", "2"]
    );
    assert_eq!(tree.resolve("/dev/dri/renderD128", true), None);
}

#[test]
fn injections_parse() {
    assert_eq!(
        "reset:500ms".parse(),
        Ok(Injection::ResetAfter(Duration::from_millis(500)))
    );
    assert_eq!(
        " Reset: 2 s".parse(),
        Ok(Injection::ResetAfter(Duration::from_secs(2)))
    );
    assert_eq!("hang".parse(), Ok(Injection::Hang(1)));
    assert!(
        ["fail-ioctl:0", "fault:x", "melt", "reset:5"]
            .iter()
            .all(|text| text.parse::<Injection>().is_err())
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_preset_gives_a_machine_or_a_line(preset in 0..PRESETS.len(), at in any::<prop::sample::Index>(), junk in "[ -~\n]{0,6}") {
        let mut text = PRESETS[preset].1.to_owned();
        let at = at.index(text.len());
        text.replace_range(at..=at, &junk);
        match parse(&text) {
            Ok(machine) => prop_assert_eq!(Tree::new(&machine, 2).resolve("/dev/kfd", true).is_some(), !machine.gpus.is_empty()),
            Err(message) => prop_assert!(message.starts_with("my.toml, line ")),
        }
    }
}

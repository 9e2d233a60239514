//! `coxa info`.

use gpu_sim_conformance::{Outcome, coxa};
use serde_json::{Value, json};

fn info(machine: &str, visible: Option<&str>) -> Value {
    let mut command = coxa(["info", "--json", "--sim", machine]);
    command.envs(visible.map(|list| ("HIP_VISIBLE_DEVICES", list)));
    serde_json::from_str(&Outcome::of(&mut command).passed()).unwrap()
}

#[test]
#[ignore = "needs the release build"]
fn it_lists_what_a_program_would_find() {
    let all = info("2xmi100", None);
    let second = &all["gpus"][1];
    assert_eq!(
        [&second["name"], &second["target"]],
        ["AMD Instinct MI100", "gfx908:sramecc+:xnack-"]
    );
    assert_eq!(
        [&second["compute_units"], &second["vram_bytes"]],
        [120, 32_752u64 << 20]
    );
    assert_eq!(second["peers"], json!([{"index": 0, "link": "xGMI"}]));

    let chosen = info("2xmi100", second["uuid"].as_str());
    assert_eq!(chosen["gpus"].as_array().unwrap().len(), 1);
    assert_eq!(chosen["gpus"][0]["pci_address"], second["pci_address"]);
    assert_eq!(info("no-peers", None)["gpus"][0]["large_bar"], false);
    assert!(
        Outcome::of(&mut coxa(["info", "--sim", "rx6800xt"]))
            .passed()
            .contains("GPU 0: AMD Radeon RX 6800 XT")
    );
}

#[test]
#[ignore = "needs the release build"]
fn it_says_why_there_is_no_gpu() {
    assert_eq!(info("none", None)["gpus"], json!([]));
    assert!(
        info("mi250x", Some("-1"))["reason"]
            .as_str()
            .unwrap()
            .contains("HIP_VISIBLE_DEVICES")
    );
    assert!(
        Outcome::of(&mut coxa(["info", "--kernel", "6.1"]))
            .stderr
            .contains("add --sim MACHINE")
    );
}

//! What one GPU can do in this machine.

use coxa_core::machine::Machine;
use device_rocm::RenderNode;

use super::driver;
use crate::finding::Finding;

pub fn examine(machine: &Machine, index: usize) -> Vec<Finding> {
    let model = &machine.devices[index].model;
    let node = &model.node;
    let vram_mib = node.vram.size >> 20;
    let summary = format!(
        "{} at {}, with {} compute units and {vram_mib} MiB.",
        model.target, node.pci, node.compute_units
    );
    let mut findings = vec![Finding::ok(summary)];
    findings.push(match RenderNode::open(node) {
        Ok(_) => Finding::ok(format!("{} opens.", node.render_path().display())),
        Err(error) => driver::unusable(&error),
    });
    findings.push(if node.vram.large_bar {
        Finding::ok("Large BAR: the CPU sees all of its memory.")
    } else {
        Finding::note(
            "Small BAR: copies work, but neither the CPU nor a PCIe peer can touch its memory.",
        )
        .fix("Turn on \"Above 4G decoding\" and \"Resizable BAR\" in the firmware's setup.")
    });
    findings.push(if node.host_atomics {
        Finding::ok("Its atomics reach host memory.")
    } else {
        Finding::note("No PCIe atomics: kernels that call printf, assert or malloc will fault.")
            .fix("Put the card in a slot that is wired to the CPU, not to the chipset.")
    });
    findings.push(if model.runs_cooperative_grids() {
        Finding::ok("Cooperative launches work.")
    } else {
        Finding::note("Its firmware cannot run cooperative launches.")
            .fix("Update the GPU's firmware (Debian: firmware-amd-graphics).")
    });
    findings.push(if node.has_svm() {
        Finding::ok("The kernel has shared virtual memory (SVM).")
    } else {
        Finding::note("The kernel has no SVM: managed memory works, but stays in host memory.")
    });
    for (other, device) in machine
        .devices
        .iter()
        .enumerate()
        .filter(|&(other, _)| other != index)
    {
        findings.push(match node.link_to(&device.model.node) {
            Some(link) => {
                Finding::ok(format!("It reaches GPU {other} by {}.", if link.xgmi { "xGMI" } else { "PCIe" }))
            }
            None => Finding::note(format!(
                "It cannot use GPU {other}'s memory, so copies go through the host."
            ))
            .fix("Peer access needs an xGMI bridge, or large BARs and a kernel with CONFIG_HSA_AMD_P2P."),
        });
    }
    findings
}

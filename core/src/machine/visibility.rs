//! Which of the kernel's GPUs this process sees, and as what.

use device_rocm::Xnack;
use device_rocm::topology::{Node, PciAddress};
use hsa_backend::GpuModel;
use hsa_backend::generation::{Generation, processor_name};

use crate::gpu_set::MAX_GPUS;
use crate::settings::{self, Settings};

/// The GPUs that can be opened, are supported and are not hidden from the whole process, in the
/// user's order.
pub(super) fn process_gpus(nodes: &[Node], settings: &Settings) -> Vec<GpuModel> {
    let xnack = xnack_mode(nodes, settings);
    let supported = openable(nodes)
        .into_iter()
        .filter_map(|node| model_of(node, xnack));
    let models: Vec<_> = supported.take(MAX_GPUS).collect();
    let chosen = positions_listed(&settings.process_devices, &models);
    chosen.iter().map(|&index| models[index].clone()).collect()
}

/// The mode is the whole process's. `kfd_process_xnack_mode` refuses it unless every GPU can retry,
/// the hidden ones included.
fn xnack_mode(nodes: &[Node], settings: &Settings) -> Xnack {
    if !settings.xnack {
        return Xnack::Off;
    }
    let can_retry = |node: &&Node| {
        Generation::of(node.target_version).is_some_and(|generation| {
            generation.chooses_xnack || generation.has_features && Xnack::is_allowed_by_module()
        })
    };
    match nodes.iter().find(|node| !can_retry(node)) {
        Some(node) => {
            log::info!(
                "HSA_XNACK is ignored: the GPU at {} cannot retry a fault",
                node.pci
            );
            Xnack::Off
        }
        None => Xnack::On,
    }
}

/// The positions of the GPUs that a variable lists, or of all if it is not set.
pub(super) fn positions_listed(
    variable: &Option<(&'static str, String)>,
    models: &[GpuModel],
) -> Vec<usize> {
    let Some((name, list)) = variable else {
        return (0..models.len()).collect();
    };
    let uuids: Vec<_> = models.iter().map(|model| uuid(&model.node)).collect();
    select(name, list, &uuids)
}

/// The GPUs whose render nodes this process can open. A container may be given only some, with no
/// device cgroup to hide the other GPUs. So a GPU that is skipped gets a warning only if none is
/// left.
fn openable(nodes: &[Node]) -> Vec<&Node> {
    let mut openable = Vec::new();
    let mut refusals = Vec::new();
    for node in nodes {
        match node.check_render_node() {
            Ok(()) => openable.push(node),
            Err(error) => refusals.push((node.pci, error)),
        }
    }
    let level = if openable.is_empty() {
        log::Level::Warn
    } else {
        log::Level::Info
    };
    for (address, error) in refusals {
        log::log!(
            level,
            "skipping the GPU at {address}: {error}; `coxa doctor` says what to do"
        );
    }
    openable
}

/// The model that a GPU is driven as. It warns if the GPU is unsupported, or the user's override is
/// ignored.
fn model_of(node: &Node, xnack: Xnack) -> Option<GpuModel> {
    let own = node.target_version;
    let name = processor_name(own);
    let major = |version: u32| version / 10000;
    // The override applies to every GPU, but one of another generation has another instruction
    // encoding.
    let version = match settings::overridden_version(node.index) {
        Some(version) if major(version) != major(own) => {
            let other = processor_name(version);
            log::warn!(
                "HSA_OVERRIDE_GFX_VERSION is ignored for the {name} at {}: it cannot run {other} code",
                node.pci
            );
            own
        }
        version => version.unwrap_or(own),
    };
    let model = GpuModel::with_override(version, node.clone(), xnack);
    if model.is_none() {
        log::warn!("skipping the GPU at {}: {name} is not supported", node.pci);
    }
    model
}

/// The sixteen hexadecimal digits that follow `GPU-` in a GPU's UUID.
pub(super) fn uuid(node: &Node) -> String {
    // APUs and older firmware give no serial number.
    if node.unique_id == 0 {
        let PciAddress(domain, bus, device, function) = node.pci;
        return format!("{bus:02x}{device:02x}{function:02x}{domain:010x}");
    }
    format!("{:016x}", node.unique_id)
}

/// The positions that a lower-case list of indices and UUIDs names. As in CUDA, a UUID may be cut
/// short, and the list ends at the first entry that names no device.
fn select(variable: &str, list: &str, uuids: &[String]) -> Vec<usize> {
    let mut chosen = Vec::new();
    for entry in list
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
    {
        let found = match entry.strip_prefix("gpu-") {
            Some(start) => {
                let mut matching = (0..uuids.len())
                    .filter(|&index| !start.is_empty() && uuids[index].starts_with(start));
                // A start that fits several UUIDs names none.
                matching.next().filter(|_| matching.next().is_none())
            }
            None => entry.parse().ok().filter(|&index| index < uuids.len()),
        };
        match found {
            Some(index) if chosen.contains(&index) => {}
            Some(index) => chosen.push(index),
            // This is the usual way to hide every GPU, so it gets no warning.
            None if entry == "-1" => break,
            None => {
                log::warn!(
                    "{variable}: {entry:?} names none of the {} GPUs, so the list ends before it",
                    uuids.len()
                );
                break;
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_picks_by_index_or_uuid_until_a_bad_entry() {
        let uuids = ["aa11", "aa22", "bb33"].map(String::from);
        let picked = |list| select("LIST", list, &uuids);
        assert_eq!(picked("2 , 0,"), [2, 0]);
        assert_eq!(picked("gpu-b,gpu-aa22,1,0"), [2, 1, 0]);
        assert_eq!(picked("1,3,0"), [1]);
        for none in ["", "-1,0", "gpu-aa", "gpu-", "x"] {
            assert!(picked(none).is_empty(), "{none}");
        }
    }
}

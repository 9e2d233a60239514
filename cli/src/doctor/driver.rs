//! The driver, `/dev/kfd` and what the kernel can do.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use coxa_core::machine::Machine;
use device_rocm::{Error, Kfd};
use hsa_backend::generation::{Generation, processor_name};
use nix::unistd::{AccessFlags, Gid, Group, User, access, getuid};

use crate::finding::{Finding, Verdict};
use crate::{installation, simulation};

const PASS_DEVICES: &str = "In a container, pass --device /dev/kfd --device /dev/dri.";
const NEWER_KERNEL: &str = "Use a newer kernel, such as Debian 12's linux-image-6.12-amd64.";

const AMD_VENDOR: &str = "0x1002";
/// The PCI base classes of display controllers and of processing accelerators.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

/// A PCI function of AMD's that draws or computes.
struct Card {
    address: String,
    driver: Option<String>,
}

pub fn examine(machine: Result<&Machine, &Error>) -> Result<Vec<Finding>> {
    let mut findings = vec![Finding::ok(format!(
        "Coxa's libraries are in {}.",
        installation::libraries()?.display()
    ))];
    if !simulation::is_inside() {
        findings.push(Finding::ok(format!(
            "Linux {}.",
            nix::sys::utsname::uname()?.release().display()
        )));
    }
    let cards = cards();
    match (Kfd::open(), machine) {
        (Err(error), _) if error.errno() == Some(libc::ENOENT) => {
            findings.push(without_kfd(&cards))
        }
        (Err(error), _) => findings.push(unusable(&error)),
        (Ok(_), Err(error)) => findings.push(unusable(error)),
        (Ok(kfd), Ok(machine)) => {
            findings.push(Finding::ok(format!(
                "/dev/kfd opens, with interface 1.{}.",
                kfd.minor_version()
            )));
            findings.extend(missing_gpus(machine, &cards));
            findings.extend([sharing(kfd), ipc_directory(&machine.settings.ipc_directory)]);
        }
    }
    Ok(findings)
}

fn cards() -> Vec<Card> {
    let card = |entry: fs::DirEntry| {
        let read = |name: &str| fs::read_to_string(entry.path().join(name)).unwrap_or_default();
        let is_gpu = GPU_CLASSES
            .iter()
            .any(|class| read("class").starts_with(class));
        let driver = fs::read_link(entry.path().join("driver")).ok();
        (read("vendor").trim() == AMD_VENDOR && is_gpu).then(|| Card {
            address: entry.file_name().display().to_string(),
            driver: driver.and_then(|path| Some(path.file_name()?.display().to_string())),
        })
    };
    fs::read_dir("/sys/bus/pci/devices")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(card)
        .collect()
}

fn without_kfd(cards: &[Card]) -> Finding {
    if Path::new("/sys/class/kfd/kfd").exists() {
        return Finding::problem("The driver is running, but /dev/kfd is missing.")
            .fix(PASS_DEVICES);
    }
    match cards.iter().max_by_key(|card| card.has_amdgpu()) {
        Some(card) if card.has_amdgpu() => Finding::problem(
            "amdgpu is running without its compute driver, so there is no /dev/kfd.",
        )
        .fix("Use a kernel that is built with CONFIG_HSA_AMD, as Debian's are."),
        Some(card) => Finding {
            verdict: Verdict::Problem,
            ..card.not_listed()
        },
        None => Finding::problem("This machine has no AMD GPU, and so no /dev/kfd.")
            .fix("`coxa run -- PROGRAM` works all the same, on a simulated GPU."),
    }
}

impl Card {
    fn has_amdgpu(&self) -> bool {
        self.driver.as_deref() == Some("amdgpu")
    }

    /// Why the compute driver does not show it.
    fn not_listed(&self) -> Finding {
        let address = &self.address;
        match &self.driver {
            Some(_) if self.has_amdgpu() => {
                Finding::note(format!("The GPU at {address} is hidden from this process, or cannot compute."))
                    .fix("In a container, pass its render node. Otherwise `sudo dmesg | grep kfd` says why.")
            }
            Some(other) => Finding::note(format!("The GPU at {address} is held by {other}, not amdgpu."))
                .fix(format!("Unbind it from {other}, and run `sudo modprobe amdgpu`.")),
            None => Finding::note(format!("The GPU at {address} has no driver.")).fix(
                "Install its firmware (Debian: firmware-amd-graphics) and run `sudo modprobe amdgpu`. \
                 `sudo dmesg | grep amdgpu` says why that fails.",
            ),
        }
    }
}

/// A device node or a file of the driver's that this process cannot use.
pub fn unusable(error: &Error) -> Finding {
    let fix = match (error, error.errno()) {
        (Error::KernelTooOld { .. }, _) => NEWER_KERNEL.into(),
        (Error::File { path, .. }, Some(libc::EACCES)) => join_group_of(path),
        (_, Some(libc::EPERM | libc::ENOENT)) => PASS_DEVICES.into(),
        _ => {
            "`sudo dmesg | grep -E 'amdgpu|kfd'` may say why. After a GPU reset, try again.".into()
        }
    };
    Finding::problem(format!("The driver cannot be used: {error}.")).fix(fix)
}

fn join_group_of(node: &Path) -> String {
    const GROUP_READS_AND_WRITES: u32 = 0o060;
    let open_to_group =
        |file: &fs::Metadata| file.mode() & GROUP_READS_AND_WRITES == GROUP_READS_AND_WRITES;
    let Some(gid) = node
        .metadata()
        .ok()
        .filter(open_to_group)
        .map(|file| file.gid())
        .filter(|&gid| gid != 0)
    else {
        return format!(
            "Give {} to the render group, with mode 660, as udev does; then join that group.",
            node.display()
        );
    };
    let user = User::from_uid(getuid())
        .ok()
        .flatten()
        .map_or("$USER".into(), |user| user.name);
    let in_a_container = format!("In a container, pass --group-add {gid}.");
    match Group::from_gid(Gid::from_raw(gid)).ok().flatten() {
        Some(group) if group.mem.contains(&user) => {
            format!("You have joined the {} group; log in again.", group.name)
        }
        Some(group) => {
            format!(
                "Run `sudo usermod -aG {} {user}` and log in again. {in_a_container}",
                group.name
            )
        }
        None => in_a_container,
    }
}

/// The GPUs that a program will not see.
fn missing_gpus(machine: &Machine, cards: &[Card]) -> Vec<Finding> {
    let is_listed = |card: &&Card| {
        machine
            .nodes
            .iter()
            .any(|node| node.pci.to_string() == card.address)
    };
    let mut findings: Vec<_> = cards
        .iter()
        .filter(|card| !is_listed(card))
        .map(Card::not_listed)
        .collect();
    for node in &machine.nodes {
        let gpu = format!(
            "The {} at {}",
            processor_name(node.target_version),
            node.pci
        );
        if machine
            .devices
            .iter()
            .any(|device| device.model.node.gpu_id == node.gpu_id)
        {
            continue;
        }
        if let Err(error) = node.check_render_node() {
            let finding = unusable(&error);
            if machine.devices.is_empty() {
                findings.push(finding);
            } else {
                let text = format!("{gpu} is skipped: {error}.");
                findings.push(Finding {
                    verdict: Verdict::Note,
                    text,
                    ..finding
                });
            }
            continue;
        }
        findings.push(match Generation::of(node.target_version) {
            Some(_) => Finding::note(format!("{gpu} is hidden by a setting."))
                .fix("Look at HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES."),
            None => Finding::note(format!("{gpu} is not supported, and is skipped.")).fix(
                "If it runs a supported GPU's code, name that one in HSA_OVERRIDE_GFX_VERSION.",
            ),
        });
    }
    if machine.devices.is_empty() {
        findings.push(Finding::problem("Programs will find no GPU."));
    }
    findings
}

fn sharing(kfd: &Kfd) -> Finding {
    if kfd.exports_dmabuf() {
        return Finding::ok("Processes can share events and every kind of device memory.");
    }
    Finding::note(
        "Processes can share events and hipMalloc's memory. Fine-grained and uncached memory need Linux 6.4.",
    )
}

fn ipc_directory(directory: &Path) -> Finding {
    match access(directory, AccessFlags::W_OK | AccessFlags::X_OK) {
        Ok(()) => Finding::ok(format!(
            "Containers that share {} can share memory too.",
            directory.display()
        )),
        Err(errno) => Finding::note(format!(
            "IPC will not reach other containers, because {} cannot be written: {}.",
            directory.display(),
            errno.desc()
        ))
        .fix("Set COXA_IPC_DIR to a directory that they share."),
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn fix_for(path: &Path, errno: i32) -> String {
        unusable(&Error::File {
            path: path.into(),
            source: io::Error::from_raw_os_error(errno),
        })
        .fix
        .unwrap()
    }

    #[test]
    fn a_refused_node_names_the_group_or_the_containers_option() {
        let node = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        assert!(fix_for(&node, libc::EPERM).contains("--device /dev/kfd"));
        assert!(fix_for(&node, libc::EACCES).contains("mode 660"));
        fs::set_permissions(&node, fs::Permissions::from_mode(0o660)).unwrap();
        if node.metadata().unwrap().gid() == 0 {
            std::os::unix::fs::chown(&node, None, Some(44)).unwrap();
        }
        let option = format!("--group-add {}.", node.metadata().unwrap().gid());
        assert!(fix_for(&node, libc::EACCES).contains(&option));
    }

    #[test]
    fn a_card_without_amdgpu_is_explained() {
        let card = |driver: Option<&str>| Card {
            address: "0000:03:00.0".into(),
            driver: driver.map(Into::into),
        };
        assert!(card(None).not_listed().fix.unwrap().contains("firmware"));
        assert!(
            card(Some("vfio-pci"))
                .not_listed()
                .text
                .contains("held by vfio-pci")
        );
    }
}

//! The devices that HIP shows, and what can be known and chosen about them before any is opened.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Once, OnceLock};

use device_rocm::topology::{self, Node, PciAddress};
use device_rocm::{ChipInfo, RenderNode, Xnack};
use hsa_backend::GpuModel;
use hsa_backend::generation::processor_name;
use once_cell::sync::OnceCell;

use crate::error::{Result, ensure, error};
use crate::settings::{self, Settings};
use crate::{report, runtime, thread_state};

/// Sets of devices are the bits of a word.
const MAX_DEVICES: usize = 64;
const DEFAULT_STACK_SIZE: u32 = 1024;
const DEFAULT_HEAP_SIZE: u64 = 8 << 20;

static MACHINE: AtomicPtr<Machine> = AtomicPtr::new(std::ptr::null_mut());

/// The GPUs and the user's settings.
pub struct Machine {
    pub(crate) settings: Settings,
    /// The visible devices, by ordinal.
    pub devices: Vec<DeviceInfo>,
    /// Every GPU that the kernel shows, hidden and unsupported ones too.
    pub nodes: Vec<Node>,
}

/// One visible device.
pub struct DeviceInfo {
    /// The GPU.
    pub model: GpuModel,
    pub(crate) flags: AtomicU32,
    pub(crate) stack_size: AtomicU32,
    pub(crate) heap_size: AtomicU64,
    chip: OnceCell<ChipInfo>,
    name: OnceLock<String>,
    l2_size: OnceLock<u64>,
}

impl Machine {
    /// Reads the topology and the environment on the first call.
    #[inline]
    pub(crate) fn get() -> Result<&'static Self> {
        // SAFETY: the pointer is null or a leaked box.
        match unsafe { MACHINE.load(Acquire).as_ref() } {
            Some(machine) => Ok(machine),
            None => Self::publish(),
        }
    }

    #[cold]
    fn publish() -> Result<&'static Self> {
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(|| {
            // SAFETY: the handler only stores to atomics and closes descriptors.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        });
        // No lock, so that a fork at any moment leaves the child able to do the same.
        let machine = Box::new(Self::discover()?);
        // A forked child inherits its parent's current device, which its own settings may hide.
        thread_state::with(|thread| {
            if thread.device.get() >= machine.devices.len() {
                thread.device.set(0);
            }
        });
        let machine = Box::into_raw(machine);
        MACHINE.compare_exchange(std::ptr::null_mut(), machine, AcqRel, Acquire).ok();
        Self::get()
    }

    /// Reads the topology and the environment.
    pub fn discover() -> device_rocm::Result<Self> {
        report::start_logging();
        let settings = Settings::from_environment();
        if settings.guard {
            device_rocm::keep_all_margins();
        }
        let nodes = match topology::gpus() {
            Err(error) if error.errno() == Some(libc::ENOENT) => Vec::new(),
            nodes => nodes?,
        };
        let supported = |node: &Node| model_of(node, settings.xnack);
        let mut models: Vec<_> =
            openable(&nodes).into_iter().filter_map(supported).take(MAX_DEVICES).collect();
        for (variable, list) in &settings.visible_devices {
            let uuids: Vec<_> = models.iter().map(|model| uuid(&model.node)).collect();
            models = select(variable, list, &uuids).into_iter().map(|index| models[index].clone()).collect();
        }
        Ok(Self { settings, devices: models.into_iter().map(DeviceInfo::new).collect(), nodes })
    }

    /// Where IPC's socket files go.
    pub fn ipc_directory(&self) -> &std::path::Path {
        &self.settings.ipc_directory
    }

    /// Why there is no device, if there is none.
    pub fn why_empty(&self) -> Option<String> {
        if !self.devices.is_empty() {
            return None;
        }
        let refusals: Vec<_> = self.nodes.iter().filter_map(|node| node.check_render_node().err()).collect();
        Some(match (self.settings.visible_devices.last(), refusals.first()) {
            _ if self.nodes.is_empty() => "the kernel shows no AMD GPU; `coxa doctor` says why".into(),
            (Some((variable, list)), _) if refusals.len() < self.nodes.len() => {
                format!("{variable}={list:?} leaves no GPU visible")
            }
            (_, Some(refusal)) => format!("{refusal}; `coxa doctor` says what to do"),
            (_, None) => "no GPU of this machine is supported".into(),
        })
    }

    #[inline]
    pub(crate) fn ordinal(&self, ordinal: i32) -> Result<usize> {
        let count = self.devices.len();
        let index = usize::try_from(ordinal).ok().filter(|&index| index < count);
        index.ok_or_else(|| error!(InvalidDevice, "there is no device {ordinal}; {count} are visible"))
    }

    pub(crate) fn device(&self, ordinal: i32) -> Result<&DeviceInfo> {
        Ok(&self.devices[self.ordinal(ordinal)?])
    }

    /// Whether kernels on device `user` can use the memory of device `owner`.
    pub fn are_peers(&self, user: usize, owner: usize) -> bool {
        self.devices[user].model.node.link_to(&self.devices[owner].model.node).is_some()
    }

    /// Fails unless the two are peers or the same device.
    pub(crate) fn check_reach(&self, user: usize, owner: usize) -> Result {
        ensure!(
            user == owner || self.are_peers(user, owner),
            InvalidDevice,
            "device {user} has no path to the memory of device {owner}; `coxa doctor` says why"
        );
        Ok(())
    }
}

extern "C" fn after_fork() {
    if runtime::was_started() {
        runtime::forget_in_child();
        // SAFETY: this is the child handler of `pthread_atfork`.
        unsafe { device_rocm::fork::disown() };
    } else {
        // The child may choose other devices.
        MACHINE.store(std::ptr::null_mut(), Release);
    }
}

impl DeviceInfo {
    fn new(model: GpuModel) -> Self {
        let (flags, chip, name, l2_size) = Default::default();
        Self {
            model,
            flags,
            stack_size: DEFAULT_STACK_SIZE.into(),
            heap_size: DEFAULT_HEAP_SIZE.into(),
            chip,
            name,
            l2_size,
        }
    }

    pub(crate) fn reset_limits(&self) {
        self.stack_size.store(DEFAULT_STACK_SIZE, Relaxed);
        self.heap_size.store(DEFAULT_HEAP_SIZE, Relaxed);
    }

    /// Opens the render node for a moment.
    pub(crate) fn chip(&self) -> Result<ChipInfo> {
        Ok(*self.chip.get_or_try_init(|| RenderNode::open(&self.model.node)?.chip_info())?)
    }

    /// The product's name, from libdrm's list if that is installed.
    pub fn name(&self) -> &str {
        self.name.get_or_init(|| {
            let listed = self.chip().ok().and_then(|chip| {
                let list = std::fs::read_to_string("/usr/share/libdrm/amdgpu.ids").ok()?;
                let key = format!("{:04X},\t{:02X},\t", self.model.node.device_id, chip.pci_revision);
                list.lines().find_map(|line| Some(line.strip_prefix(&key)?.trim().to_owned()))
            });
            listed.unwrap_or_else(|| format!("AMD GPU ({})", self.model.target.processor))
        })
    }

    pub(crate) fn l2_size(&self) -> u64 {
        *self.l2_size.get_or_init(|| self.model.node.l2_size())
    }

    /// The sixteen hexadecimal digits that follow `GPU-` in its UUID.
    pub fn uuid(&self) -> String {
        uuid(&self.model.node)
    }
}

/// The GPUs whose render nodes this process can open. A container may be given only some, with no device
/// cgroup to hide the other GPUs. Having none is a mistake that the user should hear of.
fn openable(nodes: &[Node]) -> Vec<&Node> {
    let mut openable = Vec::new();
    let mut refusals = Vec::new();
    for node in nodes {
        match node.check_render_node() {
            Ok(()) => openable.push(node),
            Err(error) => refusals.push((node.pci, error)),
        }
    }
    let level = if openable.is_empty() { log::Level::Warn } else { log::Level::Info };
    for (address, error) in refusals {
        log::log!(level, "skipping the GPU at {address}: {error}; `coxa doctor` says what to do");
    }
    openable
}

/// What to drive a GPU as. Says why, if that is nothing or not what the user asked for.
fn model_of(node: &Node, xnack: bool) -> Option<GpuModel> {
    let (own, name) = (node.target_version, processor_name(node.target_version));
    // The variable holds for every GPU, and one of another generation would run its code as noise.
    let version = match settings::overridden_version(node.index) {
        Some(version) if version / 10000 != own / 10000 => {
            let other = processor_name(version);
            log::warn!(
                "HSA_OVERRIDE_GFX_VERSION is ignored for the {name} at {}: it cannot run {other} code",
                node.pci
            );
            own
        }
        version => version.unwrap_or(own),
    };
    let xnack = if xnack { Xnack::On } else { Xnack::Off };
    let model = GpuModel::with_override(version, node.clone(), xnack);
    if model.is_none() {
        log::warn!("skipping the GPU at {}: {name} is not supported", node.pci);
    }
    model
}

fn uuid(node: &Node) -> String {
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
    for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let found = match entry.strip_prefix("gpu-") {
            Some(start) => {
                let mut matching =
                    (0..uuids.len()).filter(|&index| !start.is_empty() && uuids[index].starts_with(start));
                matching.next().filter(|_| matching.next().is_none())
            }
            None => entry.parse().ok().filter(|&index| index < uuids.len()),
        };
        match found {
            Some(index) if chosen.contains(&index) => {}
            Some(index) => chosen.push(index),
            // The usual way to hide every GPU.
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

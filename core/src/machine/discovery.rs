//! Reading the topology and the settings once, and what becomes of them at a fork.

use std::sync::Once;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use device_rocm::topology::{self, Node};

use super::device_info::DeviceInfo;
use super::visibility::{positions_listed, process_gpus};
use crate::error::{Result, Severity, ensure, error};
use crate::report;
use crate::settings::Settings;

static MACHINE: AtomicPtr<Machine> = AtomicPtr::new(std::ptr::null_mut());
static HAS_USED_GPU: AtomicBool = AtomicBool::new(false);

/// The GPUs and the user's settings.
pub struct Machine {
    /// The environment variables.
    pub settings: Settings,
    /// The GPUs that HIP sees. A GPU's index everywhere else is its position here.
    pub devices: Vec<DeviceInfo>,
    /// Those that only HSA sees. Their indices follow those of the devices.
    pub hsa_only: Vec<DeviceInfo>,
    /// The indices of both, in the order in which HSA lists them.
    pub hsa_order: Vec<usize>,
    /// Every GPU that the kernel shows, hidden and unsupported ones too.
    pub nodes: Vec<Node>,
}

impl Machine {
    /// The process's machine, which the first call discovers. It fails if no GPU is visible.
    #[inline]
    pub fn usable() -> Result<&'static Self> {
        let machine = Self::get()?;
        if machine.devices.is_empty() {
            return Err(machine.no_device());
        }
        Ok(machine)
    }

    #[cold]
    fn no_device(&self) -> crate::Error {
        let why = self.why_empty().unwrap_or_default();
        error!(NoDevice, "{why}").with_severity(Severity::Expected)
    }

    /// The process's machine, which the first call discovers.
    #[inline]
    pub fn get() -> Result<&'static Self> {
        // SAFETY: the pointer is null or a leaked box.
        match unsafe { MACHINE.load(Acquire).as_ref() } {
            Some(machine) => Ok(machine),
            None => Self::discover_and_publish(),
        }
    }

    #[cold]
    fn discover_and_publish() -> Result<&'static Self> {
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(|| {
            // SAFETY: the handler only stores to atomics and closes descriptors.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork_in_child)) };
        });
        // Threads race instead of taking a lock, because a fork could leave a lock held in the
        // child.
        let machine = Box::into_raw(Box::new(Self::discover()?));
        MACHINE
            .compare_exchange(std::ptr::null_mut(), machine, AcqRel, Acquire)
            .ok();
        Self::get()
    }

    /// Reads the topology and the environment anew.
    pub fn discover() -> device_rocm::Result<Self> {
        report::start_logging();
        let settings = Settings::from_environment();
        crate::tool::attach();
        if settings.guard || crate::tool::is_attached() {
            device_rocm::keep_all_margins();
        }
        let nodes = match topology::gpus() {
            Err(error) if error.errno() == Some(libc::ENOENT) => Vec::new(),
            nodes => nodes?,
        };
        let models = process_gpus(&nodes, &settings);
        let for_hip = positions_listed(&settings.hip_devices, &models);
        let describe = |&position: &usize| DeviceInfo::new(models[position].clone());
        let devices = for_hip.iter().map(describe).collect();
        let mut hsa_only = Vec::new();
        let mut hsa_order = Vec::new();
        for position in 0..models.len() {
            if let Some(index) = for_hip.iter().position(|&listed| listed == position) {
                hsa_order.push(index);
            } else {
                hsa_order.push(for_hip.len() + hsa_only.len());
                hsa_only.push(describe(&position));
            }
        }
        Ok(Self {
            settings,
            devices,
            hsa_only,
            hsa_order,
            nodes,
        })
    }

    /// All the GPUs that the process uses, by their index.
    pub fn gpus(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.devices.iter().chain(&self.hsa_only)
    }

    /// The GPU with this index.
    pub fn gpu(&self, index: usize) -> &DeviceInfo {
        match self.devices.get(index) {
            Some(device) => device,
            None => &self.hsa_only[index - self.devices.len()],
        }
    }

    /// Why no GPU is visible, if none is.
    pub fn why_empty(&self) -> Option<String> {
        if !self.devices.is_empty() {
            return None;
        }
        if self.nodes.is_empty() {
            return Some("the kernel shows no AMD GPU; `coxa doctor` says why".into());
        }
        let refusals: Vec<_> = self
            .nodes
            .iter()
            .filter_map(|node| node.check_render_node().err())
            .collect();
        let settings = &self.settings;
        let last_list = settings
            .hip_devices
            .as_ref()
            .or(settings.process_devices.as_ref());
        if let Some((variable, list)) = last_list
            && refusals.len() < self.nodes.len()
        {
            return Some(format!("{variable}={list:?} leaves no GPU visible"));
        }
        match refusals.first() {
            Some(refusal) => Some(format!("{refusal}; `coxa doctor` says what to do")),
            None => Some("no GPU of this machine is supported".into()),
        }
    }

    /// The index of the GPU that the application names by `ordinal`.
    pub fn ordinal(&self, ordinal: i32) -> Result<usize> {
        let count = self.devices.len();
        match usize::try_from(ordinal) {
            Ok(index) if index < count => Ok(index),
            _ => Err(error!(
                InvalidDevice,
                "there is no device {ordinal}; {count} are visible"
            )),
        }
    }

    /// The GPU that the application names by `ordinal`.
    pub fn device(&self, ordinal: i32) -> Result<&DeviceInfo> {
        Ok(&self.devices[self.ordinal(ordinal)?])
    }

    /// Whether kernels on GPU `user` can use the memory of GPU `owner`.
    pub fn are_peers(&self, user: usize, owner: usize) -> bool {
        let owner = &self.gpu(owner).model.node;
        self.gpu(user).model.node.link_to(owner).is_some()
    }

    /// Fails unless the two are peers or the same GPU.
    pub fn check_reach(&self, user: usize, owner: usize) -> Result {
        ensure!(
            user == owner || self.are_peers(user, owner),
            InvalidDevice,
            "device {user} has no path to the memory of device {owner}; `coxa doctor` says why"
        );
        Ok(())
    }
}

/// Notes that this process is about to open KFD, after which a forked child cannot use a GPU.
pub(crate) fn note_gpu_use() {
    HAS_USED_GPU.store(true, Relaxed);
}

extern "C" fn after_fork_in_child() {
    if HAS_USED_GPU.load(Relaxed) {
        // SAFETY: this is the child handler of `pthread_atfork`.
        unsafe { device_rocm::fork::disown() };
    } else {
        // The child discovers the machine again, because it may set other visible devices.
        MACHINE.store(std::ptr::null_mut(), Release);
    }
}

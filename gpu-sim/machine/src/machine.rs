//! A machine and its GPUs.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Chip, Kernel};

/// A computer with some AMD GPUs and a Linux kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The Linux release.
    pub kernel: Kernel,
    /// Whether it has the fixes of its stable branch. Only Linux 6.12 differs without them.
    pub stable_fixes: bool,
    /// Whether the kernel was built with `HSA_AMD_SVM`.
    pub svm: bool,
    /// Whether the GPUs can do atomics on host memory.
    pub pcie_atomics: bool,
    /// Whether an IOMMU gives each GPU addresses of its own for system memory.
    pub iommu: bool,
    /// How the GPUs reach each other's VRAM.
    pub links: Links,
    /// Host memory in bytes.
    pub host_memory: u64,
    /// The GPUs, in the order of their topology nodes.
    pub gpus: Vec<Gpu>,
}

/// What joins the GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Links {
    /// They form one xGMI hive.
    Xgmi,
    /// The kernel has `HSA_AMD_P2P`: VRAM behind a large BAR is open to peers.
    Pcie,
    /// No GPU reaches another's VRAM.
    None,
}

/// One GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// Its place in [`Machine::gpus`].
    pub index: usize,
    /// Its model.
    pub chip: &'static Chip,
    /// The `gfx_target_version` that the driver reports: the model's, unless it stands in for
    /// another.
    pub target_version: u32,
    /// Its working compute units.
    pub compute_units: u32,
    /// Its VRAM in bytes.
    pub vram: u64,
    /// The part of it that the CPU sees.
    pub visible_vram: u64,
    /// Whether the device cgroup keeps it from the program.
    pub denied: bool,
    /// Whether its render node is in `/dev/dri`. A container may lack it, with no device cgroup.
    pub has_render_node: bool,
    /// Whether its firmware gives a serial number.
    pub has_serial_number: bool,
}

/// The sizes that the kernel demands of a compute queue's context save area, for each XCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveArea {
    /// The control stack.
    pub control_stack: u32,
    /// The control stack and the waves' state.
    pub size: u32,
    /// What follows them for the debugger.
    pub debug: u32,
}

impl Machine {
    /// Fails if its kernel is too old for one of its GPUs.
    pub fn check_kernel(&self) -> Result<(), String> {
        match self
            .gpus
            .iter()
            .map(|gpu| gpu.chip)
            .find(|chip| chip.first_kernel > self.kernel)
        {
            Some(chip) => Err(format!(
                "Linux {} cannot drive {}: use {}",
                self.kernel, chip.target, chip.first_kernel
            )),
            None => Ok(()),
        }
    }

    /// The GPUs that the program may use.
    pub fn usable_gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(|gpu| !gpu.denied)
    }

    /// Whether GPU `from` can map the VRAM of GPU `owner`.
    pub fn reaches_vram(&self, from: usize, owner: usize) -> bool {
        from == owner
            || match self.links {
                Links::Xgmi => true,
                Links::Pcie => self.gpus[owner].large_bar(),
                Links::None => false,
            }
    }

    /// Whether its kernel is Linux 6.12 as first released.
    pub fn is_early_6_12(&self) -> bool {
        self.kernel == Kernel::Linux6_12 && !self.stable_fixes
    }

    /// The save area that its kernel demands. Early 6.12 knows the register files of only a few
    /// GPUs.
    pub fn demanded_save_area(&self, gpu: &Gpu) -> SaveArea {
        const LISTED: [u32; 7] = [90008, 90010, 90402, 110_000, 110_001, 120_000, 120_001];
        const DEFAULT_REGISTER_FILE: u32 = 0x4_0000;
        if self.is_early_6_12() && !LISTED.contains(&gpu.target_version) {
            return gpu.save_area_for(DEFAULT_REGISTER_FILE);
        }
        gpu.save_area()
    }

    /// The host memory that the driver will hand out as GTT.
    pub fn gtt(&self) -> u64 {
        self.host_memory / 2
    }
}

impl Gpu {
    /// KFD's id for it. The kernel's is a 16-bit hash, so these follow no order either.
    pub fn id(&self) -> u32 {
        (47_211 + 39_122 * self.index as u32) & 0xffff
    }

    /// Its topology node. Node 0 is the CPU.
    pub fn node(&self) -> usize {
        self.index + 1
    }

    /// The minor of its render node, with gaps as other drivers' devices leave them.
    pub fn render_minor(&self) -> u32 {
        129 + 3 * self.index as u32
    }

    /// The PCI bus on which it is device 0.
    pub fn pci_bus(&self) -> u32 {
        0x0c + 0x0b * self.index as u32
    }

    /// Its serial number, or 0.
    pub fn unique_id(&self) -> u64 {
        if !self.has_serial_number {
            return 0;
        }
        0x9e37_79b9_7f4a_7c15_u64
            .wrapping_mul(u64::from(self.chip.device_id) * 64 + self.node() as u64)
    }

    /// Whether the CPU sees all of its VRAM.
    pub fn large_bar(&self) -> bool {
        self.visible_vram == self.vram
    }

    /// Its figures for the context save area, as `kfd_queue_ctx_save_restore_size` finds them.
    pub fn save_area(&self) -> SaveArea {
        self.save_area_for(self.chip.register_file)
    }

    fn save_area_for(&self, register_file: u32) -> SaveArea {
        const LDS_AND_SCALAR_STATE: u32 = 0x1_5000;
        let chip = self.chip;
        let units = self.compute_units / chip.xccs;
        let (waves, bytes_per_wave) = if self.chip.is_gfx9() {
            ((40 * units).min(512 * chip.engines), 8)
        } else {
            (32 * units, 12)
        };
        let cap = if self.chip.generation() == 10 {
            0x7000
        } else {
            u32::MAX
        };
        let control_stack = (48 + waves * bytes_per_wave)
            .next_multiple_of(4096)
            .min(cap);
        let state = (units * (register_file + LDS_AND_SCALAR_STATE)).next_multiple_of(4096);
        SaveArea {
            control_stack,
            size: control_stack + state,
            debug: (32 * waves).next_multiple_of(64),
        }
    }
}

impl FromStr for Links {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "xgmi" => Ok(Self::Xgmi),
            "pcie" => Ok(Self::Pcie),
            "none" => Ok(Self::None),
            _ => Err(format!(
                "unknown kind of link `{text}`: use xgmi, pcie or none"
            )),
        }
    }
}

//! What is known about one visible GPU. Facts that take a system call are read at their first use.

use std::sync::OnceLock;

use device_rocm::{ChipInfo, RenderNode};
use hsa_backend::GpuModel;
use once_cell::sync::OnceCell;

use super::visibility;
use crate::error::Result;

/// libdrm's list of product names, by PCI device and revision.
const PRODUCT_NAMES: &str = "/usr/share/libdrm/amdgpu.ids";

/// One visible GPU.
pub struct DeviceInfo {
    /// Its topology node, and the target that it is driven as.
    pub model: GpuModel,
    chip: OnceCell<ChipInfo>,
    name: OnceLock<String>,
    l2_size: OnceLock<u64>,
}

impl DeviceInfo {
    pub(crate) fn new(model: GpuModel) -> Self {
        Self {
            model,
            chip: OnceCell::new(),
            name: OnceLock::new(),
            l2_size: OnceLock::new(),
        }
    }

    /// What only the render node tells. The first call opens that node, and closes it again.
    pub fn chip(&self) -> Result<ChipInfo> {
        Ok(*self
            .chip
            .get_or_try_init(|| RenderNode::open(&self.model.node)?.chip_info())?)
    }

    /// The product's name, from libdrm's list if that is installed.
    pub fn name(&self) -> &str {
        let plain_name = || format!("AMD GPU ({})", self.model.target.processor);
        self.name
            .get_or_init(|| self.listed_name().unwrap_or_else(plain_name))
    }

    fn listed_name(&self) -> Option<String> {
        let revision = self.chip().ok()?.pci_revision;
        let list = std::fs::read_to_string(PRODUCT_NAMES).ok()?;
        let key = format!("{:04X},\t{revision:02X},\t", self.model.node.device_id);
        let name = list.lines().find_map(|line| line.strip_prefix(&key))?;
        Some(name.trim().into())
    }

    /// The size of its L2 cache, in bytes.
    pub fn l2_size(&self) -> u64 {
        *self.l2_size.get_or_init(|| self.model.node.l2_size())
    }

    /// The sixteen hexadecimal digits that follow `GPU-` in its UUID.
    pub fn uuid(&self) -> String {
        visibility::uuid(&self.model.node)
    }
}

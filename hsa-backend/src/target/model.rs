//! One GPU, as the topology and the table of generations describe it.

use device_rocm::Xnack;
use device_rocm::topology::Node;

use super::generation::{Generation, processor_name};
use super::id::TargetId;

/// A supported GPU, described without opening it.
///
/// A *multiprocessor* is what one workgroup runs on: a compute unit, or on RDNA a pair of them.
#[derive(Clone)]
pub struct GpuModel {
    /// The kernel's description.
    pub node: Node,
    /// Its family.
    pub generation: &'static Generation,
    /// The target version whose code it runs: its own, unless the user says otherwise.
    pub version: u32,
    /// That version as a target id, with the GPU's features.
    pub target: TargetId,
}

impl GpuModel {
    /// Returns `None` if the GPU is of no known generation.
    pub fn new(node: Node, xnack: Xnack) -> Option<Self> {
        let version = node.target_version;
        Self::with_override(version, node, xnack)
    }

    /// A GPU that runs the code of target `version`, as `HSA_OVERRIDE_GFX_VERSION` asks. Its queues
    /// and packets are that target's too only if its own generation is unknown.
    pub fn with_override(version: u32, node: Node, xnack: Xnack) -> Option<Self> {
        let generation = Generation::of(node.target_version).or(Generation::of(version))?;
        let mut target = TargetId {
            processor: processor_name(version),
            sramecc: None,
            xnack: None,
        };
        if generation.has_features {
            target.sramecc = Some(node.sram_ecc());
            target.xnack = Some(xnack == Xnack::On && node.has_svm());
        }
        Some(Self {
            node,
            generation,
            version,
            target,
        })
    }

    /// Whether it can run a grid whose workgroups wait for each other.
    pub fn runs_cooperative_grids(&self) -> bool {
        !self.generation.grid_sync_uses_gws || self.node.gws_count > 0
    }

    /// Whether kernel arguments should lie in VRAM. The CPU must be able to write there. Where xGMI
    /// joins it to the CPU, as in an MI300A, host memory is as near.
    pub(crate) fn wants_arguments_in_vram(&self) -> bool {
        self.generation.arguments_in_vram && self.node.vram.large_bar && !self.node.host_xgmi
    }

    pub(crate) fn cus_per_multiprocessor(&self) -> u32 {
        if self.generation.paired_cus { 2 } else { 1 }
    }

    /// How many multiprocessors it has.
    pub fn multiprocessors(&self) -> u32 {
        self.node.compute_units / self.cus_per_multiprocessor()
    }

    /// The compute units of its largest shader engine.
    pub(crate) fn max_cus_per_engine(&self) -> u32 {
        self.multiprocessors().div_ceil(self.node.shader_engines) * self.cus_per_multiprocessor()
    }

    /// Turns a mask with a bit for each multiprocessor into one with a bit for each compute unit.
    pub(crate) fn compute_unit_mask(&self, multiprocessors: &[u32]) -> Vec<u32> {
        let mut mask = vec![0; self.node.compute_units.div_ceil(32) as usize];
        for unit in 0..self.node.compute_units as usize {
            let multiprocessor = unit / self.cus_per_multiprocessor() as usize;
            let word = multiprocessors
                .get(multiprocessor / 32)
                .copied()
                .unwrap_or(0);
            if word >> (multiprocessor % 32) & 1 != 0 {
                mask[unit / 32] |= 1 << (unit % 32);
            }
        }
        mask
    }

    /// The most vector registers that a work-item can have.
    pub fn max_vgprs(&self) -> u32 {
        // RDNA's register file is larger than an instruction can address.
        if self.generation.paired_cus {
            256
        } else {
            self.generation.registers.vgprs
        }
    }

    /// The work-items that one multiprocessor holds.
    pub fn threads_per_multiprocessor(&self) -> u32 {
        let waves_per_cu = self.node.waves_per_simd * self.node.simds_per_cu;
        waves_per_cu * self.cus_per_multiprocessor() * self.node.wave_size
    }

    /// The most private memory that a work-item can have, in a wave of `wave_size` lanes.
    pub fn max_private_size(&self, wave_size: u32) -> u32 {
        let format = &self.generation.scratch;
        format.max_granules() * format.granule / wave_size.max(64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn model(target_version: u32, adjust: impl FnOnce(&mut Node)) -> GpuModel {
        let mut node = Node::default();
        node.target_version = target_version;
        node.compute_units = 60;
        node.vram.large_bar = true;
        adjust(&mut node);
        GpuModel::new(node, Xnack::Off).unwrap()
    }

    #[test]
    fn only_a_discrete_mi300_with_a_large_bar_has_its_arguments_in_vram() {
        assert!(model(90402, |_| {}).wants_arguments_in_vram());
        assert!(!model(90402, |node| node.vram.large_bar = false).wants_arguments_in_vram());
        assert!(!model(90402, |node| node.host_xgmi = true).wants_arguments_in_vram());
        assert!(!model(90010, |_| {}).wants_arguments_in_vram());
    }

    #[test]
    fn a_multiprocessor_of_rdna_takes_two_bits_of_the_mask() {
        assert_eq!(
            model(100300, |_| {}).compute_unit_mask(&[0b101 | 1 << 16]),
            [0b11_0011, 0b11]
        );
        assert_eq!(model(90008, |_| {}).compute_unit_mask(&[0b101]), [0b101, 0]);
    }
}

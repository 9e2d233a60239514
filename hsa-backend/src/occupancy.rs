//! How many workgroups of a kernel a GPU holds at once.

use crate::GpuModel;
use crate::code::KernelInfo;

/// The limits of one kernel on one multiprocessor: a compute unit, or a pair where they are paired.
#[derive(Clone, Copy)]
pub struct Occupancy {
    /// The work-items that its registers leave room for.
    pub threads: u32,
    wave_size: u32,
    lds_left: u64,
    static_lds: u64,
}

impl Occupancy {
    /// The limits for a kernel.
    pub fn new(model: &GpuModel, kernel: &KernelInfo) -> Self {
        let (node, file) = (&model.node, &model.generation.registers);
        // A wave twice the default size takes two registers for each that it names.
        let scale = (kernel.wave_size / node.wave_size.max(1)).max(1);
        let by_vgprs = file.vgprs / (kernel.vgprs.max(1) * scale).next_multiple_of(file.vgpr_granule);
        let by_sgprs = file.sgprs.map_or(u32::MAX, |sgprs| sgprs / kernel.sgprs.max(1).next_multiple_of(16));
        let waves = file.max_waves.min(by_vgprs).min(by_sgprs);
        let simds = node.simds_per_cu * model.cus_per_multiprocessor();
        let threads = simds * waves * kernel.wave_size;
        Self {
            threads,
            wave_size: kernel.wave_size,
            lds_left: node.lds_size.into(),
            static_lds: kernel.lds_size.into(),
        }
    }

    /// The workgroups of `block` work-items, which is not 0, that fit at once.
    pub fn workgroups(&self, block: u32, dynamic_lds: u64) -> u32 {
        let by_lds =
            self.lds_left.checked_div(self.static_lds.saturating_add(dynamic_lds)).unwrap_or(u64::MAX);
        u64::from(self.threads / block.next_multiple_of(self.wave_size)).min(by_lds) as u32
    }
}

impl GpuModel {
    fn cus_per_multiprocessor(&self) -> u32 {
        if self.generation.paired_cus { 2 } else { 1 }
    }

    /// The units that a workgroup runs on.
    pub fn multiprocessors(&self) -> u32 {
        self.node.compute_units / self.cus_per_multiprocessor()
    }

    /// The compute units of its largest shader engine.
    pub(crate) fn most_cus_per_engine(&self) -> u32 {
        self.multiprocessors().div_ceil(self.node.shader_engines) * self.cus_per_multiprocessor()
    }

    /// The compute units of the multiprocessors whose bits are set.
    pub(crate) fn compute_unit_mask(&self, multiprocessors: &[u32]) -> Vec<u32> {
        let mut mask = vec![0; self.node.compute_units.div_ceil(32) as usize];
        for unit in 0..self.node.compute_units as usize {
            let owner = unit / self.cus_per_multiprocessor() as usize;
            mask[unit / 32] |=
                multiprocessors.get(owner / 32).map_or(0, |word| word >> (owner % 32) & 1) << (unit % 32);
        }
        mask
    }

    /// The most vector registers that a work-item can have.
    pub fn max_vgprs(&self) -> u32 {
        if self.generation.paired_cus { 256 } else { self.generation.registers.vgprs }
    }

    /// The work-items that one of them holds.
    pub fn threads_per_multiprocessor(&self) -> u32 {
        self.node.waves_per_simd
            * self.node.simds_per_cu
            * self.cus_per_multiprocessor()
            * self.node.wave_size
    }
}

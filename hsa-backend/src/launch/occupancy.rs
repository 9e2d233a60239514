//! How many workgroups of a kernel a GPU holds at once.

use crate::code::KernelInfo;
use crate::target::GpuModel;

/// gfx9 allocates scalar registers in blocks of this many.
const SGPR_GRANULE: u32 = 16;

/// The limits of one kernel on one multiprocessor: a compute unit, or a pair where they are paired.
#[derive(Clone, Copy)]
pub struct Occupancy {
    /// The work-items that its registers leave room for.
    pub threads: u32,
    wave_size: u32,
    total_lds: u64,
    static_lds: u64,
}

impl Occupancy {
    /// The limits for a kernel.
    pub fn new(model: &GpuModel, kernel: &KernelInfo) -> Self {
        let node = &model.node;
        let file = &model.generation.registers;
        // A wave twice the default size takes two registers for each that it names.
        let scale = (kernel.wave_size / node.wave_size.max(1)).max(1);
        let vgprs = (kernel.vgprs.max(1) * scale).next_multiple_of(file.vgpr_granule);
        let mut waves_per_simd = file.max_waves.min(file.vgprs / vgprs);
        if let Some(sgprs) = file.sgprs {
            waves_per_simd =
                waves_per_simd.min(sgprs / kernel.sgprs.max(1).next_multiple_of(SGPR_GRANULE));
        }
        let simds = node.simds_per_cu * model.cus_per_multiprocessor();
        Self {
            threads: simds * waves_per_simd * kernel.wave_size,
            wave_size: kernel.wave_size,
            total_lds: node.lds_size.into(),
            static_lds: kernel.lds_size.into(),
        }
    }

    /// The workgroups of `block` work-items, which is not 0, that fit at once.
    pub fn workgroups(&self, block: u32, dynamic_lds: u64) -> u32 {
        let by_registers = self.threads / block.next_multiple_of(self.wave_size);
        let lds_per_workgroup = self.static_lds.saturating_add(dynamic_lds);
        let by_lds = self
            .total_lds
            .checked_div(lds_per_workgroup)
            .unwrap_or(u64::MAX);
        by_lds.min(by_registers.into()) as u32
    }
}

//! The register file. Here registers are only storage; `blocks` and `gpu` act on those that do
//! something.

use crate::model::{FixedRegisters, Model};

/// How many registers BAR 5 shows.
pub const COUNT: u32 = 0x2_0000;

/// The registers of one GPU. Those beyond the BAR read as 0, unless they are fixed.
pub struct Registers {
    values: Vec<u32>,
    fixed: &'static [FixedRegisters],
}

impl Registers {
    /// All zero, but for the fixed ones.
    pub fn new(model: &Model) -> Self {
        Self {
            values: vec![0; COUNT as usize],
            fixed: model.fixed_registers,
        }
    }

    /// The value of a register.
    pub fn get(&self, register: u32) -> u32 {
        match self
            .fixed
            .iter()
            .find(|run| (run.first..run.first + run.count).contains(&register))
        {
            Some(run) => run.value,
            None => self.values.get(register as usize).copied().unwrap_or(0),
        }
    }

    /// Changes a register, with no other effect.
    pub fn set(&mut self, register: u32, value: u32) {
        if let Some(stored) = self.values.get_mut(register as usize) {
            *stored = value;
        }
    }

    /// The value in two registers.
    pub fn halves(&self, low: u32, high: u32) -> u64 {
        u64::from(self.get(low)) | u64::from(self.get(high)) << 32
    }

    /// The value in a register and the one after it.
    pub fn pair(&self, low: u32) -> u64 {
        self.halves(low, low + 1)
    }
}

/// The size in bytes that `IH_RB_CNTL` or an SDMA queue's `RB_CNTL` gives its ring in `RB_SIZE`.
pub fn ring_size(rb_cntl: u32) -> u64 {
    4 << (rb_cntl >> 1 & 0x1f)
}

/// The size in bytes that `CP_HQD_PQ_CONTROL` gives a compute ring in `QUEUE_SIZE`.
pub fn compute_ring_size(pq_control: u32) -> u64 {
    8 << (pq_control & 0x3f).min(32)
}

/// The doorbell in `CP_HQD_PQ_DOORBELL_CONTROL`, `SDMA_GFX_DOORBELL_OFFSET` or a scheduler's
/// packet, in words from the start of BAR 2.
pub fn doorbell_offset(word: u32) -> u32 {
    word >> 2 & 0x3ff_ffff
}

//! One GPU: its state, and what the driver's accesses do to it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use gpu_sim_engines::{Context, Engines, Monitor};
use gpu_sim_machine::Links;

use crate::bios;
use crate::config_space::ConfigSpace;
use crate::kernel_ring::{KernelRing, RingKind};
use crate::memory::{PhysicalMemory, Span, Vram};
use crate::model::Model;
use crate::registers::Registers;
use crate::runlist::Scheduler;

/// The size of BAR 2.
pub const DOORBELL_BYTES: u64 = 2 << 20;
/// The registers that place VRAM count in units of 16 MiB.
pub const APERTURE_SHIFT: u32 = 24;

const CP_MEC_CNTL_MEC_ME1_HALT: u32 = 1 << 30;
const CP_HQD_ACTIVE_ACTIVE: u32 = 1;
const SDMA_RB_CNTL_RB_ENABLE: u32 = 1;

/// A GPU.
pub struct Gpu {
    pub model: &'static Model,
    /// Its figures, as the engines know them.
    pub facts: &'static gpu_sim_machine::Gpu,
    pub monitor: Monitor,
    pub config_space: ConfigSpace,
    pub registers: Registers,
    pub vram: Arc<Vram>,
    pub memory: Arc<PhysicalMemory>,
    /// The driver's own rings, by doorbell.
    pub rings: BTreeMap<u32, KernelRing>,
    pub scheduler: Scheduler,
    /// Whether the interrupt ring has entries of which the guest has not been told.
    pub msi_pending: bool,
}

/// The GPUs of the engines' machine, as the system's BIOS leaves them.
pub fn power_on(model: &'static Model, engines: &'static Engines) -> io::Result<Vec<Gpu>> {
    let machine = engines.monitor.machine;
    let new_vram = |gpu: &gpu_sim_machine::Gpu| Vram::new(gpu.index, gpu.vram).map(Arc::new);
    let vrams = machine.gpus.iter().map(new_vram).collect::<io::Result<Vec<_>>>()?;
    let mut gpus = Vec::new();
    for (facts, vram) in machine.gpus.iter().zip(&vrams) {
        let hive = if machine.links == Links::Xgmi { vrams.clone() } else { vec![vram.clone()] };
        let hive_size = hive.len() as u32;
        let mut gpu = Gpu {
            model,
            facts,
            monitor: engines.monitor,
            config_space: ConfigSpace::new(model, facts.chip),
            registers: Registers::new(model),
            vram: vram.clone(),
            memory: Arc::new(PhysicalMemory::new(hive)),
            rings: BTreeMap::new(),
            scheduler: Scheduler::new(engines),
            msi_pending: false,
        };
        gpu.post(hive_size);
        gpus.push(gpu);
    }
    Ok(gpus)
}

impl Gpu {
    /// Does what the video BIOS would have done.
    fn post(&mut self, hive_size: u32) {
        const ATOM_S7_ASIC_INIT_COMPLETE_MASK: u32 = 0x200;
        const SDMA_STATUS_REG_IDLE: u32 = 1;
        const INACTIVE_CUS_SHIFT: u32 = 16;
        const PF_MAX_REGION_SHIFT: u32 = 4;
        let map = &self.model.registers;
        let chip = self.facts.chip;
        let registers = &mut self.registers;
        self.vram.span.write(&bios::generate(self.model, chip));

        // The driver looks at the first before it has read the BIOS, which tells it of the second.
        for bios_scratch_7 in [7, map.bios_scratch_0 + 7] {
            registers.set(bios_scratch_7, ATOM_S7_ASIC_INIT_COMPLETE_MASK);
        }
        let base = (self.model.framebuffer_base >> APERTURE_SHIFT) as u32;
        let size = (self.facts.vram >> APERTURE_SHIFT) as u32;
        registers.set(map.rcc_config_memsize, (self.facts.vram >> 20) as u32);
        registers.set(map.mc_vm_fb_location_base, base);
        registers.set(map.mc_vm_fb_location_top, base + size * hive_size - 1);
        if hive_size > 1 {
            let node = self.facts.index as u32;
            registers.set(map.mc_vm_xgmi_lfb_cntl, (hive_size - 1) << PF_MAX_REGION_SHIFT | node);
            registers.set(map.mc_vm_xgmi_lfb_size, size);
        }
        let active_units = self.facts.compute_units / chip.arrays();
        registers.set(map.cc_gc_shader_array_config, u32::MAX << active_units << INACTIVE_CUS_SHIFT);
        for engine in self.model.sdma_engines {
            registers.set(engine.base + map.sdma_status_reg, SDMA_STATUS_REG_IDLE);
        }
    }

    /// The counter behind timestamps.
    pub fn clock(&self) -> u64 {
        Context::clock(self.facts)
    }

    /// The word of VRAM that `MM_DATA` shows.
    fn indexed_vram(&self) -> Option<Span> {
        const MM_OFFSET_BITS: u32 = 31;
        let map = &self.model.registers;
        let low = u64::from(self.registers.get(map.mm_index)) % (1 << MM_OFFSET_BITS);
        self.vram.span.skip(u64::from(self.registers.get(map.mm_index_hi)) << MM_OFFSET_BITS | low)
    }

    /// The register that an access really goes to.
    fn resolve(&self, register: u32) -> u32 {
        let map = &self.model.registers;
        if register == map.pcie_data2 { self.registers.get(map.pcie_index2) / 4 } else { register }
    }

    /// A read by the CPU or by one of the driver's rings.
    pub fn read_register(&self, register: u32) -> u32 {
        let register = self.resolve(register);
        if register == self.model.registers.mm_data {
            return self.indexed_vram().and_then(Span::load).unwrap_or(0);
        }
        self.registers.get(register)
    }

    /// A write by the CPU or by one of the driver's rings.
    pub fn write_register(&mut self, register: u32, value: u32) {
        let map = &self.model.registers;
        let register = self.resolve(register);
        let newly_set = value & !self.registers.get(register);
        self.registers.set(register, value);

        let mut sdma_engines = self.model.sdma_engines.iter();
        if register == map.mm_data {
            self.indexed_vram().and_then(|word| word.store(value));
        } else if register == map.mp1_smn_c2pmsg_66 {
            self.registers.set(map.mp1_smn_c2pmsg_82, self.smu_result(value));
        } else if register == map.rlc_capture_gpu_clock_count {
            let clock = self.clock();
            self.registers.set(map.rlc_gpu_clock_count_lsb, clock as u32);
            self.registers.set(map.rlc_gpu_clock_count_lsb + 1, (clock >> 32) as u32);
        } else if register == map.cp_mec_cntl && value & CP_MEC_CNTL_MEC_ME1_HALT != 0 {
            self.rings.retain(|_, ring| matches!(ring.kind, RingKind::Sdma(_)));
            self.scheduler.destroy_queues();
        } else if register == map.cp_hqd_active && value & CP_HQD_ACTIVE_ACTIVE != 0 {
            self.start_kiq();
        } else if newly_set & SDMA_RB_CNTL_RB_ENABLE != 0
            && let Some(engine) = sdma_engines.find(|engine| register == engine.base + map.sdma_gfx_rb_cntl)
        {
            self.start_sdma_ring(engine);
        }
    }

    fn smu_result(&self, message: u32) -> u32 {
        let smu = &self.model.smu;
        if message == smu.get_smu_version {
            smu.version
        } else if message == smu.read_serial_num_top32 {
            (self.facts.unique_id() >> 32) as u32
        } else if message == smu.read_serial_num_bottom32 {
            self.facts.unique_id() as u32
        } else {
            0
        }
    }

    /// A write to the doorbell that is `offset` words into BAR 2.
    pub fn ring_doorbell(&mut self, offset: u32, value: u64) {
        match self.rings.get_mut(&offset) {
            // The ring runs before the write is answered, so that a busy host cannot make one of the
            // driver's short waits time out.
            Some(ring) => {
                ring.set_write_pointer(value);
                self.run_ring(offset);
            }
            None => self.scheduler.ring_doorbell(offset, value),
        }
    }

    /// Retries the driver's rings that wait, and passes on the interrupts of user queues.
    pub fn catch_up(&mut self) {
        let waiting = self.rings.iter().filter(|(_, ring)| ring.has_work());
        for doorbell in waiting.map(|(&doorbell, _)| doorbell).collect::<Vec<_>>() {
            self.run_ring(doorbell);
        }
        while let Some(vector) = self.scheduler.next_interrupt() {
            self.interrupt(vector);
        }
    }

    /// Whether a change in memory alone could give it something to do.
    pub fn is_polling(&self) -> bool {
        self.scheduler.has_mapped_queues() || self.rings.values().any(KernelRing::has_work)
    }
}

//! One GPU, and what the CPU's accesses do to it.

use std::io;
use std::sync::Arc;

use gpu_sim_engines::Engines;
use gpu_sim_machine::Links;

use crate::blocks::Blocks;
use crate::config_space::ConfigSpace;
use crate::hub::APERTURE_SHIFT;
use crate::kernel_ring::KernelRings;
use crate::memory::{PhysicalMemory, Vram};
use crate::model::Model;
use crate::{bios, discovery};

const CP_MEC_CNTL_MEC_ME1_HALT: u32 = 1 << 30;
const CP_HQD_ACTIVE_ACTIVE: u32 = 1;
const SDMA_RB_CNTL_RB_ENABLE: u32 = 1;

/// A GPU.
pub struct Gpu {
    pub config_space: ConfigSpace,
    pub blocks: Blocks,
    rings: KernelRings,
}

/// The GPUs of the engines' machine, as the system's BIOS leaves them.
pub fn power_on(model: &'static Model, engines: &'static Engines) -> io::Result<Vec<Gpu>> {
    let machine = engines.monitor.machine;
    let new_vram = |gpu: &gpu_sim_machine::Gpu| Vram::new(gpu.index, gpu.vram).map(Arc::new);
    let vrams = machine
        .gpus
        .iter()
        .map(new_vram)
        .collect::<io::Result<Vec<_>>>()?;
    let mut gpus = Vec::new();
    for vram in &vrams {
        let hive = if machine.links == Links::Xgmi {
            vrams.clone()
        } else {
            vec![vram.clone()]
        };
        let hive_size = hive.len() as u32;
        let mut blocks = Blocks::new(
            model,
            engines,
            vram.clone(),
            Arc::new(PhysicalMemory::new(hive)),
        );
        post(&mut blocks, hive_size);
        let config_space = ConfigSpace::new(model, blocks.facts.chip);
        gpus.push(Gpu {
            config_space,
            blocks,
            rings: KernelRings::default(),
        });
    }
    Ok(gpus)
}

/// Does what the card's own firmware and its video BIOS would have done.
fn post(blocks: &mut Blocks, hive_size: u32) {
    const ATOM_S7_ASIC_INIT_COMPLETE_MASK: u32 = 0x200;
    const SDMA_STATUS_REG_IDLE: u32 = 1;
    const PF_MAX_REGION_SHIFT: u32 = 4;
    let Blocks {
        model,
        facts,
        registers,
        vram,
        ..
    } = blocks;
    let map = &model.registers;
    vram.span.write(&bios::generate(model, facts.chip));
    if let Some(ip_blocks) = model.ip_blocks
        && let Some(place) = vram.span.skip(facts.vram - discovery::DISCOVERY_TMR_OFFSET)
    {
        place.write(&discovery::generate(ip_blocks, facts.chip));
    }

    // The driver looks at the first before it has read the BIOS, which tells it of the second.
    for bios_scratch_7 in [7, map.bios_scratch_0 + 7] {
        registers.set(bios_scratch_7, ATOM_S7_ASIC_INIT_COMPLETE_MASK);
    }
    let base = (model.framebuffer_base >> APERTURE_SHIFT) as u32;
    let size = (facts.vram >> APERTURE_SHIFT) as u32;
    registers.set(map.rcc_config_memsize, (facts.vram >> 20) as u32);
    registers.set(map.mc_vm_fb_location_base, base);
    registers.set(map.mc_vm_fb_location_top, base + size * hive_size - 1);
    if hive_size > 1 {
        let node = facts.index as u32;
        registers.set(
            map.mc_vm_xgmi_lfb_cntl,
            (hive_size - 1) << PF_MAX_REGION_SHIFT | node,
        );
        registers.set(map.mc_vm_xgmi_lfb_size, size);
    }
    for engine in model.sdma_engines {
        registers.set(engine.base + map.sdma_status_reg, SDMA_STATUS_REG_IDLE);
    }
}

impl Gpu {
    /// A write by the CPU, which alone starts and halts rings through registers.
    pub fn write_register(&mut self, register: u32, value: u32) {
        let model = self.blocks.model;
        let map = &model.registers;
        let register = self.blocks.resolve(register);
        let newly_set = value & !self.blocks.registers.get(register);
        self.blocks.write_register(register, value);

        let mut sdma_engines = model.sdma_engines.iter();
        if register == map.cp_mec_cntl && value & CP_MEC_CNTL_MEC_ME1_HALT != 0 {
            self.rings.remove_pm4_rings();
            self.blocks.scheduler.destroy_queues();
            self.blocks.submissions.cancel_all();
        } else if register == map.cp_hqd_active && value & CP_HQD_ACTIVE_ACTIVE != 0 {
            self.rings.start_kiq(&self.blocks);
        } else if newly_set & SDMA_RB_CNTL_RB_ENABLE != 0
            && let Some(engine) =
                sdma_engines.find(|engine| register == engine.base + map.sdma_gfx_rb_cntl)
        {
            self.rings.start_sdma_ring(&self.blocks, engine);
        }
    }

    /// A write to the doorbell that is `offset` words into BAR 2.
    pub fn ring_doorbell(&mut self, offset: u32, value: u64) {
        if self.rings.has_doorbell(offset) {
            // The ring runs before the write is answered, so that a busy host cannot make one of
            // the driver's short waits time out.
            self.rings.ring_doorbell(&mut self.blocks, offset, value);
        } else {
            self.blocks.scheduler.ring_doorbell(offset, value);
        }
    }

    /// Passes on the interrupts of user mode's work, and retries the driver's rings that wait.
    pub fn catch_up(&mut self) {
        self.blocks.forward_user_interrupts();
        self.rings.retry(&mut self.blocks);
    }

    /// Whether a change in memory alone could give it something to do.
    pub fn is_polling(&self) -> bool {
        self.blocks.scheduler.has_mapped_queues() || self.rings.have_work()
    }
}

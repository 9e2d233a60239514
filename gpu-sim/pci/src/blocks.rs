//! The parts of a GPU that both the CPU and the driver's rings act on, and what their registers do.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use gpu_sim_engines::{Context, Engines, Monitor};

use crate::hub::Hub;
use crate::interrupts::{self, Vector};
use crate::memory::{PhysicalMemory, Span, Vram};
use crate::model::{ClockRegisters, INVALIDATION_ENGINES, Model};
use crate::psp::{PSP_BL_LOAD_SOSDRV, Psp};
use crate::registers::Registers;
use crate::runlist::Scheduler;
use crate::submissions::Submissions;
use crate::vm::VmFactory;

/// All of a GPU but its configuration space and the driver's rings.
pub struct Blocks {
    pub model: &'static Model,
    /// Its figures, as the engines know them.
    pub facts: &'static gpu_sim_machine::Gpu,
    pub monitor: Monitor,
    pub registers: Registers,
    pub vram: Arc<Vram>,
    pub memory: Arc<PhysicalMemory>,
    pub scheduler: Scheduler,
    pub submissions: Submissions,
    /// Whether the interrupt ring has entries of which the guest has not been told.
    pub msi_pending: bool,
    psp: Psp,
    user_interrupts: Receiver<Vector>,
}

impl Blocks {
    /// Those of a GPU that has `vram`, and reaches `memory`.
    pub fn new(
        model: &'static Model,
        engines: &'static Engines,
        vram: Arc<Vram>,
        memory: Arc<PhysicalMemory>,
    ) -> Self {
        let facts = &engines.monitor.machine.gpus[vram.gpu];
        let (raised, user_interrupts) = channel();
        let factory = VmFactory {
            model,
            facts,
            engines,
            memory: memory.clone(),
            raised,
        };
        Self {
            model,
            facts,
            monitor: engines.monitor,
            registers: Registers::new(model),
            vram,
            memory,
            scheduler: Scheduler::new(factory.clone()),
            submissions: Submissions::new(factory),
            msi_pending: false,
            psp: Psp::new(facts.unique_id()),
            user_interrupts,
        }
    }

    /// Memory, as the registers now map it.
    pub fn hub(&self) -> Hub<'_> {
        Hub::new(self.model, &self.registers, &self.memory)
    }

    /// The counter behind timestamps.
    pub fn clock(&self) -> u64 {
        Context::clock(self.facts)
    }

    /// Adds a vector to the interrupt ring.
    pub fn interrupt(&mut self, vector: Vector) {
        let entry = vector.encode(self.clock());
        self.msi_pending |= interrupts::push(self.model, &mut self.registers, &self.memory, entry);
    }

    /// Passes on the interrupts that the engines have raised.
    pub fn forward_user_interrupts(&mut self) {
        while let Ok(vector) = self.user_interrupts.try_recv() {
            self.interrupt(vector);
        }
    }

    /// The word of VRAM that `MM_DATA` shows.
    fn indexed_vram(&self) -> Option<Span> {
        const MM_OFFSET_BITS: u32 = 31;
        let map = &self.model.registers;
        let low = u64::from(self.registers.get(map.mm_index)) % (1 << MM_OFFSET_BITS);
        self.vram
            .span
            .skip(u64::from(self.registers.get(map.mm_index_hi)) << MM_OFFSET_BITS | low)
    }

    /// The register that an access really goes to.
    pub fn resolve(&self, register: u32) -> u32 {
        let map = &self.model.registers;
        if register == map.pcie_data2 {
            self.registers.get(map.pcie_index2) / 4
        } else {
            register
        }
    }

    /// A read by the CPU or by one of the driver's rings.
    pub fn read_register(&self, register: u32) -> u32 {
        let map = &self.model.registers;
        let register = self.resolve(register);
        if register == map.mm_data {
            return self.indexed_vram().and_then(Span::load).unwrap_or(0);
        }
        if register == map.cc_gc_shader_array_config {
            return self.shader_array_config();
        }
        // The secure OS shows that it is alive by counting.
        if register == map.mp0_smn_c2pmsg_81 && self.psp.is_alive {
            return self.clock() as u32 | 1;
        }
        if let ClockRegisters::Running {
            golden_tsc_count_lower,
            golden_tsc_count_upper,
        } = map.clock
        {
            if register == golden_tsc_count_lower {
                return self.clock() as u32;
            }
            if register == golden_tsc_count_upper {
                return (self.clock() >> 32) as u32;
            }
        }
        self.registers.get(register)
    }

    /// A write by the CPU or by one of the driver's rings.
    pub fn write_register(&mut self, register: u32, value: u32) {
        let map = &self.model.registers;
        let register = self.resolve(register);
        self.registers.set(register, value);

        let invalidation_requests =
            map.vm_invalidate_eng0_req..map.vm_invalidate_eng0_req + INVALIDATION_ENGINES;
        if register == map.mm_data {
            self.indexed_vram().and_then(|word| word.store(value));
        } else if register == map.mp1_smn_c2pmsg_66 {
            self.registers
                .set(map.mp1_smn_c2pmsg_82, self.smu_result(value));
        } else if register == map.mp0_smn_c2pmsg_35 && value == PSP_BL_LOAD_SOSDRV {
            self.psp.is_alive = true;
        } else if register == map.mp0_smn_c2pmsg_67 {
            let hub = Hub::new(self.model, &self.registers, &self.memory);
            if let Err(stop) = self.psp.run_last_frame(map, &self.registers, hub) {
                stop.report(self.monitor, self.facts.index);
            }
        } else if invalidation_requests.contains(&register) {
            // The low half is `PER_VMID_INVALIDATE_REQ`.
            self.submissions.invalidate_vmids(value as u16);
        } else if let ClockRegisters::Latched {
            rlc_capture_gpu_clock_count,
            rlc_gpu_clock_count_lsb,
        } = map.clock
            && register == rlc_capture_gpu_clock_count
        {
            let clock = self.clock();
            self.registers.set(rlc_gpu_clock_count_lsb, clock as u32);
            self.registers
                .set(rlc_gpu_clock_count_lsb + 1, (clock >> 32) as u32);
        }
    }

    /// Which units are fused off, in the shader array that `GRBM_GFX_INDEX` selects.
    fn shader_array_config(&self) -> u32 {
        const INACTIVE_SHIFT: u32 = 16;
        let chip = self.facts.chip;
        let [_, sh_index, se_index, _] = self
            .registers
            .get(self.model.registers.grbm_gfx_index)
            .to_le_bytes();
        // RDNA counts workgroup processors, which are pairs of compute units. They go to the arrays
        // in turn.
        let units = self.facts.compute_units / if chip.is_gfx9() { 1 } else { 2 };
        let array = u32::from(sh_index) * chip.engines + u32::from(se_index);
        let active = units.saturating_sub(array).div_ceil(chip.arrays());
        u32::MAX << active << INACTIVE_SHIFT
    }

    fn smu_result(&self, message: u32) -> u32 {
        let smu = &self.model.smu;
        match smu.read_serial_num {
            _ if message == smu.get_smu_version => smu.version,
            Some([top32, _]) if message == top32 => (self.facts.unique_id() >> 32) as u32,
            Some([_, bottom32]) if message == bottom32 => self.facts.unique_id() as u32,
            _ => 0,
        }
    }
}

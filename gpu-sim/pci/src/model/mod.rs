//! What is particular to a chip, beyond the figures of `gpu_sim_machine::Chip`.
//!
//! Registers are counted in words from the start of BAR 5, and have the names of the kernel's
//! `amd/include/asic_reg/`. One that ends in `_lo` or `_lo32` is followed by its upper half.

mod mi100;

pub use mi100::MI100;

/// A card, as its driver probes it.
pub struct Model {
    /// The simulator's preset whose first GPU it is.
    pub preset: &'static str,
    /// The PCI subsystem id.
    pub subsystem_id: u16,
    /// Where VRAM starts in the address space of VMID 0.
    pub framebuffer_base: u64,
    /// The registers that are more than storage.
    pub registers: RegisterMap,
    /// The registers that always read the same, since what they report on takes no time here.
    pub fixed_registers: &'static [FixedRegisters],
    /// The SDMA engines.
    pub sdma_engines: &'static [SdmaEngine],
    /// The messages that the power controller answers with more than "done".
    pub smu: SmuMessages,
    /// The VMIDs that KFD gives to the scheduler.
    pub compute_vmids: std::ops::Range<u32>,
    /// Where a compute queue's fields lie in its MQD.
    pub compute_mqd: ComputeMqd,
    /// Where an SDMA queue's fields lie in its MQD.
    pub sdma_mqd: SdmaMqd,
    /// The firmware files.
    pub firmware: &'static [Firmware],
}

/// The places of the registers that the device sets or acts on.
pub struct RegisterMap {
    pub mm_index: u32,
    pub mm_data: u32,
    pub mm_index_hi: u32,
    pub pcie_index2: u32,
    pub pcie_data2: u32,
    pub bios_scratch_0: u32,
    pub rcc_config_memsize: u32,
    pub ih_rb_cntl: u32,
    pub ih_rb_base_lo: u32,
    pub ih_rb_wptr: u32,
    pub ih_rb_wptr_addr_hi: u32,
    pub ih_rb_wptr_addr_lo: u32,
    pub cp_mec_cntl: u32,
    pub cp_mqd_base_addr_lo: u32,
    pub cp_hqd_active: u32,
    pub cc_gc_shader_array_config: u32,
    pub rlc_gpu_clock_count_lsb: u32,
    pub rlc_capture_gpu_clock_count: u32,
    /// The graphics hub's. Each further VMID has the next pair.
    pub vm_context0_page_table_base_addr_lo32: u32,
    pub vm_context0_page_table_start_addr_lo32: u32,
    pub vm_context0_page_table_end_addr_lo32: u32,
    pub mc_vm_agp_top: u32,
    pub mc_vm_agp_bot: u32,
    pub mc_vm_xgmi_lfb_cntl: u32,
    pub mc_vm_xgmi_lfb_size: u32,
    /// The memory hub's, from which the driver learns where VRAM is.
    pub mc_vm_fb_location_base: u32,
    pub mc_vm_fb_location_top: u32,
    /// The power controller's message.
    pub mp1_smn_c2pmsg_66: u32,
    /// Its argument, and then its result.
    pub mp1_smn_c2pmsg_82: u32,
    /// These six count from the base of an SDMA engine.
    pub sdma_status_reg: u32,
    pub sdma_gfx_rb_cntl: u32,
    pub sdma_gfx_rb_base_lo: u32,
    pub sdma_gfx_rb_rptr_addr_hi: u32,
    pub sdma_gfx_rb_rptr_addr_lo: u32,
    pub sdma_gfx_doorbell_offset: u32,
}

/// A run of registers that ignore what is written to them.
pub struct FixedRegisters {
    pub first: u32,
    pub count: u32,
    pub value: u32,
}

/// One SDMA engine.
pub struct SdmaEngine {
    /// Its first register.
    pub base: u32,
    /// Its `SOC15_IH_CLIENTID_SDMA*`.
    pub interrupt_client: u8,
    /// That register of the hub through which it reaches memory.
    pub vm_context0_page_table_base_addr_lo32: u32,
}

/// The `PPSMC_MSG_*` numbers, and the version to report.
pub struct SmuMessages {
    pub get_smu_version: u32,
    pub read_serial_num_top32: u32,
    pub read_serial_num_bottom32: u32,
    pub version: u32,
}

/// Indices of words in a compute queue's memory queue descriptor.
pub struct ComputeMqd {
    pub cp_hqd_pq_base_lo: u64,
    pub cp_hqd_pq_rptr: u64,
    pub cp_hqd_pq_rptr_report_addr_lo: u64,
    pub cp_hqd_pq_doorbell_control: u64,
    pub cp_hqd_pq_control: u64,
    pub cp_hqd_aql_control: u64,
}

/// Indices of words in an SDMA queue's memory queue descriptor.
pub struct SdmaMqd {
    pub sdmax_rlcx_rb_cntl: u64,
    pub sdmax_rlcx_rb_base_lo: u64,
    pub sdmax_rlcx_rb_rptr: u64,
    pub sdmax_rlcx_rb_rptr_addr_hi: u64,
    pub sdmax_rlcx_rb_rptr_addr_lo: u64,
}

/// A firmware file, of which the driver reads only the header.
pub struct Firmware {
    /// The end of its name, as in `arcturus_mec.bin`.
    pub name: &'static str,
    /// `header_version_major`. The minor is 0.
    pub header_version: u16,
    pub ucode_version: u32,
    /// The fields between the common header and the payload. Any further ones are 0.
    pub fields: &'static [u32],
}

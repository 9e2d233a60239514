//! The types in which a card is described.

/// How many sets of `VM_INVALIDATE_ENG*` registers a hub has.
pub const INVALIDATION_ENGINES: u32 = 18;
/// What a register reads whose every bit acknowledges a request.
pub const ALL_SET: u32 = !0;

/// A card, as its driver probes it.
pub struct Model {
    /// Its name on the command line.
    pub name: &'static str,
    /// The simulator's preset whose first GPU it is.
    pub preset: &'static str,
    /// The PCI subsystem id.
    pub subsystem_id: u16,
    /// Where VRAM starts in the address space of VMID 0.
    pub framebuffer_base: u64,
    /// What the BIOS says of the memory chips.
    pub vram_module: VramModule,
    /// The blocks in its discovery table. A chip that the driver knows by its id has none, and
    /// gives its geometry in a firmware file.
    pub ip_blocks: Option<&'static [IpBlock]>,
    /// The registers that are more than storage.
    pub registers: RegisterMap,
    /// The registers that always read the same, since what they report on takes no time here.
    pub fixed_registers: &'static [FixedRegisters],
    /// The SDMA engines.
    pub sdma_engines: &'static [SdmaEngine],
    /// The messages that the power controller answers with more than "done".
    pub smu: SmuMessages,
    /// How its hubs read page tables.
    pub page_tables: PageTableFormat,
    /// How a wave's message is laid out in an interrupt.
    pub wave_interrupts: WaveInterruptFormat,
    /// The VMIDs that KFD gives to the scheduler.
    pub compute_vmids: std::ops::Range<u32>,
    /// Where a compute queue's fields lie in its MQD.
    pub compute_mqd: ComputeMqd,
    /// Where an SDMA queue's fields lie in its MQD.
    pub sdma_mqd: SdmaMqd,
    /// The firmware files.
    pub firmware: &'static [Firmware],
}

/// Fields of `struct atom_vram_module_v10`.
pub struct VramModule {
    /// `ATOM_DGPU_VRAM_TYPE_*`.
    pub memory_type: u8,
    /// The logarithm of a channel's width in bits.
    pub channel_width: u8,
}

/// The `*_HWID` numbers of `soc15_hw_ip.h`.
#[derive(Clone, Copy)]
pub enum HardwareId {
    Mp1 = 1,
    Thm = 3,
    Smuio = 4,
    Gc = 11,
    Vcn = 12,
    Mmhub = 34,
    Athub = 35,
    Osssys = 40,
    Hdp = 41,
    Sdma0 = 42,
    Sdma1 = 43,
    Sdma2 = 68,
    Sdma3 = 69,
    Nbif = 108,
    Umc = 150,
    Mp0 = 255,
    Dmu = 271,
}

/// An IP block in the discovery table.
pub struct IpBlock {
    pub id: HardwareId,
    pub version: [u8; 3],
    /// The first register of each of its segments.
    pub bases: &'static [u32],
    /// Whether it is fused off, so that the driver leaves it alone.
    pub is_harvested: bool,
}

impl IpBlock {
    pub const fn new(id: HardwareId, version: [u8; 3], bases: &'static [u32]) -> Self {
        Self {
            id,
            version,
            bases,
            is_harvested: false,
        }
    }

    pub const fn harvested(self) -> Self {
        Self {
            is_harvested: true,
            ..self
        }
    }
}

/// What differs between generations in the entries of page tables.
#[derive(Clone, Copy)]
pub struct PageTableFormat {
    /// Where an entry has its memory type.
    pub mtype_shift: u32,
    /// Whether an entry at the level of 2 MiB is a leaf unless it has `AMDGPU_PTE_TF`.
    pub translate_further: bool,
}

impl PageTableFormat {
    /// As `gmc_v9_0.c` writes them, with `AMDGPU_PTE_MTYPE_VG10`.
    pub const GMC_V9: Self = Self {
        mtype_shift: 57,
        translate_further: true,
    };
    /// As `gmc_v10_0.c` writes them, with `AMDGPU_PTE_MTYPE_NV10`.
    pub const GMC_V10: Self = Self {
        mtype_shift: 48,
        translate_further: false,
    };
}

/// The layouts of `SQ_INTERRUPT_WORD_WAVE`.
#[derive(Clone, Copy)]
pub enum WaveInterruptFormat {
    /// That of `kfd_int_process_v9.c`.
    Gfx9,
    /// That of `kfd_int_process_v10.c`.
    Gfx10,
}

/// The registers in which the driver reads the counter behind timestamps.
#[derive(Clone, Copy)]
pub enum ClockRegisters {
    /// A write to the first puts the count in the second and in the one after it.
    Latched {
        rlc_capture_gpu_clock_count: u32,
        rlc_gpu_clock_count_lsb: u32,
    },
    Running {
        golden_tsc_count_lower: u32,
        golden_tsc_count_upper: u32,
    },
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
    /// The PASID of VMID 0. Each further VMID has the next register.
    pub ih_vmid_0_lut: u32,
    pub ih_rb_cntl: u32,
    pub ih_rb_base_lo: u32,
    pub ih_rb_wptr: u32,
    pub ih_rb_wptr_addr_hi: u32,
    pub ih_rb_wptr_addr_lo: u32,
    pub cp_mec_cntl: u32,
    pub cp_mqd_base_addr_lo: u32,
    pub cp_hqd_active: u32,
    pub grbm_gfx_index: u32,
    pub cc_gc_shader_array_config: u32,
    pub clock: ClockRegisters,
    /// The graphics hub's. Each further engine has the next register.
    pub vm_invalidate_eng0_req: u32,
    /// The graphics hub's. Each further VMID has the next pair.
    pub vm_context0_page_table_base_addr_lo32: u32,
    pub vm_context0_page_table_start_addr_lo32: u32,
    pub vm_context0_page_table_end_addr_lo32: u32,
    pub mc_vm_agp_top: u32,
    pub mc_vm_agp_bot: u32,
    pub mc_vm_xgmi_lfb_cntl: u32,
    pub mc_vm_xgmi_lfb_size: u32,
    /// Those of the hub from which the driver learns where VRAM is.
    pub mc_vm_fb_location_base: u32,
    pub mc_vm_fb_location_top: u32,
    /// The command to the security processor's bootloader.
    pub mp0_smn_c2pmsg_35: u32,
    /// The write pointer of the security processor's ring, in words.
    pub mp0_smn_c2pmsg_67: u32,
    /// That ring's address, whose upper half follows, and its size in bytes.
    pub mp0_smn_c2pmsg_69: u32,
    pub mp0_smn_c2pmsg_71: u32,
    /// The secure OS's sign of life.
    pub mp0_smn_c2pmsg_81: u32,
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

impl FixedRegisters {
    pub const fn run(first: u32, count: u32, value: u32) -> Self {
        Self {
            first,
            count,
            value,
        }
    }

    pub const fn one(register: u32, value: u32) -> Self {
        Self::run(register, 1, value)
    }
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
    /// `ReadSerialNumTop32` and `ReadSerialNumBottom32`, if it has them.
    pub read_serial_num: Option<[u32; 2]>,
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

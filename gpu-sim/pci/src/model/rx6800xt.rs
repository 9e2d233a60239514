//! The Radeon RX 6800 XT (Sienna Cichlid). The driver learns its IP blocks from the discovery
//! table.
//!
//! The bases are from `sienna_cichlid_ip_offset.h`. The offsets are from `gc_10_3_0_offset.h`,
//! `gc_10_1_0_offset.h`, `nbio_2_3_offset.h`, `mmhub_2_0_0_offset.h`, `osssys_5_0_0_offset.h`,
//! `mp_11_0_offset.h`, `smuio_11_0_0_offset.h` and the top of `gfx_v10_0.c`.

use super::types::{
    ALL_SET, ClockRegisters, ComputeMqd, Firmware, FixedRegisters, HardwareId,
    INVALIDATION_ENGINES, IpBlock, Model, PageTableFormat, RegisterMap, SdmaEngine, SdmaMqd,
    SmuMessages, VramModule, WaveInterruptFormat,
};

const NBIO_SEG1: u32 = 0x14;
const NBIO_SEG2: u32 = 0xd20;
const OSSSYS: u32 = 0x10a0;
const GC_SEG0: u32 = 0x1260;
const GC_SEG1: u32 = 0xa000;
const GC_SEG2: u32 = 0x1_c000;
const MP0: u32 = 0x1_6000;
const MP1: u32 = 0x1_6000;
const SMUIO_SEG1: u32 = 0x1_6a00;
const MMHUB: u32 = 0x1_a000;

const GC_BASES: &[u32] = &[GC_SEG0, GC_SEG1, GC_SEG2, 0x240_2c00];
const MP_BASES: &[u32] = &[MP0, 0xdc_0000, 0xe0_0000, 0xe4_0000, 0x243_fc00];

const GCVM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32: u32 = GC_SEG0 + 0x1667;
const CP_HQD_ACTIVE: u32 = GC_SEG0 + 0x1fab;

/// Its SDMA engines are part of the graphics core, and use that core's hub.
const fn sdma(base: u32, interrupt_client: u8) -> SdmaEngine {
    SdmaEngine {
        base,
        interrupt_client,
        vm_context0_page_table_base_addr_lo32: GCVM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32,
    }
}

/// The card.
pub static RX6800XT: Model = Model {
    name: "rx6800xt",
    preset: "rx6800xt",
    subsystem_id: 0x0e3a,
    framebuffer_base: 0x80_0000_0000,
    // GDDR6, in channels of 16 bits.
    vram_module: VramModule {
        memory_type: 0x70,
        channel_width: 4,
    },
    ip_blocks: Some(&[
        IpBlock::new(HardwareId::Gc, [10, 3, 0], GC_BASES),
        IpBlock::new(HardwareId::Sdma0, [5, 2, 0], GC_BASES),
        IpBlock::new(HardwareId::Sdma1, [5, 2, 0], GC_BASES),
        IpBlock::new(HardwareId::Sdma2, [5, 2, 0], GC_BASES),
        IpBlock::new(HardwareId::Sdma3, [5, 2, 0], GC_BASES),
        IpBlock::new(
            HardwareId::Nbif,
            [3, 3, 0],
            &[0, NBIO_SEG1, NBIO_SEG2, 0x1_0400, 0x241_b000],
        ),
        IpBlock::new(HardwareId::Hdp, [5, 0, 3], &[0xf20, 0x240_a400]),
        IpBlock::new(HardwareId::Mmhub, [2, 1, 0], &[MMHUB, 0x240_8800]),
        IpBlock::new(HardwareId::Athub, [2, 1, 0], &[0xc00, 0x240_8c00]),
        IpBlock::new(HardwareId::Osssys, [5, 0, 3], &[OSSSYS, 0x240_a000]),
        IpBlock::new(HardwareId::Mp0, [11, 0, 7], MP_BASES),
        IpBlock::new(HardwareId::Mp1, [11, 0, 7], MP_BASES),
        IpBlock::new(
            HardwareId::Smuio,
            [11, 0, 6],
            &[0x1_6800, SMUIO_SEG1, 0x44_0000, 0x240_1000],
        ),
        IpBlock::new(HardwareId::Thm, [11, 0, 5], &[0x1_6600, 0x240_0c00]),
        IpBlock::new(HardwareId::Umc, [8, 7, 0], &[0x1_4000, 0x242_5800]),
        IpBlock::new(
            HardwareId::Dmu,
            [3, 0, 0],
            &[0x12, 0xc0, 0x34c0, 0x9000, 0x240_3c00],
        )
        .harvested(),
        IpBlock::new(HardwareId::Vcn, [3, 0, 0], &[0x7800, 0x7e00, 0x240_3000]).harvested(),
    ]),
    registers: RegisterMap {
        mm_index: 0,
        mm_data: 1,
        mm_index_hi: 6,
        pcie_index2: 0xe,
        pcie_data2: 0xf,
        bios_scratch_0: NBIO_SEG1 + 0x38,
        rcc_config_memsize: NBIO_SEG2 + 0xc3,
        ih_vmid_0_lut: OSSSYS,
        ih_rb_cntl: OSSSYS + 0x80,
        ih_rb_base_lo: OSSSYS + 0x81,
        ih_rb_wptr: OSSSYS + 0x84,
        ih_rb_wptr_addr_hi: OSSSYS + 0x85,
        ih_rb_wptr_addr_lo: OSSSYS + 0x86,
        cp_mec_cntl: GC_SEG0 + 0xf55,
        cp_mqd_base_addr_lo: GC_SEG0 + 0x1fa9,
        cp_hqd_active: CP_HQD_ACTIVE,
        grbm_gfx_index: GC_SEG1 + 0x2200,
        cc_gc_shader_array_config: GC_SEG0 + 0x100f,
        clock: ClockRegisters::Running {
            golden_tsc_count_upper: SMUIO_SEG1 + 0x102,
            golden_tsc_count_lower: SMUIO_SEG1 + 0x103,
        },
        vm_invalidate_eng0_req: GC_SEG0 + 0x161f,
        vm_context0_page_table_base_addr_lo32: GCVM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32,
        vm_context0_page_table_start_addr_lo32: GC_SEG0 + 0x1687,
        vm_context0_page_table_end_addr_lo32: GC_SEG0 + 0x16a7,
        mc_vm_agp_top: GC_SEG0 + 0x16fe,
        mc_vm_agp_bot: GC_SEG0 + 0x16ff,
        mc_vm_xgmi_lfb_cntl: GC_SEG0 + 0x16f7,
        mc_vm_xgmi_lfb_size: GC_SEG0 + 0x16f8,
        mc_vm_fb_location_base: GC_SEG0 + 0x16fc,
        mc_vm_fb_location_top: GC_SEG0 + 0x16fd,
        mp0_smn_c2pmsg_35: MP0 + 0x63,
        mp0_smn_c2pmsg_67: MP0 + 0x83,
        mp0_smn_c2pmsg_69: MP0 + 0x85,
        mp0_smn_c2pmsg_71: MP0 + 0x87,
        mp0_smn_c2pmsg_81: MP0 + 0x91,
        mp1_smn_c2pmsg_66: MP1 + 0x282,
        mp1_smn_c2pmsg_82: MP1 + 0x292,
        sdma_status_reg: 0x25,
        sdma_gfx_rb_cntl: 0x80,
        sdma_gfx_rb_base_lo: 0x81,
        sdma_gfx_rb_rptr_addr_hi: 0x88,
        sdma_gfx_rb_rptr_addr_lo: 0x89,
        sdma_gfx_doorbell_offset: 0xab,
    },
    fixed_registers: &[
        // VM_INVALIDATE_ENG*_ACK of both hubs, and VM_INVALIDATE_ENG*_SEM of the memory hub.
        FixedRegisters::run(GC_SEG0 + 0x1631, INVALIDATION_ENGINES, ALL_SET),
        FixedRegisters::run(MMHUB + 0x6f5, INVALIDATION_ENGINES, ALL_SET),
        FixedRegisters::run(MMHUB + 0x6d1, INVALIDATION_ENGINES, ALL_SET),
        // GPU_HDP_FLUSH_DONE.
        FixedRegisters::one(NBIO_SEG2 + 0x107, ALL_SET),
        // RCC_DEV0_EPF0_STRAP0, in which STRAP_ATI_REV_ID is 1.
        FixedRegisters::one(NBIO_SEG2 + 0x11, 1 << 24),
        // GB_ADDR_CONFIG: 16 pipes and 16 packers.
        FixedRegisters::one(GC_SEG0 + 0x13de, 0x444),
        // RLC_RLCS_BOOTLOAD_STATUS: BOOTLOAD_COMPLETE.
        FixedRegisters::one(GC_SEG1 + 0x4e8d, 1 << 31),
        // RLC_SAFE_MODE, whose command has been taken.
        FixedRegisters::one(GC_SEG1 + 0x4ca0, 0),
        // No hardware queue ever has to be drained.
        FixedRegisters::one(CP_HQD_ACTIVE, 0),
        // MP0_SMN_C2PMSG_33, which says that the card's own firmware has started.
        FixedRegisters::one(MP0 + 0x61, 1 << 31),
        // MP0_SMN_C2PMSG_35 and MP0_SMN_C2PMSG_64: the bootloader and the secure OS are ready for
        // a command.
        FixedRegisters::one(MP0 + 0x63, 1 << 31),
        FixedRegisters::one(MP0 + 0x80, 1 << 31),
        // MP1_SMN_C2PMSG_90, the answer to a message: PPSMC_Result_OK.
        FixedRegisters::one(MP1 + 0x29a, 1),
        // MP1_FIRMWARE_FLAGS, which lies beyond the BAR: INTERRUPTS_ENABLED.
        FixedRegisters::one(0x03b1_0024 / 4, 1),
    ],
    // The bases are those of `sdma_v5_2_get_reg_offset`.
    sdma_engines: &[
        sdma(GC_SEG0, 0x08),
        sdma(GC_SEG0 + 0x600, 0x09),
        sdma(GC_SEG2, 0x01),
        sdma(GC_SEG2 + 0x400, 0x05),
    ],
    // From `smu_v11_0_7_ppsmc.h`. The serial number would be in the table of metrics, which stays
    // empty.
    smu: SmuMessages {
        get_smu_version: 0x2,
        read_serial_num: None,
        version: 0x3a_5800,
    },
    page_tables: PageTableFormat::GMC_V10,
    wave_interrupts: WaveInterruptFormat::Gfx10,
    compute_vmids: 8..16,
    // `struct v10_compute_mqd` and `struct v10_sdma_mqd` of `v10_structs.h`.
    compute_mqd: ComputeMqd {
        cp_hqd_pq_base_lo: 136,
        cp_hqd_pq_rptr: 138,
        cp_hqd_pq_rptr_report_addr_lo: 139,
        cp_hqd_pq_doorbell_control: 143,
        cp_hqd_pq_control: 145,
        cp_hqd_aql_control: 181,
    },
    sdma_mqd: SdmaMqd {
        sdmax_rlcx_rb_cntl: 0,
        sdmax_rlcx_rb_base_lo: 1,
        sdmax_rlcx_rb_rptr: 3,
        sdmax_rlcx_rb_rptr_addr_hi: 8,
        sdmax_rlcx_rb_rptr_addr_lo: 9,
    },
    // The versions of the MEC and of SDMA are the simulator's. Each first field is
    // `ucode_feature_version`, but for the SMC's `ucode_start_addr`. The MEC's goes on with
    // `jt_offset` and `jt_size`.
    firmware: &[
        Firmware {
            name: "pfp",
            header_version: 1,
            ucode_version: 97,
            fields: &[44],
        },
        Firmware {
            name: "me",
            header_version: 1,
            ucode_version: 64,
            fields: &[44],
        },
        Firmware {
            name: "ce",
            header_version: 1,
            ucode_version: 37,
            fields: &[44],
        },
        Firmware {
            name: "mec",
            header_version: 1,
            ucode_version: 116,
            fields: &[44, 0, 1],
        },
        Firmware {
            name: "mec2",
            header_version: 1,
            ucode_version: 116,
            fields: &[44, 0, 1],
        },
        Firmware {
            name: "rlc",
            header_version: 2,
            ucode_version: 96,
            fields: &[1],
        },
        Firmware {
            name: "sdma",
            header_version: 1,
            ucode_version: 83,
            fields: &[52],
        },
        Firmware {
            name: "smc",
            header_version: 1,
            ucode_version: 1,
            fields: &[0],
        },
        // The fields are a `struct psp_fw_legacy_bin_desc`. It splits the code between a driver
        // and the OS.
        Firmware {
            name: "sos",
            header_version: 1,
            ucode_version: 1,
            fields: &[1, 8, 8],
        },
        // The field is `ta_fw_bin_count`.
        Firmware {
            name: "ta",
            header_version: 2,
            ucode_version: 1,
            fields: &[0],
        },
    ],
};

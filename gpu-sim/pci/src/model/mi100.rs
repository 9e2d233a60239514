//! The Instinct MI100 (Arcturus). The driver knows its IP blocks, so it needs no discovery table.
//!
//! The bases are from `arct_ip_offset.h`. The offsets are from `gc_9_0_offset.h`,
//! `nbio_7_4_offset.h`, `mmhub_9_4_1_offset.h`, `osssys_4_2_0_offset.h`, `mp_11_0_offset.h` and
//! `sdma0_4_2_2_offset.h`.

use super::types::{
    ALL_SET, ClockRegisters, ComputeMqd, Firmware, FixedRegisters, INVALIDATION_ENGINES, Model,
    PageTableFormat, RegisterMap, SdmaEngine, SdmaMqd, SmuMessages, VramModule,
    WaveInterruptFormat,
};

const NBIO_SEG1: u32 = 0x14;
const NBIO_SEG2: u32 = 0xd20;
const ATHUB: u32 = 0xc20;
const OSSSYS: u32 = 0x10a0;
const GC_SEG0: u32 = 0x2000;
const GC_SEG1: u32 = 0xa000;
const MP0: u32 = 0x1_6000;
const MP1: u32 = 0x1_6000;
const MMHUB_0: u32 = 0x1_a000;
const MMHUB_1: u32 = MMHUB_0 + 0x3000;

const fn sdma(base: u32, interrupt_client: u8, hub: u32) -> SdmaEngine {
    SdmaEngine {
        base,
        interrupt_client,
        vm_context0_page_table_base_addr_lo32: hub + 0xa6b,
    }
}

/// The card.
pub static MI100: Model = Model {
    name: "mi100",
    preset: "2xmi100",
    subsystem_id: 0x0c34,
    framebuffer_base: 0x80_0000_0000,
    // HBM2, in channels of 128 bits.
    vram_module: VramModule {
        memory_type: 0x60,
        channel_width: 7,
    },
    ip_blocks: None,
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
        cp_mec_cntl: GC_SEG0 + 0x8d,
        cp_mqd_base_addr_lo: GC_SEG0 + 0x1245,
        cp_hqd_active: GC_SEG0 + 0x1247,
        grbm_gfx_index: GC_SEG1 + 0x2200,
        cc_gc_shader_array_config: GC_SEG0 + 0x26f,
        clock: ClockRegisters::Latched {
            rlc_gpu_clock_count_lsb: GC_SEG1 + 0x4c24,
            rlc_capture_gpu_clock_count: GC_SEG1 + 0x4c26,
        },
        vm_invalidate_eng0_req: GC_SEG0 + 0x8a3,
        vm_context0_page_table_base_addr_lo32: GC_SEG0 + 0x8eb,
        vm_context0_page_table_start_addr_lo32: GC_SEG0 + 0x90b,
        vm_context0_page_table_end_addr_lo32: GC_SEG0 + 0x92b,
        mc_vm_agp_top: GC_SEG0 + 0x982,
        mc_vm_agp_bot: GC_SEG0 + 0x983,
        mc_vm_xgmi_lfb_cntl: GC_SEG0 + 0x977,
        mc_vm_xgmi_lfb_size: GC_SEG0 + 0x978,
        mc_vm_fb_location_base: MMHUB_0 + 0xb00,
        mc_vm_fb_location_top: MMHUB_0 + 0xb01,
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
        // VM_INVALIDATE_ENG*_ACK of the three hubs, and VM_INVALIDATE_ENG*_SEM of the memory hubs.
        FixedRegisters::run(GC_SEG0 + 0x8b5, INVALIDATION_ENGINES, ALL_SET),
        FixedRegisters::run(MMHUB_0 + 0xa35, INVALIDATION_ENGINES, ALL_SET),
        FixedRegisters::run(MMHUB_1 + 0xa35, INVALIDATION_ENGINES, ALL_SET),
        FixedRegisters::run(MMHUB_0 + 0xa11, INVALIDATION_ENGINES, ALL_SET),
        FixedRegisters::run(MMHUB_1 + 0xa11, INVALIDATION_ENGINES, ALL_SET),
        // GPU_HDP_FLUSH_DONE.
        FixedRegisters::one(NBIO_SEG2 + 0x107, ALL_SET),
        // ATC_VMID_PASID_MAPPING_UPDATE_STATUS.
        FixedRegisters::one(ATHUB + 0xb, ALL_SET),
        // RLC_SAFE_MODE, whose command has been taken.
        FixedRegisters::one(GC_SEG1 + 0x4c05, 0),
        // CP_HQD_ACTIVE, so that no hardware queue ever has to be drained.
        FixedRegisters::one(GC_SEG0 + 0x1247, 0),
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
    sdma_engines: &[
        sdma(0x1260, 0x08, MMHUB_0),
        sdma(0x1860, 0x09, MMHUB_0),
        sdma(0x1_e000, 0x01, MMHUB_0),
        sdma(0x1_e400, 0x04, MMHUB_0),
        sdma(0x1_e800, 0x05, MMHUB_0),
        sdma(0x1_ec00, 0x11, MMHUB_1),
        sdma(0x1_f000, 0x13, MMHUB_1),
        sdma(0x1_f400, 0x18, MMHUB_1),
    ],
    // From `arcturus_ppsmc.h`. The driver asks for a serial number only if the version is recent.
    smu: SmuMessages {
        get_smu_version: 0x2,
        read_serial_num: Some([0x40, 0x41]),
        version: 0x36_4600,
    },
    page_tables: PageTableFormat::GMC_V9,
    wave_interrupts: WaveInterruptFormat::Gfx9,
    compute_vmids: 3..16,
    // `struct v9_mqd` and `struct v9_sdma_mqd` of `v9_structs.h`.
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
    // The versions are those of Debian 12's firmware. Each first field is `ucode_feature_version`,
    // but for the SMC's `ucode_start_addr`. The MEC's goes on with `jt_offset` and `jt_size`.
    firmware: &[
        Firmware {
            name: "mec",
            header_version: 1,
            ucode_version: 64,
            fields: &[48, 0, 1],
        },
        Firmware {
            name: "rlc",
            header_version: 2,
            ucode_version: 24,
            fields: &[1],
        },
        Firmware {
            name: "sdma",
            header_version: 1,
            ucode_version: 18,
            fields: &[44],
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
        Firmware {
            name: "asd",
            header_version: 1,
            ucode_version: 1,
            fields: &[],
        },
        // Here it gives all the code to the xGMI application.
        Firmware {
            name: "ta",
            header_version: 1,
            ucode_version: 1,
            fields: &[1, 0, 16],
        },
    ],
};

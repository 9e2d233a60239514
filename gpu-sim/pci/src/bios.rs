//! A video BIOS with the tables that the driver insists on. The layouts are those of
//! `atomfirmware.h`.
//!
//! The driver finds it at the start of VRAM, as it does on a card that the system's BIOS has
//! posted.

use bytemuck::Pod;
use gpu_sim_machine::Chip;

use crate::model::{Model, VramModule};

const SIZE: usize = 0x2000;

/// Where this image has its tables.
const ROM_HEADER: usize = 0x200;
const COMMAND_TABLES: usize = 0x300;
const DATA_TABLES: usize = 0x400;
const FIRMWARE_INFO: usize = 0x500;
const SMU_INFO: usize = 0x600;
const VRAM_INFO: usize = 0x700;
const ASIC_INIT: usize = 0x800;
const POWER_TABLES: usize = 0x1000;

/// `struct atom_common_table_header`, which starts every table.
const TABLE_HEADER_SIZE: usize = 4;

struct Image(Vec<u8>);

impl Image {
    fn put<T: Pod>(&mut self, offset: usize, value: T) {
        self.put_bytes(offset, bytemuck::bytes_of(&value));
    }

    fn put_bytes(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Starts a table at `offset`, and makes it entry `index` of the master list at `list`.
    fn table(&mut self, list: usize, index: usize, offset: usize, size: u16, revision: [u8; 2]) {
        self.put(list + TABLE_HEADER_SIZE + 2 * index, offset as u16);
        self.put(offset, size);
        self.put(offset + 2, revision);
    }

    /// The signatures of `atom.h`, and `struct atom_rom_header_v2_2`.
    fn header(&mut self) {
        const ATOM_BIOS_MAGIC: u16 = 0xaa55;
        const ATOM_ATI_MAGIC_PTR: usize = 0x30;
        const ATOM_ROM_TABLE_PTR: usize = 0x48;
        const OFFSET_TO_VBIOS_PART_NUMBER: usize = 0x80;
        const ATOM_ROM_MAGIC_PTR: usize = 4;
        const ATOM_ROM_CMD_PTR: usize = 0x1e;
        const ATOM_ROM_DATA_PTR: usize = 0x20;
        self.put(0, ATOM_BIOS_MAGIC);
        self.put_bytes(ATOM_ATI_MAGIC_PTR, b" 761295520");
        self.put_bytes(OFFSET_TO_VBIOS_PART_NUMBER, b"113-COXA-SIM");
        self.put(ATOM_ROM_TABLE_PTR, ROM_HEADER as u16);
        self.put_bytes(ROM_HEADER + ATOM_ROM_MAGIC_PTR, b"ATOM");
        self.put(ROM_HEADER + ATOM_ROM_CMD_PTR, COMMAND_TABLES as u16);
        self.put(ROM_HEADER + ATOM_ROM_DATA_PTR, DATA_TABLES as u16);
    }

    /// `struct atom_firmware_info_v3_1`.
    fn firmware_info(&mut self, model: &Model, chip: &Chip) {
        const INDEX: usize = 4;
        const BOOTUP_SCLK_IN10KHZ: usize = 8;
        const BOOTUP_MCLK_IN10KHZ: usize = 12;
        const BIOS_SCRATCH_REG_STARTADDR: usize = 24;
        self.table(DATA_TABLES, INDEX, FIRMWARE_INFO, 0x48, [3, 1]);
        self.put(FIRMWARE_INFO + BOOTUP_SCLK_IN10KHZ, chip.engine_mhz * 100);
        self.put(FIRMWARE_INFO + BOOTUP_MCLK_IN10KHZ, chip.memory_mhz * 100);
        self.put(
            FIRMWARE_INFO + BIOS_SCRATCH_REG_STARTADDR,
            model.registers.bios_scratch_0,
        );
    }

    /// `struct atom_smu_info_v3_1`, which gives the rate of the counter behind timestamps.
    fn smu_info(&mut self, chip: &Chip) {
        const INDEX: usize = 8;
        const CORE_REFCLK_10KHZ: usize = 16;
        self.table(DATA_TABLES, INDEX, SMU_INFO, 0x40, [3, 1]);
        self.put(SMU_INFO + CORE_REFCLK_10KHZ, chip.counter_khz / 10);
    }

    /// `struct atom_vram_info_header_v2_4`, with one `struct atom_vram_module_v10`.
    fn vram_info(&mut self, module: &VramModule, chip: &Chip) {
        const INDEX: usize = 28;
        const MODULE: usize = VRAM_INFO + 24;
        const MEMORY_TYPE: usize = 23;
        const CHANNEL_NUM: usize = 24;
        const CHANNEL_WIDTH: usize = 25;
        self.table(DATA_TABLES, INDEX, VRAM_INFO, 0x80, [2, 4]);
        self.put(MODULE + MEMORY_TYPE, module.memory_type);
        self.put(
            MODULE + CHANNEL_NUM,
            (chip.memory_width >> module.channel_width) as u8,
        );
        self.put(MODULE + CHANNEL_WIDTH, module.channel_width);
    }

    /// One table of zeros serves as `smc_dpm_info` and as `powerplayinfo`.
    fn power_tables(&mut self) {
        const SMC_DPM_INFO: usize = 2;
        const POWERPLAYINFO: usize = 15;
        const THERMAL_CONTROLLER_TYPE: usize = 21;
        for index in [SMC_DPM_INFO, POWERPLAYINFO] {
            self.table(DATA_TABLES, index, POWER_TABLES, 0x1000, [4, 6]);
        }
        // With no thermal controller, the driver warns at each reset of an interrupt that it never
        // enabled.
        self.put(POWER_TABLES + THERMAL_CONTROLLER_TYPE, 1u8);
    }

    /// The program that posts the card after a reset, which ends at once.
    fn asic_init(&mut self) {
        const INDEX: usize = 0;
        const ATOM_CT_CODE_PTR: usize = 6;
        const ATOM_OP_EOT: u8 = 91;
        self.table(
            COMMAND_TABLES,
            INDEX,
            ASIC_INIT,
            ATOM_CT_CODE_PTR as u16 + 1,
            [1, 1],
        );
        self.put(ASIC_INIT + ATOM_CT_CODE_PTR, ATOM_OP_EOT);
    }
}

/// The image.
pub fn generate(model: &Model, chip: &Chip) -> Vec<u8> {
    let mut image = Image(vec![0; SIZE]);
    image.header();
    image.firmware_info(model, chip);
    image.smu_info(chip);
    image.vram_info(&model.vram_module, chip);
    image.power_tables();
    image.asic_init();
    image.0
}

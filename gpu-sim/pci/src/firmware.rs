//! Firmware files with headers and no code. The layouts are those of `amdgpu_ucode.h`.

use std::path::Path;

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use gpu_sim_machine::Chip;

use crate::model::{Firmware, Model};

const PAYLOAD_OFFSET: usize = 256;
/// The driver refuses a file with no code at all.
const EMPTY_CODE: [u32; 4] = [0; 4];
/// The file that gives the chip's geometry. Its field is the payload's version, 1.0.
const GPU_INFO: Firmware = Firmware {
    name: "gpu_info",
    header_version: 1,
    ucode_version: 1,
    fields: &[1],
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CommonFirmwareHeader {
    size_bytes: u32,
    header_size_bytes: u32,
    header_version_major: u16,
    header_version_minor: u16,
    ip_version_major: u16,
    ip_version_minor: u16,
    ucode_version: u32,
    ucode_size_bytes: u32,
    ucode_array_offset_bytes: u32,
    crc32: u32,
}

/// Writes every file that the driver asks of this model.
pub fn write_all(model: &Model, chip: &Chip, directory: &Path) -> Result<()> {
    if model.ip_blocks.is_none() {
        write(chip, &GPU_INFO, &gpu_info(chip), directory)?;
    }
    model
        .firmware
        .iter()
        .try_for_each(|firmware| write(chip, firmware, &EMPTY_CODE, directory))
}

/// `struct gpu_info_firmware_v1_0`.
fn gpu_info(chip: &Chip) -> [u32; 15] {
    [
        chip.engines,           // gc_num_se
        chip.units_per_array,   // gc_num_cu_per_sh
        chip.arrays_per_engine, // gc_num_sh_per_se
        8,                      // gc_num_rb_per_se
        16,                     // gc_num_tccs
        256,                    // gc_num_gprs
        32,                     // gc_num_max_gs_thds
        32,                     // gc_gs_table_depth
        1792,                   // gc_gsprim_buff_depth
        2048,                   // gc_parameter_cache_depth
        1,                      // gc_double_offchip_lds_buffer
        chip.wave_size,         // gc_wave_size
        chip.waves_per_simd,    // gc_max_waves_per_simd
        32,                     // gc_max_scratch_slots_per_cu
        64,                     // gc_lds_size
    ]
}

fn write(chip: &Chip, firmware: &Firmware, payload: &[u32], directory: &Path) -> Result<()> {
    let [major, minor, _] = chip.blocks[0];
    let header = CommonFirmwareHeader {
        size_bytes: (PAYLOAD_OFFSET + size_of_val(payload)) as u32,
        header_size_bytes: (size_of::<CommonFirmwareHeader>() + size_of_val(firmware.fields))
            as u32,
        header_version_major: firmware.header_version,
        header_version_minor: 0,
        ip_version_major: major as u16,
        ip_version_minor: minor as u16,
        ucode_version: firmware.ucode_version,
        ucode_size_bytes: size_of_val(payload) as u32,
        ucode_array_offset_bytes: PAYLOAD_OFFSET as u32,
        crc32: 0,
    };
    let mut bytes = bytemuck::bytes_of(&header).to_vec();
    bytes.extend(bytemuck::cast_slice::<u32, u8>(firmware.fields));
    bytes.resize(PAYLOAD_OFFSET, 0);
    bytes.extend(bytemuck::cast_slice::<u32, u8>(payload));
    let path = directory.join(format!("{}_{}.bin", chip.asic, firmware.name));
    std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

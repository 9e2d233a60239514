//! The discovery table, from which the driver learns a chip's IP blocks and where their registers
//! are.
//!
//! The layouts are those of `discovery.h`, and `amdgpu_discovery.c` reads them.

use gpu_sim_machine::Chip;

use crate::model::IpBlock;

/// How far before the end of VRAM the table lies.
pub const DISCOVERY_TMR_OFFSET: u64 = 64 << 10;

const BINARY_SIGNATURE: u32 = 0x2821_1407;
const DISCOVERY_TABLE_SIGNATURE: u32 = 0x5344_5049;
const GC_TABLE_ID: u32 = 0x4347;
const HARVEST_TABLE_SIGNATURE: u32 = 0x5652_4148;

/// The sizes of `struct binary_header`, `struct ip_discovery_header` and `struct harvest_table`.
const BINARY_HEADER_SIZE: usize = 60;
const IP_DISCOVERY_HEADER_SIZE: usize = 80;
const HARVEST_TABLE_SIZE: usize = 136;

/// Packed fields, one after another.
#[derive(Default)]
struct Fields(Vec<u8>);

impl Fields {
    fn bytes(&mut self, values: &[u8]) {
        self.0.extend(values);
    }

    fn halfwords(&mut self, values: &[u16]) {
        self.bytes(bytemuck::cast_slice(values));
    }

    fn words(&mut self, values: &[u32]) {
        self.bytes(bytemuck::cast_slice(values));
    }

    fn pad_to(&mut self, size: usize) {
        self.0.resize(size, 0);
    }
}

/// The whole table, for a chip with these blocks.
pub fn generate(blocks: &[IpBlock], chip: &Chip) -> Vec<u8> {
    // They are in the order of `enum table`, and the driver does without the later ones.
    let tables = [ip_discovery(blocks), gc_info(chip), harvest_table(blocks)];
    let size = BINARY_HEADER_SIZE + tables.iter().map(Vec::len).sum::<usize>();

    // The header's checksum covers all that follows it, starting with `binary_size` and
    // `table_list`.
    const UNSUMMED_BYTES: usize = 10;
    let mut summed = Fields::default();
    summed.halfwords(&[size as u16]);
    let mut offset = BINARY_HEADER_SIZE;
    for table in &tables {
        summed.halfwords(&[offset as u16, checksum(table), table.len() as u16, 0]);
        offset += table.len();
    }
    summed.pad_to(BINARY_HEADER_SIZE - UNSUMMED_BYTES);
    summed.bytes(&tables.concat());

    let mut binary = Fields::default();
    binary.words(&[BINARY_SIGNATURE]);
    binary.halfwords(&[1, 0, checksum(&summed.0)]); // version_major, version_minor, binary_checksum
    binary.bytes(&summed.0);
    binary.0
}

fn checksum(bytes: &[u8]) -> u16 {
    bytes
        .iter()
        .fold(0, |sum, &byte| sum.wrapping_add(byte.into()))
}

/// `struct ip_discovery_header`, and one die: its `struct die_header`, and a `struct ip` for each
/// block.
fn ip_discovery(blocks: &[IpBlock]) -> Vec<u8> {
    let mut die = Fields::default();
    die.halfwords(&[0, blocks.len() as u16]); // die_id, num_ips
    for block in blocks {
        die.halfwords(&[block.id as u16]);
        die.bytes(&[0, block.bases.len() as u8]); // number_instance, num_base_address
        die.bytes(&block.version);
        die.bytes(&[block.is_harvested.into()]);
        die.words(block.bases);
    }

    // The die's offset counts from the start of the whole table, in which this part comes first.
    let die_offset = BINARY_HEADER_SIZE + IP_DISCOVERY_HEADER_SIZE;
    let mut table = Fields::default();
    table.words(&[DISCOVERY_TABLE_SIGNATURE]);
    table.halfwords(&[1, (IP_DISCOVERY_HEADER_SIZE + die.0.len()) as u16]); // version, size
    table.words(&[0]); // id
    table.halfwords(&[1, 0, die_offset as u16]); // num_dies, die_id, die_offset
    table.pad_to(IP_DISCOVERY_HEADER_SIZE);
    table.bytes(&die.0);
    table.0
}

/// `struct gc_info_v1_0`.
fn gc_info(chip: &Chip) -> Vec<u8> {
    const GPU_INFO_HEADER_SIZE: usize = 12;
    let workgroup_processors = chip.units_per_array / 2;
    let figures = [
        chip.engines,                     // gc_num_se
        workgroup_processors.div_ceil(2), // gc_num_wgp0_per_sa
        workgroup_processors / 2,         // gc_num_wgp1_per_sa
        4,                                // gc_num_rb_per_se
        16,                               // gc_num_gl2c
        1024,                             // gc_num_gprs
        32,                               // gc_num_max_gs_thds
        32,                               // gc_gs_table_depth
        1792,                             // gc_gsprim_buff_depth
        1024,                             // gc_parameter_cache_depth
        1,                                // gc_double_offchip_lds_buffer
        chip.wave_size,                   // gc_wave_size
        chip.waves_per_simd,              // gc_max_waves_per_simd
        32,                               // gc_max_scratch_slots_per_cu
        64,                               // gc_lds_size
        chip.arrays_per_engine,           // gc_num_sc_per_se
        chip.arrays_per_engine,           // gc_num_sa_per_se
        2,                                // gc_num_packer_per_sc
        4,                                // gc_num_gl2a
    ];
    let mut table = Fields::default();
    table.words(&[GC_TABLE_ID]);
    table.halfwords(&[1, 0]); // version_major, version_minor
    table.words(&[(GPU_INFO_HEADER_SIZE + size_of_val(&figures)) as u32]);
    table.words(&figures);
    table.0
}

/// `struct harvest_table`, which lists the blocks that are fused off.
fn harvest_table(blocks: &[IpBlock]) -> Vec<u8> {
    let mut table = Fields::default();
    table.words(&[HARVEST_TABLE_SIGNATURE, 0]); // signature, version
    for block in blocks.iter().filter(|block| block.is_harvested) {
        table.halfwords(&[block.id as u16, 0]); // hw_id, number_instance
    }
    table.pad_to(HARVEST_TABLE_SIZE);
    table.0
}

//! The figures of each GPU model, from the kernel's driver and from the cards' data sheets.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Chip, Kernel, ScratchFacts};

pub const CHIPS: [&Chip; 8] = [
    &GFX906, &GFX908, &GFX90A, &GFX942, &GFX1030, &GFX1100, &GFX1151, &GFX1201,
];

/// Arcturus: Instinct MI100.
const GFX908: Chip = Chip {
    target: "gfx908",
    asic: "arcturus",
    target_version: 90008,
    blocks: [[9, 4, 1], [4, 2, 2], [7, 4, 1]],
    first_kernel: Kernel::Linux6_1,
    device_id: 0x738c,
    revision: 1,
    pci_class: 0x03_8000,
    family: 141,
    external_revision: 0x34,
    xccs: 1,
    engines: 8,
    arrays_per_engine: 1,
    units_per_array: 16,
    simds_per_unit: 4,
    waves_per_simd: 10,
    wave_size: 64,
    register_file: 0x8_0000,
    caches_kib: [16, 8192, 0],
    cache_line: 64,
    engine_mhz: 1502,
    memory_mhz: 1200,
    memory_width: 4096,
    memory_type: 6,
    counter_khz: 25_000,
    sdma_engines: 2,
    xgmi_engines: 6,
    sdma_queues: 8,
    sdma_count_bits: 22,
    compute_queues: 24,
    process_queues: 127,
    firmware: 65,
    sdma_firmware: 18,
    sram_ecc: true,
    barrier_value: false,
    gws: 64,
    needs_eop_buffer: true,
    needs_hdp_flush: true,
    scoped_coherence: false,
    probes_own_vram: false,
    caches_host_memory: true,
    loses_float_atomics: true,
    may_start_privileged: false,
    has_graphics: false,
    is_apu: false,
    sdma_polls_early: true,
    sdma0_only_uploads: false,
    copies_scratch_fields: false,
    scratch: ScratchFacts {
        unit: 1024,
        size_bits: 13,
        waves_per_engine: false,
        swizzle: 2,
    },
};

/// Aldebaran: Instinct MI250X.
const GFX90A: Chip = Chip {
    target: "gfx90a",
    asic: "aldebaran",
    target_version: 90010,
    blocks: [[9, 4, 2], [4, 4, 0], [7, 4, 4]],
    device_id: 0x7408,
    revision: 0,
    external_revision: 0x3d,
    units_per_array: 14,
    waves_per_simd: 8,
    cache_line: 128,
    engine_mhz: 1700,
    memory_mhz: 1600,
    xgmi_engines: 3,
    sdma_count_bits: 30,
    firmware: 78,
    sdma_firmware: 8,
    barrier_value: true,
    probes_own_vram: true,
    sdma_polls_early: false,
    sdma0_only_uploads: true,
    ..GFX908
};

/// Navi 21: Radeon RX 6800 XT.
const GFX1030: Chip = Chip {
    target: "gfx1030",
    asic: "sienna_cichlid",
    target_version: 100_300,
    blocks: [[10, 3, 0], [5, 2, 0], [3, 3, 0]],
    device_id: 0x73bf,
    revision: 0xc1,
    pci_class: 0x03_0000,
    family: 143,
    external_revision: 0x29,
    engines: 4,
    arrays_per_engine: 2,
    units_per_array: 10,
    simds_per_unit: 2,
    waves_per_simd: 16,
    wave_size: 32,
    register_file: 0x4_0000,
    caches_kib: [16, 4096, 131_072],
    cache_line: 128,
    engine_mhz: 2575,
    memory_mhz: 1000,
    memory_width: 256,
    memory_type: 9,
    counter_khz: 100_000,
    sdma_engines: 4,
    xgmi_engines: 0,
    sdma_count_bits: 30,
    compute_queues: 8,
    firmware: 116,
    sdma_firmware: 83,
    sram_ecc: false,
    sdma_polls_early: false,
    has_graphics: true,
    loses_float_atomics: false,
    ..GFX908
};

/// Vega 20: Radeon VII.
const GFX906: Chip = Chip {
    target: "gfx906",
    asic: "vega20",
    target_version: 90006,
    blocks: [[9, 4, 0], [4, 2, 0], [7, 4, 0]],
    device_id: 0x66af,
    revision: 0xc1,
    pci_class: 0x03_0000,
    external_revision: 0x29,
    engines: 4,
    register_file: 0x4_0000,
    caches_kib: [16, 4096, 0],
    engine_mhz: 1801,
    memory_mhz: 1000,
    xgmi_engines: 0,
    firmware: 472,
    sdma_firmware: 145,
    has_graphics: true,
    ..GFX908
};

/// Aqua Vanjaram: Instinct MI300X.
const GFX942: Chip = Chip {
    target: "gfx942",
    asic: "ip discovery",
    target_version: 90402,
    blocks: [[9, 4, 3], [4, 4, 2], [7, 9, 0]],
    first_kernel: Kernel::Linux6_12,
    device_id: 0x74a1,
    pci_class: 0x12_0000,
    external_revision: 0x47,
    xccs: 8,
    engines: 4,
    units_per_array: 10,
    caches_kib: [32, 4096, 262_144],
    engine_mhz: 2100,
    memory_mhz: 1300,
    memory_width: 8192,
    counter_khz: 100_000,
    xgmi_engines: 14,
    sdma_count_bits: 22,
    process_queues: 255,
    firmware: 150,
    sdma_firmware: 19,
    needs_eop_buffer: false,
    needs_hdp_flush: false,
    scoped_coherence: true,
    caches_host_memory: false,
    loses_float_atomics: false,
    sdma0_only_uploads: false,
    copies_scratch_fields: true,
    ..GFX90A
};

/// Navi 31: Radeon RX 7900 XTX.
const GFX1100: Chip = Chip {
    target: "gfx1100",
    asic: "ip discovery",
    target_version: 110_000,
    blocks: [[11, 0, 0], [6, 0, 0], [4, 3, 0]],
    device_id: 0x744c,
    revision: 0xc8,
    family: 145,
    external_revision: 2,
    engines: 6,
    units_per_array: 8,
    register_file: 0x6_0000,
    caches_kib: [32, 6144, 98_304],
    engine_mhz: 2482,
    memory_mhz: 1249,
    memory_width: 384,
    sdma_engines: 2,
    sdma_queues: 6,
    firmware: 2280,
    sdma_firmware: 21,
    may_start_privileged: true,
    scratch: ScratchFacts {
        unit: 256,
        size_bits: 15,
        waves_per_engine: true,
        swizzle: 1,
    },
    ..GFX1030
};

/// Strix Halo: Radeon 8060S.
const GFX1151: Chip = Chip {
    target: "gfx1151",
    target_version: 110_501,
    blocks: [[11, 5, 1], [6, 1, 1], [7, 11, 1]],
    first_kernel: Kernel::Linux6_12,
    device_id: 0x1586,
    revision: 0xc1,
    pci_class: 0x03_8000,
    family: 150,
    external_revision: 0xc1,
    engines: 2,
    units_per_array: 10,
    caches_kib: [32, 2048, 32_768],
    engine_mhz: 2900,
    memory_mhz: 1000,
    memory_width: 256,
    memory_type: 12,
    sdma_engines: 1,
    firmware: 29,
    sdma_firmware: 14,
    may_start_privileged: false,
    is_apu: true,
    ..GFX1100
};

/// Navi 48: Radeon RX 9070 XT.
const GFX1201: Chip = Chip {
    target: "gfx1201",
    target_version: 120_001,
    blocks: [[12, 0, 1], [7, 0, 1], [6, 3, 1]],
    first_kernel: Kernel::Linux6_12,
    device_id: 0x7550,
    revision: 0xc0,
    family: 152,
    external_revision: 0x51,
    engines: 4,
    caches_kib: [32, 8192, 65_536],
    cache_line: 256,
    engine_mhz: 2460,
    memory_mhz: 1258,
    memory_width: 256,
    compute_queues: 4,
    firmware: 2550,
    sdma_firmware: 838,
    gws: 0,
    scoped_coherence: true,
    may_start_privileged: false,
    scratch: ScratchFacts {
        size_bits: 18,
        ..GFX1100.scratch
    },
    ..GFX1100
};

impl FromStr for &'static Chip {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = CHIPS
            .into_iter()
            .find(|chip| chip.target.eq_ignore_ascii_case(text.trim()));
        let names = || CHIPS.map(|chip| chip.target).join(", ");
        found.ok_or_else(|| format!("unknown chip `{text}`: use one of {}", names()))
    }
}

/// A chip passes between processes as its name.
impl Serialize for Chip {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.target.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for &'static Chip {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

//! The GPU models.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A GPU model, under LLVM's name for its instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Chip {
    /// Arcturus: Instinct MI100.
    Gfx908,
    /// Aldebaran: Instinct MI250X.
    Gfx90a,
    /// Navi 21: Radeon RX 6800 XT.
    Gfx1030,
}

/// What the driver reports of a model, and what its engines can do.
#[derive(Debug)]
pub struct ChipFacts {
    /// LLVM's name.
    pub target: &'static str,
    /// The driver's name.
    pub asic: &'static str,
    /// `gfx_target_version` in the topology.
    pub target_version: u32,
    /// The PCI device id.
    pub device_id: u32,
    /// The PCI revision, which tells libdrm the product's name.
    pub revision: u32,
    /// The PCI class code.
    pub pci_class: u32,
    /// `AMDGPU_FAMILY_*`.
    pub family: u32,
    /// The revision by which Mesa tells a family's chips apart.
    pub external_revision: u32,
    /// Shader engines.
    pub engines: u32,
    /// Shader arrays in each engine.
    pub arrays_per_engine: u32,
    /// Compute units that an array has room for.
    pub units_per_array: u32,
    /// SIMDs in a compute unit.
    pub simds_per_unit: u32,
    /// Waves that a SIMD holds.
    pub waves_per_simd: u32,
    /// The native wave size.
    pub wave_size: u32,
    /// The vector register file of a compute unit, in bytes.
    pub register_file: u32,
    /// The L1, L2 and L3 caches in KiB, or 0.
    pub caches_kib: [u32; 3],
    /// The cache line in bytes.
    pub cache_line: u32,
    /// The top shader clock.
    pub engine_mhz: u32,
    /// The top memory clock.
    pub memory_mhz: u32,
    /// The memory bus in bits.
    pub memory_width: u32,
    /// `AMDGPU_VRAM_TYPE_*`.
    pub memory_type: u32,
    /// The rate of the counter behind timestamps.
    pub counter_khz: u32,
    /// SDMA engines for PCIe.
    pub sdma_engines: u32,
    /// SDMA engines for xGMI. A chip with none cannot join a hive.
    pub xgmi_engines: u32,
    /// The width of an SDMA copy's count.
    pub sdma_count_bits: u32,
    /// Hardware slots for compute queues.
    pub compute_queues: u32,
    /// The command processor's firmware.
    pub firmware: u32,
    /// The SDMA engines' firmware.
    pub sdma_firmware: u32,
    /// Whether on-chip memories have ECC.
    pub sram_ecc: bool,
    /// Whether the firmware knows the barrier-value packet.
    pub barrier_value: bool,
}

const GFX908: ChipFacts = ChipFacts {
    target: "gfx908",
    asic: "arcturus",
    target_version: 90008,
    device_id: 0x738c,
    revision: 1,
    pci_class: 0x03_8000,
    family: 141,
    external_revision: 0x34,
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
    sdma_count_bits: 22,
    compute_queues: 24,
    firmware: 65,
    sdma_firmware: 18,
    sram_ecc: true,
    barrier_value: false,
};

const GFX90A: ChipFacts = ChipFacts {
    target: "gfx90a",
    asic: "aldebaran",
    target_version: 90010,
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
    ..GFX908
};

const GFX1030: ChipFacts = ChipFacts {
    target: "gfx1030",
    asic: "sienna_cichlid",
    target_version: 100_300,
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
    barrier_value: false,
};

impl Chip {
    /// Every model.
    pub const ALL: [Self; 3] = [Self::Gfx908, Self::Gfx90a, Self::Gfx1030];

    /// The figures of this model.
    pub fn facts(self) -> &'static ChipFacts {
        match self {
            Self::Gfx908 => &GFX908,
            Self::Gfx90a => &GFX90A,
            Self::Gfx1030 => &GFX1030,
        }
    }

    /// Whether it belongs to the gfx9 generation.
    pub fn is_gfx9(self) -> bool {
        self.facts().target_version / 10_000 == 9
    }
}

impl ChipFacts {
    /// The shader arrays of the whole chip.
    pub fn arrays(&self) -> u32 {
        self.engines * self.arrays_per_engine
    }
}

impl FromStr for Chip {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|chip| chip.facts().target.eq_ignore_ascii_case(text.trim())).ok_or_else(
            || {
                format!(
                    "unknown chip `{text}`: use one of {}",
                    Self::ALL.map(|chip| chip.facts().target).join(", ")
                )
            },
        )
    }
}

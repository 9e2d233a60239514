//! What the simulator knows of a GPU model. `chips` has the figures.

use crate::Kernel;

/// A GPU model: what the driver reports of it, and what its engines can do.
#[derive(Debug, PartialEq, Eq)]
pub struct Chip {
    /// LLVM's name for its instruction set.
    pub target: &'static str,
    /// The driver's name.
    pub asic: &'static str,
    /// `gfx_target_version` in the topology.
    pub target_version: u32,
    /// The versions of its graphics core, its SDMA engines and its bus interface.
    pub blocks: [[u32; 3]; 3],
    /// The oldest of the simulated releases that drives it.
    pub first_kernel: Kernel,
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
    /// Compute dies.
    pub xccs: u32,
    /// Shader engines in each of them.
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
    /// The queues of one SDMA engine that the driver hands out, to all processes together.
    pub sdma_queues: u32,
    /// The width of an SDMA copy's count.
    pub sdma_count_bits: u32,
    /// Hardware slots for compute queues.
    pub compute_queues: u32,
    /// The queues that one process may have.
    pub process_queues: usize,
    /// The command processor's firmware.
    pub firmware: u32,
    /// The SDMA engines' firmware.
    pub sdma_firmware: u32,
    /// Whether on-chip memories have ECC.
    pub sram_ecc: bool,
    /// Whether the firmware knows the barrier-value packet.
    pub barrier_value: bool,
    /// The global wave sync resources that the driver offers.
    pub gws: u32,
    /// Whether an AQL queue needs a buffer for end-of-pipe events.
    pub needs_eop_buffer: bool,
    /// Whether the CPU's writes to VRAM wait for an HDP flush. Where they do not, a read-back is
    /// enough.
    pub needs_hdp_flush: bool,
    /// Whether it leaves coherence to the scope of each access, and so caches memory that is
    /// marked coherent.
    pub scoped_coherence: bool,
    /// Whether others' accesses to its VRAM probe its cache.
    pub probes_own_vram: bool,
    /// Whether it can cache host memory.
    pub caches_host_memory: bool,
    /// Whether its atomics on floats do nothing in coherent host memory. ROCm's "Hardware atomics
    /// operation support" says so of MI100 and MI200.
    pub loses_float_atomics: bool,
    /// Whether some of its firmware starts every wave privileged.
    pub may_start_privileged: bool,
    /// Whether it has a graphics ring, which the Instinct chips lack.
    pub has_graphics: bool,
    /// Whether it is part of the CPU. KFD then hands out GTT as its VRAM, and leaves the carve-out
    /// alone.
    pub is_apu: bool,
    /// Whether an SDMA poll can pass before the memory has its value.
    pub sdma_polls_early: bool,
    /// Whether SDMA engine 0 is safe only for copies from host memory.
    pub sdma0_only_uploads: bool,
    /// Whether firmware reads a queue's scratch fields only when the queue is mapped, or has asked
    /// for more.
    pub copies_scratch_fields: bool,
    /// How its firmware finds scratch memory.
    pub scratch: ScratchFacts,
}

/// How firmware reads the scratch fields of a queue.
#[derive(Debug, PartialEq, Eq)]
pub struct ScratchFacts {
    /// The bytes that `COMPUTE_TMPRING_SIZE.WAVESIZE` counts.
    pub unit: u32,
    /// The width of that field.
    pub size_bits: u32,
    /// Whether `WAVES` counts for each shader engine, and not for each XCC.
    pub waves_per_engine: bool,
    /// The descriptor's swizzle field, at the top of its second word, for elements of 4 bytes.
    pub swizzle: u32,
}

impl Chip {
    /// The number after `gfx`, without its last two digits.
    pub fn generation(&self) -> u32 {
        self.target_version / 10_000
    }

    /// Whether it belongs to the gfx9 generation.
    pub fn is_gfx9(&self) -> bool {
        self.generation() == 9
    }

    /// The shader arrays of one XCC.
    pub fn arrays(&self) -> u32 {
        self.engines * self.arrays_per_engine
    }
}

//! Everything that differs between GPU generations, as data.

use crate::aql::packet::Scope;

/// One family of GPUs that run the same programs of ours, with the same queues and packets.
pub struct Generation {
    /// KFD's `gfx_target_version` of each member.
    pub versions: &'static [u32],
    /// LLVM's generic target for the family, if it has one.
    pub generic_target: Option<&'static str>,
    /// Whether target ids carry the `xnack` and `sramecc` features.
    pub has_features: bool,
    /// Whether two compute units form a workgroup processor, which HIP counts as one.
    pub paired_cus: bool,
    /// Whether a cooperative grid meets at the global wave sync unit rather than in memory.
    pub grid_sync_uses_gws: bool,
    /// The most workgroups that a grid may have along y, and along z.
    pub max_workgroups_yz: u32,
    pub(crate) programs: &'static [u8],
    pub(crate) save_area: SaveArea,
    pub(crate) scratch: ScratchFormat,
    pub(crate) sdma: SdmaFormat,
    /// The body of the ACQUIRE_MEM packet that invalidates the instruction caches.
    pub(crate) invalidate_code: &'static [u32],
    pub(crate) registers: RegisterFile,
    pub(crate) trap_bits: TrapBits,
    /// The narrowest acquire with which a dispatch sees its own arguments.
    pub(crate) least_acquire: Scope,
}

/// Masks for the trap handler's status word: TRAPSTS, or EXCP_FLAG_PRIV from gfx12 on.
pub(crate) struct TrapBits {
    /// MEM_VIOL.
    pub memory_violation: u64,
    /// ILLEGAL_INST.
    pub illegal_instruction: u64,
    /// XNACK_ERROR: the violation was a page fault.
    pub page_fault: u64,
}

/// The inputs to `kfd_queue_ctx_save_restore_size`, for kernels that do not state its result.
pub(crate) struct SaveArea {
    pub waves_per_cu: u32,
    pub max_waves_per_engine: u32,
    pub control_bytes_per_wave: u32,
    pub max_control_stack: u32,
    pub vgpr_bytes_per_cu: u32,
}

pub(crate) struct ScratchFormat {
    /// The granule of a wave's share.
    pub unit: u32,
    /// The width of the field that counts those granules.
    pub size_bits: u32,
    /// Whether the count of waves is for each shader engine rather than for each XCC.
    pub waves_per_engine: bool,
    pub swizzle_bit: u32,
    pub descriptor_word_3: u32,
}

pub(crate) struct SdmaFormat {
    pub max_copy: u64,
    /// The engine goes through the GPU's L2, so copies need cache control around them.
    pub cache_control: bool,
    pub fence_header: u32,
    /// How often to poll for a signal. SDMA 4.2 now and then passes a poll too early, so ROCr's
    /// `BlitSdma::SubmitCommand` polls twice there.
    pub polls: usize,
    /// Engine 0 may only copy from the host to the GPU, for a fault in its error handling (ROCr's
    /// `GpuAgent::DmaCopyOnEngine`).
    pub first_engine_only_uploads: bool,
}

/// What limits the waves on one SIMD.
pub(crate) struct RegisterFile {
    pub max_waves: u32,
    /// For waves of the default size.
    pub vgprs: u32,
    pub vgpr_granule: u32,
    /// `None` if every wave gets all it can address.
    pub sgprs: Option<u32>,
}

const GFX908: Generation = Generation {
    versions: &[90008],
    generic_target: None,
    has_features: true,
    paired_cus: false,
    grid_sync_uses_gws: true,
    max_workgroups_yz: u32::MAX,
    programs: include_bytes!("../programs/gfx908.hsaco"),
    save_area: SaveArea {
        waves_per_cu: 40,
        max_waves_per_engine: 512,
        control_bytes_per_wave: 8,
        max_control_stack: u32::MAX,
        vgpr_bytes_per_cu: 0x80000,
    },
    scratch: ScratchFormat {
        unit: 1024,
        size_bits: 13,
        waves_per_engine: false,
        swizzle_bit: 31,
        descriptor_word_3: 0x00ea_4fac,
    },
    sdma: SdmaFormat {
        max_copy: 0x3f_f000,
        cache_control: false,
        fence_header: 5,
        polls: 2,
        first_engine_only_uploads: false,
    },
    invalidate_code: &[0x2884_0000, u32::MAX, 0xff, 0, 0, 0],
    registers: RegisterFile { max_waves: 8, vgprs: 256, vgpr_granule: 4, sgprs: Some(800) },
    trap_bits: TrapBits { memory_violation: 1 << 8, illegal_instruction: 1 << 11, page_fault: 1 << 28 },
    least_acquire: Scope::Agent,
};

const GFX906: Generation = Generation {
    versions: &[90006],
    generic_target: Some("gfx9-generic"),
    programs: include_bytes!("../programs/gfx906.hsaco"),
    save_area: SaveArea { vgpr_bytes_per_cu: 0x40000, ..GFX908.save_area },
    ..GFX908
};

const GFX90A: Generation = Generation {
    versions: &[90010],
    programs: include_bytes!("../programs/gfx90a.hsaco"),
    sdma: SdmaFormat { max_copy: 0x3fff_f000, polls: 1, first_engine_only_uploads: true, ..GFX908.sdma },
    registers: RegisterFile { vgprs: 512, vgpr_granule: 8, ..GFX908.registers },
    ..GFX908
};

/// gfx950 has more LDS, which the topology tells.
const GFX942: Generation = Generation {
    versions: &[90402, 90500],
    generic_target: Some("gfx9-4-generic"),
    grid_sync_uses_gws: false,
    programs: include_bytes!("../programs/gfx942.hsaco"),
    sdma: SdmaFormat { polls: 1, ..GFX908.sdma },
    ..GFX90A
};

const GFX1030: Generation = Generation {
    versions: &[100300, 100301, 100302, 100303, 100304, 100305, 100306],
    generic_target: Some("gfx10-3-generic"),
    has_features: false,
    paired_cus: true,
    grid_sync_uses_gws: true,
    max_workgroups_yz: u32::MAX,
    programs: include_bytes!("../programs/gfx10-3-generic.hsaco"),
    save_area: SaveArea {
        waves_per_cu: 32,
        max_waves_per_engine: u32::MAX,
        control_bytes_per_wave: 12,
        max_control_stack: 0x7000,
        vgpr_bytes_per_cu: 0x40000,
    },
    scratch: ScratchFormat { descriptor_word_3: 0x2181_4fac, ..GFX908.scratch },
    sdma: SdmaFormat {
        max_copy: 0x3fff_f000,
        cache_control: true,
        fence_header: 5 | 3 << 16,
        polls: 1,
        first_engine_only_uploads: false,
    },
    invalidate_code: &[0, u32::MAX, 0xff, 0, 0, 0, 0x4381],
    registers: RegisterFile { max_waves: 16, vgprs: 1024, vgpr_granule: 16, sgprs: None },
    trap_bits: GFX908.trap_bits,
    least_acquire: Scope::Agent,
};

/// The members of RDNA 3 that have the larger register file.
const GFX1100: Generation = Generation {
    versions: &[110000, 110001, 110501],
    generic_target: Some("gfx11-generic"),
    grid_sync_uses_gws: false,
    programs: include_bytes!("../programs/gfx11-generic.hsaco"),
    save_area: SaveArea { max_control_stack: u32::MAX, vgpr_bytes_per_cu: 0x60000, ..GFX1030.save_area },
    scratch: ScratchFormat {
        unit: 256,
        size_bits: 15,
        waves_per_engine: true,
        swizzle_bit: 30,
        descriptor_word_3: 0x2081_4fac,
    },
    registers: RegisterFile { vgprs: 1536, vgpr_granule: 24, ..GFX1030.registers },
    ..GFX1030
};

const GFX1102: Generation = Generation {
    versions: &[110002, 110003, 110500, 110502],
    save_area: SaveArea { vgpr_bytes_per_cu: 0x40000, ..GFX1100.save_area },
    registers: GFX1030.registers,
    ..GFX1100
};

const GFX1201: Generation = Generation {
    versions: &[120000, 120001],
    generic_target: Some("gfx12-generic"),
    // A wave gets its workgroup's y and z as the two halves of TTMP7.
    max_workgroups_yz: 1 << 16,
    programs: include_bytes!("../programs/gfx12-generic.hsaco"),
    scratch: ScratchFormat { size_bits: 18, ..GFX1100.scratch },
    // A fence also says that it writes to system memory.
    sdma: SdmaFormat { fence_header: GFX1100.sdma.fence_header | 1 << 20, ..GFX1100.sdma },
    trap_bits: TrapBits { memory_violation: 1 << 4, illegal_instruction: 1 << 6, page_fault: 1 << 12 },
    // Until March 2025 Linux had these GPUs cache all system memory, whatever its flags. AMD's runtime
    // acquires from the system on each of their dispatches too.
    least_acquire: Scope::System,
    ..GFX1100
};

static GENERATIONS: &[Generation] = &[GFX906, GFX908, GFX90A, GFX942, GFX1030, GFX1100, GFX1102, GFX1201];

impl Generation {
    /// The generation of a GPU, if it is supported.
    pub fn of(target_version: u32) -> Option<&'static Self> {
        GENERATIONS.iter().find(|generation| generation.versions.contains(&target_version))
    }
}

/// LLVM's name for one of KFD's target versions: 90010 is "gfx90a".
pub fn processor_name(target_version: u32) -> String {
    format!("gfx{}{:x}{:x}", target_version / 10000, target_version / 100 % 100, target_version % 100)
}

//! Everything that differs between GPU generations, as data.

use crate::abi::packet::Scope;
use crate::abi::{image, pm4, queue, sdma};

/// One family of GPUs that run the same programs of ours, with the same queues and packets.
pub struct Generation {
    /// KFD's `gfx_target_version` of each member.
    pub versions: &'static [u32],
    /// LLVM's generic target for the family, if it has one.
    pub generic_target: Option<&'static str>,
    /// Whether target ids carry the `xnack` and `sramecc` features.
    pub has_features: bool,
    /// Whether each process chooses its XNACK mode: `KFD_SUPPORT_XNACK_PER_PROCESS`.
    pub chooses_xnack: bool,
    /// Whether two compute units form a workgroup processor, which HIP counts as one.
    pub paired_cus: bool,
    /// Whether a cooperative grid meets at the global wave sync unit rather than in memory.
    pub grid_sync_uses_gws: bool,
    /// The most workgroups that a grid may have along y, and along z.
    pub max_workgroups_yz: u32,
    /// Its texture unit, if it has one.
    pub images: Option<ImageFormat>,
    /// The code object with the runtime's own programs.
    pub(crate) programs: &'static [u8],
    pub(crate) save_area: SaveAreaFormat,
    pub(crate) scratch: ScratchFormat,
    pub(crate) sdma: SdmaFormat,
    /// The PM4 packet that invalidates the instruction caches.
    pub(crate) invalidate_code: &'static [u32],
    pub(crate) registers: RegisterFile,
    pub(crate) trap_bits: TrapBits,
    /// The narrowest acquire with which a dispatch sees its own arguments.
    pub(crate) min_acquire: Scope,
    /// Whether kernel arguments belong in VRAM, as in clr's `Settings::setKernelArgImpl`.
    pub(crate) arguments_in_vram: bool,
}

/// What a texture unit can do, and the descriptors and layouts that it takes.
#[derive(PartialEq, Eq)]
pub struct ImageFormat {
    /// Whether it samples at any level but the first, gathers, and blends along z. gfx90a has only
    /// the plain `image_sample`.
    pub samples_fully: bool,
    pub(crate) fields: image::ImageFields,
    /// `None` where DATA_FORMAT and NUM_FORMAT are two fields.
    pub(crate) combined_formats: Option<image::CombinedFormats>,
    pub(crate) lod_limits: [image::Field; 2],
    pub(crate) level_order: LevelOrder,
    /// The rows of a linear image start at multiples of this.
    pub(crate) row_alignment: u64,
    /// Whether the memory system compresses images by itself, with no second buffer.
    pub(crate) compression_is_transparent: bool,
}

impl ImageFormat {
    /// The most texels from one row of pitched memory to the next.
    pub fn max_pitch(&self) -> u64 {
        self.fields.pitch.max() + 1
    }
}

/// How the levels of a linear image follow each other in a slice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LevelOrder {
    /// All have the pitch of the first, and every descriptor states a pitch.
    LargestFirst,
    /// Each has a pitch of its own. Only the descriptor of a single plane or line states one.
    SmallestFirst,
}

const GFX9_IMAGES: ImageFormat = ImageFormat {
    samples_fully: true,
    fields: image::IMAGE_GFX9,
    combined_formats: None,
    lod_limits: image::LOD_LIMITS_GFX9,
    level_order: LevelOrder::LargestFirst,
    row_alignment: 256,
    compression_is_transparent: false,
};

const GFX10_IMAGES: ImageFormat = ImageFormat {
    fields: image::IMAGE_GFX10,
    combined_formats: Some(image::FORMATS_GFX10),
    level_order: LevelOrder::SmallestFirst,
    ..GFX9_IMAGES
};

const GFX11_IMAGES: ImageFormat = ImageFormat {
    fields: image::IMAGE_GFX11,
    combined_formats: Some(image::FORMATS_GFX11),
    ..GFX10_IMAGES
};

const GFX12_IMAGES: ImageFormat = ImageFormat {
    fields: image::IMAGE_GFX12,
    lod_limits: image::LOD_LIMITS_GFX12,
    row_alignment: 128,
    compression_is_transparent: true,
    ..GFX11_IMAGES
};

/// Masks for the trap handler's status word: TRAPSTS, or EXCP_FLAG_PRIV from gfx12 on. The bits are
/// as in ROCr's `trap_handler.s` and `trap_handler_gfx12.s`.
pub(crate) struct TrapBits {
    /// MEM_VIOL.
    pub memory_violation: u64,
    /// ILLEGAL_INST.
    pub illegal_instruction: u64,
    /// XNACK_ERROR: the violation was a page fault.
    pub page_fault: u64,
}

/// The inputs to `kfd_queue_ctx_save_restore_size`, for kernels that do not state its result.
pub(crate) struct SaveAreaFormat {
    pub waves_per_cu: u32,
    pub max_waves_per_engine: u32,
    /// `CNTL_STACK_BYTES_PER_WAVE`.
    pub control_bytes_per_wave: u32,
    /// The hardware's limit on the control stack, in bytes.
    pub max_control_stack: u32,
    /// `kfd_get_vgpr_size_per_cu`.
    pub vgpr_bytes_per_cu: u32,
}

/// The scratch registers, from ROCr's `registers.h` and `amd_aql_queue.cpp`.
pub(crate) struct ScratchFormat {
    /// The bytes that one unit of COMPUTE_TMPRING_SIZE.WAVESIZE stands for.
    pub granule: u32,
    /// The width of that field.
    pub wavesize_bits: u32,
    /// Whether COMPUTE_TMPRING_SIZE.WAVES is for each shader engine rather than for each XCC.
    pub counts_waves_per_engine: bool,
    /// The place of SWIZZLE_ENABLE in SQ_BUF_RSRC_WORD1.
    pub swizzle_enable_shift: u32,
    /// SQ_BUF_RSRC_WORD3.
    pub descriptor_word_3: u32,
}

impl ScratchFormat {
    /// The most granules that one wave can have.
    pub fn max_granules(&self) -> u32 {
        (1 << self.wavesize_bits) - 1
    }
}

/// The copy engines, from ROCr's `amd_blit_sdma.cpp`.
pub(crate) struct SdmaFormat {
    /// The most bytes of one copy packet: what its count can say, rounded down to a page.
    pub max_copy: u64,
    /// The engine goes through the GPU's L2, so copies need cache control around them.
    pub cache_control: bool,
    /// The bits of a fence packet's header besides its opcode.
    pub fence_flags: u32,
    /// How often to poll for a signal. SDMA 4.2 now and then passes a poll too early, so ROCr's
    /// `BlitSdma::SubmitCommand` polls twice there.
    pub polls: usize,
    /// Engine 0 may only copy from the host to the GPU, because of an erratum in its error
    /// handling (ROCr's `GpuAgent::DmaCopyOnEngine`).
    pub first_engine_only_uploads: bool,
}

/// What limits the waves on one SIMD, from LLVM's `AMDGPUBaseInfo.cpp`.
pub(crate) struct RegisterFile {
    pub max_waves: u32,
    /// Vector registers for each lane, with waves of the default size.
    pub vgprs: u32,
    pub vgpr_granule: u32,
    /// Scalar registers. `None` if every wave gets all that it can address.
    pub sgprs: Option<u32>,
}

const GFX908: Generation = Generation {
    versions: &[90008],
    generic_target: None,
    has_features: true,
    chooses_xnack: false,
    paired_cus: false,
    grid_sync_uses_gws: true,
    max_workgroups_yz: u32::MAX,
    images: Some(GFX9_IMAGES),
    programs: include_bytes!("../../programs/gfx908.hsaco"),
    save_area: SaveAreaFormat {
        waves_per_cu: 40,
        max_waves_per_engine: 512,
        control_bytes_per_wave: 8,
        max_control_stack: u32::MAX,
        vgpr_bytes_per_cu: 0x80000,
    },
    scratch: ScratchFormat {
        granule: 1024,
        wavesize_bits: 13,
        counts_waves_per_engine: false,
        swizzle_enable_shift: 31,
        descriptor_word_3: queue::SCRATCH_WORD3_GFX9,
    },
    sdma: SdmaFormat {
        max_copy: 0x3f_f000,
        cache_control: false,
        fence_flags: 0,
        polls: 2,
        first_engine_only_uploads: false,
    },
    invalidate_code: pm4::INVALIDATE_CODE_GFX9,
    registers: RegisterFile {
        max_waves: 8,
        vgprs: 256,
        vgpr_granule: 4,
        sgprs: Some(800),
    },
    trap_bits: TrapBits {
        memory_violation: 1 << 8,
        illegal_instruction: 1 << 11,
        page_fault: 1 << 28,
    },
    min_acquire: Scope::Agent,
    arguments_in_vram: false,
};

const GFX906: Generation = Generation {
    versions: &[90006],
    generic_target: Some("gfx9-generic"),
    programs: include_bytes!("../../programs/gfx906.hsaco"),
    save_area: SaveAreaFormat {
        vgpr_bytes_per_cu: 0x40000,
        ..GFX908.save_area
    },
    ..GFX908
};

const GFX90A: Generation = Generation {
    versions: &[90010],
    chooses_xnack: true,
    images: Some(ImageFormat {
        samples_fully: false,
        ..GFX9_IMAGES
    }),
    programs: include_bytes!("../../programs/gfx90a.hsaco"),
    sdma: SdmaFormat {
        max_copy: 0x3fff_f000,
        polls: 1,
        first_engine_only_uploads: true,
        ..GFX908.sdma
    },
    registers: RegisterFile {
        vgprs: 512,
        vgpr_granule: 8,
        ..GFX908.registers
    },
    ..GFX908
};

/// gfx950 has more LDS, which the topology tells.
const GFX942: Generation = Generation {
    versions: &[90402, 90500],
    generic_target: Some("gfx9-4-generic"),
    grid_sync_uses_gws: false,
    images: None,
    programs: include_bytes!("../../programs/gfx942.hsaco"),
    arguments_in_vram: true,
    sdma: SdmaFormat {
        polls: 1,
        ..GFX908.sdma
    },
    ..GFX90A
};

const GFX1030: Generation = Generation {
    versions: &[100300, 100301, 100302, 100303, 100304, 100305, 100306],
    generic_target: Some("gfx10-3-generic"),
    has_features: false,
    chooses_xnack: false,
    paired_cus: true,
    grid_sync_uses_gws: true,
    max_workgroups_yz: u32::MAX,
    images: Some(GFX10_IMAGES),
    programs: include_bytes!("../../programs/gfx10-3-generic.hsaco"),
    save_area: SaveAreaFormat {
        waves_per_cu: 32,
        max_waves_per_engine: u32::MAX,
        control_bytes_per_wave: 12,
        max_control_stack: 0x7000,
        vgpr_bytes_per_cu: 0x40000,
    },
    scratch: ScratchFormat {
        descriptor_word_3: queue::SCRATCH_WORD3_GFX10,
        ..GFX908.scratch
    },
    sdma: SdmaFormat {
        max_copy: 0x3fff_f000,
        cache_control: true,
        fence_flags: sdma::FENCE_MTYPE_UNCACHED,
        polls: 1,
        first_engine_only_uploads: false,
    },
    invalidate_code: pm4::INVALIDATE_CODE_GFX10,
    registers: RegisterFile {
        max_waves: 16,
        vgprs: 1024,
        vgpr_granule: 16,
        sgprs: None,
    },
    trap_bits: GFX908.trap_bits,
    min_acquire: Scope::Agent,
    arguments_in_vram: false,
};

/// The members of RDNA 3 that have the larger register file.
const GFX1100: Generation = Generation {
    versions: &[110000, 110001, 110501],
    generic_target: Some("gfx11-generic"),
    grid_sync_uses_gws: false,
    images: Some(GFX11_IMAGES),
    programs: include_bytes!("../../programs/gfx11-generic.hsaco"),
    save_area: SaveAreaFormat {
        max_control_stack: u32::MAX,
        vgpr_bytes_per_cu: 0x60000,
        ..GFX1030.save_area
    },
    scratch: ScratchFormat {
        granule: 256,
        wavesize_bits: 15,
        counts_waves_per_engine: true,
        swizzle_enable_shift: 30,
        descriptor_word_3: queue::SCRATCH_WORD3_GFX11,
    },
    registers: RegisterFile {
        vgprs: 1536,
        vgpr_granule: 24,
        ..GFX1030.registers
    },
    ..GFX1030
};

/// The other members of RDNA 3.
const GFX1102: Generation = Generation {
    versions: &[110002, 110003, 110500, 110502],
    save_area: SaveAreaFormat {
        vgpr_bytes_per_cu: 0x40000,
        ..GFX1100.save_area
    },
    registers: GFX1030.registers,
    ..GFX1100
};

const GFX1201: Generation = Generation {
    versions: &[120000, 120001],
    generic_target: Some("gfx12-generic"),
    // A wave gets its workgroup's y and z as the two halves of TTMP7.
    max_workgroups_yz: 1 << 16,
    images: Some(GFX12_IMAGES),
    programs: include_bytes!("../../programs/gfx12-generic.hsaco"),
    scratch: ScratchFormat {
        wavesize_bits: 18,
        ..GFX1100.scratch
    },
    sdma: SdmaFormat {
        fence_flags: sdma::FENCE_MTYPE_UNCACHED | sdma::FENCE_SYS,
        ..GFX1100.sdma
    },
    trap_bits: TrapBits {
        memory_violation: 1 << 4,
        illegal_instruction: 1 << 6,
        page_fault: 1 << 12,
    },
    // Until March 2025 Linux had these GPUs cache all system memory, whatever its flags. AMD's
    // runtime acquires from the system on each of their dispatches too.
    min_acquire: Scope::System,
    ..GFX1100
};

pub(crate) static GENERATIONS: &[Generation] = &[
    GFX906, GFX908, GFX90A, GFX942, GFX1030, GFX1100, GFX1102, GFX1201,
];

impl Generation {
    /// The generation of a GPU, if it is supported.
    pub fn of(target_version: u32) -> Option<&'static Self> {
        GENERATIONS
            .iter()
            .find(|generation| generation.versions.contains(&target_version))
    }

    /// The generation of a processor or a generic processor, by LLVM's name for it.
    pub fn named(processor: &str) -> Option<&'static Self> {
        GENERATIONS.iter().find(|generation| {
            let mut names = generation
                .versions
                .iter()
                .map(|&version| processor_name(version));
            generation.generic_target == Some(processor) || names.any(|name| name == processor)
        })
    }
}

/// LLVM's name for one of KFD's target versions: 90010 is "gfx90a".
pub fn processor_name(target_version: u32) -> String {
    format!(
        "gfx{}{:x}{:x}",
        target_version / 10000,
        target_version / 100 % 100,
        target_version % 100
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_fields_add_up_to_the_words_that_amds_runtime_writes() {
        let words =
            [GFX908, GFX1030, GFX1100].map(|generation| generation.scratch.descriptor_word_3);
        assert_eq!(words, [0x00ea_4fac, 0x2181_4fac, 0x2081_4fac]);
        assert_eq!(
            GFX908.invalidate_code,
            [0xc005_5800, 0x2884_0000, u32::MAX, 0xff, 0, 0, 0]
        );
        assert_eq!(
            GFX1030.invalidate_code,
            [0xc006_5800, 0, u32::MAX, 0xff, 0, 0, 0, 0x4381]
        );
    }
}

//! Image, buffer and sampler descriptors, from "Image Resource" and "Image Sampler" in the ISA
//! manuals. The names are those of ROCr's `image/resource_*.h`.

/// Some bits of a descriptor. They may run on into the next word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Field {
    word: usize,
    shift: u32,
    width: u32,
}

const fn field(word: usize, shift: u32, width: u32) -> Field {
    Field { word, shift, width }
}

impl Field {
    /// The largest value that it holds.
    pub fn max(self) -> u64 {
        (1 << self.width) - 1
    }

    /// Stores a value in bits that are still zero.
    pub fn set(self, words: &mut [u32], value: impl Into<u64>) {
        let bits = (value.into() & self.max()) << self.shift;
        words[self.word] |= bits as u32;
        if let Some(next) = words.get_mut(self.word + 1) {
            *next |= (bits >> 32) as u32;
        }
    }

    pub fn get(self, words: &[u32]) -> u32 {
        let next = words.get(self.word + 1).copied().unwrap_or(0);
        let pair = u64::from(next) << 32 | u64::from(words[self.word]);
        (pair >> self.shift & self.max()) as u32
    }
}

/// The fields of `SQ_IMG_RSRC` that move between generations. Sizes are stored less one.
#[derive(PartialEq, Eq)]
pub struct ImageFields {
    /// On gfx9, DATA_FORMAT with NUM_FORMAT above it.
    pub format: Field,
    pub width: Field,
    pub height: Field,
    /// A volume's depth, or an array's last layer.
    pub depth: Field,
    /// After gfx9 it takes the place of the depth, so only an image without slices has it.
    pub pitch: Field,
    pub base_level: Field,
    pub last_level: Field,
    /// The last level that the image has in memory.
    pub max_mip: Field,
    pub base_array: Field,
    /// RESOURCE_LEVEL, which gfx10 wants set, of an image and of a buffer.
    pub resource_level: Option<[Field; 2]>,
}

pub const IMAGE_GFX9: ImageFields = ImageFields {
    format: field(1, 20, 10),
    width: field(2, 0, 14),
    height: field(2, 14, 14),
    depth: field(4, 0, 13),
    pitch: field(4, 13, 16),
    base_level: field(3, 12, 4),
    last_level: field(3, 16, 4),
    max_mip: field(5, 28, 4),
    base_array: field(5, 0, 13),
    resource_level: None,
};

pub const IMAGE_GFX10: ImageFields = ImageFields {
    format: field(1, 20, 9),
    width: field(1, 30, 14),
    pitch: field(4, 0, 14),
    max_mip: field(5, 4, 4),
    base_array: field(4, 16, 13),
    resource_level: Some([field(2, 31, 1), field(3, 24, 1)]),
    ..IMAGE_GFX9
};

pub const IMAGE_GFX11: ImageFields = ImageFields {
    format: field(1, 20, 8),
    max_mip: field(1, 16, 4),
    resource_level: None,
    ..IMAGE_GFX10
};

pub const IMAGE_GFX12: ImageFields = ImageFields {
    format: field(1, 17, 8),
    width: field(1, 30, 16),
    height: field(2, 14, 16),
    depth: field(4, 0, 14),
    pitch: field(4, 0, 16),
    base_level: field(1, 25, 5),
    last_level: field(3, 15, 5),
    max_mip: field(1, 12, 5),
    base_array: field(4, 16, 14),
    resource_level: None,
};

/// The address, in units of 256 bytes.
pub const BASE_ADDRESS: Field = field(0, 0, 40);
/// Three bits for each of x, y, z and w. A buffer has them in the same place.
pub const DST_SEL: Field = field(3, 0, 12);
pub const SW_MODE: Field = field(3, 20, 5);
pub const TYPE: Field = field(3, 28, 4);
pub const COMPRESSION_EN: Field = field(6, 21, 1);
/// The word whose fields are all about compression.
pub const COMPRESSION_WORD: usize = 6;

/// `SQ_RSRC_IMG_*`.
pub const TYPE_1D: u32 = 8;
pub const TYPE_2D: u32 = 9;
pub const TYPE_3D: u32 = 10;
pub const TYPE_CUBE: u32 = 11;
pub const TYPE_1D_ARRAY: u32 = 12;
pub const TYPE_2D_ARRAY: u32 = 13;

/// `SQ_SEL_*`.
pub const SEL_0: u32 = 0;
pub const SEL_1: u32 = 1;
pub const SEL_X: u32 = 4;

/// `SQ_BUF_RSRC`.
pub const BUFFER_ADDRESS: Field = field(0, 0, 48);
pub const BUFFER_STRIDE: Field = field(1, 16, 14);
pub const BUFFER_NUM_RECORDS: Field = field(2, 0, 32);
/// On gfx9, NUM_FORMAT with DATA_FORMAT above it.
pub const BUFFER_FORMAT: Field = field(3, 12, 7);

/// The words after the descriptor that AMD's device library reads: an
/// `hsa_ext_image_channel_type_t`, an `hsa_ext_image_channel_order_t`, and the width.
pub const CHANNEL_TYPE_WORD: usize = 8;
pub const CHANNEL_ORDER_WORD: usize = 9;
pub const WIDTH_WORD: usize = 10;

/// The bytes of a texel of each DATA_FORMAT, from 1 on: 8, 16, 8_8, 32, 16_16, four packed ones,
/// 8_8_8_8, 32_32, 16_16_16_16, 32_32_32 and 32_32_32_32.
pub const TEXEL_BYTES: [u32; 14] = [1, 2, 2, 4, 4, 4, 4, 4, 4, 4, 8, 8, 12, 16];

/// NUM_FORMAT.
pub const NUM_FORMAT_UNORM: u32 = 0;
pub const NUM_FORMAT_SNORM: u32 = 1;
pub const NUM_FORMAT_UINT: u32 = 4;
pub const NUM_FORMAT_SINT: u32 = 5;
pub const NUM_FORMAT_FLOAT: u32 = 7;
pub const NUM_FORMAT_SRGB: u32 = 9;

/// After gfx9 one code counts through the pairs of a DATA_FORMAT and a NUM_FORMAT that exist.
#[derive(PartialEq, Eq)]
pub struct CombinedFormats {
    /// The first code of each DATA_FORMAT from 1 on, and the code after the last.
    pub starts: [u32; 15],
    /// `8_SRGB`, which `8_8_SRGB` and `8_8_8_8_SRGB` follow.
    pub srgb: u32,
}

pub const FORMATS_GFX10: CombinedFormats = CombinedFormats {
    starts: [1, 7, 14, 20, 23, 30, 37, 44, 50, 56, 62, 65, 72, 75, 78],
    srgb: 128,
};

pub const FORMATS_GFX11: CombinedFormats = CombinedFormats {
    starts: [1, 7, 14, 20, 23, 30, 31, 32, 36, 42, 48, 51, 58, 61, 64],
    srgb: 64,
};

/// `SQ_IMG_SAMP`.
pub const CLAMP: [Field; 3] = [field(0, 0, 3), field(0, 3, 3), field(0, 6, 3)];
pub const MAX_ANISO_RATIO: Field = field(0, 9, 3);
pub const FORCE_UNNORMALIZED: Field = field(0, 15, 1);
/// MIN_LOD and MAX_LOD. These and the bias have 8 bits after the point.
pub const LOD_LIMITS_GFX9: [Field; 2] = [field(1, 0, 12), field(1, 12, 12)];
pub const LOD_LIMITS_GFX12: [Field; 2] = [field(1, 0, 13), field(1, 13, 13)];
pub const LOD_BIAS: Field = field(2, 0, 14);
pub const XY_MAG_FILTER: Field = field(2, 20, 2);
pub const XY_MIN_FILTER: Field = field(2, 22, 2);
pub const MIP_FILTER: Field = field(2, 26, 2);
pub const BORDER_COLOR_TYPE: Field = field(3, 30, 2);

/// Added to `SQ_TEX_XY_FILTER_POINT` or `_BILINEAR`, which are 0 and 1.
pub const XY_FILTER_ANISO: u32 = 2;
/// `SQ_TEX_MIP_FILTER_POINT`, which `_LINEAR` follows.
pub const MIP_FILTER_POINT: u32 = 1;

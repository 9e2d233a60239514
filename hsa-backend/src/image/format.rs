//! What a texel holds, and the codes that descriptors have for it.

use crate::abi::image::*;
use crate::target::generation::ImageFormat;

/// What a channel's bits mean to a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// An unsigned integer.
    Unsigned,
    /// A signed integer.
    Signed,
    /// A float of 16 or 32 bits, which is read as one of 32.
    Float,
    /// An unsigned integer that is read as a float from 0 to 1.
    Unorm,
    /// A signed integer that is read as a float from -1 to 1.
    Snorm,
    /// Like `Unorm`, through the sRGB curve. The fourth channel has no curve.
    Srgb,
}

/// One, two or four equal channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    number: Number,
    bits: u32,
    channels: u32,
}

impl TexelFormat {
    /// The format with channels of `bits` each, if the hardware has it.
    pub fn new(number: Number, bits: u32, channels: u32) -> Option<Self> {
        let widths: &[u32] = match number {
            Number::Unsigned | Number::Signed => &[8, 16, 32],
            Number::Float => &[16, 32],
            Number::Unorm | Number::Snorm => &[8, 16],
            Number::Srgb => &[8],
        };
        (widths.contains(&bits) && [1, 2, 4].contains(&channels)).then_some(Self {
            number,
            bits,
            channels,
        })
    }

    /// Every format. HSA has no codes for sRGB in fewer than four channels, so that comes after
    /// `Unorm`.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        use Number::*;
        [Unsigned, Signed, Float, Unorm, Snorm, Srgb]
            .into_iter()
            .flat_map(|number| [8, 16, 32].map(|bits| (number, bits)))
            .flat_map(|(number, bits)| [1, 2, 4].map(|channels| Self::new(number, bits, channels)))
            .flatten()
    }

    /// The format with this `hsa_ext_image_channel_type_t` and `hsa_ext_image_channel_order_t`.
    pub fn with_codes(channel_type: u32, channel_order: u32) -> Option<Self> {
        Self::all().find(|format| {
            (format.channel_type(), format.channel_order()) == (channel_type, channel_order)
        })
    }

    /// The format in which a kernel moves texels of `bytes` without changing a bit.
    pub(super) fn raw(bytes: u32) -> Self {
        Self {
            number: Number::Unsigned,
            bits: 8 * bytes.min(4),
            channels: bytes.div_ceil(4),
        }
    }

    /// What the bits mean.
    pub fn number(self) -> Number {
        self.number
    }

    /// The width of one channel.
    pub fn bits(self) -> u32 {
        self.bits
    }

    /// How many channels it has.
    pub fn channels(self) -> u32 {
        self.channels
    }

    /// The size of a texel.
    pub fn bytes(self) -> u32 {
        self.bits / 8 * self.channels
    }

    /// The same bits as another kind of number, if that exists with this width.
    pub fn read_as(self, number: Number) -> Option<Self> {
        Self::new(number, self.bits, self.channels)
    }

    fn data_format(self) -> u32 {
        match (self.bits, self.channels) {
            (8, 1) => 1,
            (16, 1) => 2,
            (8, 2) => 3,
            (32, 1) => 4,
            (16, 2) => 5,
            (8, _) => 10,
            (32, 2) => 11,
            (16, _) => 12,
            _ => 14,
        }
    }

    fn num_format(self) -> u32 {
        match self.number {
            Number::Unorm => NUM_FORMAT_UNORM,
            Number::Snorm => NUM_FORMAT_SNORM,
            Number::Unsigned => NUM_FORMAT_UINT,
            Number::Signed => NUM_FORMAT_SINT,
            Number::Float => NUM_FORMAT_FLOAT,
            Number::Srgb => NUM_FORMAT_SRGB,
        }
    }

    fn combined(self, codes: &CombinedFormats) -> u32 {
        if self.number == Number::Srgb {
            return codes.srgb + self.channels.ilog2();
        }
        // The order is NUM_FORMAT's, without the gap before FLOAT. Channels of 32 bits begin at UINT.
        let place = self.num_format().min(NUM_FORMAT_SINT + 1);
        let absent = if self.bits == 32 { NUM_FORMAT_UINT } else { 0 };
        codes.starts[self.data_format() as usize - 1] + place - absent
    }

    pub(super) fn image_code(self, gpu: &ImageFormat) -> u32 {
        match &gpu.combined_formats {
            Some(codes) => self.combined(codes),
            None => self.num_format() << 6 | self.data_format(),
        }
    }

    pub(super) fn buffer_code(self, gpu: &ImageFormat) -> u32 {
        match &gpu.combined_formats {
            Some(codes) => self.combined(codes),
            None => self.data_format() << 3 | self.num_format(),
        }
    }

    /// DST_SEL. A missing channel reads as 0, and a missing fourth as 1.
    pub(super) fn selectors(self) -> u32 {
        let select = |channel: u32| match channel {
            _ if channel < self.channels => SEL_X + channel,
            3 => SEL_1,
            _ => SEL_0,
        };
        (0..4).map(|channel| select(channel) << (3 * channel)).sum()
    }

    /// `hsa_ext_image_channel_type_t`.
    pub(super) fn channel_type(self) -> u32 {
        let (first, narrowest) = match self.number {
            Number::Snorm => (0, 8),
            Number::Unorm | Number::Srgb => (2, 8),
            Number::Signed => (8, 8),
            Number::Unsigned => (11, 8),
            Number::Float => (14, 16),
        };
        first + (self.bits / narrowest).ilog2()
    }

    /// `hsa_ext_image_channel_order_t`: R, RG, SRGBA or RGBA.
    pub(super) fn channel_order(self) -> u32 {
        match (self.channels, self.number) {
            (1, _) => 1,
            (2, _) => 3,
            (_, Number::Srgb) => 14,
            _ => 8,
        }
    }
}

/// The size of a texel, by the code in another driver's descriptor. It is `None` for depth,
/// compressed and other formats that are not in [`TEXEL_BYTES`].
pub(super) fn texel_bytes(code: u32, gpu: &ImageFormat) -> Option<u32> {
    let index = match &gpu.combined_formats {
        None => (code as usize & 63).checked_sub(1)?,
        Some(codes) if (codes.srgb..codes.srgb + 3).contains(&code) => {
            return Some(1 << (code - codes.srgb));
        }
        Some(codes) => codes.starts.iter().rposition(|&start| start <= code)?,
    };
    TEXEL_BYTES.get(index).copied()
}

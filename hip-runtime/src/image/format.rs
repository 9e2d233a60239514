//! HIP's three ways to name a texel's format.

use std::ffi::{c_int, c_uint};

use hsa_backend::image::{Number, TexelFormat};

use crate::error::{Result, error};

/// `hipChannelFormatKind`, from 0 on. `None` follows.
const KINDS: [Number; 3] = [Number::Signed, Number::Unsigned, Number::Float];

/// Each `hipArray_Format`, with its kind and bits. `hipResourceViewFormat` has them in the order
/// of [`VIEW_FORMATS`].
const ARRAY_FORMATS: [(u32, Number, u32); 8] = [
    (0x01, Number::Unsigned, 8),
    (0x08, Number::Signed, 8),
    (0x02, Number::Unsigned, 16),
    (0x09, Number::Signed, 16),
    (0x03, Number::Unsigned, 32),
    (0x0a, Number::Signed, 32),
    (0x10, Number::Float, 16),
    (0x20, Number::Float, 32),
];
/// For each of those, one code with one channel, one with two and one with four.
const VIEW_FORMATS: std::ops::RangeInclusive<u32> = 0x01..=0x18;
const COMPRESSED_VIEW_FORMATS: std::ops::RangeInclusive<u32> = 0x19..=0x22;

/// `hipChannelFormatDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ChannelFormat {
    pub bits: [c_int; 4],
    pub kind: c_int,
}

impl ChannelFormat {
    pub fn parse(self) -> Result<TexelFormat> {
        let channels = self
            .bits
            .iter()
            .take_while(|&&bits| bits == self.bits[0])
            .count();
        let has_no_others = self.bits[channels..].iter().all(|&bits| bits == 0);
        let number = KINDS.get(self.kind as usize).filter(|_| has_no_others);
        number
            .and_then(|&number| TexelFormat::new(number, self.bits[0] as u32, channels as u32))
            .ok_or_else(|| {
                error!(
                    InvalidValue,
                    "channels of {:?} bits and of kind {} are no format: a texel has 1, 2 or 4 equal \
                     channels, each an integer of 8, 16 or 32 bits or a float of 16 or 32",
                    self.bits,
                    self.kind
                )
            })
    }
}

impl From<TexelFormat> for ChannelFormat {
    fn from(format: TexelFormat) -> Self {
        let width = |channel: u32| {
            if channel < format.channels() {
                format.bits() as c_int
            } else {
                0
            }
        };
        let kind = KINDS.iter().position(|&number| number == format.number());
        Self {
            bits: [0, 1, 2, 3].map(width),
            kind: kind.unwrap_or(KINDS.len()) as c_int,
        }
    }
}

/// A `hipArray_Format` and a number of channels, which the driver-style structures keep together.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ArrayFormat {
    pub code: u32,
    pub channels: c_uint,
}

impl ArrayFormat {
    pub fn parse(self) -> Result<TexelFormat> {
        let Self { code, channels } = self;
        let (_, number, bits) = ARRAY_FORMATS
            .into_iter()
            .find(|format| format.0 == code)
            .ok_or_else(|| error!(InvalidValue, "{code:#x} is not a hipArray_Format"))?;
        TexelFormat::new(number, bits, channels).ok_or_else(|| {
            error!(
                InvalidValue,
                "a texel has 1, 2 or 4 channels, not {channels}"
            )
        })
    }
}

impl From<TexelFormat> for ArrayFormat {
    fn from(format: TexelFormat) -> Self {
        let is_it = |&(_, number, bits): &_| (number, bits) == (format.number(), format.bits());
        Self {
            code: ARRAY_FORMATS
                .into_iter()
                .find(is_it)
                .map_or(0, |found| found.0),
            channels: format.channels(),
        }
    }
}

/// The format that a `hipResourceViewFormat` names. `hipResViewFormatNone` names none.
pub(super) fn of_view(code: u32) -> Result<Option<TexelFormat>> {
    if VIEW_FORMATS.contains(&code) {
        let (_, number, bits) = ARRAY_FORMATS[(code as usize - 1) / 3];
        Ok(TexelFormat::new(number, bits, 1 << ((code - 1) % 3)))
    } else if COMPRESSED_VIEW_FORMATS.contains(&code) {
        Err(error!(
            NotSupported,
            "views in block-compressed formats are not supported"
        ))
    } else if code == 0 {
        Ok(None)
    } else {
        Err(error!(
            InvalidValue,
            "{code:#x} is not a hipResourceViewFormat"
        ))
    }
}

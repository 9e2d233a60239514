//! Texel formats, and the buffer loads and stores that convert them.

use super::request::{Request, with_staging};
use super::transfer::{Layout, Transfer};
use super::{buffer, slot};
use crate::arch::Family;
use crate::cu::Cu;
use crate::exit::Step;
use crate::float::Float;
use crate::instruction::{Extra, Instruction, Operation};
use crate::lanes;
use crate::operand::Kind;
use crate::value::Half;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
    /// Only images have this. The fourth channel is `Unorm`.
    Srgb,
}

use Number::{Sint, Snorm, Srgb, Sscaled, Uint, Unorm, Uscaled};

const NUMBERS: [Number; 7] = [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Number::Float];

/// The widths of x, y, z and w in each data format, from code 1 on.
const WIDTHS: [&[u32]; 14] = [
    &[8],
    &[16],
    &[8, 8],
    &[32],
    &[16, 16],
    &[11, 11, 10],
    &[10, 11, 11],
    &[2, 10, 10, 10],
    &[10, 10, 10, 2],
    &[8, 8, 8, 8],
    &[32, 32],
    &[16, 16, 16, 16],
    &[32, 32, 32],
    &[32, 32, 32, 32],
];

#[derive(Clone, Copy)]
pub struct Format {
    widths: &'static [u32],
    number: Number,
}

impl Format {
    /// Four unsigned integers of 32 bits.
    pub const WORDS: Self = Self {
        widths: &[32; 4],
        number: Uint,
    };

    /// By the code in an image descriptor, where gfx9 has 6 bits of data format and 4 of number
    /// format.
    pub fn of_image(code: u32, family: Family) -> Option<Self> {
        let srgb = |channels: usize| Self {
            widths: &[8; 4][..channels],
            number: Srgb,
        };
        let format = match (family, code) {
            (Family::Gfx9, 0x241) | (Family::Gfx10, 128) => srgb(1),
            (Family::Gfx9, 0x243) | (Family::Gfx10, 129) => srgb(2),
            (Family::Gfx9, 0x24a) | (Family::Gfx10, 130) => srgb(4),
            (Family::Gfx9, _) if code & 0x230 != 0 => return None,
            (Family::Gfx9, _) => Self::from_code(code & 15 | code >> 6 << 4, family)?,
            (Family::Gfx11 | Family::Gfx12, 64..=66) => srgb(1 << (code - 64)),
            _ => Self::from_code(code, family)?,
        };
        format.bytes().is_power_of_two().then_some(format)
    }

    /// gfx9 has the data format in the low 4 bits and the number format above. Later generations
    /// count through the pairs that exist.
    fn from_code(code: u32, family: Family) -> Option<Self> {
        if family == Family::Gfx9 {
            let widths = WIDTHS.get((code as usize % 16).checked_sub(1)?)?;
            return Some(Self {
                widths,
                number: NUMBERS[(code as usize / 16).min(6)],
            });
        }
        let mut formats = WIDTHS.into_iter().flat_map(|widths| {
            let numbers = match widths {
                [_, _, 10 | 11] if family >= Family::Gfx11 => &NUMBERS[6..],
                [2, ..] if family >= Family::Gfx11 => &[Unorm, Snorm, Uint, Sint],
                [32, ..] => &NUMBERS[4..],
                [16, ..] | [_, _, _] => &NUMBERS,
                _ => &NUMBERS[..6],
            };
            numbers.iter().map(move |&number| Self { widths, number })
        });
        formats.nth((code as usize).checked_sub(1)?)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.number, Uint | Sint)
    }

    pub fn bytes(self) -> usize {
        self.widths.iter().sum::<u32>() as usize / 8
    }

    pub fn layout(self) -> Layout {
        Layout {
            bytes: self.bytes(),
            signed: false,
            half: None,
        }
    }

    /// One component of a texel, as its 3 bits of `selectors` choose it.
    pub fn select(self, texel: u128, selectors: u32, component: usize) -> f64 {
        match selectors as usize >> (3 * component) & 7 {
            selector @ 4.. => self
                .decode(texel, selector - 4)
                .unwrap_or(f64::from(selector == 7)),
            constant => f64::from(constant == 1),
        }
    }

    /// The texel whose channels have these values.
    pub fn texel(self, value_of: impl Fn(usize) -> f64) -> u128 {
        let channels = self.widths.iter().enumerate().rev();
        channels.fold(0, |texel, (channel, &width)| {
            texel << width | self.encode(value_of(channel), width)
        })
    }

    /// The range of a component's stored integer.
    fn range(self, width: u32) -> (i64, i64) {
        let signed = matches!(self.number, Snorm | Sscaled | Sint);
        if signed {
            (-1 << (width - 1), (1 << (width - 1)) - 1)
        } else {
            (0, (1 << width) - 1)
        }
    }

    fn decode(self, texel: u128, component: usize) -> Option<f64> {
        let width = *self.widths.get(component)?;
        let bits =
            (texel >> self.widths[..component].iter().sum::<u32>()) as i64 & ((1 << width) - 1);
        let (_, largest) = self.range(width);
        let integer = if bits > largest {
            bits - (1 << width)
        } else {
            bits
        } as f64;
        Some(match (self.number, width) {
            (Srgb, _) if component < 3 => linear_of_srgb(integer / largest as f64),
            (Unorm | Snorm | Srgb, _) => (integer / largest as f64).max(-1.0),
            (Number::Float, 32) => f32::from_bits(bits as u32).into(),
            // Floats of 10 and 11 bits are halves without a sign and the last digits.
            (Number::Float, _) => Half((bits << 15_u32.saturating_sub(width)) as u16).widen(),
            _ => integer,
        })
    }

    fn encode(self, value: f64, width: u32) -> u128 {
        let (least, largest) = self.range(width);
        let bits = match (self.number, width) {
            // A store does not apply the sRGB curve.
            (Unorm | Snorm | Srgb, _) => ((value * largest as f64).round_ties_even() as i64)
                .clamp(least.max(-largest), largest),
            (Number::Float, 32) => (value as f32).to_bits().into(),
            (Number::Float, 16) => Half::narrow(value).0.into(),
            (Number::Float, _) => {
                (Half::narrow(value.clamp(0.0, f64::INFINITY).abs()).0 >> (15 - width)).into()
            }
            _ => (value as i64).clamp(least, largest),
        };
        bits as u128 & ((1 << width) - 1)
    }
}

/// The transfer function of IEC 61966-2-1.
fn linear_of_srgb(value: f64) -> f64 {
    if value <= 0.04045 {
        value / 12.92
    } else {
        ((value + 0.055) / 1.055).powf(2.4)
    }
}

/// How an instruction's components lie in its registers.
#[derive(Clone, Copy)]
pub struct Components {
    pub count: usize,
    pub bits: usize,
    pub first_bit: usize,
}

impl Components {
    /// The register and the shift of one.
    fn place(self, component: usize) -> (usize, usize) {
        let bit = self.first_bit + component * self.bits;
        (bit / 32, bit % 32)
    }

    /// Puts one in a lane of the instruction's result.
    pub fn write(
        self,
        cu: &mut Cu,
        instruction: &Instruction,
        lane: usize,
        component: usize,
        bits: u32,
    ) {
        let (register, shift) = self.place(component);
        let mask = u32::MAX >> (32 - self.bits) << shift;
        let word = &mut cu.wave.vgprs[instruction.result.register() + register][lane];
        let begins_word = component == 0 || shift == 0;
        if begins_word && !instruction.keeps_other_half {
            *word = 0;
        }
        *word = *word & !mask | bits << shift & mask;
    }

    /// Takes one from a lane of the instruction's data.
    pub fn read(
        self,
        cu: &Cu,
        instruction: &Instruction,
        lane: usize,
        component: usize,
        format: Format,
    ) -> f64 {
        let (register, shift) = self.place(component);
        let word = cu.lane(instruction.sources[slot::DATA].operand, register, lane);
        self.unpack(word >> shift, format)
    }

    pub fn pack(self, value: f64, format: Format) -> u32 {
        match (format.is_integer(), self.bits) {
            (true, _) => value as i64 as u32,
            (false, 16) => Half::narrow(value).0.into(),
            (false, _) => (value as f32).to_bits(),
        }
    }

    fn unpack(self, word: u32, format: Format) -> f64 {
        match (format.number, self.bits) {
            (Uint, 16) => (word as u16).into(),
            (Sint, 16) => (word as i16).into(),
            (_, 16) => Half(word as u16).widen(),
            (Uint, _) => word.into(),
            (Sint, _) => (word as i32).into(),
            _ => f32::from_bits(word).into(),
        }
    }
}

/// The operation called `buffer_{name}` or `tbuffer_{name}`, such as `load_format_d16_xy`.
pub fn operation(name: &str) -> Option<Operation> {
    let bits = if name.contains("_d16_") { 16 } else { 32 };
    let first_bit = if name.contains("_hi_") { 16 } else { 0 };
    let components = Components {
        count: name.rsplit('_').next()?.len(),
        bits,
        first_bit,
    };
    let registers = Kind::Words((components.count * bits).div_ceil(32) as u8);
    let loads = name.starts_with("load");
    let (result, data) = if loads {
        (registers, Kind::None)
    } else {
        (Kind::None, registers)
    };
    Some(Operation::new(
        result,
        &[Kind::B64, data, Kind::Words(4)],
        move |cu, instruction| {
            with_staging(cu, |cu, staging| {
                (if loads { load } else { store })(cu, instruction, components, staging)
            })
        },
    ))
}

/// The instruction's format, if it is valid, and 3 bits for each result that say where it comes
/// from.
fn format_of(cu: &Cu, instruction: &Instruction) -> (Option<Format>, u32) {
    let flags = cu.lane(instruction.sources[slot::BASE].operand, 3, 0);
    let (code, selectors) = match (&instruction.extra, cu.wave.family) {
        (
            Extra::Buffer {
                format: Some(code), ..
            },
            _,
        ) => (u32::from(*code), 0o7654),
        (_, Family::Gfx9) => (flags >> 15 & 15 | (flags >> 12 & 7) << 4, flags),
        (_, Family::Gfx10) => (flags >> 12 & 127, flags),
        _ => (flags >> 12 & 63, flags),
    };
    (Format::from_code(code, cu.wave.family), selectors)
}

/// What a load has put in one lane of the staging registers.
pub fn staged_texel(cu: &Cu, staging: usize, lane: usize) -> u128 {
    let words = cu.wave.vgprs[staging..].iter().rev();
    words.fold(0, |texel, word| texel << 32 | u128::from(word[lane]))
}

fn load(cu: &mut Cu, instruction: &Instruction, components: Components, staging: usize) -> Step {
    let (format, selectors) = format_of(cu, instruction);
    if let Some(format) = format {
        buffer::run(
            cu,
            &Request {
                result: Some(staging),
                ..Request::new(Transfer::Load(format.layout()), instruction)
            },
        )?;
    }
    for lane in lanes::active(cu.wave.exec()) {
        let texel = staged_texel(cu, staging, lane);
        for component in 0..components.count {
            let convert = |format: Format| {
                components.pack(format.select(texel, selectors, component), format)
            };
            components.write(cu, instruction, lane, component, format.map_or(0, convert));
        }
    }
    Ok(())
}

fn store(cu: &mut Cu, instruction: &Instruction, components: Components, staging: usize) -> Step {
    let Some(format) = format_of(cu, instruction).0 else {
        return Ok(());
    };
    for lane in lanes::active(cu.wave.exec()) {
        let texel = format.texel(|channel| {
            if channel < components.count {
                components.read(cu, instruction, lane, channel, format)
            } else {
                0.0
            }
        });
        for (index, word) in cu.wave.vgprs[staging..].iter_mut().enumerate() {
            word[lane] = (texel >> (32 * index)) as u32;
        }
    }
    buffer::run(
        cu,
        &Request {
            data: staging,
            ..Request::new(Transfer::Store(format.layout()), instruction)
        },
    )
}

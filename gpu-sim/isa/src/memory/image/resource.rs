//! An image descriptor, and where it puts each texel.
//!
//! The fields are those of "Image Resource" in each ISA manual. The manuals do not describe layouts.
//! The linear ones here are what AMD's addrlib reports, and so what RADV and ROCr rely on.

use crate::arch::Family;
use crate::image_access::Dimension;
use crate::memory::format::Format;

/// The place of a field in a descriptor: its first bit and its width.
pub type Field = (usize, u32);

/// Reads a field, which may span two words.
pub fn field(words: &[u32], (first, width): Field) -> u32 {
    let next = words.get(first / 32 + 1).copied().unwrap_or(0);
    let pair = u64::from(next) << 32 | u64::from(words[first / 32]);
    (pair >> (first % 32) & ((1 << width) - 1)) as u32
}

/// The fields that move between generations.
struct Fields {
    format: Field,
    width: Field,
    height: Field,
    depth: Field,
    pitch: Field,
    base_level: Field,
    last_level: Field,
    max_mip: Field,
    base_array: Field,
}

const GFX9: Fields = Fields {
    format: (52, 10),
    width: (64, 14),
    height: (78, 14),
    depth: (128, 13),
    pitch: (141, 16),
    base_level: (108, 4),
    last_level: (112, 4),
    max_mip: (188, 4),
    base_array: (160, 13),
};
const GFX10: Fields = Fields {
    format: (52, 9),
    width: (62, 14),
    pitch: (128, 14),
    max_mip: (164, 4),
    base_array: (144, 13),
    ..GFX9
};
const GFX11: Fields = Fields {
    format: (52, 8),
    max_mip: (48, 4),
    ..GFX10
};
const GFX12: Fields = Fields {
    format: (49, 8),
    width: (62, 16),
    height: (78, 16),
    depth: (128, 14),
    pitch: (128, 16),
    base_level: (57, 5),
    last_level: (111, 5),
    max_mip: (44, 5),
    base_array: (144, 14),
};
const BASE_ADDRESS_HI: Field = (32, 8);
const DST_SEL: Field = (96, 12);
const SW_MODE: Field = (116, 5);
const TYPE: Field = (124, 4);
const COMPRESSION_EN: Field = (213, 1);
/// `SQ_RSRC_IMG_1D`. Lower types are not images.
const FIRST_IMAGE_TYPE: u32 = 8;

/// One level of detail.
#[derive(Clone, Copy, Default)]
pub struct Level {
    /// In texels. The third is the depth of a volume, or the number of slices that can be reached.
    pub size: [u32; 3],
    /// In bytes: its place in a slice, and the distance between its rows.
    offset: u64,
    row_pitch: u64,
}

/// An image, as eight scalar registers describe it.
pub struct Resource {
    pub dimension: Dimension,
    pub format: Format,
    /// Three bits for each result that say where it comes from.
    pub selectors: u32,
    /// The levels that can be reached, from `BASE_LEVEL` on.
    pub levels: Vec<Level>,
    base: u64,
    swizzle_mode: u32,
    pipe_bank_xor: u64,
    slice_pitch: u64,
}

impl Resource {
    /// `None` for a null descriptor. The error says what the simulator lacks.
    pub fn read(words: &[u32], family: Family, is_graphics: bool) -> Result<Option<Self>, String> {
        let fields = match family {
            Family::Gfx9 => GFX9,
            Family::Gfx10 => GFX10,
            Family::Gfx11 => GFX11,
            Family::Gfx12 => GFX12,
        };
        let get = |place| field(words, place);
        let code = get(fields.format);
        let Some(kind) = get(TYPE)
            .checked_sub(FIRST_IMAGE_TYPE)
            .filter(|_| code != 0)
        else {
            return Ok(None);
        };
        let dimension = Dimension::ALL[kind as usize];
        let format = Format::of_image(code, family)
            .ok_or_else(|| format!(" on an image of format {code:#x}"))?;
        if dimension.is_multisampled() {
            return Err(" on a multisampled image".into());
        }
        // From gfx12 on, compression is the memory system's own affair.
        if family < Family::Gfx12 && get(COMPRESSION_EN) != 0 && !is_graphics {
            return Err(" on a compressed image".into());
        }

        let width = get(fields.width) + 1;
        let height = match dimension.axes() {
            1 => 1,
            _ => get(fields.height) + 1,
        };
        let count = get(fields.max_mip) + 1;
        let has_slices = dimension.is_array() || dimension == Dimension::Volume;
        // After gfx9 the pitch shares its bits with the depth, and counts only if it is wider.
        let pitch = get(fields.pitch) + 1;
        let has_pitch = family == Family::Gfx9 || !has_slices && count == 1 && pitch > width;
        let chain = Chain {
            size: [width, height],
            count,
            texel: format.bytes() as u64,
            pitch: has_pitch.then_some(pitch.into()),
        };
        let swizzle_mode = get(SW_MODE);
        let (mut levels, slice_pitch) = match family {
            _ if swizzle_mode != 0 => chain.swizzled(),
            Family::Gfx9 => chain.linear_gfx9(),
            Family::Gfx10 | Family::Gfx11 => chain.linear_gfx10(256),
            Family::Gfx12 => chain.linear_gfx10(128),
        };

        let first_slice = match dimension {
            Dimension::Volume => 0,
            _ => get(fields.base_array),
        };
        // An array's DEPTH is its last slice.
        let depth = get(fields.depth) + 1;
        for (index, level) in levels.iter_mut().enumerate() {
            level.size[2] = match dimension {
                Dimension::Volume => (depth >> index).max(1),
                _ if has_slices => depth.saturating_sub(first_slice).max(1),
                _ => 1,
            };
        }
        let (first, last) = (get(fields.base_level), get(fields.last_level));
        if first > last || last >= count {
            return Err(format!(
                " on levels {first} to {last} of an image with {count}"
            ));
        }
        levels.truncate(last as usize + 1);
        levels.drain(..first as usize);
        let address = u64::from(get(BASE_ADDRESS_HI)) << 40 | u64::from(words[0]) << 8;
        let base = ((address << 16) as i64 >> 16) as u64;
        // The address's bits inside a block are not an offset. They are XORed into the pipe and bank.
        let within_block = base % block_bytes(swizzle_mode, family);
        let base = base - within_block;
        Ok(Some(Self {
            dimension,
            format,
            selectors: get(DST_SEL),
            levels,
            base: base.wrapping_add(u64::from(first_slice) * slice_pitch),
            swizzle_mode,
            pipe_bank_xor: within_block >> 8,
            slice_pitch,
        }))
    }

    /// Where a texel is, unless it lies outside the image.
    pub fn address(&self, level: usize, position: [u32; 3]) -> Option<u64> {
        let level = self.levels.get(level)?;
        if (0..3).any(|axis| position[axis] >= level.size[axis]) {
            return None;
        }
        let [x, y, slice] = position.map(u64::from);
        let texel = self.format.bytes() as u64;
        let within = if self.swizzle_mode == 0 {
            y * level.row_pitch + x * texel
        } else {
            // This is not the hardware's order. Like that, it is wrong for whoever reads the image
            // as a linear one, or with another mode.
            let [width, height, _] = level.size.map(u64::from);
            let turned = (x + u64::from(self.swizzle_mode) + self.pipe_bank_xor) % width;
            ((height - 1 - y) * width + (width - 1 - turned)) * texel
        };
        let offset = slice * self.slice_pitch + level.offset + within;
        Some(self.base.wrapping_add(offset))
    }
}

/// The size of a swizzle mode's blocks, by addrlib's `AddrSwizzleMode` and `Addr3SwizzleMode`.
fn block_bytes(swizzle_mode: u32, family: Family) -> u64 {
    match (family, swizzle_mode) {
        (Family::Gfx12, 2 | 5) => 4 << 10,
        (Family::Gfx12, 3 | 6) => 64 << 10,
        (Family::Gfx12, 4 | 7) => 256 << 10,
        (_, 0..=3) => 256,
        (_, 4..=7 | 20..=23) => 4 << 10,
        (_, 8..=19 | 24..=27) => 64 << 10,
        _ => 256 << 10,
    }
}

/// All the levels of one slice. Each layout gives them and the bytes from one slice to the next.
struct Chain {
    size: [u32; 2],
    count: u32,
    texel: u64,
    /// The descriptor's `PITCH`, where it has one.
    pitch: Option<u64>,
}

impl Chain {
    /// Sizes round down from level to level.
    fn level(&self, index: u32, offset: u64, row_pitch: u64) -> Level {
        let [width, height] = self.size.map(|size| (size >> index).max(1));
        Level {
            size: [width, height, 1],
            offset,
            row_pitch,
        }
    }

    /// The room that a level takes rounds up.
    fn room(&self, index: u32) -> [u64; 2] {
        self.size.map(|size| u64::from(size).div_ceil(1 << index))
    }

    /// The levels lie one below another, largest first. With several, `PITCH` counts all their rows.
    fn linear_gfx9(&self) -> (Vec<Level>, u64) {
        let ([width, height], stated) = (self.room(0), self.pitch.unwrap_or(0));
        let (row_pitch, rows) = if self.count == 1 {
            (stated * self.texel, height)
        } else {
            ((width * self.texel).next_multiple_of(256), stated)
        };
        let (mut levels, mut offset) = (Vec::new(), 0);
        for index in 0..self.count {
            levels.push(self.level(index, offset, row_pitch));
            offset += self.room(index)[1] * row_pitch;
        }
        (levels, rows * row_pitch)
    }

    /// The smallest level comes first. Each takes as much room as if its rows were aligned to 256.
    fn linear_gfx10(&self, row_alignment: u64) -> (Vec<Level>, u64) {
        let (mut levels, mut offset) = (Vec::new(), 0);
        for index in (0..self.count).rev() {
            let [width, height] = self.room(index);
            let row_pitch =
                (self.pitch.unwrap_or(width) * self.texel).next_multiple_of(row_alignment);
            levels.push(self.level(index, offset, row_pitch));
            offset += height * row_pitch.next_multiple_of(256);
        }
        levels.reverse();
        (levels, offset)
    }

    /// The levels have no padding, so that they fit in whatever the hardware's layout takes.
    fn swizzled(&self) -> (Vec<Level>, u64) {
        let (mut levels, mut offset) = (Vec::new(), 0);
        for index in 0..self.count {
            let level = self.level(index, offset, 0);
            offset += u64::from(level.size[0]) * u64::from(level.size[1]) * self.texel;
            levels.push(level);
        }
        (levels, offset)
    }
}

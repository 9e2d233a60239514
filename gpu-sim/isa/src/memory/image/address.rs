//! What each lane's address registers ask of an image.

use super::resource::Resource;
use super::sampler::Point;
use crate::float::Float;
use crate::image_access::{AddressParts, Detail, ImageAccess, Sampling};
use crate::value::Half;
use crate::wave::{POISON, Wave};

/// The address operand of one instruction.
pub struct Address<'a> {
    wave: &'a Wave,
    access: &'a ImageAccess,
    image: &'a Resource,
    parts: AddressParts,
}

impl<'a> Address<'a> {
    pub fn new(wave: &'a Wave, access: &'a ImageAccess, image: &'a Resource) -> Self {
        Self {
            wave,
            access,
            image,
            parts: access.address_parts(image.dimension),
        }
    }

    /// Value `index` of those that start at the address's word `first`.
    fn bits(&self, lane: usize, first: usize, index: usize, halves: bool) -> u32 {
        let word = first + if halves { index / 2 } else { index };
        // On gfx9 the descriptor can ask for a register that no instruction has named.
        let register = self.wave.vgprs.get(self.access.address_register(word));
        let bits = register.map_or(POISON, |lanes| lanes[lane]);
        if halves {
            bits >> (index % 2 * 16) & 0xffff
        } else {
            bits
        }
    }

    fn float(&self, lane: usize, first: usize, index: usize, halves: bool) -> f64 {
        let bits = self.bits(lane, first, index, halves);
        if halves {
            Half(bits as u16).widen()
        } else {
            f32::from_bits(bits).into()
        }
    }

    /// Value `index` of the coordinates and what follows them, as an integer.
    pub fn integer(&self, lane: usize, index: usize) -> u32 {
        self.bits(lane, self.parts.body, index, self.access.a16)
    }

    fn coordinate(&self, lane: usize, index: usize) -> f64 {
        self.float(lane, self.parts.body, index, self.access.a16)
    }

    /// The index of the value that follows the coordinates and the slice.
    fn last(&self) -> usize {
        self.parts.axes + usize::from(self.parts.has_slice)
    }

    /// Where the texel of a load, a store or an atomic is, unless it lies outside the image.
    pub fn texel(&self, lane: usize, has_level: bool) -> Option<u64> {
        let mut position = [0; 3];
        for (axis, place) in position.iter_mut().enumerate().take(self.parts.axes) {
            *place = self.integer(lane, axis);
        }
        if self.parts.has_slice {
            position[2] = self.integer(lane, self.parts.axes);
        }
        let level = if has_level {
            self.integer(lane, self.last())
        } else {
            0
        };
        self.image.address(level as usize, position)
    }

    /// What a lane samples.
    pub fn point(&self, lane: usize, sampling: Sampling, unnormalized: bool) -> Point {
        let parts = self.parts;
        let mut point = Point {
            coordinates: [0.0; 3],
            slice: 0.0,
            offset: [0; 3],
            detail: self.detail(lane, sampling.detail, unnormalized),
            least_detail: f64::NEG_INFINITY,
        };
        for axis in 0..parts.axes {
            point.coordinates[axis] = self.coordinate(lane, axis);
            if sampling.has_offset {
                // Each byte holds a signed offset of 6 bits.
                let byte = self.bits(lane, 0, 0, false) >> (8 * axis);
                point.offset[axis] = ((byte << 2) as i8 >> 2).into();
            }
        }
        if parts.has_slice {
            point.slice = self.coordinate(lane, parts.axes);
        }
        if sampling.has_bias {
            point.detail += self.float(lane, parts.bias, 0, self.access.a16);
        }
        if sampling.has_clamp {
            point.least_detail = self.coordinate(lane, self.last());
        }
        point
    }

    /// The level of detail: the logarithm of the longer of the two gradients, in texels.
    fn detail(&self, lane: usize, detail: Detail, unnormalized: bool) -> f64 {
        let gradient = |direction: usize, axis: usize| {
            if detail == Detail::Gradients {
                return self.float(lane, self.parts.gradients[direction], axis, self.access.g16);
            }
            // A quad's second lane lies right of its first, and its third below.
            let first = lane & !3;
            self.coordinate(first + 1 + direction, axis) - self.coordinate(first, axis)
        };
        let squared_length = |direction: usize| -> f64 {
            let size = self.image.levels[0].size;
            let scale = |axis: usize| {
                if unnormalized {
                    1.0
                } else {
                    f64::from(size[axis])
                }
            };
            (0..self.parts.axes)
                .map(|axis| (gradient(direction, axis) * scale(axis)).powi(2))
                .sum()
        };
        match detail {
            Detail::Zero => 0.0,
            Detail::Explicit => self.coordinate(lane, self.last()),
            Detail::Implicit | Detail::Gradients => {
                squared_length(0).max(squared_length(1)).log2() / 2.0
            }
        }
    }
}

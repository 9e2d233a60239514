//! A sampler descriptor, and the texels and weights that it makes of a coordinate.
//!
//! The fields are those of "Image Sampler" in each ISA manual.

use super::resource::{Field, Resource, field};
use crate::arch::Family;
use crate::image_access::Dimension;

const CLAMP_X: usize = 0;
const FORCE_UNNORMALIZED: Field = (15, 1);
const TRUNC_COORD: Field = (27, 1);
const FILTER_MODE: Field = (29, 2);
const MIN_LOD: usize = 32;
const LOD_BIAS: Field = (64, 14);
/// The low bit of each says bilinear. The high bit says anisotropic, which is not modelled.
const XY_MAG_FILTER: Field = (84, 1);
const XY_MIN_FILTER: Field = (86, 1);
const Z_FILTER: Field = (88, 2);
const MIP_FILTER: Field = (90, 2);
const BORDER_COLOR_TYPE: Field = (126, 2);

/// The values of `Z_FILTER` and `MIP_FILTER`.
const FILTER_NONE: u32 = 0;
const FILTER_POINT: u32 = 1;

/// Coordinates and levels of detail have 8 bits after the point.
const STEPS: f64 = 256.0;

/// A texel's share in a result.
#[derive(Clone, Copy, Default)]
pub struct Tap {
    /// `None` for the border.
    pub address: Option<u64>,
    pub weight: f64,
}

/// What one lane samples.
#[derive(Clone, Copy)]
pub struct Point {
    pub coordinates: [f64; 3],
    pub slice: f64,
    /// In texels.
    pub offset: [i64; 3],
    /// The level of detail, before the sampler's bias and limits.
    pub detail: f64,
    pub least_detail: f64,
}

/// How to sample, as four scalar registers describe it.
pub struct Sampler {
    pub unnormalized: bool,
    pub border: [f64; 4],
    address_modes: [u32; 3],
    truncates: bool,
    magnifies_linearly: bool,
    minifies_linearly: bool,
    z_filter: u32,
    mip_filter: u32,
    bias: f64,
    detail_limits: [f64; 2],
}

impl Sampler {
    /// The error says what the simulator lacks.
    pub fn read(words: &[u32], family: Family) -> Result<Self, &'static str> {
        let get = |place| field(words, place);
        if get(FILTER_MODE) != 0 {
            return Err(" with a minimum or maximum filter");
        }
        let border = match get(BORDER_COLOR_TYPE) {
            0 => [0.0; 4],
            1 => [0.0, 0.0, 0.0, 1.0],
            2 => [1.0; 4],
            _ => return Err(" with a table of border colours"),
        };
        let limit_bits = if family == Family::Gfx12 { 13 } else { 12 };
        let limit = |index: u32| get((MIN_LOD + (index * limit_bits) as usize, limit_bits));
        Ok(Self {
            unnormalized: get(FORCE_UNNORMALIZED) != 0,
            border,
            address_modes: [0, 1, 2].map(|axis| get((CLAMP_X + 3 * axis, 3))),
            truncates: get(TRUNC_COORD) != 0,
            magnifies_linearly: get(XY_MAG_FILTER) != 0,
            minifies_linearly: get(XY_MIN_FILTER) != 0,
            z_filter: get(Z_FILTER),
            mip_filter: get(MIP_FILTER),
            bias: f64::from((get(LOD_BIAS) << 18) as i32 >> 18) / STEPS,
            detail_limits: [0, 1].map(|index| f64::from(limit(index)) / STEPS),
        })
    }

    /// Adds the taps of a filtered sample.
    pub fn filter(&self, image: &Resource, point: &Point, taps: &mut Vec<Tap>) {
        let detail = self.detail(point);
        let linear = if detail > 0.0 {
            self.minifies_linearly
        } else {
            self.magnifies_linearly
        };
        // Integers are never blended.
        let blends = !image.format.is_integer();
        let linear_in_z = match self.z_filter {
            FILTER_NONE => linear,
            filter => filter != FILTER_POINT,
        };
        let linear = [linear, linear, linear_in_z].map(|linear| linear && blends);
        for (level, share) in self.levels(image, detail, blends) {
            if share == 0.0 {
                continue;
            }
            let [xs, ys, zs] = self.footprint(image, level, point, linear);
            for corner in 0..8 {
                let [x, y, z] = [xs[corner & 1], ys[corner >> 1 & 1], zs[corner >> 2]];
                let weight = share * x.1 * y.1 * z.1;
                if weight != 0.0 {
                    let address = locate(image, level, [x.0, y.0, z.0]);
                    taps.push(Tap { address, weight });
                }
            }
        }
    }

    /// Adds the four texels around a point, from the lower left one, anticlockwise.
    pub fn gather(&self, image: &Resource, point: &Point, taps: &mut Vec<Tap>) {
        let [(level, _), _] = self.levels(image, self.detail(point), false);
        let [xs, ys, zs] = self.footprint(image, level, point, [true, true, false]);
        for (column, row) in [(0, 1), (1, 1), (1, 0), (0, 0)] {
            taps.push(Tap {
                address: locate(image, level, [xs[column].0, ys[row].0, zs[0].0]),
                weight: 1.0,
            });
        }
    }

    fn detail(&self, point: &Point) -> f64 {
        let [least, most] = self.detail_limits;
        let biased = (point.detail + self.bias).max(point.least_detail);
        (biased.max(least).min(most) * STEPS).round() / STEPS
    }

    /// Two levels, each with its share.
    fn levels(&self, image: &Resource, detail: f64, blends: bool) -> [(usize, f64); 2] {
        let detail = detail.min((image.levels.len() - 1) as f64);
        let level = match self.mip_filter {
            FILTER_NONE => 0.0,
            filter if filter == FILTER_POINT || !blends => (detail + 0.5).floor(),
            _ => detail,
        };
        let finer = level as usize;
        [(finer, 1.0 - level.fract()), (finer + 1, level.fract())]
    }

    /// Along each axis, two texels with their weights. `None` is the border.
    fn footprint(
        &self,
        image: &Resource,
        level: usize,
        point: &Point,
        linear: [bool; 3],
    ) -> [[(Option<u32>, f64); 2]; 3] {
        let size = image.levels[level].size;
        std::array::from_fn(|axis| {
            if axis >= image.dimension.axes() {
                let is_slice = axis == 2 && image.dimension != Dimension::Volume;
                let slice = (point.slice.round_ties_even() as u32).min(size[2] - 1);
                let only = Some(if is_slice { slice } else { 0 });
                return [(only, 1.0), (only, 0.0)];
            }
            let (length, mode) = (size[axis], self.address_modes[axis]);
            let scale = if self.unnormalized { 1 } else { length };
            let mut texels = point.coordinates[axis] * f64::from(scale) + point.offset[axis] as f64;
            match mode {
                CLAMP_HALF_BORDER => texels = texels.clamp(0.0, length.into()),
                MIRROR_ONCE_HALF_BORDER => texels = texels.abs().min(length.into()),
                _ => {}
            }
            // The limit keeps the arithmetic below from overflowing.
            let steps = (texels * STEPS).clamp(-1e15, 1e15);
            let fixed = match (linear[axis], self.truncates) {
                (true, _) => steps.round_ties_even() - STEPS / 2.0,
                (false, true) => steps.floor(),
                (false, false) => steps.round_ties_even(),
            } as i64;
            let first = fixed >> 8;
            let fraction = if linear[axis] {
                (fixed & 255) as f64 / STEPS
            } else {
                0.0
            };
            [(first, 1.0 - fraction), (first + 1, fraction)]
                .map(|(index, weight)| (wrap(index, length, mode), weight))
        })
    }
}

/// The values of `CLAMP_X`. The two that follow clamp to the border, the second after one mirroring.
const WRAP: u32 = 0;
const MIRROR: u32 = 1;
const CLAMP_LAST_TEXEL: u32 = 2;
const MIRROR_ONCE_LAST_TEXEL: u32 = 3;
const CLAMP_HALF_BORDER: u32 = 4;
const MIRROR_ONCE_HALF_BORDER: u32 = 5;
const CLAMP_BORDER: u32 = 6;

/// Applies an address mode to a texel's index.
fn wrap(index: i64, length: u32, mode: u32) -> Option<u32> {
    let length = i64::from(length);
    let mirrored_once = if index < 0 { -1 - index } else { index };
    let index = match mode {
        WRAP => index.rem_euclid(length),
        MIRROR => {
            let within_two = index.rem_euclid(2 * length);
            within_two.min(2 * length - 1 - within_two)
        }
        CLAMP_LAST_TEXEL => index.clamp(0, length - 1),
        MIRROR_ONCE_LAST_TEXEL => mirrored_once.min(length - 1),
        CLAMP_HALF_BORDER | CLAMP_BORDER => index,
        _ => mirrored_once,
    };
    (0..length).contains(&index).then_some(index as u32)
}

fn locate(image: &Resource, level: usize, [x, y, z]: [Option<u32>; 3]) -> Option<u64> {
    image.address(level, [x?, y?, z?])
}

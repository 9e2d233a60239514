//! Where the levels, slices and rows of an image lie.
//!
//! A descriptor cannot state these, but for the pitch of a single plane. The texture unit works them
//! out, by the rules of `HwlComputeSurfaceInfoLinear` and gfx12's `GetMipOffset` in AMD's addrlib.

use super::Unsuitable;
use crate::memory::Region;
use crate::target::generation::{ImageFormat, LevelOrder};

/// An image starts at a multiple of this, and so does each row of pitched memory that it lies in.
pub const ALIGNMENT: u64 = 256;
/// The most texels along x or y.
pub const MAX_SIDE: u32 = 16384;
/// The most slices of a volume, and the most layers.
pub const MAX_SLICES: u32 = 8192;

/// The dimensions that an image has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    /// One.
    Line,
    /// Two.
    Plane,
    /// Three.
    Volume,
    /// One, in layers.
    Lines,
    /// Two, in layers.
    Planes,
}

impl Geometry {
    pub(super) fn has_slices(self) -> bool {
        !matches!(self, Self::Line | Self::Plane)
    }
}

/// An image's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    /// Its dimensions.
    pub geometry: Geometry,
    /// Its width, its height, and its depth or layers. What it lacks is 1.
    pub size: [u32; 3],
    /// How many levels of detail it has.
    pub levels: u32,
}

impl ImageShape {
    /// Fails unless a descriptor can state it.
    fn check(self) -> Result<(), Unsuitable> {
        let [width, height, slices] = self.size;
        if self.size.contains(&0) || width.max(height) > MAX_SIDE || slices > MAX_SLICES {
            return Err(Unsuitable(format!(
                "an image cannot have {width} × {height} × {slices} texels: each size is at least 1, and \
                 at most {MAX_SIDE} × {MAX_SIDE} × {MAX_SLICES}"
            )));
        }
        let depth = if self.geometry == Geometry::Volume {
            slices
        } else {
            1
        };
        let most = width.max(height).max(depth).ilog2() + 1;
        if !(1..=most).contains(&self.levels) {
            return Err(Unsuitable(format!(
                "an image of {width} × {height} × {depth} texels has 1 to {most} levels, not {}",
                self.levels
            )));
        }
        Ok(())
    }

    /// Each level is half as large as the one before, rounded down. All have every layer.
    fn size_of(self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|size| (size >> level).max(1));
        match self.geometry {
            Geometry::Volume => [width, height, depth],
            _ => [width, height, self.size[2]],
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Tiling {
    /// With the bytes between rows, if the image is one plane and those were chosen.
    Linear(Option<u64>),
    /// With what its maker's descriptor has in SW_MODE, in gfx9's PITCH, and in the word about
    /// compression.
    Swizzled {
        mode: u32,
        pitch: u32,
        compression: u32,
    },
}

/// One level of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// In texels.
    pub size: [u32; 3],
    /// Where it lies, counted from the image's start.
    pub region: Region,
}

/// An image's arrangement in memory, on one generation of GPUs.
///
/// For a swizzled image, the levels' regions say where the texels would be if they had no padding
/// and were in order. That gives each texel an address inside the image's memory as its name, which
/// [`texel_named`](Self::texel_named) reads. The texel is not there.
#[derive(Clone, Copy)]
pub struct Layout {
    pub(super) gpu: &'static ImageFormat,
    pub(super) tiling: Tiling,
    /// Its size.
    pub shape: ImageShape,
    /// The size of a texel.
    pub texel_bytes: u32,
}

impl Layout {
    pub(super) fn new(
        gpu: &'static ImageFormat,
        shape: ImageShape,
        texel_bytes: u32,
        tiling: Tiling,
    ) -> Result<Self, Unsuitable> {
        shape.check()?;
        Ok(Self {
            gpu,
            tiling,
            shape,
            texel_bytes,
        })
    }

    /// The layout of a new image.
    pub fn linear(
        gpu: &'static ImageFormat,
        shape: ImageShape,
        texel_bytes: u32,
    ) -> Result<Self, Unsuitable> {
        Self::new(gpu, shape, texel_bytes, Tiling::Linear(None))
    }

    /// A plane in memory whose rows are `pitch` bytes apart.
    pub fn pitched(
        gpu: &'static ImageFormat,
        [width, height]: [u32; 2],
        texel_bytes: u32,
        pitch: u64,
    ) -> Result<Self, Unsuitable> {
        let row = u64::from(width) * u64::from(texel_bytes);
        let most = gpu.max_pitch() * u64::from(texel_bytes);
        if !pitch.is_multiple_of(ALIGNMENT) || !(row..=most).contains(&pitch) {
            return Err(Unsuitable(format!(
                "the pitch, {pitch}, must be a multiple of {ALIGNMENT}, from the row's {row} bytes up to {most}"
            )));
        }
        let shape = ImageShape {
            geometry: Geometry::Plane,
            size: [width, height, 1],
            levels: 1,
        };
        Self::new(gpu, shape, texel_bytes, Tiling::Linear(Some(pitch)))
    }

    /// Whether only image instructions can find its texels.
    pub fn is_swizzled(&self) -> bool {
        matches!(self.tiling, Tiling::Swizzled { .. })
    }

    /// Whether a GPU with these images finds the texels where this layout has them.
    pub fn suits(&self, gpu: &ImageFormat) -> bool {
        self.gpu == gpu
    }

    /// The bytes between a level's rows, and those that one of its slices takes.
    fn room(&self, level: u32) -> (u64, u64) {
        let texel = u64::from(self.texel_bytes);
        let Tiling::Linear(chosen) = self.tiling else {
            let [width, height, _] = self.shape.size_of(level).map(u64::from);
            return (width * texel, width * texel * height);
        };
        // The room for a level rounds up, although its size rounds down.
        let [width, height, _] = self
            .shape
            .size
            .map(|size| u64::from(size.div_ceil(1 << level)));
        let width = match self.gpu.level_order {
            LevelOrder::LargestFirst => self.shape.size[0].into(),
            LevelOrder::SmallestFirst => width,
        };
        let pitch = chosen.unwrap_or((width * texel).next_multiple_of(self.gpu.row_alignment));
        (pitch, pitch.next_multiple_of(ALIGNMENT) * height)
    }

    /// Each slice holds all its levels.
    pub(super) fn slice_pitch(&self) -> u64 {
        (0..self.shape.levels).map(|level| self.room(level).1).sum()
    }

    /// The memory that it takes. A swizzled image takes at least this much.
    pub fn bytes(&self) -> u64 {
        self.slice_pitch() * u64::from(self.shape.size[2])
    }

    /// One of its levels.
    pub fn level(&self, level: u32) -> Level {
        let before = match self.gpu.level_order {
            LevelOrder::LargestFirst => 0..level,
            LevelOrder::SmallestFirst => level + 1..self.shape.levels,
        };
        Level {
            size: self.shape.size_of(level),
            region: Region {
                address: before.map(|other| self.room(other).1).sum(),
                pitch: self.room(level).0,
                slice: self.slice_pitch(),
            },
        }
    }

    /// The level and the position of the texel that starts at `offset`, if one does.
    pub fn texel_named(&self, offset: u64) -> Option<(u32, [u32; 3])> {
        let (slice, within) = (offset / self.slice_pitch(), offset % self.slice_pitch());
        let texel = u64::from(self.texel_bytes);
        (0..self.shape.levels).find_map(|index| {
            let Level { size, region } = self.level(index);
            let within = within.checked_sub(region.address)?;
            let position = [within % region.pitch / texel, within / region.pitch, slice];
            let is_inside = (0..3).all(|axis| position[axis] < size[axis].into());
            (is_inside && within.is_multiple_of(texel))
                .then(|| (index, position.map(|at| at as u32)))
        })
    }
}

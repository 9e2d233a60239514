//! Copies to, from and between images. They are linear, so each is a copy of a box of bytes.

use coxa_core::Core;
use hsa_backend::{Extent, Region};

use super::objects::Image;
use super::texel::encode;
use crate::copy::Transfer;
use crate::error::{Result, ensure};

/// A clear uploads at most this many texels at a time.
const CLEAR_TEXELS: u32 = 1 << 16;

impl Image {
    /// The box of `range` texels at `offset`, in bytes.
    fn part(&self, offset: [u32; 3], range: [u32; 3]) -> Result<(Region, Extent)> {
        let size = self.arrangement.size;
        ensure!(
            (0..3)
                .all(|axis| u64::from(offset[axis]) + u64::from(range[axis]) <= size[axis].into()),
            INVALID_ARGUMENT,
            "{range:?} texels at {offset:?} run past the image's {size:?}"
        );
        let texel = u64::from(self.arrangement.format.bytes());
        let in_bytes = |[x, y, z]: [u32; 3]| [u64::from(x) * texel, y.into(), z.into()];
        let whole = Region {
            address: self.address,
            ..self.arrangement.region
        };
        let [width, height, depth] = in_bytes(range);
        let extent = Extent {
            width,
            height,
            depth,
        };
        Ok((whole.at(in_bytes(offset)), extent))
    }

    /// # Safety
    ///
    /// The image's data and the box at `from` must be the application's.
    pub unsafe fn import(
        &self,
        core: &'static Core,
        from: Region,
        [offset, range]: [[u32; 3]; 2],
    ) -> Result {
        let (to, extent) = self.part(offset, range)?;
        // SAFETY: the caller's promise.
        unsafe { run(core, to, at_least_packed(from, extent), extent) }
    }

    /// # Safety
    ///
    /// The image's data and the box at `to` must be the application's.
    pub unsafe fn export(
        &self,
        core: &'static Core,
        to: Region,
        [offset, range]: [[u32; 3]; 2],
    ) -> Result {
        let (from, extent) = self.part(offset, range)?;
        // SAFETY: the caller's promise.
        unsafe { run(core, at_least_packed(to, extent), from, extent) }
    }

    /// # Safety
    ///
    /// The data of both images must be the application's.
    pub unsafe fn copy_from(
        &self,
        core: &'static Core,
        offset: [u32; 3],
        source: &Self,
        [source_offset, range]: [[u32; 3]; 2],
    ) -> Result {
        let formats = [source, self].map(|image| image.arrangement.format);
        ensure!(
            formats[0] == formats[1],
            INVALID_ARGUMENT,
            "a copy converts nothing, and the formats differ: {formats:?}"
        );
        let (from, _) = source.part(source_offset, range)?;
        // SAFETY: the caller's promise.
        unsafe { self.import(core, from, [offset, range]) }
    }

    /// `colour` has the bits of four floats or integers, as a kernel would write them.
    ///
    /// # Safety
    ///
    /// The image's data must be the application's.
    pub unsafe fn clear(
        &self,
        core: &'static Core,
        colour: [u32; 4],
        [offset, range]: [[u32; 3]; 2],
    ) -> Result {
        self.part(offset, range)?;
        let columns = range[0].clamp(1, CLEAR_TEXELS);
        let rows = range[1].clamp(1, CLEAR_TEXELS / columns);
        let texels = encode(self.arrangement.format, colour).repeat((columns * rows) as usize);
        let from = Region {
            address: texels.as_ptr() as u64,
            pitch: 0,
            slice: 0,
        };
        for z in 0..range[2] {
            for y in (0..range[1]).step_by(rows as usize) {
                for x in (0..range[0]).step_by(columns as usize) {
                    let start = [offset[0] + x, offset[1] + y, offset[2] + z];
                    let piece = [columns.min(range[0] - x), rows.min(range[1] - y), 1];
                    // SAFETY: the caller's promise, and `texels` is as large as any piece.
                    unsafe { self.import(core, from, [start, piece]) }?;
                }
            }
        }
        Ok(())
    }
}

/// HSA raises a pitch that is too small for the box.
fn at_least_packed(region: Region, extent: Extent) -> Region {
    let pitch = region.pitch.max(extent.width);
    Region {
        address: region.address,
        pitch,
        slice: region.slice.max(pitch.saturating_mul(extent.height)),
    }
}

/// # Safety
///
/// As for [`Transfer::new`].
unsafe fn run(core: &'static Core, to: Region, from: Region, extent: Extent) -> Result {
    if extent.bytes() == 0 {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { Transfer::new(core, to, from, extent) }?.run()
}

//! Launches of the runtime's own kernels, whose sources are in `programs/`.

use std::sync::Arc;

use super::dispatch::Dispatch;
use super::kernel::{GpuAddresses, Kernel, KernelNames};
use super::shape::Shape;
use crate::abi::packet::Packet;
use crate::code::CodeObject;
use crate::error::{Error, Result};
use crate::image::ImageDescriptor;
use crate::memory::{Extent, Region};
use crate::signal::{Gate, SharedCount, Signal};

const BYTES_PER_WORK_ITEM: u64 = 16;
/// `column_in_row` in `blit.cl` counts on this.
const WORKGROUP_SIZE: u64 = 256;
/// The largest box of one launch. A packet counts work-items in 32 bits, and gfx12 numbers
/// workgroups along y and z in 16.
const LARGEST_TILE: Extent = Extent {
    width: BYTES_PER_WORK_ITEM << 31,
    height: 1 << 16,
    depth: 1 << 16,
};
/// No kernel here has more bytes of arguments, hidden ones included.
pub const MAX_PROGRAM_ARGUMENTS: u64 = 512;

/// The side of a workgroup of `coxa_copy_texels`.
const TEXEL_GROUP_SIDE: u16 = 16;

/// A copy between a box of an image and a box of memory.
#[derive(Clone, Copy)]
pub struct TexelCopy {
    /// From [`ImageDescriptor::for_copies`].
    pub image: ImageDescriptor,
    /// The size of a texel.
    pub texel_bytes: u32,
    /// The box's first texel.
    pub origin: [u32; 3],
    /// Its size in texels.
    pub size: [u32; 3],
    /// The other end.
    pub memory: Region,
    /// Whether the image is the destination.
    pub into_image: bool,
}

/// The runtime's own programs, loaded on one GPU.
pub struct Programs {
    copy_row: Kernel,
    fill_row: Kernel,
    copy: Kernel,
    fill: Kernel,
    await_count: Kernel,
    publish_count: Kernel,
    /// On GPUs that have images.
    copy_texels: Option<Kernel>,
    /// Sets up the global wave sync unit, on GPUs whose cooperative grids use it.
    pub arm_grid_barrier: Option<Kernel>,
    /// A packet that invalidates the instruction caches.
    pub invalidate_code: Packet,
}

impl Programs {
    /// Finds the kernels in their code object, which `owner` keeps loaded at `load_address`. It
    /// also keeps what the packet `invalidate_code` points to.
    pub fn new(
        object: &CodeObject,
        load_address: u64,
        invalidate_code: Packet,
        owner: Arc<dyn Send + Sync>,
        names: &KernelNames,
    ) -> Result<Self> {
        let find = |name: &str| {
            // These kernels ask for none of the GPU's addresses.
            let addresses = GpuAddresses::default();
            let kernel = Kernel::new(
                object.kernel(name)?,
                load_address,
                &addresses,
                Arc::default(),
                owner.clone(),
            );
            names.insert(&kernel);
            Some(kernel)
        };
        let missing = || Error::invalid_code("one of the runtime's own programs is missing");
        Ok(Self {
            copy_row: find("coxa_copy_row").ok_or_else(missing)?,
            fill_row: find("coxa_fill_row").ok_or_else(missing)?,
            copy: find("coxa_copy").ok_or_else(missing)?,
            fill: find("coxa_fill").ok_or_else(missing)?,
            await_count: find("coxa_await_count").ok_or_else(missing)?,
            publish_count: find("coxa_publish_count").ok_or_else(missing)?,
            copy_texels: find("coxa_copy_texels"),
            arm_grid_barrier: find("coxa_arm_grid_barrier"),
            invalidate_code,
        })
    }

    /// Calls `launch` with each launch that a copy takes. All but the very largest take one.
    #[inline]
    pub fn copy(
        &self,
        to: Region,
        from: Region,
        extent: Extent,
        launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        if is_one_row(extent) {
            return self.copy_row(to.address, from.address, extent.width, launch);
        }
        for_each_tile(&self.copy, extent, launch, |corner| {
            let to = to.at(corner);
            let from = from.at(corner);
            [
                to.address,
                to.pitch,
                to.slice,
                from.address,
                from.pitch,
                from.slice,
            ]
        })
    }

    /// The same for a row that is not empty, and that one launch covers.
    #[inline(always)]
    pub fn copy_row(
        &self,
        to: u64,
        from: u64,
        bytes: u64,
        launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        launch_row(&self.copy_row, bytes, [to, from], launch)
    }

    /// Calls `launch` with the one launch that a copy of texels takes.
    pub fn copy_texels(
        &self,
        copy: &TexelCopy,
        launch: impl FnOnce(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        let missing = || Error::invalid_code("this GPU has no image instructions");
        let kernel = self.copy_texels.as_ref().ok_or_else(missing)?;
        let Region {
            address,
            pitch,
            slice,
        } = copy.memory;
        let [left, top, first_layer] = copy.origin;
        let numbers = [
            left,
            top,
            first_layer,
            copy.texel_bytes,
            copy.into_image.into(),
        ];
        let arguments = [
            &copy.image.0.map(u32::to_le_bytes).as_flattened()[..32],
            [address, pitch, slice].map(u64::to_le_bytes).as_flattened(),
            numbers.map(u32::to_le_bytes).as_flattened(),
        ]
        .concat();
        let shape = Shape::simple(kernel, copy.size, [TEXEL_GROUP_SIDE, TEXEL_GROUP_SIDE, 1]);
        launch(&Dispatch::packed(kernel, &shape, &arguments))
    }

    /// Calls `launch` with the launch that waits at a gate.
    pub fn await_count(
        &self,
        count: &SharedCount,
        gate: &Gate,
        launch: impl FnOnce(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        let arguments = [count.counter, count.count, gate.0.address()];
        with_one_work_item(&self.await_count, arguments, launch)
    }

    /// Calls `launch` with the launch that advances a counter.
    pub fn publish_count(
        &self,
        count: &SharedCount,
        done: &Signal,
        launch: impl FnOnce(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        let arguments = [
            count.counter,
            count.wanted,
            count.count,
            done.address(),
            count.name,
        ];
        with_one_work_item(&self.publish_count, arguments, launch)
    }

    /// Calls `launch` with each launch that a fill takes.
    pub fn fill(
        &self,
        to: Region,
        extent: Extent,
        pattern: u64,
        launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        if is_one_row(extent) {
            return launch_row(&self.fill_row, extent.width, [to.address, pattern], launch);
        }
        for_each_tile(&self.fill, extent, launch, |corner| {
            let to = to.at(corner);
            [to.address, to.pitch, to.slice, pattern, 0, 0]
        })
    }
}

fn with_one_work_item<const N: usize>(
    kernel: &Kernel,
    arguments: [u64; N],
    launch: impl FnOnce(&Dispatch<'_>) -> Result<()>,
) -> Result<()> {
    let shape = Shape::simple(kernel, [1; 3], [1; 3]);
    let arguments = arguments.map(u64::to_le_bytes);
    launch(&Dispatch::packed(kernel, &shape, arguments.as_flattened()))
}

/// `operands` gives the kernel's arguments after the first, for the tile at a corner.
#[inline]
fn for_each_tile(
    kernel: &Kernel,
    extent: Extent,
    mut launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
    operands: impl Fn([u64; 3]) -> [u64; 6],
) -> Result<()> {
    if extent.bytes() == 0 {
        return Ok(());
    }
    let mut launch_tile = |(corner, tile): ([u64; 3], Extent)| {
        let columns = tile.width.div_ceil(BYTES_PER_WORK_ITEM);
        // Narrow boxes get tall workgroups, so that no lane idles.
        let group_x = columns.min(WORKGROUP_SIZE);
        let group_y = (WORKGROUP_SIZE / group_x).min(tile.height);
        // The first two words are the kernels' `Shape`.
        let mut words = [tile.width, group_x | group_y << 32, 0, 0, 0, 0, 0, 0];
        words[2..].copy_from_slice(&operands(corner));
        let grid = [columns as u32, tile.height as u32, tile.depth as u32];
        let shape = Shape::simple(kernel, grid, [group_x as u16, group_y as u16, 1]);
        launch(&Dispatch::packed(
            kernel,
            &shape,
            words.map(u64::to_le_bytes).as_flattened(),
        ))
    };
    let is_one_tile = extent.width <= LARGEST_TILE.width
        && extent.height <= LARGEST_TILE.height
        && extent.depth <= LARGEST_TILE.depth;
    if is_one_tile {
        launch_tile(([0; 3], extent))
    } else {
        extent.tiles(LARGEST_TILE).try_for_each(launch_tile)
    }
}

/// Whether one launch of a kernel for rows covers the box.
#[inline]
fn is_one_row(extent: Extent) -> bool {
    extent.is_linear() && (1..=LARGEST_TILE.width).contains(&extent.width)
}

/// `operands` are the kernel's arguments after the width.
#[inline(always)]
fn launch_row(
    kernel: &Kernel,
    width: u64,
    operands: [u64; 2],
    mut launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
) -> Result<()> {
    let columns = width.div_ceil(BYTES_PER_WORK_ITEM);
    let group = columns.min(WORKGROUP_SIZE);
    let shape = Shape::simple(kernel, [columns as u32, 1, 1], [group as u16, 1, 1]);
    let arguments = [width, operands[0], operands[1]].map(u64::to_le_bytes);
    launch(&Dispatch::packed(kernel, &shape, arguments.as_flattened()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::Hidden;
    use crate::target::generation::GENERATIONS;

    #[test]
    fn no_program_needs_much_room_or_an_address_of_its_gpu() {
        for generation in GENERATIONS {
            let object = CodeObject::parse(generation.programs).unwrap();
            for info in object.kernels() {
                assert!(u64::from(info.argument_size) <= MAX_PROGRAM_ARGUMENTS);
                for hidden in [
                    Hidden::Hostcall,
                    Hidden::Heap,
                    Hidden::PrivateBase,
                    Hidden::SharedBase,
                ] {
                    assert!(!info.has_hidden(hidden), "{} has {hidden:?}", info.name);
                }
            }
        }
    }
}

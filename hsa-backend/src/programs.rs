//! The runtime's own GPU programs: copy, fill and the trap handler. `programs/build` compiles them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, PAGE};

use crate::aql::packet::{self, Packet};
use crate::code::{CodeObject, Kernel, Module};
use crate::{Dispatch, Error, Extent, Gpu, Region, Result, Shape, shared};

const BYTES_PER_ITEM: u64 = 16;
const GROUP_SIZE: u64 = 256;
/// A packet counts work-items in 32 bits, and gfx12 numbers workgroups along y and z in 16.
const LARGEST: Extent = Extent { width: BYTES_PER_ITEM << 31, height: 1 << 16, depth: 1 << 16 };
/// Enough for the arguments of any kernel here.
pub const ARGUMENT_ROOM: u64 = 512;

pub(crate) struct Programs {
    copy: Kernel,
    fill: Kernel,
    pub arm_grid_barrier: Option<Kernel>,
    invalidate_code: Buffer,
    invalidate_code_words: usize,
}

impl Programs {
    /// Puts the programs in host memory, which takes no queue, and installs the trap handler.
    pub fn install(gpu: &'static Gpu) -> Result<Self> {
        let generation = gpu.model().generation;
        let module = Module::load_into_host_memory(gpu, CodeObject::parse(generation.programs)?)?;
        let missing = || Error::invalid_code("one of the runtime's own programs is missing");
        let (handler, _) = module.symbol("coxa_trap_handler").ok_or_else(missing)?;
        let words = packet::acquire_mem(generation.invalidate_code);
        let invalidate_code = Buffer::gtt(gpu.vm(), PAGE, Caching::Uncached)?;
        for (place, &word) in shared::slice::<AtomicU32>(&invalidate_code, 0, words.len()).iter().zip(&words)
        {
            place.store(word, Relaxed);
        }
        let programs = Self {
            copy: module.kernel("coxa_copy")?.ok_or_else(missing)?,
            fill: module.kernel("coxa_fill")?.ok_or_else(missing)?,
            arm_grid_barrier: module.kernel("coxa_arm_grid_barrier")?,
            invalidate_code,
            invalidate_code_words: words.len(),
        };
        // SAFETY: the programs and the record are never freed.
        unsafe {
            gpu.vm().set_trap_handler(handler, shared::address_of(gpu.system().health.record(gpu.index())))
        }?;
        Ok(programs)
    }

    pub fn invalidate_code_packet(&self) -> Packet {
        packet::indirect_buffer(self.invalidate_code.address(), self.invalidate_code_words)
    }

    #[inline]
    pub fn copy(
        &self,
        to: Region,
        from: Region,
        extent: Extent,
        launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        run(&self.copy, extent, launch, |corner| {
            let (to, from) = (to.at(corner), from.at(corner));
            [to.address, to.pitch, to.slice, from.address, from.pitch, from.slice]
        })
    }

    pub fn fill(
        &self,
        to: Region,
        extent: Extent,
        pattern: u64,
        launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
    ) -> Result<()> {
        run(&self.fill, extent, launch, |corner| {
            let to = to.at(corner);
            [to.address, to.pitch, to.slice, pattern, 0, 0]
        })
    }
}

#[inline]
fn run(
    kernel: &Kernel,
    extent: Extent,
    mut launch: impl FnMut(&Dispatch<'_>) -> Result<()>,
    operands: impl Fn([u64; 3]) -> [u64; 6],
) -> Result<()> {
    let mut launch_tile = |(corner, tile): ([u64; 3], Extent)| {
        let columns = tile.width.div_ceil(BYTES_PER_ITEM);
        // Narrow boxes get tall workgroups, so that no lane idles.
        let group_x = columns.min(GROUP_SIZE);
        let group_y = (GROUP_SIZE / group_x).min(tile.height);
        let [a, b, c, d, e, f] = operands(corner);
        let words = [tile.width, group_x | group_y << 32, a, b, c, d, e, f].map(u64::to_le_bytes);
        let grid = [columns as u32, tile.height as u32, tile.depth as u32];
        let shape = Shape::simple(kernel, grid, [group_x as u16, group_y as u16, 1]);
        launch(&Dispatch::packed(kernel, &shape, words.as_flattened()))
    };
    if extent.bytes() == 0 {
        Ok(())
    } else if extent.width <= LARGEST.width
        && extent.height <= LARGEST.height
        && extent.depth <= LARGEST.depth
    {
        launch_tile(([0; 3], extent))
    } else {
        extent.tiles(LARGEST).try_for_each(launch_tile)
    }
}

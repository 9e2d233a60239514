//! The sizes of a launch, and checking them against the limits of a kernel and its GPU.

use std::sync::atomic::Ordering::Relaxed;

use hsa_backend::{Shape, Sizes};

use crate::code::Function;
use crate::error::{Result, ensure};

/// The most threads in a block.
pub const MAX_BLOCK_SIZE: u32 = 1024;
/// The most blocks along each axis that HIP advertises. Most GPUs run more along y and z.
pub const MAX_GRID_SIZE: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];

/// The sizes of a launch, as the application gave them.
#[derive(Clone, Copy)]
pub struct Geometry {
    /// In work-items, as an AQL packet has it.
    pub grid: [u64; 3],
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory, which AMD calls the local data share.
    pub dynamic_lds: u64,
}

impl Geometry {
    pub fn of_blocks(blocks: [u32; 3], block: [u32; 3], dynamic_lds: u64) -> Self {
        let grid = [0, 1, 2].map(|axis| u64::from(blocks[axis]) * u64::from(block[axis]));
        Self {
            grid,
            block,
            dynamic_lds,
        }
    }

    fn block_size(&self) -> u64 {
        self.block
            .iter()
            .fold(1, |size, &length| size.saturating_mul(length.into()))
    }

    pub fn work_items(&self) -> u64 {
        self.grid
            .iter()
            .fold(1, |count, &length| count.saturating_mul(length))
    }

    /// Checks the sizes, and lays them out as a packet wants them.
    pub fn shape(&self, function: &Function) -> Result<Shape> {
        self.check(function)?;
        let sizes = Sizes {
            grid: self.grid.map(|length| length as u32),
            block: self.block.map(|length| length as u16),
            dynamic_lds: self.dynamic_lds as u32,
            private_size: private_size(function)?,
        };
        Ok(Shape::new(&function.kernel, sizes))
    }

    /// The order of the checks decides which code a launch with several mistakes gets. It is that
    /// of AMD's runtime.
    fn check(&self, function: &Function) -> Result {
        let Self {
            grid,
            block,
            dynamic_lds,
        } = *self;
        let block_size = self.block_size();
        let kernel = &function.kernel.info;
        ensure!(
            block_size != 0 && !grid.contains(&0),
            InvalidConfiguration,
            "the grid or the block {block:?} of {function} is empty"
        );
        ensure!(
            block_size <= MAX_BLOCK_SIZE.into(),
            InvalidConfiguration,
            "the block {block:?} of {function} has more than {MAX_BLOCK_SIZE} threads"
        );
        ensure!(
            grid.iter().all(|&length| length <= u32::MAX.into()),
            InvalidConfiguration,
            "the grid of {function} is {grid:?} threads; each length must be below 2^32"
        );
        ensure!(
            block_size <= kernel.max_block_size.into(),
            LaunchFailure,
            "the block {block:?} exceeds the launch bounds of {function}: {} threads",
            kernel.max_block_size
        );
        let lds_limit = function.device.info.model.node.lds_size;
        ensure!(
            dynamic_lds.saturating_add(kernel.lds_size.into()) <= lds_limit.into(),
            InvalidValue,
            "{function} asks for {} + {dynamic_lds} bytes of shared memory; the limit is {lds_limit}",
            kernel.lds_size
        );
        // Only a grid with more threads than this along y or z can have too many blocks there.
        if grid[1].max(grid[2]) > MAX_GRID_SIZE[1].into() {
            self.check_tall_grid(function)?;
        }
        Ok(())
    }

    /// Refuses a grid whose block indices along y or z would wrap.
    #[cold]
    fn check_tall_grid(&self, function: &Function) -> Result {
        let model = &function.device.info.model;
        let limit = model.generation.max_workgroups_yz;
        for (axis, name) in [(1, 'y'), (2, 'z')] {
            let blocks = self.grid[axis].div_ceil(self.block[axis].into());
            ensure!(
                blocks <= limit.into(),
                InvalidConfiguration,
                "the grid of {function} has {blocks} blocks along {name}; a {} runs at most {limit}",
                model.target.processor
            );
        }
        Ok(())
    }
}

/// The scratch memory that each thread needs, with its stack.
fn private_size(function: &Function) -> Result<u32> {
    let kernel = &function.kernel.info;
    if kernel.private_size == 0 && !kernel.dynamic_stack {
        return Ok(0);
    }
    let limit = function
        .device
        .info
        .model
        .max_private_size(kernel.wave_size);
    ensure!(
        kernel.private_size <= limit,
        LaunchOutOfResources,
        "{function} needs {} bytes of private memory; the limit is {limit}",
        kernel.private_size
    );
    let stack = if kernel.dynamic_stack {
        function.device.options.stack_size.load(Relaxed)
    } else {
        0
    };
    Ok((kernel.private_size + stack).min(limit))
}

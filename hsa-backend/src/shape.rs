//! All of a launch but its arguments, in the form that the GPU reads.

use crate::aql::ScratchNeed;
use crate::aql::packet::{self, Launch, Packet, Scope};
use crate::code::Kernel;

/// The word of a dispatch packet that points at the arguments.
const ARGUMENTS_WORD: usize = 5;

/// The sizes of a launch. The caller has checked them against the kernel's and the GPU's limits.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// The grid, in work-items.
    pub grid: [u32; 3],
    /// The workgroup, in work-items.
    pub block: [u16; 3],
    /// LDS beyond the kernel's own.
    pub dynamic_lds: u32,
    /// Private bytes for each work-item, the stack included.
    pub private_size: u32,
}

/// Sizes that are encoded for one kernel. A program that repeats a launch can keep them.
#[derive(Clone, Copy)]
pub struct Shape {
    sizes: Sizes,
    /// The packet's words before the address of the arguments, with no acquire.
    head: [u64; ARGUMENTS_WORD],
    /// The first hidden arguments: whole blocks, block sizes and remainders.
    pub(crate) geometry: [u8; 24],
    pub(crate) scratch: ScratchNeed,
}

impl Shape {
    /// For a launch that waits for the work before it.
    #[inline]
    pub fn new(kernel: &Kernel, sizes: Sizes) -> Self {
        let Sizes { grid, block, dynamic_lds, private_size } = sizes;
        let [a, b, c, d, e, ..] = packet::dispatch(&Launch {
            descriptor: kernel.descriptor,
            arguments: 0,
            grid,
            block,
            private_size,
            lds_size: kernel.info.lds_size + dynamic_lds,
            in_order: true,
            acquire: Scope::None,
        });
        let mut geometry = [0; 24];
        for axis in 0..3 {
            let (blocks, rest) = (grid[axis] / u32::from(block[axis]), grid[axis] % u32::from(block[axis]));
            geometry[4 * axis..][..4].copy_from_slice(&blocks.to_le_bytes());
            geometry[12 + 2 * axis..][..2].copy_from_slice(&block[axis].to_le_bytes());
            geometry[18 + 2 * axis..][..2].copy_from_slice(&(rest as u16).to_le_bytes());
        }
        Self {
            sizes,
            head: [a, b, c, d, e],
            geometry,
            scratch: ScratchNeed::new(&sizes, kernel.info.wave_size),
        }
    }

    /// For one of the runtime's own kernels.
    #[inline]
    pub(crate) fn simple(kernel: &Kernel, grid: [u32; 3], block: [u16; 3]) -> Self {
        Self::new(kernel, Sizes { grid, block, dynamic_lds: 0, private_size: kernel.info.private_size })
    }

    /// The same, but it may start before earlier work has finished.
    pub fn in_any_order(mut self) -> Self {
        self.head[0] &= !(1 << packet::BARRIER_SHIFT);
        self
    }

    /// What it was made from.
    #[inline]
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    pub(crate) fn workgroups(&self) -> u32 {
        (0..3).map(|axis| self.sizes.grid[axis].div_ceil(self.sizes.block[axis].into())).product()
    }

    #[inline(always)]
    pub(crate) fn packet(&self, arguments: u64, acquire: Scope) -> Packet {
        let [header, b, c, d, descriptor] = self.head;
        [header | (acquire as u64) << packet::ACQUIRE_SHIFT, b, c, d, descriptor, arguments, 0, 0]
    }
}

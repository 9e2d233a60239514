//! All of a launch but its arguments, in the form that the GPU reads.

use super::kernel::Kernel;
use crate::abi::packet::{self, KERNARG_ADDRESS_WORD, KernelDispatch, Packet, Scope};

// The first hidden arguments of code object v5 and later. Each has an x, a y and a z.
const HIDDEN_BLOCK_COUNT: usize = 0;
const HIDDEN_GROUP_SIZE: usize = 12;
const HIDDEN_REMAINDER: usize = 18;
const GEOMETRY_BYTES: usize = 24;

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

impl Sizes {
    fn workgroups_along(&self, axis: usize) -> u32 {
        self.grid[axis].div_ceil(self.block[axis].into())
    }
}

/// The scratch memory that a dispatch needs.
#[derive(Clone, Copy, Default)]
pub struct ScratchNeed {
    pub bytes_per_wave: u32,
    /// The waves that could run at once, if the GPU were large enough.
    pub waves: u32,
}

impl ScratchNeed {
    fn new(sizes: &Sizes, wave_size: u32) -> Self {
        if sizes.private_size == 0 {
            return Self::default();
        }
        let block_size: u32 = sizes
            .block
            .iter()
            .map(|&length| u32::from(length))
            .product();
        let mut waves = block_size.div_ceil(wave_size);
        for axis in 0..3 {
            waves = waves.saturating_mul(sizes.workgroups_along(axis));
        }
        Self {
            bytes_per_wave: sizes.private_size * wave_size,
            waves,
        }
    }

    /// Enough for either.
    pub fn union(self, other: Self) -> Self {
        Self {
            bytes_per_wave: self.bytes_per_wave.max(other.bytes_per_wave),
            waves: self.waves.max(other.waves),
        }
    }
}

/// Sizes that are encoded for one kernel. A program that repeats a launch can keep them.
#[derive(Clone, Copy)]
pub struct Shape {
    sizes: Sizes,
    /// The packet's words before the address of the arguments, with no acquire fence.
    packet_start: [u64; KERNARG_ADDRESS_WORD],
    /// The hidden arguments that describe the grid.
    pub(super) geometry: [u8; GEOMETRY_BYTES],
    pub(crate) scratch: ScratchNeed,
}

impl Shape {
    /// For a launch that waits for the work before it.
    #[inline]
    pub fn new(kernel: &Kernel, sizes: Sizes) -> Self {
        let packet = packet::dispatch(&KernelDispatch {
            workgroup_size: sizes.block,
            grid_size: sizes.grid,
            private_segment_size: sizes.private_size,
            group_segment_size: kernel.info.lds_size + sizes.dynamic_lds,
            kernel_object: kernel.descriptor,
            kernarg_address: 0,
            acquire: Scope::None,
        });
        let mut geometry = [0; GEOMETRY_BYTES];
        for axis in 0..3 {
            let group_size = sizes.block[axis];
            let block_count = sizes.grid[axis] / u32::from(group_size);
            let remainder = (sizes.grid[axis] % u32::from(group_size)) as u16;
            geometry[HIDDEN_BLOCK_COUNT + 4 * axis..][..4]
                .copy_from_slice(&block_count.to_le_bytes());
            geometry[HIDDEN_GROUP_SIZE + 2 * axis..][..2]
                .copy_from_slice(&group_size.to_le_bytes());
            geometry[HIDDEN_REMAINDER + 2 * axis..][..2].copy_from_slice(&remainder.to_le_bytes());
        }
        Self {
            sizes,
            packet_start: std::array::from_fn(|word| packet[word]),
            geometry,
            scratch: ScratchNeed::new(&sizes, kernel.info.wave_size),
        }
    }

    /// For one of the runtime's own kernels, which need no more LDS or stack than they declare.
    #[inline]
    pub(crate) fn simple(kernel: &Kernel, grid: [u32; 3], block: [u16; 3]) -> Self {
        Self::new(
            kernel,
            Sizes {
                grid,
                block,
                dynamic_lds: 0,
                private_size: kernel.info.private_size,
            },
        )
    }

    /// Clears the barrier bit, so that the launch may start before earlier work has finished.
    pub fn in_any_order(mut self) -> Self {
        self.packet_start[0] &= !(1 << packet::HEADER_BARRIER);
        self
    }

    /// Whether the launch waits for earlier work, so that its end shows that work's end too.
    pub(crate) fn is_in_order(&self) -> bool {
        self.packet_start[0] & 1 << packet::HEADER_BARRIER != 0
    }

    /// What it was made from.
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    pub(crate) fn workgroups(&self) -> u32 {
        (0..3)
            .map(|axis| self.sizes.workgroups_along(axis))
            .product()
    }

    /// The whole dispatch packet.
    pub(crate) fn packet(&self, kernarg_address: u64, acquire: Scope) -> Packet {
        let mut packet = Packet::default();
        packet[..KERNARG_ADDRESS_WORD].copy_from_slice(&self.packet_start);
        packet[0] |= (acquire as u64) << packet::HEADER_ACQUIRE_FENCE_SCOPE;
        packet[KERNARG_ADDRESS_WORD] = kernarg_address;
        packet
    }
}

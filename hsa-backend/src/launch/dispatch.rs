//! One launch of a kernel: its arguments, explicit and hidden.

use std::marker::PhantomData;

use super::kernel::{Kernel, PerLaunch};
use super::shape::Shape;

/// A kernel's explicit arguments.
#[derive(Clone, Copy)]
pub struct Arguments<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Packed(&'a [u8]),
    Pointers(*const *const u8, PhantomData<&'a u8>),
}

impl<'a> Arguments<'a> {
    /// Bytes that are laid out as the kernel expects. Missing ones are zero.
    pub fn packed(bytes: &'a [u8]) -> Self {
        Self(Form::Packed(bytes))
    }

    /// An array with a pointer to each argument.
    ///
    /// # Safety
    ///
    /// For `'a`, it must hold a readable pointer for each parameter of any kernel that it is used
    /// with.
    pub unsafe fn pointers(pointers: *const *const u8) -> Self {
        Self(Form::Pointers(pointers, PhantomData))
    }

    /// Lays them out, to keep them past the call.
    pub fn to_vec(self, kernel: &Kernel) -> Vec<u8> {
        let mut bytes = vec![0; kernel.info.explicit_size as usize];
        self.write(kernel, &mut bytes);
        bytes
    }

    #[inline(always)]
    fn write(self, kernel: &Kernel, to: &mut [u8]) {
        match self.0 {
            Form::Packed(bytes) => {
                let (given, missing) = to.split_at_mut(bytes.len().min(to.len()));
                given.copy_from_slice(&bytes[..given.len()]);
                if !missing.is_empty() {
                    missing.fill(0);
                }
            }
            Form::Pointers(pointers, _) => {
                for (index, parameter) in kernel.info.parameters.iter().enumerate() {
                    let start = parameter.offset as usize;
                    let size = parameter.size as usize;
                    let to = to[start..start + size].as_mut_ptr();
                    // SAFETY: `Arguments::pointers` was promised the source, and `to` has that
                    // size.
                    unsafe {
                        let from = *pointers.add(index);
                        // The common sizes need no call to memcpy.
                        match size {
                            8 => to
                                .cast::<u64>()
                                .write_unaligned(from.cast::<u64>().read_unaligned()),
                            4 => to
                                .cast::<u32>()
                                .write_unaligned(from.cast::<u32>().read_unaligned()),
                            _ => to.copy_from_nonoverlapping(from, size),
                        }
                    }
                }
            }
        }
    }
}

/// A cooperative grid's place among the grids that it synchronises with.
#[derive(Clone, Copy, Default)]
pub struct GridSync {
    /// The address of two zeroed words that all the grids share, or 0 for a grid on its own.
    pub shared: u64,
    /// This grid's position.
    pub index: u32,
    /// The number of grids.
    pub count: u32,
    /// The work-items of the grids before it.
    pub items_before: u64,
    /// The work-items of all of them.
    pub items_total: u64,
}

impl GridSync {
    /// The device library's `mg_info`, or clr's `MGSyncInfo`, which `hidden_multigrid_sync_arg`
    /// points to.
    pub(crate) fn to_bytes(self, workgroups: u32) -> [u8; 48] {
        const MGS: usize = 0;
        const GRID_ID: usize = 8;
        const NUM_GRIDS: usize = 12;
        const PREV_SUM: usize = 16;
        const ALL_SUM: usize = 24;
        // `sgs`, the barrier of this grid alone, lies between these two and starts at zero.
        const NUM_WG: usize = 40;
        let mut bytes = [0; 48];
        put(&mut bytes, MGS, self.shared.to_le_bytes());
        put(&mut bytes, GRID_ID, self.index.to_le_bytes());
        put(&mut bytes, NUM_GRIDS, self.count.to_le_bytes());
        put(&mut bytes, PREV_SUM, self.items_before.to_le_bytes());
        put(&mut bytes, ALL_SUM, self.items_total.to_le_bytes());
        put(&mut bytes, NUM_WG, workgroups.to_le_bytes());
        bytes
    }
}

/// The addresses that a kernel may ask its channel for. Each may be 0.
#[derive(Default)]
pub struct LaunchAddresses {
    pub print_buffer: u64,
    /// A cooperative grid's `mg_info`.
    pub grid_sync: u64,
}

/// A launch.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    /// What to run.
    pub kernel: &'a Kernel,
    /// Its sizes, encoded for that kernel.
    pub shape: &'a Shape,
    /// The explicit arguments.
    pub arguments: Arguments<'a>,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn packed(kernel: &'a Kernel, shape: &'a Shape, arguments: &'a [u8]) -> Self {
        Self {
            kernel,
            shape,
            arguments: Arguments::packed(arguments),
        }
    }

    /// Writes every argument that the kernel reads. It never reads `bytes`, which may be VRAM.
    /// `queue` is the address of the `amd_queue_t` of the queue that runs it.
    #[inline(always)]
    pub(crate) fn write_arguments(
        &self,
        bytes: &mut [u8],
        queue: u64,
        addresses: &LaunchAddresses,
    ) {
        let kernel = self.kernel;
        let explicit_size = kernel.info.explicit_size as usize;
        self.arguments.write(kernel, &mut bytes[..explicit_size]);
        if kernel.hidden.is_empty() {
            return;
        }
        bytes[explicit_size..][..kernel.hidden.len()].copy_from_slice(&kernel.hidden);
        if let Some(start) = kernel.info.geometry_offset {
            put(bytes, start as usize, self.shape.geometry);
        }
        if !kernel.per_launch.is_empty() {
            write_per_launch(bytes, kernel, self.shape, queue, addresses);
        }
    }
}

/// Few kernels have these arguments, so this stays out of the code of a launch.
#[inline(never)]
fn write_per_launch(
    bytes: &mut [u8],
    kernel: &Kernel,
    shape: &Shape,
    queue: u64,
    addresses: &LaunchAddresses,
) {
    for &(offset, argument) in &kernel.per_launch {
        let offset = offset as usize;
        match argument {
            PerLaunch::DynamicLds => put(bytes, offset, shape.sizes().dynamic_lds.to_le_bytes()),
            PerLaunch::Queue => put(bytes, offset, queue.to_le_bytes()),
            PerLaunch::PrintBuffer => put(bytes, offset, addresses.print_buffer.to_le_bytes()),
            PerLaunch::GridSync => put(bytes, offset, addresses.grid_sync.to_le_bytes()),
        }
    }
}

#[inline(always)]
fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..][..N].copy_from_slice(&value);
}

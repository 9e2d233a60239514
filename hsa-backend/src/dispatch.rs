//! One launch of a kernel: its arguments, explicit and hidden.

use std::marker::PhantomData;

use crate::aql::Ring;
use crate::aql::packet::Scope;
use crate::code::{Kernel, Late};
use crate::{Result, Shape};

/// The size of the structure behind the hidden multigrid argument.
const GRID_SYNC_SIZE: usize = 48;

/// A kernel's explicit arguments.
#[derive(Clone, Copy)]
pub struct Arguments<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Packed(&'a [u8]),
    Pointers(*const *const u8, PhantomData<&'a u8>),
}

impl<'a> Arguments<'a> {
    /// Bytes that are laid out as the kernel expects. Missing ones are zero.
    #[inline]
    pub fn packed(bytes: &'a [u8]) -> Self {
        Self(Source::Packed(bytes))
    }

    /// An array with a pointer to each argument.
    ///
    /// # Safety
    /// It must hold a readable pointer for each parameter of any kernel that it is used with.
    #[inline]
    pub unsafe fn pointers(pointers: *const *const u8) -> Self {
        Self(Source::Pointers(pointers, PhantomData))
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
            Source::Packed(bytes) => {
                let (given, missing) = to.split_at_mut(bytes.len().min(to.len()));
                given.copy_from_slice(&bytes[..given.len()]);
                if !missing.is_empty() {
                    missing.fill(0);
                }
            }
            Source::Pointers(pointers, _) => {
                for (index, parameter) in kernel.info.parameters.iter().enumerate() {
                    let to = &mut to
                        [parameter.offset as usize..parameter.offset as usize + parameter.size as usize];
                    // SAFETY: promised to `Arguments::pointers`. The common sizes need no call to memcpy.
                    unsafe {
                        let (from, size, to) = (*pointers.add(index), to.len(), to.as_mut_ptr());
                        match size {
                            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
                            4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned()),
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
    /// The device library's `mg_info`, whose barrier for this grid alone starts at zero.
    pub(crate) fn to_bytes(self, workgroups: u32) -> [u8; GRID_SYNC_SIZE] {
        let mut bytes = [0; GRID_SYNC_SIZE];
        put(&mut bytes, 0, self.shared.to_le_bytes());
        put(&mut bytes, 8, self.index.to_le_bytes());
        put(&mut bytes, 12, self.count.to_le_bytes());
        put(&mut bytes, 16, self.items_before.to_le_bytes());
        put(&mut bytes, 24, self.items_total.to_le_bytes());
        put(&mut bytes, 40, workgroups.to_le_bytes());
        bytes
    }
}

/// A launch.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    /// What to run.
    pub kernel: &'a Kernel,
    /// Made for that kernel.
    pub shape: &'a Shape,
    /// The explicit arguments.
    pub arguments: Arguments<'a>,
}

impl<'a> Dispatch<'a> {
    #[inline]
    pub(crate) fn packed(kernel: &'a Kernel, shape: &'a Shape, arguments: &'a [u8]) -> Self {
        Self { kernel, shape, arguments: Arguments::packed(arguments) }
    }

    /// Writes the arguments and the packet. `grid_sync` is the address of a cooperative grid's `mg_info`.
    #[inline(always)]
    pub(crate) fn write(
        &self,
        ring: &mut Ring,
        acquire: Scope,
        print_buffer: u64,
        grid_sync: Option<u64>,
    ) -> Result<()> {
        ring.require_scratch(self.shape.scratch)?;
        let (size, slack) = (self.kernel.argument_bytes, self.kernel.argument_slack);
        let address = ring.reserve(size + slack)?;
        let address = (address + slack) & !slack;
        // SAFETY: the ring has reserved these bytes for us, and no GPU reads them before the packet.
        let bytes = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size as usize) };
        self.write_arguments(bytes, [ring.descriptor_address(), print_buffer], grid_sync);
        ring.write(self.shape.packet(address, acquire), self.kernel.descriptor);
        Ok(())
    }

    /// `addresses` are the queue's and the print buffer's.
    #[inline(always)]
    pub(crate) fn write_arguments(&self, bytes: &mut [u8], addresses: [u64; 2], grid_sync: Option<u64>) {
        let (kernel, explicit_size) = (self.kernel, self.kernel.info.explicit_size as usize);
        self.arguments.write(kernel, &mut bytes[..explicit_size]);
        if kernel.hidden.is_empty() {
            return;
        }
        bytes[explicit_size..][..kernel.hidden.len()].copy_from_slice(&kernel.hidden);
        if let Some(start) = kernel.info.geometry_offset {
            put(bytes, start as usize, self.shape.geometry);
        }
        if !kernel.late.is_empty() {
            write_late(bytes, &kernel.late, self.shape.sizes().dynamic_lds, addresses, grid_sync);
        }
    }
}

#[inline(never)]
fn write_late(
    bytes: &mut [u8],
    all: &[(u32, Late)],
    dynamic_lds: u32,
    [queue, print_buffer]: [u64; 2],
    grid_sync: Option<u64>,
) {
    for &(offset, late) in all {
        let offset = offset as usize;
        match (late, grid_sync) {
            (Late::DynamicLds, _) => put(bytes, offset, dynamic_lds.to_le_bytes()),
            (Late::Queue, _) => put(bytes, offset, queue.to_le_bytes()),
            (Late::PrintBuffer, _) => put(bytes, offset, print_buffer.to_le_bytes()),
            (Late::GridSync, None) => {}
            (Late::GridSync, Some(address)) => put(bytes, offset, address.to_le_bytes()),
        }
    }
}

#[inline(always)]
fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..][..N].copy_from_slice(&value);
}

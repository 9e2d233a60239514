//! Kernel launches that are laid out once and then replayed, as a graph's are.

use super::dispatch::{Dispatch, LaunchAddresses};
use super::kernel::PerLaunch;
use super::shape::{ScratchNeed, Shape};

/// Arguments are kept in whole chunks of this size, which copy fastest.
type Chunk = [u8; 16];

/// Launches that run in order. Their kernels' code must stay loaded while it is in use.
#[derive(Default)]
pub struct Batch {
    pub(crate) launches: Vec<PreparedLaunch>,
    /// Enough for every launch, since growing in between would drain the queue.
    pub(crate) scratch: ScratchNeed,
}

/// One launch of a batch.
pub struct PreparedLaunch {
    pub shape: Shape,
    /// The address of the kernel's descriptor.
    pub kernel: u64,
    /// The arguments, as far as the kernel reads them.
    arguments: Box<[Chunk]>,
    /// As in the [`Kernel`](super::Kernel).
    pub reserved_bytes: u64,
    pub argument_padding: u64,
    /// Where the kernel wants its queue's address, the one argument that differs between replays.
    queue_offset: Option<u32>,
}

impl Batch {
    /// Adds a launch, with a copy of its arguments. It cannot have a print buffer.
    pub fn push(&mut self, dispatch: &Dispatch<'_>) {
        let kernel = dispatch.kernel;
        let used = kernel.info.explicit_size as usize + kernel.hidden.len();
        let mut arguments =
            vec![Chunk::default(); used.div_ceil(size_of::<Chunk>())].into_boxed_slice();
        dispatch.write_arguments(arguments.as_flattened_mut(), 0, &LaunchAddresses::default());
        let queue = kernel
            .per_launch
            .iter()
            .find(|(_, argument)| *argument == PerLaunch::Queue);
        self.scratch = self.scratch.union(dispatch.shape.scratch);
        self.launches.push(PreparedLaunch {
            shape: *dispatch.shape,
            kernel: kernel.descriptor,
            arguments,
            reserved_bytes: kernel.reserved_bytes,
            argument_padding: kernel.argument_padding,
            queue_offset: queue.map(|&(offset, _)| offset),
        });
    }

    /// Whether it has no launch.
    pub fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }
}

impl PreparedLaunch {
    /// The length that [`write_arguments`](Self::write_arguments) fills.
    pub fn argument_bytes(&self) -> usize {
        self.arguments.as_flattened().len()
    }

    /// `queue` is the address of the queue's `amd_queue_t`.
    #[inline(always)]
    pub fn write_arguments(&self, bytes: &mut [u8], queue: u64) {
        bytes.copy_from_slice(self.arguments.as_flattened());
        if let Some(offset) = self.queue_offset {
            bytes[offset as usize..][..8].copy_from_slice(&queue.to_le_bytes());
        }
    }
}

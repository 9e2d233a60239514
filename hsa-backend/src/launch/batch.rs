//! Kernel launches that are laid out once and then replayed, as a graph's are.
//!
//! A first replay copies each launch's arguments into the queue, as a plain launch does. The second
//! makes them *resident*: they move to memory of their own, and from then on a replay is only a copy
//! of packets. A graph that changes between all its launches never pays for that memory.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::dispatch::{Dispatch, LaunchAddresses};
use super::kernel::{ARGUMENT_ALIGNMENT, PerLaunch};
use super::shape::{ScratchNeed, Shape};
use crate::abi::packet::{Packet, Scope};
use crate::error::Result;
use crate::signal::acquire_everywhere;

/// The replay that makes the arguments resident.
const RESIDENT_FROM_REPLAY: u32 = 2;
/// In place of the address of arguments that differ between replays, and so are never resident.
pub const NOT_RESIDENT: u64 = 0;

/// Arguments are kept in whole chunks of this size, which copy fastest.
type Chunk = [u8; 16];

/// Launches that run in order. It must outlast its replays on the GPU if it [has
/// memory](Self::has_memory), and so must its kernels' code.
#[derive(Default)]
pub struct Batch {
    pub(crate) launches: Vec<PreparedLaunch>,
    /// Enough for every launch, since growing in between would drain the queue.
    pub(crate) scratch: ScratchNeed,
    /// How often it has been replayed, up to [`RESIDENT_FROM_REPLAY`].
    replays: AtomicU32,
    resident: OnceLock<Resident>,
}

/// Bytes that a GPU can read, for as long as this lives.
pub struct StoredArguments {
    pub address: u64,
    pub _owner: Arc<dyn Send + Sync>,
}

struct Resident {
    /// One for each launch.
    packets: Box<[Packet]>,
    _arguments: StoredArguments,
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

    /// Whether a GPU reads its arguments from memory that it owns.
    pub fn has_memory(&self) -> bool {
        self.resident.get().is_some()
    }

    /// Each launch's packet, or none if the arguments are not resident.
    pub(crate) fn resident_packets(&self) -> &[Packet] {
        self.resident
            .get()
            .map_or(&[], |resident| &resident.packets)
    }

    /// Counts a replay that is about to be made. `store` puts bytes where the GPU can read them, at
    /// an alignment. `acquire` is that of a dispatch which follows another.
    #[inline]
    pub(crate) fn note_replay(
        &self,
        acquire: Scope,
        store: impl FnOnce(&[u8], u64) -> Result<StoredArguments>,
    ) {
        if self.replays.load(Relaxed) < RESIDENT_FROM_REPLAY
            && self.replays.fetch_add(1, Relaxed) + 1 == RESIDENT_FROM_REPLAY
            && let Err(error) = self.make_resident(acquire, store)
        {
            log::info!("copying a graph's arguments at each launch: {error}");
        }
    }

    #[cold]
    fn make_resident(
        &self,
        acquire: Scope,
        store: impl FnOnce(&[u8], u64) -> Result<StoredArguments>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        let mut offsets = Vec::new();
        let mut largest_alignment = ARGUMENT_ALIGNMENT;
        for launch in &self.launches {
            let alignment = ARGUMENT_ALIGNMENT + launch.argument_padding;
            largest_alignment = largest_alignment.max(alignment);
            let start = bytes.len().next_multiple_of(alignment as usize);
            let size = launch.reserved_bytes - launch.argument_padding;
            bytes.resize(start + size as usize, 0);
            launch.write_arguments(&mut bytes[start..][..launch.argument_bytes()], 0);
            offsets.push(start as u64);
        }
        let arguments = store(&bytes, largest_alignment)?;
        let packet_of = |(launch, offset): (&PreparedLaunch, u64)| match launch.queue_offset {
            Some(_) => launch.shape.packet(NOT_RESIDENT, acquire),
            None => launch.shape.packet(arguments.address + offset, acquire),
        };
        let packets = self.launches.iter().zip(offsets).map(packet_of).collect();
        // The GPU caches this memory. A replay that finds the packets also finds the new epoch.
        acquire_everywhere();
        self.resident.get_or_init(|| Resident {
            packets,
            _arguments: arguments,
        });
        Ok(())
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

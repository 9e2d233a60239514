//! Kernel launches that are laid out once and then replayed, as a graph's are.

use crate::aql::packet::Scope;
use crate::aql::{Ring, ScratchNeed};
use crate::code::Late;
use crate::{Dispatch, Result, Shape};

/// Launches that run in order. Their kernels' code must stay loaded while it is in use.
#[derive(Default)]
pub struct Batch {
    launches: Vec<Prepared>,
    /// Enough for every launch, since growing in between would drain the queue.
    scratch: ScratchNeed,
}

struct Prepared {
    shape: Shape,
    kernel: u64,
    /// As far as the kernel reads them.
    arguments: Box<[Chunk]>,
    /// The bytes to reserve for them.
    room: u64,
    slack: u64,
    /// Where the kernel wants its queue's address, the one argument that differs between replays.
    queue_offset: Option<u32>,
}

/// Arguments are padded to this.
type Chunk = [u8; 16];

impl Batch {
    /// Adds a launch, with a copy of its arguments. It cannot have a print buffer.
    pub fn push(&mut self, dispatch: &Dispatch<'_>) {
        let kernel = dispatch.kernel;
        let (size, slack) = (kernel.argument_bytes, kernel.argument_slack);
        let used = kernel.info.explicit_size as usize + kernel.hidden.len();
        let mut arguments = vec![Chunk::default(); used.div_ceil(size_of::<Chunk>())].into_boxed_slice();
        dispatch.write_arguments(arguments.as_flattened_mut(), [0; 2], None);
        self.scratch = self.scratch.union(dispatch.shape.scratch);
        self.launches.push(Prepared {
            shape: *dispatch.shape,
            kernel: kernel.descriptor,
            arguments,
            room: size + slack,
            slack,
            queue_offset: kernel.late.iter().find(|(_, late)| matches!(late, Late::Queue)).map(|late| late.0),
        });
    }

    /// Whether it has no launch.
    pub fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }

    /// Writes the launches from number `*written` on, and counts them there. `acquire` is for the first.
    pub(crate) fn write(
        &self,
        ring: &mut Ring,
        mut acquire: Scope,
        later_acquire: Scope,
        written: &mut usize,
    ) -> Result<()> {
        ring.require_scratch(self.scratch)?;
        let mut rest = self.launches[*written..].iter();
        while let Some(launch) = rest.next() {
            let reserved =
                ring.reserve(launch.room).inspect_err(|_| *written = self.launches.len() - rest.len() - 1)?;
            let address = (reserved + launch.slack) & !launch.slack;
            let arguments = launch.arguments.as_flattened();
            // SAFETY: the ring has reserved these bytes for us, and no GPU reads them before the packet.
            let bytes = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, arguments.len()) };
            bytes.copy_from_slice(arguments);
            if let Some(offset) = launch.queue_offset {
                bytes[offset as usize..][..8].copy_from_slice(&ring.descriptor_address().to_le_bytes());
            }
            ring.write(launch.shape.packet(address, acquire), launch.kernel);
            acquire = later_acquire;
        }
        *written = self.launches.len();
        Ok(())
    }
}

//! KFD's allocations, imports and exports, and the table of handles that they share on Linux 6.12.
//!
//! An import gets the number that the buffer already has there, uncounted, and every free deletes
//! its number, whichever buffer has it by then. In stress mode an unseen process now and then does
//! so at the worst moment: right after an allocation, or in the middle of an import.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gpu_sim_machine::Kernel;
use nix::errno::Errno;

use super::buffers::{Buffer, Held, KfdHandle, Maker};
use super::handles::Handles;
use super::{Object, Server};
use crate::protocol::{BufferName, Grant, NewBuffer};
use crate::{Counter, Kind, Result};

/// In stress mode, one allocation or import in this many loses its number.
const ODDS_OF_LOSS: u32 = 4;
/// How long the unseen process may be preempted in the middle of deleting a number.
const SLOW_DELETION: Duration = Duration::from_millis(20);

/// The one DRM file per GPU in which Linux 6.12 keeps a handle for each KFD allocation.
#[derive(Default)]
pub(super) struct KfdHandles {
    handles: Handles<Rc<Buffer>>,
    /// The number of each buffer that has been through a dma-buf.
    shared: HashMap<u64, u32>,
    /// A buffer whose number is still being deleted, and until when. It cannot be imported
    /// meanwhile.
    half_deleted: Option<(u64, Instant)>,
}

impl KfdHandles {
    fn is_half_deleted(&self, buffer: u64) -> bool {
        self.half_deleted
            .is_some_and(|(id, until)| id == buffer && Instant::now() < until)
    }

    fn delete(&mut self, number: u32) {
        if let Ok(victim) = self.handles.remove(number)
            && self.shared.get(&victim.id) == Some(&number)
        {
            self.shared.remove(&victim.id);
        }
    }
}

impl Server {
    fn kfd_handles(&mut self, gpu: usize) -> Option<&mut KfdHandles> {
        (self.ledger.machine.kernel >= Kernel::Linux6_12)
            .then(|| self.state.kfd_handles.entry(gpu).or_default())
    }

    pub(super) fn release(&mut self, held: Held) {
        if let Some((gpu, number)) = held.kfd_handle
            && let Some(table) = self.kfd_handles(gpu)
        {
            table.delete(number);
        }
    }

    /// In stress mode, may delete a number, and may then give it to a buffer that looks like
    /// `spec`.
    fn interfere(&mut self, (gpu, number): KfdHandle, spec: NewBuffer) -> Result<()> {
        let Some(random) = &mut self.state.stress else {
            return Ok(());
        };
        if random.u32(..ODDS_OF_LOSS) != 0 {
            return Ok(());
        }
        let is_slow = random.bool();
        let decoy = random
            .bool()
            .then(|| self.ledger.create(spec, Maker::Stress))
            .transpose()?;
        self.board.add(Counter::LostHandles, 1);
        let table = self.kfd_handles(gpu).ok_or(Errno::EINVAL)?;
        if decoy.is_none() && is_slow {
            table.half_deleted = Some((
                table.handles.get(number)?.id,
                Instant::now() + SLOW_DELETION,
            ));
        }
        table.delete(number);
        if let Some(decoy) = decoy {
            table.handles.insert_at(number, decoy);
        }
        Ok(())
    }

    pub(super) fn allocate(&mut self, client: u64, spec: NewBuffer) -> Result<Grant> {
        let buffer = self.ledger.create(spec, Maker::Kfd(client))?;
        let handle = self
            .kfd_handles(spec.gpu)
            .map(|table| (spec.gpu, table.handles.insert(buffer.clone())));
        if let Some(handle) = handle.filter(|_| buffer.is_memory()) {
            self.interfere(handle, spec)?;
        }
        self.grant(client, buffer, handle)
    }

    /// The grant is of another buffer than the dma-buf's, if that has taken its number.
    pub(super) fn import(&mut self, client: u64, dma_buf: u64, gpu: usize) -> Result<Grant> {
        let wanted = self.buffer(BufferName::DmaBuf(dma_buf))?;
        if self.ledger.machine.kernel == Kernel::Linux6_1 && wanted.spec.gpu != gpu {
            return Err(Errno::EINVAL);
        }
        let Some(table) = self.kfd_handles(gpu) else {
            self.count_import(client, &wanted);
            return self.grant(client, wanted, None);
        };
        if table.is_half_deleted(wanted.id) {
            return Err(Errno::EINVAL);
        }
        let number = *table
            .shared
            .entry(wanted.id)
            .or_insert_with(|| table.handles.insert(wanted.clone()));
        self.interfere((gpu, number), wanted.spec)?;
        let table = self.kfd_handles(gpu).ok_or(Errno::EINVAL)?;
        let found = table
            .handles
            .get(number)
            .map_err(|_| Errno::EINVAL)?
            .clone();
        self.count_import(client, &found);
        let grant = self.grant(client, found.clone(), Some((gpu, number)))?;
        self.held(client, grant.id)?.exported = Some(found);
        Ok(grant)
    }

    /// What `kfd_mem_export_dmabuf` finds for a grant. It looks the number up only once.
    pub(super) fn exported_buffer(&mut self, client: u64, grant: u64) -> Result<Rc<Buffer>> {
        let held = self.held(client, grant)?;
        if let Some(buffer) = &held.exported {
            return Ok(buffer.clone());
        }
        let (gpu, number) = held.kfd_handle.ok_or(Errno::EINVAL)?;
        let table = self.kfd_handles(gpu).ok_or(Errno::EINVAL)?;
        let buffer = table.handles.get(number)?.clone();
        table.shared.insert(buffer.id, number);
        self.held(client, grant)?.exported = Some(buffer.clone());
        Ok(buffer)
    }

    /// Whether a dma-buf came from an export that found another buffer than its allocation's.
    pub(super) fn is_mistaken(&self, dma_buf: u64) -> bool {
        matches!(
            self.object(dma_buf),
            Ok(Object::DmaBuf {
                is_mistaken: true,
                ..
            })
        )
    }

    pub(super) fn export(&mut self, client: u64, grant: u64) -> Result<OwnedFd> {
        let buffer = self.exported_buffer(client, grant)?;
        let is_mistaken = buffer.id != self.held(client, grant)?.buffer.id;
        self.open(
            Kind::DmaBuf(buffer.id),
            Object::DmaBuf {
                buffer,
                is_mistaken,
            },
        )
    }
}

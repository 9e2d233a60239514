//! Buffers: where they lie, who holds them, and what they count against.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::rc::{Rc, Weak};

use gpu_sim_abi::drm::{create, domain};
use gpu_sim_machine::{Kernel, Machine};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

use super::handles::Handles;
use super::{Object, Server};
use crate::protocol::{BufferInfo, BufferName, Grant, Metadata, NewBuffer, Usage};
use crate::{Board, Counter, Kind, Result};

/// Offsets are never reused, and the file is sparse, so it is as large as an `mmap` offset allows.
pub(super) const MEMORY_SIZE: u64 = 1 << 62;

/// VRAM that the driver pins for itself.
const DRIVER_VRAM: u64 = 12 << 20;
/// VRAM that KFD sets aside for page tables.
const PAGE_TABLE_RESERVE: u64 = 8 << 20;
/// Uncleared VRAM is poisoned only this far, so that the rest stays sparse.
const POISONED_BYTES: u64 = 64 << 10;
const POISON: u8 = 0xcd;

/// The machine's memory and its accounts.
pub(super) struct Ledger {
    pub machine: Machine,
    pub memory: File,
    board: &'static Board,
    next_offset: Cell<u64>,
    accounts: Vec<Account>,
}

#[derive(Default)]
struct Account {
    vram: Cell<u64>,
    gtt: Cell<u64>,
    kfd_vram: Cell<u64>,
}

pub(super) struct Buffer {
    pub id: u64,
    pub metadata: RefCell<Metadata>,
    spec: NewBuffer,
    creator: u64,
    made_by_kfd: bool,
    in_vram: Cell<bool>,
    ledger: Rc<Ledger>,
}

/// What stands behind a [`Grant`].
pub(super) struct Held {
    pub buffer: Rc<Buffer>,
    /// Its GPU and number in [`KfdHandles`], if it is a KFD allocation on Linux 6.12.
    kfd_handle: Option<(usize, u32)>,
    /// What its first export found, which later ones reuse.
    exported: Option<Rc<Buffer>>,
}

/// The one DRM file per GPU in which Linux 6.12 keeps a handle for each KFD allocation.
///
/// An import gets the number that the buffer already has there, uncounted, and every free deletes
/// its number, whichever buffer has it by then.
#[derive(Default)]
pub(super) struct KfdHandles {
    handles: Handles<(u64, Weak<Buffer>)>,
    /// The number of each buffer that has been through a dma-buf.
    shared: HashMap<u64, u32>,
}

impl Ledger {
    pub fn new(machine: Machine, memory: File, board: &'static Board) -> Self {
        let accounts = machine.gpus.iter().map(|_| Account::default()).collect();
        Self { machine, memory, board, next_offset: Cell::new(1 << 32), accounts }
    }

    pub fn usage(&self, gpu: usize) -> Usage {
        let account = &self.accounts[gpu];
        let total = self.machine.gpus[gpu].vram;
        Usage {
            vram: (DRIVER_VRAM + account.vram.get()).min(total),
            gtt: account.gtt.get(),
            kfd_available: total - DRIVER_VRAM - PAGE_TABLE_RESERVE - account.kfd_vram.get(),
        }
    }

    fn vram_has_room(&self, spec: &NewBuffer) -> bool {
        spec.size <= self.machine.gpus[spec.gpu].vram - self.usage(spec.gpu).vram
    }

    fn create(self: &Rc<Self>, spec: NewBuffer, creator: u64, made_by_kfd: bool) -> Result<Rc<Buffer>> {
        let wants_vram = spec.domains & domain::VRAM != 0;
        // KFD evicts to make room, and GEM falls back to GTT without a word.
        let in_vram = wants_vram && (made_by_kfd || self.vram_has_room(&spec));
        let gtt_left =
            self.machine.gtt() - self.accounts.iter().map(|account| account.gtt.get()).sum::<u64>();
        let room = match (in_vram, made_by_kfd) {
            (true, true) => self.usage(spec.gpu).kfd_available,
            (true, false) => spec.size,
            (false, _) => gtt_left,
        };
        let id = self.next_offset.get();
        if spec.size > room.min(MEMORY_SIZE - id) {
            return Err(Errno::ENOMEM);
        }
        if in_vram && spec.flags & create::VRAM_CLEARED == 0 {
            let poison = vec![POISON; spec.size.min(POISONED_BYTES) as usize];
            self.memory.write_all_at(&poison, id).map_err(|_| Errno::ENOMEM)?;
        }
        self.next_offset.set(id + spec.size);
        let (in_vram, metadata, ledger) = (Cell::new(in_vram), RefCell::default(), self.clone());
        let buffer = Buffer { id, metadata, spec, creator, made_by_kfd, in_vram, ledger };
        buffer.account(true);
        Ok(Rc::new(buffer))
    }
}

impl Buffer {
    /// Whether it counts: the pages behind doorbells and registers do not.
    pub fn is_memory(&self) -> bool {
        self.spec.domains & (domain::VRAM | domain::GTT) != 0
    }

    pub fn info(&self) -> BufferInfo {
        BufferInfo { id: self.id, spec: self.spec, in_vram: self.in_vram.get() }
    }

    /// Forces a buffer that fell back to GTT into VRAM, as mapping it through KFD does.
    pub fn place(&self) -> Result<()> {
        if !self.in_vram.get() {
            if !self.ledger.vram_has_room(&self.spec) {
                return Err(Errno::ENOMEM);
            }
            self.account(false);
            self.in_vram.set(true);
            self.account(true);
        }
        Ok(())
    }

    /// Enters it in the accounts, or takes it out.
    fn account(&self, enter: bool) {
        if !self.is_memory() {
            return;
        }
        let (board, account, size) =
            (self.ledger.board, &self.ledger.accounts[self.spec.gpu], self.spec.size);
        let change = |cell: &Cell<u64>| cell.update(|used| if enter { used + size } else { used - size });
        let counter = if self.in_vram.get() { Counter::VramBytes } else { Counter::GttBytes };
        change(if self.in_vram.get() { &account.vram } else { &account.gtt });
        if self.in_vram.get() && self.made_by_kfd {
            change(&account.kfd_vram);
        }
        for (counter, amount) in [(counter, size), (Counter::Buffers, 1)] {
            if enter {
                board.add(counter, amount);
            } else {
                board.subtract(counter, amount);
            }
        }
        board.raise(Counter::PeakVramBytes, board.get(Counter::VramBytes));
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.account(false);
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        // A memfd always supports this.
        let _ = fallocate(&self.ledger.memory, punch, self.id as i64, self.spec.size as i64);
    }
}

impl Server {
    pub(super) fn buffer(&mut self, name: BufferName) -> Result<Rc<Buffer>> {
        match name {
            BufferName::DmaBuf(id) => match self.object(id)? {
                Object::DmaBuf(buffer) => Ok(buffer.clone()),
                _ => Err(Errno::EINVAL),
            },
            BufferName::Handle(file, handle) => self.drm_file(file)?.buffers.get(handle).cloned(),
            BufferName::Offset(file, offset) => {
                let file = self.drm_file(file)?;
                file.buffers.get(*file.buffer_handles.get(&offset).ok_or(Errno::EACCES)?).cloned()
            }
        }
    }

    pub(super) fn held(&mut self, client: u64, grant: u64) -> Result<&mut Held> {
        self.client(client)?.grants.get_mut(&grant).ok_or(Errno::EINVAL)
    }

    pub(super) fn grant(
        &mut self,
        client: u64,
        buffer: Rc<Buffer>,
        kfd_handle: Option<(usize, u32)>,
    ) -> Result<Grant> {
        let grant = Grant { id: self.new_id(), buffer: buffer.info() };
        self.client(client)?.grants.insert(grant.id, Held { buffer, kfd_handle, exported: None });
        Ok(grant)
    }

    pub(super) fn release(&mut self, held: Held) {
        if let Some((gpu, handle)) = held.kfd_handle
            && let Some(table) = self.kfd_handles(gpu)
            && let Ok((victim, _)) = table.handles.remove(handle)
            && table.shared.get(&victim) == Some(&handle)
        {
            table.shared.remove(&victim);
        }
    }

    fn kfd_handles(&mut self, gpu: usize) -> Option<&mut KfdHandles> {
        (self.ledger.machine.kernel >= Kernel::Linux6_12)
            .then(|| self.state.kfd_handles.entry(gpu).or_default())
    }

    pub(super) fn allocate(&mut self, client: u64, spec: NewBuffer) -> Result<Grant> {
        let buffer = self.ledger.create(spec, client, true)?;
        let handle =
            self.kfd_handles(spec.gpu).map(|table| table.handles.insert((buffer.id, Rc::downgrade(&buffer))));
        self.grant(client, buffer, handle.map(|handle| (spec.gpu, handle)))
    }

    fn imported(&mut self, client: u64, dma_buf: u64) -> Result<Rc<Buffer>> {
        let buffer = self.buffer(BufferName::DmaBuf(dma_buf))?;
        self.board.add(Counter::Imports, (buffer.creator != client).into());
        Ok(buffer)
    }

    pub(super) fn import(&mut self, client: u64, dma_buf: u64, gpu: usize) -> Result<Grant> {
        if self.ledger.machine.kernel == Kernel::Linux6_1
            && self.buffer(BufferName::DmaBuf(dma_buf))?.spec.gpu != gpu
        {
            return Err(Errno::EINVAL);
        }
        let buffer = self.imported(client, dma_buf)?;
        let handle = self.kfd_handles(gpu).map(|KfdHandles { handles, shared }| {
            *shared.entry(buffer.id).or_insert_with(|| handles.insert((buffer.id, Rc::downgrade(&buffer))))
        });
        let grant = self.grant(client, buffer.clone(), handle.map(|handle| (gpu, handle)))?;
        self.held(client, grant.id)?.exported = Some(buffer);
        Ok(grant)
    }

    pub(super) fn export(&mut self, client: u64, grant: u64) -> Result<(OwnedFd, bool)> {
        let held = self.held(client, grant)?;
        let (own, (gpu, handle)) = (held.buffer.id, held.kfd_handle.ok_or(Errno::EINVAL)?);
        let buffer = match held.exported.clone() {
            Some(buffer) => buffer,
            None => {
                let table = self.kfd_handles(gpu).ok_or(Errno::EINVAL)?;
                let buffer = table.handles.get(handle)?.1.upgrade().ok_or(Errno::ENOENT)?;
                table.shared.insert(buffer.id, handle);
                self.held(client, grant)?.exported.insert(buffer).clone()
            }
        };
        let right = buffer.id == own;
        Ok((self.open(Kind::DmaBuf(buffer.id), Object::DmaBuf(buffer))?, right))
    }

    fn gem_handle(&mut self, file: u64, buffer: Rc<Buffer>) -> Result<u32> {
        let file = self.drm_file(file)?;
        Ok(*file.buffer_handles.entry(buffer.id).or_insert_with(|| file.buffers.insert(buffer)))
    }

    pub(super) fn gem_create(&mut self, client: u64, file: u64, spec: NewBuffer) -> Result<u32> {
        let buffer = self.ledger.create(spec, client, false)?;
        self.gem_handle(file, buffer)
    }

    pub(super) fn gem_import(&mut self, client: u64, file: u64, dma_buf: u64) -> Result<u32> {
        let buffer = self.imported(client, dma_buf)?;
        self.gem_handle(file, buffer)
    }

    pub(super) fn gem_close(&mut self, file: u64, handle: u32) -> Result<u64> {
        let file = self.drm_file(file)?;
        let id = file.buffers.remove(handle)?.id;
        file.buffer_handles.remove(&id);
        Ok(id)
    }

    pub(super) fn gem_export(&mut self, file: u64, handle: u32) -> Result<OwnedFd> {
        let buffer = self.buffer(BufferName::Handle(file, handle))?;
        if buffer.spec.flags & create::VM_ALWAYS_VALID != 0 {
            return Err(Errno::EPERM);
        }
        self.open(Kind::DmaBuf(buffer.id), Object::DmaBuf(buffer))
    }
}

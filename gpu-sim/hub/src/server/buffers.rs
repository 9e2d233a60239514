//! Buffers: where they lie, who holds them, and what they count against.

use std::cell::{Cell, RefCell};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use gpu_sim_abi::drm::{create, domain};
use gpu_sim_machine::Machine;
use nix::errno::Errno;

use super::store::{Room, Store};
use super::{Object, Server};
use crate::protocol::{BufferInfo, BufferName, Grant, Metadata, NewBuffer, Usage};
use crate::{Board, Counter, Kind, Result};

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
    pub store: Store,
    board: &'static Board,
    accounts: Vec<Account>,
}

#[derive(Default)]
struct Account {
    vram: Cell<u64>,
    gtt: Cell<u64>,
    kfd_vram: Cell<u64>,
}

/// Who made a buffer, and how.
#[derive(Clone, Copy)]
pub(super) enum Maker {
    /// This client, through KFD.
    Kfd(u64),
    /// This client, on a render node.
    Gem(u64),
    /// The unseen process of the stress mode, whose buffers count against nothing.
    Stress,
}

pub(super) struct Buffer {
    pub id: u64,
    pub metadata: RefCell<Metadata>,
    pub spec: NewBuffer,
    room: Room,
    maker: Maker,
    in_vram: Cell<bool>,
    ledger: Rc<Ledger>,
}

/// A GPU, and a number in the table of handles that KFD keeps for it.
pub(super) type KfdHandle = (usize, u32);

/// What stands behind a [`Grant`].
pub(super) struct Held {
    pub buffer: Rc<Buffer>,
    /// Its place in KFD's shared table, if it is a KFD allocation on Linux 6.12.
    pub kfd_handle: Option<KfdHandle>,
    /// What its first export found, which later ones reuse.
    pub exported: Option<Rc<Buffer>>,
}

impl Ledger {
    pub fn new(machine: Machine, store: Store, board: &'static Board) -> Self {
        let accounts = machine.gpus.iter().map(|_| Account::default()).collect();
        Self {
            machine,
            store,
            board,
            accounts,
        }
    }

    pub fn usage(&self, gpu: usize) -> Usage {
        let account = &self.accounts[gpu];
        let total = self.machine.gpus[gpu].vram;
        let kfd_available = if self.machine.gpus[gpu].chip.is_apu {
            self.gtt_left()
        } else {
            total - DRIVER_VRAM - PAGE_TABLE_RESERVE - account.kfd_vram.get()
        };
        Usage {
            vram: (DRIVER_VRAM + account.vram.get()).min(total),
            gtt: account.gtt.get(),
            kfd_available,
        }
    }

    fn gtt_left(&self) -> u64 {
        self.machine.gtt()
            - self
                .accounts
                .iter()
                .map(|account| account.gtt.get())
                .sum::<u64>()
    }

    fn vram_has_room(&self, spec: &NewBuffer) -> bool {
        spec.size <= self.machine.gpus[spec.gpu].vram - self.usage(spec.gpu).vram
    }

    pub fn create(self: &Rc<Self>, spec: NewBuffer, maker: Maker) -> Result<Rc<Buffer>> {
        let wants_vram = spec.domains & domain::VRAM != 0;
        // KFD evicts to make room, and GEM falls back to GTT without a word.
        let in_vram = wants_vram && (!matches!(maker, Maker::Gem(_)) || self.vram_has_room(&spec));
        let available = match maker {
            Maker::Stress => spec.size,
            _ if !in_vram => self.gtt_left(),
            Maker::Kfd(_) => self.usage(spec.gpu).kfd_available,
            Maker::Gem(_) => spec.size,
        };
        if spec.size > available {
            return Err(Errno::ENOMEM);
        }
        let room = self.store.take(spec.size)?;
        if matches!(maker, Maker::Stress) || in_vram && spec.flags & create::VRAM_CLEARED == 0 {
            room.fill(POISON, POISONED_BYTES)?;
        }
        let buffer = Buffer {
            id: room.offset,
            metadata: RefCell::default(),
            spec,
            room,
            maker,
            in_vram: Cell::new(in_vram),
            ledger: self.clone(),
        };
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
        BufferInfo {
            id: self.id,
            segment: self.room.segment(),
            spec: self.spec,
            in_vram: self.in_vram.get(),
        }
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
        if !self.is_memory() || matches!(self.maker, Maker::Stress) {
            return;
        }
        let (board, account, size) = (
            self.ledger.board,
            &self.ledger.accounts[self.spec.gpu],
            self.spec.size,
        );
        let change =
            |cell: &Cell<u64>| cell.update(|used| if enter { used + size } else { used - size });
        let counter = if self.in_vram.get() {
            Counter::VramBytes
        } else {
            Counter::GttBytes
        };
        change(if self.in_vram.get() {
            &account.vram
        } else {
            &account.gtt
        });
        if self.in_vram.get() && matches!(self.maker, Maker::Kfd(_)) {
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
    }
}

impl Server {
    pub(super) fn buffer(&mut self, name: BufferName) -> Result<Rc<Buffer>> {
        match name {
            BufferName::DmaBuf(id) => match self.object(id)? {
                Object::DmaBuf { buffer, .. } => Ok(buffer.clone()),
                _ => Err(Errno::EINVAL),
            },
            BufferName::Handle(file, handle) => self.drm_file(file)?.buffers.get(handle).cloned(),
            BufferName::Offset(file, offset) => {
                let file = self.drm_file(file)?;
                file.buffers
                    .get(*file.buffer_handles.get(&offset).ok_or(Errno::EACCES)?)
                    .cloned()
            }
        }
    }

    pub(super) fn held(&mut self, client: u64, grant: u64) -> Result<&mut Held> {
        self.client(client)?
            .grants
            .get_mut(&grant)
            .ok_or(Errno::EINVAL)
    }

    pub(super) fn grant(
        &mut self,
        client: u64,
        buffer: Rc<Buffer>,
        kfd_handle: Option<KfdHandle>,
    ) -> Result<Grant> {
        let grant = Grant {
            id: self.new_id(),
            buffer: buffer.info(),
        };
        self.client(client)?.grants.insert(
            grant.id,
            Held {
                buffer,
                kfd_handle,
                exported: None,
            },
        );
        Ok(grant)
    }

    pub(super) fn count_import(&self, client: u64, buffer: &Buffer) {
        if matches!(buffer.maker, Maker::Kfd(maker) | Maker::Gem(maker) if maker != client) {
            self.board.add(Counter::Imports, 1);
        }
    }

    fn gem_handle(&mut self, file: u64, buffer: Rc<Buffer>) -> Result<u32> {
        let file = self.drm_file(file)?;
        Ok(*file
            .buffer_handles
            .entry(buffer.id)
            .or_insert_with(|| file.buffers.insert(buffer)))
    }

    pub(super) fn gem_create(&mut self, client: u64, file: u64, spec: NewBuffer) -> Result<u32> {
        let buffer = self.ledger.create(spec, Maker::Gem(client))?;
        self.gem_handle(file, buffer)
    }

    pub(super) fn gem_import(&mut self, client: u64, file: u64, dma_buf: u64) -> Result<u32> {
        let buffer = self.buffer(BufferName::DmaBuf(dma_buf))?;
        self.count_import(client, &buffer);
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
        self.open(
            Kind::DmaBuf(buffer.id),
            Object::DmaBuf {
                buffer,
                is_mistaken: false,
            },
        )
    }
}

//! Virtual memory management: addresses and the memory behind them, as separate objects.
//!
//! KFD gives a buffer its address when it is made. So physical memory is an ordinary exportable
//! buffer, and mapping it imports its dma-buf at the address that the application chose.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use coxa_core::GpuSet;
use coxa_core::memory::dmabuf::{self, duplicate};
use coxa_core::memory::{Allocation, Backing, Kind};
use device_rocm::{Access, Alias, Buffer, Caching, Mapping, Overlay, PAGE, Vm};
use parking_lot::Mutex;

use crate::device::{Device, Devices};
use crate::error::{Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;

pub static PHYSICAL: Table<Physical> =
    Table::new(Tag::Physical, "memory handle", Status::InvalidValue);

/// The size from which the GPU maps with large pages.
pub const BEST_GRANULARITY: u64 = 2 << 20;

/// Whether the application may export physical memory as a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shareable {
    No,
    AsDescriptor,
}

/// Memory that has no address for the application until it is mapped.
pub struct Physical {
    handle: Handle<Self>,
    pub device: &'static Device,
    pub shareable: Shareable,
    owner: &'static Vm,
    size: u64,
    source: Source,
    users: Mutex<Users>,
}

enum Source {
    Own(Box<Buffer>),
    Imported(OwnedFd),
}

/// A handle lasts until both counts are 0.
struct Users {
    /// The application's references to the handle.
    references: u64,
    mappings: u64,
}

/// The addresses that the application has reserved, and what it has mapped there.
pub struct VirtualMemory {
    devices: Devices,
    spaces: Mutex<Spaces>,
}

/// Both maps are by address.
#[derive(Default)]
struct Spaces {
    reserved: BTreeMap<u64, Mapping>,
    mapped: BTreeMap<u64, Mapped>,
}

struct Mapped {
    /// With a large BAR the CPU can touch it, as it can all device memory.
    _on_cpu: Option<Overlay>,
    alias: Arc<Alias>,
    physical: Arc<Physical>,
    /// What the application has allowed each device. A copy may map it on more devices than these.
    access: Vec<Option<Access>>,
}

impl Physical {
    pub fn create(
        device: &'static Device,
        size: u64,
        caching: Caching,
        shareable: Shareable,
    ) -> Result<Handle<Self>> {
        check_pages(0, size)?;
        let owner = device.gpu.vm();
        let allocate = || Ok(Buffer::vram(owner, size, caching)?);
        let buffer = device
            .core
            .memory
            .reclaimer
            .with_room(device.index(), allocate)?;
        // Even memory that is not shared is mapped through its dma-buf.
        buffer.check_exportable()?;
        Self::add(
            device,
            owner,
            size,
            Source::Own(Box::new(buffer)),
            shareable,
        )
    }

    /// It keeps a duplicate of the descriptor.
    pub fn import(
        devices: Devices,
        current: &Device,
        descriptor: BorrowedFd<'_>,
    ) -> Result<Handle<Self>> {
        let info = dmabuf::inspect(devices.core.machine, current.gpu, descriptor)?;
        let device = devices.get(dmabuf::visible_owner(info.owner, current.gpu).index());
        Self::add(
            device,
            info.owner,
            info.size,
            Source::Imported(duplicate(descriptor)?),
            Shareable::AsDescriptor,
        )
    }

    fn add(
        device: &'static Device,
        owner: &'static Vm,
        size: u64,
        source: Source,
        shareable: Shareable,
    ) -> Result<Handle<Self>> {
        let users = Mutex::new(Users {
            references: 1,
            mappings: 0,
        });
        PHYSICAL.insert(|handle| {
            Arc::new(Self {
                handle,
                device,
                shareable,
                owner,
                size,
                source,
                users,
            })
        })
    }

    /// A new descriptor of its dma-buf.
    pub fn export(&self) -> Result<OwnedFd> {
        match &self.source {
            Source::Own(buffer) => Ok(buffer.export()?),
            Source::Imported(descriptor) => Ok(duplicate(descriptor.as_fd())?),
        }
    }

    /// Gives up one of the application's references.
    pub fn release(&self) -> Result {
        let mut users = self.users.lock();
        ensure!(
            users.references != 0,
            InvalidValue,
            "memory handle {} has been released",
            self.handle
        );
        users.references -= 1;
        self.end_if_unused(&users)
    }

    fn remove_mapping(&self) -> Result {
        let mut users = self.users.lock();
        users.mappings -= 1;
        self.end_if_unused(&users)
    }

    fn end_if_unused(&self, users: &Users) -> Result {
        if users.references == 0 && users.mappings == 0 {
            PHYSICAL.remove(self.handle)?;
        }
        Ok(())
    }
}

/// Checks that a range is one or more whole pages, and returns its end.
fn check_pages(address: u64, size: u64) -> Result<u64> {
    let is_whole = size != 0 && (address | size).is_multiple_of(PAGE);
    let end = address.checked_add(size).filter(|_| is_whole);
    end.ok_or_else(|| {
        error!(
            InvalidValue,
            "{size} bytes at {address:#x} are not one or more whole {PAGE}-byte pages"
        )
    })
}

/// The starts of the entries that follow each other without a gap from `address` to at least `end`.
fn covering<T>(
    map: &BTreeMap<u64, T>,
    size_of: impl Fn(&T) -> u64,
    address: u64,
    end: u64,
) -> Option<Vec<u64>> {
    let mut starts = Vec::new();
    let mut at = address;
    while at < end {
        let (&start, entry) = map.range(..=at).next_back()?;
        at = Some(start + size_of(entry)).filter(|&next| next > at)?;
        starts.push(start);
    }
    Some(starts)
}

impl Spaces {
    /// The starts of the mappings that cover a range.
    fn mappings(&self, address: u64, size: u64) -> Result<Vec<u64>> {
        covering(
            &self.mapped,
            |mapped| mapped.alias.size(),
            address,
            address.saturating_add(size),
        )
        .ok_or_else(|| {
            error!(
                InvalidValue,
                "not all of the {size} bytes at {address:#x} are mapped"
            )
        })
    }

    /// The same, for a range that must begin and end where mappings do.
    fn whole_mappings(&self, address: u64, size: u64) -> Result<Vec<u64>> {
        check_pages(address, size)?;
        let starts = self.mappings(address, size)?;
        let covered: u64 = starts
            .iter()
            .map(|start| self.mapped[start].alias.size())
            .sum();
        ensure!(
            covered == size,
            InvalidValue,
            "{size} bytes at {address:#x} are only a part of a mapping"
        );
        Ok(starts)
    }

    fn at(&self, address: u64) -> Result<&Mapped> {
        let before = self.mapped.range(..=address).next_back();
        let found = before.filter(|(start, mapped)| address - *start < mapped.alias.size());
        found
            .map(|(_, mapped)| mapped)
            .ok_or_else(|| error!(InvalidValue, "nothing is mapped at {address:#x}"))
    }

    fn has_mapping_in(&self, address: u64, end: u64) -> bool {
        self.mapped
            .range(..end)
            .next_back()
            .is_some_and(|(start, mapped)| start + mapped.alias.size() > address)
    }
}

impl VirtualMemory {
    pub(super) fn new(devices: Devices) -> Self {
        Self {
            devices,
            spaces: Mutex::default(),
        }
    }

    /// Reserves addresses, and returns the first. That is `hint`, if the range there is free.
    pub fn reserve(&self, size: u64, alignment: u64, hint: u64) -> Result<u64> {
        check_pages(0, size).map_err(|error| error.with_status(Status::OutOfMemory))?;
        ensure!(
            alignment == 0 || alignment.is_power_of_two(),
            InvalidValue,
            "the alignment is not a power of 2"
        );
        let is_usable = hint != 0 && hint.is_multiple_of(alignment.max(PAGE));
        let hinted = is_usable
            .then(|| Mapping::reserve_at(hint, size).ok())
            .flatten();
        let range = hinted.map_or_else(
            || Mapping::reserve(size, alignment.max(BEST_GRANULARITY)),
            Ok,
        )?;
        let address = range.address();
        self.spaces.lock().reserved.insert(address, range);
        Ok(address)
    }

    pub fn unreserve(&self, address: u64, size: u64) -> Result {
        let mut spaces = self.spaces.lock();
        let is_reserved = spaces
            .reserved
            .get(&address)
            .is_some_and(|range| range.size() == size);
        ensure!(
            is_reserved,
            InvalidValue,
            "hipMemAddressReserve did not return {size} bytes at {address:#x}"
        );
        ensure!(
            !spaces.has_mapping_in(address, address + size),
            InvalidValue,
            "the range is still mapped"
        );
        spaces.reserved.remove(&address);
        Ok(())
    }

    pub fn map(&self, address: u64, size: u64, physical: Arc<Physical>) -> Result {
        let end = check_pages(address, size)?;
        ensure!(
            size <= physical.size,
            InvalidValue,
            "the memory has only {} bytes",
            physical.size
        );
        ensure!(
            physical.users.lock().references != 0,
            InvalidValue,
            "the memory handle has been released"
        );
        let mut spaces = self.spaces.lock();
        let is_reserved = covering(&spaces.reserved, Mapping::size, address, end).is_some();
        ensure!(
            is_reserved,
            InvalidValue,
            "not all of the {size} bytes at {address:#x} are reserved"
        );
        ensure!(
            !spaces.has_mapping_in(address, end),
            InvalidValue,
            "a part of the range is mapped already"
        );
        let dmabuf = physical.export()?;
        // SAFETY: the range is reserved and empty, and a reservation with a mapping cannot be
        // freed.
        let alias = Arc::new(unsafe {
            Alias::new(physical.owner, dmabuf.as_fd(), physical.size, address..end)
        }?);
        let is_visible =
            physical.owner.node().vram.large_bar && matches!(physical.source, Source::Own(_));
        // SAFETY: the same holds on the CPU, and the overlay is dropped with the mapping.
        let _on_cpu = is_visible
            .then(|| unsafe { Overlay::new(address..end, dmabuf.as_fd()) })
            .transpose()?;
        let backing = Backing::Aliases(vec![alias.clone()]);
        self.devices.core.memory.publish(Allocation::new(
            address,
            size,
            Kind::Mapped,
            physical.device.index(),
            backing,
        ))?;
        physical.users.lock().mappings += 1;
        spaces.mapped.insert(
            address,
            Mapped {
                _on_cpu,
                alias,
                physical,
                access: vec![None; self.devices.count()],
            },
        );
        Ok(())
    }

    pub fn unmap(&self, address: u64, size: u64) -> Result {
        self.spaces.lock().whole_mappings(address, size)?;
        self.devices.drain(GpuSet::ALL)?;
        let mut spaces = self.spaces.lock();
        for start in spaces.whole_mappings(address, size)? {
            self.devices
                .core
                .memory
                .allocations
                .remove(start, |kind| kind == Kind::Mapped)?;
            if let Some(mapped) = spaces.mapped.remove(&start) {
                mapped.physical.remove_mapping()?;
            }
        }
        Ok(())
    }

    pub fn set_access(
        &self,
        address: u64,
        size: u64,
        device: &Device,
        access: Option<Access>,
    ) -> Result {
        let user = device.index();
        let vm = device.gpu.vm();
        let mut is_remapped = false;
        let spaces = self.spaces.lock();
        for start in spaces.whole_mappings(address, size)? {
            let Mapped {
                alias, physical, ..
            } = &spaces.mapped[&start];
            if access.is_some() {
                self.devices
                    .core
                    .machine
                    .check_reach(user, physical.device.index())?;
            }
            is_remapped |= alias.access(vm).is_some_and(|old| Some(old) != access);
        }
        drop(spaces);
        // Changing a mapping takes it away for a moment, so no work may be using it.
        if is_remapped {
            device.drain()?;
        }
        let mut spaces = self.spaces.lock();
        for start in spaces.whole_mappings(address, size)? {
            let Some(mapped) = spaces.mapped.get_mut(&start) else {
                continue;
            };
            mapped.alias.set_access(vm, access)?;
            mapped.access[user] = access;
        }
        Ok(())
    }

    pub fn access(&self, address: u64, device: &Device) -> Result<Option<Access>> {
        Ok(self.spaces.lock().at(address)?.access[device.index()])
    }

    /// A new reference to the memory behind an address.
    pub fn retain(&self, address: u64) -> Result<Handle<Physical>> {
        let spaces = self.spaces.lock();
        let physical = &spaces.at(address)?.physical;
        physical.users.lock().references += 1;
        Ok(physical.handle)
    }

    /// The mappings that a copy or a fill crosses, as one allocation.
    pub(super) fn join_mappings(
        &self,
        first: &Allocation,
        address: u64,
        size: u64,
    ) -> Result<Allocation> {
        let spaces = self.spaces.lock();
        let aliases = spaces
            .mappings(address, size)?
            .iter()
            .map(|start| spaces.mapped[start].alias.clone())
            .collect();
        Ok(Allocation::new(
            address,
            size,
            Kind::Mapped,
            first.device,
            Backing::Aliases(aliases),
        ))
    }
}

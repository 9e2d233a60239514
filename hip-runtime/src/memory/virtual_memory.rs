//! Virtual memory management: addresses and the memory behind them, as separate objects.
//!
//! KFD gives a buffer its address when it is made. So physical memory is an ordinary exportable
//! buffer, and mapping it imports its dma-buf at the address that the application chose.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use device_rocm::{Access, Alias, Buffer, Caching, Mapping, Overlay, PAGE, Vm};
use parking_lot::Mutex;

use super::dmabuf::duplicate;
use super::{Allocation, Backing, Kind};
use crate::Status;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::runtime::Runtime;

pub static PHYSICAL: Table<Physical> = Table::new(Tag::Physical, "memory handle", Status::InvalidValue);

/// The size from which the GPU maps with large pages.
pub const BEST_GRANULARITY: u64 = 2 << 20;

pub struct Physical {
    handle: Handle<Self>,
    pub device: &'static Device,
    pub is_exportable: bool,
    owner: &'static Vm,
    size: u64,
    source: Source,
    /// The application's references, and the mappings. The handle lasts until both are 0.
    users: Mutex<(u64, u64)>,
}

enum Source {
    Own(Buffer),
    Imported(OwnedFd),
}

#[derive(Default)]
pub struct VirtualMemory(Mutex<Spaces>);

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
    /// What the application has allowed each device. A copy maps it on others without asking.
    access: Vec<Option<Access>>,
}

impl Physical {
    pub fn create(
        runtime: &Runtime,
        device: &'static Device,
        size: u64,
        caching: Caching,
        is_exportable: bool,
    ) -> Result<Handle<Self>> {
        check_pages(0, size)?;
        let owner = device.gpu.vm();
        let buffer = runtime.with_room(device, || Ok(Buffer::vram(owner, size, caching)?))?;
        buffer.check_exportable()?;
        Self::add(device, owner, size, Source::Own(buffer), is_exportable)
    }

    /// Keeps a descriptor of its own.
    pub fn import(
        runtime: &Runtime,
        current: &'static Device,
        dmabuf: BorrowedFd<'_>,
    ) -> Result<Handle<Self>> {
        let (owner, size) = runtime.dmabuf_owner(current, dmabuf)?;
        let device = runtime.device_with(owner).unwrap_or(current);
        Self::add(device, owner, size, Source::Imported(duplicate(dmabuf)?), true)
    }

    fn add(
        device: &'static Device,
        owner: &'static Vm,
        size: u64,
        source: Source,
        is_exportable: bool,
    ) -> Result<Handle<Self>> {
        let users = Mutex::new((1, 0));
        PHYSICAL.insert(|handle| Arc::new(Self { handle, device, is_exportable, owner, size, source, users }))
    }

    pub fn export(&self) -> Result<OwnedFd> {
        match &self.source {
            Source::Own(buffer) => Ok(buffer.export()?),
            Source::Imported(dmabuf) => duplicate(dmabuf.as_fd()),
        }
    }

    pub fn release(&self) -> Result {
        self.count(-1, 0)
    }

    fn count(&self, references: i64, mappings: i64) -> Result {
        let mut users = self.users.lock();
        let left = users.0.checked_add_signed(references);
        *users = (
            left.ok_or_else(|| error!(InvalidValue, "memory handle {} has been released", self.handle))?,
            users.1.saturating_add_signed(mappings),
        );
        if *users == (0, 0) { PHYSICAL.remove(self.handle).map(drop) } else { Ok(()) }
    }
}

/// Returns the end of the range.
fn check_pages(address: u64, size: u64) -> Result<u64> {
    let is_whole = size != 0 && (address | size).is_multiple_of(PAGE);
    let end = address.checked_add(size).filter(|_| is_whole);
    end.ok_or_else(|| {
        error!(InvalidValue, "{size} bytes at {address:#x} are not one or more whole {PAGE}-byte pages")
    })
}

/// The starts of the entries that follow each other without a gap from `address` to at least `end`.
fn covering<T>(
    map: &BTreeMap<u64, T>,
    size_of: impl Fn(&T) -> u64,
    address: u64,
    end: u64,
) -> Option<Vec<u64>> {
    let (mut starts, mut at) = (Vec::new(), address);
    while at < end {
        let (&start, entry) = map.range(..=at).next_back()?;
        at = Some(start + size_of(entry)).filter(|&next| next > at)?;
        starts.push(start);
    }
    Some(starts)
}

impl Spaces {
    fn mappings(&self, address: u64, size: u64) -> Result<Vec<u64>> {
        covering(&self.mapped, |mapped| mapped.alias.size(), address, address.saturating_add(size))
            .ok_or_else(|| error!(InvalidValue, "not all of the {size} bytes at {address:#x} are mapped"))
    }

    fn whole_mappings(&self, address: u64, size: u64) -> Result<Vec<u64>> {
        check_pages(address, size)?;
        let starts = self.mappings(address, size)?;
        let covered: u64 = starts.iter().map(|start| self.mapped[start].alias.size()).sum();
        ensure!(covered == size, InvalidValue, "{size} bytes at {address:#x} are only a part of a mapping");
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
    /// `hint` is taken if it is free.
    pub fn reserve(&self, size: u64, alignment: u64, hint: u64) -> Result<u64> {
        check_pages(0, size).map_err(|error| error.with_status(Status::OutOfMemory))?;
        ensure!(
            alignment == 0 || alignment.is_power_of_two(),
            InvalidValue,
            "the alignment is not a power of 2"
        );
        let is_usable = hint != 0 && hint.is_multiple_of(alignment.max(PAGE));
        let hinted = is_usable.then(|| Mapping::reserve_at(hint, size).ok()).flatten();
        let range = hinted.map_or_else(|| Mapping::reserve(size, alignment.max(BEST_GRANULARITY)), Ok)?;
        let address = range.address();
        self.0.lock().reserved.insert(address, range);
        Ok(address)
    }

    pub fn unreserve(&self, address: u64, size: u64) -> Result {
        let mut spaces = self.0.lock();
        let is_reserved = spaces.reserved.get(&address).is_some_and(|range| range.size() == size);
        ensure!(
            is_reserved,
            InvalidValue,
            "hipMemAddressReserve did not return {size} bytes at {address:#x}"
        );
        ensure!(!spaces.has_mapping_in(address, address + size), InvalidValue, "the range is still mapped");
        spaces.reserved.remove(&address);
        Ok(())
    }

    pub fn map(&self, runtime: &Runtime, address: u64, size: u64, physical: Arc<Physical>) -> Result {
        let end = check_pages(address, size)?;
        ensure!(size <= physical.size, InvalidValue, "the memory has only {} bytes", physical.size);
        ensure!(physical.users.lock().0 != 0, InvalidValue, "the memory handle has been released");
        let mut spaces = self.0.lock();
        let is_reserved = covering(&spaces.reserved, Mapping::size, address, end).is_some();
        ensure!(is_reserved, InvalidValue, "not all of the {size} bytes at {address:#x} are reserved");
        ensure!(!spaces.has_mapping_in(address, end), InvalidValue, "a part of the range is mapped already");
        let dmabuf = physical.export()?;
        // SAFETY: the range is reserved and empty, and a reservation with a mapping cannot be freed.
        let alias =
            Arc::new(unsafe { Alias::new(physical.owner, dmabuf.as_fd(), physical.size, address..end) }?);
        let is_visible = physical.owner.node().vram.large_bar && matches!(physical.source, Source::Own(_));
        // SAFETY: as above.
        let _on_cpu =
            is_visible.then(|| unsafe { Overlay::new(address..end, dmabuf.as_fd()) }).transpose()?;
        let backing = Backing::Aliases(vec![alias.clone()]);
        runtime.publish(Allocation::new(address, size, Kind::Mapped, physical.device.index(), backing))?;
        physical.count(0, 1)?;
        spaces
            .mapped
            .insert(address, Mapped { _on_cpu, alias, physical, access: vec![None; runtime.devices.len()] });
        Ok(())
    }

    pub fn unmap(&self, runtime: &Runtime, address: u64, size: u64) -> Result {
        self.0.lock().whole_mappings(address, size)?;
        runtime.devices.iter().try_for_each(|device| runtime.synchronize(device))?;
        let mut spaces = self.0.lock();
        for start in spaces.whole_mappings(address, size)? {
            runtime.memory.allocations.remove(start, |kind| kind == Kind::Mapped)?;
            spaces.mapped.remove(&start).iter().try_for_each(|mapped| mapped.physical.count(0, -1))?;
        }
        Ok(())
    }

    pub fn set_access(
        &self,
        runtime: &Runtime,
        address: u64,
        size: u64,
        device: &Device,
        access: Option<Access>,
    ) -> Result {
        let (user, vm) = (device.index(), device.gpu.vm());
        let mut is_remapped = false;
        let spaces = self.0.lock();
        for start in spaces.whole_mappings(address, size)? {
            let Mapped { alias, physical, .. } = &spaces.mapped[&start];
            if access.is_some() {
                runtime.machine.check_reach(user, physical.device.index())?;
            }
            is_remapped |= alias.access(vm).is_some_and(|old| Some(old) != access);
        }
        drop(spaces);
        if is_remapped {
            runtime.synchronize(device)?;
        }
        let mut spaces = self.0.lock();
        for start in spaces.whole_mappings(address, size)? {
            let Some(mapped) = spaces.mapped.get_mut(&start) else { continue };
            mapped.alias.set_access(vm, access)?;
            mapped.access[user] = access;
        }
        Ok(())
    }

    pub fn access(&self, address: u64, device: &Device) -> Result<Option<Access>> {
        Ok(self.0.lock().at(address)?.access[device.index()])
    }

    /// A new reference to the memory behind an address.
    pub fn retain(&self, address: u64) -> Result<Handle<Physical>> {
        let spaces = self.0.lock();
        let physical = &spaces.at(address)?.physical;
        physical.count(1, 0).map(|()| physical.handle)
    }

    /// The mappings that a copy or a fill crosses, as one allocation.
    pub(super) fn span(&self, first: &Allocation, address: u64, size: u64) -> Result<Allocation> {
        let spaces = self.0.lock();
        let aliases =
            spaces.mappings(address, size)?.iter().map(|start| spaces.mapped[start].alias.clone()).collect();
        Ok(Allocation::new(address, size, Kind::Mapped, first.device, Backing::Aliases(aliases)))
    }
}

//! Virtual memory management: addresses and the memory behind them, as separate objects.
//!
//! KFD gives a buffer its address when it is made. So physical memory is an ordinary exportable
//! buffer, and mapping it imports its dma-buf at the address that the application chose.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use device_rocm::{Access, Alias, Buffer, Caching, Mapping, Overlay, PAGE, Vm};
use hsa_backend::Gpu;
use parking_lot::Mutex;

use super::allocation::{Allocation, Backing, Kind};
use super::dmabuf::{self, duplicate};
use super::manager::Memory;
use super::ranges::Span;
use crate::error::{Result, ensure, error};
use crate::machine::Machine;

/// Handles are counted up from here, so that they look like aligned pointers and not like small
/// numbers. None is used twice.
const FIRST_HANDLE: u64 = 12 << 43;
const HANDLE_STEP: u64 = 16;

/// The size from which the GPU maps with large pages.
pub const BEST_GRANULARITY: u64 = 2 << 20;

/// What the application has asked of physical memory. Only the caching has an effect.
#[derive(Clone, Copy)]
pub struct Properties {
    /// How GPUs cache it.
    pub caching: Caching,
    /// Whether it may be exported as a descriptor.
    pub is_shareable: bool,
    /// Whether it is called pinned.
    pub is_pinned: bool,
}

/// Memory that has no address for the application until it is mapped.
pub struct Physical {
    handle: u64,
    /// The index of the GPU that it is said to be on.
    pub device: usize,
    /// What it was made with.
    pub properties: Properties,
    owner: &'static Vm,
    size: u64,
    source: Source,
}

enum Source {
    Own(Box<Buffer>),
    Imported(OwnedFd),
}

/// A handle lasts until both counts are 0.
struct Handle {
    physical: Arc<Physical>,
    /// The application's references to it.
    references: u64,
    mappings: u64,
}

/// The addresses that the application has reserved, and what it has mapped there. The caller waits
/// for the work that uses a mapping before it changes that.
pub struct VirtualMemory {
    machine: &'static Machine,
    memory: &'static Memory,
    spaces: Mutex<Spaces>,
}

#[derive(Default)]
struct Spaces {
    /// By address.
    reserved: BTreeMap<u64, Mapping>,
    /// By address.
    mapped: BTreeMap<u64, Mapped>,
    handles: HashMap<u64, Handle>,
    handles_made: u64,
}

struct Mapped {
    /// With a large BAR the CPU can touch it, as it can all device memory.
    on_cpu: Option<Overlay>,
    alias: Arc<Alias>,
    physical: Arc<Physical>,
    /// What the application has allowed each device. A copy may map it on more devices than these.
    access: Vec<Option<Access>>,
}

impl Physical {
    /// A new descriptor of its dma-buf.
    pub fn export(&self) -> Result<OwnedFd> {
        match &self.source {
            Source::Own(buffer) => Ok(buffer.export()?),
            Source::Imported(descriptor) => duplicate(descriptor.as_fd()),
        }
    }
}

/// Checks that a range is one or more whole pages, and returns its end.
fn check_pages(address: u64, size: u64) -> Result<u64> {
    let is_whole = size != 0 && (address | size).is_multiple_of(PAGE);
    let end = address.checked_add(size).filter(|_| is_whole);
    end.ok_or_else(|| {
        error!(
            InvalidArgument,
            "{size} bytes at {address:#x} are not one or more whole {PAGE}-byte pages"
        )
    })
}

fn check_alignment(alignment: u64) -> Result {
    ensure!(
        alignment == 0 || alignment.is_power_of_two(),
        InvalidArgument,
        "the alignment is not a power of 2"
    );
    Ok(())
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
    fn add_handle(&mut self, make: impl FnOnce(u64) -> Physical) -> u64 {
        let number = FIRST_HANDLE + HANDLE_STEP * self.handles_made;
        self.handles_made += 1;
        let handle = Handle {
            physical: Arc::new(make(number)),
            references: 1,
            mappings: 0,
        };
        self.handles.insert(number, handle);
        number
    }

    fn handle(&mut self, number: u64) -> Result<&mut Handle> {
        let found = self.handles.get_mut(&number);
        found.ok_or_else(|| {
            error!(
                InvalidArgument,
                "{number:#x} names no memory handle, or one that has been destroyed"
            )
        })
    }

    /// A handle to which the application still has a reference.
    fn referenced_handle(&mut self, number: u64) -> Result<&mut Handle> {
        let handle = self.handle(number)?;
        ensure!(
            handle.references != 0,
            InvalidArgument,
            "memory handle {number:#x} has been released"
        );
        Ok(handle)
    }

    fn end_if_unused(&mut self, number: u64) {
        if self
            .handle(number)
            .is_ok_and(|handle| handle.references == 0 && handle.mappings == 0)
        {
            self.handles.remove(&number);
        }
    }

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
                InvalidArgument,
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
            InvalidArgument,
            "{size} bytes at {address:#x} are only a part of a mapping"
        );
        Ok(starts)
    }

    fn at(&self, address: u64) -> Result<&Mapped> {
        let before = self.mapped.range(..=address).next_back();
        let found = before.filter(|(start, mapped)| address - *start < mapped.alias.size());
        found
            .map(|(_, mapped)| mapped)
            .ok_or_else(|| error!(InvalidArgument, "nothing is mapped at {address:#x}"))
    }

    fn has_mapping_in(&self, address: u64, end: u64) -> bool {
        self.mapped
            .range(..end)
            .next_back()
            .is_some_and(|(start, mapped)| start + mapped.alias.size() > address)
    }
}

impl VirtualMemory {
    pub(crate) fn new(machine: &'static Machine, memory: &'static Memory) -> Self {
        Self {
            machine,
            memory,
            spaces: Mutex::default(),
        }
    }

    /// Makes physical memory, and returns its handle.
    pub fn create(&self, gpu: &'static Gpu, size: u64, properties: Properties) -> Result<u64> {
        check_pages(0, size)?;
        let allocate = || Ok(Buffer::vram(gpu.vm(), size, properties.caching)?);
        let buffer = self.memory.reclaimer.with_room(gpu.index(), allocate)?;
        // Even memory that is not shared is mapped through its dma-buf.
        buffer.check_exportable()?;
        Ok(self.spaces.lock().add_handle(|handle| Physical {
            handle,
            device: gpu.index(),
            properties,
            owner: gpu.vm(),
            size,
            source: Source::Own(Box::new(buffer)),
        }))
    }

    /// The same for a dma-buf that `user` can map. It keeps a duplicate of the descriptor.
    pub fn import(&self, user: &'static Gpu, descriptor: BorrowedFd<'_>) -> Result<u64> {
        let info = dmabuf::inspect(self.machine, user, descriptor)?;
        let source = Source::Imported(duplicate(descriptor)?);
        Ok(self.spaces.lock().add_handle(|handle| Physical {
            handle,
            device: dmabuf::visible_owner(self.machine, info.owner, user).index(),
            properties: Properties {
                caching: Caching::Cached,
                is_shareable: true,
                is_pinned: true,
            },
            owner: info.owner,
            size: info.size,
            source,
        }))
    }

    /// The memory that a handle names.
    pub fn physical(&self, handle: u64) -> Result<Arc<Physical>> {
        Ok(self.spaces.lock().handle(handle)?.physical.clone())
    }

    /// Gives up one of the application's references to a handle.
    pub fn release(&self, handle: u64) -> Result {
        let mut spaces = self.spaces.lock();
        spaces.referenced_handle(handle)?.references -= 1;
        spaces.end_if_unused(handle);
        Ok(())
    }

    /// The reservation that holds an address, if any does.
    pub fn reservation_at(&self, address: u64) -> Option<Span> {
        let spaces = self.spaces.lock();
        let (&start, range) = spaces.reserved.range(..=address).next_back()?;
        Some(start..start + range.size()).filter(|span| span.contains(&address))
    }

    /// Reserves addresses, and returns the first. That is `hint`, if the range there is free.
    pub fn reserve(&self, size: u64, alignment: u64, hint: u64) -> Result<u64> {
        check_pages(0, size).map_err(|error| error!(OutOfMemory, "{error}"))?;
        check_alignment(alignment)?;
        let is_usable = hint != 0 && hint.is_multiple_of(alignment.max(PAGE));
        let hinted = is_usable
            .then(|| Mapping::reserve_at(hint, size).ok())
            .flatten();
        let range = hinted.map_or_else(
            || Mapping::reserve(size, alignment.max(BEST_GRANULARITY)),
            Ok,
        )?;
        Ok(self.add_reservation(range))
    }

    /// Reserves addresses that have ordinary pages behind them, for shared virtual memory.
    pub fn reserve_with_pages(&self, size: u64, alignment: u64) -> Result<u64> {
        check_pages(0, size)?;
        check_alignment(alignment)?;
        Ok(self.add_reservation(Mapping::anonymous(size, alignment.max(PAGE))?))
    }

    fn add_reservation(&self, range: Mapping) -> u64 {
        let address = range.address();
        self.spaces.lock().reserved.insert(address, range);
        address
    }

    /// Gives back one whole reservation that has no mapping.
    pub fn unreserve(&self, address: u64, size: u64) -> Result {
        let mut spaces = self.spaces.lock();
        let is_reserved = spaces
            .reserved
            .get(&address)
            .is_some_and(|range| range.size() == size);
        ensure!(
            is_reserved,
            InvalidArgument,
            "{size} bytes at {address:#x} are not one reservation"
        );
        ensure!(
            !spaces.has_mapping_in(address, address + size),
            InvalidArgument,
            "the range is still mapped"
        );
        spaces.reserved.remove(&address);
        Ok(())
    }

    /// Maps the start of a handle's memory at reserved addresses. No GPU has access yet.
    pub fn map(&self, address: u64, size: u64, handle: u64) -> Result {
        let mut spaces = self.spaces.lock();
        let physical = spaces.referenced_handle(handle)?.physical.clone();
        let end = check_pages(address, size)?;
        ensure!(
            size <= physical.size,
            InvalidArgument,
            "the memory has only {} bytes",
            physical.size
        );
        let is_reserved = covering(&spaces.reserved, Mapping::size, address, end).is_some();
        ensure!(
            is_reserved,
            InvalidArgument,
            "not all of the {size} bytes at {address:#x} are reserved"
        );
        ensure!(
            !spaces.has_mapping_in(address, end),
            InvalidArgument,
            "a part of the range is mapped already"
        );
        let dmabuf = physical.export()?;
        // SAFETY: the range is reserved and empty, and a reservation with a mapping cannot be
        // freed.
        let alias = Arc::new(unsafe {
            Alias::new(physical.owner, dmabuf.as_fd(), physical.size, address..end)
        }?);
        // An exporter may have left it in a GPU's cache before it shared anything.
        hsa_backend::acquire_everywhere();
        let is_visible =
            physical.owner.node().vram.large_bar && matches!(physical.source, Source::Own(_));
        // SAFETY: the same holds on the CPU, and the overlay is dropped with the mapping.
        let on_cpu = is_visible
            .then(|| unsafe { Overlay::new(address..end, dmabuf.as_fd()) })
            .transpose()?;
        let backing = Backing::Aliases(vec![alias.clone()]);
        self.memory.publish(Allocation::new(
            address,
            size,
            Kind::Mapped,
            physical.device,
            backing,
        ))?;
        spaces.handle(handle)?.mappings += 1;
        spaces.mapped.insert(
            address,
            Mapped {
                on_cpu,
                alias,
                physical,
                access: vec![None; self.machine.gpus().count()],
            },
        );
        Ok(())
    }

    /// Fails unless a range is one or more whole mappings.
    pub fn check_mappings(&self, address: u64, size: u64) -> Result {
        self.spaces.lock().whole_mappings(address, size).map(drop)
    }

    /// Removes whole mappings.
    pub fn unmap(&self, address: u64, size: u64) -> Result {
        let mut spaces = self.spaces.lock();
        for start in spaces.whole_mappings(address, size)? {
            self.memory
                .allocations
                .remove(start, |kind| kind == Kind::Mapped)?;
            if let Some(mapped) = spaces.mapped.remove(&start) {
                spaces.handle(mapped.physical.handle)?.mappings -= 1;
                spaces.end_if_unused(mapped.physical.handle);
            }
        }
        Ok(())
    }

    /// Checks a call of [`set_access`](Self::set_access), and returns whether it would change a
    /// mapping that `gpu` has. That takes the mapping away for a moment, so no work may be using it.
    pub fn would_remap(
        &self,
        address: u64,
        size: u64,
        gpu: &Gpu,
        access: Option<Access>,
    ) -> Result<bool> {
        let mut is_remapped = false;
        let spaces = self.spaces.lock();
        for start in spaces.whole_mappings(address, size)? {
            let Mapped {
                alias, physical, ..
            } = &spaces.mapped[&start];
            if access.is_some() {
                self.machine.check_reach(gpu.index(), physical.device)?;
            }
            is_remapped |= alias
                .access(gpu.vm())
                .is_some_and(|old| Some(old) != access);
        }
        Ok(is_remapped)
    }

    /// Sets what a GPU may do with whole mappings.
    pub fn set_access(&self, address: u64, size: u64, gpu: &Gpu, access: Option<Access>) -> Result {
        let mut spaces = self.spaces.lock();
        for start in spaces.whole_mappings(address, size)? {
            let Some(mapped) = spaces.mapped.get_mut(&start) else {
                continue;
            };
            mapped.alias.set_access(gpu.vm(), access)?;
            mapped.access[gpu.index()] = access;
        }
        Ok(())
    }

    /// Lets the CPU use whole mappings, those of imported memory too.
    pub fn map_on_cpu(&self, address: u64, size: u64) -> Result {
        let mut spaces = self.spaces.lock();
        for start in spaces.whole_mappings(address, size)? {
            let Some(mapped) = spaces
                .mapped
                .get_mut(&start)
                .filter(|mapped| mapped.on_cpu.is_none())
            else {
                continue;
            };
            ensure!(
                mapped.physical.owner.node().vram.large_bar,
                InvalidDevice,
                "the CPU has no path to the memory, since its GPU's BAR is small"
            );
            let dmabuf = mapped.physical.export()?;
            // SAFETY: the range is reserved and holds only this mapping, with which the overlay is dropped.
            mapped.on_cpu =
                Some(unsafe { Overlay::new(start..start + mapped.alias.size(), dmabuf.as_fd()) }?);
        }
        Ok(())
    }

    /// What a GPU has been allowed to do at an address.
    pub fn access(&self, address: u64, gpu: usize) -> Result<Option<Access>> {
        Ok(self.spaces.lock().at(address)?.access[gpu])
    }

    /// A dma-buf of a buffer. That of a mapping is an import, which Linux 6.1 cannot export again, so
    /// the physical memory behind it is exported in its place.
    pub fn export_behind(&self, buffer: &Buffer) -> Result<OwnedFd> {
        let physical = self
            .spaces
            .lock()
            .at(buffer.address())
            .map(|mapping| mapping.physical.clone());
        match physical {
            Ok(physical) => physical.export(),
            Err(_) => Ok(buffer.export()?),
        }
    }

    /// A new reference to the memory behind an address.
    pub fn retain(&self, address: u64) -> Result<u64> {
        let mut spaces = self.spaces.lock();
        let handle = spaces.at(address)?.physical.handle;
        spaces.handle(handle)?.references += 1;
        Ok(handle)
    }

    /// The allocation that holds `size` bytes at `address`, if any holds the first of them.
    /// Adjacent mappings count as one.
    #[inline]
    pub fn find_range(&self, address: u64, size: u64) -> Result<Option<Arc<Allocation>>> {
        let Some(allocation) = self.memory.allocations.find(address) else {
            return Ok(None);
        };
        let room = allocation.address + allocation.size - address;
        if size > room && allocation.kind == Kind::Mapped {
            return Ok(Some(Arc::new(self.join_mappings(
                &allocation,
                address,
                size,
            )?)));
        }
        ensure!(
            size <= room,
            InvalidArgument,
            "{size} bytes at {address:#x} run {} past the end of a {allocation}",
            size - room
        );
        Ok(Some(allocation))
    }

    /// The mappings that a copy or a fill crosses, as one allocation.
    fn join_mappings(&self, first: &Allocation, address: u64, size: u64) -> Result<Allocation> {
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

//! A GPU's page table for one process.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use bytemuck::Pod;

use crate::guard;

/// Keeps a mapping's host memory alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Where the memory behind a mapping lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the VRAM of the GPU with this index.
    Vram(usize),
    /// In host memory that the driver owns.
    Gtt,
    /// In the client's own pages, which it may take away at any time.
    User,
}

/// What a GPU's L2 does with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// Others see its writes, and it sees theirs: `UC` and `CC`.
    Coherent,
    /// It keeps writes until a release, but others' writes invalidate it: `RW` on gfx90a and
    /// gfx942.
    Probed,
    /// It keeps writes until a release, and old data until an acquire: `NC` and `RW`.
    Cached,
}

/// A range of GPU addresses and the host memory behind it.
pub struct Mapping {
    /// The first GPU address.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// Where `start` lies in this process. All mappings of one buffer agree on this.
    pub host: usize,
    /// Whether the GPU may write to it.
    pub writable: bool,
    /// Whether the GPU may fetch instructions and indirect buffers from it.
    pub executable: bool,
    /// What the L2 does with it.
    pub caching: Caching,
    /// Where it lies.
    pub place: Place,
    /// Whether Linux may move it to VRAM, as it does SVM's pages.
    pub may_migrate: bool,
    /// Whether a wave has ever asked to write to it.
    pub written: AtomicBool,
    /// What keeps `host` mapped, unless the place is [`Place::User`].
    pub owner: Option<Owner>,
}

/// The use that a page refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Nothing is mapped there.
    NotPresent,
    /// It is not writable.
    ReadOnly,
    /// It is not executable.
    NoExecute,
}

/// An access that the page table refused.
#[derive(Clone, Copy, Debug)]
pub struct PageFault {
    /// The GPU address.
    pub address: u64,
    /// Why.
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    Write,
    Execute,
}

/// An address of the upper half without its sign extension, which is how the page table holds it.
pub(crate) fn canonical(address: u64) -> u64 {
    if address >> 47 == 0x1_ffff {
        address & 0xffff_ffff_ffff
    } else {
        address
    }
}

/// Page tables that a real driver keeps in memory.
///
/// # Safety
///
/// The host range of a mapping that `walk` returns must stay mapped for good, and be memory that
/// the GPU may change.
pub unsafe trait PageTables: Send + Sync {
    /// The page or the fragment that holds `address`.
    fn walk(&self, address: u64) -> Option<Mapping>;
}

/// The mappings of one process on one GPU.
///
/// The model of the kernel inserts and removes them itself. Under a real driver they are a TLB in
/// front of its [`PageTables`], which keeps every translation until [`AddressSpace::invalidate`].
#[derive(Default)]
pub struct AddressSpace {
    mappings: RwLock<BTreeMap<u64, Arc<Mapping>>>,
    tables: Option<Arc<dyn PageTables>>,
    on_retry: OnceLock<Box<dyn Fn(u64) + Send + Sync>>,
}

impl Mapping {
    /// The GPU address after its last.
    pub fn end(&self) -> u64 {
        self.start + self.len
    }

    pub(crate) fn refusal(&self, purpose: Use) -> Option<FaultKind> {
        match purpose {
            Use::Write if !self.writable => Some(FaultKind::ReadOnly),
            Use::Execute if !self.executable => Some(FaultKind::NoExecute),
            _ => None,
        }
    }

    pub(crate) fn host_of(&self, address: u64) -> usize {
        self.host + (address - self.start) as usize
    }

    pub(crate) fn host_range(&self) -> Range<usize> {
        self.host..self.host + self.len as usize
    }

    /// The GPU fault that a host fault inside this mapping stands for.
    pub(crate) fn fault_at(&self, host: usize) -> PageFault {
        PageFault {
            address: self.start.wrapping_add(host.wrapping_sub(self.host) as u64),
            kind: FaultKind::NotPresent,
        }
    }

    /// Runs `access` on the host address of the `T` at `address`, which it must do nothing but
    /// touch.
    pub(crate) fn touch<T, R>(
        &self,
        address: u64,
        access: impl FnOnce(*mut T) -> R,
    ) -> Result<R, PageFault> {
        if address + size_of::<T>() as u64 > self.end() {
            return Err(PageFault {
                address: self.end(),
                kind: FaultKind::NotPresent,
            });
        }
        let pointer = self.host_of(address) as *mut T;
        // SAFETY: `access` holds nothing.
        unsafe { guard::guarded(|| access(pointer)) }.map_err(|host| self.fault_at(host))
    }

    /// Reads a value that another thread may be writing. `address` must be aligned for it.
    pub(crate) fn load<T: Pod>(&self, address: u64) -> Result<T, PageFault> {
        // SAFETY: the value lies inside the mapping.
        let value = self.touch(address, |pointer: *mut T| unsafe {
            pointer.read_volatile()
        });
        std::sync::atomic::fence(Ordering::Acquire);
        value
    }

    /// Writes a value that another thread may be polling. `address` must be aligned for it.
    pub(crate) fn store<T: Pod>(&self, address: u64, value: T) -> Result<(), PageFault> {
        std::sync::atomic::fence(Ordering::Release);
        // SAFETY: the value lies inside the mapping.
        self.touch(address, |pointer: *mut T| unsafe {
            pointer.write_volatile(value)
        })
    }
}

impl AddressSpace {
    /// An empty TLB in front of `tables`.
    pub fn in_front_of(tables: Arc<dyn PageTables>) -> Self {
        Self {
            tables: Some(tables),
            ..Self::default()
        }
    }

    /// Turns XNACK on: an access that finds no page gives `driver` its address, and tries again.
    pub fn retry_faults(&self, driver: impl Fn(u64) + Send + Sync + 'static) {
        self.on_retry.get_or_init(|| Box::new(driver));
    }

    /// Forgets every translation that came from page tables.
    pub fn invalidate(&self) {
        if self.tables.is_some() {
            self.mappings
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .clear();
        }
    }

    /// The mappings that reach into `range`. Page tables are followed as far as their first hole.
    pub fn overlapping(&self, range: Range<u64>) -> Vec<Arc<Mapping>> {
        if self.tables.is_some() {
            let find = |address| {
                if address < range.end {
                    self.find(address)
                } else {
                    None
                }
            };
            return std::iter::successors(find(range.start), |last| find(last.end())).collect();
        }
        let table = self.mappings.read().unwrap_or_else(PoisonError::into_inner);
        table
            .range(..range.end)
            .rev()
            .map(|entry| entry.1)
            .take_while(|mapping| mapping.end() > range.start)
            .cloned()
            .collect()
    }

    /// The mapping that holds `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Mapping>> {
        self.look_up(address).or_else(|| self.walk(address))
    }

    /// With XNACK, the mapping that holds `address` once the driver has had its turn.
    pub(crate) fn retry(&self, address: u64) -> Option<Arc<Mapping>> {
        let driver = self.on_retry.get()?;
        self.find(address).or_else(|| {
            driver(address);
            self.find(address)
        })
    }

    fn walk(&self, address: u64) -> Option<Arc<Mapping>> {
        let mapping = Arc::new(self.tables.as_ref()?.walk(address)?);
        let mut table = self
            .mappings
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        // A fragment may have grown over smaller ones that are still here, and would hide behind
        // them.
        table
            .extract_if(mapping.start..mapping.end(), |_, _| true)
            .for_each(drop);
        table.insert(mapping.start, mapping.clone());
        Some(mapping)
    }

    fn look_up(&self, address: u64) -> Option<Arc<Mapping>> {
        let table = self.mappings.read().unwrap_or_else(PoisonError::into_inner);
        table
            .range(..=address)
            .next_back()
            .map(|entry| entry.1)
            .filter(|mapping| address < mapping.end())
            .cloned()
    }

    /// Adds a mapping, unless it would overlap another.
    ///
    /// # Safety
    ///
    /// Its host range must be memory that the client has given to the GPU.
    #[must_use]
    pub unsafe fn insert(&self, mapping: Mapping) -> bool {
        let mut table = self
            .mappings
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        let free = table
            .range(..mapping.end())
            .next_back()
            .is_none_or(|(_, last)| last.end() <= mapping.start);
        if free {
            table.insert(mapping.start, Arc::new(mapping));
        }
        free
    }

    /// Replaces mappings of the client's pages in one step, so that no wave sees a gap between.
    ///
    /// # Safety
    ///
    /// As for [`AddressSpace::insert`]. The new mappings must overlap none that stay.
    pub unsafe fn exchange(
        &self,
        old: impl Iterator<Item = u64>,
        new: impl Iterator<Item = Mapping>,
    ) {
        let mut table = self
            .mappings
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        old.for_each(|start| drop(table.remove(&start)));
        table.extend(new.map(|mapping| (mapping.start, Arc::new(mapping))));
    }

    /// Removes the mapping that starts at `start`, and waits until no engine is using it.
    pub(crate) fn remove(&self, start: u64) -> Option<Mapping> {
        let mut mapping = self
            .mappings
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&start)?;
        loop {
            match Arc::try_unwrap(mapping) {
                Ok(mapping) => return Some(mapping),
                Err(shared) => mapping = shared,
            }
            std::thread::sleep(std::time::Duration::from_micros(20));
        }
    }

    pub(crate) fn translate(&self, address: u64, purpose: Use) -> Result<Arc<Mapping>, PageFault> {
        let found = self.find(address).or_else(|| self.retry(address));
        let mapping = found.ok_or(PageFault {
            address,
            kind: FaultKind::NotPresent,
        })?;
        mapping
            .refusal(purpose)
            .map_or(Ok(mapping), |kind| Err(PageFault { address, kind }))
    }

    pub(crate) fn read_bytes(
        &self,
        mut address: u64,
        mut bytes: &mut [u8],
        purpose: Use,
    ) -> Result<(), PageFault> {
        while !bytes.is_empty() {
            let mapping = self.translate(address, purpose)?;
            let (part, rest) =
                bytes.split_at_mut(bytes.len().min((mapping.end() - address) as usize));
            // SAFETY: the destination is our own slice.
            unsafe {
                guard::copy(
                    mapping.host_of(address),
                    part.as_mut_ptr() as usize,
                    part.len(),
                )
            }
            .map_err(|host| mapping.fault_at(host))?;
            (address, bytes) = (address + part.len() as u64, rest);
        }
        Ok(())
    }

    pub(crate) fn read<T: Pod>(&self, address: u64) -> Result<T, PageFault> {
        let mut value = T::zeroed();
        self.read_bytes(address, bytemuck::bytes_of_mut(&mut value), Use::Read)?;
        Ok(value)
    }

    /// Writes a word. Like the hardware, it ignores the address bits below the word's size.
    pub(crate) fn store<T: Pod>(&self, address: u64, value: T) -> Result<(), PageFault> {
        let address = address & !(align_of::<T>() as u64 - 1);
        self.translate(address, Use::Write)?.store(address, value)
    }
}

impl fmt::Display for PageFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self.kind {
            FaultKind::NotPresent => "mapped",
            FaultKind::ReadOnly => "writable",
            FaultKind::NoExecute => "executable",
        };
        write!(f, "page fault: {:#x} is not {reason}", self.address)
    }
}

//! `__managed__` variables.
//!
//! The compiler turns one into a pointer, in the host's code and in each code object, and leaves
//! the storage to the runtime. The host may use it before HIP starts, so it begins as ordinary
//! memory. The GPUs map it as soon as the variable and the runtime both exist.

use std::collections::HashMap;
use std::sync::Arc;

use coxa_core::GpuSet;
use coxa_core::memory::{Allocation, Backing, Kind, Registry};
use device_rocm::{Caching, Mapping};
use hsa_backend::{Extent, Module, Region};
use once_cell::sync::OnceCell;

use crate::device::{Device, Devices};
use crate::error::Result;

/// The compiler's name for a variable's initial value is its own name and this.
const INITIAL_VALUE_SUFFIX: &str = ".managed";

pub struct ManagedVariable {
    memory: Mapping,
    size: u64,
    /// The registry that has it, once the GPUs map it.
    published_in: OnceCell<&'static Registry>,
}

/// A managed variable that host code declares.
pub struct DeclaredVariable {
    pub storage: Arc<ManagedVariable>,
    /// The host's pointer to the storage.
    pointer: u64,
    /// Where its library keeps the initial value.
    initial_value: u64,
}

impl DeclaredVariable {
    /// Makes the storage, and points the host's pointer at it.
    ///
    /// # Safety
    ///
    /// `pointer` and the `size` bytes at `initial_value` must be the variable's own, and stay
    /// writable for as long as this exists.
    pub unsafe fn new(
        pointer: *mut u64,
        initial_value: u64,
        size: u64,
        alignment: u64,
    ) -> Result<Self> {
        let storage = ManagedVariable::zeroed(size, alignment)?;
        let address = storage.memory.address();
        // SAFETY: the caller answers for the source and the pointer, and the mapping is new and at
        // least as long.
        unsafe {
            std::ptr::copy_nonoverlapping(
                initial_value as *const u8,
                address as *mut u8,
                size as usize,
            );
            pointer.write(address);
        }
        Ok(Self {
            storage: Arc::new(storage),
            pointer: pointer as u64,
            initial_value,
        })
    }

    /// The address of the host's pointer.
    pub fn pointer(&self) -> u64 {
        self.pointer
    }

    /// Frees the storage once no GPU can be using it, because the variable's library is being
    /// closed.
    ///
    /// The library's last destructors have yet to run, and may use the variable. So its value moves
    /// back to where the initial value was, which goes away with the library.
    pub fn release(self, devices: Option<Devices>) {
        let (address, size) = self.storage.range();
        // SAFETY: the promise that was made to `new`.
        unsafe {
            std::ptr::copy_nonoverlapping(
                address as *const u8,
                self.initial_value as *mut u8,
                size as usize,
            );
            (self.pointer as *mut u64).write(self.initial_value);
        }
        if let Some(devices) = devices {
            let allocation = devices
                .core
                .memory
                .allocations
                .retire(address, |kind| kind == Kind::ManagedVariable);
            devices.drop_after_work(GpuSet::ALL, (allocation.ok(), self.storage));
        }
    }
}

impl ManagedVariable {
    fn zeroed(size: u64, alignment: u64) -> Result<Self> {
        Ok(Self {
            memory: Mapping::anonymous(size.max(1), alignment)?,
            size,
            published_in: OnceCell::new(),
        })
    }

    /// Makes and binds those that a code object defines, by their names.
    pub fn all_in(device: &Device, module: &Module) -> Result<HashMap<String, Self>> {
        let mut variables = HashMap::new();
        for (symbol, (address, size)) in module.symbols() {
            let Some(name) = symbol.strip_suffix(INITIAL_VALUE_SUFFIX) else {
                continue;
            };
            let variable = Self::zeroed(size, 0)?;
            let to = Region::linear(variable.memory.address());
            let from = Region::linear(address);
            // SAFETY: the destination is the new mapping, of that size.
            unsafe { device.gpu.download(to, from, Extent::linear(size)) }?;
            variable.bind(device, module, name)?;
            variables.insert(name.into(), variable);
        }
        Ok(variables)
    }

    /// Its address and size.
    pub fn range(&self) -> (u64, u64) {
        (self.memory.address(), self.size)
    }

    /// Maps it on every GPU and makes it known to every call, unless that has been done.
    pub fn publish(&self, device: &Device) -> Result {
        let map = || -> Result<_> {
            let address = self.memory.address();
            // SAFETY: the pages are this variable's, and its drop takes the allocation out before
            // it unmaps them.
            let buffer = unsafe {
                device
                    .core
                    .system
                    .user_pages(address, self.memory.size(), Caching::Coherent)
            }?;
            let backing = Backing::Buffers(vec![buffer.into()]);
            let allocation = Allocation::new(
                address,
                self.size.max(1),
                Kind::ManagedVariable,
                device.index(),
                backing,
            );
            device.core.memory.publish(allocation)?;
            Ok(device.core.memory.allocations)
        };
        self.published_in.get_or_try_init(map).map(drop)
    }

    /// Points a module's pointer at the storage.
    pub fn bind(&self, device: &Device, module: &Module, name: &str) -> Result {
        self.publish(device)?;
        let address = self.memory.address();
        // The linker drops the pointer if no kernel uses the variable.
        let Some((pointer, _)) = module.symbol(name) else {
            return Ok(());
        };
        let mut channel = device.gpu.internal_channel();
        // SAFETY: the destination is a global of `module`, which stays loaded during the wait
        // below.
        unsafe { channel.fill(Region::linear(pointer), Extent::linear(8), address) }?;
        Ok(channel.finish("a managed variable to be set up")?)
    }
}

impl Drop for ManagedVariable {
    fn drop(&mut self) {
        // In a forked child, the registry's lock may have been held by a thread that the child does
        // not have.
        if let Some(registry) = self.published_in.get()
            && !device_rocm::fork::is_child()
        {
            registry
                .remove(self.memory.address(), |kind| kind == Kind::ManagedVariable)
                .ok();
        }
    }
}

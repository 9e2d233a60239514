//! `__managed__` variables.
//!
//! The compiler turns one into a pointer, in the host's code and in each code object, and leaves the
//! storage to the runtime. The host may use it before HIP starts, so it begins as ordinary memory.

use std::collections::HashMap;

use device_rocm::{Caching, Mapping};
use hsa_backend::{Channel, Extent, Region};
use once_cell::sync::OnceCell;

use super::Module;
use crate::error::Result;
use crate::memory::{Allocation, Backing, Kind};
use crate::runtime::Runtime;

/// The compiler's name for a variable's initial value is its own name and this.
const INITIAL_VALUE_SUFFIX: &str = ".managed";

pub struct ManagedVariable {
    memory: Mapping,
    size: u64,
    /// Set once the GPUs map it.
    published: OnceCell<()>,
}

impl ManagedVariable {
    pub fn new(initial: &[u8], alignment: u64) -> Result<Self> {
        let variable = Self::zeroed(initial.len() as u64, alignment)?;
        // SAFETY: the mapping is new and at least as long as `initial`.
        unsafe {
            std::ptr::copy_nonoverlapping(
                initial.as_ptr(),
                variable.memory.address() as *mut u8,
                initial.len(),
            )
        };
        Ok(variable)
    }

    fn zeroed(size: u64, alignment: u64) -> Result<Self> {
        Ok(Self { memory: Mapping::anonymous(size.max(1), alignment)?, size, published: OnceCell::new() })
    }

    /// Makes and binds those that a code object defines, by their names.
    pub fn all_in(runtime: &Runtime, module: &Module) -> Result<HashMap<String, Self>> {
        let mut variables = HashMap::new();
        for (symbol, (address, size)) in module.code.symbols() {
            let Some(name) = symbol.strip_suffix(INITIAL_VALUE_SUFFIX) else { continue };
            let variable = Self::zeroed(size, 0)?;
            let (to, from) = (Region::linear(variable.memory.address()), Region::linear(address));
            // SAFETY: the destination is the new mapping, of that size.
            unsafe { Channel::urgent(module.device.gpu).download(to, from, Extent::linear(size)) }?;
            variable.bind(runtime, module, name)?;
            variables.insert(name.into(), variable);
        }
        Ok(variables)
    }

    /// Its address and size.
    pub fn range(&self) -> (u64, u64) {
        (self.memory.address(), self.size)
    }

    /// Points a module's pointer at the storage.
    pub fn bind(&self, runtime: &Runtime, module: &Module, name: &str) -> Result {
        let address = self.memory.address();
        self.published.get_or_try_init(|| {
            let buffer = runtime.system.user_pages(address, self.memory.size(), Caching::Coherent)?;
            let backing = Backing::Buffers(vec![buffer.into()]);
            runtime
                .publish(Allocation::new(
                    address,
                    self.size.max(1),
                    Kind::ManagedVariable,
                    module.device.index(),
                    backing,
                ))
                .map(drop)
        })?;
        // The linker drops the pointer if no kernel uses the variable.
        let Some((pointer, _)) = module.code.symbol(name) else { return Ok(()) };
        let mut channel = Channel::urgent(module.device.gpu);
        channel.fill(Region::linear(pointer), Extent::linear(8), address)?;
        Ok(channel.finish("a managed variable to be set up")?)
    }
}

impl Drop for ManagedVariable {
    fn drop(&mut self) {
        if let Some(runtime) = Runtime::started() {
            runtime
                .memory
                .allocations
                .remove(self.memory.address(), |kind| kind == Kind::ManagedVariable)
                .ok();
        }
    }
}

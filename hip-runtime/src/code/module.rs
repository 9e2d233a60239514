//! A code object that is loaded on one device, and the functions taken from it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CString;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32};

use coxa_core::GpuSet;
use coxa_core::memory::{Allocation, Backing, Kind};
use hsa_backend::Kernel;
use hsa_backend::code::{self, CodeObject};
use parking_lot::Mutex;

use super::managed::ManagedVariable;
use crate::device::{Device, Devices};
use crate::error::{Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;

pub static MODULES: Table<Module> = Table::new(Tag::Module, "module", Status::InvalidHandle);
pub static FUNCTIONS: Table<Function> =
    Table::new(Tag::Function, "function", Status::InvalidHandle);

pub struct Module {
    pub device: &'static Device,
    pub code: Arc<hsa_backend::Module>,
    devices: Devices,
    /// Those that have been asked for, by name.
    functions: Mutex<HashMap<String, Arc<Function>>>,
    /// The managed variables of a module that no host code declares.
    managed: Mutex<HashMap<String, ManagedVariable>>,
}

pub struct Function {
    pub handle: Handle<Self>,
    pub device: &'static Device,
    pub kernel: Kernel,
    pub name: CString,
    /// These two are only kept for `hipFuncGetAttributes`. A launch on an AMD GPU needs neither.
    pub max_dynamic_lds: AtomicU32,
    pub carveout: AtomicI32,
}

impl Module {
    pub(super) fn load(
        devices: Devices,
        device: &'static Device,
        object: &mut CodeObject,
    ) -> Result<Self> {
        let object = RefCell::new(object);
        let load = || {
            Ok(hsa_backend::Module::load(
                device.gpu,
                &mut object.borrow_mut(),
            )?)
        };
        let code = devices
            .core
            .memory
            .reclaimer
            .with_room(device.index(), load)?;
        let address = code.memory().address();
        let size = code.memory().size();
        log::info!(
            "loaded {size} bytes of code on GPU {} at {address:#x}",
            device.index()
        );
        // It is an allocation, so that the addresses of its variables work in copies and queries.
        devices.core.memory.publish(Allocation::new(
            address,
            size,
            Kind::Code,
            device.index(),
            Backing::Code(code.clone()),
        ))?;
        Ok(Self {
            device,
            code,
            devices,
            functions: Mutex::default(),
            managed: Mutex::default(),
        })
    }

    /// Loads a module of the module API, which owns its managed variables.
    pub fn open(
        devices: Devices,
        device: &'static Device,
        mut object: CodeObject,
    ) -> Result<Handle<Self>> {
        let module = Self::load(devices, device, &mut object)?;
        match ManagedVariable::all_in(device, &module.code) {
            Ok(managed) => *module.managed.lock() = managed,
            Err(error) => {
                module.unload();
                return Err(error);
            }
        }
        MODULES.add(module)
    }

    pub fn function(&self, name: &str) -> Result<Arc<Function>> {
        let mut functions = self.functions.lock();
        if let Some(function) = functions.get(name) {
            return Ok(function.clone());
        }
        let kernel = self
            .code
            .kernel(name)?
            .ok_or_else(|| error!(NotFound, "the code object has no kernel {name}").expected())?;
        ensure!(
            kernel.info.has_signature,
            NotFound,
            "the code object does not describe the arguments of {name}: \
             it has no metadata for it, or is of version 2"
        );
        let max_dynamic_lds = self
            .device
            .info
            .model
            .node
            .lds_size
            .saturating_sub(kernel.info.lds_size)
            .into();
        let device = self.device;
        let c_name = CString::new(name).unwrap_or_default();
        let make = |handle| {
            Arc::new(Function {
                handle,
                device,
                kernel,
                name: c_name,
                max_dynamic_lds,
                carveout: 0.into(),
            })
        };
        let function = FUNCTIONS.get(FUNCTIONS.insert(make)?)?;
        functions.insert(name.into(), function.clone());
        Ok(function)
    }

    /// The address and size of a variable.
    pub fn variable(&self, name: &str) -> Result<(u64, u64)> {
        let found = self
            .managed
            .lock()
            .get(name)
            .map(ManagedVariable::range)
            .or_else(|| self.code.symbol(name));
        found.ok_or_else(|| error!(NotFound, "the code object has no variable {name}").expected())
    }

    /// Invalidates its functions now, and frees its memory once the work on its device is done.
    pub fn unload(&self) {
        for (_, function) in self.functions.lock().drain() {
            FUNCTIONS.remove(function.handle).ok();
        }
        if self.code.has_destructors()
            && let Err(error) = self.device.drain().and_then(|()| Ok(self.code.finalize()?))
        {
            log::info!("the destructors of device globals did not run: {error}");
        }
        let memory = self
            .devices
            .core
            .memory
            .allocations
            .retire(self.code.memory().address(), |_| true);
        let managed = std::mem::take(&mut *self.managed.lock());
        self.devices
            .drop_after_work(GpuSet::only(self.device.index()), (memory.ok(), managed));
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&code::demangle(&self.kernel.info.name))
    }
}

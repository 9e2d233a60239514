//! The code that hipcc puts in a program.
//!
//! Static constructors register each bundle, and the host addresses that stand for its kernels and
//! variables. That only fills tables: a bundle is parsed and loaded on a device at its first use
//! there.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock, OnceLock};

use hsa_backend::code::{self, CodeObject, Image, TargetId};
use parking_lot::{Mutex, RwLock};

use super::managed::{DeclaredVariable, ManagedVariable};
use super::module::{FUNCTIONS, Function, Module};
use super::unloading;
use crate::device::{Device, Devices};
use crate::error::{Result, error};
use crate::handles::Handle;
use crate::status::Status;

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);
static UNLOAD_COUNT: AtomicU64 = AtomicU64::new(1);
/// It is set before the starting runtime reads the registry. So each managed variable is either
/// found there, or finds this set.
static DEVICES: OnceLock<Devices> = OnceLock::new();

/// A number that advances whenever a bundle is unloaded, which makes every thread's cache of
/// kernels stale. It is never 0.
pub fn unload_count() -> u64 {
    UNLOAD_COUNT.load(Acquire)
}

/// The devices, if the runtime has started and this process can use it.
fn usable_devices() -> Option<Devices> {
    DEVICES
        .get()
        .copied()
        .filter(|_| !device_rocm::fork::is_child())
}

#[derive(Default)]
struct Registry {
    /// Each bundle with the host addresses of its symbols, by the address of its wrapper.
    binaries: HashMap<u64, (Arc<FatBinary>, Vec<u64>)>,
    /// By the host address that stands for each.
    symbols: HashMap<u64, Symbol>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SymbolKind {
    Function,
    Variable,
}

#[derive(Clone)]
struct Symbol {
    binary: Arc<FatBinary>,
    /// It is in the program's own memory, for as long as the bundle is registered.
    name: &'static CStr,
    kind: SymbolKind,
}

struct FatBinary {
    image: Image<'static>,
    state: Mutex<BinaryState>,
}

#[derive(Default)]
struct BinaryState {
    /// By device. An error is kept if trying again could not help.
    modules: HashMap<usize, Result<Arc<Module>>>,
    managed: Vec<(&'static CStr, DeclaredVariable)>,
    /// The code for GPUs of this target, until the last of them that is in use has loaded it.
    unpacked: Option<(TargetId, CodeObject)>,
}

impl FatBinary {
    /// Its module on a device, which the first call loads.
    fn module(&self, devices: Devices, device: &'static Device) -> Result<Arc<Module>> {
        let mut state = self.state.lock();
        if let Some(known) = state.modules.get(&device.index()) {
            return known.clone();
        }
        let loaded = self.load(&mut state, devices, device);
        let is_final = match &loaded {
            Ok(_) => true,
            Err(error) => matches!(
                error.status(),
                Status::InvalidImage | Status::NoBinaryForGpu
            ),
        };
        if is_final {
            state.modules.insert(device.index(), loaded.clone());
        }
        loaded
    }

    fn load(
        &self,
        state: &mut BinaryState,
        devices: Devices,
        device: &'static Device,
    ) -> Result<Arc<Module>> {
        let model = &device.info.model;
        let mut object = match state
            .unpacked
            .take_if(|(target, _)| *target == model.target)
        {
            Some((_, object)) => object,
            None => code::select(self.image, model)?,
        };
        let module = Module::load(devices, device, &mut object)?;
        // Unpacking a library's bundle can take a second, so a like GPU that is in use is spared it.
        let will_need_it = |other: &Device| {
            other.index() != device.index()
                && other.info.model.target == model.target
                && !state.modules.contains_key(&other.index())
                && devices.core.memory.allocations.has_any_on(other.index())
        };
        if code::is_compressed(self.image) && devices.iter().any(will_need_it) {
            state.unpacked = Some((model.target.clone(), object));
        }
        for (name, variable) in &state.managed {
            let bound = variable
                .storage
                .bind(device, &module.code, &name.to_string_lossy());
            bound.inspect_err(|_| module.unload())?;
        }
        Ok(Arc::new(module))
    }

    /// The address and size of one of its managed variables.
    fn managed_range(&self, name: &CStr) -> Option<(u64, u64)> {
        let state = self.state.lock();
        let (_, variable) = state.managed.iter().find(|(other, _)| *other == name)?;
        Some(variable.storage.range())
    }
}

fn all_binaries() -> Vec<Arc<FatBinary>> {
    REGISTRY
        .read()
        .binaries
        .values()
        .map(|(binary, _)| binary.clone())
        .collect()
}

pub fn register_binary(key: u64, image: Image<'static>) {
    let binary = Arc::new(FatBinary {
        image,
        state: Mutex::default(),
    });
    REGISTRY
        .write()
        .binaries
        .entry(key)
        .or_insert((binary, Vec::new()));
}

fn register(
    key: u64,
    host_address: u64,
    name: &'static CStr,
    kind: SymbolKind,
) -> Option<Arc<FatBinary>> {
    let registry = &mut *REGISTRY.write();
    let (binary, addresses) = registry.binaries.get_mut(&key)?;
    addresses.push(host_address);
    // An inline kernel has one host address but a copy in each bundle that uses it. Any will do.
    registry
        .symbols
        .entry(host_address)
        .or_insert_with(|| Symbol {
            binary: binary.clone(),
            name,
            kind,
        });
    Some(binary.clone())
}

pub fn register_function(key: u64, host_address: u64, name: &'static CStr) {
    register(key, host_address, name, SymbolKind::Function);
}

pub fn register_variable(key: u64, host_address: u64, name: &'static CStr) {
    register(key, host_address, name, SymbolKind::Variable);
}

/// The host knows a managed variable by the address of its pointer, and by that of its storage.
pub fn register_managed(key: u64, name: &'static CStr, variable: DeclaredVariable) {
    unloading::watch_for_exit();
    let storage = variable.storage.clone();
    register(key, variable.pointer(), name, SymbolKind::Variable);
    let Some(binary) = register(key, storage.range().0, name, SymbolKind::Variable) else {
        // The bundle is unknown, but the host's pointer leads to the storage already, so that must
        // stay.
        std::mem::forget(variable);
        return;
    };
    binary.state.lock().managed.push((name, variable));
    if let Some(devices) = usable_devices() {
        publish_early(devices, &storage);
    }
}

/// Makes the managed variables known to a runtime that is starting. Later ones follow as they come.
pub fn publish_managed_variables(devices: Devices) {
    DEVICES.get_or_init(|| devices);
    for binary in all_binaries() {
        for (_, variable) in &binary.state.lock().managed {
            publish_early(devices, &variable.storage);
        }
    }
}

/// A failure is only a warning here. Loading the variable's bundle tries again, and has a caller to
/// return it to.
fn publish_early(devices: Devices, variable: &ManagedVariable) {
    if let Err(error) = variable.publish(devices.get(0)) {
        log::warn!("a __managed__ variable cannot be mapped on the GPUs yet: {error}");
    }
}

pub fn unregister_binary(key: u64) {
    let mut registry = REGISTRY.write();
    let Some((binary, addresses)) = registry.binaries.remove(&key) else {
        return;
    };
    for address in addresses {
        if registry
            .symbols
            .get(&address)
            .is_some_and(|symbol| Arc::ptr_eq(&symbol.binary, &binary))
        {
            registry.symbols.remove(&address);
        }
    }
    drop(registry);
    UNLOAD_COUNT.fetch_add(1, Release);
    let BinaryState {
        modules, managed, ..
    } = std::mem::take(&mut *binary.state.lock());
    if usable_devices().is_some() {
        modules
            .values()
            .flatten()
            .for_each(|module| module.unload());
    }
    if managed.is_empty() {
        return;
    }
    if unloading::is_for_exit(key) {
        // Static destructors that run later may still use the variables, even in HIP calls.
        std::mem::forget(managed);
    } else {
        managed
            .into_iter()
            .for_each(|(_, variable)| variable.release(usable_devices()));
    }
}

/// Unloads every bundle from a device. The next use loads it afresh, with its variables reset.
pub fn unload_fat_binaries(device: usize) {
    let mut modules = Vec::new();
    for binary in all_binaries() {
        modules.extend(
            binary
                .state
                .lock()
                .modules
                .remove(&device)
                .and_then(Result::ok),
        );
    }
    UNLOAD_COUNT.fetch_add(1, Release);
    for module in modules {
        module.unload();
    }
}

fn symbol(host_address: u64, kind: SymbolKind) -> Option<Symbol> {
    REGISTRY
        .read()
        .symbols
        .get(&host_address)
        .filter(|symbol| symbol.kind == kind)
        .cloned()
}

/// The function behind a kernel's host address. Some programs pass a function's handle instead.
pub fn function_of(
    devices: Devices,
    device: &'static Device,
    host_address: u64,
) -> Result<Arc<Function>> {
    let Some(symbol) = symbol(host_address, SymbolKind::Function) else {
        return FUNCTIONS
            .find(Handle::from_bits(host_address))
            .ok_or_else(|| {
                error!(
                    InvalidDeviceFunction,
                    "{host_address:#x} is not a __global__ function of this program"
                )
            });
    };
    match symbol
        .binary
        .module(devices, device)?
        .function(&symbol.name.to_string_lossy())
    {
        Err(cause) if cause.status() == Status::NotFound => {
            Err(error!(InvalidDeviceFunction, "{cause}"))
        }
        function => function,
    }
}

/// The address and size of the variable behind a host address.
pub fn variable_of(
    devices: Devices,
    device: &'static Device,
    host_address: u64,
) -> Result<(u64, u64)> {
    let Some(symbol) = symbol(host_address, SymbolKind::Variable) else {
        return Err(error!(
            InvalidSymbol,
            "{host_address:#x} is not a __device__, __constant__ or __managed__ variable of this program"
        ));
    };
    let module = symbol.binary.module(devices, device)?;
    if let Some(range) = symbol.binary.managed_range(symbol.name) {
        return Ok(range);
    }
    module
        .variable(&symbol.name.to_string_lossy())
        .map_err(|cause| error!(InvalidSymbol, "{cause}"))
}

/// The mangled name of the kernel behind a host address.
pub fn name_of(host_address: u64) -> Option<&'static CStr> {
    symbol(host_address, SymbolKind::Function).map(|symbol| symbol.name)
}

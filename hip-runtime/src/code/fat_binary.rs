//! The code that hipcc puts in a program.
//!
//! Static constructors register each bundle, and the host addresses that stand for its kernels and
//! variables. That only fills tables: a bundle is parsed and loaded on a device at its first use there.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, LazyLock, OnceLock};

use hsa_backend::code::Image;
use parking_lot::{Mutex, RwLock};

use super::{DeclaredVariable, Function, ManagedVariable, Module, unloading};
use crate::Status;
use crate::device::Device;
use crate::error::{Result, error};
use crate::runtime::Runtime;

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);
/// Advances whenever a function is unloaded, which empties every thread's cache.
pub(super) static EPOCH: AtomicU64 = AtomicU64::new(1);

/// Set before any other call can see the runtime, so that no managed variable falls between the two.
static STARTED: OnceLock<&Runtime> = OnceLock::new();

/// By the address of the bundle's wrapper, or of the host's stand-in.
#[derive(Default)]
struct Registry {
    binaries: HashMap<u64, (Arc<FatBinary>, Vec<u64>)>,
    symbols: HashMap<u64, Symbol>,
}

#[derive(Clone)]
struct Symbol {
    binary: Arc<FatBinary>,
    /// In the program's own memory, for as long as the bundle is registered.
    name: &'static CStr,
    is_function: bool,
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
}

impl FatBinary {
    fn module(&self, runtime: &'static Runtime, device: &'static Device) -> Result<Arc<Module>> {
        let mut state = self.state.lock();
        if let Some(known) = state.modules.get(&device.index()) {
            return known.clone();
        }
        let loaded = Module::load(runtime, device, self.image).and_then(|module| {
            let bound = state.managed.iter().try_for_each(|(name, variable)| {
                variable.storage.bind(runtime, &module, &name.to_string_lossy())
            });
            bound.inspect_err(|_| module.unload(runtime)).map(|()| Arc::new(module))
        });
        if loaded
            .as_ref()
            .err()
            .is_none_or(|error| matches!(error.status(), Status::InvalidImage | Status::NoBinaryForGpu))
        {
            state.modules.insert(device.index(), loaded.clone());
        }
        loaded
    }
}

pub fn register_binary(key: u64, image: Image<'static>) {
    let binary = Arc::new(FatBinary { image, state: Mutex::default() });
    REGISTRY.write().binaries.entry(key).or_insert((binary, Vec::new()));
}

fn register(key: u64, host_address: u64, name: &'static CStr, is_function: bool) -> Option<Arc<FatBinary>> {
    let registry = &mut *REGISTRY.write();
    let (binary, addresses) = registry.binaries.get_mut(&key)?;
    addresses.push(host_address);
    // An inline kernel has one host address but a copy in each bundle that uses it. Any will do.
    registry.symbols.entry(host_address).or_insert_with(|| Symbol {
        binary: binary.clone(),
        name,
        is_function,
    });
    Some(binary.clone())
}

pub fn register_function(key: u64, host_address: u64, name: &'static CStr) {
    register(key, host_address, name, true);
}

pub fn register_variable(key: u64, host_address: u64, name: &'static CStr) {
    register(key, host_address, name, false);
}

/// The host knows a managed variable by the address of its pointer, and by that of its storage.
pub fn register_managed(key: u64, name: &'static CStr, variable: DeclaredVariable) {
    unloading::watch_for_exit();
    let storage = variable.storage.clone();
    register(key, variable.pointer(), name, false);
    let Some(binary) = register(key, storage.range().0, name, false) else {
        // The host's pointer leads to the storage all the same.
        std::mem::forget(variable);
        return;
    };
    binary.state.lock().managed.push((name, variable));
    if let Some(runtime) = STARTED.get() {
        publish_early(runtime, &storage);
    }
}

/// Makes the managed variables known to a runtime that is starting. Later ones follow as they come.
pub fn publish_managed_variables(runtime: &'static Runtime) {
    STARTED.get_or_init(|| runtime);
    let binaries: Vec<_> = REGISTRY.read().binaries.values().map(|(binary, _)| binary.clone()).collect();
    for binary in binaries {
        for (_, variable) in &binary.state.lock().managed {
            publish_early(runtime, &variable.storage);
        }
    }
}

/// Loading the variable's bundle tries again, and has a caller to tell of a failure.
fn publish_early(runtime: &Runtime, variable: &ManagedVariable) {
    if let Err(error) = variable.publish(runtime, 0) {
        log::warn!("a __managed__ variable cannot be mapped on the GPUs yet: {error}");
    }
}

pub fn unregister_binary(key: u64) {
    let mut registry = REGISTRY.write();
    let Some((binary, addresses)) = registry.binaries.remove(&key) else { return };
    for address in addresses {
        if registry.symbols.get(&address).is_some_and(|symbol| Arc::ptr_eq(&symbol.binary, &binary)) {
            registry.symbols.remove(&address);
        }
    }
    drop(registry);
    EPOCH.fetch_add(1, Release);
    let BinaryState { modules, managed } = std::mem::take(&mut *binary.state.lock());
    if let Some(runtime) = Runtime::started() {
        modules.values().flatten().for_each(|module| module.unload(runtime));
    }
    if managed.is_empty() {
        return;
    }
    if unloading::is_for_exit(key) {
        // Later destructors may still use them, even in calls.
        std::mem::forget(managed);
    } else {
        managed.into_iter().for_each(|(_, variable)| variable.release(STARTED.get().copied()));
    }
}

/// Unloads every bundle from a device. The next use loads it afresh, with its variables reset.
pub fn unload_fat_binaries(runtime: &'static Runtime, device: usize) {
    let binaries: Vec<_> = REGISTRY.read().binaries.values().map(|(binary, _)| binary.clone()).collect();
    let modules: Vec<_> =
        binaries.iter().filter_map(|binary| binary.state.lock().modules.remove(&device)?.ok()).collect();
    EPOCH.fetch_add(1, Release);
    modules.iter().for_each(|module| module.unload(runtime));
}

fn symbol(host_address: u64, is_function: bool) -> Option<Symbol> {
    REGISTRY.read().symbols.get(&host_address).filter(|symbol| symbol.is_function == is_function).cloned()
}

/// The function behind a kernel's host address. Some programs pass a function's handle instead.
pub fn function_of(
    runtime: &'static Runtime,
    device: &'static Device,
    host_address: u64,
) -> Result<Arc<Function>> {
    let Some(symbol) = symbol(host_address, true) else {
        let by_handle = super::FUNCTIONS.find(crate::handles::Handle::from_bits(host_address));
        return by_handle.ok_or_else(|| {
            error!(InvalidDeviceFunction, "{host_address:#x} is not a __global__ function of this program")
        });
    };
    symbol.binary.module(runtime, device)?.function(&symbol.name.to_string_lossy()).map_err(|cause| {
        match cause.status() {
            Status::NotFound => error!(InvalidDeviceFunction, "{cause}"),
            _ => cause,
        }
    })
}

/// The address and size of the variable behind a host address.
pub fn variable_of(
    runtime: &'static Runtime,
    device: &'static Device,
    host_address: u64,
) -> Result<(u64, u64)> {
    let unknown = || {
        error!(
            InvalidSymbol,
            "{host_address:#x} is not a __device__, __constant__ or __managed__ variable of this program"
        )
    };
    let symbol = symbol(host_address, false).ok_or_else(unknown)?;
    let module = symbol.binary.module(runtime, device)?;
    let managed = symbol
        .binary
        .state
        .lock()
        .managed
        .iter()
        .find(|(name, _)| *name == symbol.name)
        .map(|(_, variable)| variable.storage.range());
    managed.map_or_else(
        || module.variable(&symbol.name.to_string_lossy()).map_err(|cause| error!(InvalidSymbol, "{cause}")),
        Ok,
    )
}

/// The mangled name of the kernel behind a host address.
pub fn name_of(host_address: u64) -> Option<&'static CStr> {
    symbol(host_address, true).map(|symbol| symbol.name)
}

//! Sharing memory and events between processes.
//!
//! All sharing is by descriptor: a dma-buf for memory, a memfd for events. A descriptor does not fit
//! in a 64-byte handle, so the handle names the exporter's socket and a secret, and a thread in the
//! exporter, the broker, trades the secret for a descriptor. That works without ptrace rights and
//! across namespaces, and no descriptor stays open for an export.

mod board;
mod broker;
mod client;
mod event;
mod memory;
mod socket;
pub mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

pub use event::{SharedEvent, Ticket};

use self::board::Boards;
use self::broker::Broker;
use self::memory::Imports;
use self::wire::{HandleBytes, IpcHandle, Object, Secret};
use crate::error::{Result, ensure, error};
use crate::memory::Allocation;
use crate::runtime::Runtime;

#[derive(Default)]
pub struct Ipc {
    broker: OnceCell<Broker>,
    exports: Mutex<HashMap<Secret, Exported>>,
    imports: Imports,
    boards: Boards,
}

#[derive(Clone)]
enum Exported {
    Memory(Weak<Allocation>),
    Event(Weak<SharedEvent>),
}

/// An entry in the broker's table, which leaves it on drop.
pub struct Export {
    ipc: &'static Ipc,
    handle: IpcHandle,
}

impl Export {
    fn new(runtime: &'static Runtime, exported: Exported) -> Result<Self> {
        let ipc = &runtime.ipc;
        let broker = ipc.broker.get_or_try_init(|| Broker::start(runtime))?;
        let object = match exported {
            Exported::Memory(_) => Object::Memory,
            Exported::Event(_) => Object::Event,
        };
        let handle = IpcHandle {
            object,
            host: wire::this_host(),
            broker: broker.id,
            secret: random()?,
            pid: std::process::id(),
            any_user: runtime.machine.settings.ipc_any_user,
        };
        ipc.exports.lock().insert(handle.secret, exported);
        Ok(Self { ipc, handle })
    }

    pub fn revoke(&self) {
        self.ipc.exports.lock().remove(&self.handle.secret);
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        self.revoke();
    }
}

impl Ipc {
    /// Checks that bytes from the application are another process's handle to an `object`.
    fn check(&self, bytes: &HandleBytes, object: Object) -> Result<IpcHandle> {
        let handle = IpcHandle::decode(bytes).map_err(|why| error!(InvalidValue, "{why}"))?;
        ensure!(
            handle.object == object,
            InvalidValue,
            "the handle is for {}, not for {}",
            handle.object.noun(),
            object.noun()
        );
        ensure!(
            handle.host == wire::this_host(),
            InvalidHandle,
            "the handle comes from another host, or from before a reboot; IPC works within one machine"
        );
        let is_own = self.broker.get().is_some_and(|broker| broker.id == handle.broker);
        ensure!(!is_own, InvalidContext, "this process exported the handle itself; use the original instead");
        Ok(handle)
    }

    fn exported(&self, secret: &Secret) -> Option<Exported> {
        self.exports.lock().get(secret).cloned()
    }

    pub fn remove_socket_file(&self) {
        if let Some(broker) = self.broker.get() {
            broker.remove_socket_file();
        }
    }
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| error!(OperatingSystem, "getrandom failed: {cause}"))?;
    Ok(bytes)
}

fn upgrade_or_insert<K: std::hash::Hash + Eq, T>(
    known: &mut HashMap<K, Weak<T>>,
    key: K,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    if let Some(found) = known.get(&key).and_then(Weak::upgrade) {
        return Ok(found);
    }
    let made = Arc::new(make()?);
    // Amortised: only when the map would grow.
    if known.len() == known.capacity() {
        known.retain(|_, other| other.strong_count() > 0);
    }
    known.insert(key, Arc::downgrade(&made));
    Ok(made)
}

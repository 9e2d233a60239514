//! Sharing memory and events between processes.
//!
//! All sharing is by descriptor: a dma-buf for memory, a memfd for events. A descriptor does not fit
//! in a 64-byte handle, so the handle names the exporter's socket and a secret, and a thread in the
//! exporter, the broker, trades the secret for a descriptor. That works without ptrace rights and
//! across namespaces, and no descriptor stays open for an export.
//!
//! An importer stays connected while it has memory open, and says when it closes some. So the exporter
//! knows when freed bytes can serve another allocation, even if the importer is killed.

mod board;
mod broker;
mod client;
mod connection;
mod event;
mod event_wait;
mod futex;
mod importer;
mod memory;
mod pool;
mod server;
mod socket;
pub mod wire;

use std::collections::HashMap;
use std::sync::Weak;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

pub use event::{SharedEvent, Ticket};

use self::board::Boards;
use self::broker::Broker;
use self::connection::Connections;
use self::importer::ImporterList;
use self::memory::Imports;
use self::pool::PoolNames;
use self::wire::{HandleBytes, IpcHandle, Object, PoolName, Secret};
use crate::error::{Result, ensure, error};
use crate::memory::Allocation;
use crate::runtime::Runtime;

#[derive(Default)]
pub struct Ipc {
    broker: OnceCell<Broker>,
    exports: Mutex<HashMap<Secret, Exported>>,
    /// The processes that are connected to this one's broker.
    importers: ImporterList,
    /// This process's connections to the brokers of others.
    connections: Connections,
    imports: Imports,
    pools: PoolNames,
    boards: Boards,
}

#[derive(Clone)]
enum Exported {
    Memory(Weak<Allocation>),
    PoolMemory(Weak<Allocation>, PoolName),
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
        let (object, pool) = match exported {
            Exported::Memory(_) => (Object::Memory, PoolName::default()),
            Exported::PoolMemory(_, pool) => (Object::PoolMemory, pool),
            Exported::Event(_) => (Object::Event, PoolName::default()),
        };
        let handle = IpcHandle {
            object,
            host: wire::this_host(),
            broker: broker.id,
            secret: random()?,
            pid: std::process::id(),
            any_user: runtime.machine.settings.ipc_any_user,
            pool,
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
    /// Checks that bytes from the application are a handle to an `object` that this process may open.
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
        // As in CUDA, a process may import its own pools' pointers, but nothing else of its own.
        ensure!(
            !is_own || object == Object::PoolMemory,
            InvalidContext,
            "this process exported the handle itself; use the original instead"
        );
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

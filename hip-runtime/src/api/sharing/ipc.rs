//! Sharing memory and events between processes.

use crate::api::boundary::{Argument, Value};
use crate::api::prelude::*;
use crate::event::{EVENTS, Event, EventKind};
use coxa_core::ipc::wire::HandleBytes;

const LAZY_ENABLE_PEER_ACCESS: c_uint = 1;

/// `hipIpcMemHandle_t` and `hipIpcEventHandle_t`.
#[repr(C)]
pub struct IpcHandle(HandleBytes);

#[entry_point(node = "4.2")]
fn hipIpcGetMemHandle(hip: Call, handle: Out<IpcHandle>, address: Address) -> Result {
    handle.fill(|| Ok(IpcHandle(hip.core.ipc.memory.export(address)?)))
}

#[entry_point(node = "4.2")]
fn hipIpcOpenMemHandle(hip: Call, address: Out<Address>, handle: IpcHandle, flags: c_uint) -> Result {
    ensure!(
        flags <= LAZY_ENABLE_PEER_ACCESS,
        InvalidValue,
        "the flags {flags:#x} are not hipIpcMemLazyEnablePeerAccess"
    );
    address.fill(|| Ok(hip.core.ipc.memory.open(hip.current().gpu, &handle.0)?))
}

#[entry_point(node = "4.2")]
fn hipIpcCloseMemHandle(hip: Call, address: Address) -> Result {
    hip.memory.close_import(hip.current().index(), address)
}

#[entry_point(node = "4.2")]
fn hipIpcGetEventHandle(hip: Call, handle: Out<IpcHandle>, event: Handle<Event>) -> Result {
    ensure!(!event.is_null(), InvalidValue, "the event is null");
    handle.fill(|| {
        let event = EVENTS.get(event)?;
        let shared = event.shared().ok_or_else(|| {
            error!(InvalidConfiguration, "the event was not created with hipEventInterprocess")
        })?;
        Ok(IpcHandle(hip.core.ipc.events.export(shared)?))
    })
}

#[entry_point(node = "4.2")]
fn hipIpcOpenEventHandle(hip: Call, event: Out<Handle<Event>>, handle: IpcHandle) -> Result {
    event.fill(|| Event::create(hip.current(), EventKind::Shared(hip.core.ipc.events.open(&handle.0)?)))
}

impl Argument for IpcHandle {
    fn value(&self) -> Value {
        Value::Hidden
    }
}

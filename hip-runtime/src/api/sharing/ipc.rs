//! Sharing memory and events between processes.

use crate::api::boundary::{Argument, Value};
use crate::api::prelude::*;
use crate::event::{EVENTS, Event};
use crate::ipc::SharedEvent;
use crate::ipc::wire::HandleBytes;

const LAZY_ENABLE_PEER_ACCESS: c_uint = 1;

/// `hipIpcMemHandle_t` and `hipIpcEventHandle_t`.
#[repr(C)]
pub struct IpcHandle(HandleBytes);

#[entry_point(node = "4.2")]
fn hipIpcGetMemHandle(hip: Call, handle: Out<IpcHandle>, address: Address) -> Result {
    handle.fill(|| hip.runtime.export_memory(address).map(IpcHandle))
}

#[entry_point(node = "4.2")]
fn hipIpcOpenMemHandle(hip: Call, address: Out<Address>, handle: IpcHandle, flags: c_uint) -> Result {
    ensure!(
        flags <= LAZY_ENABLE_PEER_ACCESS,
        InvalidValue,
        "the flags {flags:#x} are not hipIpcMemLazyEnablePeerAccess"
    );
    address.fill(|| hip.open_memory(hip.current(), &handle.0))
}

#[entry_point(node = "4.2")]
fn hipIpcCloseMemHandle(hip: Call, address: Address) -> Result {
    hip.runtime.close_memory(hip.current().index(), address)
}

#[entry_point(node = "4.2")]
fn hipIpcGetEventHandle(hip: Call, handle: Out<IpcHandle>, event: Handle<Event>) -> Result {
    ensure!(!event.is_null(), InvalidValue, "the event is null");
    handle.fill(|| {
        let shared = EVENTS.get(event)?.shared.clone();
        let shared = shared.ok_or_else(|| {
            error!(InvalidConfiguration, "the event was not created with hipEventInterprocess")
        })?;
        shared.export(hip.runtime).map(IpcHandle)
    })
}

#[entry_point(node = "4.2")]
fn hipIpcOpenEventHandle(hip: Call, event: Out<Handle<Event>>, handle: IpcHandle) -> Result {
    event.fill(|| Event::add(hip.current().index(), false, Some(SharedEvent::open(&hip, &handle.0)?)))
}

impl Argument for IpcHandle {
    fn value(&self) -> Value {
        Value::Hidden
    }
}

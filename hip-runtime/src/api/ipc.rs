//! Sharing memory and events between processes.

use super::prelude::*;
use crate::event::{EVENTS, Event};
use crate::ipc::SharedEvent;
use crate::ipc::wire::HandleBytes;

const LAZY_ENABLE_PEER_ACCESS: c_uint = 1;

/// `hipIpcMemHandle_t` and `hipIpcEventHandle_t`.
#[repr(C)]
pub struct IpcHandle(HandleBytes);

pub extern "C" fn hipIpcGetMemHandle(handle: Out<IpcHandle>, address: Address) -> Status {
    call(|hip| handle.fill(|| hip.runtime.export_memory(address).map(IpcHandle)))
}

pub extern "C" fn hipIpcOpenMemHandle(address: Out<Address>, handle: IpcHandle, flags: c_uint) -> Status {
    call(|hip| {
        ensure!(
            flags <= LAZY_ENABLE_PEER_ACCESS,
            InvalidValue,
            "the flags {flags:#x} are not hipIpcMemLazyEnablePeerAccess"
        );
        address.fill(|| hip.open_memory(hip.current(), &handle.0))
    })
}

pub extern "C" fn hipIpcCloseMemHandle(address: Address) -> Status {
    call(|hip| hip.runtime.close_memory(hip.current().index(), address))
}

pub extern "C" fn hipIpcGetEventHandle(handle: Out<IpcHandle>, event: Handle<Event>) -> Status {
    call(|hip| {
        ensure!(!event.is_null(), InvalidValue, "the event is null");
        handle.fill(|| {
            let shared = EVENTS.get(event)?.shared.clone();
            let shared = shared.ok_or_else(|| {
                error!(InvalidConfiguration, "the event was not created with hipEventInterprocess")
            })?;
            shared.export(hip.runtime).map(IpcHandle)
        })
    })
}

pub extern "C" fn hipIpcOpenEventHandle(event: Out<Handle<Event>>, handle: IpcHandle) -> Status {
    call(|hip| {
        event.fill(|| Event::add(hip.current().index(), false, Some(SharedEvent::open(&hip, &handle.0)?)))
    })
}

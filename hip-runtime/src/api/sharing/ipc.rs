//! Sharing memory and events between processes.

use crate::api::prelude::*;
use crate::api::types::sharing::{IpcHandle, LAZY_ENABLE_PEER_ACCESS};
use crate::event::{EVENTS, Event, EventKind};

#[entry_point(node = "4.2")]
fn hipIpcGetMemHandle(hip: Call, handle: Out<IpcHandle>, address: Address) -> Result {
    handle.fill(|| Ok(IpcHandle(hip.runtime.core.ipc.memory.export(address)?)))
}

#[entry_point(node = "4.2")]
fn hipIpcOpenMemHandle(
    hip: Call,
    address: Out<Address>,
    handle: IpcHandle,
    flags: c_uint,
) -> Result {
    ensure!(
        flags <= LAZY_ENABLE_PEER_ACCESS,
        InvalidValue,
        "the flags {flags:#x} are not hipIpcMemLazyEnablePeerAccess"
    );
    address.fill(|| {
        Ok(hip
            .runtime
            .core
            .ipc
            .memory
            .open(hip.current().gpu, &handle.0)?)
    })
}

#[entry_point(node = "4.2")]
fn hipIpcCloseMemHandle(hip: Call, address: Address) -> Result {
    hip.runtime
        .memory
        .close_import(hip.current().index(), address)
}

#[entry_point(node = "4.2")]
fn hipIpcGetEventHandle(hip: Call, handle: Out<IpcHandle>, event: Handle<Event>) -> Result {
    ensure!(!event.is_null(), InvalidValue, "the event is null");
    handle.check()?;
    let event = EVENTS.get(event)?;
    let Some(shared) = event.shared() else {
        return Err(error!(
            InvalidConfiguration,
            "the event was not created with hipEventInterprocess"
        ));
    };
    handle.set(IpcHandle(hip.runtime.core.ipc.events.export(shared)?))
}

#[entry_point(node = "4.2")]
fn hipIpcOpenEventHandle(hip: Call, event: Out<Handle<Event>>, handle: IpcHandle) -> Result {
    event.check()?;
    let shared = hip.runtime.core.ipc.events.open(&handle.0)?;
    event.set(Event::create(
        hip.current(),
        EventKind::Shared(shared),
        false,
    )?)
}

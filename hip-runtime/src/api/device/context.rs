//! Contexts. A device has exactly one, so a context is another name for its device.

use coxa_core::machine::Machine;

use super::settings::set_flags;
use crate::api::convert::hint::check_cache_config;
use crate::api::prelude::*;
use crate::api::types::device::Context;
use crate::context_stack;
use crate::device::DeviceOptions;
use crate::reset::reset_device;
use crate::runtime::Runtime;

/// The index of a context's device.
fn device_of(machine: &Machine, context: Context) -> Result<usize> {
    let found = (0..machine.devices.len()).find(|&index| Context::of(index) == context);
    found.ok_or_else(|| error!(InvalidContext, "{:#x} names no context", context.0))
}

#[entry_point(node = "4.2")]
fn hipCtxCreate(
    Query {
        machine, thread, ..
    }: Query,
    context: Out<Context>,
    flags: c_uint,
    device: c_int,
) -> Result {
    context.check()?;
    let index = machine
        .ordinal(device)
        .map_err(|error| Error::from(error).with_status(Status::InvalidValue))?;
    set_flags(index, flags)?;
    context_stack::push(thread, index);
    context.set(Context::of(index))
}

#[entry_point(node = "4.2")]
fn hipCtxDestroy(
    Query {
        machine, thread, ..
    }: Query,
    context: Context,
) -> Result {
    let device =
        device_of(machine, context).map_err(|error| error.with_status(Status::InvalidValue))?;
    context_stack::pop_if_on_top(thread, device);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipCtxPushCurrent(
    Query {
        machine, thread, ..
    }: Query,
    context: Context,
) -> Result {
    context_stack::push(thread, device_of(machine, context)?);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipCtxPopCurrent(Query { thread, .. }: Query, context: Out<Context>) -> Result {
    let Some(device) = context_stack::pop(thread) else {
        return Err(error!(InvalidContext, "this thread has pushed no context"));
    };
    context.offer(Context::of(device));
    Ok(())
}

/// Replaces the top of the stack. A null context only pops it.
#[entry_point(node = "4.2")]
fn hipCtxSetCurrent(
    Query {
        machine, thread, ..
    }: Query,
    context: Context,
) -> Result {
    if context == Context::NULL {
        context_stack::pop(thread);
        return Ok(());
    }
    let device = device_of(machine, context)?;
    context_stack::pop(thread);
    context_stack::push(thread, device);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipCtxGetCurrent(Query { thread, .. }: Query, context: Out<Context>) -> Result {
    context.set(Context::of(thread.device.get()))
}

#[entry_point(node = "4.2")]
fn hipCtxGetDevice(Query { thread, .. }: Query, device: Out<c_int>) -> Result {
    device.set(thread.device.get() as c_int)
}

#[entry_point(node = "4.2")]
fn hipCtxGetFlags(Query { thread, .. }: Query, flags: Out<c_uint>) -> Result {
    flags.set(DeviceOptions::of(thread.device.get()).flags.load(Relaxed))
}

#[entry_point(node = "4.2")]
fn hipCtxSetCacheConfig(_: Query, config: u32) -> Result {
    check_cache_config(config)
}

#[entry_point(node = "4.2")]
fn hipCtxEnablePeerAccess(hip: Call, peer: Context, flags: c_uint) -> Result {
    no_flags(flags)?;
    let peer = device_of(hip.runtime.machine, peer)?;
    Ok(hip
        .runtime
        .core
        .memory
        .peer_access
        .enable(hip.current().index(), peer)?)
}

#[entry_point(node = "4.2")]
fn hipCtxDisablePeerAccess(hip: Call, peer: Context) -> Result {
    let peer = device_of(hip.runtime.machine, peer)?;
    Ok(hip
        .runtime
        .core
        .memory
        .peer_access
        .disable(hip.current().index(), peer)?)
}

#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxRetain(
    Query { machine, .. }: Query,
    context: Out<Context>,
    device: c_int,
) -> Result {
    context.set(Context::of(machine.ordinal(device)?))
}

/// The runtime itself holds a reference to every primary context, so a release never ends one.
#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxRelease(Query { machine, .. }: Query, device: c_int) -> Result {
    machine.ordinal(device)?;
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxReset(hip: Call, device: c_int) -> Result {
    reset_device(hip.runtime, hip.device(device)?)
}

#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxSetFlags(
    Query { machine, .. }: Query,
    device: c_int,
    flags: c_uint,
) -> Result {
    set_flags(machine.ordinal(device)?, flags)
}

#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxGetState(
    Query { machine, .. }: Query,
    device: c_int,
    flags: Out<c_uint>,
    active: Out<c_int>,
) -> Result {
    let index = machine.ordinal(device)?;
    let is_active = Runtime::started().is_some_and(|runtime| {
        runtime.devices.get(index).gpu.has_queues() || runtime.memory.allocations.has_any_on(index)
    });
    flags.offer(DeviceOptions::of(index).flags.load(Relaxed));
    active.offer(is_active.into());
    Ok(())
}

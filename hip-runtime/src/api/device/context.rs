//! Contexts. A device has exactly one, so a context is another name for its device.

use std::cell::RefCell;

use crate::api::boundary::{Argument, Value};
use crate::api::device::management::{check_hint, set_flags};
use crate::api::prelude::*;
use crate::device::DeviceOptions;
use crate::runtime::Runtime;
use crate::thread_state::ThreadState;
use coxa_core::machine::Machine;

/// Looks like a pointer, and like no other handle.
const FIRST: u64 = 0x400_0000_0000;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Context(u64);

impl Context {
    pub(in crate::api) fn of(device: usize) -> Self {
        Self(FIRST + 16 * device as u64)
    }

    pub(in crate::api) fn bits(self) -> u64 {
        self.0
    }

    fn device(self, machine: &Machine) -> Result<usize> {
        (0..machine.devices.len())
            .find(|&index| Self::of(index).0 == self.0)
            .ok_or_else(|| error!(InvalidContext, "{:#x} names no context", self.0))
    }
}

/// The devices of the contexts that this thread has pushed.
fn with_stack<T: Default>(body: impl FnOnce(&mut Vec<usize>) -> T) -> T {
    thread_local! {
        static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    }
    STACK.try_with(|stack| body(&mut stack.borrow_mut())).unwrap_or_default()
}

fn push(thread: &ThreadState, device: usize) {
    with_stack(|stack| stack.push(device));
    thread.device.set(device);
}

fn pop(thread: &ThreadState) -> Option<usize> {
    with_stack(|stack| {
        let popped = stack.pop();
        stack.last().inspect(|&&device| thread.device.set(device));
        popped
    })
}

#[entry_point(node = "4.2")]
fn hipCtxCreate(
    Query { machine, thread, .. }: Query,
    context: Out<Context>,
    flags: c_uint,
    device: c_int,
) -> Result {
    context.fill(|| {
        let index =
            machine.ordinal(device).map_err(|error| Error::from(error).with_status(Status::InvalidValue))?;
        set_flags(index, flags)?;
        push(thread, index);
        Ok(Context::of(index))
    })
}

#[entry_point(node = "4.2")]
fn hipCtxDestroy(Query { machine, thread, .. }: Query, context: Context) -> Result {
    let device = context.device(machine).map_err(|error| error.with_status(Status::InvalidValue))?;
    if with_stack(|stack| stack.last() == Some(&device)) {
        pop(thread);
    }
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipCtxPushCurrent(Query { machine, thread, .. }: Query, context: Context) -> Result {
    context.device(machine).map(|device| push(thread, device))
}

#[entry_point(node = "4.2")]
fn hipCtxPopCurrent(Query { thread, .. }: Query, context: Out<Context>) -> Result {
    context.offer(Context::of(
        pop(thread).ok_or_else(|| error!(InvalidContext, "this thread has pushed no context"))?,
    ));
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipCtxSetCurrent(Query { machine, thread, .. }: Query, context: Context) -> Result {
    let device = (context.0 != 0).then(|| context.device(machine)).transpose()?;
    pop(thread);
    device.inspect(|&device| push(thread, device));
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
    check_hint(config, 4, "hipFuncCache_t")
}

#[entry_point(node = "4.2")]
fn hipCtxEnablePeerAccess(hip: Call, peer: Context, flags: c_uint) -> Result {
    no_flags(flags)?;
    Ok(hip.core.memory.peer_access.enable(hip.current().index(), peer.device(hip.machine)?)?)
}

#[entry_point(node = "4.2")]
fn hipCtxDisablePeerAccess(hip: Call, peer: Context) -> Result {
    Ok(hip.core.memory.peer_access.disable(hip.current().index(), peer.device(hip.machine)?)?)
}

#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxRetain(Query { machine, .. }: Query, context: Out<Context>, device: c_int) -> Result {
    context.set(Context::of(machine.ordinal(device)?))
}

/// The runtime itself holds a reference to every primary context, so a release never ends one.
#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxRelease(Query { machine, .. }: Query, device: c_int) -> Result {
    Ok(machine.ordinal(device).map(drop)?)
}

#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxReset(hip: Call, device: c_int) -> Result {
    crate::reset::reset_device(hip.runtime, hip.device(device)?)
}

#[entry_point(node = "4.2")]
fn hipDevicePrimaryCtxSetFlags(Query { machine, .. }: Query, device: c_int, flags: c_uint) -> Result {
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

impl Argument for Context {
    fn value(&self) -> Value {
        Value::Pointer(self.0)
    }
}

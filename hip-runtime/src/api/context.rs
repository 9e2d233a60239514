//! Contexts. A device has exactly one, so a context is another name for its device.

use std::cell::RefCell;

use super::device::{check_hint, set_flags};
use super::prelude::*;
use crate::machine::Machine;
use crate::runtime::Runtime;
use crate::thread_state::ThreadState;

/// Looks like a pointer, and like no other handle.
const FIRST: u64 = 0x400_0000_0000;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Context(u64);

impl Context {
    pub(super) fn of(device: usize) -> Self {
        Self(FIRST + 16 * device as u64)
    }

    pub(super) fn bits(self) -> u64 {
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

pub extern "C" fn hipCtxCreate(context: Out<Context>, flags: c_uint, device: c_int) -> Status {
    query(|machine, thread| {
        context.fill(|| {
            let index = machine.ordinal(device).map_err(|error| error.with_status(Status::InvalidValue))?;
            set_flags(&machine.devices[index], flags)?;
            push(thread, index);
            Ok(Context::of(index))
        })
    })
}

pub extern "C" fn hipCtxDestroy(context: Context) -> Status {
    query(|machine, thread| {
        let device = context.device(machine).map_err(|error| error.with_status(Status::InvalidValue))?;
        if with_stack(|stack| stack.last() == Some(&device)) {
            pop(thread);
        }
        Ok(())
    })
}

pub extern "C" fn hipCtxPushCurrent(context: Context) -> Status {
    query(|machine, thread| context.device(machine).map(|device| push(thread, device)))
}

pub extern "C" fn hipCtxPopCurrent(context: Out<Context>) -> Status {
    query(|_, thread| {
        context.offer(Context::of(
            pop(thread).ok_or_else(|| error!(InvalidContext, "this thread has pushed no context"))?,
        ));
        Ok(())
    })
}

pub extern "C" fn hipCtxSetCurrent(context: Context) -> Status {
    query(|machine, thread| {
        let device = (context.0 != 0).then(|| context.device(machine)).transpose()?;
        pop(thread);
        device.inspect(|&device| push(thread, device));
        Ok(())
    })
}

pub extern "C" fn hipCtxGetCurrent(context: Out<Context>) -> Status {
    query(|_, thread| context.set(Context::of(thread.device.get())))
}

pub extern "C" fn hipCtxGetDevice(device: Out<c_int>) -> Status {
    query(|_, thread| device.set(thread.device.get() as c_int))
}

pub extern "C" fn hipCtxGetFlags(flags: Out<c_uint>) -> Status {
    query(|machine, thread| flags.set(machine.devices[thread.device.get()].flags.load(Relaxed)))
}

pub extern "C" fn hipCtxSetCacheConfig(config: u32) -> Status {
    query(|_, _| check_hint(config, 4, "hipFuncCache_t"))
}

pub extern "C" fn hipCtxEnablePeerAccess(peer: Context, flags: c_uint) -> Status {
    call(|hip| {
        no_flags(flags)?;
        hip.enable_peer(hip.current(), &hip.devices[peer.device(hip.machine)?])
    })
}

pub extern "C" fn hipCtxDisablePeerAccess(peer: Context) -> Status {
    call(|hip| hip.disable_peer(hip.current(), &hip.devices[peer.device(hip.machine)?]))
}

pub extern "C" fn hipDevicePrimaryCtxRetain(context: Out<Context>, device: c_int) -> Status {
    query(|machine, _| context.set(Context::of(machine.ordinal(device)?)))
}

/// The runtime itself holds a reference to every primary context, so a release never ends one.
pub extern "C" fn hipDevicePrimaryCtxRelease(device: c_int) -> Status {
    query(|machine, _| machine.ordinal(device).map(drop))
}

pub extern "C" fn hipDevicePrimaryCtxReset(device: c_int) -> Status {
    call(|hip| hip.runtime.reset(hip.device(device)?))
}

pub extern "C" fn hipDevicePrimaryCtxSetFlags(device: c_int, flags: c_uint) -> Status {
    query(|machine, _| set_flags(machine.device(device)?, flags))
}

pub extern "C" fn hipDevicePrimaryCtxGetState(
    device: c_int,
    flags: Out<c_uint>,
    active: Out<c_int>,
) -> Status {
    query(|machine, _| {
        let index = machine.ordinal(device)?;
        let is_active = Runtime::started().is_some_and(|runtime| {
            runtime.devices[index].gpu.has_queues() || runtime.memory.allocations.has_any_on(index)
        });
        flags.offer(machine.devices[index].flags.load(Relaxed));
        active.offer(is_active.into());
        Ok(())
    })
}

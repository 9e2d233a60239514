//! Streams, and the work that is neither a kernel nor a copy.

use hsa_backend::{Priority, QueueClass};

use super::prelude::*;
use crate::event::{EVENTS, Event};
use crate::memory::FlagOperation;
use crate::stream::{HostStep, Role, STREAMS};

const NON_BLOCKING: c_uint = 1;
const LEAST_PRIORITY: c_int = 1;
const GREATEST_PRIORITY: c_int = -1;

fn create(hip: Call<'_>, out: Out<Handle<Stream>>, flags: c_uint, priority: c_int) -> Result {
    ensure!(flags <= NON_BLOCKING, InvalidValue, "the stream flags {flags:#x} are unknown");
    let role = if flags == NON_BLOCKING { Role::NonBlocking } else { Role::Blocking };
    let priority = match priority {
        ..=GREATEST_PRIORITY => Priority::High,
        0 => Priority::Normal,
        LEAST_PRIORITY.. => Priority::Low,
    };
    out.fill(|| Stream::create(hip.current(), role, QueueClass::Plain(priority)))
}

pub extern "C" fn hipStreamCreate(stream: Out<Handle<Stream>>) -> Status {
    call(|hip| create(hip, stream, 0, 0))
}

pub extern "C" fn hipStreamCreateWithFlags(stream: Out<Handle<Stream>>, flags: c_uint) -> Status {
    call(|hip| create(hip, stream, flags, 0))
}

pub extern "C" fn hipStreamCreateWithPriority(
    stream: Out<Handle<Stream>>,
    flags: c_uint,
    priority: c_int,
) -> Status {
    call(|hip| create(hip, stream, flags, priority))
}

/// A mask of all multiprocessors.
fn full_mask(hip: Call<'_>, device: usize) -> Vec<u32> {
    let count = hip.devices[device].info.model.multiprocessors();
    (0..count).step_by(32).map(|first| u32::MAX >> 32u32.saturating_sub(count - first)).collect()
}

pub extern "C" fn hipExtStreamCreateWithCUMask(
    stream: Out<Handle<Stream>>,
    words: u32,
    mask: Array<u32>,
) -> Status {
    call(|hip| {
        ensure!(!stream.is_null(), InvalidHandle, "a pointer for the result is null");
        ensure!(words != 0, InvalidValue, "the mask has no words");
        let (given, full) = (mask.get(words as usize, "the mask")?, full_mask(hip, hip.current().index()));
        let mask: Arc<[u32]> =
            (0..full.len()).map(|index| given.get(index).unwrap_or(&0) & full[index]).collect();
        // A queue with no compute unit would never run, so that means all of them.
        let is_restricted = mask.iter().any(|&word| word != 0) && *mask != full;
        let class =
            if is_restricted { QueueClass::Masked(mask) } else { QueueClass::Plain(Priority::Normal) };
        stream.fill(|| Stream::create(hip.current(), Role::Blocking, class))
    })
}

pub extern "C" fn hipExtStreamGetCUMask(stream: Handle<Stream>, words: u32, mask: Array<u32>) -> Status {
    call(|hip| {
        let stream = hip.stream(stream)?;
        let own = match &stream.class {
            QueueClass::Masked(mask) => mask.to_vec(),
            _ => full_mask(hip, stream.device_index()),
        };
        ensure!(words as usize >= own.len(), InvalidValue, "the mask needs {} words", own.len());
        mask.write(words as usize, "the mask", own).map(drop)
    })
}

/// Its work goes on, and it is freed after that.
pub extern "C" fn hipStreamDestroy(stream: Handle<Stream>) -> Status {
    call(|_| {
        ensure!(
            ![Handle::NULL, Stream::LEGACY, Stream::PER_THREAD].contains(&stream),
            InvalidHandle,
            "a default stream cannot be destroyed"
        );
        // The marker lets other streams see when its queue is free again.
        STREAMS.remove(stream)?.marker().map(drop).or(Ok(()))
    })
}

pub extern "C" fn hipDeviceGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) -> Status {
    query(|_, _| {
        least.offer(LEAST_PRIORITY);
        greatest.offer(GREATEST_PRIORITY);
        Ok(())
    })
}

pub extern "C" fn hipStreamGetPriority(stream: Handle<Stream>, priority: Out<c_int>) -> Status {
    call(|hip| {
        priority.fill(|| match hip.stream(stream)?.class {
            QueueClass::Plain(Priority::High) => Ok(GREATEST_PRIORITY),
            QueueClass::Plain(Priority::Low) => Ok(LEAST_PRIORITY),
            _ => Ok(0),
        })
    })
}

pub extern "C" fn hipStreamGetFlags(stream: Handle<Stream>, flags: Out<c_uint>) -> Status {
    call(|hip| {
        let is_null = stream.is_null() && !hip.thread.null_is_per_thread.get();
        ensure!(!is_null || abi() >= 7, InvalidValue, "the stream is null");
        flags.fill(|| Ok((hip.stream(stream)?.role == Role::NonBlocking).into()))
    })
}

pub extern "C" fn hipStreamGetDevice(stream: Handle<Stream>, device: Out<c_int>) -> Status {
    call(|hip| device.fill(|| Ok(hip.stream(stream)?.device_index() as c_int)))
}

pub extern "C" fn hipGetStreamDeviceId(stream: Handle<Stream>) -> c_int {
    let mut device = -1;
    call(|hip| hip.stream(stream).map(|stream| device = stream.device_index() as c_int));
    device
}

pub extern "C" fn hipStreamGetId(stream: Handle<Stream>, id: Out<u64>) -> Status {
    call(|hip| id.fill(|| Ok(hip.stream(stream)?.id)))
}

pub extern "C" fn hipStreamQuery(stream: Handle<Stream>) -> Status {
    call(|hip| hip.readiness(hip.stream(stream)?.query()?))
}

pub extern "C" fn hipStreamSynchronize(stream: Handle<Stream>) -> Status {
    call(|hip| hip.stream(stream)?.synchronize().map(|()| hip.after_synchronize()))
}

pub extern "C" fn hipStreamWaitEvent(stream: Handle<Stream>, event: Handle<Event>, flags: c_uint) -> Status {
    call(|hip| {
        let (event, stream) = (
            EVENTS.get(event)?,
            hip.stream(stream).map_err(|error| error.with_status(Status::InvalidHandle))?,
        );
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        event.hold(&stream)
    })
}

pub type HostFunction = extern "C" fn(Address);
pub type Callback = extern "C" fn(Handle<Stream>, Status, Address);

pub(super) fn host_function_step(function: HostFunction, data: Address) -> HostStep {
    HostStep::task("a host function", move || {
        function(data);
        Ok(())
    })
}

pub extern "C" fn hipLaunchHostFunc(
    stream: Handle<Stream>,
    function: Option<HostFunction>,
    data: Address,
) -> Status {
    call(|hip| {
        let (function, stream) = (required(function, "the function")?, hip.stream(stream)?);
        stream.enqueue_host(host_function_step(function, data))
    })
}

pub extern "C" fn hipStreamAddCallback(
    handle: Handle<Stream>,
    callback: Option<Callback>,
    data: Address,
    flags: c_uint,
) -> Status {
    call(|hip| {
        let (callback, stream) = (required(callback, "the callback")?, hip.stream(handle)?);
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        stream.enqueue_host(HostStep::always("a stream callback", move |earlier| {
            callback(
                handle,
                earlier.as_ref().map_or_else(|error| error.status(), |()| Status::Success),
                data,
            );
            earlier
        }))
    })
}

fn submit_flags(hip: Call<'_>, stream: Handle<Stream>, operations: Vec<FlagOperation>) -> Result {
    let stream = hip.stream(stream)?;
    operations.iter().try_for_each(|operation| operation.resolve(&hip).map(drop))?;
    operations.into_iter().try_for_each(|operation| operation.submit(hip.runtime, &stream))
}

pub extern "C" fn hipStreamWaitValue32(
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    flags: c_uint,
    mask: u32,
) -> Status {
    call(|hip| {
        submit_flags(
            hip,
            stream,
            vec![FlagOperation { address, size: 4, value: value.into(), wait: Some((flags, mask.into())) }],
        )
    })
}

pub extern "C" fn hipStreamWaitValue64(
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    flags: c_uint,
    mask: u64,
) -> Status {
    call(|hip| {
        submit_flags(hip, stream, vec![FlagOperation { address, size: 8, value, wait: Some((flags, mask)) }])
    })
}

pub extern "C" fn hipStreamWriteValue32(
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    _flags: c_uint,
) -> Status {
    call(|hip| {
        submit_flags(hip, stream, vec![FlagOperation { address, size: 4, value: value.into(), wait: None }])
    })
}

pub extern "C" fn hipStreamWriteValue64(
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    _flags: c_uint,
) -> Status {
    call(|hip| submit_flags(hip, stream, vec![FlagOperation { address, size: 8, value, wait: None }]))
}

/// `hipStreamBatchMemOpParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BatchOperation {
    operation: u32,
    address: Address,
    value: u64,
    flags: c_uint,
    unused: [u64; 2],
}

impl BatchOperation {
    /// `None` for a barrier or a flush: every write here is fenced already.
    pub(super) fn decode(&self) -> Result<Option<FlagOperation>> {
        let (size, is_wait) = match self.operation {
            1 => (4, true),
            2 => (4, false),
            4 => (8, true),
            5 => (8, false),
            3 | 6 => return Ok(None),
            other => return Err(error!(InvalidValue, "{other} is not a hipStreamBatchMemOpType")),
        };
        let mask = u64::MAX >> (64 - 8 * size);
        Ok(Some(FlagOperation {
            address: self.address,
            size,
            value: self.value & mask,
            wait: is_wait.then_some((self.flags, mask)),
        }))
    }

    pub(super) fn decode_all(
        operations: Array<Self>,
        count: c_uint,
        flags: c_uint,
    ) -> Result<Vec<FlagOperation>> {
        ensure!(
            (1..=256).contains(&count) && flags == 0,
            InvalidValue,
            "a batch has from 1 to 256 operations, and no flags"
        );
        operations
            .get(count as usize, "the operations")?
            .iter()
            .filter_map(|operation| operation.decode().transpose())
            .collect()
    }
}

pub extern "C" fn hipStreamBatchMemOp(
    stream: Handle<Stream>,
    count: c_uint,
    operations: Array<BatchOperation>,
    flags: c_uint,
) -> Status {
    call(|hip| submit_flags(hip, stream, BatchOperation::decode_all(operations, count, flags)?))
}

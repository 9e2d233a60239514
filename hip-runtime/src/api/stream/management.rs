//! Streams, their waits and their host functions.

use hsa_backend::{Priority, QueueClass};

use crate::api::prelude::*;
use crate::api::stream::event::EXTERNAL;
use crate::event::{EVENTS, Event};
use crate::graph::Work;
use crate::stream::{Role, STREAMS};
use coxa_core::work::{HostFunction, HostStep};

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
    out.fill(|| hip.current().new_streams.create(role, QueueClass::Plain(priority)))
}

#[entry_point(node = "4.2")]
fn hipStreamCreate(hip: Call, stream: Out<Handle<Stream>>) -> Result {
    create(hip, stream, 0, 0)
}

#[entry_point(node = "4.2")]
fn hipStreamCreateWithFlags(hip: Call, stream: Out<Handle<Stream>>, flags: c_uint) -> Result {
    create(hip, stream, flags, 0)
}

#[entry_point(node = "4.2")]
fn hipStreamCreateWithPriority(
    hip: Call,
    stream: Out<Handle<Stream>>,
    flags: c_uint,
    priority: c_int,
) -> Result {
    create(hip, stream, flags, priority)
}

/// A mask of all multiprocessors.
fn full_mask(hip: Call<'_>, device: usize) -> Vec<u32> {
    let count = hip.devices.get(device).info.model.multiprocessors();
    (0..count).step_by(32).map(|first| u32::MAX >> 32u32.saturating_sub(count - first)).collect()
}

#[entry_point(node = "4.2")]
fn hipExtStreamCreateWithCUMask(
    hip: Call,
    stream: Out<Handle<Stream>>,
    words: u32,
    mask: Array<u32>,
) -> Result {
    ensure!(!stream.is_null(), InvalidHandle, "a pointer for the result is null");
    ensure!(words != 0, InvalidValue, "the mask has no words");
    let (given, full) = (mask.get(words as usize, "the mask")?, full_mask(hip, hip.current().index()));
    let mask: Arc<[u32]> =
        (0..full.len()).map(|index| given.get(index).unwrap_or(&0) & full[index]).collect();
    // A queue with no compute unit would never run, so that means all of them.
    let is_restricted = mask.iter().any(|&word| word != 0) && *mask != full;
    let class = if is_restricted { QueueClass::Masked(mask) } else { QueueClass::Plain(Priority::Normal) };
    stream.fill(|| hip.current().new_streams.create(Role::Blocking, class))
}

#[entry_point(node = "4.2")]
fn hipExtStreamGetCUMask(hip: Call, stream: Handle<Stream>, words: u32, mask: Array<u32>) -> Result {
    let stream = hip.stream(stream)?;
    let own = match &stream.class {
        QueueClass::Masked(mask) => mask.to_vec(),
        _ => full_mask(hip, stream.device_index()),
    };
    ensure!(words as usize >= own.len(), InvalidValue, "the mask needs {} words", own.len());
    mask.write(words as usize, "the mask", own).map(drop)
}

/// Its work goes on, and it is freed after that.
#[entry_point(node = "4.2")]
fn hipStreamDestroy(_: Call, stream: Handle<Stream>) -> Result {
    ensure!(
        ![Handle::NULL, Stream::LEGACY, Stream::PER_THREAD].contains(&stream),
        InvalidHandle,
        "a default stream cannot be destroyed"
    );
    let stream = STREAMS.remove(stream)?;
    capture::abandon(|origin| origin.id == stream.id);
    // The marker lets other streams see when its queue is free again.
    stream.marker().map(drop).or(Ok(()))
}

#[entry_point(node = "4.2")]
fn hipDeviceGetStreamPriorityRange(_: Query, least: Out<c_int>, greatest: Out<c_int>) -> Result {
    least.offer(LEAST_PRIORITY);
    greatest.offer(GREATEST_PRIORITY);
    Ok(())
}

fn priority_of(stream: &Stream) -> c_int {
    match stream.class {
        QueueClass::Plain(Priority::High) => GREATEST_PRIORITY,
        QueueClass::Plain(Priority::Low) => LEAST_PRIORITY,
        _ => 0,
    }
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamGetPriority_spt)]
fn hipStreamGetPriority(hip: Call, stream: Handle<Stream>, priority: Out<c_int>) -> Result {
    priority.fill(|| Ok(priority_of(&*hip.stream(stream)?)))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamGetFlags_spt)]
fn hipStreamGetFlags(hip: Call, stream: Handle<Stream>, flags: Out<c_uint>) -> Result {
    let is_null = stream.is_null() && !hip.entry_point.null_is_per_thread;
    ensure!(!is_null || hip.abi() >= Abi::Hip7, InvalidValue, "the stream is null");
    flags.fill(|| Ok((hip.stream(stream)?.role == Role::NonBlocking).into()))
}

#[entry_point(node = "4.2")]
fn hipStreamGetDevice(hip: Call, stream: Handle<Stream>, device: Out<c_int>) -> Result {
    device.fill(|| Ok(hip.stream(stream)?.device_index() as c_int))
}

#[entry_point(node = "4.2")]
fn hipGetStreamDeviceId(caller: &'static EntryPoint, stream: Handle<Stream>) -> c_int {
    let mut device = -1;
    crate::api::boundary::call(caller, |hip| {
        hip.stream(stream).map(|stream| device = stream.device_index() as c_int)
    });
    device
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipStreamGetId(hip: Call, stream: Handle<Stream>, id: Out<u64>) -> Result {
    id.fill(|| Ok(hip.stream(stream)?.id))
}

#[inline]
fn to_wait_for(hip: Call<'_>, stream: Handle<Stream>) -> Result<Arc<Stream>> {
    let stream = hip.uncaptured(stream)?;
    hip.refuse_during_capture().map(|()| stream)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamQuery_spt)]
fn hipStreamQuery(hip: Call, stream: Handle<Stream>) -> Result {
    hip.readiness(to_wait_for(hip, stream)?.query()?)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamSynchronize_spt)]
fn hipStreamSynchronize(hip: Call, stream: Handle<Stream>) -> Result {
    Ok(to_wait_for(hip, stream)?.synchronize()?)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamWaitEvent_spt)]
fn hipStreamWaitEvent(hip: Call, stream: Handle<Stream>, event: Handle<Event>, flags: c_uint) -> Result {
    let (event, stream) =
        (EVENTS.get(event)?, hip.stream(stream).map_err(|error| error.with_status(Status::InvalidHandle))?);
    let is_captured = match flags {
        0 => capture::takes_wait(&stream, &event)?,
        EXTERNAL if hip.abi() >= Abi::Hip7 => {
            capture::takes(&stream, || Ok(Work::Wait(event.clone()).into()))?
        }
        _ => return Err(error!(InvalidValue, "the flags {flags:#x} are unknown")),
    };
    if is_captured { Ok(()) } else { event.make_stream_wait(&stream) }
}

pub type Callback = extern "C" fn(Handle<Stream>, Status, Address);

#[entry_point(node = "5.3")]
#[entry_point(node = "5.3", name = hipLaunchHostFunc_spt)]
fn hipLaunchHostFunc(
    hip: Call,
    stream: Handle<Stream>,
    function: Option<HostFunction>,
    data: Address,
) -> Result {
    hip.submit(stream, Work::Host(required(function, "the function")?, data).into())
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipStreamAddCallback_spt)]
fn hipStreamAddCallback(
    hip: Call,
    handle: Handle<Stream>,
    callback: Option<Callback>,
    data: Address,
    flags: c_uint,
) -> Result {
    let (callback, stream) = (required(callback, "the callback")?, hip.uncaptured(handle)?);
    no_flags(flags)?;
    Ok(stream.enqueue_host(HostStep::callback("a stream callback", move |earlier| {
        callback(
            handle,
            earlier.as_ref().map_or_else(|error| Error::from(error.clone()).status(), |()| Status::Success),
            data,
        );
        earlier
    }))?)
}

const ATTRIBUTE_WAIT_POLICY: u32 = 3;
const ATTRIBUTE_PRIORITY: u32 = 8;

#[entry_point(node = "7.1", sonames = [7])]
fn hipStreamGetAttribute(hip: Call, stream: Handle<Stream>, attribute: u32, value: Out<u32>) -> Result {
    let stream = hip.stream(stream)?;
    match attribute {
        ATTRIBUTE_WAIT_POLICY => value.set(stream.wait_policy.load(Relaxed)),
        ATTRIBUTE_PRIORITY => value.set(priority_of(&stream) as u32),
        _ => Err(error!(InvalidValue, "a stream has no attribute {attribute}")),
    }
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipStreamSetAttribute(hip: Call, stream: Handle<Stream>, attribute: u32, value: Option<&u32>) -> Result {
    let (stream, &value) = (hip.stream(stream)?, required(value, "the value")?);
    ensure!(
        attribute == ATTRIBUTE_WAIT_POLICY,
        InvalidValue,
        "only a stream's synchronization policy can be set"
    );
    ensure!((1..=4).contains(&value), InvalidValue, "{value} is not a hipSynchronizationPolicy");
    stream.wait_policy.store(value, Relaxed);
    Ok(())
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipStreamCopyAttributes(hip: Call, to: Handle<Stream>, from: Handle<Stream>) -> Result {
    hip.stream(to)?.wait_policy.store(hip.stream(from)?.wait_policy.load(Relaxed), Relaxed);
    Ok(())
}

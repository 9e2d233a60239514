//! Creating streams, describing them, and waiting for them.

use hsa_backend::{Priority, QueueClass};

use crate::api::boundary::call;
use crate::api::prelude::*;
use crate::api::types::kernel::launch_attribute;
use crate::api::types::stream::{GREATEST_PRIORITY, LEAST_PRIORITY, NORMAL_PRIORITY, stream_flag};
use crate::graph::capture;
use crate::stream::{Role, STREAMS, wait_policy};

#[entry_point(node = "4.2")]
fn hipStreamCreate(hip: Call, stream: Out<Handle<Stream>>) -> Result {
    hipStreamCreateWithPriority(hip, stream, stream_flag::DEFAULT, NORMAL_PRIORITY)
}

#[entry_point(node = "4.2")]
fn hipStreamCreateWithFlags(hip: Call, stream: Out<Handle<Stream>>, flags: c_uint) -> Result {
    hipStreamCreateWithPriority(hip, stream, flags, NORMAL_PRIORITY)
}

#[entry_point(node = "4.2")]
fn hipStreamCreateWithPriority(
    hip: Call,
    stream: Out<Handle<Stream>>,
    flags: c_uint,
    priority: c_int,
) -> Result {
    let role = match flags {
        stream_flag::DEFAULT => Role::Blocking,
        stream_flag::NON_BLOCKING => Role::NonBlocking,
        _ => {
            return Err(error!(
                InvalidValue,
                "the stream flags {flags:#x} are unknown"
            ));
        }
    };
    let priority = match priority {
        ..=GREATEST_PRIORITY => Priority::High,
        NORMAL_PRIORITY => Priority::Normal,
        LEAST_PRIORITY.. => Priority::Low,
    };
    stream.fill(|| {
        hip.current()
            .new_streams
            .create(role, QueueClass::Plain(priority))
    })
}

#[entry_point(node = "4.2")]
unsafe fn hipExtStreamCreateWithCUMask(
    hip: Call,
    stream: Out<Handle<Stream>>,
    words: u32,
    mask: Array<u32>,
) -> Result {
    ensure!(
        !stream.is_null(),
        InvalidHandle,
        "a pointer for the result is null"
    );
    ensure!(words != 0, InvalidValue, "the mask has no words");
    let given = mask.get(words as usize, "the mask")?;
    let full = full_mask(hip, hip.current().index());
    let mask: Arc<[u32]> = (0..full.len())
        .map(|index| given.get(index).unwrap_or(&0) & full[index])
        .collect();
    // A queue with no compute unit would never run, so that means all of them.
    let is_restricted = mask.iter().any(|&word| word != 0) && *mask != full;
    let class = if is_restricted {
        QueueClass::Masked(mask)
    } else {
        QueueClass::Plain(Priority::Normal)
    };
    stream.fill(|| hip.current().new_streams.create(Role::Blocking, class))
}

#[entry_point(node = "4.2")]
unsafe fn hipExtStreamGetCUMask(
    hip: Call,
    stream: Handle<Stream>,
    words: u32,
    mask: Array<u32>,
) -> Result {
    let stream = hip.stream(stream)?;
    let own = match &stream.class {
        QueueClass::Masked(mask) => mask.to_vec(),
        _ => full_mask(hip, stream.device_index()),
    };
    ensure!(
        words as usize >= own.len(),
        InvalidValue,
        "the mask needs {} words",
        own.len()
    );
    mask.write(words as usize, "the mask", own)
}

/// A mask with a bit set for each of a device's multiprocessors.
fn full_mask(hip: Call<'_>, device: usize) -> Vec<u32> {
    let count = hip.runtime.devices.get(device).info.model.multiprocessors();
    (0..count)
        .step_by(32)
        .map(|first| u32::MAX >> 32u32.saturating_sub(count - first))
        .collect()
}

/// The stream's work goes on, and the stream is freed after that.
#[entry_point(node = "4.2")]
fn hipStreamDestroy(_: Call, stream: Handle<Stream>) -> Result {
    ensure!(
        ![Handle::NULL, Stream::LEGACY, Stream::PER_THREAD].contains(&stream),
        InvalidHandle,
        "a default stream cannot be destroyed"
    );
    let stream = STREAMS.remove(stream)?;
    capture::abandon(|origin| origin.id == stream.id);
    // The marker lets other streams see when its queue is free again. The handle is gone even if
    // this fails.
    stream.marker().ok();
    Ok(())
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamQuery_spt)]
fn hipStreamQuery(hip: Call, stream: Handle<Stream>) -> Result {
    hip.answer_query(|| Ok(to_wait_for(hip, stream)?.query()?))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamSynchronize_spt)]
fn hipStreamSynchronize(hip: Call, stream: Handle<Stream>) -> Result {
    Ok(to_wait_for(hip, stream)?.synchronize()?)
}

/// Looks up a stream that the host waits for, which a capture forbids.
fn to_wait_for(hip: Call<'_>, stream: Handle<Stream>) -> Result<Arc<Stream>> {
    let stream = hip.uncaptured(stream)?;
    hip.refuse_during_capture()?;
    Ok(stream)
}

#[entry_point(node = "4.2")]
fn hipDeviceGetStreamPriorityRange(_: Query, least: Out<c_int>, greatest: Out<c_int>) -> Result {
    least.offer(LEAST_PRIORITY);
    greatest.offer(GREATEST_PRIORITY);
    Ok(())
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamGetPriority_spt)]
fn hipStreamGetPriority(hip: Call, stream: Handle<Stream>, priority: Out<c_int>) -> Result {
    priority.fill(|| Ok(priority_of(&*hip.stream(stream)?)))
}

fn priority_of(stream: &Stream) -> c_int {
    match stream.class {
        QueueClass::Plain(Priority::High) => GREATEST_PRIORITY,
        QueueClass::Plain(Priority::Low) => LEAST_PRIORITY,
        _ => NORMAL_PRIORITY,
    }
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamGetFlags_spt)]
fn hipStreamGetFlags(hip: Call, stream: Handle<Stream>, flags: Out<c_uint>) -> Result {
    let is_null = stream.is_null() && !hip.entry_point.null_is_per_thread;
    ensure!(
        !is_null || hip.abi() >= Abi::Hip7,
        InvalidValue,
        "the stream is null"
    );
    flags.fill(|| match hip.stream(stream)?.role {
        Role::NonBlocking => Ok(stream_flag::NON_BLOCKING),
        _ => Ok(stream_flag::DEFAULT),
    })
}

#[entry_point(node = "4.2")]
fn hipStreamGetDevice(hip: Call, stream: Handle<Stream>, device: Out<c_int>) -> Result {
    device.fill(|| Ok(hip.stream(stream)?.device_index() as c_int))
}

/// Returns -1 if it fails, and sets the last error as other calls do.
#[entry_point(node = "4.2")]
fn hipGetStreamDeviceId(caller: &'static EntryPoint, stream: Handle<Stream>) -> c_int {
    let mut device = -1;
    call(caller, |hip| {
        hipStreamGetDevice(hip, stream, Out::to(&mut device))
    });
    device
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipStreamGetId(hip: Call, stream: Handle<Stream>, id: Out<u64>) -> Result {
    id.fill(|| Ok(hip.stream(stream)?.id))
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipStreamGetAttribute(
    hip: Call,
    stream: Handle<Stream>,
    attribute: u32,
    value: Out<u32>,
) -> Result {
    let stream = hip.stream(stream)?;
    match attribute {
        launch_attribute::SYNCHRONIZATION_POLICY => value.set(stream.wait_policy.load(Relaxed)),
        launch_attribute::PRIORITY => value.set(priority_of(&stream) as u32),
        _ => Err(error!(
            InvalidValue,
            "a stream has no attribute {attribute}"
        )),
    }
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipStreamSetAttribute(
    hip: Call,
    stream: Handle<Stream>,
    attribute: u32,
    value: Option<&u32>,
) -> Result {
    let stream = hip.stream(stream)?;
    let policy = *required(value, "the value")?;
    ensure!(
        attribute == launch_attribute::SYNCHRONIZATION_POLICY,
        InvalidValue,
        "only a stream's synchronization policy can be set"
    );
    let known = wait_policy::AUTO..=wait_policy::BLOCKING_SYNC;
    ensure!(
        known.contains(&policy),
        InvalidValue,
        "{policy} is not a hipSynchronizationPolicy"
    );
    stream.wait_policy.store(policy, Relaxed);
    Ok(())
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipStreamCopyAttributes(hip: Call, to: Handle<Stream>, from: Handle<Stream>) -> Result {
    hip.stream(to)?
        .wait_policy
        .store(hip.stream(from)?.wait_policy.load(Relaxed), Relaxed);
    Ok(())
}

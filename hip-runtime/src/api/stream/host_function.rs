//! Functions of the application's that a stream calls on the host.

use coxa_core::work::{HostFunction, HostStep};

use crate::api::prelude::*;
use crate::api::types::stream::Callback;
use crate::enqueue;
use crate::graph::Work;

#[entry_point(node = "5.3")]
#[entry_point(node = "5.3", name = hipLaunchHostFunc_spt)]
unsafe fn hipLaunchHostFunc(
    hip: Call,
    stream: Handle<Stream>,
    function: Option<HostFunction>,
    data: Address,
) -> Result {
    let work = Work::Host(required(function, "the function")?, data);
    enqueue::task(hip.runtime, &hip.stream(stream)?, work.into())
}

/// Unlike a host function, a callback runs even after an error, and is told of it.
#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipStreamAddCallback_spt)]
unsafe fn hipStreamAddCallback(
    hip: Call,
    stream: Handle<Stream>,
    callback: Option<Callback>,
    data: Address,
    flags: c_uint,
) -> Result {
    let callback = required(callback, "the callback")?;
    let target = hip.uncaptured(stream)?;
    no_flags(flags)?;
    let step = HostStep::callback("a stream callback", move |earlier| {
        let status = match &earlier {
            Ok(()) => Status::Success,
            Err(error) => Error::from(error.clone()).status(),
        };
        callback(stream, status, data);
        earlier
    });
    Ok(target.enqueue_host(step)?)
}

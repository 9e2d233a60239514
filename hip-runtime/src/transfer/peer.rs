//! The order of copies that touch the memory of devices other than their stream's.

use std::sync::atomic::Ordering::Relaxed;

use super::copy::Transfer;
use crate::device::Device;
use crate::error::Result;
use crate::runtime::Runtime;
use crate::stream::Stream;

/// Puts a blocking copy after the null stream of the device whose memory it touches, if that is one
/// device and not the stream's. Programs read each GPU's results without making it current, and
/// AMD's runtime runs such a copy in that null stream.
pub fn follow_owner(runtime: &Runtime, stream: &Stream, transfer: &Transfer) -> Result {
    if runtime.devices.count() == 1 {
        return Ok(());
    }
    let owners = [transfer.to, transfer.from].map(|end| {
        let allocation = runtime.memory.allocations.find(end.address)?;
        (!allocation.kind.is_on_host()).then_some(allocation.device)
    });
    let owner = match owners {
        [Some(owner), None] | [None, Some(owner)] => owner,
        [Some(owner), Some(other)] if owner == other => owner,
        _ => return Ok(()),
    };
    if owner != stream.device_index() {
        stream.wait_for_stream(&runtime.devices.get(owner).null_stream)?;
    }
    Ok(())
}

/// `hipMemcpyPeer`: puts a copy in `stream`. It comes after the work in the null streams of `peers`,
/// and before their later work.
///
/// # Safety
///
/// As for [`Transfer::submit`].
pub unsafe fn copy_between_peers(
    runtime: &Runtime,
    stream: &Stream,
    transfer: Transfer,
    peers: [&Device; 2],
) -> Result {
    let mut others: Vec<_> = peers.iter().map(|peer| &peer.null_stream).collect();
    others.retain(|other| other.id != stream.id);
    for other in &others {
        stream.wait_for_stream(other)?;
    }
    let must_block = host_may_look(runtime, transfer.to.address)
        || host_may_look(runtime, transfer.from.address);
    // SAFETY: the caller answers for the memory.
    unsafe {
        if must_block {
            transfer.run(runtime, stream)?;
        } else {
            transfer.submit(runtime, stream)?;
        }
    }
    for other in &others {
        other.wait_for_stream(stream)?;
    }
    Ok(())
}

/// Whether the memory is the host's, or the application has asked for its copies to be synchronous.
fn host_may_look(runtime: &Runtime, address: u64) -> bool {
    match runtime.memory.allocations.find(address) {
        Some(allocation) => allocation.kind.is_on_host() || allocation.synchronous.load(Relaxed),
        None => true,
    }
}

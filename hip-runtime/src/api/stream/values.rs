//! Values in memory that a stream waits for or writes.

use crate::api::convert::value::{batch_task, masked_task};
use crate::api::prelude::*;
use crate::api::types::stream::BatchOperation;
use crate::api::types::stream::batch_operation::{WAIT_32, WAIT_64, WRITE_32, WRITE_64};
use crate::enqueue;

#[entry_point(node = "4.4")]
unsafe fn hipStreamWaitValue32(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    flags: c_uint,
    mask: u32,
) -> Result {
    submit(
        hip,
        stream,
        single(WAIT_32, address, value.into(), flags),
        mask.into(),
    )
}

#[entry_point(node = "4.4")]
unsafe fn hipStreamWaitValue64(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    flags: c_uint,
    mask: u64,
) -> Result {
    submit(hip, stream, single(WAIT_64, address, value, flags), mask)
}

#[entry_point(node = "4.4")]
unsafe fn hipStreamWriteValue32(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    flags: c_uint,
) -> Result {
    submit(
        hip,
        stream,
        single(WRITE_32, address, value.into(), flags),
        u64::MAX,
    )
}

#[entry_point(node = "4.4")]
unsafe fn hipStreamWriteValue64(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    flags: c_uint,
) -> Result {
    submit(
        hip,
        stream,
        single(WRITE_64, address, value, flags),
        u64::MAX,
    )
}

#[entry_point(node = "6.4", sonames = [6, 7])]
unsafe fn hipStreamBatchMemOp(
    hip: Call,
    stream: Handle<Stream>,
    count: c_uint,
    operations: Array<BatchOperation>,
    flags: c_uint,
) -> Result {
    let task = batch_task(hip, operations, count, flags)?;
    enqueue::task(hip.runtime, &hip.stream(stream)?, task)
}

/// A captured operation becomes a node with a batch of one, so each is given in that form.
fn single(operation: u32, address: Address, value: u64, flags: c_uint) -> BatchOperation {
    BatchOperation {
        operation,
        address,
        value,
        flags,
        unused: [0; 2],
    }
}

/// # Safety
///
/// The operation's word must be the caller's to read or write, until the stream is past it.
unsafe fn submit(
    hip: Call<'_>,
    stream: Handle<Stream>,
    operation: BatchOperation,
    mask: u64,
) -> Result {
    let stream = hip.stream(stream)?;
    let task = masked_task(hip, &[operation], mask)?;
    // SAFETY: the caller answers for the word.
    unsafe { enqueue::task(hip.runtime, &stream, task) }
}

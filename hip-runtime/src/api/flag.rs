//! Words of memory that a stream waits for or writes.

use super::prelude::*;
use crate::graph::{Task, Work};
use crate::memory::FlagOperation;

const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const FLUSH: u32 = 3;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
const BARRIER: u32 = 6;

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
    fn decode(&self, mask: u64) -> Result<Option<FlagOperation>> {
        let size = match self.operation {
            WAIT_32 | WRITE_32 => 4,
            WAIT_64 | WRITE_64 => 8,
            FLUSH | BARRIER => return Ok(None),
            other => return Err(error!(InvalidValue, "{other} is not a hipStreamBatchMemOpType")),
        };
        let all = u64::MAX >> (64 - 8 * size);
        let wait = matches!(self.operation, WAIT_32 | WAIT_64).then_some((self.flags, mask & all));
        Ok(Some(FlagOperation { address: self.address, size, value: self.value & all, wait }))
    }
}

/// Checks all the operations before any is used.
fn masked_task(hip: Call<'_>, operations: &[BatchOperation], mask: u64) -> Result<Task> {
    let decoded = operations.iter().filter_map(|operation| operation.decode(mask).transpose());
    let decoded = decoded.collect::<Result<Vec<_>>>()?;
    decoded.iter().try_for_each(|operation| operation.resolve(&hip).map(drop))?;
    Ok(Task::described(Work::Flags(decoded), operations.to_vec()))
}

pub(super) fn batch_task(
    hip: Call<'_>,
    operations: Array<BatchOperation>,
    count: c_uint,
    flags: c_uint,
) -> Result<Task> {
    ensure!(
        (1..=256).contains(&count) && flags == 0,
        InvalidValue,
        "a batch has from 1 to 256 operations, and no flags"
    );
    masked_task(hip, operations.get(count as usize, "the operations")?, u64::MAX)
}

fn submit(
    hip: Call<'_>,
    stream: Handle<Stream>,
    (operation, flags): (u32, c_uint),
    address: Address,
    value: u64,
    mask: u64,
) -> Result {
    hip.stream(stream)?;
    hip.submit(
        stream,
        masked_task(hip, &[BatchOperation { operation, address, value, flags, unused: [0; 2] }], mask)?,
    )
}

pub extern "C" fn hipStreamWaitValue32(
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    flags: c_uint,
    mask: u32,
) -> Status {
    call(|hip| submit(hip, stream, (WAIT_32, flags), address, value.into(), mask.into()))
}

pub extern "C" fn hipStreamWaitValue64(
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    flags: c_uint,
    mask: u64,
) -> Status {
    call(|hip| submit(hip, stream, (WAIT_64, flags), address, value, mask))
}

pub extern "C" fn hipStreamWriteValue32(
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    flags: c_uint,
) -> Status {
    call(|hip| submit(hip, stream, (WRITE_32, flags), address, value.into(), 0))
}

pub extern "C" fn hipStreamWriteValue64(
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    flags: c_uint,
) -> Status {
    call(|hip| submit(hip, stream, (WRITE_64, flags), address, value, 0))
}

pub extern "C" fn hipStreamBatchMemOp(
    stream: Handle<Stream>,
    count: c_uint,
    operations: Array<BatchOperation>,
    flags: c_uint,
) -> Status {
    call(|hip| hip.submit(stream, batch_task(hip, operations, count, flags)?))
}

//! Words of memory that a stream waits for or writes.

use crate::api::prelude::*;
use crate::graph::{Task, Work};
use crate::transfer::{Comparison, ValueAction, ValueOperation};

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
    fn decode(&self, mask: u64) -> Result<Option<ValueOperation>> {
        let size = match self.operation {
            WAIT_32 | WRITE_32 => 4,
            WAIT_64 | WRITE_64 => 8,
            FLUSH | BARRIER => return Ok(None),
            other => return Err(error!(InvalidValue, "{other} is not a hipStreamBatchMemOpType")),
        };
        let all = u64::MAX >> (64 - 8 * size);
        let mut action = ValueAction::Write;
        if matches!(self.operation, WAIT_32 | WAIT_64) {
            let comparison = match self.flags {
                0 => Comparison::AtLeast,
                1 => Comparison::Equal,
                2 => Comparison::And,
                3 => Comparison::Nor,
                _ => return Err(error!(InvalidValue, "the flags name no hipStreamWaitValue condition")),
            };
            action = ValueAction::Wait { comparison, mask: mask & all };
        }
        Ok(Some(ValueOperation { address: self.address, size, value: self.value & all, action }))
    }
}

/// Checks all the operations before any is used.
fn masked_task(hip: Call<'_>, operations: &[BatchOperation], mask: u64) -> Result<Task> {
    let decoded = operations.iter().filter_map(|operation| operation.decode(mask).transpose());
    let decoded = decoded.collect::<Result<Vec<_>>>()?;
    decoded.iter().try_for_each(|operation| operation.resolve(&hip).map(drop))?;
    Ok(Task::described(Work::Values(decoded), operations.to_vec()))
}

pub(in crate::api) fn batch_task(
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

#[entry_point(node = "4.4")]
fn hipStreamWaitValue32(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    flags: c_uint,
    mask: u32,
) -> Result {
    submit(hip, stream, (WAIT_32, flags), address, value.into(), mask.into())
}

#[entry_point(node = "4.4")]
fn hipStreamWaitValue64(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    flags: c_uint,
    mask: u64,
) -> Result {
    submit(hip, stream, (WAIT_64, flags), address, value, mask)
}

#[entry_point(node = "4.4")]
fn hipStreamWriteValue32(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u32,
    flags: c_uint,
) -> Result {
    submit(hip, stream, (WRITE_32, flags), address, value.into(), 0)
}

#[entry_point(node = "4.4")]
fn hipStreamWriteValue64(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    value: u64,
    flags: c_uint,
) -> Result {
    submit(hip, stream, (WRITE_64, flags), address, value, 0)
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipStreamBatchMemOp(
    hip: Call,
    stream: Handle<Stream>,
    count: c_uint,
    operations: Array<BatchOperation>,
    flags: c_uint,
) -> Result {
    hip.submit(stream, batch_task(hip, operations, count, flags)?)
}

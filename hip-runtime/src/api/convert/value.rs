//! From operations on values in memory to a [`Task`].

use crate::api::prelude::*;
use crate::api::types::stream::{BatchOperation, batch_operation, wait_value};
use crate::graph::{Task, Work};
use crate::transfer::{Comparison, ValueAction, ValueOperation};

const MAX_BATCH: c_uint = 256;

/// # Safety
///
/// Unless it is null, `operations` must have `count` elements.
pub unsafe fn batch_task(
    hip: Call<'_>,
    operations: Array<BatchOperation>,
    count: c_uint,
    flags: c_uint,
) -> Result<Task> {
    ensure!(
        (1..=MAX_BATCH).contains(&count) && flags == 0,
        InvalidValue,
        "a batch has from 1 to {MAX_BATCH} operations, and no flags"
    );
    // SAFETY: the caller's promise.
    let operations = unsafe { operations.get(count as usize, "the operations") }?;
    masked_task(hip, operations, u64::MAX)
}

/// Checks all the operations before any is used. A wait looks only at the bits of `mask`.
pub fn masked_task(hip: Call<'_>, operations: &[BatchOperation], mask: u64) -> Result<Task> {
    let mut decoded = Vec::new();
    for operation in operations {
        decoded.extend(decode(operation, mask)?);
    }
    for operation in &decoded {
        operation.resolve(hip.runtime)?;
    }
    Ok(Task::described(Work::Values(decoded), operations.to_vec()))
}

/// A barrier or a flush gives `None`, because every write here is fenced already.
fn decode(given: &BatchOperation, mask: u64) -> Result<Option<ValueOperation>> {
    use batch_operation::{BARRIER, FLUSH_REMOTE_WRITES, WAIT_32, WAIT_64, WRITE_32, WRITE_64};
    let size = match given.operation {
        WAIT_32 | WRITE_32 => 4,
        WAIT_64 | WRITE_64 => 8,
        FLUSH_REMOTE_WRITES | BARRIER => return Ok(None),
        other => {
            return Err(error!(
                InvalidValue,
                "{other} is not a hipStreamBatchMemOpType"
            ));
        }
    };
    let all_bits = u64::MAX >> (64 - 8 * size);
    let action = match given.operation {
        WAIT_32 | WAIT_64 => ValueAction::Wait {
            comparison: comparison(given.flags)?,
            mask: mask & all_bits,
        },
        _ => ValueAction::Write,
    };
    Ok(Some(ValueOperation {
        address: given.address,
        size,
        value: given.value & all_bits,
        action,
    }))
}

fn comparison(flags: c_uint) -> Result<Comparison> {
    match flags {
        wait_value::GTE => Ok(Comparison::AtLeast),
        wait_value::EQ => Ok(Comparison::Equal),
        wait_value::AND => Ok(Comparison::And),
        wait_value::NOR => Ok(Comparison::Nor),
        _ => Err(error!(
            InvalidValue,
            "the flags name no hipStreamWaitValue condition"
        )),
    }
}

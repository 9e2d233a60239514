//! The checks that a copy, a fill or a free must pass to become a node.

use coxa_core::memory::Kind;

use super::definition::Work;
use crate::error::{Result, ensure};
use crate::runtime::Runtime;
use crate::transfer::{Fill, Transfer};

pub fn copy(runtime: &Runtime, transfer: Transfer) -> Result<Work> {
    ensure!(
        transfer.extent.bytes() != 0,
        InvalidValue,
        "a node cannot copy 0 bytes"
    );
    transfer.check(runtime)?;
    Ok(Work::Copy(transfer))
}

pub fn fill(runtime: &Runtime, fill: Fill) -> Result<Work> {
    fill.check(runtime)?;
    Ok(Work::Fill(fill))
}

pub fn free(runtime: &Runtime, address: u64) -> Result<Work> {
    let is_planned = runtime.memory.graphs.has_allocation_at(address);
    let found = runtime.memory.allocations.find(address);
    let is_allocated = found.is_some_and(|found| {
        found.address == address && matches!(found.kind, Kind::Pooled | Kind::Device)
    });
    ensure!(
        is_planned || is_allocated,
        InvalidValue,
        "no device allocation starts at {address:#x}"
    );
    Ok(Work::Free(address))
}

//! The occupancy calls, for a kernel's host address and for its handle.

use super::function::{by_address, by_handle};
use crate::api::prelude::*;
use crate::api::types::kernel::DISABLE_CACHING_OVERRIDE;
use crate::code::Function;
use crate::launch::MAX_BLOCK_SIZE;
use crate::launch::occupancy::{active_blocks, available_dynamic_lds, full_grid};

#[entry_point(node = "4.2")]
fn hipOccupancyMaxActiveBlocksPerMultiprocessor(
    hip: Call,
    blocks: Out<c_int>,
    function: Address,
    block: c_int,
    dynamic_lds: u64,
) -> Result {
    blocks.fill(|| active_blocks(&*by_address(hip, function)?, block, dynamic_lds))
}

#[entry_point(node = "4.2")]
fn hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    hip: Call,
    blocks: Out<c_int>,
    function: Address,
    block: c_int,
    dynamic_lds: u64,
    flags: c_uint,
) -> Result {
    check_flags(flags)?;
    hipOccupancyMaxActiveBlocksPerMultiprocessor(hip, blocks, function, block, dynamic_lds)
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
    _: Call,
    blocks: Out<c_int>,
    function: Handle<Function>,
    block: c_int,
    dynamic_lds: u64,
) -> Result {
    blocks.fill(|| active_blocks(&*by_handle(function)?, block, dynamic_lds))
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    hip: Call,
    blocks: Out<c_int>,
    function: Handle<Function>,
    block: c_int,
    dynamic_lds: u64,
    flags: c_uint,
) -> Result {
    check_flags(flags)?;
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(hip, blocks, function, block, dynamic_lds)
}

#[entry_point(node = "4.2")]
fn hipOccupancyMaxPotentialBlockSize(
    hip: Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    function: Address,
    dynamic_lds: u64,
    limit: c_int,
) -> Result {
    best_size(
        grid,
        block,
        || by_address(hip, function),
        dynamic_lds,
        limit,
    )
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxPotentialBlockSize(
    _: Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    function: Handle<Function>,
    dynamic_lds: u64,
    limit: c_int,
) -> Result {
    best_size(grid, block, || by_handle(function), dynamic_lds, limit)
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxPotentialBlockSizeWithFlags(
    _: Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    function: Handle<Function>,
    dynamic_lds: u64,
    limit: c_int,
    flags: c_uint,
) -> Result {
    check_flags(flags)?;
    best_size(grid, block, || by_handle(function), dynamic_lds, limit)
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipOccupancyAvailableDynamicSMemPerBlock(
    hip: Call,
    bytes: Out<u64>,
    function: Address,
    blocks: c_int,
    block: c_int,
) -> Result {
    bytes.fill(|| Ok(available_dynamic_lds(&*by_address(hip, function)?, blocks, block)?.into()))
}

fn check_flags(flags: c_uint) -> Result {
    ensure!(
        flags <= DISABLE_CACHING_OVERRIDE,
        InvalidValue,
        "the occupancy flags {flags:#x} are unknown"
    );
    Ok(())
}

/// A `limit` that is not positive means that there is none.
fn best_size(
    grid: Out<c_int>,
    block: Out<c_int>,
    look_up: impl FnOnce() -> Result<Arc<Function>>,
    dynamic_lds: u64,
    limit: c_int,
) -> Result {
    grid.check()?;
    block.check()?;
    let limit = if limit > 0 {
        limit as u32
    } else {
        MAX_BLOCK_SIZE
    };
    let best = full_grid(&*look_up()?, dynamic_lds, limit);
    grid.set(best.blocks as c_int)?;
    block.set(best.block_size as c_int)
}

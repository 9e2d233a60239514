//! How many blocks of a kernel a GPU holds at once, and which block size fills it.

use hsa_backend::Occupancy;

use super::geometry::MAX_BLOCK_SIZE;
use crate::code::Function;
use crate::error::{Result, ensure};

/// A block size, and the number of such blocks that fills the GPU.
pub struct FullGrid {
    pub blocks: u32,
    pub block_size: u32,
}

fn occupancy(function: &Function) -> Occupancy {
    Occupancy::new(&function.device.info.model, &function.kernel.info)
}

/// The blocks that one multiprocessor holds.
pub fn active_blocks(function: &Function, block_size: i32, dynamic_lds: u64) -> Result<i32> {
    ensure!(
        block_size > 0,
        InvalidValue,
        "a block cannot have {block_size} threads"
    );
    if block_size as u32 > MAX_BLOCK_SIZE {
        return Ok(0);
    }
    Ok(occupancy(function).workgroups(block_size as u32, dynamic_lds) as i32)
}

/// The grid of the largest blocks that the kernel can run, up to `limit` threads each.
pub fn full_grid(function: &Function, dynamic_lds: u64, limit: u32) -> FullGrid {
    let occupancy = occupancy(function);
    let block_size = limit
        .min(function.kernel.info.max_block_size)
        .min(occupancy.threads)
        .max(1);
    let blocks = occupancy.workgroups(block_size, dynamic_lds)
        * function.device.info.model.multiprocessors();
    FullGrid { blocks, block_size }
}

/// The dynamic LDS that each block may have, if a multiprocessor is to hold `blocks` of them.
pub fn available_dynamic_lds(function: &Function, blocks: i32, block_size: i32) -> Result<u32> {
    let most = active_blocks(function, block_size, 0)?;
    ensure!(
        (1..=most).contains(&blocks),
        InvalidValue,
        "a multiprocessor holds from 1 to {most} such blocks"
    );
    let share = function.device.info.model.node.lds_size / blocks as u32;
    Ok(share.saturating_sub(function.kernel.info.lds_size))
}

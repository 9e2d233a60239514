//! Loads, stores and atomics.
//!
//! Each kind of instruction only works out where its lanes point. `request` then finds the host
//! memory and `moves` copies the data, whether that is LDS, scratch or global memory.

mod atomic;
mod buffer;
mod exchange;
mod flat;
mod format;
mod gws;
mod image;
mod lds;
mod moves;
mod request;
mod scalar;
mod scratch;
mod transfer;

pub use flat::operation as flat;
pub use image::{operation as image, placeholder as image_placeholder};
pub use lds::operation as lds;
pub use scalar::operation as scalar;

use crate::CacheOp;
use crate::instruction::Operation;
use crate::operand::{Counter, Kind};

/// What each of a memory instruction's sources is.
pub mod slot {
    /// The per-lane part of the address.
    pub const ADDRESS: usize = 0;
    pub const DATA: usize = 1;
    /// A scalar address or a buffer or image descriptor.
    pub const BASE: usize = 2;
    /// In LDS instructions, which have no base.
    pub const SECOND_DATA: usize = 2;
    /// A scalar offset.
    pub const OFFSET: usize = 3;
    /// In image instructions, which have no scalar offset.
    pub const SAMPLER: usize = 3;
}

/// The operation called `buffer_{name}` or `tbuffer_{name}`.
pub fn buffer(name: &str) -> Option<Operation> {
    let operation = if name.contains("_format_") {
        format::operation(name)
    } else {
        buffer::operation(name)
    };
    Some(operation?.counted(Counter::Vector))
}

fn cache_control(operation: CacheOp) -> Operation {
    Operation::new(Kind::None, &[], move |cu, _| {
        cu.memory.cache_control(operation);
        Ok(())
    })
}

/// `inv`, `wb` or `wbinv`, which reach the L2 only at system scope.
fn scoped_cache_control(name: &str) -> Option<Operation> {
    const INVALIDATE: [CacheOp; 2] = [CacheOp::InvalidateVector, CacheOp::InvalidateL2];
    const WRITE_BACK: [CacheOp; 2] = [CacheOp::WriteBackVector, CacheOp::WriteBackL2];
    let steps: &[_] = match name {
        "inv" => &[INVALIDATE],
        "wb" => &[WRITE_BACK],
        "wbinv" => &[WRITE_BACK, INVALIDATE],
        _ => return None,
    };
    Some(Operation::new(Kind::None, &[], move |cu, instruction| {
        steps.iter().for_each(|step| {
            cu.memory
                .cache_control(step[usize::from(instruction.policy.system)])
        });
        Ok(())
    }))
}

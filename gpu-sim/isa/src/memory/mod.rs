//! Loads, stores and atomics.
//!
//! Each kind of instruction only works out where its lanes point. `request` then finds the host
//! memory and `moves` copies the data, whether that is LDS, scratch or global memory.

mod atomic;
mod buffer;
mod exchange;
mod flat;
mod format;
mod host;
mod lds;
mod moves;
mod request;
mod scalar;
mod scratch;
mod spans;
mod transfer;

pub use buffer::operation as buffer;
pub use flat::operation as flat;
pub use lds::operation as lds;
pub use scalar::operation as scalar;
pub use spans::Memory;

use crate::CacheOp;
use crate::operation::{Kind, Operation};

/// What each of a memory instruction's sources is.
pub mod slot {
    /// The per-lane part of the address.
    pub const ADDRESS: usize = 0;
    pub const DATA: usize = 1;
    /// A scalar address or a buffer descriptor.
    pub const BASE: usize = 2;
    /// In LDS instructions, which have no base.
    pub const SECOND_DATA: usize = 2;
    /// A scalar offset.
    pub const OFFSET: usize = 3;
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
        steps.iter().for_each(|step| cu.memory.cache_control(step[usize::from(instruction.policy.system)]));
        Ok(())
    }))
}

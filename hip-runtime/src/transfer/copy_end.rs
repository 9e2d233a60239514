//! Finding out what is at one end of a copy.

use std::sync::Arc;

use coxa_core::memory::Allocation;
use device_rocm::{Access, is_accessible, is_lasting};
use hsa_backend::{Extent, Region};

use crate::error::{Result, error};
use crate::runtime::Runtime;

/// Host memory is checked from its first byte to its last in one system call, gaps included, unless
/// that span is more than this many times the bytes that are copied.
const MAX_SPARSENESS: u64 = 8;
/// A copy counts as at least this large in that comparison.
const SMALL_COPY: u64 = 1 << 20;

pub enum End {
    /// Memory on a GPU.
    Device(Arc<Allocation>),
    /// Host memory that every GPU maps.
    Pinned(Arc<Allocation>),
    /// Host memory that only the CPU can use.
    Pageable,
}

impl End {
    /// Checks that a box of `extent` at `region` allows `access`, and says what it is in.
    #[inline(always)]
    pub fn resolve(
        runtime: &Runtime,
        region: Region,
        extent: Extent,
        access: Access,
    ) -> Result<Self> {
        let size = span_of(region, extent)?;
        match runtime.memory.find_range(region.address, size) {
            Ok(Some(allocation)) if allocation.kind.is_on_host() => {
                if access == Access::Write {
                    allocation.check_writable(region.address, size)?;
                }
                Ok(Self::Pinned(allocation))
            }
            Ok(Some(allocation)) => Ok(Self::Device(allocation)),
            // Host memory of which only the start is registered can still be copied as pageable
            // memory.
            Err(overrun) if !runtime.memory.allocations.is_registered(region.address) => {
                Err(overrun)
            }
            Ok(None) | Err(_) => {
                check_pageable(runtime, region, extent, size, access).map(|()| Self::Pageable)
            }
        }
    }
}

/// The bytes from the first to the last of a box, gaps included.
pub fn span_of(region: Region, extent: Extent) -> Result<u64> {
    let span = region.span(extent);
    span.ok_or_else(|| {
        error!(
            InvalidValue,
            "the box at {:#x} is larger than the address space", region.address
        )
    })
}

#[inline(never)]
fn check_pageable(
    runtime: &Runtime,
    region: Region,
    extent: Extent,
    size: u64,
    access: Access,
) -> Result {
    let address = region.address;
    if access == Access::Read && is_lasting(address..address.saturating_add(size)) {
        return Ok(());
    }
    let is_reserved = runtime.core.memory.reserved.contains(address);
    if !is_reserved && cpu_can_access(region, extent, size, access) {
        return Ok(());
    }
    if is_reserved || !is_accessible(address, 1, Access::Read) {
        return Err(runtime.memory.allocations.unknown(address).into());
    }
    let verb = if access == Access::Read {
        "read"
    } else {
        "written"
    };
    Err(error!(
        InvalidValue,
        "not all of the {size} bytes of host memory at {address:#x} can be {verb}"
    ))
}

/// The check faults the pages in. So a sparse box is checked row by row, which leaves its gaps
/// alone.
fn cpu_can_access(region: Region, extent: Extent, span: u64, access: Access) -> bool {
    let is_dense = span / MAX_SPARSENESS <= extent.bytes().max(SMALL_COPY);
    if is_dense && is_accessible(region.address, span, access) {
        return true;
    }
    if region.address.checked_add(span).is_none() {
        return false;
    }
    let mut rows = extent.tiles(Extent::linear(extent.width));
    rows.all(|(corner, _)| is_accessible(region.at(corner).address, extent.width, access))
}

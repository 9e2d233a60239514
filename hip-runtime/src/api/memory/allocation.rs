//! Allocating, registering and freeing memory.

use coxa_core::memory::Kind;
use device_rocm::{Access, Caching};

use crate::api::prelude::*;
use crate::api::types::copy::{PitchedPointer, Size3};
use crate::api::types::memory::{device_malloc, host_malloc, host_register};
use crate::api::types::properties::PITCH_ALIGNMENT;

#[entry_point(node = "4.2")]
fn hipMalloc(hip: Call, address: Out<Address>, size: u64) -> Result {
    allocate(
        hip,
        address,
        size,
        Kind::Device,
        Caching::Cached,
        device_malloc::DEFAULT,
    )
}

#[entry_point(node = "4.2")]
fn hipExtMallocWithFlags(hip: Call, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    let (kind, caching) = match flags {
        device_malloc::DEFAULT => (Kind::Device, Caching::Cached),
        device_malloc::FINE_GRAINED => (Kind::Device, Caching::Coherent),
        device_malloc::UNCACHED => (Kind::Device, Caching::Uncached),
        device_malloc::SIGNAL_MEMORY => {
            ensure!(size == 8, InvalidValue, "signal memory is 8 bytes long");
            (Kind::Pinned, Caching::Uncached)
        }
        device_malloc::CONTIGUOUS => {
            return Err(error!(
                NotSupported,
                "physically contiguous memory is not supported"
            ));
        }
        _ => return Err(error!(InvalidValue, "the flags {flags:#x} are unknown")),
    };
    allocate(hip, address, size, kind, caching, flags)
}

/// The address is null if the size is 0, or if the call fails. `flags` are kept for the application
/// to ask about.
#[inline(always)]
fn allocate(
    hip: Call<'_>,
    address: Out<Address>,
    size: u64,
    kind: Kind,
    caching: Caching,
    flags: c_uint,
) -> Result {
    address.check()?;
    address.offer(0);
    hip.refuse_during_capture()?;
    if size != 0 {
        address.offer(hip.runtime.core.memory.allocate(
            hip.current().index(),
            size,
            kind,
            caching,
            flags,
        )?);
    }
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipMallocPitch(
    hip: Call,
    address: Out<Address>,
    pitch: Out<u64>,
    width: u64,
    height: u64,
) -> Result {
    pitch.fill(|| allocate_pitched(hip, address, Size3([width, height, 1])))
}

#[entry_point(node = "4.2")]
fn hipMemAllocPitch(
    hip: Call,
    address: Out<Address>,
    pitch: Out<u64>,
    width: u64,
    height: u64,
    element_size: c_uint,
) -> Result {
    ensure!(
        [4, 8, 16].contains(&element_size),
        InvalidValue,
        "the element size must be 4, 8 or 16"
    );
    pitch.fill(|| allocate_pitched(hip, address, Size3([width, height, 1])))
}

#[entry_point(node = "4.2")]
fn hipMalloc3D(hip: Call, pointer: Out<PitchedPointer>, extent: Size3) -> Result {
    pointer.check()?;
    let Size3([xsize, ysize, _]) = extent;
    let mut ptr = 0;
    let pitch = allocate_pitched(hip, Out::to(&mut ptr), extent)?;
    pointer.set(PitchedPointer {
        ptr,
        pitch,
        xsize,
        ysize,
    })
}

/// Returns the pitch.
fn allocate_pitched(
    hip: Call<'_>,
    address: Out<Address>,
    Size3([width, height, depth]): Size3,
) -> Result<u64> {
    let Some(pitch) = width.checked_next_multiple_of(PITCH_ALIGNMENT) else {
        return Err(error!(InvalidValue, "a row cannot have {width} bytes"));
    };
    let size = pitch.saturating_mul(height).saturating_mul(depth);
    allocate(
        hip,
        address,
        size,
        Kind::Device,
        Caching::Cached,
        device_malloc::DEFAULT,
    )?;
    Ok(pitch)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipHostAlloc)]
fn hipHostMalloc(hip: Call, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    allocate(
        hip,
        address,
        size,
        Kind::Pinned,
        host_caching(hip, flags)?,
        flags,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipMemAllocHost)]
fn hipMallocHost(hip: Call, address: Out<Address>, size: u64) -> Result {
    hipHostMalloc(hip, address, size, host_malloc::DEFAULT)
}

/// Host memory is coherent if GPUs do not cache it.
fn host_caching(hip: Call<'_>, flags: c_uint) -> Result<Caching> {
    ensure!(
        flags & !host_malloc::ALL == 0,
        InvalidValue,
        "the flags {flags:#x} are unknown"
    );
    let asks_coherent = flags & (host_malloc::COHERENT | host_malloc::UNCACHED) != 0;
    if flags & host_malloc::NON_COHERENT != 0 {
        ensure!(
            !asks_coherent,
            InvalidValue,
            "memory cannot be both coherent and non-coherent"
        );
        return Ok(Caching::Cached);
    }
    let implies_coherent = flags == host_malloc::DEFAULT
        || flags & (host_malloc::MAPPED | host_malloc::NUMA_USER) != 0;
    let is_coherent =
        asks_coherent || implies_coherent || hip.runtime.machine.settings.host_coherent;
    Ok(if is_coherent {
        Caching::Uncached
    } else {
        Caching::Cached
    })
}

#[entry_point(node = "4.2")]
fn hipFree(hip: Call, address: Address) -> Result {
    let accepts = |kind| {
        matches!(
            kind,
            Kind::Device
                | Kind::Pinned
                | Kind::Managed
                | Kind::Pooled
                | Kind::Graph
                | Kind::External
        )
    };
    let Err(error) = free(hip, address, accepts) else {
        return Ok(());
    };
    // Memory from another process's pool is an import, but the application frees it like its own.
    let memory = &hip.runtime.memory;
    match memory.allocations.find(address) {
        Some(allocation) if allocation.is_from_foreign_pool => {
            memory.close_import(hip.current().index(), address)
        }
        _ => Err(error),
    }
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipFreeHost)]
fn hipHostFree(hip: Call, address: Address) -> Result {
    free(hip, address, |kind| {
        matches!(kind, Kind::Pinned | Kind::Managed)
    })
}

#[inline(always)]
fn free(hip: Call<'_>, address: Address, accepts: impl Fn(Kind) -> bool) -> Result {
    hip.refuse_during_capture()?;
    if address == 0 {
        Ok(())
    } else {
        hip.runtime.memory.free(address, accepts)
    }
}

#[entry_point(node = "4.2")]
unsafe fn hipHostRegister(hip: Call, address: Address, size: u64, flags: c_uint) -> Result {
    ensure!(
        flags & !host_register::ALL == 0,
        InvalidValue,
        "the flags {flags:#x} are unknown"
    );
    let caching = if flags & host_register::COARSE_GRAINED != 0 {
        Caching::Cached
    } else {
        Caching::Uncached
    };
    let needed = if flags & host_register::READ_ONLY != 0 {
        Access::Read
    } else {
        Access::Write
    };
    let registrations = &hip.runtime.core.memory.registrations;
    Ok(registrations.add(hip.current().index(), address, size, needed, caching, flags)?)
}

#[entry_point(node = "4.2")]
fn hipHostUnregister(hip: Call, address: Address) -> Result {
    ensure!(address != 0, InvalidValue, "the pointer is null");
    hip.runtime.memory.unregister(address)
}

#[entry_point(node = "4.2")]
fn hipMemGetInfo(hip: Call, free: Out<u64>, total: Out<u64>) -> Result {
    let (free_bytes, total_bytes) = hip.runtime.memory.info(hip.current())?;
    free.offer(free_bytes);
    total.offer(total_bytes);
    Ok(())
}

//! Allocating, registering and freeing memory.

use device_rocm::{Access, Caching};

use crate::api::device::properties::PITCH_ALIGNMENT;
use crate::api::prelude::*;
use crate::api::types::{PitchedPointer, Size3};
use coxa_core::memory::Kind;

const HOST_PORTABLE_MAPPED_COMBINED: c_uint = 7;
const HOST_MAPPED: c_uint = 2;
const HOST_UNCACHED: c_uint = 0x1000_0000;
const HOST_NUMA_USER: c_uint = 0x2000_0000;
const HOST_COHERENT: c_uint = 0x4000_0000;
const HOST_NON_COHERENT: c_uint = 0x8000_0000;
/// `hipHostRegisterReadOnly` and `hipExtHostRegisterCoarseGrained` are the same bit.
const REGISTER_READ_ONLY: c_uint = 8;
const REGISTER_COARSE_GRAINED: c_uint = 8;
const REGISTER_UNCACHED: c_uint = 0x8000_0000;

#[inline(always)]
fn allocate(
    hip: Call<'_>,
    address: Out<Address>,
    size: u64,
    kind: Kind,
    caching: Caching,
    flags: c_uint,
) -> Result {
    address.preset(0).fill(
        #[inline(always)]
        || {
            hip.refuse_during_capture()?;
            if size == 0 {
                Ok(0)
            } else {
                Ok(hip.core.memory.allocate(hip.current().index(), size, kind, caching, flags)?)
            }
        },
    )
}

#[entry_point(node = "4.2")]
fn hipMalloc(hip: Call, address: Out<Address>, size: u64) -> Result {
    allocate(hip, address, size, Kind::Device, Caching::Cached, 0)
}

#[entry_point(node = "4.2")]
fn hipExtMallocWithFlags(hip: Call, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    let (kind, caching) = match flags {
        0 => (Kind::Device, Caching::Cached),
        1 => (Kind::Device, Caching::Coherent),
        2 if size == 8 => (Kind::Pinned, Caching::Uncached),
        2 => return Err(error!(InvalidValue, "signal memory is 8 bytes long")),
        3 => (Kind::Device, Caching::Uncached),
        4 => return Err(error!(NotSupported, "physically contiguous memory is not supported")),
        _ => return Err(error!(InvalidValue, "the flags {flags:#x} are unknown")),
    };
    allocate(hip, address, size, kind, caching, flags)
}

/// Returns the pitch.
fn allocate_pitched(
    hip: Call<'_>,
    address: Out<Address>,
    Size3([width, height, depth]): Size3,
) -> Result<u64> {
    let pitch = width
        .checked_next_multiple_of(PITCH_ALIGNMENT)
        .ok_or_else(|| error!(InvalidValue, "a row cannot have {width} bytes"))?;
    allocate(
        hip,
        address,
        pitch.saturating_mul(height).saturating_mul(depth),
        Kind::Device,
        Caching::Cached,
        0,
    )?;
    Ok(pitch)
}

#[entry_point(node = "4.2")]
fn hipMallocPitch(hip: Call, address: Out<Address>, pitch: Out<u64>, width: u64, height: u64) -> Result {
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
    ensure!([4, 8, 16].contains(&element_size), InvalidValue, "the element size must be 4, 8 or 16");
    pitch.fill(|| allocate_pitched(hip, address, Size3([width, height, 1])))
}

#[entry_point(node = "4.2")]
fn hipMalloc3D(hip: Call, pointer: Out<PitchedPointer>, extent: Size3) -> Result {
    pointer.fill(|| {
        let mut pointer = PitchedPointer { xsize: extent.0[0], ysize: extent.0[1], ..Default::default() };
        pointer.pitch = allocate_pitched(hip, Out::to(&mut pointer.ptr), extent)?;
        Ok(pointer)
    })
}

fn allocate_pinned(hip: Call<'_>, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    let known =
        HOST_PORTABLE_MAPPED_COMBINED | HOST_UNCACHED | HOST_NUMA_USER | HOST_COHERENT | HOST_NON_COHERENT;
    ensure!(flags & !known == 0, InvalidValue, "the flags {flags:#x} are unknown");
    let (asks_coherent, asks_cached) =
        (flags & (HOST_COHERENT | HOST_UNCACHED) != 0, flags & HOST_NON_COHERENT != 0);
    ensure!(!(asks_coherent && asks_cached), InvalidValue, "memory cannot be both coherent and non-coherent");
    let by_default =
        flags == 0 || flags & (HOST_MAPPED | HOST_NUMA_USER) != 0 || hip.machine.settings.host_coherent;
    let caching =
        if asks_coherent || by_default && !asks_cached { Caching::Uncached } else { Caching::Cached };
    allocate(hip, address, size, Kind::Pinned, caching, flags)
}

#[entry_point(node = "4.2")]
fn hipHostMalloc(hip: Call, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    allocate_pinned(hip, address, size, flags)
}

#[entry_point(node = "4.2")]
fn hipHostAlloc(hip: Call, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    allocate_pinned(hip, address, size, flags)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipMemAllocHost)]
fn hipMallocHost(hip: Call, address: Out<Address>, size: u64) -> Result {
    allocate_pinned(hip, address, size, 0)
}

#[inline(always)]
fn release(hip: Call<'_>, address: Address, accepts: impl Fn(Kind) -> bool) -> Result {
    hip.refuse_during_capture()?;
    if address == 0 { Ok(()) } else { hip.memory.free(address, accepts) }
}

#[entry_point(node = "4.2")]
fn hipFree(hip: Call, address: Address) -> Result {
    let accepts = |kind| {
        matches!(
            kind,
            Kind::Device | Kind::Pinned | Kind::Managed | Kind::Pooled | Kind::Graph | Kind::External
        )
    };

    release(hip, address, accepts).or_else(|error| match hip.memory.allocations.find(address) {
        Some(allocation) if allocation.is_from_foreign_pool => {
            hip.memory.close_import(hip.current().index(), address)
        }
        _ => Err(error),
    })
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipFreeHost)]
fn hipHostFree(hip: Call, address: Address) -> Result {
    release(hip, address, |kind| matches!(kind, Kind::Pinned | Kind::Managed))
}

#[entry_point(node = "4.2")]
fn hipHostRegister(hip: Call, address: Address, size: u64, flags: c_uint) -> Result {
    ensure!(flags & !(0xf | REGISTER_UNCACHED) == 0, InvalidValue, "the flags {flags:#x} are unknown");
    let caching = if flags & REGISTER_COARSE_GRAINED != 0 { Caching::Cached } else { Caching::Uncached };
    let needed = if flags & REGISTER_READ_ONLY != 0 { Access::Read } else { Access::Write };
    // SAFETY: HIP's contract leaves that to the application.
    Ok(unsafe {
        hip.core.memory.registrations.add(hip.current().index(), address, size, needed, caching, flags)
    }?)
}

#[entry_point(node = "4.2")]
fn hipHostUnregister(hip: Call, address: Address) -> Result {
    ensure!(address != 0, InvalidValue, "the pointer is null");
    hip.memory.unregister(address)
}

#[entry_point(node = "4.2")]
fn hipMemGetInfo(hip: Call, free: Out<u64>, total: Out<u64>) -> Result {
    let (free_bytes, total_bytes) = hip.memory.info(hip.current())?;
    free.offer(free_bytes);
    total.offer(total_bytes);
    Ok(())
}

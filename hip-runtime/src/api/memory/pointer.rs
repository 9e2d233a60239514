//! What a pointer is.

use coxa_core::memory::{Allocation, Kind, NO_LOCATION};

use crate::api::prelude::*;
use crate::api::types::device::Context;
use crate::api::types::memory::pointer_attribute::*;
use crate::api::types::memory::{MemoryType, PointerAttributes};
use crate::image::ARRAYS;
use crate::memory::PoolAllocation;

/// Programs ask about arbitrary pointers to find out what they are, so a miss gets no warning.
fn ask(hip: Call<'_>, address: Address) -> Result<Arc<Allocation>> {
    hip.runtime
        .memory
        .allocations
        .get(address)
        .map_err(|error| Error::from(error).expected())
}

fn memory_type(kind: Kind) -> MemoryType {
    if kind.is_on_host() {
        MemoryType::Host
    } else {
        MemoryType::Device
    }
}

#[entry_point(node = "4.2")]
fn hipPointerGetAttributes(
    hip: Call,
    attributes: Out<PointerAttributes>,
    address: Address,
) -> Result {
    attributes.check()?;
    let allocation = match ask(hip, address) {
        Ok(allocation) => allocation,
        // From HIP 6 on, other memory is "unregistered" and no error.
        Err(_) if hip.abi() >= Abi::Hip6 && address != 0 => {
            return attributes.set(PointerAttributes {
                device: NO_LOCATION,
                ..Default::default()
            });
        }
        Err(error) => return Err(error),
    };
    let kind = allocation.kind;
    // HIP 5.2 has no type for managed memory.
    let memory_type = if kind.is_managed() && hip.abi() >= Abi::Hip6 {
        MemoryType::Managed
    } else {
        memory_type(kind)
    };
    attributes.set(PointerAttributes {
        memory_type: memory_type.code(hip.abi()),
        device: allocation.device as c_int,
        device_pointer: address,
        host_pointer: if kind.is_on_host() { address } else { 0 },
        is_managed: kind.is_managed().into(),
        flags: allocation.flags,
    })
}

#[entry_point(node = "5.0")]
unsafe fn hipPointerGetAttribute(
    hip: Call,
    data: Array<u8>,
    code: u32,
    address: Address,
) -> Result {
    let value = match ask(hip, address) {
        Ok(allocation) => attribute(hip.abi(), &allocation, address, code)?,
        // AMD's runtime takes an array's handle for a pointer here.
        Err(_) if code == MEMORY_TYPE && ARRAYS.contains(Handle::from_bits(address)) => {
            MemoryType::Array.code(hip.abi()).into()
        }
        Err(error) => return Err(error),
    };
    data.write(
        width_of(code, hip.abi()),
        "the pointer for the result",
        value.to_le_bytes(),
    )
}

/// As in CUDA, an attribute that the pointer does not have is 0 here, and no error.
#[entry_point(node = "5.0")]
unsafe fn hipDrvPointerGetAttributes(
    hip: Call,
    count: c_uint,
    codes: Array<u32>,
    data: Array<Array<u8>>,
    address: Address,
) -> Result {
    ensure!(
        count != 0 && address != 0,
        InvalidValue,
        "there are no attributes, or the pointer is null"
    );
    let codes = codes.get(count as usize, "the attributes")?;
    let results = data.get(count as usize, "the results")?;
    for (&code, &result) in codes.iter().zip(results) {
        if hipPointerGetAttribute(hip, result, code, address).is_err() {
            result.write(width_of(code, hip.abi()), "a pointer for a result", [0; 8])?;
        }
    }
    Ok(())
}

fn attribute(abi: Abi, allocation: &Allocation, address: Address, attribute: u32) -> Result<u64> {
    let kind = allocation.kind;
    Ok(match attribute {
        CONTEXT => Context::of(allocation.device).0,
        MEMORY_TYPE => memory_type(kind).code(abi).into(),
        DEVICE_POINTER => address,
        HOST_POINTER if kind.is_on_host() => address,
        HOST_POINTER => {
            return Err(error!(InvalidValue, "device memory has no host pointer").expected());
        }
        SYNC_MEMOPS => allocation.synchronous.load(Relaxed).into(),
        BUFFER_ID => allocation.id.load(Relaxed),
        IS_MANAGED => kind.is_managed().into(),
        DEVICE_ORDINAL => allocation.device as u64,
        IS_IPC_CAPABLE => (kind == Kind::Device && allocation.is_exportable()).into(),
        RANGE_START => allocation.address,
        RANGE_SIZE => allocation.size,
        IS_MAPPED => 1,
        ACCESS_FLAGS => allocation.flags.into(),
        POOL => allocation
            .suballocation::<PoolAllocation>()
            .map_or(0, |pooled| pooled.pool.handle.0),
        P2P_TOKENS | ALLOWED_HANDLE_TYPES | IS_RDMA_CAPABLE => {
            return Err(error!(
                NotSupported,
                "pointer attribute {attribute} is not supported"
            ));
        }
        _ => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipPointer_attribute", attribute as i32
            ));
        }
    })
}

/// The bytes of an attribute's value. AMD's runtime writes the id, and before HIP 7 the size, in 32
/// bits, and programs pass variables of that size.
fn width_of(attribute: u32, abi: Abi) -> usize {
    match attribute {
        CONTEXT | DEVICE_POINTER | HOST_POINTER | RANGE_START | POOL => 8,
        RANGE_SIZE if abi >= Abi::Hip7 => 8,
        SYNC_MEMOPS | IS_MANAGED | IS_IPC_CAPABLE | IS_MAPPED => 1,
        _ => 4,
    }
}

#[entry_point(node = "4.2")]
fn hipPointerSetAttribute(
    hip: Call,
    value: Option<&c_uint>,
    code: u32,
    address: Address,
) -> Result {
    let value = *required(value, "the value")?;
    ensure!(
        code == SYNC_MEMOPS && value <= 1 && address != 0,
        InvalidValue,
        "only a pointer's SYNC_MEMOPS can be set, to 0 or 1"
    );
    let allocation = hip
        .runtime
        .memory
        .allocations
        .get(address)
        .map_err(|error| Error::from(error).with_status(Status::InvalidDevicePointer))?;
    allocation.synchronous.store(value == 1, Relaxed);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipMemGetAddressRange(
    hip: Call,
    base: Out<Address>,
    size: Out<u64>,
    address: Address,
) -> Result {
    let allocation = ask(hip, address).map_err(|error| error.with_status(Status::NotFound))?;
    base.offer(allocation.address);
    size.offer(allocation.size);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipMemPtrGetInfo(hip: Call, address: Address, size: Out<u64>) -> Result {
    size.fill(|| {
        if address == 0 {
            Ok(0)
        } else {
            Ok(ask(hip, address)?.size)
        }
    })
}

#[entry_point(node = "4.2")]
fn hipHostGetDevicePointer(
    hip: Call,
    device_pointer: Out<Address>,
    address: Address,
    flags: c_uint,
) -> Result {
    no_flags(flags)?;
    device_pointer.fill(|| host_allocation(hip, address).map(|_| address))
}

#[entry_point(node = "4.2")]
fn hipHostGetFlags(hip: Call, flags: Out<c_uint>, address: Address) -> Result {
    flags.fill(|| {
        let allocation = host_allocation(hip, address)?;
        ensure!(
            allocation.kind == Kind::Pinned,
            InvalidValue,
            "a {allocation} has no hipHostMalloc flags"
        );
        Ok(allocation.flags)
    })
}

fn host_allocation(hip: Call<'_>, address: Address) -> Result<Arc<Allocation>> {
    let allocation = ask(hip, address)?;
    ensure!(
        allocation.kind.is_on_host(),
        InvalidValue,
        "{address:#x} is in a {allocation}, not in host memory"
    );
    Ok(allocation)
}

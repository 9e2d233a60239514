//! What a pointer is.

use crate::api::device::context::Context;
use crate::api::prelude::*;
use crate::api::types::MemoryType;
use coxa_core::memory::{Allocation, Kind, NO_LOCATION};

// `hipPointer_attribute`.
const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const P2P_TOKENS: u32 = 5;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const IS_IPC_CAPABLE: u32 = 10;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;
const IS_MAPPED: u32 = 13;
const ALLOWED_HANDLE_TYPES: u32 = 14;
const IS_RDMA_CAPABLE: u32 = 15;
const ACCESS_FLAGS: u32 = 16;
const POOL: u32 = 17;

#[repr(C)]
#[derive(Default)]
pub struct PointerAttributes {
    memory_type: u32,
    device: c_int,
    device_pointer: Address,
    host_pointer: Address,
    is_managed: c_int,
    flags: c_uint,
}

/// Programs ask about arbitrary pointers to find out, so a miss is not worth a message.
fn ask(hip: Call<'_>, address: Address) -> Result<Arc<Allocation>> {
    hip.memory.allocations.get(address).map_err(|error| Error::from(error).expected())
}

fn memory_type(kind: Kind) -> MemoryType {
    if kind.is_on_host() { MemoryType::Host } else { MemoryType::Device }
}

#[entry_point(node = "4.2")]
fn hipPointerGetAttributes(hip: Call, attributes: Out<PointerAttributes>, address: Address) -> Result {
    attributes.fill(|| match ask(hip, address) {
        Ok(allocation) => {
            let kind = allocation.kind;
            Ok(PointerAttributes {
                // HIP 5.2 has no value for managed memory.
                memory_type: if kind.is_managed() && hip.abi() >= Abi::Hip6 {
                    MemoryType::Managed
                } else {
                    memory_type(kind)
                }
                .code(hip.abi()),
                device: allocation.device as c_int,
                device_pointer: address,
                host_pointer: if kind.is_on_host() { address } else { 0 },
                is_managed: kind.is_managed().into(),
                flags: allocation.flags,
            })
        }
        Err(_) if hip.abi() >= Abi::Hip6 && address != 0 => {
            Ok(PointerAttributes { device: NO_LOCATION, ..Default::default() })
        }
        Err(error) => Err(error),
    })
}

fn attribute(abi: Abi, allocation: &Allocation, address: Address, attribute: u32) -> Result<u64> {
    let kind = allocation.kind;
    Ok(match attribute {
        CONTEXT => Context::of(allocation.device).bits(),
        MEMORY_TYPE => memory_type(kind).code(abi).into(),
        DEVICE_POINTER => address,
        HOST_POINTER if kind.is_on_host() => address,
        HOST_POINTER => return Err(error!(InvalidValue, "device memory has no host pointer").expected()),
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
            .suballocation::<crate::memory::PoolAllocation>()
            .map_or(0, |pooled| pooled.pool.handle.0),
        P2P_TOKENS | ALLOWED_HANDLE_TYPES | IS_RDMA_CAPABLE => {
            return Err(error!(NotSupported, "pointer attribute {attribute} is not supported"));
        }
        _ => return Err(error!(InvalidValue, "{} is not a hipPointer_attribute", attribute as i32)),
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

fn write_attribute(hip: Call<'_>, data: Array<u8>, code: u32, address: Address) -> Result {
    let value = attribute(hip.abi(), &*ask(hip, address)?, address, code)?;
    data.write(width_of(code, hip.abi()), "the pointer for the result", value.to_le_bytes()).map(drop)
}

#[entry_point(node = "5.0")]
fn hipPointerGetAttribute(hip: Call, data: Array<u8>, code: u32, address: Address) -> Result {
    write_attribute(hip, data, code, address)
}

/// As in CUDA, an attribute that the pointer does not have is no error here.
#[entry_point(node = "5.0")]
fn hipDrvPointerGetAttributes(
    hip: Call,
    count: c_uint,
    codes: Array<u32>,
    data: Array<Array<u8>>,
    address: Address,
) -> Result {
    ensure!(count != 0 && address != 0, InvalidValue, "there are no attributes, or the pointer is null");
    for (&code, &data) in
        codes.get(count as usize, "the attributes")?.iter().zip(data.get(count as usize, "the results")?)
    {
        if write_attribute(hip, data, code, address).is_err() {
            data.write(width_of(code, hip.abi()), "a pointer for a result", [0; 8])?;
        }
    }
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipPointerSetAttribute(hip: Call, value: Option<&c_uint>, code: u32, address: Address) -> Result {
    let value = *required(value, "the value")?;
    ensure!(
        code == SYNC_MEMOPS && value <= 1 && address != 0,
        InvalidValue,
        "only a pointer's SYNC_MEMOPS can be set, to 0 or 1"
    );
    let allocation = hip
        .memory
        .allocations
        .get(address)
        .map_err(|error| Error::from(error).with_status(Status::InvalidDevicePointer))?;
    allocation.synchronous.store(value == 1, Relaxed);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipMemGetAddressRange(hip: Call, base: Out<Address>, size: Out<u64>, address: Address) -> Result {
    let allocation = ask(hip, address).map_err(|error| error.with_status(Status::NotFound))?;
    base.offer(allocation.address);
    size.offer(allocation.size);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipMemPtrGetInfo(hip: Call, address: Address, size: Out<u64>) -> Result {
    size.fill(|| if address == 0 { Ok(0) } else { Ok(ask(hip, address)?.size) })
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
        ensure!(allocation.kind == Kind::Pinned, InvalidValue, "a {allocation} has no hipHostMalloc flags");
        Ok(allocation.flags)
    })
}

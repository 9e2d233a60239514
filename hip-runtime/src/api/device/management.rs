//! Counting, choosing, naming and resetting devices.

use device_rocm::topology::PciAddress;

use crate::api::prelude::*;
use crate::api::types::properties::{compute_capability, padded};
use crate::graph::capture;
use crate::reset::reset_device;

/// The count is 0 even if the call fails, which programs rely on where there is no GPU.
#[entry_point(node = "4.2")]
fn hipGetDeviceCount(_: &EntryPoint, count: Out<c_int>) -> Result {
    count.offer(0);
    count.set(Query::machine()?.devices.len() as c_int)
}

#[entry_point(node = "4.2")]
fn hipGetDevice(Query { thread, .. }: Query, device: Out<c_int>) -> Result {
    device.set(thread.device.get() as c_int)
}

#[entry_point(node = "4.2")]
fn hipSetDevice(
    Query {
        machine, thread, ..
    }: Query,
    device: c_int,
) -> Result {
    thread.device.set(machine.ordinal(device)?);
    Ok(())
}

/// Every device can be used, so the first on the list becomes the current one.
#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipSetValidDevices(
    Query {
        machine, thread, ..
    }: Query,
    devices: Array<c_int>,
    count: c_int,
) -> Result {
    ensure!(
        (0..=machine.devices.len() as c_int).contains(&count),
        InvalidValue,
        "the list cannot have {count} devices"
    );
    let mut first = None;
    for &device in devices.get(count as usize, "the list")? {
        first.get_or_insert(machine.ordinal(device)?);
    }
    thread.device.set(first.unwrap_or(0));
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipDeviceGet(Query { machine, .. }: Query, device: Out<c_int>, ordinal: c_int) -> Result {
    device.fill(|| Ok(machine.ordinal(ordinal)? as c_int))
}

#[entry_point(node = "4.2")]
unsafe fn hipDeviceGetName(
    Query { machine, .. }: Query,
    name: Array<u8>,
    length: c_int,
    device: c_int,
) -> Result {
    name.write_text(length, machine.device(device)?.name())
}

#[entry_point(node = "5.1")]
fn hipDeviceGetUuid(Query { machine, .. }: Query, uuid: Out<[u8; 16]>, device: c_int) -> Result {
    uuid.set(padded(&machine.device(device)?.uuid()))
}

#[entry_point(node = "4.2")]
fn hipDeviceTotalMem(Query { machine, .. }: Query, bytes: Out<u64>, device: c_int) -> Result {
    bytes.set(machine.device(device)?.model.node.vram.size)
}

#[entry_point(node = "4.2")]
fn hipDeviceComputeCapability(
    Query { machine, .. }: Query,
    major: Out<c_int>,
    minor: Out<c_int>,
    device: c_int,
) -> Result {
    let capability = compute_capability(machine.device(device)?.model.version);
    minor.check()?;
    major.set(capability.major)?;
    minor.set(capability.minor)
}

#[entry_point(node = "4.2")]
unsafe fn hipDeviceGetPCIBusId(
    Query { machine, .. }: Query,
    id: Array<u8>,
    length: c_int,
    device: c_int,
) -> Result {
    let address = machine.device(device)?.model.node.pci.to_string();
    id.write_text(length, &address)?;
    ensure!(
        length as usize > address.len(),
        InvalidValue,
        "a PCI address needs {} bytes",
        address.len() + 1
    );
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipDeviceGetByPCIBusId(Query { machine, .. }: Query, device: Out<c_int>, id: Text) -> Result {
    device.check()?;
    let id = id.get("the PCI address")?.to_string_lossy();
    let Some(address) = parse_pci_address(&id) else {
        return Err(error!(
            InvalidValue,
            "{id:?} is not of the form 0000:0c:00.0"
        ));
    };
    match machine
        .devices
        .iter()
        .position(|device| device.model.node.pci == address)
    {
        Some(index) => device.set(index as c_int),
        None => Err(error!(InvalidValue, "no visible device is at {address}")),
    }
}

/// As in CUDA, the domain or the function may be left out.
fn parse_pci_address(text: &str) -> Option<PciAddress> {
    let (place, function) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
    let number = |digits: &str| u32::from_str_radix(digits, 16).ok();
    let (domain, bus, device) = match place.split(':').collect::<Vec<_>>()[..] {
        [domain, bus, device] => (number(domain)?, bus, device),
        [bus, device] if text.contains('.') => (0, bus, device),
        _ => return None,
    };
    Some(PciAddress(
        domain,
        number(bus)?.try_into().ok()?,
        number(device)?.try_into().ok()?,
        number(function)?.try_into().ok()?,
    ))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxSynchronize)]
fn hipDeviceSynchronize(hip: Call) -> Result {
    capture::refuse_on_device(hip.current().index())?;
    hip.current().synchronize()
}

#[entry_point(node = "4.2")]
fn hipDeviceReset(hip: Call) -> Result {
    reset_device(hip.runtime, hip.current())
}

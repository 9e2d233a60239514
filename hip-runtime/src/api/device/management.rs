//! Choosing, describing and configuring devices.

use device_rocm::topology::PciAddress;

use crate::api::prelude::*;
use crate::device::DeviceOptions;
use crate::runtime::Runtime;

const SCHEDULE_MASK: c_uint = 7;
/// `hipDeviceMapHost` and `hipDeviceLmemResizeToMax`, which describe what always holds.
const OTHER_FLAGS: c_uint = 0x18;
const LIMIT_STACK_SIZE: u32 = 0;
const LIMIT_PRINTF_FIFO_SIZE: u32 = 1;
const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;
const BANK_SIZE_FOUR_BYTE: u32 = 1;

#[entry_point(node = "4.2")]
fn hipGetDeviceCount(_: &EntryPoint, count: Out<c_int>) -> Result {
    count.preset(0).set(Query::machine()?.devices.len() as c_int)
}

#[entry_point(node = "4.2")]
fn hipGetDevice(Query { thread, .. }: Query, device: Out<c_int>) -> Result {
    device.set(thread.device.get() as c_int)
}

#[entry_point(node = "4.2")]
fn hipSetDevice(Query { machine, thread, .. }: Query, device: c_int) -> Result {
    thread.device.set(machine.ordinal(device)?);
    Ok(())
}

/// Every device can be used, so the first on the list becomes the current one.
#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipSetValidDevices(Query { machine, thread, .. }: Query, devices: Array<c_int>, count: c_int) -> Result {
    ensure!(
        (0..=machine.devices.len() as c_int).contains(&count),
        InvalidValue,
        "the list cannot have {count} devices"
    );
    let indices = devices.get(count as usize, "the list")?.iter().map(|&device| Ok(machine.ordinal(device)?));
    indices
        .collect::<Result<Vec<_>>>()
        .map(|indices| thread.device.set(indices.first().copied().unwrap_or(0)))
}

#[entry_point(node = "4.2")]
fn hipDeviceGet(Query { machine, .. }: Query, device: Out<c_int>, ordinal: c_int) -> Result {
    device.fill(|| Ok(machine.ordinal(ordinal).map(|_| ordinal)?))
}

#[entry_point(node = "4.2")]
fn hipDeviceGetName(Query { machine, .. }: Query, name: Array<u8>, length: c_int, device: c_int) -> Result {
    name.write_text(length, machine.device(device)?.name())
}

#[entry_point(node = "5.1")]
fn hipDeviceGetUuid(Query { machine, .. }: Query, uuid: Out<[u8; 16]>, device: c_int) -> Result {
    uuid.set(crate::api::device::properties::text(&machine.device(device)?.uuid()))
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
    let capability = crate::api::device::properties::capability(machine.device(device)?);
    minor.check().and(major.set(capability.0)).and(minor.set(capability.1))
}

#[entry_point(node = "4.2")]
fn hipDeviceGetPCIBusId(Query { machine, .. }: Query, id: Array<u8>, length: c_int, device: c_int) -> Result {
    let address = machine.device(device)?.model.node.pci.to_string();
    id.write_text(length, &address)?;
    ensure!(length as usize > address.len(), InvalidValue, "a PCI address needs {} bytes", address.len() + 1);
    Ok(())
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
fn hipDeviceGetByPCIBusId(Query { machine, .. }: Query, device: Out<c_int>, id: Text) -> Result {
    device.fill(|| {
        let id = id.get("the PCI address")?.to_string_lossy();
        let address = parse_pci_address(&id)
            .ok_or_else(|| error!(InvalidValue, "{id:?} is not of the form 0000:0c:00.0"))?;
        let index = machine.devices.iter().position(|device| device.model.node.pci == address);
        index
            .map(|index| index as c_int)
            .ok_or_else(|| error!(InvalidValue, "no visible device is at {address}"))
    })
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxSynchronize)]
fn hipDeviceSynchronize(hip: Call) -> Result {
    capture::refuse_on_device(hip.current().index()).and_then(|()| hip.current().synchronize())
}

#[entry_point(node = "4.2")]
fn hipDeviceReset(hip: Call) -> Result {
    crate::reset::reset_device(hip.runtime, hip.current())
}

#[entry_point(node = "4.2")]
fn hipGetDeviceFlags(Query { thread, .. }: Query, flags: Out<c_uint>) -> Result {
    flags.set(DeviceOptions::of(thread.device.get()).flags.load(Relaxed))
}

pub(in crate::api) fn set_flags(device: usize, flags: c_uint) -> Result {
    let is_valid = flags & !(SCHEDULE_MASK | OTHER_FLAGS) == 0 && (flags & SCHEDULE_MASK).count_ones() <= 1;
    ensure!(is_valid, InvalidValue, "the device flags {flags:#x} are unknown, or name two ways to wait");
    DeviceOptions::of(device).flags.store(flags & SCHEDULE_MASK, Relaxed);
    Runtime::started().inspect(|runtime| runtime.devices.apply_schedule_flags());
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipSetDeviceFlags(Query { thread, .. }: Query, flags: c_uint) -> Result {
    set_flags(thread.device.get(), flags)
}

fn bad_limit(limit: u32, abi: Abi) -> crate::error::Error {
    match limit {
        LIMIT_PRINTF_FIFO_SIZE => {
            error!(UnsupportedLimit, "printf has no buffer to size: each call goes straight to the host")
                .expected()
        }
        0x1000..=0x1002 if abi >= Abi::Hip7 => {
            error!(UnsupportedLimit, "scratch grows by itself, and has no limit to set")
        }
        _ if (limit as i32) < 0 => error!(UnsupportedLimit, "{} is not a hipLimit_t", limit as i32),
        _ => error!(InvalidValue, "{limit} is not a hipLimit_t"),
    }
}

#[entry_point(node = "4.2")]
fn hipDeviceGetLimit(Query { thread, abi, .. }: Query, value: Out<u64>, limit: u32) -> Result {
    let options = DeviceOptions::of(thread.device.get());
    value.fill(|| match limit {
        LIMIT_STACK_SIZE => Ok(options.stack_size.load(Relaxed).into()),
        LIMIT_MALLOC_HEAP_SIZE => Ok(options.heap_size.load(Relaxed)),
        _ => Err(bad_limit(limit, abi)),
    })
}

#[entry_point(node = "5.3")]
fn hipDeviceSetLimit(Query { machine, thread, abi }: Query, limit: u32, value: u64) -> Result {
    let device = &machine.devices[thread.device.get()];
    let options = DeviceOptions::of(thread.device.get());
    let (most_stack, most_heap) = (device.model.max_private_size(64), device.model.node.vram.size);
    match limit {
        LIMIT_STACK_SIZE if value <= most_stack.into() => options.stack_size.store(value as u32, Relaxed),
        LIMIT_STACK_SIZE => {
            return Err(error!(InvalidValue, "a stack can have at most {most_stack} bytes"));
        }
        // The heap grows on demand, so any size that can be had is met.
        LIMIT_MALLOC_HEAP_SIZE if value < most_heap => options.heap_size.store(value, Relaxed),
        LIMIT_MALLOC_HEAP_SIZE => return Err(error!(InvalidValue, "the GPU has only {most_heap} bytes")),
        _ => return Err(bad_limit(limit, abi)),
    }
    Ok(())
}

/// AMD GPUs have one split of cache and shared memory, and one bank size. Both settings are hints.
pub(in crate::api) fn check_hint(hint: u32, count: u32, name: &str) -> Result {
    ensure!(hint < count, InvalidValue, "{} is not a {name}", hint as i32);
    Ok(())
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxGetCacheConfig)]
fn hipDeviceGetCacheConfig(_: Query, config: Out<u32>) -> Result {
    config.set(0)
}

/// AMD's tests demand that any value is taken.
#[entry_point(node = "4.2")]
fn hipDeviceSetCacheConfig(_: Query, _config: u32) -> Result {
    Ok(())
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxGetSharedMemConfig)]
fn hipDeviceGetSharedMemConfig(_: Query, config: Out<u32>) -> Result {
    config.set(BANK_SIZE_FOUR_BYTE)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxSetSharedMemConfig)]
fn hipDeviceSetSharedMemConfig(_: Query, config: u32) -> Result {
    check_hint(config, 3, "hipSharedMemConfig")
}

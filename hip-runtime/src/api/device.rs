//! Choosing, describing and configuring devices.

use device_rocm::topology::PciAddress;

use super::prelude::*;
use crate::machine::DeviceInfo;
use crate::runtime::Runtime;

const SCHEDULE_MASK: c_uint = 7;
/// `hipDeviceMapHost` and `hipDeviceLmemResizeToMax`, which describe what always holds.
const OTHER_FLAGS: c_uint = 0x18;
const LIMIT_STACK_SIZE: u32 = 0;
const LIMIT_PRINTF_FIFO_SIZE: u32 = 1;
const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;
const BANK_SIZE_FOUR_BYTE: u32 = 1;

pub extern "C" fn hipGetDeviceCount(count: Out<c_int>) -> Status {
    let count = count.preset(0);
    query(|machine, _| count.set(machine.devices.len() as c_int))
}

pub extern "C" fn hipGetDevice(device: Out<c_int>) -> Status {
    query(|_, thread| device.set(thread.device.get() as c_int))
}

pub extern "C" fn hipSetDevice(device: c_int) -> Status {
    query(|machine, thread| machine.ordinal(device).map(|index| thread.device.set(index)))
}

/// Every device can be used, so the first on the list becomes the current one.
pub extern "C" fn hipSetValidDevices(devices: Array<c_int>, count: c_int) -> Status {
    query(|machine, thread| {
        ensure!(
            (0..=machine.devices.len() as c_int).contains(&count),
            InvalidValue,
            "the list cannot have {count} devices"
        );
        let indices = devices.get(count as usize, "the list")?.iter().map(|&device| machine.ordinal(device));
        indices
            .collect::<Result<Vec<_>>>()
            .map(|indices| thread.device.set(indices.first().copied().unwrap_or(0)))
    })
}

pub extern "C" fn hipDeviceGet(device: Out<c_int>, ordinal: c_int) -> Status {
    query(|machine, _| device.fill(|| machine.ordinal(ordinal).map(|_| ordinal)))
}

pub extern "C" fn hipDeviceGetName(name: Array<u8>, length: c_int, device: c_int) -> Status {
    query(|machine, _| name.write_text(length, machine.device(device)?.name()))
}

pub extern "C" fn hipDeviceGetUuid(uuid: Out<[u8; 16]>, device: c_int) -> Status {
    query(|machine, _| uuid.set(super::properties::text(&machine.device(device)?.uuid())))
}

pub extern "C" fn hipDeviceTotalMem(bytes: Out<u64>, device: c_int) -> Status {
    query(|machine, _| bytes.set(machine.device(device)?.model.node.vram.size))
}

pub extern "C" fn hipDeviceComputeCapability(major: Out<c_int>, minor: Out<c_int>, device: c_int) -> Status {
    query(|machine, _| {
        let capability = super::properties::capability(machine.device(device)?);
        minor.check().and(major.set(capability.0)).and(minor.set(capability.1))
    })
}

pub extern "C" fn hipDeviceGetPCIBusId(id: Array<u8>, length: c_int, device: c_int) -> Status {
    query(|machine, _| {
        let address = machine.device(device)?.model.node.pci.to_string();
        id.write_text(length, &address)?;
        ensure!(
            length as usize > address.len(),
            InvalidValue,
            "a PCI address needs {} bytes",
            address.len() + 1
        );
        Ok(())
    })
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

pub extern "C" fn hipDeviceGetByPCIBusId(device: Out<c_int>, id: Text) -> Status {
    query(|machine, _| {
        device.fill(|| {
            let id = id.get("the PCI address")?.to_string_lossy();
            let address = parse_pci_address(&id)
                .ok_or_else(|| error!(InvalidValue, "{id:?} is not of the form 0000:0c:00.0"))?;
            let index = machine.devices.iter().position(|device| device.model.node.pci == address);
            index
                .map(|index| index as c_int)
                .ok_or_else(|| error!(InvalidValue, "no visible device is at {address}"))
        })
    })
}

pub extern "C" fn hipDeviceSynchronize() -> Status {
    call(|hip| {
        capture::refuse_on_device(hip.current().index())
            .and_then(|()| hip.synchronize_and_report(hip.current()))
    })
}

pub extern "C" fn hipDeviceReset() -> Status {
    call(|hip| hip.runtime.reset(hip.current()))
}

pub extern "C" fn hipGetDeviceFlags(flags: Out<c_uint>) -> Status {
    query(|machine, thread| flags.set(machine.devices[thread.device.get()].flags.load(Relaxed)))
}

pub(super) fn set_flags(device: &DeviceInfo, flags: c_uint) -> Result {
    let is_valid = flags & !(SCHEDULE_MASK | OTHER_FLAGS) == 0 && (flags & SCHEDULE_MASK).count_ones() <= 1;
    ensure!(is_valid, InvalidValue, "the device flags {flags:#x} are unknown, or name two ways to wait");
    device.flags.store(flags & SCHEDULE_MASK, Relaxed);
    Runtime::started().inspect(|runtime| runtime.apply_device_flags());
    Ok(())
}

pub extern "C" fn hipSetDeviceFlags(flags: c_uint) -> Status {
    query(|machine, thread| set_flags(&machine.devices[thread.device.get()], flags))
}

fn bad_limit(limit: u32) -> crate::error::Error {
    match limit {
        LIMIT_PRINTF_FIFO_SIZE => {
            error!(UnsupportedLimit, "printf has no buffer to size: each call goes straight to the host")
                .expected()
        }
        0x1000..=0x1002 if abi() >= 7 => {
            error!(UnsupportedLimit, "scratch grows by itself, and has no limit to set")
        }
        _ if (limit as i32) < 0 => error!(UnsupportedLimit, "{} is not a hipLimit_t", limit as i32),
        _ => error!(InvalidValue, "{limit} is not a hipLimit_t"),
    }
}

pub extern "C" fn hipDeviceGetLimit(value: Out<u64>, limit: u32) -> Status {
    query(|machine, thread| {
        let device = &machine.devices[thread.device.get()];
        value.fill(|| match limit {
            LIMIT_STACK_SIZE => Ok(device.stack_size.load(Relaxed).into()),
            LIMIT_MALLOC_HEAP_SIZE => Ok(device.heap_size.load(Relaxed)),
            _ => Err(bad_limit(limit)),
        })
    })
}

pub extern "C" fn hipDeviceSetLimit(limit: u32, value: u64) -> Status {
    query(|machine, thread| {
        let device = &machine.devices[thread.device.get()];
        let (most_stack, most_heap) = (device.model.max_private_size(64), device.model.node.vram.size);
        match limit {
            LIMIT_STACK_SIZE if value <= most_stack.into() => device.stack_size.store(value as u32, Relaxed),
            LIMIT_STACK_SIZE => {
                return Err(error!(InvalidValue, "a stack can have at most {most_stack} bytes"));
            }
            // The heap grows on demand, so any size that can be had is met.
            LIMIT_MALLOC_HEAP_SIZE if value < most_heap => device.heap_size.store(value, Relaxed),
            LIMIT_MALLOC_HEAP_SIZE => return Err(error!(InvalidValue, "the GPU has only {most_heap} bytes")),
            _ => return Err(bad_limit(limit)),
        }
        Ok(())
    })
}

/// AMD GPUs have one split of cache and shared memory, and one bank size. Both settings are hints.
pub(super) fn check_hint(hint: u32, count: u32, name: &str) -> Result {
    ensure!(hint < count, InvalidValue, "{} is not a {name}", hint as i32);
    Ok(())
}

pub extern "C" fn hipDeviceGetCacheConfig(config: Out<u32>) -> Status {
    query(|_, _| config.set(0))
}

/// AMD's tests demand that any value is taken.
pub extern "C" fn hipDeviceSetCacheConfig(_config: u32) -> Status {
    query(|_, _| Ok(()))
}

pub extern "C" fn hipDeviceGetSharedMemConfig(config: Out<u32>) -> Status {
    query(|_, _| config.set(BANK_SIZE_FOUR_BYTE))
}

pub extern "C" fn hipDeviceSetSharedMemConfig(config: u32) -> Status {
    query(|_, _| check_hint(config, 3, "hipSharedMemConfig"))
}

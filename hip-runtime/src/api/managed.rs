//! Managed memory. Without SVM in the kernel it stays in coherent host memory, as on AMD's runtime.

use std::ops::Range;

use device_rocm::{Caching, PAGE, SvmHint};

use super::c_types::Location;
use super::prelude::*;
use crate::memory::{Allocation, Backing, Hints, NO_LOCATION};
use crate::stream::HostStep;

const ATTACH_GLOBAL: c_uint = 1;
const ATTACH_HOST: c_uint = 2;
const ATTACH_SINGLE: c_uint = 4;
const CPU: c_int = -1;

pub extern "C" fn hipMallocManaged(address: Out<Address>, size: u64, flags: c_uint) -> Status {
    call(|hip| {
        ensure!(
            [ATTACH_GLOBAL, ATTACH_HOST].contains(&flags),
            InvalidValue,
            "the flags must be hipMemAttachGlobal or hipMemAttachHost"
        );
        ensure!(size != 0, InvalidValue, "the size is 0");
        hip.refuse_during_capture()?;
        address.preset(0).fill(|| hip.runtime.allocate_managed(hip.current(), size, flags))
    })
}

/// The allocation of a range, and the range's pages.
fn any_pages(hip: Call<'_>, address: Address, size: u64) -> Result<(Arc<Allocation>, Range<u64>)> {
    ensure!(size != 0, InvalidValue, "the range is empty");
    let allocation = hip.find_range(address, size)?.ok_or_else(|| hip.memory.allocations.unknown(address))?;
    Ok((allocation, address / PAGE..(address + size).div_ceil(PAGE)))
}

/// The same, for memory that takes advice.
fn pages(hip: Call<'_>, address: Address, size: u64) -> Result<(Arc<Allocation>, Range<u64>)> {
    let (allocation, pages) = any_pages(hip, address, size)?;
    ensure!(
        allocation.kind.is_on_host(),
        InvalidValue,
        "{address:#x} is in a {allocation}, not in managed memory"
    );
    Ok((allocation, pages))
}

fn check_processor(hip: Call<'_>, device: c_int) -> Result {
    if device == CPU { Ok(()) } else { hip.device(device).map(drop) }
}

fn processor_at(location: Location) -> Result<c_int> {
    if (2..=4).contains(&location.kind) { Ok(CPU) } else { location.device() }
}

/// `None` for the CPU.
fn vm_of(hip: Call<'_>, device: c_int) -> Option<&'static device_rocm::Vm> {
    Some(hip.runtime.devices.get(usize::try_from(device).ok()?)?.gpu.vm())
}

fn tell_kernel(allocation: &Allocation, pages: Range<u64>, hint: SvmHint<'_>) -> Result {
    if let Backing::Svm(range) = &allocation.backing { Ok(range.hint(pages, hint)?) } else { Ok(()) }
}

fn advise(hip: Call<'_>, address: Address, size: u64, advice: u32, device: c_int) -> Result {
    ensure!(matches!(advice, 1..=6 | 100 | 101), InvalidValue, "{} is not a hipMemoryAdvise", advice as i32);
    if (3..=6).contains(&advice) {
        check_processor(hip, device)?;
    }
    let (allocation, pages) = pages(hip, address, size)?;
    let hint = match (advice, vm_of(hip, device)) {
        (1 | 2, _) => Some(SvmHint::ReadMostly(advice == 1)),
        (3, place) => Some(SvmHint::Prefer(place)),
        (4, _) => Some(SvmHint::PreferNothing),
        (5 | 6, place) => place.map(|vm| SvmHint::Access(vm, advice == 5)),
        _ => Some(SvmHint::Coherent(advice != 100)),
    };
    hint.map_or(Ok(()), |hint| tell_kernel(&allocation, pages.clone(), hint))?;
    allocation.advice().change(pages, |hints| match advice {
        1 | 2 => hints.read_mostly = advice == 1,
        3 => hints.preferred = device,
        4 => hints.preferred = NO_LOCATION,
        5 | 6 if device == CPU => hints.accessed_by.1 = advice == 5,
        5 => hints.accessed_by.0 |= 1 << device,
        6 => hints.accessed_by.0 &= !(1 << device),
        _ => hints.coarse_grained = advice == 100,
    });
    Ok(())
}

pub extern "C" fn hipMemAdvise(address: Address, size: u64, advice: u32, device: c_int) -> Status {
    call(|hip| advise(hip, address, size, advice, device))
}

pub extern "C" fn hipMemAdvise_v2(address: Address, size: u64, advice: u32, location: Location) -> Status {
    call(|hip| {
        advise(
            hip,
            address,
            size,
            advice,
            if (3..=6).contains(&advice) { processor_at(location)? } else { CPU },
        )
    })
}

fn prefetch(hip: Call<'_>, address: Address, size: u64, device: c_int, stream: Handle<Stream>) -> Result {
    let stream = hip.stream(stream)?;
    let (allocation, pages) = pages(hip, address, size)?;
    check_processor(hip, device)?;
    allocation.advice().change(pages.clone(), |hints| hints.last_prefetch = device);
    // It is only a hint, so a graph can do without it.
    if !matches!(allocation.backing, Backing::Svm(_)) || capture::report(&stream, |report| report.is_some())?
    {
        return Ok(());
    }
    let hint = SvmHint::Prefetch(vm_of(hip, device));
    stream.enqueue_host(HostStep::task("a prefetch", move || {
        // The pages are usable wherever they are, as when the GPU has no room for them.
        tell_kernel(&allocation, pages, hint)
            .unwrap_or_else(|error| log::info!("a prefetch moved nothing: {error}"));
        Ok(())
    }))
}

pub extern "C" fn hipMemPrefetchAsync(
    address: Address,
    size: u64,
    device: c_int,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| prefetch(hip, address, size, device, stream))
}

pub extern "C" fn hipMemPrefetchAsync_v2(
    address: Address,
    size: u64,
    location: Location,
    flags: c_uint,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        prefetch(hip, address, size, processor_at(location)?, stream)
    })
}

fn range_attribute(
    hip: Call<'_>,
    data: Array<c_int>,
    data_size: usize,
    attribute: u32,
    address: Address,
    size: u64,
) -> Result {
    const ACCESSED_BY: u32 = 3;
    let fits = data_size == 4 || attribute == ACCESSED_BY && data_size != 0 && data_size.is_multiple_of(4);
    ensure!(fits, InvalidValue, "the attribute's value cannot have {data_size} bytes");
    let (allocation, pages) = any_pages(hip, address, size)?;
    ensure!(
        allocation.kind.is_managed() || attribute == 100,
        InvalidValue,
        "{address:#x} is in a {allocation}, not in managed memory"
    );
    let hints = allocation.advice().within(pages);
    let common = |field: &dyn Fn(&Hints) -> c_int, mixed| {
        Some(field(&hints[0]))
            .filter(|&first| hints.iter().all(|other| field(other) == first))
            .unwrap_or(mixed)
    };
    let values = match attribute {
        1 => vec![common(&|hints| hints.read_mostly.into(), 0)],
        2 => vec![common(&|hints| hints.preferred, NO_LOCATION)],
        ACCESSED_BY => {
            let devices = (0..hip.devices.len() as c_int)
                .filter(|device| hints.iter().all(|hints| hints.accessed_by.0 >> device & 1 != 0));
            devices.chain(hints.iter().all(|hints| hints.accessed_by.1).then_some(CPU)).collect()
        }
        4 => vec![common(&|hints| hints.last_prefetch, NO_LOCATION)],
        // Fine-grained, coarse-grained, or some of each.
        100 => {
            vec![common(&|hints| (hints.coarse_grained || allocation.caching == Caching::Cached).into(), 2)]
        }
        _ => return Err(error!(InvalidValue, "{} is not a hipMemRangeAttribute", attribute as i32)),
    };
    data.write(
        data_size / 4,
        "the pointer for the result",
        values.into_iter().chain(std::iter::repeat(NO_LOCATION)),
    )
    .map(drop)
}

pub extern "C" fn hipMemRangeGetAttribute(
    data: Array<c_int>,
    data_size: usize,
    attribute: u32,
    address: Address,
    size: u64,
) -> Status {
    call(|hip| range_attribute(hip, data, data_size, attribute, address, size))
}

pub extern "C" fn hipMemRangeGetAttributes(
    data: Array<Array<c_int>>,
    data_sizes: Array<usize>,
    attributes: Array<u32>,
    count: usize,
    address: Address,
    size: u64,
) -> Status {
    call(|hip| {
        ensure!(count != 0, InvalidValue, "there are no attributes");
        let (data, data_sizes) = (data.get(count, "the results")?, data_sizes.get(count, "their sizes")?);
        let attributes = attributes.get(count, "the attributes")?;
        (0..count).try_for_each(|index| {
            range_attribute(hip, data[index], data_sizes[index], attributes[index], address, size)
        })
    })
}

/// Every stream and the CPU can use managed memory at all times, so only the arguments matter.
pub extern "C" fn hipStreamAttachMemAsync(
    stream: Handle<Stream>,
    address: Address,
    size: u64,
    flags: c_uint,
) -> Status {
    call(|hip| {
        hip.stream(stream)?;
        let is_valid =
            [ATTACH_GLOBAL, ATTACH_HOST].contains(&flags) || flags == ATTACH_SINGLE && !stream.is_null();
        ensure!(
            is_valid,
            InvalidValue,
            "the flags {flags:#x} are unknown, or attach to the null stream alone"
        );
        let (allocation, _) = pages(hip, address, 1)?;
        ensure!(
            size == 0 || size == allocation.size,
            InvalidValue,
            "the length must be 0 or that of the whole {allocation}"
        );
        Ok(())
    })
}

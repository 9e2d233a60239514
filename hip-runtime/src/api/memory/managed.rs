//! Managed memory. Without SVM in the kernel it stays in coherent host memory, as on AMD's runtime.

use std::ops::Range;

use device_rocm::{Caching, PAGE, SvmHint};

use crate::api::prelude::*;
use crate::api::types::Location;
use coxa_core::memory::{Allocation, Backing, Hints, NO_LOCATION};
use coxa_core::work::HostStep;

const ATTACH_GLOBAL: c_uint = 1;
const ATTACH_HOST: c_uint = 2;
const ATTACH_SINGLE: c_uint = 4;
const CPU: c_int = -1;

// `hipMemoryAdvise`.
const SET_READ_MOSTLY: u32 = 1;
const UNSET_READ_MOSTLY: u32 = 2;
const SET_PREFERRED: u32 = 3;
const UNSET_PREFERRED: u32 = 4;
const SET_ACCESSED_BY: u32 = 5;
const UNSET_ACCESSED_BY: u32 = 6;
const SET_COARSE_GRAIN: u32 = 100;
const UNSET_COARSE_GRAIN: u32 = 101;

// `hipMemRangeAttribute`.
const READ_MOSTLY: u32 = 1;
const PREFERRED: u32 = 2;
const ACCESSED_BY: u32 = 3;
const LAST_PREFETCH: u32 = 4;
const COHERENCY: u32 = 100;

#[entry_point(node = "4.2")]
fn hipMallocManaged(hip: Call, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    ensure!(
        [ATTACH_GLOBAL, ATTACH_HOST].contains(&flags),
        InvalidValue,
        "the flags must be hipMemAttachGlobal or hipMemAttachHost"
    );
    ensure!(size != 0, InvalidValue, "the size is 0");
    hip.refuse_during_capture()?;
    address.preset(0).fill(|| Ok(hip.core.memory.allocate_managed(hip.current().index(), size, flags)?))
}

/// The allocation of a range, and the range's pages.
fn any_pages(hip: Call<'_>, address: Address, size: u64) -> Result<(Arc<Allocation>, Range<u64>)> {
    ensure!(size != 0, InvalidValue, "the range is empty");
    let allocation =
        hip.memory.find_range(address, size)?.ok_or_else(|| hip.memory.allocations.unknown(address))?;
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

/// Location types 2 to 4 are the host and its NUMA nodes.
fn processor_at(location: Location) -> Result<c_int> {
    if (2..=4).contains(&location.kind) { Ok(CPU) } else { location.device() }
}

/// `None` for the CPU.
fn vm_of(hip: Call<'_>, device: c_int) -> Option<&'static device_rocm::Vm> {
    Some(hip.system.gpus().get(usize::try_from(device).ok()?)?.vm())
}

fn tell_kernel(allocation: &Allocation, pages: Range<u64>, hint: SvmHint<'_>) -> Result {
    if let Backing::Svm(range) = &allocation.backing { Ok(range.hint(pages, hint)?) } else { Ok(()) }
}

fn names_processor(advice: u32) -> bool {
    (SET_PREFERRED..=UNSET_ACCESSED_BY).contains(&advice)
}

fn advise(hip: Call<'_>, address: Address, size: u64, advice: u32, device: c_int) -> Result {
    let is_known =
        matches!(advice, SET_READ_MOSTLY..=UNSET_ACCESSED_BY | SET_COARSE_GRAIN | UNSET_COARSE_GRAIN);
    ensure!(is_known, InvalidValue, "{} is not a hipMemoryAdvise", advice as i32);
    if names_processor(advice) {
        check_processor(hip, device)?;
    }
    let (allocation, pages) = pages(hip, address, size)?;
    let hint = match (advice, vm_of(hip, device)) {
        (SET_READ_MOSTLY, _) => Some(SvmHint::ReadMostly),
        (UNSET_READ_MOSTLY, _) => Some(SvmHint::NotReadMostly),
        (SET_PREFERRED, place) => Some(SvmHint::Prefer(place)),
        (UNSET_PREFERRED, _) => Some(SvmHint::PreferNothing),
        (SET_ACCESSED_BY, place) => place.map(SvmHint::AccessInPlace),
        (UNSET_ACCESSED_BY, place) => place.map(SvmHint::Access),
        (UNSET_COARSE_GRAIN, _) => Some(SvmHint::FineGrained),
        _ => Some(SvmHint::CoarseGrained),
    };
    hint.map_or(Ok(()), |hint| tell_kernel(&allocation, pages.clone(), hint))?;
    allocation.advice().change(pages, |hints| match advice {
        SET_READ_MOSTLY | UNSET_READ_MOSTLY => hints.read_mostly = advice == SET_READ_MOSTLY,
        SET_PREFERRED => hints.preferred = device,
        UNSET_PREFERRED => hints.preferred = NO_LOCATION,
        SET_ACCESSED_BY | UNSET_ACCESSED_BY if device == CPU => {
            hints.accessed_by_cpu = advice == SET_ACCESSED_BY
        }
        SET_ACCESSED_BY => hints.accessed_by |= 1 << device,
        UNSET_ACCESSED_BY => hints.accessed_by &= !(1 << device),
        _ => hints.coarse_grained = advice == SET_COARSE_GRAIN,
    });
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipMemAdvise(hip: Call, address: Address, size: u64, advice: u32, device: c_int) -> Result {
    advise(hip, address, size, advice, device)
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemAdvise_v2(hip: Call, address: Address, size: u64, advice: u32, location: Location) -> Result {
    advise(hip, address, size, advice, if names_processor(advice) { processor_at(location)? } else { CPU })
}

fn prefetch(hip: Call<'_>, address: Address, size: u64, device: c_int, stream: Handle<Stream>) -> Result {
    let stream = hip.stream(stream)?;
    let (allocation, pages) = pages(hip, address, size)?;
    check_processor(hip, device)?;
    allocation.advice().change(pages.clone(), |hints| hints.last_prefetch = device);
    // It is only a hint, so a graph can do without it.
    if !matches!(allocation.backing, Backing::Svm(_)) || capture::info(&stream, |report| report.is_some())? {
        return Ok(());
    }
    let hint = SvmHint::Prefetch(vm_of(hip, device));
    Ok(stream.enqueue_host(HostStep::task("a prefetch", move || {
        // The pages are usable wherever they are, as when the GPU has no room for them.
        tell_kernel(&allocation, pages, hint)
            .unwrap_or_else(|error| log::info!("a prefetch moved nothing: {error}"));
        Ok(())
    }))?)
}

#[entry_point(node = "4.2")]
fn hipMemPrefetchAsync(
    hip: Call,
    address: Address,
    size: u64,
    device: c_int,
    stream: Handle<Stream>,
) -> Result {
    prefetch(hip, address, size, device, stream)
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemPrefetchAsync_v2(
    hip: Call,
    address: Address,
    size: u64,
    location: Location,
    flags: c_uint,
    stream: Handle<Stream>,
) -> Result {
    no_flags(flags)?;
    prefetch(hip, address, size, processor_at(location)?, stream)
}

fn range_attribute(
    hip: Call<'_>,
    data: Array<c_int>,
    data_size: usize,
    attribute: u32,
    address: Address,
    size: u64,
) -> Result {
    let fits = data_size == 4 || attribute == ACCESSED_BY && data_size != 0 && data_size.is_multiple_of(4);
    ensure!(fits, InvalidValue, "the attribute's value cannot have {data_size} bytes");
    let (allocation, pages) = any_pages(hip, address, size)?;
    ensure!(
        allocation.kind.is_managed() || attribute == COHERENCY,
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
        READ_MOSTLY => vec![common(&|hints| hints.read_mostly.into(), 0)],
        PREFERRED => vec![common(&|hints| hints.preferred, NO_LOCATION)],
        ACCESSED_BY => {
            let devices = (0..hip.devices.count() as c_int)
                .filter(|device| hints.iter().all(|hints| hints.accessed_by >> device & 1 != 0));
            devices.chain(hints.iter().all(|hints| hints.accessed_by_cpu).then_some(CPU)).collect()
        }
        LAST_PREFETCH => vec![common(&|hints| hints.last_prefetch, NO_LOCATION)],
        // Fine-grained, coarse-grained, or some of each.
        COHERENCY => {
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

#[entry_point(node = "4.2")]
fn hipMemRangeGetAttribute(
    hip: Call,
    data: Array<c_int>,
    data_size: usize,
    attribute: u32,
    address: Address,
    size: u64,
) -> Result {
    range_attribute(hip, data, data_size, attribute, address, size)
}

#[entry_point(node = "4.2")]
fn hipMemRangeGetAttributes(
    hip: Call,
    data: Array<Array<c_int>>,
    data_sizes: Array<usize>,
    attributes: Array<u32>,
    count: usize,
    address: Address,
    size: u64,
) -> Result {
    ensure!(count != 0, InvalidValue, "there are no attributes");
    let (data, data_sizes) = (data.get(count, "the results")?, data_sizes.get(count, "their sizes")?);
    let attributes = attributes.get(count, "the attributes")?;
    (0..count).try_for_each(|index| {
        range_attribute(hip, data[index], data_sizes[index], attributes[index], address, size)
    })
}

/// Every stream and the CPU can use managed memory at all times, so only the arguments matter.
#[entry_point(node = "4.2")]
fn hipStreamAttachMemAsync(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    size: u64,
    flags: c_uint,
) -> Result {
    hip.stream(stream)?;
    let is_valid =
        [ATTACH_GLOBAL, ATTACH_HOST].contains(&flags) || flags == ATTACH_SINGLE && !stream.is_null();
    ensure!(is_valid, InvalidValue, "the flags {flags:#x} are unknown, or attach to the null stream alone");
    let (allocation, _) = pages(hip, address, 1)?;
    ensure!(
        size == 0 || size == allocation.size,
        InvalidValue,
        "the length must be 0 or that of the whole {allocation}"
    );
    Ok(())
}

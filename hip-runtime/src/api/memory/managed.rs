//! Managed memory: allocating it, advice about it, and prefetches.

use coxa_core::memory::{Kind, NO_LOCATION};
use device_rocm::Caching;

use crate::api::convert::memory::ordinal_at;
use crate::api::prelude::*;
use crate::api::types::memory::{
    CPU_DEVICE_ID, Location, advice, attach, coherency_mode, location_type, range_attribute,
};
use crate::managed::{Advice, Pages, PlainPages, Processor, has_xnack};

#[entry_point(node = "4.2")]
fn hipMallocManaged(hip: Call, address: Out<Address>, size: u64, flags: c_uint) -> Result {
    ensure!(
        matches!(flags, attach::GLOBAL | attach::HOST),
        InvalidValue,
        "the flags must be hipMemAttachGlobal or hipMemAttachHost"
    );
    ensure!(size != 0, InvalidValue, "the size is 0");
    hip.refuse_during_capture()?;
    address.offer(0);
    address.fill(|| {
        Ok(hip
            .runtime
            .core
            .memory
            .allocate_managed(hip.current().index(), size, flags)?)
    })
}

#[entry_point(node = "4.2")]
fn hipMemAdvise(hip: Call, address: Address, size: u64, advice: u32, device: c_int) -> Result {
    let advice = advice_of(advice, || processor(hip, device))?;
    advise(hip, address, size, advice)
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemAdvise_v2(
    hip: Call,
    address: Address,
    size: u64,
    advice: u32,
    location: Location,
) -> Result {
    let advice = advice_of(advice, || processor(hip, ordinal_or_cpu(location)?))?;
    advise(hip, address, size, advice)
}

fn advise(hip: Call, address: Address, size: u64, advice: Advice) -> Result {
    match PlainPages::of(hip.runtime, address, size) {
        Some(pages) => pages.advise(advice),
        None => Pages::on_host(hip.runtime, address, size)?.advise(advice),
    }
}

/// The processor is checked only for the advice that is about one.
fn advice_of(code: u32, processor: impl FnOnce() -> Result<Processor>) -> Result<Advice> {
    Ok(match code {
        advice::SET_READ_MOSTLY => Advice::ReadMostly,
        advice::UNSET_READ_MOSTLY => Advice::NotReadMostly,
        advice::SET_PREFERRED_LOCATION => Advice::Prefer(processor()?),
        advice::UNSET_PREFERRED_LOCATION => {
            processor()?;
            Advice::PreferNothing
        }
        advice::SET_ACCESSED_BY => Advice::AccessedBy(processor()?),
        advice::UNSET_ACCESSED_BY => Advice::NotAccessedBy(processor()?),
        advice::SET_COARSE_GRAIN => Advice::CoarseGrained,
        advice::UNSET_COARSE_GRAIN => Advice::FineGrained,
        _ => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipMemoryAdvise", code as i32
            ));
        }
    })
}

fn processor(hip: Call<'_>, device: c_int) -> Result<Processor> {
    if device == CPU_DEVICE_ID {
        Ok(Processor::Cpu)
    } else {
        hip.device(device).map(Processor::Gpu)
    }
}

fn ordinal_or_cpu(location: Location) -> Result<c_int> {
    match location.kind {
        location_type::HOST | location_type::HOST_NUMA | location_type::HOST_NUMA_CURRENT => {
            Ok(CPU_DEVICE_ID)
        }
        _ => ordinal_at(location),
    }
}

#[entry_point(node = "4.2")]
fn hipMemPrefetchAsync(
    hip: Call,
    address: Address,
    size: u64,
    device: c_int,
    stream: Handle<Stream>,
) -> Result {
    let stream = hip.stream(stream)?;
    if let Some(pages) = PlainPages::of(hip.runtime, address, size) {
        return pages.prefetch(processor(hip, device)?, &stream);
    }
    Pages::on_host(hip.runtime, address, size)?.prefetch(processor(hip, device)?, &stream)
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
    hipMemPrefetchAsync(hip, address, size, ordinal_or_cpu(location)?, stream)
}

#[entry_point(node = "4.2")]
unsafe fn hipMemRangeGetAttribute(
    hip: Call,
    data: Array<c_int>,
    data_size: usize,
    attribute: u32,
    address: Address,
    size: u64,
) -> Result {
    let capacity = data_size / size_of::<c_int>();
    let is_list = attribute == range_attribute::ACCESSED_BY;
    let fits =
        data_size.is_multiple_of(size_of::<c_int>()) && (capacity == 1 || is_list && capacity > 1);
    ensure!(
        fits,
        InvalidValue,
        "the attribute's value cannot have {data_size} bytes"
    );
    let pages = Pages::of(hip.runtime, address, size)?;
    let allocation = &pages.allocation;
    let is_as_managed = allocation.kind == Kind::Registered && has_xnack(hip.runtime);
    ensure!(
        allocation.kind.is_managed()
            || is_as_managed
            || attribute == range_attribute::COHERENCY_MODE,
        InvalidValue,
        "{address:#x} is in a {allocation}, not in managed memory"
    );
    let values = if is_list {
        accessors(hip, &pages)
    } else {
        vec![single_value(&pages, attribute)?]
    };
    data.write(
        capacity,
        "the pointer for the result",
        values.into_iter().chain(std::iter::repeat(NO_LOCATION)),
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemRangeGetAttributes(
    hip: Call,
    data: Array<Array<c_int>>,
    data_sizes: Array<usize>,
    attributes: Array<u32>,
    count: usize,
    address: Address,
    size: u64,
) -> Result {
    ensure!(count != 0, InvalidValue, "there are no attributes");
    let data = data.get(count, "the results")?;
    let data_sizes = data_sizes.get(count, "their sizes")?;
    let attributes = attributes.get(count, "the attributes")?;
    for index in 0..count {
        hipMemRangeGetAttribute(
            hip,
            data[index],
            data_sizes[index],
            attributes[index],
            address,
            size,
        )?;
    }
    Ok(())
}

fn single_value(pages: &Pages, attribute: u32) -> Result<c_int> {
    Ok(match attribute {
        range_attribute::READ_MOSTLY => pages
            .common(|hints| hints.read_mostly)
            .unwrap_or(false)
            .into(),
        range_attribute::PREFERRED_LOCATION => {
            pages.common(|hints| hints.preferred).unwrap_or(NO_LOCATION)
        }
        range_attribute::LAST_PREFETCH_LOCATION => pages
            .common(|hints| hints.last_prefetch)
            .unwrap_or(NO_LOCATION),
        range_attribute::COHERENCY_MODE => {
            let is_cached = pages.allocation.caching == Caching::Cached;
            match pages.common(|hints| hints.coarse_grained || is_cached) {
                Some(true) => coherency_mode::COARSE_GRAIN,
                Some(false) => coherency_mode::FINE_GRAIN,
                None => coherency_mode::INDETERMINATE,
            }
        }
        _ => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipMemRangeAttribute", attribute as i32
            ));
        }
    })
}

/// The processors that were advised to access all of the pages.
fn accessors(hip: Call<'_>, pages: &Pages) -> Vec<c_int> {
    let mut ordinals: Vec<_> = (0..hip.runtime.devices.count() as c_int).collect();
    ordinals.retain(|device| {
        pages.common(|hints| hints.accessed_by & (1 << device) != 0) == Some(true)
    });
    if pages.common(|hints| hints.accessed_by_cpu) == Some(true) {
        ordinals.push(CPU_DEVICE_ID);
    }
    ordinals
}

/// Every stream and the CPU can use managed memory at all times, so this only checks its arguments.
#[entry_point(node = "4.2")]
fn hipStreamAttachMemAsync(
    hip: Call,
    stream: Handle<Stream>,
    address: Address,
    size: u64,
    flags: c_uint,
) -> Result {
    hip.stream(stream)?;
    let is_valid = matches!(flags, attach::GLOBAL | attach::HOST)
        || flags == attach::SINGLE && !stream.is_null();
    ensure!(
        is_valid,
        InvalidValue,
        "the flags {flags:#x} are unknown, or attach to the null stream alone"
    );
    if PlainPages::of(hip.runtime, address, size).is_some() {
        return Ok(());
    }
    let allocation = Pages::on_host(hip.runtime, address, 1)?.allocation;
    ensure!(
        size == 0 || size == allocation.size,
        InvalidValue,
        "the length must be 0 or that of the whole {allocation}"
    );
    Ok(())
}

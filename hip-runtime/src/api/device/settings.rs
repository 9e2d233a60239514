//! A device's flags, limits and cache settings.

use crate::api::convert::hint::check_bank_size;
use crate::api::prelude::*;
use crate::api::types::device::{bank_size, cache_config, device_flag, limit};
use crate::device::DeviceOptions;
use crate::runtime::Runtime;

/// The wider wave leaves each thread the smaller stack, so a size that suits it suits every kernel.
const WIDEST_WAVE: u32 = 64;

#[entry_point(node = "4.2")]
fn hipGetDeviceFlags(Query { thread, .. }: Query, flags: Out<c_uint>) -> Result {
    flags.set(DeviceOptions::of(thread.device.get()).flags.load(Relaxed))
}

#[entry_point(node = "4.2")]
fn hipSetDeviceFlags(Query { thread, .. }: Query, flags: c_uint) -> Result {
    set_flags(thread.device.get(), flags)
}

pub(super) fn set_flags(device: usize, flags: c_uint) -> Result {
    // These two ask for what always holds.
    let flags_that_matter = flags & !(device_flag::MAP_HOST | device_flag::LMEM_RESIZE_TO_MAX);
    let schedule = flags & device_flag::SCHEDULE_MASK;
    ensure!(
        flags_that_matter == schedule && schedule.count_ones() <= 1,
        InvalidValue,
        "the device flags {flags:#x} are unknown, or name two ways to wait"
    );
    DeviceOptions::of(device).flags.store(schedule, Relaxed);
    if let Some(runtime) = Runtime::started() {
        runtime.devices.apply_schedule_flags();
    }
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipDeviceGetLimit(Query { thread, abi, .. }: Query, value: Out<u64>, which: u32) -> Result {
    let options = DeviceOptions::of(thread.device.get());
    value.fill(|| match which {
        limit::STACK_SIZE => Ok(options.stack_size.load(Relaxed).into()),
        limit::MALLOC_HEAP_SIZE => Ok(options.heap_size.load(Relaxed)),
        _ => Err(bad_limit(which, abi)),
    })
}

#[entry_point(node = "5.3")]
fn hipDeviceSetLimit(
    Query {
        machine,
        thread,
        abi,
    }: Query,
    which: u32,
    value: u64,
) -> Result {
    let model = &machine.devices[thread.device.get()].model;
    let options = DeviceOptions::of(thread.device.get());
    match which {
        limit::STACK_SIZE => {
            let most = model.max_private_size(WIDEST_WAVE);
            ensure!(
                value <= most.into(),
                InvalidValue,
                "a stack can have at most {most} bytes"
            );
            options.stack_size.store(value as u32, Relaxed);
        }
        // The heap grows on demand, so any size that the GPU has room for is met.
        limit::MALLOC_HEAP_SIZE => {
            let vram = model.node.vram.size;
            ensure!(value < vram, InvalidValue, "the GPU has only {vram} bytes");
            options.heap_size.store(value, Relaxed);
        }
        _ => return Err(bad_limit(which, abi)),
    }
    Ok(())
}

fn bad_limit(which: u32, abi: Abi) -> Error {
    match which {
        limit::PRINTF_FIFO_SIZE => error!(
            UnsupportedLimit,
            "printf has no buffer to size: each call goes straight to the host"
        )
        .expected(),
        limit::SCRATCH_MIN | limit::SCRATCH_MAX | limit::SCRATCH_CURRENT if abi >= Abi::Hip7 => {
            error!(
                UnsupportedLimit,
                "scratch grows by itself, and has no limit to set"
            )
        }
        _ if (which as i32) < 0 => error!(UnsupportedLimit, "{} is not a hipLimit_t", which as i32),
        _ => error!(InvalidValue, "{which} is not a hipLimit_t"),
    }
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxGetCacheConfig)]
fn hipDeviceGetCacheConfig(_: Query, config: Out<u32>) -> Result {
    config.set(cache_config::PREFER_NONE)
}

/// Unlike its twins for contexts and functions, this takes any value, because AMD's tests demand
/// that.
#[entry_point(node = "4.2")]
fn hipDeviceSetCacheConfig(_: Query, _config: u32) -> Result {
    Ok(())
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxGetSharedMemConfig)]
fn hipDeviceGetSharedMemConfig(_: Query, config: Out<u32>) -> Result {
    config.set(bank_size::FOUR_BYTE)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipCtxSetSharedMemConfig)]
fn hipDeviceSetSharedMemConfig(_: Query, config: u32) -> Result {
    check_bank_size(config)
}

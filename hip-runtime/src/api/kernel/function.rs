//! A kernel's names and attributes.

use crate::api::convert::hint::{check_bank_size, check_cache_config};
use crate::api::prelude::*;
use crate::api::types::kernel::{FunctionAttributes, function_attribute};
use crate::api::types::properties::compute_capability;
use crate::code::{self, FUNCTIONS, Function};

/// The kernel behind a host address, on the current device.
pub(super) fn by_address(hip: Call<'_>, host_address: Address) -> Result<Arc<Function>> {
    code::function_of(hip.runtime.devices, hip.current(), host_address)
}

/// Looks up a kernel for one of the calls to which a stale handle is an invalid value.
pub(super) fn by_handle(function: Handle<Function>) -> Result<Arc<Function>> {
    FUNCTIONS
        .get(function)
        .map_err(|error| error.with_status(Status::InvalidValue))
}

fn attributes(function: &Function) -> FunctionAttributes {
    let info = &function.kernel.info;
    let capability = compute_capability(function.device.info.model.version);
    let version = capability.major * 10 + capability.minor;
    FunctionAttributes {
        binary_version: version,
        cache_mode: 0,
        constant_size: 0,
        local_size: info.private_size.into(),
        max_dynamic_shared_size: function.max_dynamic_lds.load(Relaxed) as c_int,
        max_threads_per_block: info.max_block_size as c_int,
        registers: info.vgprs as c_int,
        preferred_carveout: function.carveout.load(Relaxed),
        ptx_version: version,
        shared_size: info.lds_size.into(),
    }
}

#[entry_point(node = "4.2")]
fn hipFuncGetAttributes(hip: Call, out: Out<FunctionAttributes>, function: Address) -> Result {
    out.fill(|| Ok(attributes(&*by_address(hip, function)?)))
}

#[entry_point(node = "4.2")]
fn hipFuncGetAttribute(
    _: Call,
    value: Out<c_int>,
    attribute: u32,
    function: Handle<Function>,
) -> Result {
    use function_attribute::*;
    value.check()?;
    let all = attributes(&*FUNCTIONS.get(function)?);
    value.set(match attribute {
        MAX_THREADS_PER_BLOCK => all.max_threads_per_block,
        SHARED_SIZE_BYTES => all.shared_size as c_int,
        CONST_SIZE_BYTES => all.constant_size as c_int,
        LOCAL_SIZE_BYTES => all.local_size as c_int,
        NUM_REGS => all.registers,
        PTX_VERSION => all.ptx_version,
        BINARY_VERSION => all.binary_version,
        CACHE_MODE_CA => all.cache_mode,
        MAX_DYNAMIC_SHARED_SIZE_BYTES => all.max_dynamic_shared_size,
        PREFERRED_SHARED_MEMORY_CARVEOUT => all.preferred_carveout,
        _ => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipFunction_attribute", attribute as i32
            ));
        }
    })
}

#[entry_point(node = "4.2")]
fn hipFuncSetAttribute(hip: Call, function: Address, attribute: u32, value: c_int) -> Result {
    let function = by_address(hip, function)?;
    match attribute {
        function_attribute::MAX_DYNAMIC_SHARED_SIZE_BYTES => {
            let room = function
                .device
                .info
                .model
                .node
                .lds_size
                .saturating_sub(function.kernel.info.lds_size);
            ensure!(
                (0..=room as c_int).contains(&value),
                InvalidValue,
                "{function} has room for {room} bytes of dynamic shared memory"
            );
            function.max_dynamic_lds.store(value as u32, Relaxed);
        }
        // The value is a percentage, or -1 for the default.
        function_attribute::PREFERRED_SHARED_MEMORY_CARVEOUT if (-1..=100).contains(&value) => {
            function.carveout.store(value, Relaxed)
        }
        _ => {
            return Err(error!(
                InvalidValue,
                "function attribute {} cannot be set to {value}", attribute as i32
            ));
        }
    }
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipFuncSetCacheConfig(hip: Call, function: Address, config: u32) -> Result {
    by_address(hip, function)?;
    check_cache_config(config)
}

#[entry_point(node = "4.2")]
fn hipFuncSetSharedMemConfig(hip: Call, function: Address, config: u32) -> Result {
    by_address(hip, function)?;
    check_bank_size(config)
}

#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipGetFuncBySymbol(hip: Call, handle: Out<Handle<Function>>, function: Address) -> Result {
    handle.fill(|| Ok(by_address(hip, function)?.handle))
}

#[entry_point(node = "4.2")]
fn hipKernelNameRef(_: &EntryPoint, function: Handle<Function>) -> *const c_char {
    FUNCTIONS
        .find(function)
        .map_or(std::ptr::null(), |function| function.name.as_ptr())
}

#[entry_point(node = "4.2")]
fn hipKernelNameRefByPtr(
    _: &EntryPoint,
    function: Address,
    _stream: Handle<Stream>,
) -> *const c_char {
    code::name_of(function).map_or(std::ptr::null(), |name| name.as_ptr())
}

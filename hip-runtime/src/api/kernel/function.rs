//! A kernel's attributes and occupancy.

use hsa_backend::Occupancy;

use crate::api::device::management::check_hint;
use crate::api::prelude::*;
use crate::code::{self, FUNCTIONS, Function};
use crate::launch::MAX_BLOCK_SIZE;

const MAX_DYNAMIC_SHARED_SIZE: u32 = 8;
const PREFERRED_CARVEOUT: u32 = 9;

#[repr(C)]
pub struct FunctionAttributes {
    binary_version: c_int,
    cache_mode: c_int,
    constant_size: u64,
    local_size: u64,
    max_dynamic_shared_size: c_int,
    max_threads_per_block: c_int,
    registers: c_int,
    preferred_carveout: c_int,
    ptx_version: c_int,
    shared_size: u64,
}

fn by_address(hip: Call<'_>, host_address: Address) -> Result<Arc<Function>> {
    code::function_of(hip.devices, hip.current(), host_address)
}

fn attributes(function: &Function) -> FunctionAttributes {
    let (info, (major, minor)) =
        (&function.kernel.info, crate::api::device::properties::capability(function.device.info));
    FunctionAttributes {
        binary_version: major * 10 + minor,
        cache_mode: 0,
        constant_size: 0,
        local_size: info.private_size.into(),
        max_dynamic_shared_size: function.max_dynamic_lds.load(Relaxed) as c_int,
        max_threads_per_block: info.max_block_size as c_int,
        registers: info.vgprs as c_int,
        preferred_carveout: function.carveout.load(Relaxed),
        ptx_version: major * 10 + minor,
        shared_size: info.lds_size.into(),
    }
}

#[entry_point(node = "4.2")]
fn hipFuncGetAttributes(hip: Call, out: Out<FunctionAttributes>, function: Address) -> Result {
    out.fill(|| Ok(attributes(&*by_address(hip, function)?)))
}

#[entry_point(node = "4.2")]
fn hipFuncGetAttribute(_: Call, value: Out<c_int>, attribute: u32, function: Handle<Function>) -> Result {
    value.fill(|| {
        let all = attributes(&*FUNCTIONS.get(function)?);
        let sizes = [all.shared_size, all.constant_size, all.local_size].map(|size| size as c_int);
        let rest = [
            all.registers,
            all.ptx_version,
            all.binary_version,
            all.cache_mode,
            all.max_dynamic_shared_size,
            all.preferred_carveout,
        ];
        let value = [all.max_threads_per_block].into_iter().chain(sizes).chain(rest).nth(attribute as usize);
        value.ok_or_else(|| error!(InvalidValue, "{} is not a hipFunction_attribute", attribute as i32))
    })
}

#[entry_point(node = "4.2")]
fn hipFuncSetAttribute(hip: Call, function: Address, attribute: u32, value: c_int) -> Result {
    let function = by_address(hip, function)?;
    let room =
        function.device.info.model.node.lds_size.saturating_sub(function.kernel.info.lds_size) as c_int;
    match attribute {
        MAX_DYNAMIC_SHARED_SIZE if (0..=room).contains(&value) => {
            function.max_dynamic_lds.store(value as u32, Relaxed)
        }
        MAX_DYNAMIC_SHARED_SIZE => {
            return Err(error!(
                InvalidValue,
                "{function} has room for {room} bytes of dynamic shared memory"
            ));
        }
        PREFERRED_CARVEOUT if (-1..=100).contains(&value) => function.carveout.store(value, Relaxed),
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
    by_address(hip, function).and_then(|_| check_hint(config, 4, "hipFuncCache_t"))
}

#[entry_point(node = "4.2")]
fn hipFuncSetSharedMemConfig(hip: Call, function: Address, config: u32) -> Result {
    by_address(hip, function).and_then(|_| check_hint(config, 3, "hipSharedMemConfig"))
}

#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipGetFuncBySymbol(hip: Call, handle: Out<Handle<Function>>, function: Address) -> Result {
    handle.fill(|| Ok(by_address(hip, function)?.handle))
}

#[entry_point(node = "4.2")]
fn hipKernelNameRef(_: &EntryPoint, function: Handle<Function>) -> *const c_char {
    FUNCTIONS.find(function).map_or(std::ptr::null(), |function| function.name.as_ptr())
}

#[entry_point(node = "4.2")]
fn hipKernelNameRefByPtr(_: &EntryPoint, function: Address, _stream: Handle<Stream>) -> *const c_char {
    code::name_of(function).map_or(std::ptr::null(), |name| name.as_ptr())
}

fn by_handle(function: Handle<Function>) -> Result<Arc<Function>> {
    FUNCTIONS.get(function).map_err(|error| error.with_status(Status::InvalidValue))
}

fn occupancy(function: &Function) -> Occupancy {
    Occupancy::new(&function.device.info.model, &function.kernel.info)
}

fn check_flags(flags: c_uint) -> Result {
    ensure!(flags <= 1, InvalidValue, "the occupancy flags {flags:#x} are unknown");
    Ok(())
}

fn active_blocks(function: &Function, block: c_int, dynamic_lds: u64) -> Result<c_int> {
    ensure!(block > 0, InvalidValue, "a block cannot have {block} threads");
    Ok(if block as u32 > MAX_BLOCK_SIZE {
        0
    } else {
        occupancy(function).workgroups(block as u32, dynamic_lds) as c_int
    })
}

#[entry_point(node = "4.2")]
fn hipOccupancyMaxActiveBlocksPerMultiprocessor(
    hip: Call,
    blocks: Out<c_int>,
    function: Address,
    block: c_int,
    dynamic_lds: u64,
) -> Result {
    blocks.fill(|| active_blocks(&*by_address(hip, function)?, block, dynamic_lds))
}

#[entry_point(node = "4.2")]
fn hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    hip: Call,
    blocks: Out<c_int>,
    function: Address,
    block: c_int,
    dynamic_lds: u64,
    flags: c_uint,
) -> Result {
    check_flags(flags)
        .and_then(|()| blocks.fill(|| active_blocks(&*by_address(hip, function)?, block, dynamic_lds)))
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
    _: Call,
    blocks: Out<c_int>,
    function: Handle<Function>,
    block: c_int,
    dynamic_lds: u64,
) -> Result {
    blocks.fill(|| active_blocks(&*by_handle(function)?, block, dynamic_lds))
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    _: Call,
    blocks: Out<c_int>,
    function: Handle<Function>,
    block: c_int,
    dynamic_lds: u64,
    flags: c_uint,
) -> Result {
    check_flags(flags)
        .and_then(|()| blocks.fill(|| active_blocks(&*by_handle(function)?, block, dynamic_lds)))
}

/// The largest block that the kernel can run, and the grid of those that fills the GPU.
fn best_size(
    grid: Out<c_int>,
    block: Out<c_int>,
    function: Result<Arc<Function>>,
    dynamic_lds: u64,
    limit: c_int,
) -> Result {
    grid.check().and(block.check())?;
    let function = function?;
    let (info, occupancy) = (&function.kernel.info, occupancy(&function));
    let limit = u32::try_from(limit).ok().filter(|&limit| limit != 0).unwrap_or(MAX_BLOCK_SIZE);
    let size = limit.min(info.max_block_size).min(occupancy.threads).max(1);
    let blocks = occupancy.workgroups(size, dynamic_lds) * function.device.info.model.multiprocessors();
    grid.set(blocks as c_int).and(block.set(size as c_int))
}

#[entry_point(node = "4.2")]
fn hipOccupancyMaxPotentialBlockSize(
    hip: Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    function: Address,
    dynamic_lds: u64,
    limit: c_int,
) -> Result {
    best_size(grid, block, by_address(hip, function), dynamic_lds, limit)
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxPotentialBlockSize(
    _: Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    function: Handle<Function>,
    dynamic_lds: u64,
    limit: c_int,
) -> Result {
    best_size(grid, block, by_handle(function), dynamic_lds, limit)
}

#[entry_point(node = "4.2")]
fn hipModuleOccupancyMaxPotentialBlockSizeWithFlags(
    _: Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    function: Handle<Function>,
    dynamic_lds: u64,
    limit: c_int,
    flags: c_uint,
) -> Result {
    check_flags(flags).and_then(|()| best_size(grid, block, by_handle(function), dynamic_lds, limit))
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipOccupancyAvailableDynamicSMemPerBlock(
    hip: Call,
    bytes: Out<u64>,
    function: Address,
    blocks: c_int,
    block: c_int,
) -> Result {
    bytes.fill(|| {
        let function = by_address(hip, function)?;
        let most = active_blocks(&function, block, 0)?;
        ensure!(
            (1..=most).contains(&blocks),
            InvalidValue,
            "a multiprocessor holds from 1 to {most} such blocks"
        );
        Ok((function.device.info.model.node.lds_size / blocks as u32)
            .saturating_sub(function.kernel.info.lds_size)
            .into())
    })
}

//! Launching a kernel that the application names by its handle.

use super::launch::{Variant, decode, launch_stream};
use crate::api::convert::kernel::{arguments, module_shape};
use crate::api::prelude::*;
use crate::api::types::kernel::{Extra, LaunchConfiguration, Parameters};
use crate::code::{FUNCTIONS, Function};
use crate::enqueue;
use crate::event::Event;
use crate::launch::{Geometry, Launch, MAX_BLOCK_SIZE, MAX_GRID_SIZE};

#[entry_point(node = "4.2")]
unsafe fn hipModuleLaunchKernel(
    hip: Call,
    function: Handle<Function>,
    blocks_x: u32,
    blocks_y: u32,
    blocks_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_lds: c_uint,
    stream: Handle<Stream>,
    parameters: Parameters,
    extra: Extra,
) -> Result {
    let blocks = [blocks_x, blocks_y, blocks_z];
    // As on AMD's runtime, only this call is held to the advertised limits.
    ensure!(
        (0..3).all(|axis| blocks[axis] <= MAX_GRID_SIZE[axis]),
        InvalidValue,
        "the grid {blocks:?} has more than {MAX_GRID_SIZE:?} blocks"
    );
    let geometry = Geometry::of_blocks(blocks, [block_x, block_y, block_z], dynamic_lds.into());
    launch_by_handle(
        hip,
        function,
        geometry,
        parameters,
        extra,
        stream,
        Variant::PLAIN,
    )
}

#[entry_point(node = "5.5")]
unsafe fn hipModuleLaunchCooperativeKernel(
    hip: Call,
    function: Handle<Function>,
    blocks_x: u32,
    blocks_y: u32,
    blocks_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_lds: c_uint,
    stream: Handle<Stream>,
    parameters: Parameters,
) -> Result {
    // A bad stream gets another code here than in the module API's other launches.
    launch_stream(hip, stream)?;
    let geometry = Geometry::of_blocks(
        [blocks_x, blocks_y, blocks_z],
        [block_x, block_y, block_z],
        dynamic_lds.into(),
    );
    launch_by_handle(
        hip,
        function,
        geometry,
        parameters,
        Extra::NONE,
        stream,
        Variant::COOPERATIVE,
    )
}

#[entry_point(node = "4.2", sonames = [6, 7])]
#[entry_point(node = "4.2", name = _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j)]
unsafe fn hipExtModuleLaunchKernel(
    hip: Call,
    function: Handle<Function>,
    items_x: u32,
    items_y: u32,
    items_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_lds: u64,
    stream: Handle<Stream>,
    parameters: Parameters,
    extra: Extra,
    start: Handle<Event>,
    stop: Handle<Event>,
    flags: u32,
) -> Result {
    let geometry = of_items(
        [items_x, items_y, items_z],
        [block_x, block_y, block_z],
        dynamic_lds,
    );
    launch_by_handle(
        hip,
        function,
        geometry,
        parameters,
        extra,
        stream,
        Variant::extended(start, stop, flags)?,
    )
}

#[entry_point(node = "4.2", sonames = [6, 7])]
#[entry_point(node = "4.2", name = _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_)]
unsafe fn hipHccModuleLaunchKernel(
    hip: Call,
    function: Handle<Function>,
    items_x: u32,
    items_y: u32,
    items_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_lds: u64,
    stream: Handle<Stream>,
    parameters: Parameters,
    extra: Extra,
    start: Handle<Event>,
    stop: Handle<Event>,
) -> Result {
    let geometry = of_items(
        [items_x, items_y, items_z],
        [block_x, block_y, block_z],
        dynamic_lds,
    );
    launch_by_handle(
        hip,
        function,
        geometry,
        parameters,
        extra,
        stream,
        Variant::extended(start, stop, 0)?,
    )
}

#[entry_point(node = "6.5", sonames = [7])]
unsafe fn hipDrvLaunchKernelEx(
    hip: Call,
    configuration: Option<&LaunchConfiguration<u32>>,
    function: Handle<Function>,
    parameters: Parameters,
    extra: Extra,
) -> Result {
    let configuration = required(configuration, "the configuration")?;
    let (geometry, variant) = decode(configuration)?;
    launch_by_handle(
        hip,
        function,
        geometry,
        parameters,
        extra,
        configuration.stream,
        variant,
    )
}

/// A grid that is given in work-items. A block that is larger than the grid is cut to it.
fn of_items(items: [u32; 3], mut block: [u32; 3], dynamic_lds: u64) -> Geometry {
    let block_size = block
        .iter()
        .fold(1, |size: u32, &length| size.saturating_mul(length));
    // A block that is too large for any grid stays as it is, so that it is refused.
    if block_size <= MAX_BLOCK_SIZE {
        block = [0, 1, 2].map(|axis| block[axis].min(items[axis]));
    }
    Geometry {
        grid: items.map(u64::from),
        block,
        dynamic_lds,
    }
}

/// # Safety
///
/// As for [`arguments`] and [`Launch::submit`].
unsafe fn launch_by_handle(
    hip: Call<'_>,
    handle: Handle<Function>,
    geometry: Geometry,
    parameters: Parameters,
    extra: Extra,
    stream: Handle<Stream>,
    variant: Variant,
) -> Result {
    let stream = hip.stream(stream)?;
    let function = FUNCTIONS.get(handle)?;
    // SAFETY: the caller answers for the parameters.
    let arguments = unsafe { arguments(&function, parameters, extra) }?;
    let launch = Launch {
        function: &function,
        shape: &module_shape(&function, &geometry)?,
        arguments,
    };
    let has_whole_blocks =
        (0..3).all(|axis| geometry.grid[axis].is_multiple_of(geometry.block[axis].into()));
    ensure!(
        has_whole_blocks || !function.kernel.info.uniform_blocks,
        InvalidValue,
        "{function} was compiled for grids of whole blocks"
    );
    // SAFETY: the caller answers for the kernel.
    unsafe { enqueue::launch_with(hip.runtime, &stream, handle.0, launch, &variant.options()?) }
}

//! Launching kernels.

use hsa_backend::{GridSync, Shape};

use crate::api::graph::launch_task;
use crate::api::kernel::arguments::{Extra, Parameters, arguments};
use crate::api::prelude::*;
use crate::code::{FUNCTIONS, Function};
use crate::event::{EVENTS, Event};
use crate::launch::{CachedFunction, Geometry, Launch, MAX_GRID_SIZE};

const ANY_ORDER: c_uint = 1;
const ATTRIBUTE_COOPERATIVE: u32 = 2;

/// What the variants of a launch add to it.
#[derive(Clone, Copy, Default)]
pub(in crate::api) struct Options {
    pub cooperative: Option<GridSync>,
    any_order: bool,
    events: [u64; 2],
}

impl Call<'_> {
    #[inline(always)]
    pub(in crate::api) fn launch_stream(&self, stream: Handle<Stream>) -> Result<Arc<Stream>> {
        self.stream(stream).map_err(|error| {
            if self.abi() < Abi::Hip7 { error.with_status(Status::InvalidValue) } else { error }
        })
    }

    /// `identity` is what the application calls the function.
    #[inline(always)]
    pub(in crate::api) fn launch(&self, identity: u64, launch: &Launch<'_>, stream: &Arc<Stream>) -> Result {
        // SAFETY: HIP's contract leaves that to the application.
        if captures(identity, launch, stream, false)? {
            Ok(())
        } else {
            unsafe { launch.submit(self.runtime, stream) }
        }
    }

    pub(in crate::api) fn launch_with(
        &self,
        identity: u64,
        launch: Launch<'_>,
        stream: &Arc<Stream>,
        options: Options,
    ) -> Result {
        let [start, stop] = options
            .events
            .map(|event| (event != 0).then(|| EVENTS.get(Handle::from_bits(event))).transpose());
        let (start, stop) = (start?, stop?);
        let record = |event: Option<Arc<Event>>| match event {
            Some(event) if !capture::takes_record(stream, &event)? => event.record(stream),
            _ => Ok(()),
        };
        record(start)?;
        if !captures(identity, &launch, stream, options.cooperative.is_some())? {
            let unordered = launch.shape.in_any_order();
            let launch = if options.any_order { Launch { shape: &unordered, ..launch } } else { launch };
            match options.cooperative {
                // SAFETY: HIP's contract leaves that to the application.
                Some(sync) => unsafe { launch.submit_cooperative(self.runtime, stream, sync) }?,
                // SAFETY: HIP's contract leaves that to the application.
                None => unsafe { launch.submit(self.runtime, stream) }?,
            }
        }
        record(stop)
    }
}

#[inline(always)]
fn captures(identity: u64, launch: &Launch<'_>, stream: &Stream, is_cooperative: bool) -> Result<bool> {
    let launch = *launch;
    capture::takes(stream, move || {
        launch.check_device(stream)?;
        if is_cooperative {
            launch.check_cooperative()?;
        }
        Ok(launch_task(identity, &launch, is_cooperative))
    })
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipLaunchKernel_spt)]
#[inline(always)]
fn hipLaunchKernel(
    hip: Call,
    function: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    dynamic_lds: u64,
    stream: Handle<Stream>,
) -> Result {
    let stream = hip.launch_stream(stream)?;
    crate::launch::with_function(
        hip.runtime,
        hip.device_of(&stream),
        function,
        #[inline(always)]
        |cached| {
            let arguments = arguments(&cached.function, parameters, Extra::NONE)?;
            let shape =
                cached.last_shape.for_blocks(&cached.function, grid.0, block.0, dynamic_lds).map_err(
                    |error| misfit(hip.abi(), &Geometry::of_blocks(grid.0, block.0, dynamic_lds), error),
                )?;
            hip.launch(function, &Launch { function: &cached.function, shape, arguments }, &stream)
        },
    )
}

fn by_address(
    hip: Call<'_>,
    address: Address,
    geometry: Geometry,
    parameters: Parameters,
    stream: Handle<Stream>,
    options: Options,
) -> Result {
    let stream = hip.launch_stream(stream)?;
    crate::launch::with_function(
        hip.runtime,
        hip.device_of(&stream),
        address,
        |CachedFunction { function, .. }| {
            let arguments = arguments(function, parameters, Extra::NONE)?;
            hip.launch_with(
                address,
                Launch { function, shape: &checked_shape(hip, function, &geometry)?, arguments },
                &stream,
                options,
            )
        },
    )
}

/// Before HIP 7, an empty grid or block is an invalid value and not an invalid configuration.
#[cold]
fn misfit(abi: Abi, geometry: &Geometry, error: crate::error::Error) -> crate::error::Error {
    let is_empty = geometry.grid.contains(&0) || geometry.block.contains(&0);
    if is_empty && abi < Abi::Hip7 { error.with_status(Status::InvalidValue) } else { error }
}

pub(in crate::api) fn checked_shape(
    hip: Call<'_>,
    function: &Function,
    geometry: &Geometry,
) -> Result<Shape> {
    geometry.shape(function).map_err(|error| misfit(hip.abi(), geometry, error))
}

/// The module API has one code for every bad size.
pub(in crate::api) fn module_shape(function: &Function, geometry: &Geometry) -> Result<Shape> {
    let is_in_range = (0..3).all(|axis| {
        geometry.grid[axis] / u64::from(geometry.block[axis].max(1)) <= MAX_GRID_SIZE[axis].into()
    });
    ensure!(is_in_range, InvalidValue, "the grid of {function} has more than {MAX_GRID_SIZE:?} blocks");
    geometry.shape(function).map_err(|error| match error.status() {
        Status::InvalidConfiguration => error.with_status(Status::InvalidValue),
        _ => error,
    })
}

fn by_handle(
    hip: Call<'_>,
    function: Handle<Function>,
    geometry: Geometry,
    given: (Parameters, Extra),
    stream: Handle<Stream>,
    options: Options,
) -> Result {
    let (stream, function) = (hip.stream(stream)?, FUNCTIONS.get(function)?);
    let arguments = arguments(&function, given.0, given.1)?;
    let launch = Launch { function: &function, shape: &module_shape(&function, &geometry)?, arguments };
    let is_uniform = (0..3).all(|axis| geometry.grid[axis].is_multiple_of(geometry.block[axis].into()));
    ensure!(
        is_uniform || !function.kernel.info.uniform_blocks,
        InvalidValue,
        "{function} was compiled for grids of whole blocks"
    );
    hip.launch_with(function.handle.0, launch, &stream, options)
}

fn cooperative() -> Options {
    Options { cooperative: Some(GridSync::default()), ..Options::default() }
}

fn extended(start: Handle<Event>, stop: Handle<Event>, flags: c_uint) -> Result<Options> {
    ensure!(flags <= ANY_ORDER, InvalidValue, "the launch flags {flags:#x} are unknown");
    Ok(Options { cooperative: None, any_order: flags == ANY_ORDER, events: [start.0, stop.0] })
}

#[entry_point(node = "4.2")]
fn hipExtLaunchKernel(
    hip: Call,
    function: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    dynamic_lds: u64,
    stream: Handle<Stream>,
    start: Handle<Event>,
    stop: Handle<Event>,
    flags: c_uint,
) -> Result {
    by_address(
        hip,
        function,
        Geometry::of_blocks(grid.0, block.0, dynamic_lds),
        parameters,
        stream,
        extended(start, stop, flags)?,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipLaunchCooperativeKernel_spt)]
fn hipLaunchCooperativeKernel(
    hip: Call,
    function: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    dynamic_lds: c_uint,
    stream: Handle<Stream>,
) -> Result {
    by_address(
        hip,
        function,
        Geometry::of_blocks(grid.0, block.0, dynamic_lds.into()),
        parameters,
        stream,
        cooperative(),
    )
}

/// A grid that is given in work-items. A block larger than the grid is cut to it.
fn of_items(items: [u32; 3], block: [u32; 3], dynamic_lds: u64) -> Geometry {
    let is_legal = block
        .iter()
        .try_fold(1u32, |size, &length| size.checked_mul(length))
        .is_some_and(|size| size <= crate::launch::MAX_BLOCK_SIZE);
    let block = if is_legal { [0, 1, 2].map(|axis| block[axis].min(items[axis])) } else { block };
    Geometry { grid: items.map(u64::from), block, dynamic_lds }
}

#[entry_point(node = "4.2")]
fn hipModuleLaunchKernel(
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
    by_handle(
        hip,
        function,
        Geometry::of_blocks([blocks_x, blocks_y, blocks_z], [block_x, block_y, block_z], dynamic_lds.into()),
        (parameters, extra),
        stream,
        Options::default(),
    )
}

#[entry_point(node = "5.5")]
fn hipModuleLaunchCooperativeKernel(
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
    by_handle(
        hip,
        function,
        Geometry::of_blocks([blocks_x, blocks_y, blocks_z], [block_x, block_y, block_z], dynamic_lds.into()),
        (parameters, Extra::NONE),
        stream,
        cooperative(),
    )
}

#[entry_point(node = "4.2", sonames = [6, 7])]
#[entry_point(node = "4.2", name = _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j)]
fn hipExtModuleLaunchKernel(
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
    by_handle(
        hip,
        function,
        of_items([items_x, items_y, items_z], [block_x, block_y, block_z], dynamic_lds),
        (parameters, extra),
        stream,
        extended(start, stop, flags)?,
    )
}

#[entry_point(node = "4.2", sonames = [6, 7])]
#[entry_point(node = "4.2", name = _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_)]
fn hipHccModuleLaunchKernel(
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
    by_handle(
        hip,
        function,
        of_items([items_x, items_y, items_z], [block_x, block_y, block_z], dynamic_lds),
        (parameters, extra),
        stream,
        extended(start, stop, 0)?,
    )
}

#[repr(C)]
pub struct LaunchAttribute {
    id: u64,
    value: [u32; 16],
}

/// `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG`, which differ in the width of one size.
#[repr(C)]
pub struct LaunchConfiguration<Size> {
    grid: Dim3,
    block: Dim3,
    dynamic_lds: Size,
    stream: Handle<Stream>,
    attributes: Array<LaunchAttribute>,
    attribute_count: c_uint,
}

impl<Size: Copy + Into<u64>> LaunchConfiguration<Size> {
    /// Every attribute but one is a hint.
    fn decode(&self) -> Result<(Geometry, Options)> {
        let mut options = Options::default();
        for attribute in self.attributes.get(self.attribute_count as usize, "the attributes")? {
            match attribute.id as u32 {
                ATTRIBUTE_COOPERATIVE if attribute.value[0] != 0 => options = cooperative(),
                0..=3 | 8..=10 => {}
                other => return Err(error!(InvalidValue, "{other} is not a hipLaunchAttributeID")),
            }
        }
        Ok((Geometry::of_blocks(self.grid.0, self.block.0, self.dynamic_lds.into()), options))
    }
}

#[entry_point(node = "6.5", sonames = [7])]
fn hipLaunchKernelExC(
    hip: Call,
    configuration: Option<&LaunchConfiguration<u64>>,
    function: Address,
    parameters: Parameters,
) -> Result {
    let configuration = required(configuration, "the configuration")?;
    let (geometry, options) = configuration.decode()?;
    by_address(hip, function, geometry, parameters, configuration.stream, options)
}

#[entry_point(node = "6.5", sonames = [7])]
fn hipDrvLaunchKernelEx(
    hip: Call,
    configuration: Option<&LaunchConfiguration<u32>>,
    function: Handle<Function>,
    parameters: Parameters,
    extra: Extra,
) -> Result {
    let configuration = required(configuration, "the configuration")?;
    let (geometry, options) = configuration.decode()?;
    by_handle(hip, function, geometry, (parameters, extra), configuration.stream, options)
}

//! Launching a kernel that the application names by its host address.

use crate::api::boundary::LentStream;
use crate::api::convert::kernel::{arguments, recode_empty, shape};
use crate::api::prelude::*;
use crate::api::types::kernel::{
    ANY_ORDER_LAUNCH, Dim3, Extra, LaunchConfiguration, Parameters, launch_attribute,
};
use crate::enqueue::{self, LaunchOptions};
use crate::event::{EVENTS, Event};
use crate::graph::kernel_node::LaunchKind;
use crate::launch::{Geometry, Launch, with_function};

/// Every `kernel<<<..>>>(..)` ends here, so this is the path that the benchmark counts.
#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipLaunchKernel_spt)]
unsafe fn hipLaunchKernel(
    hip: Call,
    function: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    dynamic_lds: u64,
    stream: Handle<Stream>,
) -> Result {
    let stream = &*launch_stream(hip, stream)?;
    with_function(
        hip.runtime,
        hip.device_of(stream),
        function,
        #[inline(always)]
        |cached| {
            let arguments = arguments(&cached.function, parameters, Extra::NONE)?;
            let shape =
                match cached
                    .last_shape
                    .for_blocks(&cached.function, grid.0, block.0, dynamic_lds)
                {
                    Ok(shape) => shape,
                    Err(error) if grid.is_empty() || block.is_empty() => {
                        return Err(recode_empty(hip.abi(), error));
                    }
                    Err(error) => return Err(error),
                };
            let launch = Launch {
                function: &cached.function,
                shape,
                arguments,
            };
            enqueue::launch(hip.runtime, stream, function, &launch)
        },
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipExtLaunchKernel(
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
    let geometry = Geometry::of_blocks(grid.0, block.0, dynamic_lds);
    launch_by_address(
        hip,
        function,
        geometry,
        parameters,
        stream,
        Variant::extended(start, stop, flags)?,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipLaunchCooperativeKernel_spt)]
unsafe fn hipLaunchCooperativeKernel(
    hip: Call,
    function: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    dynamic_lds: c_uint,
    stream: Handle<Stream>,
) -> Result {
    let geometry = Geometry::of_blocks(grid.0, block.0, dynamic_lds.into());
    launch_by_address(
        hip,
        function,
        geometry,
        parameters,
        stream,
        Variant::COOPERATIVE,
    )
}

#[entry_point(node = "6.5", sonames = [7])]
unsafe fn hipLaunchKernelExC(
    hip: Call,
    configuration: Option<&LaunchConfiguration<u64>>,
    function: Address,
    parameters: Parameters,
) -> Result {
    let configuration = required(configuration, "the configuration")?;
    let (geometry, variant) = decode(configuration)?;
    launch_by_address(
        hip,
        function,
        geometry,
        parameters,
        configuration.stream,
        variant,
    )
}

/// Before HIP 7, a launch's stale stream is an invalid value.
#[inline(always)]
pub(super) fn launch_stream(hip: Call<'_>, stream: Handle<Stream>) -> Result<LentStream> {
    hip.lend_stream(stream).map_err(|error| {
        if hip.abi() < Abi::Hip7 {
            error.with_status(Status::InvalidValue)
        } else {
            error
        }
    })
}

/// # Safety
///
/// As for [`arguments`] and [`Launch::submit`].
unsafe fn launch_by_address(
    hip: Call<'_>,
    address: Address,
    geometry: Geometry,
    parameters: Parameters,
    stream: Handle<Stream>,
    variant: Variant,
) -> Result {
    let stream = launch_stream(hip, stream)?;
    with_function(hip.runtime, hip.device_of(&stream), address, |cached| {
        let function = &cached.function;
        // SAFETY: the caller answers for the parameters.
        let arguments = unsafe { arguments(function, parameters, Extra::NONE) }?;
        let launch = Launch {
            function,
            shape: &shape(hip.abi(), function, &geometry)?,
            arguments,
        };
        // SAFETY: the caller answers for the kernel.
        unsafe { enqueue::launch_with(hip.runtime, &stream, address, launch, &variant.options()?) }
    })
}

/// [`LaunchOptions`] whose events have not been looked up yet, because HIP checks those last.
#[derive(Clone, Copy)]
pub(super) struct Variant {
    kind: LaunchKind,
    in_any_order: bool,
    start: Handle<Event>,
    stop: Handle<Event>,
}

impl Variant {
    pub const PLAIN: Self = Self {
        kind: LaunchKind::Plain,
        in_any_order: false,
        start: Handle::NULL,
        stop: Handle::NULL,
    };
    pub const COOPERATIVE: Self = Self {
        kind: LaunchKind::Cooperative,
        ..Self::PLAIN
    };

    /// The variant of the `hipExt…` launches. Either event may be null.
    pub fn extended(start: Handle<Event>, stop: Handle<Event>, flags: c_uint) -> Result<Self> {
        ensure!(
            flags <= ANY_ORDER_LAUNCH,
            InvalidValue,
            "the launch flags {flags:#x} are unknown"
        );
        Ok(Self {
            kind: LaunchKind::Plain,
            in_any_order: flags == ANY_ORDER_LAUNCH,
            start,
            stop,
        })
    }

    pub fn options(self) -> Result<LaunchOptions> {
        let look_up = |event: Handle<Event>| {
            if event.is_null() {
                Ok(None)
            } else {
                EVENTS.get(event).map(Some)
            }
        };
        Ok(LaunchOptions {
            kind: self.kind,
            in_any_order: self.in_any_order,
            record_before: look_up(self.start)?,
            record_after: look_up(self.stop)?,
        })
    }
}

/// # Safety
///
/// The configuration must have as many attributes as it says.
pub(super) unsafe fn decode<Size: Copy + Into<u64>>(
    given: &LaunchConfiguration<Size>,
) -> Result<(Geometry, Variant)> {
    use launch_attribute::*;
    let mut variant = Variant::PLAIN;
    // SAFETY: the caller's promise.
    for attribute in unsafe {
        given
            .attributes
            .get(given.attribute_count as usize, "the attributes")
    }? {
        match attribute.id {
            COOPERATIVE if attribute.value[0] != 0 => variant = Variant::COOPERATIVE,
            COOPERATIVE | IGNORE => {}
            // These are hints.
            ACCESS_POLICY_WINDOW
            | SYNCHRONIZATION_POLICY
            | PRIORITY
            | MEM_SYNC_DOMAIN_MAP
            | MEM_SYNC_DOMAIN => {}
            other => {
                return Err(error!(
                    InvalidValue,
                    "{other} is not a hipLaunchAttributeID"
                ));
            }
        }
    }
    Ok((
        Geometry::of_blocks(given.grid.0, given.block.0, given.dynamic_lds.into()),
        variant,
    ))
}

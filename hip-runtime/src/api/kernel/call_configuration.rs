//! The calls that the compiler writes for `<<<` and `>>>`, and the old way to launch, one argument
//! at a time.

use std::cell::Cell;

use hsa_backend::Arguments;

use super::launch::launch_stream;
use crate::api::convert::kernel::shape;
use crate::api::prelude::*;
use crate::api::types::kernel::Dim3;
use crate::launch::configuration::{self, Configuration};
use crate::launch::{Geometry, Launch};
use crate::{code, enqueue};

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipConfigureCall)]
#[inline(always)]
fn __hipPushCallConfiguration(
    _: &EntryPoint,
    grid: Dim3,
    block: Dim3,
    dynamic_lds: u64,
    stream: Handle<Stream>,
) -> Status {
    configuration::push(Configuration {
        grid: grid.0,
        block: block.0,
        dynamic_lds,
        stream,
    });
    Status::Success
}

#[entry_point(node = "4.2")]
#[inline(always)]
fn __hipPopCallConfiguration(
    _: &EntryPoint,
    grid: Out<Dim3>,
    block: Out<Dim3>,
    dynamic_lds: Out<u64>,
    stream: Out<Handle<Stream>>,
) -> Status {
    let popped = configuration::pop(|configuration| {
        grid.offer(Dim3(configuration.get().grid));
        block.offer(Dim3(configuration.get().block));
        dynamic_lds.offer(configuration.get().dynamic_lds);
        stream.offer(configuration.get().stream);
    });
    if popped.is_some() {
        Status::Success
    } else {
        Status::MissingConfiguration
    }
}

#[entry_point(node = "4.2")]
unsafe fn hipSetupArgument(_: Query, value: Array<u8>, size: usize, offset: usize) -> Result {
    configuration::set_argument(offset, value.get(size, "the argument")?)
}

#[entry_point(node = "4.2")]
unsafe fn hipLaunchByPtr(hip: Call, address: Address) -> Result {
    let bytes = configuration::take_arguments();
    let Some(configuration) = configuration::pop(Cell::get) else {
        return Err(error!(
            MissingConfiguration,
            "hipConfigureCall must come first"
        ));
    };
    let stream = launch_stream(hip, configuration.stream)?;
    let function = code::function_of(hip.runtime.devices, hip.device_of(&stream), address)?;
    let geometry = Geometry::of_blocks(
        configuration.grid,
        configuration.block,
        configuration.dynamic_lds,
    );
    let shape = &shape(hip.abi(), &function, &geometry)?;
    let launch = Launch {
        function: &function,
        shape,
        arguments: Arguments::packed(&bytes),
    };
    enqueue::launch(hip.runtime, &stream, address, &launch)
}

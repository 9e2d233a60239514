//! Launching one kernel on each of several devices in one call.

use crate::api::convert::kernel::{arguments, module_shape, shape};
use crate::api::prelude::*;
use crate::api::types::kernel::{
    Extra, LaunchParameters, ModuleLaunchParameters, Parameters, multi_device_flag,
};
use crate::code::{self, FUNCTIONS, Function};
use crate::launch::{Geometry, Joins, Launch, MultiDeviceLaunch};

#[entry_point(node = "4.2")]
unsafe fn hipExtLaunchMultiKernelMultiDevice(
    hip: Call,
    list: Array<LaunchParameters>,
    count: c_int,
    flags: c_uint,
) -> Result {
    let entries = by_address(hip, list.get(checked_count(hip, count)?, "the launches")?)?;
    let joins = joins(flags)?;
    assemble(hip, entries)?.submit(hip.runtime, joins)
}

#[entry_point(node = "4.2")]
unsafe fn hipLaunchCooperativeKernelMultiDevice(
    hip: Call,
    list: Array<LaunchParameters>,
    count: c_int,
    flags: c_uint,
) -> Result {
    let entries = by_address(hip, list.get(checked_count(hip, count)?, "the launches")?)?;
    let joins = joins(flags)?;
    assemble(hip, entries)?.submit_cooperative(hip.runtime, joins)
}

#[entry_point(node = "5.5")]
unsafe fn hipModuleLaunchCooperativeKernelMultiDevice(
    hip: Call,
    list: Array<ModuleLaunchParameters>,
    count: c_int,
    flags: c_uint,
) -> Result {
    let entries = by_handle(hip, list.get(checked_count(hip, count)?, "the launches")?)?;
    let joins = joins(flags)?;
    assemble(hip, entries)?.submit_cooperative(hip.runtime, joins)
}

/// One element of the list, with its stream and its kernel looked up.
struct Entry {
    stream: Arc<Stream>,
    function: Arc<Function>,
    geometry: Geometry,
    parameters: Parameters,
}

fn checked_count(hip: Call<'_>, count: c_int) -> Result<usize> {
    let devices = hip.runtime.devices.count();
    ensure!(
        (1..=devices as c_int).contains(&count),
        InvalidValue,
        "there cannot be {count} launches on {devices} devices"
    );
    Ok(count as usize)
}

fn by_address(hip: Call<'_>, list: &[LaunchParameters]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for given in list {
        let stream = hip.uncaptured(given.stream)?;
        let function =
            code::function_of(hip.runtime.devices, hip.device_of(&stream), given.function)?;
        let geometry = Geometry::of_blocks(given.grid.0, given.block.0, given.dynamic_lds);
        entries.push(Entry {
            stream,
            function,
            geometry,
            parameters: given.parameters,
        });
    }
    Ok(entries)
}

fn by_handle(hip: Call<'_>, list: &[ModuleLaunchParameters]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for given in list {
        let stream = hip.uncaptured(given.stream)?;
        let function = FUNCTIONS.get(given.function)?;
        let geometry = Geometry::of_blocks(given.grid.0, given.block.0, given.dynamic_lds.into());
        module_shape(&function, &geometry)?;
        entries.push(Entry {
            stream,
            function,
            geometry,
            parameters: given.parameters,
        });
    }
    Ok(entries)
}

fn joins(flags: c_uint) -> Result<Joins> {
    use multi_device_flag::{NO_POST_SYNC, NO_PRE_SYNC};
    ensure!(
        flags & !(NO_PRE_SYNC | NO_POST_SYNC) == 0,
        InvalidValue,
        "the flags {flags:#x} are unknown"
    );
    Ok(Joins {
        before: flags & NO_PRE_SYNC == 0,
        after: flags & NO_POST_SYNC == 0,
    })
}

/// # Safety
///
/// As for [`arguments`], for each entry.
unsafe fn assemble(hip: Call<'_>, entries: Vec<Entry>) -> Result<MultiDeviceLaunch> {
    let mut all = MultiDeviceLaunch::default();
    for Entry {
        stream,
        function,
        geometry,
        parameters,
    } in entries
    {
        all.add(stream, geometry, || {
            // SAFETY: the caller answers for the parameters.
            let arguments = unsafe { arguments(&function, parameters, Extra::NONE) }?;
            let shape = &shape(hip.abi(), &function, &geometry)?;
            Ok(Launch {
                function: &function,
                shape,
                arguments,
            }
            .to_owned_launch())
        })?;
    }
    Ok(all)
}

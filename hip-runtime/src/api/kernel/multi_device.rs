//! Launching one kernel on each of several devices in one call.

use device_rocm::Caching;
use hsa_backend::GridSync;

use crate::api::kernel::arguments::{Extra, Parameters, arguments};
use crate::api::kernel::launch::{Options, checked_shape, module_shape};
use crate::api::prelude::*;
use crate::code::{self, FUNCTIONS, Function};
use crate::launch::{Geometry, Launch};
use crate::stream::Role;

const NO_PRE_SYNC: c_uint = 1;
const NO_POST_SYNC: c_uint = 2;

/// `hipLaunchParams`.
#[repr(C)]
pub struct LaunchParameters {
    function: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    dynamic_lds: u64,
    stream: Handle<Stream>,
}

/// `hipFunctionLaunchParams`.
#[repr(C)]
pub struct ModuleLaunchParameters {
    function: Handle<Function>,
    grid: Dim3,
    block: Dim3,
    dynamic_lds: c_uint,
    stream: Handle<Stream>,
    parameters: Parameters,
}

struct Part {
    stream: Arc<Stream>,
    function: Arc<Function>,
    geometry: Geometry,
    parameters: Parameters,
}

impl LaunchParameters {
    fn part(&self, hip: Call<'_>) -> Result<Part> {
        let stream = hip.uncaptured(self.stream)?;
        let function = code::function_of(hip.devices, hip.device_of(&stream), self.function)?;
        Ok(Part {
            stream,
            function,
            geometry: Geometry::of_blocks(self.grid.0, self.block.0, self.dynamic_lds),
            parameters: self.parameters,
        })
    }
}

impl ModuleLaunchParameters {
    fn part(&self, hip: Call<'_>) -> Result<Part> {
        let geometry = Geometry::of_blocks(self.grid.0, self.block.0, self.dynamic_lds.into());
        let part = Part {
            stream: hip.uncaptured(self.stream)?,
            function: FUNCTIONS.get(self.function)?,
            geometry,
            parameters: self.parameters,
        };
        module_shape(&part.function, &geometry)?;
        Ok(part)
    }
}

fn parts<T>(
    hip: Call<'_>,
    list: Array<T>,
    count: c_int,
    part: impl Fn(&T, Call<'_>) -> Result<Part>,
) -> Result<Vec<Part>> {
    ensure!(
        (1..=hip.devices.count() as c_int).contains(&count),
        InvalidValue,
        "there cannot be {count} launches on {} devices",
        hip.devices.count()
    );
    list.get(count as usize, "the launches")?.iter().map(|entry| part(entry, hip)).collect()
}

/// Makes each stream wait for all the others.
fn join(parts: &[Part]) -> Result {
    let markers = parts.iter().map(|part| part.stream.record()).collect::<coxa_core::Result<Vec<_>>>()?;
    Ok(parts
        .iter()
        .try_for_each(|part| markers.iter().flatten().try_for_each(|marker| part.stream.wait_for(marker)))?)
}

fn launch_all(hip: Call<'_>, parts: &[Part], flags: c_uint, is_cooperative: bool) -> Result {
    ensure!(flags <= NO_PRE_SYNC | NO_POST_SYNC, InvalidValue, "the flags {flags:#x} are unknown");
    let mut launches = Vec::new();
    for (index, Part { stream, function, geometry, parameters }) in parts.iter().enumerate() {
        ensure!(
            stream.role != Role::Null,
            InvalidHandle,
            "a launch on several devices cannot use the null stream"
        );
        let device = stream.device_index();
        ensure!(
            parts[..index].iter().all(|other| other.stream.device_index() != device),
            InvalidDevice,
            "two launches are on device {device}"
        );
        let is_alike = (geometry.grid, geometry.block, geometry.dynamic_lds)
            == (parts[0].geometry.grid, parts[0].geometry.block, parts[0].geometry.dynamic_lds);
        let same_model = function.device.info.model.target == parts[0].function.device.info.model.target;
        ensure!(is_alike || !same_model, InvalidValue, "GPUs of one model must get launches of one size");
        let arguments = arguments(function, *parameters, Extra::NONE)?;
        launches.push(
            Launch { function, shape: &checked_shape(hip, function, geometry)?, arguments }.to_owned_launch(),
        );
        if is_cooperative {
            launches[index].borrow().check_cooperative()?;
        }
    }
    // The words at which the grids meet. New memory is zeroed.
    let shared = is_cooperative.then(|| hip.system.host_memory(8, Caching::Uncached)).transpose()?;
    if flags & NO_PRE_SYNC == 0 {
        join(parts)?;
    }
    let items: Vec<_> = parts.iter().map(|part| part.geometry.work_items()).collect();
    let outcome = launches.into_iter().enumerate().try_for_each(|(index, launch)| {
        let mut options = Options::default();
        options.cooperative = shared.as_ref().map(|shared| GridSync {
            shared: shared.address(),
            index: index as u32,
            count: parts.len() as u32,
            items_before: items[..index].iter().sum(),
            items_total: items.iter().sum(),
        });
        hip.launch_with(launch.function.handle.0, launch.borrow(), &parts[index].stream, options)
    });
    let mut devices = coxa_core::GpuSet::EMPTY;
    parts.iter().for_each(|part| devices.insert(part.function.device.index()));
    hip.devices.drop_after_work(devices, shared);
    outcome?;
    if flags & NO_POST_SYNC == 0 { join(parts) } else { Ok(()) }
}

#[entry_point(node = "4.2")]
fn hipExtLaunchMultiKernelMultiDevice(
    hip: Call,
    list: Array<LaunchParameters>,
    count: c_int,
    flags: c_uint,
) -> Result {
    launch_all(hip, &parts(hip, list, count, LaunchParameters::part)?, flags, false)
}

#[entry_point(node = "4.2")]
fn hipLaunchCooperativeKernelMultiDevice(
    hip: Call,
    list: Array<LaunchParameters>,
    count: c_int,
    flags: c_uint,
) -> Result {
    launch_all(hip, &parts(hip, list, count, LaunchParameters::part)?, flags, true)
}

#[entry_point(node = "5.5")]
fn hipModuleLaunchCooperativeKernelMultiDevice(
    hip: Call,
    list: Array<ModuleLaunchParameters>,
    count: c_int,
    flags: c_uint,
) -> Result {
    launch_all(hip, &parts(hip, list, count, ModuleLaunchParameters::part)?, flags, true)
}

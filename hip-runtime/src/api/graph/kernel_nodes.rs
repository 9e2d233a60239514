//! Kernel nodes and their attributes.

use super::*;
use crate::api::kernel::arguments::{Extra, Parameters, arguments};
use crate::api::kernel::launch::checked_shape;
use crate::code;
use crate::graph::KernelWork;
use crate::launch::{Geometry, Launch, OwnedLaunch};

const ACCESS_WINDOW: u32 = 1;
const COOPERATIVE: u32 = 2;
const PRIORITY: u32 = 8;

/// `hipKernelNodeParams`.
#[repr(C)]
pub struct KernelParameters {
    block: Dim3,
    extra: Extra,
    function: Address,
    grid: Dim3,
    parameters: Parameters,
    dynamic_lds: c_uint,
}

/// `hipAccessPolicyWindow`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AccessWindow {
    address: Address,
    hit_property: u32,
    hit_ratio: f32,
    miss_property: u32,
    size: u64,
}

/// A node's attributes, as they were set. All but `cooperative` are hints that AMD GPUs have no use for.
#[derive(Clone, Copy, Default)]
struct Attributes {
    window: AccessWindow,
    cooperative: c_int,
    priority: c_int,
}

#[derive(Clone)]
struct Description {
    /// What the application calls the function.
    identity: u64,
    /// The address of each argument in the node's own copy.
    pointers: Arc<[u64]>,
    attributes: Attributes,
}

fn task_of(launch: OwnedLaunch, identity: u64, attributes: Attributes) -> Task {
    let (start, info) = (launch.arguments.as_ptr() as u64, &launch.function.kernel.info);
    let pointers = info.parameters.iter().map(|parameter| start + u64::from(parameter.offset)).collect();
    let kernel = KernelWork { launch, is_cooperative: attributes.cooperative != 0 };
    Task::described(Work::Kernel(Arc::new(kernel)), Description { identity, pointers, attributes })
}

pub(in crate::api) fn launch_task(identity: u64, launch: &Launch<'_>, is_cooperative: bool) -> Task {
    task_of(
        launch.to_owned_launch(),
        identity,
        Attributes { cooperative: is_cooperative.into(), ..Attributes::default() },
    )
}

pub(super) fn kernel_task(hip: Call<'_>, given: Option<&KernelParameters>) -> Result<Task> {
    let given = required(given, "the parameters")?;
    let function = code::function_of(
        hip.devices,
        hip.current(),
        required(Some(given.function).filter(|&at| at != 0), "the function")?,
    )?;
    let geometry = Geometry::of_blocks(given.grid.0, given.block.0, given.dynamic_lds.into());
    let arguments = arguments(&function, given.parameters, given.extra)?;
    let launch = Launch { function: &function, shape: &checked_shape(hip, &function, &geometry)?, arguments };
    Ok(launch_task(given.function, &launch, false))
}

fn parts(task: &Task) -> Result<(&KernelWork, &Description)> {
    match &task.work {
        Work::Kernel(kernel) => Ok((kernel, task.description()?)),
        _ => Err(task.wrong_kind()),
    }
}

fn with_attributes(task: &Task, attributes: Attributes) -> Result<Task> {
    let (kernel, description) = parts(task)?;
    Ok(task_of(kernel.launch.clone(), description.identity, attributes))
}

fn attributes_of(node: Handle<Node>) -> Result<Attributes> {
    Ok(Graph::of(node)?.task(node)?.description::<Description>()?.attributes)
}

fn set_attributes(node: Handle<Node>, attributes: Attributes) -> Result {
    let graph = Graph::of(node)?;
    graph.set_task(node, with_attributes(&graph.task(node)?, attributes)?)
}

/// New parameters leave a kernel node's attributes as they were.
pub(super) fn keep_attributes(old: &Task, new: Task) -> Result<Task> {
    if old.kind() == NodeKind::Kernel { with_attributes(&new, parts(old)?.1.attributes) } else { Ok(new) }
}

#[entry_point(node = "4.3")]
fn hipGraphAddKernelNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&KernelParameters>,
) -> Result {
    add(node, graph, after, count, || kernel_task(hip, given))
}

#[entry_point(node = "4.4")]
fn hipGraphKernelNodeSetParams(hip: Call, node: Handle<Node>, given: Option<&KernelParameters>) -> Result {
    set(node, || kernel_task(hip, given))
}

#[entry_point(node = "4.4")]
fn hipGraphExecKernelNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&KernelParameters>,
) -> Result {
    set_in_exec(hip, exec, node, || kernel_task(hip, given))
}

#[entry_point(node = "4.4")]
fn hipGraphKernelNodeGetParams(_: Call, node: Handle<Node>, answer: Out<KernelParameters>) -> Result {
    get(node, NodeKind::Kernel, answer, |task| {
        let (kernel, description) = parts(task)?;
        let sizes = kernel.launch.shape.sizes();
        let block = sizes.block.map(u32::from);
        Ok(KernelParameters {
            block: Dim3(block),
            extra: Extra::NONE,
            function: description.identity,
            grid: Dim3([0, 1, 2].map(|axis| sizes.grid[axis].div_ceil(block[axis]))),
            parameters: Parameters(description.pointers.as_ptr().cast()),
            dynamic_lds: sizes.dynamic_lds,
        })
    })
}

#[entry_point(node = "5.0")]
fn hipGraphKernelNodeGetAttribute(
    _: Call,
    node: Handle<Node>,
    attribute: u32,
    value: Array<AccessWindow>,
) -> Result {
    let attributes = attributes_of(node)?;
    let written = match attribute {
        ACCESS_WINDOW => value.write(1, "the value", [attributes.window]),
        COOPERATIVE => value.cast().write(1, "the value", [attributes.cooperative]),
        PRIORITY => value.cast().write(1, "the value", [attributes.priority]),
        _ => Err(error!(InvalidValue, "a kernel node has no attribute {}", attribute as i32)),
    };
    written.map(drop)
}

#[entry_point(node = "5.0")]
fn hipGraphKernelNodeSetAttribute(
    _: Call,
    node: Handle<Node>,
    attribute: u32,
    value: Array<AccessWindow>,
) -> Result {
    let (mut attributes, number) = (attributes_of(node)?, value.cast::<c_int>().get(1, "the value")?[0]);
    match attribute {
        ACCESS_WINDOW => attributes.window = value.get(1, "the value")?[0].checked()?,
        COOPERATIVE => attributes.cooperative = number,
        PRIORITY if (-1..=1).contains(&number) => attributes.priority = number,
        _ => {
            return Err(error!(
                InvalidValue,
                "a kernel node's attribute {} cannot be {number}", attribute as i32
            ));
        }
    }
    set_attributes(node, attributes)
}

impl AccessWindow {
    /// Devices report that a window can have no bytes.
    fn checked(self) -> Result<Self> {
        const PERSISTING: u32 = 2;
        ensure!((0.0..=1.0).contains(&self.hit_ratio), InvalidValue, "the hit ratio must be from 0 to 1");
        ensure!(self.miss_property != PERSISTING, InvalidValue, "a miss cannot persist");
        ensure!(
            self.size == 0,
            InvalidValue,
            "the window is larger than accessPolicyMaxWindowSize, which is 0"
        );
        Ok(self)
    }
}

#[entry_point(node = "5.3")]
fn hipGraphKernelNodeCopyAttributes(_: Call, from: Handle<Node>, to: Handle<Node>) -> Result {
    set_attributes(to, attributes_of(from)?)
}

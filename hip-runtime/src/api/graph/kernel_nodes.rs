//! Kernel nodes and their attributes.

use super::*;
use crate::api::launch::{Extra, Parameters, arguments};
use crate::code;
use crate::graph::KernelWork;
use crate::launch::{Geometry, Launch};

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

/// The attributes that are hints, which AMD GPUs have no use for.
#[derive(Clone, Copy, Default)]
struct Hints {
    window: AccessWindow,
    priority: c_int,
}

#[derive(Clone)]
struct Description {
    /// What the application calls the function.
    identity: u64,
    /// The address of each argument in the node's own copy.
    pointers: Arc<[u64]>,
    hints: Hints,
}

fn task_of(kernel: KernelWork, identity: u64, hints: Hints) -> Task {
    let (start, info) = (kernel.launch.arguments.as_ptr() as u64, &kernel.launch.function.kernel.info);
    let pointers = info.parameters.iter().map(|parameter| start + u64::from(parameter.offset)).collect();
    Task::described(Work::Kernel(Arc::new(kernel)), Description { identity, pointers, hints })
}

pub(in crate::api) fn launch_task(identity: u64, launch: &Launch<'_>, is_cooperative: bool) -> Task {
    task_of(KernelWork { launch: launch.keep(), is_cooperative }, identity, Hints::default())
}

pub(super) fn kernel_task(hip: Call<'_>, given: Option<&KernelParameters>) -> Result<Task> {
    let given = required(given, "the parameters")?;
    let function = code::function_of(
        hip.runtime,
        hip.current(),
        required(Some(given.function).filter(|&at| at != 0), "the function")?,
    )?;
    let geometry = Geometry::of_blocks(given.grid.0, given.block.0, given.dynamic_lds.into());
    let launch = Launch::new(&function, &geometry, arguments(&function, given.parameters, given.extra)?)?;
    Ok(launch_task(given.function, &launch, false))
}

fn parts(task: &Task) -> Result<(&KernelWork, &Description)> {
    match &task.work {
        Work::Kernel(kernel) => Ok((kernel, task.description()?)),
        _ => Err(task.wrong_kind()),
    }
}

fn with_attributes(task: &Task, is_cooperative: bool, hints: Hints) -> Result<Task> {
    let (kernel, description) = parts(task)?;
    Ok(task_of(KernelWork { launch: kernel.launch.clone(), is_cooperative }, description.identity, hints))
}

/// New parameters leave a kernel node's attributes as they were.
pub(super) fn keep_attributes(old: &Task, new: Task) -> Task {
    let Work::Kernel(kernel) = &old.work else { return new };
    parts(old).and_then(|(_, old)| with_attributes(&new, kernel.is_cooperative, old.hints)).unwrap_or(new)
}

node_calls! {
    hipGraphAddKernelNode, hipGraphKernelNodeSetParams, hipGraphExecKernelNodeSetParams:
        |hip, given: Option<&KernelParameters>| kernel_task(hip, given);
}

pub extern "C" fn hipGraphKernelNodeGetParams(node: Handle<Node>, answer: Out<KernelParameters>) -> Status {
    call(|_| {
        get(node, NodeKind::Kernel, answer, |task| {
            let (kernel, description) = parts(task)?;
            let dispatch = kernel.launch.borrow().dispatch;
            let block = dispatch.block.map(u32::from);
            Ok(KernelParameters {
                block: Dim3(block),
                extra: Extra::NONE,
                function: description.identity,
                grid: Dim3([0, 1, 2].map(|axis| dispatch.grid[axis].div_ceil(block[axis]))),
                parameters: Parameters(description.pointers.as_ptr().cast()),
                dynamic_lds: dispatch.dynamic_lds,
            })
        })
    })
}

pub extern "C" fn hipGraphKernelNodeGetAttribute(
    node: Handle<Node>,
    attribute: u32,
    value: Array<AccessWindow>,
) -> Status {
    call(|_| {
        let task = Graph::of(node)?.task(node)?;
        let (kernel, Description { hints, .. }) = parts(&task)?;
        let written = match attribute {
            ACCESS_WINDOW => value.write(1, "the value", [hints.window]),
            COOPERATIVE => value.cast().write(1, "the value", [c_int::from(kernel.is_cooperative)]),
            PRIORITY => value.cast().write(1, "the value", [hints.priority]),
            _ => Err(error!(InvalidValue, "a kernel node has no attribute {}", attribute as i32)),
        };
        written.map(drop)
    })
}

pub extern "C" fn hipGraphKernelNodeSetAttribute(
    node: Handle<Node>,
    attribute: u32,
    value: Array<AccessWindow>,
) -> Status {
    call(|_| {
        let graph = Graph::of(node)?;
        let (task, number) = (graph.task(node)?, value.cast::<c_int>().get(1, "the value")?[0]);
        let (kernel, &Description { mut hints, .. }) = parts(&task)?;
        let mut is_cooperative = kernel.is_cooperative;
        match attribute {
            ACCESS_WINDOW => hints.window = value.get(1, "the value")?[0].checked()?,
            COOPERATIVE => is_cooperative = number != 0,
            PRIORITY if (-1..=1).contains(&number) => hints.priority = number,
            _ => {
                return Err(error!(
                    InvalidValue,
                    "a kernel node's attribute {} cannot be {number}", attribute as i32
                ));
            }
        }
        graph.set_task(node, with_attributes(&task, is_cooperative, hints)?)
    })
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

pub extern "C" fn hipGraphKernelNodeCopyAttributes(from: Handle<Node>, to: Handle<Node>) -> Status {
    call(|_| {
        let (source, graph) = (Graph::of(from)?.task(from)?, Graph::of(to)?);
        let (kernel, description) = parts(&source)?;
        graph.set_task(to, with_attributes(&graph.task(to)?, kernel.is_cooperative, description.hints)?)
    })
}

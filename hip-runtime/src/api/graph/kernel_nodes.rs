//! Kernel nodes and their attributes.

use super::nodes::*;
use crate::api::convert::kernel::{arguments, shape};
use crate::api::prelude::*;
use crate::api::types::graph::{ACCESS_PERSISTING, AccessWindow, KernelParameters};
use crate::api::types::kernel::{Dim3, Extra, Parameters, launch_attribute};
use crate::api::types::stream::{GREATEST_PRIORITY, LEAST_PRIORITY};
use crate::code;
use crate::graph::kernel_node::{self, Attributes, CacheHint, LaunchKind};
use crate::launch::{Geometry, Launch};

/// # Safety
///
/// As for [`arguments`].
pub(super) unsafe fn kernel_task(hip: Call<'_>, given: Option<&KernelParameters>) -> Result<Task> {
    let given = required(given, "the parameters")?;
    ensure!(
        given.function != 0,
        InvalidValue,
        "the pointer to the function is null"
    );
    let function = code::function_of(hip.runtime.devices, hip.current(), given.function)?;
    let geometry = Geometry::of_blocks(given.grid.0, given.block.0, given.dynamic_lds.into());
    // SAFETY: the caller answers for the parameters.
    let arguments = unsafe { arguments(&function, given.parameters, given.extra) }?;
    let launch = Launch {
        function: &function,
        shape: &shape(hip.abi(), &function, &geometry)?,
        arguments,
    };
    Ok(kernel_node::task(given.function, launch, LaunchKind::Plain))
}

#[entry_point(node = "4.3")]
unsafe fn hipGraphAddKernelNode(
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
unsafe fn hipGraphKernelNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    given: Option<&KernelParameters>,
) -> Result {
    set(node, || kernel_task(hip, given))
}

#[entry_point(node = "4.4")]
unsafe fn hipGraphExecKernelNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&KernelParameters>,
) -> Result {
    set_in_exec(exec, node, || kernel_task(hip, given))
}

#[entry_point(node = "4.4")]
fn hipGraphKernelNodeGetParams(
    _: Call,
    node: Handle<Node>,
    answer: Out<KernelParameters>,
) -> Result {
    get(node, answer, |task| {
        let (kernel, description) = kernel_node::parts(task).ok()?;
        let sizes = kernel.launch.shape.sizes();
        let block = sizes.block.map(u32::from);
        Some(KernelParameters {
            block: Dim3(block),
            extra: Extra::NONE,
            function: description.identity,
            grid: Dim3([0, 1, 2].map(|axis| sizes.grid[axis].div_ceil(block[axis]))),
            parameters: Parameters(description.argument_pointers.as_ptr().cast()),
            dynamic_lds: sizes.dynamic_lds,
        })
    })
}

/// `value` is a union of a window and an `int`.
#[entry_point(node = "5.0")]
unsafe fn hipGraphKernelNodeGetAttribute(
    _: Call,
    node: Handle<Node>,
    attribute: u32,
    value: Array<AccessWindow>,
) -> Result {
    let attributes = attributes_of(node)?;
    match attribute {
        launch_attribute::ACCESS_POLICY_WINDOW => {
            let CacheHint {
                address,
                hit_property,
                hit_ratio,
                miss_property,
            } = attributes.cache_hint;
            value.write_one(
                "the value",
                AccessWindow {
                    address,
                    hit_property,
                    hit_ratio,
                    miss_property,
                    size: 0,
                },
            )
        }
        launch_attribute::COOPERATIVE => {
            value.cast().write_one("the value", attributes.cooperative)
        }
        launch_attribute::PRIORITY => value.cast().write_one("the value", attributes.priority),
        _ => Err(error!(
            InvalidValue,
            "a kernel node has no attribute {}", attribute as i32
        )),
    }
}

/// `value` is a union of a window and an `int`.
#[entry_point(node = "5.0")]
unsafe fn hipGraphKernelNodeSetAttribute(
    _: Call,
    node: Handle<Node>,
    attribute: u32,
    value: Array<AccessWindow>,
) -> Result {
    let mut attributes = attributes_of(node)?;
    let number = value.cast::<c_int>().read_one("the value")?;
    match attribute {
        launch_attribute::ACCESS_POLICY_WINDOW => {
            attributes.cache_hint = cache_hint(value.read_one("the value")?)?
        }
        launch_attribute::COOPERATIVE => attributes.cooperative = number,
        launch_attribute::PRIORITY if (GREATEST_PRIORITY..=LEAST_PRIORITY).contains(&number) => {
            attributes.priority = number
        }
        _ => {
            return Err(error!(
                InvalidValue,
                "a kernel node's attribute {} cannot be {number}", attribute as i32
            ));
        }
    }
    set_attributes(node, attributes)
}

#[entry_point(node = "5.3")]
fn hipGraphKernelNodeCopyAttributes(_: Call, from: Handle<Node>, to: Handle<Node>) -> Result {
    set_attributes(to, attributes_of(from)?)
}

fn attributes_of(node: Handle<Node>) -> Result<Attributes> {
    let task = Graph::of(node)?.task(node)?;
    let (_, description) = kernel_node::parts(&task)?;
    Ok(description.attributes)
}

fn set_attributes(node: Handle<Node>, attributes: Attributes) -> Result {
    let graph = Graph::of(node)?;
    graph.set_task(
        node,
        kernel_node::with_attributes(&graph.task(node)?, attributes)?,
    )
}

fn cache_hint(window: AccessWindow) -> Result<CacheHint> {
    let AccessWindow {
        address,
        hit_property,
        hit_ratio,
        miss_property,
        size,
    } = window;
    ensure!(
        (0.0..=1.0).contains(&hit_ratio),
        InvalidValue,
        "the hit ratio must be from 0 to 1"
    );
    ensure!(
        miss_property != ACCESS_PERSISTING,
        InvalidValue,
        "a miss cannot persist"
    );
    ensure!(
        size == 0,
        InvalidValue,
        "the window is larger than accessPolicyMaxWindowSize, which is 0"
    );
    Ok(CacheHint {
        address,
        hit_property,
        hit_ratio,
        miss_property,
    })
}

//! Nodes that allocate and free memory, and the memory that graphs hold.

use coxa_core::memory::Shrinker;
use device_rocm::Access;

use super::nodes::*;
use crate::api::convert::memory::{access, device_at, device_of_pool};
use crate::api::prelude::*;
use crate::api::types::graph::{AllocationParameters, graph_memory_attribute};
use crate::api::types::memory::{AccessDescription, Location, PoolProperties, allocation_type};
use crate::graph::memory_nodes;
use crate::memory::PlannedAllocation;

/// What the application said of an allocation node. A captured one has no description.
struct Description {
    properties: PoolProperties,
    access: Vec<AccessDescription>,
}

/// Adds an allocation node, and returns the allocation's address.
///
/// # Safety
///
/// Unless they are null, `after` and the access descriptions must have as many elements as their
/// counts say.
pub(super) unsafe fn add_allocation(
    hip: Call<'_>,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: &AllocationParameters,
) -> Result<Address> {
    let device = device_of_pool(hip, &given.properties)?;
    ensure!(
        given.access_count <= hip.runtime.devices.count(),
        InvalidValue,
        "there are more access descriptions than devices"
    );
    // SAFETY: the caller's promise.
    let descriptions = unsafe {
        given
            .access
            .get(given.access_count, "the access descriptions")
    }?;
    let mut peers = Vec::new();
    for description in descriptions {
        let peer = device_at(hip, description.location)?;
        if access(description.flags)?.is_some() && peer.index() != device.index() {
            hip.runtime
                .machine
                .check_reach(peer.index(), device.index())?;
            peers.push(peer);
        }
    }
    let planned = PlannedAllocation::new(hip.runtime.memory.graphs.on(device), given.size, peers)?;
    let description = Description {
        properties: given.properties,
        access: descriptions.to_vec(),
    };
    let task = Task::described(Work::Allocate(planned.clone()), description);
    // SAFETY: the caller's promise.
    unsafe { add(node, graph, after, count, || Ok(task)) }?;
    // It has an address only now that it is in a graph.
    Ok(planned.address())
}

#[entry_point(node = "5.5")]
unsafe fn hipGraphAddMemAllocNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: InOut<AllocationParameters>,
) -> Result {
    let mut parameters = given.read("the parameters")?;
    parameters.address = add_allocation(hip, node, graph, after, count, &parameters)?;
    given.write(parameters);
    Ok(())
}

#[entry_point(node = "5.5")]
fn hipGraphMemAllocNodeGetParams(
    _: Call,
    node: Handle<Node>,
    answer: Out<AllocationParameters>,
) -> Result {
    get(node, answer, |task| {
        let Work::Allocate(planned) = &task.work else {
            return None;
        };
        let (properties, access) = match task.description::<Description>() {
            Ok(given) => (given.properties, &given.access[..]),
            Err(_) => (default_properties(planned.device.index()), &[][..]),
        };
        Some(AllocationParameters {
            properties,
            access: Array::of(access),
            access_count: access.len(),
            size: planned.size,
            address: planned.address(),
        })
    })
}

fn default_properties(device: usize) -> PoolProperties {
    PoolProperties {
        allocation_type: allocation_type::PINNED,
        location: Location::of(device),
        ..Default::default()
    }
}

#[entry_point(node = "5.5")]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipDrvGraphAddMemFreeNode)]
unsafe fn hipGraphAddMemFreeNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    address: Address,
) -> Result {
    add(node, graph, after, count, || {
        Ok(memory_nodes::free(hip.runtime, address)?.into())
    })
}

#[entry_point(node = "5.5")]
fn hipGraphMemFreeNodeGetParams(_: Call, node: Handle<Node>, address: Out<Address>) -> Result {
    get(node, address, |task| match task.work {
        Work::Free(address) => Some(address),
        _ => None,
    })
}

#[entry_point(node = "4.5")]
fn hipDeviceGetGraphMemAttribute(
    hip: Call,
    device: c_int,
    attribute: u32,
    value: Out<u64>,
) -> Result {
    let usage = hip
        .runtime
        .memory
        .graphs
        .on(hip.device(device)?)
        .with_usage(|usage| *usage);
    value.set(match attribute {
        graph_memory_attribute::USED => usage.used,
        graph_memory_attribute::USED_HIGH => usage.used_high,
        graph_memory_attribute::RESERVED => usage.reserved,
        graph_memory_attribute::RESERVED_HIGH => usage.reserved_high,
        _ => {
            return Err(error!(
                InvalidValue,
                "{attribute} is not a hipGraphMemAttributeType"
            ));
        }
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipDeviceSetGraphMemAttribute(
    hip: Call,
    device: c_int,
    attribute: u32,
    value: Address,
) -> Result {
    let memory = hip.runtime.memory.graphs.on(hip.device(device)?);
    // The value should have 64 bits, but programs also pass an `int`.
    ensure!(
        device_rocm::is_accessible(value, 4, Access::Read),
        InvalidValue,
        "the value cannot be read"
    );
    let is_zero = (value as *const u32).read_unaligned() == 0;
    match attribute {
        graph_memory_attribute::USED_HIGH if is_zero => {
            memory.with_usage(|usage| usage.used_high = usage.used)
        }
        graph_memory_attribute::RESERVED_HIGH if is_zero => {
            memory.with_usage(|usage| usage.reserved_high = usage.reserved)
        }
        _ => {
            return Err(error!(
                InvalidValue,
                "only a high-water mark can be set, and only to 0"
            ));
        }
    }
    Ok(())
}

#[entry_point(node = "4.5")]
fn hipDeviceGraphMemTrim(hip: Call, device: c_int) -> Result {
    hip.runtime.memory.graphs.on(hip.device(device)?).trim();
    Ok(())
}

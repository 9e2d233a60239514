//! Nodes that allocate and free memory, and the memory that graphs hold.

use device_rocm::Access;

use super::*;
use crate::api::memory::pool::{ACCESS_NONE, AccessDescription, PoolProperties};
use crate::memory::PlannedAllocation;
use coxa_core::memory::{Kind, Shrinker};

/// `hipMemAllocNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AllocationParameters {
    properties: PoolProperties,
    access: Array<AccessDescription>,
    access_count: usize,
    size: u64,
    address: Address,
}

type Description = (PoolProperties, Vec<AccessDescription>);

pub(in crate::api) fn allocation_task(
    memory: Arc<PlannedAllocation>,
    properties: PoolProperties,
    access: &[AccessDescription],
) -> Task {
    let description: Description = (properties, access.to_vec());
    Task::described(Work::Allocate(memory), description)
}

/// Adds an allocation node, and writes its address into the parameters.
pub(super) fn add_allocation(
    hip: Call<'_>,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&mut AllocationParameters>,
) -> Result {
    let given = required(given, "the parameters")?;
    let device = given.properties.device(hip)?;
    ensure!(
        given.access_count <= hip.devices.count(),
        InvalidValue,
        "there are more access descriptions than devices"
    );
    let (access, mut peers) = (given.access.get(given.access_count, "the access descriptions")?, Vec::new());
    for description in access {
        let peer = hip.device_at(description.location)?;
        if description.flags()? != ACCESS_NONE && peer.index() != device.index() {
            hip.machine.check_reach(peer.index(), device.index())?;
            peers.push(peer);
        }
    }
    let memory = PlannedAllocation::new(hip.memory.graphs.on(device), given.size, peers)?;
    add(node, graph, after, count, || Ok(allocation_task(memory.clone(), given.properties, access)))?;
    given.address = memory.address();
    Ok(())
}

pub(in crate::api) fn free_task(hip: Call<'_>, address: Address) -> Result<Task> {
    let is_planned = hip.memory.graphs.has_allocation_at(address);
    let is_allocated =
        hip.memory.allocations.find(address).is_some_and(|found| {
            found.address == address && matches!(found.kind, Kind::Pooled | Kind::Device)
        });
    ensure!(is_planned || is_allocated, InvalidValue, "no device allocation starts at {address:#x}");
    Ok(Task::described(Work::Free(address), address))
}

#[entry_point(node = "5.5")]
fn hipGraphAddMemAllocNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: InOut<AllocationParameters>,
) -> Result {
    let mut parameters = given.read("the parameters")?;
    add_allocation(hip, node, graph, after, count, Some(&mut parameters))?;
    given.write(parameters);
    Ok(())
}

#[entry_point(node = "5.5")]
fn hipGraphMemAllocNodeGetParams(_: Call, node: Handle<Node>, answer: Out<AllocationParameters>) -> Result {
    get(node, NodeKind::MemAlloc, answer, |task| {
        let (properties, access) = task.description::<Description>()?;
        let (size, address) =
            if let Work::Allocate(memory) = &task.work { (memory.size, memory.address()) } else { (0, 0) };
        Ok(AllocationParameters {
            properties: *properties,
            access: Array::of(access),
            access_count: access.len(),
            size,
            address,
        })
    })
}

#[entry_point(node = "5.5")]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipDrvGraphAddMemFreeNode)]
fn hipGraphAddMemFreeNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    address: Address,
) -> Result {
    add(node, graph, after, count, || free_task(hip, address))
}

#[entry_point(node = "5.5")]
fn hipGraphMemFreeNodeGetParams(_: Call, node: Handle<Node>, address: Out<Address>) -> Result {
    get(node, NodeKind::MemFree, address, |task| task.description().copied())
}

const USED_HIGH: u32 = 1;
const RESERVED_HIGH: u32 = 3;

#[entry_point(node = "4.5")]
fn hipDeviceGetGraphMemAttribute(hip: Call, device: c_int, attribute: u32, value: Array<u64>) -> Result {
    let usage = hip.memory.graphs.on(hip.device(device)?).with_usage(|usage| *usage);
    let all = [usage.used, usage.used_high, usage.reserved, usage.reserved_high];
    let bytes = all
        .get(attribute as usize)
        .ok_or_else(|| error!(InvalidValue, "{attribute} is not a hipGraphMemAttributeType"))?;
    value.write(1, "the value", [*bytes]).map(drop)
}

#[entry_point(node = "4.5")]
fn hipDeviceSetGraphMemAttribute(hip: Call, device: c_int, attribute: u32, value: Address) -> Result {
    let plans = hip.memory.graphs.on(hip.device(device)?);
    ensure!(device_rocm::is_accessible(value, 4, Access::Read), InvalidValue, "the value cannot be read");
    // SAFETY: the bytes were just found readable. Programs pass an `int` as well as 64 bits.
    match (attribute, unsafe { (value as *const u32).read_unaligned() }) {
        (USED_HIGH, 0) => plans.with_usage(|usage| usage.used_high = usage.used),
        (RESERVED_HIGH, 0) => plans.with_usage(|usage| usage.reserved_high = usage.reserved),
        _ => return Err(error!(InvalidValue, "only a high-water mark can be set, and only to 0")),
    }
    Ok(())
}

#[entry_point(node = "4.5")]
fn hipDeviceGraphMemTrim(hip: Call, device: c_int) -> Result {
    hip.device(device).map(|device| hip.memory.graphs.on(device).trim())
}

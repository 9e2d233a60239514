//! A graph in Graphviz's language.

use std::fmt::Write;

use hsa_backend::Sizes;

use super::definition::{Graph, Task, Work};
use crate::image::is_in_array;
use crate::runtime::Runtime;

/// How much is said about each node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Titles,
    /// Its sizes and addresses too.
    Parameters,
}

pub fn to_dot(runtime: &Runtime, graph: &Graph, detail: Detail) -> String {
    format!("digraph dot {{\n{}}}\n", clusters(runtime, graph, detail))
}

/// A cluster for the graph, and then one for each of its child graphs.
fn clusters(runtime: &Runtime, graph: &Graph, detail: Detail) -> String {
    let mut text = format!(
        "subgraph cluster_{0} {{\nlabel=\"graph {0}\"\n",
        graph.handle
    );
    let mut children = String::new();
    for (node, vertex) in &graph.lock().dag.vertices {
        let task = &vertex.value.task;
        let mut label = title(runtime, task);
        if detail == Detail::Parameters {
            write!(label, "\n{}", parameters(&task.work)).ok();
        }
        // The label is escaped, because a kernel's name may hold anything.
        let label = label
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n");
        writeln!(text, "\"{node}\" [shape=box, label=\"{label}\"];").ok();
        for to in &vertex.dependents {
            writeln!(text, "\"{node}\" -> \"{to}\";").ok();
        }
        if let Work::Child(child) = &task.work {
            children += &clusters(runtime, child, detail);
        }
    }
    text + "}\n" + &children
}

/// The words are those of CUDA and of AMD's runtime, which tools look for.
fn title(runtime: &Runtime, task: &Task) -> String {
    match &task.work {
        Work::Kernel(kernel) => format!("KERNEL\n{}", kernel.launch.function),
        Work::Child(child) => format!("GRAPH\n{}", child.handle),
        Work::Copy(copy) => {
            let [from, to] = [copy.from, copy.to].map(|end| place(runtime, end.address));
            format!("MEMCPY\n{from}to{to}")
        }
        Work::Wait(_) => "EVENT_WAIT".into(),
        Work::Record(_) => "EVENT_RECORD".into(),
        Work::Allocate(_) => "MEM_ALLOC".into(),
        Work::Free(_) => "MEM_FREE".into(),
        _ => format!("{:?}", task.kind()).to_uppercase(),
    }
}

/// The letter for an array, a device or the host.
fn place(runtime: &Runtime, address: u64) -> char {
    match runtime.memory.allocations.find(address) {
        Some(allocation) if is_in_array(&allocation) => 'A',
        Some(allocation) if !allocation.kind.is_on_host() => 'D',
        None if runtime.memory.graphs.holds(address, 1).unwrap_or(false) => 'D',
        _ => 'H',
    }
}

fn parameters(work: &Work) -> String {
    match work {
        Work::Kernel(kernel) => {
            let Sizes {
                grid,
                block,
                dynamic_lds: lds,
                ..
            } = kernel.launch.shape.sizes();
            format!("{grid:?} threads in blocks of {block:?}, {lds} bytes of dynamic shared memory")
        }
        Work::Copy(copy) => {
            let bytes = copy.extent.bytes();
            format!(
                "{bytes} bytes from {:#x} to {:#x}, {:?}",
                copy.from.address, copy.to.address, copy.direction
            )
        }
        Work::Fill(fill) => {
            format!(
                "{} bytes at {:#x} with {:#x}",
                fill.extent.bytes(),
                fill.to.address,
                fill.value
            )
        }
        Work::Host(function, data) => format!("{function:p}({data:#x})"),
        Work::Wait(event) | Work::Record(event) => format!("event {}", event.handle),
        Work::SignalSemaphores(all) | Work::WaitSemaphores(all) => {
            format!(
                "values {:?}",
                all.iter().map(|(_, value)| value).collect::<Vec<_>>()
            )
        }
        Work::Allocate(memory) => format!("{} bytes at {:#x}", memory.size, memory.address()),
        Work::Free(address) => format!("{address:#x}"),
        Work::Values(all) => format!("{} operations", all.len()),
        Work::Child(_) | Work::Empty => String::new(),
    }
}

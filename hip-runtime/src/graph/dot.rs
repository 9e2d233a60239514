//! A graph in Graphviz's language.

use std::fmt::Write;

use hsa_backend::Sizes;

use super::definition::{Graph, Task, Work};

/// How much is said about each node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Titles,
    /// Its sizes and addresses too.
    Parameters,
}

pub fn to_dot(graph: &Graph, detail: Detail) -> String {
    format!("digraph dot {{\n{}}}\n", clusters(graph, detail))
}

/// A cluster for the graph, and then one for each of its child graphs.
fn clusters(graph: &Graph, detail: Detail) -> String {
    let mut text = format!(
        "subgraph cluster_{0} {{\nlabel=\"graph {0}\"\n",
        graph.handle
    );
    let mut children = String::new();
    for (node, vertex) in &graph.lock().dag.vertices {
        let task = &vertex.value.task;
        let mut label = title(task);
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
            children += &clusters(child, detail);
        }
    }
    text + "}\n" + &children
}

fn title(task: &Task) -> String {
    match &task.work {
        Work::Kernel(kernel) => format!("KERNEL\n{}", kernel.launch.function),
        Work::Child(child) => format!("GRAPH\n{}", child.handle),
        _ => format!("{:?}", task.kind()).to_uppercase(),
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

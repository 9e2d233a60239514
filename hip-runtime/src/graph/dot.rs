//! A graph in Graphviz's language.

use std::fmt::Write;

use hsa_backend::Sizes;

use super::{Graph, Task, Work};

impl Graph {
    /// `with_parameters` adds each node's sizes and addresses.
    pub fn to_dot(&self, with_parameters: bool) -> String {
        format!("digraph dot {{\n{}}}\n", self.cluster(with_parameters))
    }

    fn cluster(&self, with_parameters: bool) -> String {
        let mut text = format!("subgraph cluster_{0} {{\nlabel=\"graph {0}\"\n", self.handle);
        let mut children = String::new();
        for (node, vertex) in &self.state.lock().vertices {
            let mut label = title(&vertex.task);
            if with_parameters {
                write!(label, "\n{}", parameters(&vertex.task.work)).ok();
            }
            // A kernel's name may hold anything.
            let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            writeln!(text, "\"{node}\" [shape=box, label=\"{label}\"];").ok();
            text.extend(vertex.dependents.iter().map(|to| format!("\"{node}\" -> \"{to}\";\n")));
            if let Work::Child(child) = &vertex.task.work {
                children += &child.cluster(with_parameters);
            }
        }
        text + "}\n" + &children
    }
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
            let Sizes { grid, block, dynamic_lds: lds, .. } = kernel.launch.shape.sizes();
            format!("{grid:?} threads in blocks of {block:?}, {lds} bytes of dynamic shared memory")
        }
        Work::Copy(copy) => {
            let (bytes, from, to) = (copy.extent.bytes(), copy.from.address, copy.to.address);
            format!("{bytes} bytes from {from:#x} to {to:#x}, {:?}", copy.direction)
        }
        Work::Fill(fill) => {
            format!("{} bytes at {:#x} with {:#x}", fill.extent.bytes(), fill.to.address, fill.value)
        }
        Work::Host(function, data) => format!("{function:p}({data:#x})"),
        Work::Wait(event) | Work::Record(event) => format!("event {}", event.handle),
        Work::SignalSemaphores(all) | Work::WaitSemaphores(all) => {
            format!("values {:?}", all.iter().map(|(_, value)| value).collect::<Vec<_>>())
        }
        Work::Allocate(memory) => format!("{} bytes at {:#x}", memory.size, memory.address()),
        Work::Free(address) => format!("{address:#x}"),
        Work::Flags(all) => format!("{} operations", all.len()),
        Work::Child(_) | Work::Empty => String::new(),
    }
}

//! The calls that take a node of any type.

use super::*;

/// `hipGraphNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NodeParameters {
    kind: u32,
    reserved: [u32; 3],
    /// The union of each type's parameters.
    words: [u64; 29],
}

impl NodeParameters {
    /// One member of the union, which starts at a word of it.
    fn member<T>(&mut self, word: usize) -> Option<&mut T> {
        assert!(size_of::<T>() <= size_of_val(&self.words[word..]) && align_of::<T>() <= align_of::<u64>());
        // SAFETY: it fits, and the members hold only integers and pointers that may be null.
        unsafe { self.words[word..].as_mut_ptr().cast::<T>().as_mut() }
    }

    fn task(&mut self, hip: Call<'_>) -> Result<Task> {
        let first = self.words[0];
        // The numbers are those of `NodeKind`. An allocation node is added by a way of its own.
        match self.kind {
            0 => kernel_task(hip, self.member(0).as_deref()),
            1 => copy_task(hip, self.member(2).as_deref()),
            2 => memset_task(hip, self.member(0).as_deref()),
            3 => host_task(self.member(0).as_deref()),
            4 => child_task(Handle::from_bits(first)),
            5 => Ok(Work::Empty.into()),
            6 => event_task(Work::Wait, Handle::from_bits(first)),
            7 => event_task(Work::Record, Handle::from_bits(first)),
            8 => semaphores_task(hip, Work::SignalSemaphores, self.member(0).as_deref()),
            9 => semaphores_task(hip, Work::WaitSemaphores, self.member(0).as_deref()),
            11 => free_task(hip, first),
            other => {
                Err(error!(InvalidValue, "hipGraphNodeParams has no member for node type {}", other as i32))
            }
        }
    }

    fn replacement(&mut self, hip: Call<'_>) -> Result<Task> {
        let is_memory = [NodeKind::MemAlloc as u32, NodeKind::MemFree as u32].contains(&self.kind);
        ensure!(!is_memory, NotSupported, "a node that allocates or frees cannot be changed");
        self.task(hip)
    }
}

#[entry_point(node = "5.5", sonames = [6, 7])]
fn hipGraphAddNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: InOut<NodeParameters>,
) -> Result {
    let mut parameters = given.read("the parameters")?;
    if parameters.kind != NodeKind::MemAlloc as u32 {
        return add(node, graph, after, count, || parameters.task(hip));
    }
    add_allocation(hip, node, graph, after, count, parameters.member(0))?;
    given.write(parameters);
    Ok(())
}

#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipGraphNodeSetParams(hip: Call, node: Handle<Node>, given: InOut<NodeParameters>) -> Result {
    set(node, || given.read("the parameters")?.replacement(hip))
}

#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipGraphExecNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: InOut<NodeParameters>,
) -> Result {
    match given.read("the parameters")? {
        given if given.kind == NodeKind::Graph as u32 => {
            EXECS.get(exec)?.set_child(node, &*GRAPHS.get(Handle::from_bits(given.words[0]))?)
        }
        mut given => set_in_exec(hip, exec, node, || given.replacement(hip)),
    }
}

/// HIP 5.2 counts from 1 and 5.7 from 0, under one soname. Debian 12 has 5.2.
#[entry_point(node = "4.5")]
fn hipGraphNodeGetType(hip: Call, node: Handle<Node>, kind: Out<u32>) -> Result {
    kind.set(Graph::of(node)?.task(node)?.kind() as u32 + u32::from(hip.abi() == Abi::Hip5))
}

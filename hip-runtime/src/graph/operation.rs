//! What a node can do, and putting that in a stream.

use std::sync::Arc;

use coxa_core::trace::Label;
use coxa_core::work::{HostFunction, HostStep};
use hsa_backend::GridSync;

use crate::error::Result;
use crate::event::Event;
use crate::interop::Semaphore;
use crate::launch::OwnedLaunch;
use crate::memory::PlannedAllocation;
use crate::runtime::Runtime;
use crate::stream::Stream;
use crate::transfer::{Fill, Transfer, ValueOperation};

/// `hipGraphNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Kernel,
    Memcpy,
    Memset,
    Host,
    Graph,
    Empty,
    WaitEvent,
    EventRecord,
    SemaphoreSignal,
    SemaphoreWait,
    MemAlloc,
    MemFree,
    BatchMemOp = 14,
}

#[derive(Clone)]
pub struct KernelWork {
    pub launch: OwnedLaunch,
    pub is_cooperative: bool,
}

/// What a node does. `G` is a child graph, which is a parameter because a graph is made of these.
#[derive(Clone)]
pub enum Operation<G> {
    Kernel(Arc<KernelWork>),
    Copy(Transfer),
    Fill(Fill),
    /// A function of the application's, and its argument.
    Host(HostFunction, u64),
    Child(G),
    Empty,
    Wait(Arc<Event>),
    Record(Arc<Event>),
    /// Each semaphore comes with its value.
    SignalSemaphores(Vec<(Arc<Semaphore>, u64)>),
    WaitSemaphores(Vec<(Arc<Semaphore>, u64)>),
    Allocate(Arc<PlannedAllocation>),
    Free(u64),
    Values(Vec<ValueOperation>),
}

impl<G> Operation<G> {
    pub fn kind(&self) -> NodeKind {
        match self {
            Self::Kernel(_) => NodeKind::Kernel,
            Self::Copy(_) => NodeKind::Memcpy,
            Self::Fill(_) => NodeKind::Memset,
            Self::Host(..) => NodeKind::Host,
            Self::Child(_) => NodeKind::Graph,
            Self::Empty => NodeKind::Empty,
            Self::Wait(_) => NodeKind::WaitEvent,
            Self::Record(_) => NodeKind::EventRecord,
            Self::SignalSemaphores(_) => NodeKind::SemaphoreSignal,
            Self::WaitSemaphores(_) => NodeKind::SemaphoreWait,
            Self::Allocate(_) => NodeKind::MemAlloc,
            Self::Free(_) => NodeKind::MemFree,
            Self::Values(_) => NodeKind::BatchMemOp,
        }
    }

    /// The device that it must run on, if it cannot run on any.
    pub(super) fn device(&self) -> Option<usize> {
        match self {
            Self::Kernel(kernel) => Some(kernel.launch.function.device.index()),
            _ => None,
        }
    }

    /// Whether it waits for something that another branch of the graph might bring about.
    pub(super) fn may_wait(&self) -> bool {
        matches!(
            self,
            Self::Wait(_) | Self::WaitSemaphores(_) | Self::Values(_)
        )
    }

    /// Puts it in a stream. A child graph adds nothing, since an exec has the child's nodes in its
    /// place.
    ///
    /// # Safety
    ///
    /// As for a [launch](crate::launch::Launch::submit), a [copy](Transfer::submit) or a
    /// [fill](Fill::submit).
    pub unsafe fn submit(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        match self {
            // SAFETY: the caller answers for the kernel.
            Self::Kernel(kernel) if kernel.is_cooperative => unsafe {
                kernel
                    .launch
                    .borrow()
                    .submit_cooperative(runtime, stream, GridSync::default())
            },
            // SAFETY: the caller answers for the kernel.
            Self::Kernel(kernel) => unsafe { kernel.launch.borrow().submit(runtime, stream) },
            // SAFETY: the caller answers for the memory.
            Self::Copy(transfer) => unsafe { transfer.submit_in_order(runtime, stream) },
            // SAFETY: the caller answers for the memory.
            Self::Fill(fill) => unsafe { fill.submit(runtime, stream) },
            Self::Values(all) => {
                // SAFETY: the caller answers for the memory.
                all.iter()
                    .try_for_each(|operation| unsafe { operation.submit(runtime, stream) })
            }
            Self::Host(function, data) => {
                let submit = || stream.enqueue_host(HostStep::function(*function, *data));
                Ok(stream.traced(submit, || Label::plain("host", "host function"))?)
            }
            Self::Child(_) | Self::Empty => Ok(()),
            Self::Wait(event) => event.make_stream_wait(stream),
            Self::Record(event) if event.suits(stream) => event.record(stream),
            Self::Record(event) => record_on_own_device(runtime, event, stream),
            Self::SignalSemaphores(all) => all
                .iter()
                .try_for_each(|(semaphore, value)| semaphore.signal(stream, *value)),
            Self::WaitSemaphores(all) => all
                .iter()
                .try_for_each(|(semaphore, value)| semaphore.wait(stream, *value)),
            Self::Allocate(planned) => planned.allocate(stream),
            Self::Free(address) => runtime.memory.free_after(stream, *address),
        }
    }
}

/// Records an event of another device than the stream's, by a detour through a stream of the
/// event's device.
fn record_on_own_device(runtime: &Runtime, event: &Event, stream: &Stream) -> Result {
    let detour = runtime.devices.get(event.device).new_streams.graph_branch();
    detour.wait_for_stream(stream)?;
    event.record(&detour)?;
    Ok(stream.wait_for_stream(&detour)?)
}

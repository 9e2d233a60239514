//! What a node does.

use std::any::Any;
use std::sync::Arc;

use hsa_backend::GridSync;

use super::Graph;
use crate::error::{Error, Result, error};
use crate::event::Event;
use crate::interop::Semaphore;
use crate::launch::OwnedLaunch;
use crate::memory::{Fill, FlagOperation, PlannedMemory, Transfer};
use crate::runtime::Runtime;
use crate::stream::{HostFunction, HostStep, Stream};
use crate::trace::{self, Arrow, Label};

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

#[derive(Clone)]
pub enum Work {
    Kernel(Arc<KernelWork>),
    Copy(Transfer),
    Fill(Fill),
    Host(HostFunction, u64),
    Child(Arc<Graph>),
    Empty,
    Wait(Arc<Event>),
    Record(Arc<Event>),
    SignalSemaphores(Vec<(Arc<Semaphore>, u64)>),
    WaitSemaphores(Vec<(Arc<Semaphore>, u64)>),
    Allocate(Arc<PlannedMemory>),
    Free(u64),
    Flags(Vec<FlagOperation>),
}

/// Work, with the C structure that described it, which the application can read back.
#[derive(Clone)]
pub struct Task {
    pub work: Work,
    description: Option<Arc<dyn Any + Send + Sync>>,
}

impl From<Work> for Task {
    fn from(work: Work) -> Self {
        Self { work, description: None }
    }
}

impl Task {
    pub fn described(work: Work, description: impl Any + Send + Sync) -> Self {
        Self { work, description: Some(Arc::new(description)) }
    }

    pub fn description<T: Any>(&self) -> Result<&T> {
        let found = self.description.as_ref().and_then(|description| description.downcast_ref());
        found.ok_or_else(|| self.wrong_kind())
    }

    pub fn wrong_kind(&self) -> Error {
        error!(InvalidValue, "this call is not for a node of type {:?}", self.kind())
    }

    pub fn kind(&self) -> NodeKind {
        match self.work {
            Work::Kernel(_) => NodeKind::Kernel,
            Work::Copy(_) => NodeKind::Memcpy,
            Work::Fill(_) => NodeKind::Memset,
            Work::Host(..) => NodeKind::Host,
            Work::Child(_) => NodeKind::Graph,
            Work::Empty => NodeKind::Empty,
            Work::Wait(_) => NodeKind::WaitEvent,
            Work::Record(_) => NodeKind::EventRecord,
            Work::SignalSemaphores(_) => NodeKind::SemaphoreSignal,
            Work::WaitSemaphores(_) => NodeKind::SemaphoreWait,
            Work::Allocate(_) => NodeKind::MemAlloc,
            Work::Free(_) => NodeKind::MemFree,
            Work::Flags(_) => NodeKind::BatchMemOp,
        }
    }

    pub fn expect(&self, kind: NodeKind) -> Result<&Self> {
        if self.kind() == kind { Ok(self) } else { Err(self.wrong_kind()) }
    }

    /// Ends the handles of a child graph that no node will hold.
    pub fn discard(&self) {
        if let Work::Child(child) = &self.work {
            child.discard();
        }
    }
}

impl Work {
    /// The device that it must run on, if any.
    pub(super) fn device(&self) -> Option<usize> {
        match self {
            Self::Kernel(kernel) => Some(kernel.launch.function.device.index()),
            _ => None,
        }
    }

    /// Whether it waits for something that another branch of the graph might bring about.
    pub(super) fn may_wait(&self) -> bool {
        matches!(self, Self::Wait(_) | Self::WaitSemaphores(_) | Self::Flags(_))
    }

    /// Puts it in a stream. An exec has a child's nodes in place of the child.
    pub fn submit(&self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        match self {
            Self::Kernel(kernel) if kernel.is_cooperative => {
                kernel.launch.borrow().submit_cooperative(runtime, stream, GridSync::default())
            }
            Self::Kernel(kernel) => kernel.launch.borrow().submit(runtime, stream),
            Self::Copy(transfer) => transfer.submit_in_order(runtime, stream),
            Self::Fill(fill) => fill.submit(runtime, stream),
            Self::Host(function, data) => trace::work(
                stream,
                || stream.enqueue_host(HostStep::function(*function, *data)),
                || Label::plain("host", "host function"),
            ),
            Self::Child(_) | Self::Empty => Ok(()),
            Self::Wait(event) => event.hold(stream),
            Self::Record(event) if event.device != stream.device_index() && event.shared.is_none() => {
                let own = Stream::inner(&runtime.devices[event.device]);
                own.follow_stream(stream)?;
                event.record(runtime, &own)?;
                stream.follow_stream(&own)
            }
            Self::Record(event) => event.record(runtime, stream),
            Self::SignalSemaphores(all) => all.iter().try_for_each(|(semaphore, value)| {
                let submit = || semaphore.clone().signal(runtime, stream, *value);
                trace::work(stream, submit, || semaphore_label("signal", *value, Arrow::ToVulkan))
            }),
            Self::WaitSemaphores(all) => all.iter().try_for_each(|(semaphore, value)| {
                let submit = || semaphore.clone().wait(stream, *value);
                trace::work(stream, submit, || semaphore_label("wait for", *value, Arrow::FromVulkan))
            }),
            Self::Allocate(memory) => memory.allocate(runtime),
            Self::Free(address) => runtime.release_after(stream, *address),
            Self::Flags(all) => all.iter().try_for_each(|operation| operation.submit(runtime, stream)),
        }
    }
}

fn semaphore_label(verb: &str, value: u64, arrow: Arrow) -> Label {
    Label { category: "semaphore", name: format!("{verb} semaphore, value {value}"), arrow: Some(arrow) }
}

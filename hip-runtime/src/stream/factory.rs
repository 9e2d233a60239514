//! Making the streams of one device.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::sync::Arc;

use coxa_core::Core;
use hsa_backend::{Gpu, Priority, QueueClass};

use super::ordering::{DeviceStreams, Member, Role};
use super::single::{STREAMS, Stream};
use crate::error::Result;
use crate::handles::Handle;

const NORMAL_QUEUE: QueueClass = QueueClass::Plain(Priority::Normal);

pub struct StreamFactory {
    core: &'static Core,
    gpu: &'static Gpu,
    siblings: &'static DeviceStreams,
}

impl StreamFactory {
    pub fn new(core: &'static Core, gpu: &'static Gpu, siblings: &'static DeviceStreams) -> Self {
        Self {
            core,
            gpu,
            siblings,
        }
    }

    fn make(
        &self,
        name: impl Display + Send + Sync + 'static,
        role: Role,
        class: QueueClass,
    ) -> Arc<Stream> {
        // The text is made only for a message, which most streams are never in.
        let gpu_index = self.gpu.index();
        let name = fmt::from_fn(move |f| write!(f, "{name} on GPU {gpu_index}"));
        let timeline = self.core.new_timeline(self.gpu, class.clone(), name);
        Arc::new(Stream::new(
            self.core,
            self.gpu,
            class,
            Member::new(timeline, role),
            self.siblings,
        ))
    }

    /// One that the application has a handle to.
    pub fn create(&self, role: Role, class: QueueClass) -> Result<Handle<Stream>> {
        STREAMS.insert(|handle| {
            self.make(
                fmt::from_fn(move |f| write!(f, "stream {handle}")),
                role,
                class,
            )
        })
    }

    pub fn null(&self) -> Arc<Stream> {
        self.make("the null stream", Role::Null, NORMAL_QUEUE)
    }

    /// One in which a graph runs a branch. The application never sees it.
    pub fn graph_branch(&self) -> Arc<Stream> {
        self.make("a branch of a graph", Role::GraphBranch, NORMAL_QUEUE)
    }

    /// The calling thread's own default stream, unless the thread is ending.
    pub fn per_thread(&self) -> Option<Arc<Stream>> {
        thread_local! {
            static OWN: RefCell<Vec<Arc<Stream>>> = const { RefCell::new(Vec::new()) };
        }
        let find_or_make = |own: &RefCell<Vec<Arc<Stream>>>| {
            let mut own = own.borrow_mut();
            if let Some(stream) = own
                .iter()
                .find(|stream| stream.device_index() == self.gpu.index())
            {
                return stream.clone();
            }
            let stream = self.make("a per-thread stream", Role::Blocking, NORMAL_QUEUE);
            own.push(stream.clone());
            stream
        };
        OWN.try_with(find_or_make).ok()
    }
}

#[cfg(test)]
mod tests;

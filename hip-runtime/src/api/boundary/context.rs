//! What an entry point gets besides C's arguments.

use std::ops::Deref;
use std::sync::Arc;

use super::entry_point::{Abi, EntryPoint};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::graph::capture;
use crate::handles::Handle;
use crate::runtime::{Runtime, usable_machine};
use crate::stream::{STREAMS, Stream};
use crate::thread_state::ThreadState;
use coxa_core::machine::Machine;

/// For a call that describes or chooses devices, and opens none.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub machine: &'static Machine,
    pub thread: &'a ThreadState,
    pub abi: Abi,
}

impl Query<'_> {
    /// The machine, if this process can use a device of it.
    pub fn machine() -> Result<&'static Machine> {
        if device_rocm::fork::is_child() {
            Runtime::get()?;
        }
        usable_machine()
    }
}

/// The runtime, as one thread sees it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub runtime: &'static Runtime,
    pub thread: &'a ThreadState,
    pub entry_point: &'static EntryPoint,
}

impl Call<'_> {
    pub fn abi(&self) -> Abi {
        self.entry_point.abi
    }

    #[inline]
    pub fn current(&self) -> &'static Device {
        self.runtime.devices.get(self.thread.device.get())
    }

    #[inline(always)]
    pub fn stream(&self, handle: Handle<Stream>) -> Result<Arc<Stream>> {
        if handle.0 > Stream::PER_THREAD.0 {
            STREAMS.get(handle)
        } else if handle == Stream::PER_THREAD || handle.is_null() && self.entry_point.null_is_per_thread {
            Ok(self.current().per_thread_stream())
        } else {
            Ok(self.current().null_stream.clone())
        }
    }

    /// The stream of a call that no node of a graph could stand for.
    #[inline]
    pub fn uncaptured(&self, handle: Handle<Stream>) -> Result<Arc<Stream>> {
        let stream = self.stream(handle)?;
        capture::refuse_on_stream(&stream).map(|()| stream)
    }

    /// For a call that a program may wrongly expect to be captured.
    #[inline]
    pub fn refuse_during_capture(&self) -> Result {
        capture::refuse_unless_relaxed(self.thread.capture_mode.get())
    }

    #[inline]
    pub fn device_of(&self, stream: &Stream) -> &'static Device {
        self.runtime.devices.get(stream.device_index())
    }

    /// Ends a call that only asks whether work is done.
    pub fn readiness(&self, done: bool) -> Result {
        if !done {
            self.system.poll()?;
            return Err(Error::not_ready());
        }
        self.core.after_query();
        coxa_core::call::skip_epilogue();
        Ok(())
    }
}

impl Deref for Call<'_> {
    type Target = Runtime;

    #[inline]
    fn deref(&self) -> &Runtime {
        self.runtime
    }
}

//! What an entry point gets besides C's arguments.

use std::ops::Deref;
use std::sync::Arc;

use coxa_core::machine::Machine;

use super::entry_point::{Abi, EntryPoint};
use crate::device::Device;
use crate::enqueue;
use crate::error::{Error, Result};
use crate::graph::capture;
use crate::handles::{Handle, Lent};
use crate::runtime::{Runtime, usable_machine};
use crate::stream::{STREAMS, Stream};
use crate::texture_reference::Reference;
use crate::thread_state::ThreadState;
use crate::transfer::{Fill, Transfer, follow_owner};

/// The context of a call that describes or chooses devices, and opens none.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub machine: &'static Machine,
    pub thread: &'a ThreadState,
    pub abi: Abi,
}

impl Query<'_> {
    /// The machine, if this process can use a device of it.
    #[inline]
    pub fn machine() -> Result<&'static Machine> {
        // The child of a process that has used a GPU gets the runtime's explanation.
        if device_rocm::fork::is_child() {
            Runtime::get()?;
        }
        usable_machine()
    }
}

/// The context of a call that uses the GPUs.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub runtime: &'static Runtime,
    pub thread: &'a ThreadState,
    pub entry_point: &'static EntryPoint,
}

/// Whether a copy or a fill is the blocking form, or the `Async` form with its stream.
#[derive(Clone, Copy)]
pub enum When {
    Now,
    In(Handle<Stream>),
}

/// A stream that a call holds without counting a reference, where that can be.
pub enum LentStream {
    Listed(Lent<'static, Stream>),
    Null(&'static Arc<Stream>),
    PerThread(Arc<Stream>),
}

impl Deref for LentStream {
    type Target = Arc<Stream>;

    #[inline(always)]
    fn deref(&self) -> &Arc<Stream> {
        match self {
            Self::Listed(stream) => stream,
            Self::Null(stream) => stream,
            Self::PerThread(stream) => stream,
        }
    }
}

impl Call<'_> {
    pub fn abi(&self) -> Abi {
        self.entry_point.abi
    }

    /// This thread's current device.
    pub fn current(&self) -> &'static Device {
        self.runtime.devices.get(self.thread.device.get())
    }

    /// The device that the application names by `ordinal`.
    pub fn device(&self, ordinal: i32) -> Result<&'static Device> {
        self.runtime.device(ordinal)
    }

    pub fn device_of(&self, stream: &Stream) -> &'static Device {
        self.runtime.devices.get(stream.device_index())
    }

    /// Looks up a stream, which may be one of the current device's default streams.
    #[inline(always)]
    pub fn stream(&self, handle: Handle<Stream>) -> Result<Arc<Stream>> {
        Ok(Arc::clone(&*self.lend_stream(handle)?))
    }

    /// The same for a call that waits for no stream, since `hipStreamDestroy` may have to wait for
    /// it.
    #[inline(always)]
    pub fn lend_stream(&self, handle: Handle<Stream>) -> Result<LentStream> {
        if handle.0 > Stream::PER_THREAD.0 {
            STREAMS.lend(handle).map(LentStream::Listed)
        } else if handle == Stream::PER_THREAD
            || handle.is_null() && self.entry_point.null_is_per_thread
        {
            Ok(LentStream::PerThread(self.current().per_thread_stream()))
        } else {
            Ok(LentStream::Null(&self.current().null_stream))
        }
    }

    /// Looks up the stream of a call that cannot be captured into a graph.
    pub fn uncaptured(&self, handle: Handle<Stream>) -> Result<Arc<Stream>> {
        let stream = self.stream(handle)?;
        capture::refuse_on_stream(&stream)?;
        Ok(stream)
    }

    /// Looks up a texture reference.
    pub fn texture(&self, address: u64) -> Result<Reference> {
        Reference::find(self.runtime, self.current(), address)
    }

    /// Fails during a capture, for a call that a program may wrongly expect to be captured.
    pub fn refuse_during_capture(&self) -> Result {
        capture::refuse_unless_relaxed(self.thread.capture_mode.get())
    }

    /// # Safety
    ///
    /// As for [`Transfer::submit`].
    #[inline]
    pub unsafe fn copy(&self, transfer: Transfer, when: When) -> Result {
        // SAFETY: the caller answers for the memory.
        unsafe {
            match when {
                When::Now => {
                    let stream = self.uncaptured(Handle::NULL)?;
                    follow_owner(self.runtime, &stream, &transfer)?;
                    transfer.run(self.runtime, &stream)
                }
                When::In(stream) => enqueue::copy(self.runtime, &*self.stream(stream)?, transfer),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Fill::submit`].
    pub unsafe fn fill(&self, fill: Fill, when: When) -> Result {
        // SAFETY: the caller answers for the memory.
        unsafe {
            match when {
                When::Now => fill.run(self.runtime, &*self.uncaptured(Handle::NULL)?),
                When::In(stream) => enqueue::fill(self.runtime, &*self.stream(stream)?, fill),
            }
        }
    }

    /// Ends a call that asks whether work is done, such as `hipStreamQuery`.
    pub fn answer_query(&self, query: impl FnOnce() -> Result<bool>) -> Result {
        if !query()? {
            // A program that only ever polls must learn of a fault too.
            self.runtime.system.poll()?;
            return Err(Error::not_ready());
        }
        self.runtime.core.after_query();
        coxa_core::call::skip_epilogue();
        Ok(())
    }
}

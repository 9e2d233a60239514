//! What every entry point does around its work: catch panics, report the error, and remember it.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::device::Device;
use crate::error::{Error, Result, error};
use crate::graph::capture;
use crate::handles::Handle;
use crate::machine::Machine;
use crate::runtime::{Runtime, usable_machine};
use crate::stream::{STREAMS, Stream};
use crate::thread_state::{self, ThreadState};
use crate::{Status, epilogue, report, trace};

static ABI: AtomicU8 = AtomicU8::new(6);

/// Runs as a soname is loaded.
pub fn on_load(major: u8) {
    ABI.store(major, Relaxed);
    guarded(trace::start_if_asked);
    // AMD's libhiprtc opens this name, and its RPATH would find AMD's runtime. If the name leads here,
    // the loader now remembers that.
    // SAFETY: a C string, and the flags let nothing be loaded. Reading the error clears it.
    unsafe {
        libc::dlopen(c"libamdhip64.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        libc::dlerror();
    }
}

/// The major version of HIP that the program was built for.
#[inline]
pub fn abi() -> u8 {
    ABI.load(Relaxed)
}

/// The runtime, as one thread sees it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub runtime: &'static Runtime,
    pub thread: &'a ThreadState,
}

impl Call<'_> {
    #[inline]
    pub fn current(&self) -> &'static Device {
        &self.runtime.devices[self.thread.device.get()]
    }

    #[inline(always)]
    pub fn stream(&self, handle: Handle<Stream>) -> Result<Arc<Stream>> {
        if handle.0 > Stream::PER_THREAD.0 {
            STREAMS.get(handle)
        } else if handle == Stream::PER_THREAD || handle.is_null() && self.thread.null_is_per_thread.get() {
            Ok(Stream::per_thread(self.current()))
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
        &self.runtime.devices[stream.device_index()]
    }

    /// Ends a call that only asks whether work is done.
    pub fn readiness(&self, done: bool) -> Result {
        if !done {
            self.system.poll()?;
            return Err(Error::not_ready());
        }
        self.after_query();
        epilogue::skip();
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

/// Runs an entry point that uses the GPUs.
#[inline(always)]
pub fn call<F: FnOnce(Call<'_>) -> Result>(body: F) -> Status {
    enter(
        std::any::type_name::<F>(),
        #[inline(always)]
        |thread| body(Call { runtime: Runtime::get()?, thread }),
    )
}

/// Runs an entry point that needs a device to exist, but opens none.
#[inline]
pub fn query<F: FnOnce(&'static Machine, &ThreadState) -> Result>(body: F) -> Status {
    enter(std::any::type_name::<F>(), |thread| {
        if device_rocm::fork::is_child() {
            Runtime::get()?;
        }
        body(usable_machine()?, thread)
    })
}

/// Runs an entry point that works without any device.
#[inline]
pub fn anywhere<F: FnOnce() -> Result>(body: F) -> Status {
    enter(std::any::type_name::<F>(), |_| body())
}

/// Runs an entry point that returns no status. A panic gives `None`.
pub fn guarded<T>(body: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(body)).ok()
}

/// A closure's type name holds the name of the entry point that it is written in.
#[inline(always)]
fn enter(name: &'static str, body: impl FnOnce(&ThreadState) -> Result) -> Status {
    thread_state::with(
        #[inline(always)]
        |thread| {
            thread.call.set(name);
            let start = trace::is_on().then(trace::now);
            let mut outcome = catch_unwind(AssertUnwindSafe(
                #[inline(always)]
                || body(thread),
            ))
            .unwrap_or_else(|_| Err(Error::panicked()));
            if thread.has_epilogue.get() {
                outcome = run_epilogue(outcome);
            }
            if let Some(start) = start {
                guarded(|| trace::call(name, start));
            }
            match outcome {
                Ok(()) => {
                    // Before HIP 7 the last error is that of the last call.
                    if abi() < 7 {
                        thread.last_error.set(Status::Success);
                    }
                    Status::Success
                }
                Err(error) => fail(thread, name, &error),
            }
        },
    )
}

#[cold]
fn run_epilogue(outcome: Result) -> Result {
    let waited = guarded(epilogue::run).unwrap_or_else(|| Err(Error::panicked()));
    outcome.and(waited)
}

#[cold]
fn fail(thread: &ThreadState, name: &'static str, error: &Error) -> Status {
    guarded(|| report::failure(name, error));
    if error.status() != Status::NotReady {
        thread.last_error.set(error.status());
    }
    error.status()
}

/// The body of every exported call that is not implemented.
pub fn unsupported(name: &'static str) -> Status {
    enter(name, |_| usable_machine().and(Err(error!(NotSupported, "Coxa does not implement this call"))))
}

//! Putting a launch in a stream.
//!
//! A kernel can read and write any memory that its GPU maps. So submitting one is `unsafe`: the
//! application answers for the kernel and for the pointers in its arguments.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::call;
use coxa_core::trace::tracer::Activity;
use coxa_core::trace::{self, Label};
use hsa_backend::{Arguments, Channel, Dispatch, GridSync, Occupancy, PrintBuffer, Shape};

use crate::code::Function;
use crate::error::{Result, ensure};
use crate::runtime::Runtime;
use crate::stream::Stream;

/// With this many buffers of `printf` output unprinted, a launch that needs another waits for its
/// stream.
const MAX_PRINT_BUFFERS: usize = 32;

/// A launch whose sizes have passed their checks.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub function: &'a Arc<Function>,
    pub shape: &'a Shape,
    pub arguments: Arguments<'a>,
}

/// A launch that owns its parts, for a backlog or a graph.
#[derive(Clone)]
pub struct OwnedLaunch {
    pub function: Arc<Function>,
    pub shape: Shape,
    pub arguments: Vec<u8>,
}

impl<'a> Launch<'a> {
    pub fn dispatch(&self) -> Dispatch<'a> {
        Dispatch {
            kernel: &self.function.kernel,
            shape: self.shape,
            arguments: self.arguments,
        }
    }

    /// # Safety
    ///
    /// The kernel, with these arguments, must touch only memory that it may.
    #[inline(always)]
    pub unsafe fn submit(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        self.check_device(stream)?;
        if self.is_only_a_packet(runtime) {
            let is_submitted = stream.try_submit(
                #[inline(always)]
                |channel| {
                    // SAFETY: the caller answers for the kernel.
                    unsafe { channel.dispatch(&self.dispatch()) }
                },
            )?;
            if is_submitted {
                return Ok(());
            }
        }
        // SAFETY: the caller answers for the kernel.
        unsafe { self.submit_or_defer(runtime, stream) }
    }

    /// Whether it needs no trace, no buffer for `printf`, and no wait after it.
    pub fn is_only_a_packet(&self, runtime: &Runtime) -> bool {
        !(runtime.machine.settings.launch_blocking
            || trace::is_on()
            || self.function.kernel.has_print_buffer)
    }

    /// The slow path of [`submit`](Self::submit). It takes the launch by value, so that the fast
    /// path can keep it in registers.
    ///
    /// # Safety
    ///
    /// As for `submit`.
    #[cold]
    #[inline(never)]
    unsafe fn submit_or_defer(self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        self.submit_with_extras(runtime, stream, |print_address| {
            let dispatch = move |channel: &mut Channel, launch: Launch<'_>| {
                channel.print_into(print_address);
                // SAFETY: the caller answers for the kernel.
                unsafe { channel.dispatch_out_of_line(&launch.dispatch()) }
            };
            let later = || {
                let owned = self.to_owned_launch();
                let print_bytes = if self.function.kernel.has_print_buffer {
                    PrintBuffer::SIZE
                } else {
                    0
                };
                let bytes_kept = owned.arguments.len() as u64 + print_bytes;
                (
                    move |channel: &mut Channel| dispatch(channel, owned.borrow()),
                    bytes_kept,
                )
            };
            stream.enqueue_borrowed(|channel| dispatch(channel, self), later)
        })
    }

    /// Launches a grid whose blocks can synchronise with each other.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    pub unsafe fn submit_cooperative(
        &self,
        runtime: &Runtime,
        stream: &Arc<Stream>,
        sync: GridSync,
    ) -> Result {
        self.check_device(stream)?;
        self.check_cooperative()?;
        let owned = self.to_owned_launch();
        self.submit_with_extras(runtime, stream, |print_address| {
            stream.enqueue(move |channel| {
                channel.print_into(print_address);
                // SAFETY: the caller answers for the kernel.
                unsafe { channel.dispatch_cooperative(&owned.borrow().dispatch(), &sync) }
            })
        })
    }

    /// Adds the trace, the buffer for `printf` and `HIP_LAUNCH_BLOCKING`'s wait around `submit`.
    /// That gets the buffer's address, or 0 if the kernel needs none.
    fn submit_with_extras(
        &self,
        runtime: &Runtime,
        stream: &Arc<Stream>,
        submit: impl FnOnce(u64) -> coxa_core::Result,
    ) -> Result {
        static UNPRINTED: AtomicUsize = AtomicUsize::new(0);
        let kernel = &self.function.kernel;
        let mut buffer = None;
        if kernel.has_print_buffer {
            buffer = Some(Arc::new(PrintBuffer::new(stream.gpu().vm(), kernel)?));
        }
        let print_address = buffer.as_ref().map_or(0, |buffer| buffer.address());
        stream.traced(
            || submit(print_address),
            || {
                Label::plain("kernel", self.function)
                    .with(Activity::Kernel(self.function.name.clone()))
            },
        )?;

        let mut must_wait = runtime.machine.settings.launch_blocking;
        if let Some(buffer) = buffer {
            must_wait |=
                UNPRINTED.fetch_add(1, Relaxed) >= MAX_PRINT_BUFFERS && !stream.waits_for_host();
            let printed = buffer.clone();
            let print = move |_| {
                printed.print();
                UNPRINTED.fetch_sub(1, Relaxed);
            };
            let queued = stream
                .marker()
                .and_then(|marker| runtime.core.outputs.after(stream.timeline(), marker, print));
            // Without a marker nothing tells when the kernel has stopped writing to the buffer, so
            // it is leaked.
            queued.inspect_err(|_| std::mem::forget(buffer))?;
        }
        if must_wait {
            let stream = stream.clone();
            call::wait_at_end(move || stream.synchronize());
        }
        Ok(())
    }

    #[inline(always)]
    pub fn check_device(&self, stream: &Stream) -> Result {
        let own = self.function.device.index();
        let other = stream.device_index();
        ensure!(
            own == other,
            InvalidHandle,
            "the function is loaded on device {own} and the stream is of device {other}"
        );
        Ok(())
    }

    /// Checks that the whole grid can be on the GPU at once.
    pub fn check_cooperative(&self) -> Result {
        let model = &self.function.device.info.model;
        ensure!(
            model.runs_cooperative_grids(),
            NotSupported,
            "this GPU's firmware cannot run cooperative grids"
        );
        let sizes = self.shape.sizes();
        let block_size: u32 = sizes
            .block
            .iter()
            .map(|&length| u32::from(length))
            .product();
        let work_items = sizes
            .grid
            .iter()
            .fold(1u64, |count, &length| count.saturating_mul(length.into()));
        let blocks = work_items / u64::from(block_size);
        let occupancy = Occupancy::new(model, &self.function.kernel.info);
        let room =
            occupancy.workgroups(block_size, sizes.dynamic_lds.into()) * model.multiprocessors();
        ensure!(
            blocks <= room.into(),
            CooperativeLaunchTooLarge,
            "the grid has {blocks} blocks and the GPU holds {room} at once"
        );
        Ok(())
    }

    /// Copies the arguments.
    pub fn to_owned_launch(self) -> OwnedLaunch {
        let arguments = self.arguments.to_vec(&self.function.kernel);
        OwnedLaunch {
            function: self.function.clone(),
            shape: *self.shape,
            arguments,
        }
    }
}

impl OwnedLaunch {
    pub fn borrow(&self) -> Launch<'_> {
        Launch {
            function: &self.function,
            shape: &self.shape,
            arguments: Arguments::packed(&self.arguments),
        }
    }
}

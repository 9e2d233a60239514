//! Checking a kernel launch and putting it on a stream.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hsa_backend::{Arguments, Channel, Dispatch, GridSync, Occupancy, PrintBuffer, Shape, Sizes};

use crate::code::Function;
use crate::epilogue;
use crate::error::{Error, Result, ensure, error};
use crate::runtime::Runtime;
use crate::stream::Stream;
use crate::trace::{self, Label};

pub const MAX_BLOCK_SIZE: u32 = 1024;
pub const MAX_GRID_SIZE: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];
/// With this many unprinted, a launch that needs another waits for its stream.
const MOST_PRINT_BUFFERS: usize = 32;

/// The size of a launch, as the application gave it.
#[derive(Clone, Copy)]
pub struct Geometry {
    /// In work-items.
    pub grid: [u64; 3],
    pub block: [u32; 3],
    pub dynamic_lds: u64,
}

impl Geometry {
    #[inline]
    pub fn of_blocks(blocks: [u32; 3], block: [u32; 3], dynamic_lds: u64) -> Self {
        Self {
            grid: [0, 1, 2].map(|axis| u64::from(blocks[axis]) * u64::from(block[axis])),
            block,
            dynamic_lds,
        }
    }

    #[inline]
    fn block_size(&self) -> u64 {
        self.block.iter().fold(1, |size, &length| size.saturating_mul(length.into()))
    }

    pub fn work_items(&self) -> u64 {
        self.grid.iter().fold(1, |count, &length| count.saturating_mul(length))
    }
}

/// A launch that has passed its checks.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub function: &'a Arc<Function>,
    pub shape: &'a Shape,
    pub arguments: Arguments<'a>,
}

/// A launch that owns its parts.
#[derive(Clone)]
pub struct OwnedLaunch {
    pub function: Arc<Function>,
    pub shape: Shape,
    pub arguments: Vec<u8>,
}

impl Geometry {
    /// Checks it against the limits of a kernel and its GPU.
    #[inline]
    pub fn shape(&self, function: &Function) -> Result<Shape> {
        let (info, model) = (&function.kernel.info, &function.device.info.model);
        let [x, y, z] = self.grid;
        let lds = self.dynamic_lds.saturating_add(info.lds_size.into());
        // The subtraction wraps for a size of 0, so each comparison tests both ends.
        let fits = self.block_size().wrapping_sub(1) < info.max_block_size.into()
            && (x.wrapping_sub(1) | y.wrapping_sub(1) | z.wrapping_sub(1) | x | y | z) <= u32::MAX.into()
            && lds <= model.node.lds_size.into();
        if !fits {
            return Err(misfit(function, *self));
        }
        // Every GPU runs as many blocks as it advertises, and most run more.
        if y | z > MAX_GRID_SIZE[1].into() {
            check_tall_grid(function, *self)?;
        }
        let sizes = Sizes {
            grid: self.grid.map(|length| length as u32),
            block: self.block.map(|length| length as u16),
            dynamic_lds: self.dynamic_lds as u32,
            private_size: if info.private_size == 0 && !info.dynamic_stack {
                0
            } else {
                private_size(function)?
            },
        };
        Ok(Shape::new(&function.kernel, sizes))
    }
}

impl<'a> Launch<'a> {
    #[inline(always)]
    pub fn dispatch(&self) -> Dispatch<'a> {
        Dispatch { kernel: &self.function.kernel, shape: self.shape, arguments: self.arguments }
    }

    #[inline(always)]
    pub fn submit(&self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        self.check_device(stream)?;
        if self.is_plain(runtime)
            && stream.try_now(
                #[inline(always)]
                |channel| {
                    // SAFETY: the application answers for its kernel and the arguments.
                    unsafe { channel.dispatch(&self.dispatch()) }
                },
            )?
        {
            return Ok(());
        }
        self.submit_slowly(runtime, stream)
    }

    /// Whether a packet is all that it takes.
    #[inline(always)]
    pub fn is_plain(&self, runtime: &Runtime) -> bool {
        !(runtime.machine.settings.launch_blocking || trace::is_on() || self.function.kernel.has_print_buffer)
    }

    /// By value, so that the usual path can keep a launch in registers.
    #[cold]
    #[inline(never)]
    fn submit_slowly(self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        self.attend(runtime, stream, |print_buffer| {
            let now = |channel: &mut Channel| {
                channel.print_into(print_buffer);
                // SAFETY: the application answers for its kernel and the arguments.
                unsafe { channel.dispatch_out_of_line(&self.dispatch()) }
            };
            let later = || {
                let launch = self.keep();
                let print_bytes = if print_buffer == 0 { 0 } else { PrintBuffer::SIZE };
                let bytes = launch.arguments.len() as u64 + print_bytes;
                let start = move |channel: &mut Channel| {
                    channel.print_into(print_buffer);
                    // SAFETY: the application answers for its kernel and the arguments.
                    unsafe { channel.dispatch_out_of_line(&launch.borrow().dispatch()) }
                };
                (start, bytes)
            };
            stream.enqueue_borrowed(now, later)
        })
    }

    /// Does what a launch needs besides its packet. `submit` gets the address of its print buffer.
    fn attend(
        &self,
        runtime: &'static Runtime,
        stream: &Arc<Stream>,
        submit: impl FnOnce(u64) -> Result,
    ) -> Result {
        static UNPRINTED: AtomicUsize = AtomicUsize::new(0);
        let kernel = &self.function.kernel;
        let buffer = kernel
            .has_print_buffer
            .then(|| PrintBuffer::new(stream.gpu().vm(), kernel))
            .transpose()?
            .map(Arc::new);
        let address = buffer.as_ref().map_or(0, |buffer| buffer.address());
        trace::work(stream, || submit(address), || Label::plain("kernel", self.function))?;
        let mut must_wait = runtime.machine.settings.launch_blocking;
        if let Some(buffer) = buffer {
            must_wait |= UNPRINTED.fetch_add(1, Relaxed) >= MOST_PRINT_BUFFERS && !stream.is_held();
            let printed = buffer.clone();
            let print = move |_| {
                printed.print();
                UNPRINTED.fetch_sub(1, Relaxed);
            };
            let watched = stream.marker().and_then(|marker| runtime.outputs.after(stream, marker, print));
            // The kernel may still write to it.
            watched.inspect_err(|_| std::mem::forget(buffer))?;
        }
        if must_wait {
            let stream = stream.clone();
            epilogue::add(move || stream.synchronize().map(|()| runtime.after_synchronize()));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn check_device(&self, stream: &Stream) -> Result {
        let (own, other) = (self.function.device.index(), stream.device_index());
        ensure!(
            own == other,
            InvalidHandle,
            "the function is loaded on device {own} and the stream is of device {other}"
        );
        Ok(())
    }

    /// Checks that the whole grid can be on the GPU at once.
    pub fn check_cooperative(&self) -> Result {
        let (sizes, model) = (self.shape.sizes(), &self.function.device.info.model);
        ensure!(
            model.runs_cooperative_grids(),
            NotSupported,
            "this GPU's firmware cannot run cooperative grids"
        );
        let block: u32 = sizes.block.iter().map(|&length| u32::from(length)).product();
        let blocks = sizes.grid.iter().fold(1u64, |count, &length| count.saturating_mul(length.into()))
            / u64::from(block);
        let room = Occupancy::new(model, &self.function.kernel.info)
            .workgroups(block, sizes.dynamic_lds.into())
            * model.multiprocessors();
        ensure!(
            blocks <= room.into(),
            CooperativeLaunchTooLarge,
            "the grid has {blocks} blocks and the GPU holds {room} at once"
        );
        Ok(())
    }

    pub fn submit_cooperative(
        &self,
        runtime: &'static Runtime,
        stream: &Arc<Stream>,
        sync: GridSync,
    ) -> Result {
        self.check_device(stream)?;
        self.check_cooperative()?;
        let launch = self.keep();
        self.attend(runtime, stream, |print_buffer| {
            stream.enqueue(move |channel| {
                channel.print_into(print_buffer);
                // SAFETY: the application answers for its kernel and the arguments.
                unsafe { channel.dispatch_cooperative(&launch.borrow().dispatch(), &sync) }
            })
        })
    }

    pub fn keep(&self) -> OwnedLaunch {
        let arguments = self.arguments.to_vec(&self.function.kernel);
        OwnedLaunch { function: self.function.clone(), shape: *self.shape, arguments }
    }
}

impl OwnedLaunch {
    pub fn borrow(&self) -> Launch<'_> {
        Launch { function: &self.function, shape: &self.shape, arguments: Arguments::packed(&self.arguments) }
    }
}

fn private_size(function: &Function) -> Result<u32> {
    let (info, device) = (&function.kernel.info, function.device.info);
    let most = device.model.max_private_size(info.wave_size);
    ensure!(
        info.private_size <= most,
        LaunchOutOfResources,
        "{function} needs {} bytes of private memory; the limit is {most}",
        info.private_size
    );
    let stack = if info.dynamic_stack { device.stack_size.load(Relaxed) } else { 0 };
    Ok((info.private_size + stack).min(most))
}

/// Refuses a grid whose block indices along y or z would wrap.
#[cold]
fn check_tall_grid(function: &Function, geometry: Geometry) -> Result {
    let model = &function.device.info.model;
    let most = model.generation.max_workgroups_yz;
    for (axis, name) in [(1, 'y'), (2, 'z')] {
        let blocks = geometry.grid[axis].div_ceil(geometry.block[axis].into());
        ensure!(
            blocks <= most.into(),
            InvalidConfiguration,
            "the grid of {function} has {blocks} blocks along {name}; a {} runs at most {most}",
            model.target.processor
        );
    }
    Ok(())
}

#[cold]
fn misfit(function: &Function, geometry: Geometry) -> Error {
    let Geometry { grid, block, dynamic_lds } = geometry;
    let (info, block_size) = (&function.kernel.info, geometry.block_size());
    if block_size == 0 || grid.contains(&0) {
        error!(InvalidConfiguration, "the grid or the block {block:?} of {function} is empty")
    } else if block_size > MAX_BLOCK_SIZE.into() {
        error!(
            InvalidConfiguration,
            "the block {block:?} of {function} has more than {MAX_BLOCK_SIZE} threads"
        )
    } else if grid.iter().any(|&length| length > u32::MAX.into()) {
        error!(
            InvalidConfiguration,
            "the grid of {function} is {grid:?} threads; each length must be below 2^32"
        )
    } else if block_size > info.max_block_size.into() {
        error!(
            LaunchFailure,
            "the block {block:?} exceeds the launch bounds of {function}: {} threads", info.max_block_size
        )
    } else {
        let (fixed, limit) = (info.lds_size, function.device.info.model.node.lds_size);
        error!(
            InvalidValue,
            "{function} asks for {fixed} + {dynamic_lds} bytes of shared memory; the limit is {limit}"
        )
    }
}

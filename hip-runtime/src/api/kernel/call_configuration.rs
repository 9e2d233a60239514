//! The sizes and the stream between `<<<` and `>>>`, which a thread keeps from one call to the next, and
//! the old way to launch that keeps the arguments so too.

use std::cell::{Cell, RefCell};

use hsa_backend::Arguments;

use crate::api::kernel::launch::checked_shape;
use crate::api::prelude::*;
use crate::code;
use crate::launch::{Geometry, Launch};

#[derive(Clone, Copy)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    dynamic_lds: u64,
    stream: Handle<Stream>,
}

struct Pushed {
    innermost: Cell<Configuration>,
    count: Cell<u32>,
}

thread_local! {
    static PUSHED: Pushed = const {
        let (grid, block) = (Dim3([0; 3]), Dim3([0; 3]));
        Pushed { innermost: Cell::new(Configuration { grid, block, dynamic_lds: 0, stream: Handle::NULL }), count: Cell::new(0) }
    };
    /// A launch's arguments are evaluated after its configuration, and may launch kernels themselves.
    static OUTER: RefCell<Vec<Configuration>> = const { RefCell::new(Vec::new()) };
}

impl Pushed {
    #[cold]
    fn save_innermost(&self) {
        OUTER.try_with(|outer| outer.borrow_mut().push(self.innermost.get())).ok();
    }

    #[cold]
    fn restore_innermost(&self) {
        match OUTER.try_with(|outer| outer.borrow_mut().pop()) {
            Ok(Some(outer)) => self.innermost.set(outer),
            _ => self.count.set(0),
        }
    }
}

/// Lends the innermost configuration, if there is one, and drops it.
#[inline(always)]
fn pop_configuration<T>(read: impl FnOnce(Configuration) -> T) -> Option<T> {
    PUSHED.with(|pushed| {
        pushed.count.set(pushed.count.get().checked_sub(1)?);
        let value = read(pushed.innermost.get());
        if pushed.count.get() != 0 {
            pushed.restore_innermost();
        }
        Some(value)
    })
}

#[entry_point(node = "4.2")]
#[inline(always)]
fn __hipPushCallConfiguration(
    _: &EntryPoint,
    grid: Dim3,
    block: Dim3,
    dynamic_lds: u64,
    stream: Handle<Stream>,
) -> Status {
    PUSHED.with(|pushed| {
        if pushed.count.replace(pushed.count.get().wrapping_add(1)) != 0 {
            pushed.save_innermost();
        }
        pushed.innermost.set(Configuration { grid, block, dynamic_lds, stream });
    });
    Status::Success
}

#[entry_point(node = "4.2")]
#[inline(always)]
fn __hipPopCallConfiguration(
    _: &EntryPoint,
    grid: Out<Dim3>,
    block: Out<Dim3>,
    dynamic_lds: Out<u64>,
    stream: Out<Handle<Stream>>,
) -> Status {
    let popped = pop_configuration(|configuration| {
        grid.offer(configuration.grid);
        block.offer(configuration.block);
        dynamic_lds.offer(configuration.dynamic_lds);
        stream.offer(configuration.stream);
    });
    popped.map_or(Status::MissingConfiguration, |()| Status::Success)
}

thread_local! {
    /// What `hipSetupArgument` has collected.
    static SET_UP: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[entry_point(node = "4.2")]
fn hipConfigureCall(
    caller: &EntryPoint,
    grid: Dim3,
    block: Dim3,
    dynamic_lds: u64,
    stream: Handle<Stream>,
) -> Status {
    __hipPushCallConfiguration(caller, grid, block, dynamic_lds, stream)
}

#[entry_point(node = "4.2")]
fn hipSetupArgument(_: Query, value: Array<u8>, size: usize, offset: usize) -> Result {
    let end = offset.checked_add(size).filter(|&end| end <= hsa_backend::code::MAX_ARGUMENT_SIZE as usize);
    let (end, value) = (
        end.ok_or_else(|| error!(InvalidValue, "the argument lies past the limit of all arguments"))?,
        value.get(size, "the argument")?,
    );
    SET_UP.with_borrow_mut(|bytes| {
        bytes.resize(end.max(bytes.len()), 0);
        bytes[offset..end].copy_from_slice(value);
    });
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipLaunchByPtr(hip: Call, function: Address) -> Result {
    let bytes = SET_UP.take();
    let configuration = pop_configuration(|configuration| configuration)
        .ok_or_else(|| error!(MissingConfiguration, "hipConfigureCall must come first"))?;
    let stream = hip.launch_stream(configuration.stream)?;
    let (identity, function) = (function, code::function_of(hip.devices, hip.device_of(&stream), function)?);
    let geometry =
        Geometry::of_blocks(configuration.grid.0, configuration.block.0, configuration.dynamic_lds);
    let (shape, arguments) = (&checked_shape(hip, &function, &geometry)?, Arguments::packed(&bytes));
    hip.launch(identity, &Launch { function: &function, shape, arguments }, &stream)
}

//! What a thread keeps between the calls that make up one launch.
//!
//! For `kernel<<<grid, block>>>(arguments)` the compiler pushes the configuration, evaluates the
//! arguments, and calls a stub that pops it. An argument may launch a kernel itself, so the
//! configurations form a stack.

use std::cell::{Cell, RefCell};

use hsa_backend::code::MAX_ARGUMENT_SIZE;

use crate::error::{Result, ensure};
use crate::handles::Handle;
use crate::stream::Stream;

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_lds: u64,
    pub stream: Handle<Stream>,
}

/// The top of the stack. It has no destructor, which makes it cheaper to reach than `BELOW_TOP`.
struct Top {
    configuration: Cell<Configuration>,
    /// The number of configurations in the whole stack.
    depth: Cell<u32>,
}

const EMPTY: Configuration = Configuration {
    grid: [0; 3],
    block: [0; 3],
    dynamic_lds: 0,
    stream: Handle::NULL,
};

thread_local! {
    static TOP: Top = const { Top { configuration: Cell::new(EMPTY), depth: Cell::new(0) } };
    static BELOW_TOP: RefCell<Vec<Configuration>> = const { RefCell::new(Vec::new()) };
    /// The arguments of a launch in the old style, which gives them one call at a time.
    static ARGUMENTS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
pub fn push(configuration: Configuration) {
    TOP.with(|top| {
        if top.depth.get() != 0 {
            cover(top);
        }
        top.depth.set(top.depth.get().saturating_add(1));
        // This is stored straight from the registers. A copy through memory would load and store other
        // widths than its neighbours, and the processor could not forward those stores.
        top.configuration.set(configuration);
    });
}

#[cold]
#[inline(never)]
fn cover(top: &Top) {
    BELOW_TOP
        .try_with(|below| below.borrow_mut().push(top.configuration.get()))
        .ok();
}

/// Lends the top configuration to `read`, and then pops it. Gives `None` if there is none.
#[inline(always)]
pub fn pop<T>(read: impl FnOnce(&Cell<Configuration>) -> T) -> Option<T> {
    TOP.with(|top| {
        top.depth.set(top.depth.get().checked_sub(1)?);
        let value = read(&top.configuration);
        if top.depth.get() != 0 {
            uncover(top);
        }
        Some(value)
    })
}

#[cold]
#[inline(never)]
fn uncover(top: &Top) {
    match BELOW_TOP.try_with(|below| below.borrow_mut().pop()) {
        Ok(Some(next)) => top.configuration.set(next),
        // The thread's destructors have run, and taken the rest of the stack with them.
        _ => top.depth.set(0),
    }
}

pub fn set_argument(offset: usize, value: &[u8]) -> Result {
    let end = offset.saturating_add(value.len());
    ensure!(
        end <= MAX_ARGUMENT_SIZE as usize,
        InvalidValue,
        "the argument lies past the limit of all arguments"
    );
    ARGUMENTS.with_borrow_mut(|bytes| {
        if bytes.len() < end {
            bytes.resize(end, 0);
        }
        bytes[offset..end].copy_from_slice(value);
    });
    Ok(())
}

/// The bytes that [`set_argument`] has collected.
pub fn take_arguments() -> Vec<u8> {
    ARGUMENTS.take()
}

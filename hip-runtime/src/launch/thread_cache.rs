//! The kernels that a thread has launched lately, so that a launch shares no lock or counter.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use hsa_backend::Shape;

use super::geometry::Geometry;
use crate::boxed_array::boxed_array;
use crate::code::{Function, function_of, unload_count};
use crate::device::Device;
use crate::error::Result;
use crate::runtime::Runtime;

const CACHE_SIZE: usize = 256;
/// 2^64 over the golden ratio, which spreads nearby addresses evenly (Fibonacci hashing).
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// The sizes of a kernel's last launch, as given and as checked. The next launch mostly has the
/// same.
pub struct LastShape(Option<(Given, Shape)>);

/// Blocks, threads in a block, and dynamic LDS.
type Given = ([u32; 3], [u32; 3], u64);

impl LastShape {
    #[inline(always)]
    pub fn for_blocks(
        &mut self,
        function: &Function,
        blocks: [u32; 3],
        block: [u32; 3],
        dynamic_lds: u64,
    ) -> Result<&Shape> {
        let given = (blocks, block, dynamic_lds);
        // A kernel with a dynamic stack is checked each time, because the program can change that
        // stack's size.
        if self.0.as_ref().is_none_or(|(last, _)| *last != given)
            || function.kernel.info.dynamic_stack
        {
            let shape = Geometry::of_blocks(blocks, block, dynamic_lds).shape(function)?;
            return Ok(&self.0.insert((given, shape)).1);
        }
        Ok(&self.0.as_ref().expect("it was just compared").1)
    }
}

pub struct CachedFunction {
    host_address: u64,
    /// The entry is stale once any code has been unloaded since.
    unload_count: u64,
    pub function: Arc<Function>,
    pub last_shape: LastShape,
}

type Cache = Box<[Option<CachedFunction>; CACHE_SIZE]>;

/// Frees the cache as its thread ends. If the cache had a destructor itself, each use would have to
/// check whether that has run.
struct CacheOwner;

impl Drop for CacheOwner {
    fn drop(&mut self) {
        CACHE.with(|cache| cache.take());
    }
}

thread_local! {
    static CACHE: ManuallyDrop<Cell<Option<Cache>>> = const { ManuallyDrop::new(Cell::new(None)) };
    static CACHE_OWNER: CacheOwner = const { CacheOwner };
}

/// Lends the function behind a kernel's host address.
#[inline(always)]
pub fn with_function(
    runtime: &'static Runtime,
    device: &'static Device,
    host_address: u64,
    body: impl FnOnce(&mut CachedFunction) -> Result,
) -> Result {
    // The cache is taken out of its cell while it is in use, so that it can be lent mutably.
    let mut cache = CACHE.with(|cache| cache.take()).unwrap_or_else(empty_cache);
    let slot = ((host_address.wrapping_mul(SPREAD) >> 32) as usize + device.index()) % CACHE_SIZE;
    let is_current = |entry: &CachedFunction| {
        (entry.host_address, entry.unload_count) == (host_address, unload_count())
            && std::ptr::eq(entry.function.device, device)
    };
    let entry = match &mut cache[slot] {
        Some(entry) if is_current(entry) => entry,
        _ => refill(&mut cache, slot, runtime, device, host_address)?,
    };
    let outcome = body(entry);
    CACHE.with(|place| place.set(Some(cache)));
    outcome
}

#[cold]
fn empty_cache() -> Cache {
    CACHE_OWNER.try_with(|_| ()).ok();
    boxed_array(|| None)
}

#[cold]
fn refill<'a>(
    cache: &'a mut [Option<CachedFunction>; CACHE_SIZE],
    slot: usize,
    runtime: &'static Runtime,
    device: &'static Device,
    host_address: u64,
) -> Result<&'a mut CachedFunction> {
    let current_count = unload_count();
    // Stale entries would keep their code loaded.
    cache
        .iter_mut()
        .for_each(|entry| drop(entry.take_if(|entry| entry.unload_count != current_count)));
    let function = function_of(runtime.devices, device, host_address)?;
    // Some programs pass a function's handle. That must be looked up every time, so its entry is
    // stale from the start.
    let unload_count = if function.handle.0 == host_address {
        0
    } else {
        current_count
    };
    Ok(cache[slot].insert(CachedFunction {
        host_address,
        unload_count,
        function,
        last_shape: LastShape(None),
    }))
}

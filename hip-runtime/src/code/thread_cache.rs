//! The kernels that a thread has launched lately, so that a launch shares no lock or counter.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use hsa_backend::Shape;

use super::fat_binary::EPOCH;
use super::{Function, function_of};
use crate::device::Device;
use crate::error::Result;
use crate::launch::Geometry;
use crate::runtime::Runtime;

const CACHE_SIZE: usize = 256;

/// The sizes of a kernel's last launch, as given and as checked. The next launch mostly has the same.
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
        // The size of a dynamic stack is a limit that the program can change.
        if self.0.as_ref().is_none_or(|(last, _)| *last != given) || function.kernel.info.dynamic_stack {
            return Ok(&self
                .0
                .insert((given, Geometry::of_blocks(blocks, block, dynamic_lds).shape(function)?))
                .1);
        }
        Ok(&self.0.as_ref().expect("it was just compared").1)
    }
}

pub struct CachedFunction {
    host_address: u64,
    epoch: u64,
    pub function: Arc<Function>,
    pub last_shape: LastShape,
}

type Cache = Box<[Option<CachedFunction>; CACHE_SIZE]>;

/// Frees the cache as its thread ends. Were that the cache's own destructor, each use would check for it.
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
    // Taken out while in use.
    let mut cache = CACHE.with(|cache| cache.take()).unwrap_or_else(empty_cache);
    let slot =
        ((host_address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize + device.index()) % CACHE_SIZE;
    let is_current = |entry: &CachedFunction| {
        (entry.host_address, entry.epoch) == (host_address, EPOCH.load(Acquire))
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
    Box::new([const { None }; CACHE_SIZE])
}

#[cold]
fn refill<'a>(
    cache: &'a mut [Option<CachedFunction>; CACHE_SIZE],
    slot: usize,
    runtime: &'static Runtime,
    device: &'static Device,
    host_address: u64,
) -> Result<&'a mut CachedFunction> {
    let epoch = EPOCH.load(Acquire);
    // Stale entries would keep their code loaded.
    cache.iter_mut().for_each(|entry| drop(entry.take_if(|entry| entry.epoch != epoch)));
    let function = function_of(runtime, device, host_address)?;
    // A handle must be looked up every time, so its entry is stale from the start.
    let epoch = if function.handle.0 == host_address { 0 } else { epoch };
    Ok(cache[slot].insert(CachedFunction { host_address, epoch, function, last_shape: LastShape(None) }))
}

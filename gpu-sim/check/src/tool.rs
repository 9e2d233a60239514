//! The runtime's interface for memory tools, as `docs/checking.md` gives it.

use crate::allocations::{Allocations, Call, Class};

/// The version of the interface that [`Event`] follows.
pub const TOOL_VERSION: u32 = 1;

const ALLOCATED: u32 = 1;
const FREED: u32 = 2;
const HELD: u32 = 3;
const RELEASED: u32 = 4;
const SHARED: u32 = 5;

/// `struct coxa_memory_event`.
#[repr(C)]
pub struct Event {
    change: u32,
    id: u64,
    address: u64,
    size: u64,
    class: u32,
    call: *const u8,
    call_length: usize,
}

impl Event {
    /// Changes `allocations` as it says. This must run on the thread that the runtime called.
    ///
    /// # Safety
    ///
    /// Its `call` must point to `call_length` bytes.
    pub unsafe fn apply(&self, allocations: &Allocations) {
        let call = || {
            // SAFETY: the caller's promise.
            let name = unsafe { std::slice::from_raw_parts(self.call, self.call_length) };
            Call::on_this_thread(String::from_utf8_lossy(name).into_owned())
        };
        let class = match self.class {
            1 => Class::Device,
            2 => Class::Host,
            4 => Class::Code,
            _ => Class::Borrowed,
        };
        let key = (self.address, self.id);
        match self.change {
            ALLOCATED => allocations.add(key, self.size, class, call()),
            FREED => allocations.free(key, call()),
            HELD => allocations.hold(key),
            RELEASED => allocations.release(key),
            SHARED => allocations.share(key),
            _ => {}
        }
    }
}

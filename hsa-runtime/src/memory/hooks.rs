//! Showing HIP's allocations to a library that hooks HSA's.
//!
//! UCX learns which addresses are a GPU's, and when to forget what it has cached for them, by
//! patching the GOT slots of `hsa_amd_memory_pool_allocate` and `hsa_amd_memory_pool_free` in every
//! loaded library. AMD's HIP calls through such slots, and Coxa's does not call HSA at all.
//!
//! So this library has the two slots too, by weak references. Once somebody has patched them, each
//! allocation and each free of device memory is *announced*: it is replayed as a call through the
//! slot. The hook passes that call on to Coxa, which only answers with what has already happened.

use std::arch::asm;
use std::cell::Cell;
use std::sync::OnceLock;

use coxa_core::call;

use super::pointer::Pointer;
use crate::status::Status;

type Allocate = extern "C" fn(pool: u64, size: u64, flags: u32, address: &mut u64) -> Status;
type Free = extern "C" fn(address: u64) -> Status;

/// What the loader put in the slots.
static UNPATCHED: OnceLock<Slots> = OnceLock::new();

thread_local! {
    static ANNOUNCED: Cell<Option<Pointer>> = const { Cell::new(None) };
}

struct Slots {
    allocate: Option<Allocate>,
    free: Option<Free>,
}

impl Slots {
    fn read() -> Self {
        let (allocate, free): (usize, usize);
        // SAFETY: this only reads two slots of this library's GOT. Each is null or holds a function
        // with the signature that HSA gives that name.
        unsafe {
            asm!(
                ".weak hsa_amd_memory_pool_allocate, hsa_amd_memory_pool_free",
                "mov {}, qword ptr [rip + hsa_amd_memory_pool_allocate@GOTPCREL]",
                "mov {}, qword ptr [rip + hsa_amd_memory_pool_free@GOTPCREL]",
                out(reg) allocate,
                out(reg) free,
                options(nostack, readonly, preserves_flags),
            );
            Self {
                allocate: std::mem::transmute::<usize, Option<Allocate>>(allocate),
                free: std::mem::transmute::<usize, Option<Free>>(free),
            }
        }
    }

    /// The hooks, if both slots have been patched.
    fn hooks() -> Option<(Allocate, Free)> {
        let now = Self::read();
        let (allocate, free) = (now.allocate?, now.free?);
        let unpatched = UNPATCHED.get()?;
        let is_unpatched = unpatched
            .allocate
            .is_some_and(|old| std::ptr::fn_addr_eq(old, allocate))
            || unpatched
                .free
                .is_some_and(|old| std::ptr::fn_addr_eq(old, free));
        (!is_unpatched).then_some((allocate, free))
    }
}

/// Must be called as the library loads, before anybody can patch it.
pub fn note_unpatched_slots() {
    UNPATCHED.get_or_init(Slots::read);
}

/// The allocation that this thread is announcing, if any.
pub fn announced() -> Option<Pointer> {
    ANNOUNCED.get()
}

pub(super) fn announce_allocation(pointer: impl FnOnce() -> Pointer) {
    if let Some((allocate, _)) = Slots::hooks() {
        let pointer = pointer();
        announce(pointer, || {
            allocate(pointer.pool.handle(), pointer.size, 0, &mut 0)
        });
    }
}

pub(super) fn announce_free(pointer: impl FnOnce() -> Pointer) {
    if let Some((_, free)) = Slots::hooks() {
        let pointer = pointer();
        announce(pointer, || free(pointer.address_on_gpus));
    }
}

fn announce(pointer: Pointer, call_hook: impl FnOnce() -> Status) {
    let outer_call = call::name();
    let outer = ANNOUNCED.replace(Some(pointer));
    call_hook();
    ANNOUNCED.set(outer);
    call::set_name(outer_call.unwrap_or_default());
}

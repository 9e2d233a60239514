//! HSA's C calls. Each is a public function under its C name, that checks and converts its
//! arguments and hands them to the module of HSA's noun. `build.rs` makes its C function, and one
//! for each name in its `#[doc(alias)]`. The many memory orders of an operation share one function,
//! which is sequentially consistent.
//!
//! | In the signature | Means |
//! |---|---|
//! | First `Hsa` | The call needs `hsa_init`. C does not see this parameter |
//! | `Out<T>`, `Value`, `Option<&T>`, `Text` | A pointer to one result, to an attribute's value, to a value that is read, or to a string |
//! | `Array<T>`, or a `u64` that is an address | A pointer whose length is not known. A function that follows one is an `unsafe fn` |
//! | `-> Result`, `-> Result<T>` | The error becomes a message, and a status or a `T` that stands for none |
//!
//! The contract of every call is that of HSA's reference: a pointer that is not null must be valid
//! for what the call does with it. Handles are looked up, so any value is safe there.
#![allow(clippy::too_many_arguments, reason = "the signatures are HSA's")]

mod agent;
mod boundary;
mod code_object;
mod copy;
mod executable;
mod extension;
mod image;
mod isa;
mod loader;
mod memory;
mod pointer;
mod pointers;
mod pool;
mod prelude;
mod profiling;
mod queue;
mod sharing;
mod signal;
mod signal_wait;
mod svm;
mod system;
mod table;
mod types;
mod unsupported;
mod virtual_memory;

pub use table::function;

/// Must be called as the library loads.
pub fn on_load() {
    crate::memory::note_unpatched_slots();
}

/// Must be called if the process uses HIP too.
pub fn note_hip() {
    crate::session::HAS_HIP.store(true, std::sync::atomic::Ordering::Relaxed);
}

//! HIP's C calls. Each is one function, under its C name, that checks and converts its arguments
//! and hands them to the module of HIP's noun. `#[entry_point]` on the function declares its
//! exports.
//!
//! | Folder | Holds |
//! |---|---|
//! | `boundary` | What happens around every call, and Rust's views of C's pointers |
//! | `types` | C's structures and named constants |
//! | `convert` | Checks and conversions that calls of several subjects share |
//! | `table` | The functions by id, for the stubs |
//! | The others | The calls, by subject |
//!
//! The contract of every call is that of HIP's reference: a pointer that is not null must be valid
//! for what the call does with it. An entry point that relies on that for an address or a length is
//! an `unsafe fn`. Handles are looked up, so any value is safe there.
#![allow(non_snake_case, reason = "the names are HIP's")]
#![allow(clippy::too_many_arguments, reason = "the signatures are HIP's")]

mod boundary;
mod convert;
mod copy;
mod device;
mod general;
mod graph;
mod image;
mod kernel;
mod memory;
mod prelude;
mod sharing;
mod stream;
mod table;
mod types;

pub use boundary::on_load;
pub use table::function;

//! The C entry points, under their C names. `exports.txt` says which soname exports which.
//!
//! Their contract is HIP's: a pointer that is not null must be valid for what HIP's reference says the
//! call does with it. Handles and device pointers are looked up, so any value is safe there.
#![allow(non_snake_case, missing_docs, reason = "the names and their documentation are HIP's")]
#![allow(clippy::missing_safety_doc, reason = "the contract above holds for every entry point")]
#![allow(private_interfaces, reason = "C sees the core's types only as opaque handles")]

mod boundary;
mod c_types;
mod compiler;
mod context;
mod copy;
mod device;
mod errors;
mod event;
mod export;
mod fill;
mod function;
mod hiprtc;
mod interop;
mod ipc;
mod launch;
mod library;
mod managed;
mod memory;
mod module;
mod multi_launch;
mod per_thread;
mod pitched_copy;
mod pointer;
mod pool;
mod properties;
mod property_layouts;
mod stream;
mod version;

pub(crate) use boundary::abi;
pub use boundary::{set_abi, unsupported};
pub use hiprtc::forward_to_hiprtc;
pub use {
    compiler::*, context::*, copy::*, device::*, errors::*, event::*, fill::*, function::*, interop::*,
    ipc::*, launch::*, library::*, managed::*, memory::*, module::*, multi_launch::*, per_thread::*,
    pitched_copy::*, pointer::*, pool::*, properties::*, stream::*, version::*,
};

/// What nearly every file of entry points uses.
mod prelude {
    pub(super) use std::ffi::{c_char, c_int, c_uint, c_void};
    pub(super) use std::sync::Arc;
    pub(super) use std::sync::atomic::Ordering::Relaxed;

    pub(super) use super::boundary::{Call, abi, call, query};
    pub(super) use super::c_types::{Address, Array, Dim3, Out, Text, required};
    pub(super) use crate::Status;
    pub(super) use crate::error::{Result, ensure, error};
    pub(super) use crate::handles::Handle;
    pub(super) use crate::stream::Stream;
}

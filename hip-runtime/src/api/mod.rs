//! The C entry points, under their C names. `exports.txt` says which soname exports which.
//!
//! Their contract is HIP's: a pointer that is not null must be valid for what HIP's reference says the
//! call does with it. Handles and device pointers are looked up, so any value is safe there.
#![allow(non_snake_case, missing_docs, reason = "the names and their documentation are HIP's")]
#![allow(clippy::missing_safety_doc, reason = "the contract above holds for every entry point")]
#![allow(private_interfaces, reason = "C sees the core's types only as opaque handles")]

mod arguments;
mod batch_copy;
mod boundary;
mod c_types;
mod call_configuration;
mod compiler;
mod context;
mod copy;
mod device;
mod driver_copy;
mod errors;
mod event;
mod export;
mod fill;
mod flag;
mod function;
mod graph;
mod hiprtc;
mod interop;
mod ipc;
mod launch;
mod library;
mod lookup;
mod managed;
mod memory;
mod module;
mod multi_launch;
mod peer;
mod per_thread;
mod pitched_copy;
mod pointer;
mod pool;
mod pool_sharing;
mod properties;
mod property_layouts;
mod stream;
mod symbol;
mod version;
mod virtual_memory;

pub(crate) use boundary::abi;
pub use boundary::{on_load, unsupported};
pub use hiprtc::forward_to_hiprtc;
pub use {
    batch_copy::*, call_configuration::*, compiler::*, context::*, copy::*, device::*, driver_copy::*,
    errors::*, event::*, fill::*, flag::*, function::*, graph::*, interop::*, ipc::*, launch::*, library::*,
    lookup::*, managed::*, memory::*, module::*, multi_launch::*, peer::*, per_thread::*, pitched_copy::*,
    pointer::*, pool::*, pool_sharing::*, properties::*, stream::*, symbol::*, version::*, virtual_memory::*,
};

/// What nearly every file of entry points uses.
mod prelude {
    pub(in crate::api) use std::ffi::{c_char, c_int, c_uint, c_void};
    pub(in crate::api) use std::sync::Arc;
    pub(in crate::api) use std::sync::atomic::Ordering::Relaxed;

    pub(in crate::api) use super::boundary::{Call, abi, call, query};
    pub(in crate::api) use super::c_types::{Address, Array, Dim3, Out, Text, no_flags, required};
    pub(in crate::api) use crate::Status;
    pub(in crate::api) use crate::error::{Result, ensure, error};
    pub(in crate::api) use crate::graph::capture;
    pub(in crate::api) use crate::handles::Handle;
    pub(in crate::api) use crate::stream::Stream;
}

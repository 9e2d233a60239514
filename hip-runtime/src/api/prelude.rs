//! What nearly every file of entry points uses.

pub use std::ffi::{c_char, c_int, c_uint, c_void};
pub use std::sync::Arc;
pub use std::sync::atomic::Ordering::Relaxed;

pub use hip_macros::entry_point;

pub use super::boundary::{
    Abi, Address, Array, Call, EntryPoint, InOut, Out, Query, Text, When, no_flags, required,
};
pub use crate::error::{Error, Result};
pub(crate) use crate::error::{ensure, error};
pub use crate::handles::Handle;
pub use crate::status::Status;
pub use crate::stream::Stream;

//! What nearly every entry point uses.

pub use super::pointers::{Array, Out, Text, Value, each, required, unknown_attribute};
pub use super::types::*;
pub use crate::agent::Agent;
pub use crate::error::Result;
pub(crate) use crate::error::{ensure, error};
pub use crate::image::ImageDescription;
pub use crate::session::Hsa;
pub use crate::status::Status;

//! What happens around every call, and Rust's views of C's pointers.
//!
//! The C function that `#[entry_point]` makes has three steps. It shows the arguments to whoever
//! observes calls (`observation`). It runs the Rust function with the context that it asks for
//! (`run`, `context`). And it turns the outcome into a status.

mod context;
mod entry_point;
mod observation;
mod pointers;
mod record;
mod run;
mod tracer;

pub use context::{Call, LentStream, Query, When};
pub use entry_point::{Abi, EntryPoint};
pub use observation::{Observation, is_observed, on_load, register_tracer};
pub use pointers::{
    Address, Array, InOut, Out, Text, borrow_descriptor, is_open, no_flags, required,
};
pub use record::{Argument, Value};
pub use run::{anywhere, call, plain, query};
pub use tracer::{RawArgument, call_name};

//! Copies, fills, and words of memory that a stream writes or waits for.
//!
//! These check that the application's addresses are mapped, but nothing can check that the memory
//! there is the caller's to read or write. So submitting them is `unsafe`.

mod blocking;
mod copy;
mod copy_end;
mod fill;
mod pageable;
mod peer;
mod swizzled;
mod value;

pub use copy::{Direction, Transfer};
pub use fill::Fill;
pub use peer::{copy_between_peers, follow_owner};
pub use value::{Comparison, ValueAction, ValueOperation};

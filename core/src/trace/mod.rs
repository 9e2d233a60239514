//! `COXA_TRACE`: a timeline of calls, of each stream's work, and of who waits for whom.
//!
//! Work in a stream is timed by a marker on each side of it. All times are on the host's monotonic
//! clock, which the processes of a job share. With tracing off, each hook is one load and a branch.

mod clock;
mod events;
mod file;
mod recorder;

pub(crate) use clock::GpuClock;
pub use clock::{Nanoseconds, now};
pub use events::{Arrow, Label};
pub use recorder::{call, end_arrow_here, is_on, start_if_asked};
pub(crate) use recorder::{flush, work};

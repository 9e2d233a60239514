//! `COXA_TRACE`: a timeline of calls, of each stream's work, and of who waits for whom.
//!
//! Work in a stream is timed by a marker on each side of it. All times are on the host's monotonic
//! clock, which the processes of a job share. With tracing off, each hook is one load and a branch.
//!
//! The same times go to a [`tracer`] that a tool has registered.

mod clock;
mod events;
mod file;
mod ranges;
mod recorder;
mod roctx;
mod start;
mod switches;
pub mod tracer;
mod work;

pub use clock::{Calibrations, GpuClock, Nanoseconds, time_suspended};
pub use events::{Arrow, Label};
pub(crate) use recorder::flush;
pub use recorder::{call, end_arrow_here, has_file, pause, resume};
pub use start::{begin_call, start_if_asked};
pub use switches::is_on;
pub(crate) use work::Work;
pub use work::wants_work;

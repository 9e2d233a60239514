//! Keeping GPU work and host steps in order, and the threads that do so.
//!
//! A [`Timeline`] runs its work in order. Work normally goes straight to the timeline's channel, on
//! the caller's thread. A [`HostStep`], such as a host function or a wait for another process,
//! *holds* the timeline instead: that step and everything after it go on a *backlog*. So a hardware
//! queue only ever has work that the GPU can finish by itself. Work that the channel cannot take
//! yet, because its queue is full for example, holds the timeline in the same way.
//!
//! The one exception is a wait for another process on a queue that the timeline has to itself. That
//! is a *gate* in the queue, and later work goes behind it.
//!
//! A [`Marker`] is a point in a timeline. [`Completions`] run short actions once a marker is
//! complete.
//!
//! Three kinds of thread sleep on behalf of all timelines: a [`Watcher`] waits for signals and
//! markers, a [`Poller`] waits for something outside this process's GPU work, and the workers run
//! the application's code.

mod backlog;
mod completions;
mod continuation;
pub mod destructors;
mod failure;
mod gates;
mod host_step;
mod marker;
mod poller;
mod step;
mod timeline;
mod watcher;
mod workers;

pub use completions::Completions;
pub(crate) use continuation::Continuation;
pub use failure::{Failure, Report};
pub(crate) use gates::GpuWait;
pub use host_step::{HostFunction, HostStep};
pub use marker::Marker;
pub use poller::{Condition, Poller};
pub use step::{OnFailure, Submitted};
pub use timeline::{LockedTimeline, Timeline};
pub use watcher::Watcher;
pub use workers::run_on_worker;

//! Graphs: work that is described once and launched many times.
//!
//! A [`Graph`] is what the application edits, or what a [`capture`] fills. An [`Exec`] is a flat copy
//! of one, with a schedule that spreads its branches over streams. A launch puts the same work in
//! those streams that the plain calls would, with runs of kernels laid out beforehand.

pub mod capture;
mod dag;
mod definition;
mod dot;
mod exec;
mod flat;
mod free_order;
mod operation;
mod schedule;
mod user_object;

pub use dag::Listing;
pub use definition::{GRAPHS, Graph, Node, Task, Work};
pub use dot::{Detail, to_dot};
pub use exec::{EXECS, Exec, Mismatch};
pub use operation::{KernelWork, NodeKind};
pub use user_object::{USER_OBJECTS, UserObject};

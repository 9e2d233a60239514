//! Graphs: work that is described once and launched many times.
//!
//! A [`Graph`] is what the application edits, or what a [`capture`] fills. An [`Exec`] is a flat
//! copy of one, with a schedule that spreads its branches over streams. A launch puts the same work
//! in those streams that the plain calls would, with runs of kernels laid out beforehand.

pub mod capture;
mod dag;
mod definition;
mod dot;
mod exec;
mod flat;
mod free_order;
pub mod kernel_node;
pub mod memory_nodes;
mod operation;
mod schedule;
mod user_object;

pub use dag::Listing;
pub use definition::{GRAPHS, Graph, Node, Task, Work};
pub use dot::{Detail, to_dot};
pub use exec::{EXECS, Exec};
pub use operation::NodeKind;
pub use user_object::{USER_OBJECTS, UserObject};

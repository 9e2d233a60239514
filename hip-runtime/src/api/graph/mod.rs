//! Graphs.
//!
//! Each kind of node has a function that turns its C parameters into a `Task`. Adding a node,
//! changing it, and changing it in an instantiated graph are then the same for all kinds, and are
//! in `nodes`.

pub mod allocation_nodes;
pub mod any_node;
pub mod capturing;
pub mod copy_nodes;
pub mod exec;
pub mod fill_nodes;
pub mod kernel_nodes;
mod nodes;
pub mod other_nodes;
pub mod structure;
pub mod synchronization_nodes;
pub mod user_object;

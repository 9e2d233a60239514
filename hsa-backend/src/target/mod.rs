//! What differs between GPUs: the table of generations, target ids, and one GPU's description.

pub mod generation;
mod id;
mod model;

pub use id::TargetId;
pub use model::GpuModel;

//! Kernels: registering, loading, describing and launching them.

pub mod call_configuration;
pub mod compiler;
pub mod function;
pub mod hiprtc;
pub mod launch;
pub mod library;
pub mod link;
pub mod module;
pub mod module_launch;
pub mod multi_device;
pub mod occupancy;

//! Kernels: registering, loading, describing and launching them.

pub mod arguments;
pub mod call_configuration;
pub mod compiler;
pub mod function;
pub mod hiprtc;
pub mod launch;
pub mod library;
pub mod module;
pub mod multi_device;

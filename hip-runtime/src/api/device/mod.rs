//! Devices, their properties, their peers and their contexts.

pub mod attribute;
pub mod context;
pub mod management;
pub mod peer;
pub mod properties;
pub mod settings;

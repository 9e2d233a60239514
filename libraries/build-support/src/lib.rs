//! What the build scripts of the shared libraries have in common.

mod file_names;
mod stub;

pub use file_names::name_library;
pub use stub::{hip_stub, hsa_stub};

//! What the build scripts of the shared libraries have in common.

mod file_names;
mod function_order;
mod stub;

pub use file_names::name_library;
pub use function_order::order_functions;
pub use stub::{hip_stub, hsa_stub};

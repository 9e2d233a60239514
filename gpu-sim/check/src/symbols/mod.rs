//! Finds the functions, files and lines of addresses, in a kernel's code and in the host's.

mod debug_list;
mod host;
mod kernel;
mod lines;
mod modules;

pub use host::HostStack;
pub use kernel::KernelCode;

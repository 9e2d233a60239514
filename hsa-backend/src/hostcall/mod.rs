//! Calls from a running kernel to the host: `printf`, `assert`, and memory for `malloc`.

mod buffered;
mod printf;
mod server;

pub use buffered::PrintBuffer;
pub use server::HostcallService;

//! Sharing with other processes and other APIs.

pub mod interop;
pub mod ipc;
pub mod opengl;
pub mod pool;

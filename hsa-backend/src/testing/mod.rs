//! A [`System`](crate::System) in plain memory, for unit tests. It needs no kernel, GPU or
//! simulator.
//!
//! Its channels, rings, signals and waits are the real ones. Nothing runs until the test calls
//! [`FakeSystem::step`], which retires a packet as a command processor would: it honours barriers
//! and completes signals. Kernels and copies are only noted. Whatever needs a
//! [`Vm`](device_rocm::Vm) panics.

mod fake_queues;
mod fake_system;

pub use fake_queues::Retired;
pub use fake_system::FakeSystem;

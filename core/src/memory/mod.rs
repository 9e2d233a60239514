//! Where memory comes from, and what a pointer points to.
//!
//! [`Memory`] is the owner. It has the [`heap`]s, which cut the kernel's buffers into pieces; the
//! [`Registry`], which finds the [`Allocation`] behind any pointer; and the [`Reclaimer`], which
//! makes room when a GPU is full.
//!
//! Nothing here knows which work uses an allocation. The crate above waits for that work before it
//! lets go.

mod advice;
mod allocation;
pub mod dmabuf;
pub mod heap;
mod manager;
mod observer;
mod peer_access;
pub mod ranges;
mod reclaim;
mod registration;
mod registry;
pub mod virtual_memory;

pub use advice::{Advice, Hints, NO_LOCATION};
pub use allocation::{Allocation, Backing, Export, Kind, Suballocation};
pub use manager::Memory;
pub use observer::{Observer, observe};
pub use peer_access::PeerAccess;
pub use reclaim::{BusyMemory, Reclaimer, Shrinker};
pub use registration::Registrations;
pub use registry::Registry;

//! The GPUs as one process sees them: page tables, command processors and compute units.
//!
//! Under the model of the kernel they run inside the client, since they must reach its memory. One
//! thread (`coxa-sim-cp`) polls every doorbell and works through the packets; it and the
//! `coxa-sim-cu` threads run workgroups in short turns, so that all queues progress side by side.
//! Nothing here knows of ioctls: the kernel model builds a [`Context`] and its queues, and hears
//! back through [`Interrupt`]s.
//!
//! The PCI device runs the same engines for a whole guest. It is their [`Host`], gives each context
//! the driver's [`PageTables`], and calls [`Engines::run_turn`] itself.
//!
//! Memory has no caches in front of it. Instead `coherence` follows a sample of the bytes that a
//! cache would hold, and reports when one of them is read from the wrong side of a missing fence.

mod aql;
mod bus;
mod coherence;
mod context;
mod control;
mod costs;
mod engines;
pub mod guard;
mod halt;
mod hazard;
mod inspector;
mod launch;
mod lock;
mod memory;
mod monitor;
mod pm4;
pub mod pm4_packet;
mod queue;
mod ring;
mod scheduler;
mod sdma;
mod shared;
mod stress;
mod threads;
mod windows;

pub use aql::AqlQueue;
pub use context::{Context, Interrupt, LDS_APERTURE, SCRATCH_APERTURE};
pub use control::Control;
pub use engines::{Engines, QueueHandle};
pub use lock::Lock;
pub use memory::{AddressSpace, Caching, FaultKind, Mapping, Owner, PageFault, PageTables, Place};
pub use monitor::{Host, Monitor};
pub use queue::{QueueBuffer, QueueMemory, poll_satisfied, wide};
pub use ring::{Job, Ring};
pub use sdma::SdmaQueue;
pub use windows::{Watch, Window, Windows};

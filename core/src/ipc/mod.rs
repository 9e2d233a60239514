//! Sharing memory and events between processes.
//!
//! All sharing is by descriptor: a dma-buf for memory, a memfd for events. A descriptor does not
//! fit in a 64-byte handle. So the handle names the exporter's socket and a secret, and a thread in
//! the exporter, the *broker*, trades the secret for a descriptor. That works without ptrace rights
//! and across namespaces, and no descriptor stays open for an export.
//!
//! An importer stays connected while it has memory open, and says when it closes some. So the
//! exporter knows when freed bytes can serve another allocation, even if the importer is killed.
//!
//! The modules form these layers, each built on those below it:
//!
//! | Layer | Exporter's side | Importer's side |
//! |---|---|---|
//! | What is shared | `shared_memory`, `shared_event`, `shared_signal`, `pool_file` | the same |
//! | Handles | `broker` | `client`, after `Broker::check_foreign` |
//! | Connections | `server`, `importer` | `connection` |
//! | Bytes | `wire`, `socket` | the same |

mod board;
mod boards;
mod broker;
mod client;
mod connection;
mod event_page;
mod event_wait;
mod futex;
mod gpu_counts;
mod importer;
pub mod pool_file;
mod server;
mod shared_event;
mod shared_memory;
mod shared_signal;
mod sharing;
mod socket;
pub mod wire;

pub use event_page::RecordId;
pub use shared_event::{SharedEvent, SharedEvents};
pub use shared_memory::{ClosedImport, SharedMemory};
pub use shared_signal::{SharedSignal, SharedSignals};
pub use sharing::Ipc;

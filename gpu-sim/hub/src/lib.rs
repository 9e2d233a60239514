//! The part of the simulated kernel that all processes share: buffers, DRM files, syncobjs, fences.
//!
//! The [`Hub`] is a thread in the `coxa` command, and each client process has a [`Link`] to it.
//! Three choices let it work across namespaces and users, and leave nothing behind:
//!
//! - All buffers are ranges of one sparse memfd, so that no process holds a descriptor per buffer.
//!   A process maps it by the [segment](protocol::Segment), so it needs no mapping per buffer
//!   either. Its first page is the [`Board`] of counters.
//! - Every descriptor that a client gets (device node, dma-buf, syncobj, sync file) is one end of a
//!   socket pair, whose name is a [`Token`]. The host's kernel then does the counting across `dup`,
//!   `fork` and `SCM_RIGHTS`, and the hub hears of the last `close`, or of a kill.
//! - Clients find the hub through an inherited socket, or failing that by an abstract name.

mod address;
mod board;
pub mod finding;
mod link;
pub mod protocol;
mod server;
mod token;
mod wire;

pub use address::{ADDRESS_VARIABLE, Address};
pub use board::{Board, Counter, monotonic_now};
pub use link::Link;
pub use server::Hub;
pub use token::{Kind, Token};

/// The exit status of a run in which a client broke a rule.
pub const BROKEN_RULE_STATUS: u8 = 70;

/// The result of a system call, simulated or not.
pub type Result<T> = nix::Result<T>;

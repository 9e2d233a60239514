//! Cutting the kernel's buffers into allocations.
//!
//! A buffer costs the kernel several ioctls, and the process some of its limited mappings. So small
//! allocations are *slots* of *slabs*, and a few freed buffers are cached for the next allocation
//! of their size. Once a heap has many buffers, it cuts its slabs and its medium allocations from
//! larger, *shared* ones.

mod allocator;
mod block;
mod free_ranges;
mod heaps;
mod loans;
mod quarantine;
mod slabs;
mod state;

pub use allocator::{Heap, Piece};
pub(crate) use allocator::{Importers, Loan};
pub use block::out_of_vram;
pub use heaps::Heaps;
pub(crate) use loans::TEARDOWN_TIME;
pub(crate) use slabs::SLAB_SIZE;

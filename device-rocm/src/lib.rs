//! What mainline Linux offers for AMD GPUs: the topology in sysfs, `/dev/kfd` and the render nodes.
//!
//! Each kernel object has one owning type that releases it on drop, and each ioctl one short method.
//! [`Kfd`] and [`Vm`] are the exceptions: the kernel ties them to the address space, so they are
//! `&'static`. What a kernel can do is found from its interface version, never from an errno.
//!
//! Every system call goes through libc, and no ioctl is out of tree. Callers validate their users'
//! input; this crate reports only what the kernel refused.

mod alias;
mod buffer;
mod error;
mod event;
pub mod fork;
mod identity;
mod ioctl;
mod kfd;
mod mapping;
mod placement;
mod process_maps;
mod queue;
mod render;
mod svm;
mod syncobj;
pub mod topology;
mod uapi;
mod vm;

pub use alias::Alias;
pub use buffer::{Buffer, Caching, DmaBufInfo, LARGE_PAGE, reserve};
pub use error::{Error, Result};
pub use event::{Event, EventKind, MemoryFault};
pub use kfd::{Kfd, Xnack};
pub use mapping::{Access, Mapping, Overlay, PAGE, is_accessible, keep_all_margins};
pub use placement::Placement;
pub use process_maps::{MappedPages, mapped_pages};
pub use queue::{ComputeAreas, Queue, QueueKind, QueueSpec};
pub use render::{ChipInfo, RenderNode, ResetWitness};
pub use svm::{SvmHint, SvmRange};
pub use syncobj::Syncobj;
pub use vm::Vm;

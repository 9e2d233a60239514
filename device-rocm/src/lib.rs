//! What mainline Linux offers for AMD GPUs: the topology in sysfs, `/dev/kfd` and the render nodes.
//!
//! Each kernel object has one owning type that releases it on drop, and each method names the ioctl
//! that it makes. [`Kfd`] and [`Vm`] are never released: the kernel ties them to the address space,
//! so they are `&'static`. What a kernel can do is found from its interface version, where that
//! tells.
//!
//! Every call on a device goes through libc, and no ioctl is out of tree. Callers validate their
//! users' input; this crate reports only what the kernel refused. A function that gives the kernel
//! a lasting address either owns that memory or is `unsafe`.
//!
//! A module uses only those in the rows below it:
//!
//! | Modules | Hold |
//! |---|---|
//! | `alias`, `event`, `queue`, `svm` | Objects that are made of buffers or mappings |
//! | `buffer` | Memory that GPUs map |
//! | `import_group` | A process's imports of one buffer |
//! | `identity` | Checks that KFD has shared the right buffer |
//! | `vm` | The process's address space on one GPU |
//! | `page_tables`, `syncobj`, `svm_attributes` | Fences on a render node; what KFD knows of any pages |
//! | `kfd`, `render` | The two kinds of device file |
//! | `doorbell_guard`, `placement`, `uapi` | A handler of SIGBUS; NUMA advice; the kernel's layouts and numbers |
//! | `ioctl`, `mapping`, `spare_descriptor`, `host_cpu` | System calls; the host's processors |
//! | `fork`, `process_maps`, `sharing`, `topology` | What is known without opening a device |

mod alias;
mod buffer;
mod doorbell_guard;
mod error;
mod event;
pub mod fork;
pub mod host_cpu;
mod identity;
mod import_group;
mod ioctl;
mod kfd;
mod lasting_memory;
mod mapping;
mod page_tables;
mod placement;
mod process_maps;
mod queue;
mod render;
pub mod sharing;
mod spare_descriptor;
mod svm;
mod svm_attributes;
mod syncobj;
pub mod topology;
mod uapi;
mod vm;

pub use alias::Alias;
pub use buffer::{Buffer, Caching};
pub use error::{Error, Result};
pub use event::{Event, EventKind, MemoryFault};
pub use identity::inode as dmabuf_inode;
pub use kfd::{DmaBufInfo, Kfd, Xnack};
pub use lasting_memory::is_lasting;
pub use mapping::{
    Access, LARGE_PAGE, Mapping, Overlay, PAGE, is_accessible, keep_all_margins, reserve,
};
pub use placement::{Placement, prefer_huge_pages};
pub use process_maps::{MappedPages, mapped_pages};
pub use queue::{ComputeAreas, Queue, QueueKind, QueueSpec};
pub use render::{ChipInfo, RenderNode, ResetDetector};
pub use svm::{SvmHint, SvmRange};
pub use svm_attributes::{SvmAccess, SvmFlag, SvmLocation, SvmPages, SvmSetting};
pub use syncobj::Syncobj;
pub use vm::Vm;

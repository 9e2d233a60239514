//! Parsers of GPU code: offload bundles, ELF code objects and their metadata. Nothing here touches
//! a GPU; [`Module`](crate::Module) loads the result.
//!
//! These bytes come from outside, so everything is checked. The limits are [`MAX_IMAGE_SIZE`] for a
//! bundle or code object, compressed or not, [`MAX_BUNDLE_ENTRIES`], [`MAX_LOADED_SIZE`] and
//! [`MAX_ARGUMENT_SIZE`].

mod bundle;
mod compression;
mod descriptor;
mod elf;
mod formats;
mod header;
mod image;
mod layout;
mod linkage;
mod metadata;
mod names;

pub use bundle::{MAX_BUNDLE_ENTRIES, select, select_in_file, targets};
pub use compression::is_compressed;
pub use descriptor::Descriptor;
pub use elf::CodeObject;
pub(crate) use formats::Formats;
pub use image::{Image, MAX_IMAGE_SIZE};
pub use layout::MAX_LOADED_SIZE;
pub use linkage::{Linkage, Segment, Symbol, SymbolKind};
pub(crate) use metadata::{Hidden, Role};
pub use metadata::{KernelInfo, KernelNote, MAX_ARGUMENT_SIZE, Note, Parameter};
pub use names::demangle;

pub use crate::target::TargetId;

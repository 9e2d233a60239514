//! GPU code, from the bytes that a program holds to kernels that can be launched.
//!
//! These bytes come from outside, so everything is checked. The limits are [`MAX_IMAGE_SIZE`] for a
//! bundle or code object, compressed or not, [`MAX_BUNDLE_ENTRIES`], [`MAX_LOADED_SIZE`] and
//! [`MAX_ARGUMENT_SIZE`].

mod bundle;
mod elf;
mod image;
mod metadata;
pub(crate) mod module;
mod target;

pub use bundle::{MAX_BUNDLE_ENTRIES, select, targets};
pub use elf::{CodeObject, MAX_LOADED_SIZE};
pub use image::{Image, MAX_IMAGE_SIZE};
pub use metadata::{KernelInfo, KernelNote, MAX_ARGUMENT_SIZE, Note, Parameter};
pub(crate) use module::Late;
pub use module::demangle;
pub(crate) use module::{Kernel, Module};
pub use target::TargetId;

//! Arrays, textures and surfaces. Their copies are in `copy/array.rs`.

pub mod array;
pub mod binding;
pub mod object;
pub mod reference;

//! What a simulated machine is made of, as data.
//!
//! A [`Machine`] is read from a TOML file; the presets are such files. What differs between GPU
//! models is in [`Chip`]. [`Options`] say how one run treats the machine, and [`files`] lists what
//! Linux would show of it under `/dev` and `/sys`. Nothing here keeps state.

mod chip;
mod chips;
mod description;
pub mod files;
mod kernel;
mod machine;
mod options;
mod rule;

pub use chip::{Chip, ScratchFacts};
pub use description::{DescriptionError, PRESETS};
pub use kernel::Kernel;
pub use machine::{Gpu, Links, Machine, SaveArea};
pub use options::{Injection, LogLevel, Options};
pub use rule::Rule;

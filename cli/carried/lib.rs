//! Coxa's libraries as bytes, because `cargo install` copies the command and nothing else.
//!
//! A build of the workspace leaves the libraries beside the command, and carries none: this crate
//! is then a member like any other, with its default feature. If only the command is built, the
//! feature is off, and `build.rs` builds the libraries.

/// Each library's file name, as cargo gives it, and its contents. It is empty in a build of the
/// workspace.
pub const LIBRARIES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

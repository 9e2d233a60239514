//! The code of a stub: a library that has a front end's names and versions, and leaves all work and
//! state to `libcoxa.so.1`.
//!
//! Each exported name is one jump through a slot, as in a PLT. As the stub loads, it opens
//! `libcoxa.so.1` and fills the slots. Each function that it gets is made for this soname, so the
//! ABI comes with the call, and several stubs can serve one process.
//!
//! The library is not a `DT_NEEDED` entry, for two reasons. The loader ends a process whose
//! dependency is missing, where a HIP call should return an error. And `$ORIGIN` does not follow a
//! symbolic link.

mod binding;
mod library;
mod symbols;

pub use binding::{Export, FrontEnd, Returns, Stub};

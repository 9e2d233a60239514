//! Kernels and device variables: those that a program carries, and those of the module API.

pub mod compiler;
mod fat_binary;
mod link;
mod managed;
mod module;
mod unloading;

pub use fat_binary::{
    function_of, name_of, publish_managed_variables, register_binary, register_function,
    register_managed, register_variable, unload_count, unload_fat_binaries, unregister_binary,
    variable_of,
};
pub use link::{LINKS, Link};
pub use managed::DeclaredVariable;
pub use module::{FUNCTIONS, Function, MODULES, Module};

//! Kernels and device variables: those that a program carries, and those of the module API.

mod fat_binary;
mod managed;
mod module;
mod thread_cache;
mod unloading;

pub use fat_binary::{
    function_of, name_of, publish_managed_variables, register_binary, register_function, register_managed,
    register_variable, unload_fat_binaries, unregister_binary, variable_of,
};
pub use managed::{DeclaredVariable, ManagedVariable};
pub use module::{FUNCTIONS, Function, MODULES, Module};
pub use thread_cache::{CachedFunction, with_function};

//! Allocating memory, and asking about it.

pub mod allocation;
pub mod managed;
pub mod pointer;
pub mod pool;
pub mod virtual_memory;

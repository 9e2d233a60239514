//! The simulator, from outside.

mod options;
mod outside_software;
mod own_programs;
mod shared_machine;
mod strictness;

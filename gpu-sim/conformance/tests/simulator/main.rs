//! The simulator, from outside.

mod machine;
mod outside_software;
mod own_programs;
mod strictness;

//! Checks the decoder against LLVM, and programs that LLVM assembles against the host.

mod cases;
mod cross_lane;
mod decoding;
mod floats;
mod images;
mod integers;
mod machine;
mod masks;
mod matrices;
mod memory;
mod program;
mod scalars;
mod waves;

//! Code objects, and the executables that they are loaded into.

mod loaded;
mod reader;

pub use loaded::{EXECUTABLES, Executable, LOADED_CODE, LoadedCode, SYMBOLS};
pub use reader::{CODE_OBJECTS, READERS, Reader, Storage};

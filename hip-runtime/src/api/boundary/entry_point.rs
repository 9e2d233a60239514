//! Which symbol, of which soname, a program called.

/// The name of each call, by its id.
const NAMES: &[&str] = include!(concat!(env!("OUT_DIR"), "/names.rs"));

/// The major version of HIP that the caller was built for. One name can mean different things in
/// each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Abi {
    Hip5 = 5,
    Hip6 = 6,
    Hip7 = 7,
}

impl Abi {
    /// The last number of the soname.
    pub fn major(self) -> u8 {
        self as u8
    }
}

/// One symbol of one soname. The symbol's C function has it as a constant.
pub struct EntryPoint {
    /// The name by which it was called. An alias has its own.
    pub name: &'static str,
    pub abi: Abi,
    /// Whether a null stream means the calling thread's own. It does in the `_spt` calls, which
    /// `-fgpu-default-stream=per-thread` selects.
    pub null_is_per_thread: bool,
}

impl EntryPoint {
    pub const fn new(id: u16, major: u8) -> Self {
        let name = NAMES[id as usize];
        let abi = match major {
            5 => Abi::Hip5,
            6 => Abi::Hip6,
            _ => Abi::Hip7,
        };
        let null_is_per_thread = matches!(name.as_bytes(), [.., b'_', b's', b'p', b't']);
        Self {
            name,
            abi,
            null_is_per_thread,
        }
    }
}

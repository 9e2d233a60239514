//! What a vector memory instruction does at each lane's address.

use super::atomic::Atomic;

/// What an instruction does at each lane's address.
#[derive(Clone, Copy)]
pub enum Transfer {
    Load(Layout),
    Store(Layout),
    Atomic(Atomic),
}

/// How a lane's bytes lie in its registers.
#[derive(Clone, Copy)]
pub struct Layout {
    pub bytes: usize,
    pub signed: bool,
    /// The position of the 16 bits that it uses, if it uses only half of the register.
    pub half: Option<u32>,
}

impl Layout {
    /// By the end of an instruction's name, such as `dwordx2`, `b64`, `sbyte_d16_hi` or
    /// `d16_hi_i8`.
    pub fn named(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.split('_').collect();
        let (size, half) = match parts[..] {
            [size] => (size, None),
            [size, "d16", "hi"] | ["d16", "hi", size] => (size, Some(16)),
            [size, "d16"] | ["d16", size] => (size, Some(0)),
            _ => return None,
        };
        let bytes = match size {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            "dword" | "b32" => 4,
            "dwordx2" | "b64" => 8,
            "dwordx3" | "b96" => 12,
            "dwordx4" | "b128" => 16,
            _ => return None,
        };
        Some(Self {
            bytes,
            signed: matches!(size, "sbyte" | "sshort" | "i8" | "i16"),
            half,
        })
    }
}

impl Transfer {
    /// By the name of a buffer or flat instruction, without its prefix.
    pub fn named(name: &str) -> Option<Self> {
        match name.split_once('_')? {
            ("load", layout) => Layout::named(layout).map(Self::Load),
            ("store", layout) => Layout::named(layout).map(Self::Store),
            ("atomic", name) => Atomic::global(name).map(Self::Atomic),
            _ => None,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Load(layout) | Self::Store(layout) => layout.bytes,
            Self::Atomic(atomic) => 4 * atomic.words,
        }
    }

    pub fn words(self) -> usize {
        self.bytes().div_ceil(4)
    }
}

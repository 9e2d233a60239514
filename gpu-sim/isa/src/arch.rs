//! The GPUs whose instruction sets the core knows.

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// CDNA 1 (MI100).
    Gfx908,
    /// CDNA 2 (MI200).
    Gfx90a,
    /// RDNA 2 (Radeon RX 6800).
    Gfx1030,
}

impl Arch {
    /// Every instruction set.
    pub const ALL: [Self; 3] = [Self::Gfx908, Self::Gfx90a, Self::Gfx1030];

    /// The instruction set that LLVM calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.name() == name)
    }

    /// LLVM's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx908 => "gfx908",
            Self::Gfx90a => "gfx90a",
            Self::Gfx1030 => "gfx1030",
        }
    }
}

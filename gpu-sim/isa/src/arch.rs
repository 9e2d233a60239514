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
        self.traits().name
    }

    pub(crate) fn traits(self) -> &'static Traits {
        match self {
            Self::Gfx908 => &GFX908,
            Self::Gfx90a => &GFX90A,
            Self::Gfx1030 => &GFX1030,
        }
    }
}

/// Generations that lay out their instructions and hardware registers alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Gfx9,
    Gfx10,
}

/// All that differs between instruction sets.
pub(crate) struct Traits {
    pub name: &'static str,
    pub family: Family,
    /// Opcode tables, each amending those before it.
    pub opcodes: &'static [&'static str],
    /// The unit of the register count in `COMPUTE_PGM_RSRC1`, for waves of 64 lanes.
    pub vgpr_count_unit: usize,
    /// Registers are allocated in multiples of this, for waves of 64 lanes.
    pub vgpr_granule: usize,
    /// Memory instructions can name accumulation registers, and matrix results ordinary ones.
    pub unified_registers: bool,
    /// The three work-item ids arrive in `v0`, 10 bits each.
    pub packed_work_item_ids: bool,
}

const GFX908: Traits = Traits {
    name: "gfx908",
    family: Family::Gfx9,
    opcodes: &[include_str!("../tables/gfx908.txt")],
    vgpr_count_unit: 4,
    vgpr_granule: 4,
    unified_registers: false,
    packed_work_item_ids: false,
};

const GFX90A: Traits = Traits {
    name: "gfx90a",
    family: Family::Gfx9,
    opcodes: &[GFX908.opcodes[0], include_str!("../tables/gfx90a.txt")],
    vgpr_count_unit: 8,
    vgpr_granule: 8,
    unified_registers: true,
    packed_work_item_ids: true,
};

const GFX1030: Traits = Traits {
    name: "gfx1030",
    family: Family::Gfx10,
    opcodes: &[include_str!("../tables/gfx1030.txt")],
    vgpr_count_unit: 4,
    vgpr_granule: 8,
    unified_registers: false,
    packed_work_item_ids: false,
};

//! The GPUs whose instruction sets the core knows.

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// Vega 20 (Radeon VII).
    Gfx906,
    /// CDNA 1 (MI100).
    Gfx908,
    /// CDNA 2 (MI200).
    Gfx90a,
    /// CDNA 3 (MI300).
    Gfx942,
    /// RDNA 2 (Radeon RX 6800).
    Gfx1030,
    /// RDNA 3 (Radeon RX 7900).
    Gfx1100,
    /// RDNA 3.5 (Radeon 8060S).
    Gfx1151,
    /// RDNA 4 (Radeon RX 9070).
    Gfx1201,
}

impl Arch {
    /// Every instruction set.
    pub const ALL: [Self; 8] = [
        Self::Gfx906,
        Self::Gfx908,
        Self::Gfx90a,
        Self::Gfx942,
        Self::Gfx1030,
        Self::Gfx1100,
        Self::Gfx1151,
        Self::Gfx1201,
    ];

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
            Self::Gfx906 => &GFX906,
            Self::Gfx908 => &GFX908,
            Self::Gfx90a => &GFX90A,
            Self::Gfx942 => &GFX942,
            Self::Gfx1030 => &GFX1030,
            Self::Gfx1100 => &GFX1100,
            Self::Gfx1151 => &GFX1151,
            Self::Gfx1201 => &GFX1201,
        }
    }
}

/// Generations that lay out their instructions and hardware registers alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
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
    /// Hardware, and not the kernel's prologue, points a wave at its scratch.
    pub architected_scratch: bool,
    /// Firmware can put a kernel's first arguments in scalar registers.
    pub preloads_arguments: bool,
    /// A gfx9 encoding whose cache bits, `sc0` and `sc1`, name a scope.
    pub scope_bits: bool,
    /// Registers have ECC, so a load writes all of one: a load of 16 bits clears the other half.
    pub register_ecc: bool,
}

const GFX908: Traits = Traits {
    name: "gfx908",
    family: Family::Gfx9,
    opcodes: &[
        include_str!("../tables/gfx908.txt"),
        include_str!("../tables/gfx9-sampling.txt"),
    ],
    vgpr_count_unit: 4,
    vgpr_granule: 4,
    unified_registers: false,
    packed_work_item_ids: false,
    architected_scratch: false,
    preloads_arguments: false,
    scope_bits: false,
    register_ecc: true,
};

const GFX906: Traits = Traits {
    name: "gfx906",
    opcodes: &[
        GFX908.opcodes[0],
        GFX908.opcodes[1],
        include_str!("../tables/gfx906.txt"),
    ],
    ..GFX908
};

const GFX90A: Traits = Traits {
    name: "gfx90a",
    opcodes: &[GFX908.opcodes[0], include_str!("../tables/gfx90a.txt")],
    vgpr_count_unit: 8,
    vgpr_granule: 8,
    unified_registers: true,
    packed_work_item_ids: true,
    preloads_arguments: true,
    ..GFX908
};

const GFX942: Traits = Traits {
    name: "gfx942",
    opcodes: &[
        GFX90A.opcodes[0],
        GFX90A.opcodes[1],
        include_str!("../tables/gfx942.txt"),
    ],
    architected_scratch: true,
    scope_bits: true,
    ..GFX90A
};

const GFX1030: Traits = Traits {
    name: "gfx1030",
    family: Family::Gfx10,
    opcodes: &[include_str!("../tables/gfx1030.txt")],
    vgpr_granule: 8,
    register_ecc: false,
    ..GFX908
};

const GFX1100: Traits = Traits {
    name: "gfx1100",
    family: Family::Gfx11,
    opcodes: &[include_str!("../tables/gfx1100.txt")],
    vgpr_granule: 12,
    packed_work_item_ids: true,
    architected_scratch: true,
    ..GFX1030
};

const GFX1151: Traits = Traits {
    name: "gfx1151",
    opcodes: &[GFX1100.opcodes[0], include_str!("../tables/gfx1151.txt")],
    ..GFX1100
};

const GFX1201: Traits = Traits {
    name: "gfx1201",
    family: Family::Gfx12,
    opcodes: &[GFX1100.opcodes[0], include_str!("../tables/gfx1201.txt")],
    ..GFX1100
};

//! The operands of an instruction, their types and their modifiers.

/// The type of an operand, which fixes its width and how constants are expanded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    None,
    B16,
    F16,
    PackedF16,
    B32,
    F32,
    PackedF32,
    B64,
    I64,
    F64,
    /// One bit per lane in scalar registers; for a scalar operation, SCC.
    Mask,
    LaneId,
    /// A run of registers.
    Words(u8),
    /// A run of so many registers in a wave of 32 lanes, and of half as many in one of 64.
    Tile(u8),
}

impl Kind {
    /// Whether it is a value in two registers.
    #[inline(always)]
    pub fn is_pair(self) -> bool {
        matches!(self, Self::PackedF32 | Self::B64 | Self::I64 | Self::F64)
    }

    /// How many registers it takes.
    #[inline(always)]
    pub fn words(self, wave32: bool) -> usize {
        match self {
            Self::None | Self::LaneId => 0,
            Self::Mask if wave32 => 1,
            Self::B16 | Self::F16 | Self::PackedF16 | Self::B32 | Self::F32 => 1,
            Self::PackedF32 | Self::B64 | Self::I64 | Self::F64 | Self::Mask => 2,
            Self::Tile(count) if !wave32 => count.div_ceil(2).into(),
            Self::Words(count) | Self::Tile(count) => count.into(),
        }
    }
}

/// How an operation's operands depart from what its encoding usually holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Plain,
    /// The third source is the destination.
    Accumulate,
    /// The source with this index is a literal that follows the instruction.
    Literal(usize),
    /// The result goes to a scalar register.
    ScalarResult,
    /// A comparison that also writes `exec`.
    WritesExec,
    /// `op_sel` holds flags and selects nothing.
    RawOpSel,
    /// The operation runs once for each half of its operands.
    Packed,
    /// Each source is single or half precision; a half result goes to the given half.
    Mixed { high: bool },
    /// `op_sel` picks a byte of the source.
    ByteSource,
    /// `op_sel` picks the byte that takes the result.
    ByteResult,
    /// `neg_lo` says which sources are signed, and is passed as the fourth source.
    Signs,
    /// `v_mfma`, or with `sparse` `v_smfmac`.
    Matrix { sparse: bool },
    /// `v_wmma`, or with `sparse` `v_swmmac`.
    Tile { sparse: bool },
    /// Moves to, from or between accumulation registers.
    Accumulators { source: bool, result: bool },
    /// A memory atomic, which has a result only if the instruction asks for one.
    Atomic,
    /// The program counter may change, or the wave may pause.
    EndsBlock,
}

/// The counter in which an instruction is outstanding until `s_waitcnt`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counter {
    #[default]
    None,
    Vector,
    Lds,
    Scalar,
    /// `Vector` or `Lds`, by the address.
    Flat,
}

/// The number that `Operand::Vector` gives to accumulation register `a0`.
pub const FIRST_ACCUMULATOR: u16 = 256;

/// Where a value comes from or goes to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operand {
    #[default]
    None,
    /// A scalar register by its encoding, which includes `vcc`, `m0`, `exec` and the `ttmp`s.
    Scalar(u8),
    Vector(u16),
    /// An inline constant or a literal, already in the operand's type.
    Constant(u64),
    Scc,
    VccIsZero,
    ExecIsZero,
    /// The first or the last address of the flat window onto LDS or scratch.
    Aperture {
        private: bool,
        limit: bool,
    },
    /// Each lane's own number.
    LaneId,
}

impl Operand {
    /// Whether it is worked out from the wave, and is neither a register nor a constant.
    pub fn is_wave_state(self) -> bool {
        matches!(
            self,
            Self::Scc | Self::VccIsZero | Self::ExecIsZero | Self::Aperture { .. }
        )
    }

    /// The number of the register that it names.
    #[inline(always)]
    pub fn register(self) -> usize {
        match self {
            Self::Scalar(number) => number.into(),
            Self::Vector(number) => number.into(),
            _ => 0,
        }
    }
}

/// Some of an operand's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub shift: u8,
    pub bits: u8,
}

impl Field {
    pub const WHOLE: Self = Self { shift: 0, bits: 32 };

    pub fn byte(index: u32) -> Self {
        Self {
            shift: 8 * index as u8,
            bits: 8,
        }
    }

    pub fn half(high: bool) -> Self {
        Self {
            shift: if high { 16 } else { 0 },
            bits: 16,
        }
    }

    #[inline(always)]
    pub fn extract(self, value: u32, signed: bool) -> u32 {
        let raised = value << (32 - self.bits - self.shift);
        if signed {
            (raised as i32 >> (32 - self.bits)) as u32
        } else {
            raised >> (32 - self.bits)
        }
    }
}

/// What is done to a source before the operation sees it, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Modifiers {
    /// Takes the second register of a pair of packed floats.
    pub second_word: bool,
    /// For a dot product: whether each half comes from the upper half, and whether it is negated.
    pub halves: Option<[(bool, bool); 2]>,
    pub field: Field,
    pub sign_extend: bool,
    /// Converts the field from half to single precision.
    pub widen: bool,
    pub abs: bool,
    pub neg: bool,
}

impl Modifiers {
    pub const NONE: Self = Self {
        second_word: false,
        halves: None,
        field: Field::WHOLE,
        sign_extend: false,
        widen: false,
        abs: false,
        neg: false,
    };
}

/// An input of an instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub operand: Operand,
    pub kind: Kind,
    pub modifiers: Option<Modifiers>,
}

impl Source {
    pub fn new(operand: Operand, kind: Kind) -> Self {
        if kind == Kind::None || operand == Operand::None {
            Self::default()
        } else {
            Self {
                operand,
                kind,
                modifiers: None,
            }
        }
    }

    pub fn modify(&mut self, modifiers: Modifiers) {
        self.modifiers = (modifiers != Modifiers::NONE).then_some(modifiers);
    }
}

/// Where a narrow result goes in its register.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub field: Field,
    pub rest: Rest,
}

/// What becomes of the bits around a narrow result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Zero,
    SignExtend,
    Keep,
}

/// Data-parallel primitives: the first source is read from other lanes.
#[derive(Clone, Debug)]
pub struct Dpp {
    /// The lane that each lane reads, if there is one.
    pub from: [Option<u8>; 64],
    /// The lanes that the row and bank masks let write.
    pub enabled: u64,
    /// A lane with nothing to read takes 0. Otherwise it does not write.
    pub zero_if_missing: bool,
    pub reads_inactive: bool,
}

/// The cache policy of a memory instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub glc: bool,
    pub slc: bool,
    pub dlc: bool,
    /// Where encodings name a scope, this one is the whole system.
    pub system: bool,
}

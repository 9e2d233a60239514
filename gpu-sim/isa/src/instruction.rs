//! A decoded instruction, the same for every encoding and generation.

use crate::operation::{Effect, Kind, Operation};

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
    fn is_wave_state(self) -> bool {
        matches!(self, Self::Scc | Self::VccIsZero | Self::ExecIsZero | Self::Aperture { .. })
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
        Self { shift: 8 * index as u8, bits: 8 }
    }

    pub fn half(high: bool) -> Self {
        Self { shift: if high { 16 } else { 0 }, bits: 16 }
    }

    #[inline(always)]
    pub fn extract(self, value: u32, signed: bool) -> u32 {
        let raised = value << (32 - self.bits - self.shift);
        if signed { (raised as i32 >> (32 - self.bits)) as u32 } else { raised >> (32 - self.bits) }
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
            Self { operand, kind, modifiers: None }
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

/// Fields that only some encodings have.
#[derive(Clone, Default)]
pub enum Extra {
    #[default]
    None,
    Dpp(Box<Dpp>),
    /// The sources of the upper half of a packed operation.
    UpperSources(Box<[Source; 4]>),
    /// A matrix instruction's `cbsz`, `abid` and `blgp`.
    Matrix {
        broadcast_size: u8,
        broadcast_block: u8,
        lane_pattern: u8,
    },
    /// A `v_wmma`'s or `v_swmmac`'s `op_sel`, `neg_lo` and `neg_hi`.
    Tile {
        op_sel: u8,
        neg: [u8; 2],
    },
    /// The two instructions of a dual issue.
    Dual(Box<[Instruction; 2]>),
    /// Which of an index and an offset a buffer instruction's address registers hold.
    Buffer {
        indexed: bool,
        offset: bool,
        /// A typed instruction's own texel format.
        format: Option<u8>,
    },
}

/// One instruction, ready to run.
#[derive(Clone)]
pub struct Instruction {
    pub operation: &'static Operation,
    /// Whichever of the operation's effects applies.
    pub effect: &'static Effect,
    pub name: &'static str,
    pub address: u64,
    /// Memory instructions order these as in `memory::slot`.
    pub sources: [Source; 4],
    pub result: Operand,
    /// The scalar register that takes a carry or a comparison.
    pub flag: Operand,
    /// An offset, a 16-bit immediate, a message or, for `v_permlane16`, `op_sel`.
    pub immediate: i32,
    pub policy: Policy,
    /// A load whose data goes to LDS, at `m0` and up, and not to a register.
    pub into_lds: bool,
    /// A load into half of a register leaves the other half alone.
    pub keeps_other_half: bool,
    pub clamp: bool,
    /// The power of two by which a float result is multiplied.
    pub output_scale: i8,
    pub placement: Option<Placement>,
    pub extra: Extra,
}

impl Instruction {
    pub fn new(operation: &'static Operation, name: &'static str, address: u64) -> Self {
        Self {
            operation,
            effect: &*operation.effect,
            name,
            address,
            sources: Default::default(),
            result: Operand::None,
            flag: Operand::None,
            immediate: 0,
            policy: Policy::default(),
            into_lds: name.contains("_load_lds_"),
            keeps_other_half: true,
            clamp: false,
            output_scale: 0,
            placement: None,
            extra: Extra::None,
        }
    }

    /// Takes the operation's short path if it can, once all else is decoded.
    pub fn finished(self) -> Self {
        let changes_result = self.clamp || self.output_scale != 0 || self.placement.is_some();
        let changes_source =
            self.sources.iter().any(|source| source.modifiers.is_some() || source.operand.is_wave_state());
        match &self.operation.plain_effect {
            Some(plain) if !changes_result && !changes_source && matches!(self.extra, Extra::None) => {
                Self { effect: &**plain, ..self }
            }
            _ => self,
        }
    }

    /// Every operand, with its type.
    pub fn operands(&self) -> impl Iterator<Item = (Operand, Kind)> {
        self.parts().iter().flat_map(|part| {
            let sources = part.sources.iter().map(|source| (source.operand, source.kind));
            [(part.result, part.operation.result), (part.flag, Kind::Mask)].into_iter().chain(sources)
        })
    }

    /// Itself, or both halves of a dual issue.
    #[inline]
    pub fn parts(&self) -> &[Self] {
        match &self.extra {
            Extra::Dual(both) => &both[..],
            _ => std::slice::from_ref(self),
        }
    }
}

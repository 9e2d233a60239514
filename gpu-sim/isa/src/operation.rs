//! What an instruction's name means: its operand types and its effect.

use crate::cu::{Cu, Step};
use crate::instruction::Instruction;
use crate::{alu, control, memory};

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

pub type Effect = dyn Fn(&mut Cu, &Instruction) -> Step + Send + Sync;

/// The meaning of one instruction name.
pub struct Operation {
    pub effect: Box<Effect>,
    /// The same, faster, for an instruction with no modifier.
    pub plain_effect: Option<Box<Effect>>,
    pub result: Kind,
    /// Whether it also gives one bit per lane: a carry or a comparison.
    pub has_flag: bool,
    pub sources: [Kind; 4],
    pub form: Form,
    pub counter: Counter,
}

impl Operation {
    pub fn new(
        result: Kind,
        sources: &[Kind],
        effect: impl Fn(&mut Cu, &Instruction) -> Step + Send + Sync + 'static,
    ) -> Self {
        Self {
            effect: Box::new(effect),
            plain_effect: None,
            result,
            has_flag: false,
            sources: std::array::from_fn(|index| sources.get(index).copied().unwrap_or_default()),
            form: Form::Plain,
            counter: Counter::None,
        }
    }

    /// An operation that changes nothing that the simulator models.
    pub fn nothing() -> Self {
        Self::new(Kind::None, &[], |_, _| Ok(()))
    }

    pub fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub fn counted(self, counter: Counter) -> Self {
        Self { counter, ..self }
    }

    /// The operation with this name, in the spelling of gfx9 where generations differ.
    pub fn named(name: &str) -> Option<Self> {
        match name.split_once('_')? {
            ("s", rest) => {
                alu::scalar(rest).or_else(|| control::operation(rest)).or_else(|| memory::scalar(rest))
            }
            ("v", rest) => alu::vector(rest),
            ("ds", rest) => memory::lds(rest),
            ("buffer" | "tbuffer", rest) => memory::buffer(rest),
            (segment, rest) => memory::flat(segment, rest),
        }
    }
}

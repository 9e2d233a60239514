//! A decoded instruction, the same for every encoding and generation, and the operation that it
//! names.

use crate::Stop;
use crate::cu::Cu;
use crate::exit::{Exit, Step};
use crate::image_access::ImageAccess;
use crate::operand::{Counter, Dpp, Form, Kind, Operand, Placement, Policy, Source};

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
    Image(Box<ImageAccess>),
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
        let changes_source = self
            .sources
            .iter()
            .any(|source| source.modifiers.is_some() || source.operand.is_wave_state());
        match &self.operation.plain_effect {
            Some(plain)
                if !changes_result && !changes_source && matches!(self.extra, Extra::None) =>
            {
                Self {
                    effect: &**plain,
                    ..self
                }
            }
            _ => self,
        }
    }

    /// Every operand, with its type.
    pub fn operands(&self) -> impl Iterator<Item = (Operand, Kind)> {
        self.parts().iter().flat_map(|part| {
            let sources = part
                .sources
                .into_iter()
                .chain(part.further_addresses())
                .map(|source| (source.operand, source.kind));
            [
                (part.result, part.operation.result),
                (part.flag, Kind::Mask),
            ]
            .into_iter()
            .chain(sources)
        })
    }

    /// The address registers of an image instruction that are not among its sources.
    pub fn further_addresses(&self) -> impl Iterator<Item = Source> {
        let access = match &self.extra {
            Extra::Image(access) => Some(access),
            _ => None,
        };
        access
            .into_iter()
            .flat_map(|access| access.address_runs().skip(1))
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

/// Stops the workgroup at an instruction, or a use of one, that the simulator lacks.
pub fn unimplemented(instruction: &Instruction, detail: &str) -> Exit {
    Stop::UnknownInstruction {
        pc: instruction.address,
        name: format!("{}{detail}", instruction.name),
    }
    .into()
}

//! What an image instruction asks for, and how its operands lie in registers.

use crate::operand::{Kind, Operand, Source};

/// An instruction's `dim`, or a descriptor's `TYPE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Line,
    Plane,
    Volume,
    Cube,
    LineArray,
    PlaneArray,
    Multisampled,
    MultisampledArray,
}

impl Dimension {
    /// In the order of their codes.
    pub const ALL: [Self; 8] = [
        Self::Line,
        Self::Plane,
        Self::Volume,
        Self::Cube,
        Self::LineArray,
        Self::PlaneArray,
        Self::Multisampled,
        Self::MultisampledArray,
    ];

    /// How many of its coordinates can be filtered along.
    pub fn axes(self) -> usize {
        match self {
            Self::Line | Self::LineArray => 1,
            Self::Volume => 3,
            _ => 2,
        }
    }

    pub fn is_array(self) -> bool {
        matches!(
            self,
            Self::Cube | Self::LineArray | Self::PlaneArray | Self::MultisampledArray
        )
    }

    pub fn is_multisampled(self) -> bool {
        matches!(self, Self::Multisampled | Self::MultisampledArray)
    }
}

/// Where a sample's level of detail comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The coordinates of the other lanes of the quad.
    Implicit,
    /// `_d`: gradients in the address.
    Gradients,
    /// `_l`: the address's last value.
    Explicit,
    /// `_lz`.
    Zero,
}

/// The variants of `image_sample` and `image_gather4`.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub gathers: bool,
    pub detail: Detail,
    /// `_o`: the address starts with an offset in texels.
    pub has_offset: bool,
    /// `_b`: a bias for the level of detail comes next.
    pub has_bias: bool,
    /// `_cl`: the address ends with the least level of detail.
    pub has_clamp: bool,
}

#[derive(Clone, Copy)]
pub enum Action {
    Load {
        has_level: bool,
    },
    Store {
        has_level: bool,
    },
    /// With the name of the same operation in a buffer instruction.
    Atomic(&'static str),
    Sample(Sampling),
    /// `image_get_resinfo`.
    Measure,
}

impl Action {
    /// By an instruction's name, if the simulator has it.
    pub fn named(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.split('_').skip(1).collect();
        Some(match parts[..] {
            ["load"] => Self::Load { has_level: false },
            ["load", "mip"] => Self::Load { has_level: true },
            ["store"] => Self::Store { has_level: false },
            ["store", "mip"] => Self::Store { has_level: true },
            ["get", "resinfo"] => Self::Measure,
            ["atomic", ..] => Self::Atomic(atomic_named(&parts[1..])?),
            [stem @ ("sample" | "gather4"), ..] => {
                Self::Sample(sampling_named(stem == "gather4", &parts[1..])?)
            }
            _ => return None,
        })
    }
}

fn atomic_named(parts: &[&str]) -> Option<&'static str> {
    const SAME_EVERYWHERE: [&str; 16] = [
        "swap", "cmpswap", "add", "sub", "smin", "umin", "smax", "umax", "and", "or", "xor", "inc",
        "dec", "fcmpswap", "fmin", "fmax",
    ];
    match parts {
        ["min", "int"] => Some("smin"),
        ["max", "int"] => Some("smax"),
        ["min", "uint"] => Some("umin"),
        ["max", "uint"] => Some("umax"),
        ["min", "flt"] => Some("fmin"),
        ["max", "flt"] => Some("fmax"),
        ["add", "flt"] => Some("fadd"),
        [stem] | [stem, "uint"] => SAME_EVERYWHERE.into_iter().find(|name| name == stem),
        _ => None,
    }
}

fn sampling_named(gathers: bool, suffixes: &[&str]) -> Option<Sampling> {
    let mut sampling = Sampling {
        gathers,
        detail: Detail::Implicit,
        has_offset: false,
        has_bias: false,
        has_clamp: false,
    };
    for &suffix in suffixes {
        match suffix {
            "d" | "cd" => sampling.detail = Detail::Gradients,
            "l" => sampling.detail = Detail::Explicit,
            "lz" => sampling.detail = Detail::Zero,
            "o" => sampling.has_offset = true,
            "b" => sampling.has_bias = true,
            "cl" => sampling.has_clamp = true,
            "g16" => {}
            _ => return None,
        }
    }
    Some(sampling)
}

/// The fields of an image instruction.
#[derive(Clone)]
pub struct ImageAccess {
    pub action: Action,
    /// One bit for each component in the data registers. For a gather, the one to gather.
    pub dmask: u32,
    /// `None` on gfx9.
    pub dimension: Option<Dimension>,
    pub declares_array: bool,
    pub unnormalized: bool,
    /// Coordinates, gradients and data have 16 bits, two to a register.
    pub a16: bool,
    pub g16: bool,
    pub d16: bool,
    /// The registers that the encoding lists. Further ones follow the last.
    pub address_registers: Vec<u8>,
}

/// Where the parts of an address start, in registers.
#[derive(Clone, Copy)]
pub struct AddressParts {
    pub axes: usize,
    pub has_slice: bool,
    pub bias: usize,
    /// Those along the screen's x, and along its y.
    pub gradients: [usize; 2],
    /// The coordinates, then the slice, then a level.
    pub body: usize,
    pub end: usize,
}

impl ImageAccess {
    /// How the address is laid out for an image whose descriptor says `described`.
    pub fn address_parts(&self, described: Dimension) -> AddressParts {
        let dimension = self.dimension.unwrap_or(described);
        let axes = dimension.axes();
        let has_slice = match self.dimension {
            Some(dimension) => dimension.is_array(),
            None => self.declares_array && axes < 3,
        };
        let registers = |values: usize, halves: bool| values.div_ceil(if halves { 2 } else { 1 });
        let (mut bias, mut first_gradient, mut gradient_words) = (0, 0, 0);
        let has_level = match self.action {
            Action::Load { has_level } | Action::Store { has_level } => has_level,
            Action::Atomic(_) | Action::Measure => false,
            Action::Sample(sampling) => {
                bias = usize::from(sampling.has_offset);
                first_gradient = bias + usize::from(sampling.has_bias);
                if sampling.detail == Detail::Gradients {
                    gradient_words = registers(axes, self.g16);
                }
                sampling.has_clamp || sampling.detail == Detail::Explicit
            }
        };
        let flags = [has_slice, has_level, dimension.is_multisampled()];
        let values = match self.action {
            Action::Measure => 1,
            _ => axes + flags.into_iter().filter(|&flag| flag).count(),
        };
        let body = first_gradient + 2 * gradient_words;
        AddressParts {
            axes,
            has_slice,
            bias,
            gradients: [first_gradient, first_gradient + gradient_words],
            body,
            end: body + registers(values, self.a16),
        }
    }

    /// The register that holds word `index` of the address.
    pub fn address_register(&self, index: usize) -> usize {
        let listed = index.min(self.address_registers.len() - 1);
        usize::from(self.address_registers[listed]) + index - listed
    }

    /// The address's runs of registers. On gfx9 only the descriptor tells how long the run is, so
    /// this is the least that it can be.
    pub fn address_runs(&self) -> impl Iterator<Item = Source> {
        let words = self.address_parts(Dimension::Line).end;
        let last = self.address_registers.len() - 1;
        let listed = self.address_registers.iter().enumerate().take(words);
        listed.map(move |(index, &first)| {
            let length = if index == last { words - index } else { 1 };
            Source::new(Operand::Vector(first.into()), Kind::Words(length as u8))
        })
    }

    /// How many values each lane gives or gets.
    pub fn components(&self) -> usize {
        match self.action {
            Action::Sample(Sampling { gathers: true, .. }) => 4,
            _ => self.dmask.count_ones().max(1) as usize,
        }
    }

    fn data_words(&self) -> usize {
        self.components().div_ceil(if self.d16 { 2 } else { 1 })
    }

    /// The registers that it stores.
    pub fn data(&self) -> Kind {
        match self.action {
            Action::Store { .. } | Action::Atomic(_) => Kind::Words(self.data_words() as u8),
            _ => Kind::None,
        }
    }

    /// How many registers it loads.
    pub fn result_words(&self) -> usize {
        match self.action {
            Action::Store { .. } => 0,
            Action::Atomic(name) if name.contains("cmp") => self.data_words().div_ceil(2),
            _ => self.data_words(),
        }
    }
}

//! A code object's MessagePack note: its kernels and their arguments.
//!
//! Assemblers and generators write this by hand, and AMD's runtime checks next to none of it. So
//! only a kernel's name is required, and the descriptor stands in for whatever else is missing.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

use super::descriptor::Descriptor;
use crate::error::{self, Error};

/// The most bytes of arguments that a kernel can take.
pub const MAX_ARGUMENT_SIZE: u32 = 128 << 10;
const MAX_ARGUMENT_ALIGNMENT: u32 = 4096;
/// No GPU takes a larger workgroup.
const MAX_BLOCK_SIZE: u32 = 1024;
/// From version 5 on, the hidden arguments start with the grid's geometry, in a fixed layout.
const GEOMETRY_SIZE: u32 = 66;

/// What the HSA specification promises every kernel.
const MIN_ARGUMENT_ALIGNMENT: u32 = 16;

/// The parts of the note that the runtime needs.
#[derive(Deserialize)]
pub struct Note<'a> {
    /// The kernels.
    #[serde(rename = "amdhsa.kernels", default, borrow)]
    pub kernels: Vec<KernelNote<'a>>,
    /// The formats of buffered `printf` calls. They may hold any bytes.
    #[serde(rename = "amdhsa.printf", default, borrow)]
    pub formats: Vec<&'a [u8]>,
}

/// One kernel, unchecked.
#[derive(Deserialize)]
pub struct KernelNote<'a> {
    #[serde(rename = ".name")]
    name: &'a str,
    #[serde(rename = ".symbol", default)]
    symbol: Option<&'a str>,
    #[serde(rename = ".kind", default)]
    kind: &'a str,
    #[serde(rename = ".args", default)]
    arguments: Option<Vec<ArgumentNote<'a>>>,
    #[serde(rename = ".kernarg_segment_size", default)]
    argument_size: Number,
    #[serde(rename = ".kernarg_segment_align", default)]
    argument_alignment: Number,
    #[serde(rename = ".max_flat_workgroup_size", default)]
    max_block_size: Number,
    #[serde(rename = ".vgpr_count", default)]
    vgprs: Number,
    #[serde(rename = ".sgpr_count", default)]
    sgprs: Number,
    #[serde(rename = ".uses_dynamic_stack", default)]
    dynamic_stack: Number,
    #[serde(rename = ".uniform_work_group_size", default)]
    uniform_blocks: Number,
}

#[derive(Deserialize)]
struct ArgumentNote<'a> {
    #[serde(rename = ".offset")]
    offset: Number,
    #[serde(rename = ".size")]
    size: Number,
    #[serde(rename = ".value_kind", default)]
    kind: &'a str,
}

/// A number or a flag. AMD's runtime reads both as text, and so takes either in any of these forms.
#[derive(Clone, Copy, Default)]
struct Number(u32);

impl Number {
    /// Its value, or `fallback` if it is 0 or missing.
    fn or(self, fallback: u32) -> u32 {
        if self.0 == 0 { fallback } else { self.0 }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor)
    }
}

struct NumberVisitor;

impl de::Visitor<'_> for NumberVisitor {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number of 32 bits or a flag")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Number, E> {
        Ok(Number(value.into()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Number, E> {
        value.try_into().map(Number).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Number, E> {
        value.try_into().map(Number).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        match text.parse::<bool>() {
            Ok(flag) => self.visit_bool(flag),
            Err(_) => text.parse().map(Number).map_err(E::custom),
        }
    }
}

/// Where an explicit argument lies.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Its first byte.
    pub offset: u32,
    /// Its length.
    pub size: u32,
}

/// A hidden argument that the runtime fills in, apart from the geometry. Any other stays zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hidden {
    Hostcall,
    PrintBuffer,
    Heap,
    GridSync,
    Queue,
    DynamicLds,
    PrivateBase,
    SharedBase,
}

/// When a kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Launched,
    Constructor,
    Destructor,
}

/// What launching a kernel takes.
#[derive(Clone, Debug)]
pub struct KernelInfo {
    /// Its mangled name.
    pub name: String,
    /// The symbol of its descriptor, by which HSA's API knows it.
    pub symbol: String,
    /// The explicit arguments.
    pub parameters: Vec<Parameter>,
    /// Whether any metadata lists them. HSA's API needs none, since its caller lays them out.
    pub has_signature: bool,
    /// The bytes that they span.
    pub explicit_size: u32,
    /// Static LDS.
    pub lds_size: u32,
    /// Private bytes for each work-item, without a dynamic stack.
    pub private_size: u32,
    /// Whether it recurses or calls through pointers, so that its stack has no known bound.
    pub dynamic_stack: bool,
    /// Whether it was compiled for grids of whole workgroups only.
    pub uniform_blocks: bool,
    /// The most work-items in a workgroup.
    pub max_block_size: u32,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// Vector registers for each lane.
    pub vgprs: u32,
    /// Scalar registers for each wave.
    pub sgprs: u32,
    /// The bytes of all its arguments, hidden ones included.
    pub(crate) argument_size: u32,
    pub(crate) argument_alignment: u32,
    /// Where `hidden_block_count_x` is, which the rest of the grid's geometry follows.
    pub(crate) geometry_offset: Option<u32>,
    /// The offset of each hidden argument.
    pub(crate) hidden: Vec<(u32, Hidden)>,
    pub(crate) role: Role,
    /// Where its kernel descriptor is in the loaded code object.
    pub(crate) descriptor_offset: u64,
}

impl KernelInfo {
    /// A kernel that has a descriptor and no metadata. All its arguments count as explicit.
    pub(super) fn undescribed(symbol: &str, descriptor: &Descriptor) -> error::Result<Self> {
        let name = symbol.strip_suffix(".kd").unwrap_or(symbol);
        let mut info = Self::new(name, symbol.into(), descriptor);
        info.explicit_size = info.argument_size;
        info.within_limits()
    }

    fn new(name: &str, symbol: String, descriptor: &Descriptor) -> Self {
        Self {
            name: name.into(),
            symbol,
            parameters: Vec::new(),
            has_signature: false,
            explicit_size: 0,
            lds_size: descriptor.lds_size,
            private_size: descriptor.private_size,
            dynamic_stack: descriptor.dynamic_stack,
            uniform_blocks: false,
            max_block_size: MAX_BLOCK_SIZE,
            wave_size: if descriptor.is_wave32 { 32 } else { 64 },
            vgprs: descriptor.vgprs,
            sgprs: descriptor.sgprs,
            argument_size: descriptor.argument_size,
            argument_alignment: MIN_ARGUMENT_ALIGNMENT,
            geometry_offset: None,
            hidden: Vec::new(),
            role: Role::Launched,
            descriptor_offset: descriptor.offset,
        }
    }

    fn within_limits(self) -> error::Result<Self> {
        let fault = if self.argument_size > MAX_ARGUMENT_SIZE {
            format!(
                "{} bytes of arguments; the limit is {MAX_ARGUMENT_SIZE}",
                self.argument_size
            )
        } else if self.argument_alignment > MAX_ARGUMENT_ALIGNMENT {
            "an impossible argument alignment".into()
        } else if self.vgprs.max(self.sgprs) > u16::MAX.into() {
            "an impossible number of registers".into()
        } else {
            return Ok(self);
        };
        Err(Error::invalid_code(format!(
            "kernel {} has {fault}",
            self.name
        )))
    }

    pub(crate) fn has_hidden(&self, wanted: Hidden) -> bool {
        self.hidden.iter().any(|&(_, hidden)| hidden == wanted)
    }
}

impl<'a> Note<'a> {
    /// Decodes the note's contents.
    pub fn parse(bytes: &'a [u8]) -> error::Result<Self> {
        let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
        decoder.set_max_depth(64);
        Self::deserialize(&mut decoder)
            .map_err(|error| Error::invalid_code(format!("bad metadata: {error}")))
    }
}

impl KernelNote<'_> {
    /// The symbol of its descriptor.
    pub(super) fn symbol(&self) -> String {
        self.symbol
            .map_or_else(|| format!("{}.kd", self.name), Into::into)
    }

    /// Combines the note with the kernel's descriptor.
    pub fn check(&self, descriptor: &Descriptor) -> error::Result<KernelInfo> {
        let mut info = KernelInfo::new(self.name, self.symbol(), descriptor);
        info.has_signature = true;
        info.dynamic_stack |= self.dynamic_stack.0 != 0;
        info.uniform_blocks = self.uniform_blocks.0 != 0;
        info.max_block_size = self.max_block_size.or(MAX_BLOCK_SIZE).min(MAX_BLOCK_SIZE);
        info.vgprs = self.vgprs.or(info.vgprs);
        info.sgprs = self.sgprs.or(info.sgprs);
        info.argument_size = self.argument_size.0.max(info.argument_size);
        let alignment = self.argument_alignment.or(MIN_ARGUMENT_ALIGNMENT);
        info.argument_alignment = alignment.checked_next_power_of_two().unwrap_or(u32::MAX);
        info.role = match self.kind {
            "init" => Role::Constructor,
            "fini" => Role::Destructor,
            _ => Role::Launched,
        };
        for argument in self.arguments.iter().flatten() {
            let (offset, size, kind) = (argument.offset.0, argument.size.0, argument.kind);
            // Some generators state a size that leaves out their last arguments.
            let end = offset.saturating_add(size);
            info.argument_size = info.argument_size.max(end);
            let (hidden, expected_size) = match kind {
                "hidden_hostcall_buffer" => (Hidden::Hostcall, 8),
                "hidden_printf_buffer" => (Hidden::PrintBuffer, 8),
                "hidden_heap_v1" => (Hidden::Heap, 8),
                "hidden_multigrid_sync_arg" => (Hidden::GridSync, 8),
                "hidden_queue_ptr" => (Hidden::Queue, 8),
                "hidden_dynamic_lds_size" => (Hidden::DynamicLds, 4),
                "hidden_private_base" => (Hidden::PrivateBase, 4),
                "hidden_shared_base" => (Hidden::SharedBase, 4),
                "hidden_block_count_x" => {
                    info.geometry_offset = Some(offset);
                    info.argument_size =
                        info.argument_size.max(offset.saturating_add(GEOMETRY_SIZE));
                    continue;
                }
                _ if kind.starts_with("hidden_") => continue,
                _ => {
                    info.parameters.push(Parameter { offset, size });
                    info.explicit_size = info.explicit_size.max(end);
                    continue;
                }
            };
            if size != expected_size {
                return Err(Error::invalid_code(format!(
                    "kernel {} has a {kind} of {size} bytes",
                    self.name
                )));
            }
            info.hidden.push((offset, hidden));
        }
        info.within_limits()
    }
}

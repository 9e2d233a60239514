//! A code object's MessagePack note: its kernels and their arguments.

use serde::Deserialize;

use crate::error::{Error, Result};

/// The most bytes of arguments that a kernel can take.
pub const MAX_ARGUMENT_SIZE: u32 = 128 << 10;
const MAX_ARGUMENT_ALIGNMENT: u32 = 4096;
/// No GPU takes a larger workgroup.
const MAX_BLOCK_SIZE: u32 = 1024;
/// From version 5 on, the hidden arguments start with the grid's geometry, in a fixed layout.
const GEOMETRY_SIZE: u32 = 66;

// The 32-bit words of a kernel descriptor, from "Kernel Descriptor" in LLVM's `AMDGPUUsage`.
const GROUP_SEGMENT_FIXED_SIZE: usize = 0;
const PRIVATE_SEGMENT_FIXED_SIZE: usize = 1;
const KERNEL_CODE_PROPERTIES: usize = 14;
const ENABLE_WAVEFRONT_SIZE32: u32 = 1 << 10;
const USES_DYNAMIC_STACK: u32 = 1 << 11;

/// The parts of the note that the runtime needs.
#[derive(Deserialize)]
pub struct Note<'a> {
    /// The target triple, with the target id at its end.
    #[serde(rename = "amdhsa.target")]
    pub target: &'a str,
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
    #[serde(rename = ".symbol")]
    pub(super) symbol: &'a str,
    #[serde(rename = ".kind", default)]
    kind: &'a str,
    #[serde(rename = ".args", default)]
    arguments: Vec<ArgumentNote<'a>>,
    #[serde(rename = ".kernarg_segment_size")]
    argument_size: u32,
    #[serde(rename = ".kernarg_segment_align")]
    argument_alignment: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_block_size: u32,
    #[serde(rename = ".vgpr_count")]
    vgprs: u16,
    #[serde(rename = ".sgpr_count")]
    sgprs: u16,
    #[serde(rename = ".uses_dynamic_stack", default)]
    dynamic_stack: bool,
    #[serde(rename = ".uniform_work_group_size", default)]
    uniform_blocks: u8,
}

#[derive(Deserialize)]
struct ArgumentNote<'a> {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    kind: &'a str,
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
    /// The explicit arguments.
    pub parameters: Vec<Parameter>,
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
    pub(crate) fn has_hidden(&self, wanted: Hidden) -> bool {
        self.hidden.iter().any(|&(_, hidden)| hidden == wanted)
    }
}

impl<'a> Note<'a> {
    /// Decodes the note's contents.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
        decoder.set_max_depth(16);
        Self::deserialize(&mut decoder)
            .map_err(|error| Error::invalid_code(format!("bad metadata: {error}")))
    }
}

impl KernelNote<'_> {
    /// Combines the note with the kernel's descriptor, which is what the hardware obeys.
    pub fn check(&self, descriptor_offset: u64, descriptor: &[u8; 64]) -> Result<KernelInfo> {
        let bad = |what: &str| Error::invalid_code(format!("kernel {} has {what}", self.name));
        if self.argument_size > MAX_ARGUMENT_SIZE {
            return Err(bad(&format!(
                "{} bytes of arguments; the limit is {MAX_ARGUMENT_SIZE}",
                self.argument_size
            )));
        }
        if !self.argument_alignment.is_power_of_two()
            || self.argument_alignment > MAX_ARGUMENT_ALIGNMENT
        {
            return Err(bad("an impossible argument alignment"));
        }
        if self.max_block_size == 0 {
            return Err(bad("a largest block size of 0"));
        }
        let word = |index: usize| u32::from_le_bytes(descriptor.as_chunks().0[index]);
        let properties = word(KERNEL_CODE_PROPERTIES);
        let mut info = KernelInfo {
            name: self.name.into(),
            parameters: Vec::new(),
            explicit_size: 0,
            lds_size: word(GROUP_SEGMENT_FIXED_SIZE),
            private_size: word(PRIVATE_SEGMENT_FIXED_SIZE),
            dynamic_stack: self.dynamic_stack || properties & USES_DYNAMIC_STACK != 0,
            uniform_blocks: self.uniform_blocks != 0,
            max_block_size: self.max_block_size.min(MAX_BLOCK_SIZE),
            wave_size: if properties & ENABLE_WAVEFRONT_SIZE32 != 0 {
                32
            } else {
                64
            },
            vgprs: self.vgprs.into(),
            sgprs: self.sgprs.into(),
            argument_size: self.argument_size,
            argument_alignment: self.argument_alignment,
            geometry_offset: None,
            hidden: Vec::new(),
            role: match self.kind {
                "init" => Role::Constructor,
                "fini" => Role::Destructor,
                _ => Role::Launched,
            },
            descriptor_offset,
        };
        for &ArgumentNote { offset, size, kind } in &self.arguments {
            let end = offset
                .checked_add(size)
                .filter(|&end| end <= self.argument_size);
            let end = end.ok_or_else(|| bad("an argument outside its argument block"))?;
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
                    info.argument_size = info.argument_size.max(offset + GEOMETRY_SIZE);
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
                return Err(bad(&format!("a {kind} of {size} bytes")));
            }
            info.hidden.push((offset, hidden));
        }
        Ok(info)
    }
}

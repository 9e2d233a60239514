//! A kernel's descriptor, which the hardware obeys whatever the metadata says.
//!
//! The layout is that of "Kernel Descriptor" in LLVM's `AMDGPUUsage`. Version 2 has the longer
//! `amd_kernel_code_t`, in which the hardware's fields lie at the same offsets.

use super::layout::Layout;
use crate::target::TargetId;

const SIZE: usize = 64;
const ALIGNMENT: u64 = 64;
const ENTRY_ALIGNMENT: u64 = 256;

const GROUP_SEGMENT_FIXED_SIZE: usize = 0;
const PRIVATE_SEGMENT_FIXED_SIZE: usize = 4;
const KERNARG_SIZE: usize = 8;
const KERNEL_CODE_ENTRY_BYTE_OFFSET: usize = 16;
const COMPUTE_PGM_RSRC1: usize = 48;
const KERNEL_CODE_PROPERTIES: usize = 56;
const ENABLE_WAVEFRONT_SIZE32: u32 = 1 << 10;
const USES_DYNAMIC_STACK: u32 = 1 << 11;

const V2_SIZE: usize = 256;
const V2_WORKITEM_PRIVATE_SEGMENT_BYTE_SIZE: usize = 60;
const V2_WORKGROUP_GROUP_SEGMENT_BYTE_SIZE: usize = 64;
const V2_KERNARG_SEGMENT_BYTE_SIZE: usize = 72;
const V2_IS_DYNAMIC_CALLSTACK: u32 = 1 << 20;

/// The processors whose waves of 64 lanes get vector registers in eights, and not in fours.
const WIDE_GRANULES: [&str; 4] = ["gfx90a", "gfx94", "gfx95", "gfx9-4"];

/// What a descriptor says of its kernel.
#[derive(Clone, Copy, Default)]
pub struct Descriptor {
    /// Where it is in the loaded code object.
    pub(super) offset: u64,
    pub(super) lds_size: u32,
    pub(super) private_size: u32,
    /// Older compilers and some assemblers leave this 0.
    pub(super) argument_size: u32,
    pub(super) dynamic_stack: bool,
    pub(super) is_wave32: bool,
    /// These two are rounded up to what the hardware allocates.
    pub(super) vgprs: u32,
    pub(super) sgprs: u32,
}

impl Descriptor {
    /// The one at `offset`, if it and its entry point are aligned and inside the initialised part.
    pub(super) fn at(
        layout: &Layout,
        file: &[u8],
        offset: u64,
        version: u32,
        target: &TargetId,
    ) -> Option<Self> {
        let size = if version == 2 { V2_SIZE } else { SIZE };
        let bytes = layout.bytes_at(file, offset as usize)?.get(..size)?;
        let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at / 4]);
        let to_entry = i64::from_le_bytes(bytes.as_chunks().0[KERNEL_CODE_ENTRY_BYTE_OFFSET / 8]);
        let entry = offset.checked_add_signed(to_entry)?;
        if !offset.is_multiple_of(ALIGNMENT)
            || !entry.is_multiple_of(ENTRY_ALIGNMENT)
            || entry >= layout.initialised_size() as u64
        {
            return None;
        }
        let properties = word(KERNEL_CODE_PROPERTIES);
        let is_wave32 = properties & ENABLE_WAVEFRONT_SIZE32 != 0;
        let has_wide_granules = WIDE_GRANULES
            .iter()
            .any(|name| target.processor.starts_with(name));
        let vgpr_granule = if is_wave32 || has_wide_granules { 8 } else { 4 };
        let mut descriptor = Self {
            offset,
            lds_size: word(GROUP_SEGMENT_FIXED_SIZE),
            private_size: word(PRIVATE_SEGMENT_FIXED_SIZE),
            argument_size: word(KERNARG_SIZE),
            dynamic_stack: properties & USES_DYNAMIC_STACK != 0,
            is_wave32,
            // `GRANULATED_WORKITEM_VGPR_COUNT` and `GRANULATED_WAVEFRONT_SGPR_COUNT`.
            vgprs: ((word(COMPUTE_PGM_RSRC1) & 63) + 1) * vgpr_granule,
            sgprs: ((word(COMPUTE_PGM_RSRC1) >> 6 & 15) + 1) * 8,
        };
        if version == 2 {
            descriptor.lds_size = word(V2_WORKGROUP_GROUP_SEGMENT_BYTE_SIZE);
            descriptor.private_size = word(V2_WORKITEM_PRIVATE_SEGMENT_BYTE_SIZE);
            descriptor.argument_size = word(V2_KERNARG_SEGMENT_BYTE_SIZE);
            descriptor.dynamic_stack = properties & V2_IS_DYNAMIC_CALLSTACK != 0;
        }
        Some(descriptor)
    }
}

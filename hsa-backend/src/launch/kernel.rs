//! A loaded kernel, with as much of its arguments laid out as never changes.
//!
//! A kernel's *explicit* arguments are those of its signature. The compiler appends *hidden* ones,
//! which the runtime fills in. LLVM's `AMDGPUUsage` lists them under "Code Object V5 Metadata".

use std::sync::Arc;

use dashmap::DashMap;

use crate::code::{Formats, Hidden, KernelInfo, demangle};

/// Every block of arguments starts at a multiple of this, which is a cache line.
pub const ARGUMENT_ALIGNMENT: u64 = 64;

// Offsets from `hidden_block_count_x`, in code object v5 and later.
const HIDDEN_GRID_DIMS: u32 = 64;
/// The end of the grid's geometry. A kernel reads further only where its metadata lists more.
const HIDDEN_GEOMETRY_END: u32 = 72;

/// The values of the hidden arguments that are the same for all launches on a GPU.
#[derive(Default)]
pub struct GpuAddresses {
    pub hostcall_buffer: u64,
    pub heap: u64,
    pub lds_base: u64,
    pub scratch_base: u64,
}

/// A hidden argument that differs from launch to launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PerLaunch {
    DynamicLds,
    PrintBuffer,
    Queue,
    GridSync,
}

/// A kernel that is ready to launch. It keeps its module loaded.
pub struct Kernel {
    /// What launching it takes.
    pub info: KernelInfo,
    /// Whether each launch needs a [`PrintBuffer`](crate::PrintBuffer).
    pub has_print_buffer: bool,
    /// The address of its kernel descriptor, which a dispatch packet names.
    pub(crate) descriptor: u64,
    /// The size of all its arguments.
    pub(crate) argument_bytes: u64,
    /// The most padding that its arguments need in front, beyond [`ARGUMENT_ALIGNMENT`].
    pub(crate) argument_padding: u64,
    /// The bytes to reserve for both, which is a multiple of [`ARGUMENT_ALIGNMENT`].
    pub(crate) reserved_bytes: u64,
    /// The bytes after the explicit arguments, as far as the kernel reads them. Those that never
    /// change are filled in.
    pub(super) hidden: Box<[u8]>,
    /// The offsets of the others, apart from the geometry.
    pub(super) per_launch: Vec<(u32, PerLaunch)>,
    pub(crate) formats: Arc<Formats>,
    /// The owner of its code.
    _module: Arc<dyn Send + Sync>,
}

impl Kernel {
    /// Prepares a kernel of a code object that `module` keeps loaded at `load_address`.
    pub(crate) fn new(
        info: &KernelInfo,
        load_address: u64,
        addresses: &GpuAddresses,
        formats: Arc<Formats>,
        module: Arc<dyn Send + Sync>,
    ) -> Self {
        let mut bytes = vec![0; info.argument_size as usize];
        let mut put = |offset: u32, value: &[u8]| {
            bytes[offset as usize..][..value.len()].copy_from_slice(value);
        };
        let high_half = |address: u64| ((address >> 32) as u32).to_le_bytes();
        let mut per_launch = Vec::new();
        for &(offset, hidden) in &info.hidden {
            match hidden {
                Hidden::Hostcall => put(offset, &addresses.hostcall_buffer.to_le_bytes()),
                Hidden::Heap => put(offset, &addresses.heap.to_le_bytes()),
                Hidden::PrivateBase => put(offset, &high_half(addresses.scratch_base)),
                Hidden::SharedBase => put(offset, &high_half(addresses.lds_base)),
                Hidden::PrintBuffer => per_launch.push((offset, PerLaunch::PrintBuffer)),
                Hidden::GridSync => per_launch.push((offset, PerLaunch::GridSync)),
                Hidden::Queue => per_launch.push((offset, PerLaunch::Queue)),
                Hidden::DynamicLds => per_launch.push((offset, PerLaunch::DynamicLds)),
            }
        }
        let mut end = info.argument_size;
        if let Some(start) = info.geometry_offset {
            put(start + HIDDEN_GRID_DIMS, &3u16.to_le_bytes());
            // The compiler reserves 256 bytes, and a launch writes only those that may be read.
            let ends = info.hidden.iter().map(|(offset, _)| offset + 8);
            end = end.min(ends.fold(start + HIDDEN_GEOMETRY_END, u32::max));
        }
        let argument_bytes = u64::from(info.argument_size).next_multiple_of(16);
        let argument_padding =
            u64::from(info.argument_alignment).saturating_sub(ARGUMENT_ALIGNMENT);
        Self {
            info: info.clone(),
            has_print_buffer: info.has_hidden(Hidden::PrintBuffer),
            descriptor: load_address + info.descriptor_offset,
            argument_bytes,
            argument_padding,
            reserved_bytes: argument_bytes.next_multiple_of(ARGUMENT_ALIGNMENT) + argument_padding,
            hidden: bytes[info.explicit_size as usize..end.max(info.explicit_size) as usize].into(),
            per_launch,
            formats,
            _module: module,
        }
    }
}

/// The names of one GPU's kernels by the addresses of their descriptors, which is all that a ring
/// knows.
pub struct KernelNames(DashMap<u64, String>);

impl Default for KernelNames {
    fn default() -> Self {
        // The default count of shards would read the CPU's and the cgroup's limits at start-up.
        Self(DashMap::with_shard_amount(4))
    }
}

impl KernelNames {
    pub fn insert(&self, kernel: &Kernel) {
        self.insert_name(kernel.descriptor, &kernel.info.name);
    }

    pub fn insert_name(&self, descriptor: u64, name: &str) {
        self.0.insert(descriptor, name.into());
    }

    pub fn contains(&self, descriptor: u64) -> bool {
        self.0.contains_key(&descriptor)
    }

    pub fn remove(&self, descriptor: u64) {
        self.0.remove(&descriptor);
    }

    /// The demangled name, or a phrase in its place.
    pub fn get(&self, descriptor: u64) -> String {
        match self.0.get(&descriptor) {
            Some(name) => demangle(&name),
            None => format!("an unloaded kernel at {descriptor:#x}"),
        }
    }
}

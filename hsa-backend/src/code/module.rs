//! A code object in a GPU's memory, and the kernels in it.

use std::sync::Arc;

use device_rocm::{Buffer, Caching};

use super::metadata::{Hidden, Role};
use super::{CodeObject, KernelInfo};
use crate::hostcall::Formats;
use crate::{Channel, Dispatch, Extent, Gpu, INLINE_LIMIT, Region, Result, Shape, Sizes};

/// Instruction prefetch runs up to three cache lines past the end of the code.
const PREFETCH_MARGIN: u64 = 384;
/// For constructors that call through pointers, as they all do.
const CONSTRUCTOR_STACK: u32 = 4096;

/// Among the hidden arguments of code object v5 and later.
const GRID_DIMENSIONS_OFFSET: u32 = 64;
/// The geometry, which is all that a kernel reads unless the metadata lists more.
const ALWAYS_WRITTEN: u32 = 72;

/// Loaded code. Dropping it frees the memory, so no kernel of it may be running then.
pub struct Module {
    gpu: &'static Gpu,
    memory: Buffer,
    object: CodeObject,
}

/// A hidden argument that differs from launch to launch.
#[derive(Clone, Copy)]
pub(crate) enum Late {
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
    pub(crate) descriptor: u64,
    /// The bytes of all its arguments.
    pub(crate) argument_bytes: u64,
    /// How many more aligning them can take. Alignments are powers of two, so these are also the
    /// bits to clear in an address that a ring has aligned.
    pub(crate) argument_slack: u64,
    /// The bytes after the explicit arguments, as far as the kernel reads them, with what never changes.
    pub(crate) hidden: Box<[u8]>,
    pub(crate) late: Vec<(u32, Late)>,
    module: Arc<Module>,
}

impl Module {
    /// Copies the code into VRAM, runs its constructors, and waits for both.
    pub fn load(gpu: &'static Gpu, mut object: CodeObject) -> Result<Arc<Self>> {
        let memory = Buffer::private_vram(gpu.vm(), object.size + PREFETCH_MARGIN)?;
        let contents = object.take_contents(memory.address());
        let (to, extent) = (Region::linear(memory.address()), Extent::linear(contents.len() as u64));
        let from = Region::linear(contents.as_ptr() as u64);
        let mut channel = Channel::urgent(gpu);
        let mut upload = || {
            // SAFETY: the source is `contents`.
            unsafe {
                match extent.width <= INLINE_LIMIT {
                    true => channel.copy_inline(to, from, extent)?,
                    false => gpu.upload(to, from, extent)?,
                }
                channel.fill(to.at([extent.width, 0, 0]), Extent::linear(object.size - extent.width), 0)?;
            }
            channel.invalidate_code()
        };
        let uploaded = upload();
        // Even after a failure: the GPU may be writing to the memory that is about to be freed.
        if let Err(error) = channel.finish("a code object to load") {
            std::mem::forget(memory);
            return Err(error);
        }
        uploaded?;
        let module = Self::new(gpu, memory, object);
        module.run_all(Role::Constructor)?;
        Ok(module)
    }

    /// Copies the code into host memory with the CPU. Each new queue invalidates the caches for it.
    pub(crate) fn load_into_host_memory(gpu: &'static Gpu, mut object: CodeObject) -> Result<Arc<Self>> {
        let memory = Buffer::gtt(gpu.vm(), object.size + PREFETCH_MARGIN, Caching::Cached)?;
        let contents = object.take_contents(memory.address());
        // SAFETY: the buffer is new, in host memory, and at least as large as the contents.
        unsafe {
            std::ptr::copy_nonoverlapping(contents.as_ptr(), memory.address() as *mut u8, contents.len())
        };
        Ok(Self::new(gpu, memory, object))
    }

    fn new(gpu: &'static Gpu, memory: Buffer, object: CodeObject) -> Arc<Self> {
        let module = Arc::new(Self { gpu, memory, object });
        gpu.remember(&module);
        module
    }

    /// Whether [`finalize`](Self::finalize) has anything to do.
    pub fn has_destructors(&self) -> bool {
        self.object.kernels.values().any(|info| info.role == Role::Destructor)
    }

    /// Runs the destructors of its globals, and waits.
    pub fn finalize(self: &Arc<Self>) -> Result<()> {
        self.run_all(Role::Destructor)
    }

    fn run_all(self: &Arc<Self>, role: Role) -> Result<()> {
        for info in self.object.kernels.values().filter(|info| info.role == role) {
            let kernel = self.prepare(info)?;
            let most = self.gpu.model().max_private_size(info.wave_size);
            let private_size = info.private_size.max(CONSTRUCTOR_STACK).min(most);
            let shape =
                Shape::new(&kernel, Sizes { grid: [1; 3], block: [1; 3], dynamic_lds: 0, private_size });
            let mut channel = Channel::urgent(self.gpu);
            // SAFETY: the kernel gets no address from us.
            unsafe { channel.dispatch_out_of_line(&Dispatch::packed(&kernel, &shape, &[])) }?;
            channel.finish("the constructors or destructors of device globals")?;
        }
        Ok(())
    }

    /// Finds a kernel by its mangled name, and starts the services that it needs.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Option<Kernel>> {
        self.object.kernels.get(name).map(|info| self.prepare(info)).transpose()
    }

    fn prepare(self: &Arc<Self>, info: &KernelInfo) -> Result<Kernel> {
        let lds_base = self.gpu.vm().lds_base();
        let scratch_base = self.gpu.vm().scratch_base();
        let (mut bytes, mut late) = (vec![0; info.argument_size as usize + 8], Vec::new());
        let mut put =
            |offset: u32, value: &[u8]| bytes[offset as usize..][..value.len()].copy_from_slice(value);
        for &(offset, hidden) in &info.hidden {
            match hidden {
                Hidden::Hostcall => put(offset, &self.gpu.hostcall_buffer()?.to_le_bytes()),
                Hidden::Heap => put(offset, &self.gpu.heap_state()?.to_le_bytes()),
                Hidden::PrivateBase => put(offset, &scratch_base.to_le_bytes()[4..]),
                Hidden::SharedBase => put(offset, &lds_base.to_le_bytes()[4..]),
                Hidden::PrintBuffer => late.push((offset, Late::PrintBuffer)),
                Hidden::GridSync => late.push((offset, Late::GridSync)),
                Hidden::Queue => late.push((offset, Late::Queue)),
                Hidden::DynamicLds => late.push((offset, Late::DynamicLds)),
            }
        }
        let mut end = info.argument_size;
        if let Some(start) = info.geometry_offset {
            put(start + GRID_DIMENSIONS_OFFSET, &3u16.to_le_bytes());
            // The compiler reserves 256 bytes, and lists those past the first few that the kernel reads.
            let read =
                info.hidden.iter().map(|(offset, _)| offset + 8).fold(start + ALWAYS_WRITTEN, u32::max);
            end = end.min(read);
        }
        Ok(Kernel {
            info: info.clone(),
            has_print_buffer: late.iter().any(|(_, late)| matches!(late, Late::PrintBuffer)),
            descriptor: self.memory.address() + info.descriptor_offset,
            argument_bytes: u64::from(info.argument_size).next_multiple_of(16),
            argument_slack: info.argument_alignment.saturating_sub(64).into(),
            hidden: bytes[info.explicit_size as usize..end.max(info.explicit_size) as usize].into(),
            late,
            module: self.clone(),
        })
    }

    /// Whether a kernel is one of its own.
    pub fn contains(&self, kernel: &Kernel) -> bool {
        std::ptr::eq(self, &*kernel.module)
    }

    /// The names of the kernels that can be launched, sorted.
    pub fn kernel_names(&self) -> Vec<&str> {
        let launched = self.object.kernels.values().filter(|info| info.role == Role::Launched);
        let mut names: Vec<_> = launched.map(|info| info.name.as_str()).collect();
        names.sort_unstable();
        names
    }

    /// The address and size of a global.
    pub fn symbol(&self, name: &str) -> Option<(u64, u64)> {
        self.object.symbols.get(name).map(|&(offset, size)| (self.memory.address() + offset, size))
    }

    /// The name, address and size of each global.
    pub fn symbols(&self) -> impl Iterator<Item = (&str, (u64, u64))> {
        self.object
            .symbols
            .iter()
            .map(|(name, &(offset, size))| (name.as_str(), (self.memory.address() + offset, size)))
    }

    /// The memory that holds its code and globals.
    pub fn memory(&self) -> &Buffer {
        &self.memory
    }

    /// The GPU that it is loaded on.
    #[inline]
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    pub(crate) fn formats(&self) -> &Arc<Formats> {
        &self.object.formats
    }

    pub(crate) fn kernel_at(&self, descriptor: u64) -> Option<String> {
        let offset =
            descriptor.checked_sub(self.memory.address()).filter(|&offset| offset < self.object.size)?;
        self.object
            .kernels
            .values()
            .find(|info| info.descriptor_offset == offset)
            .map(|info| demangle(&info.name))
    }
}

impl Kernel {
    /// The module that it is in.
    #[inline]
    pub(crate) fn module(&self) -> &Arc<Module> {
        &self.module
    }
}

/// A C++ name as its author wrote it; any other name unchanged.
pub fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle(&Default::default()).ok()).unwrap_or_else(|| name.into())
}

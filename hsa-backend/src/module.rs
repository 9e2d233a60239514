//! Loading a code object into a GPU's memory, and finding the kernels and globals in it.

use std::sync::Arc;

use device_rocm::Buffer;

use crate::channel::{Channel, INLINE_LIMIT};
use crate::code::{CodeObject, Hidden, KernelInfo, Role};
use crate::debug_list::Listing;
use crate::error::Result;
use crate::launch::{Dispatch, GpuAddresses, Kernel, Shape, Sizes};
use crate::memory::{Extent, Region};
use crate::system::Gpu;

/// The private bytes of the kernel that runs constructors or destructors. It calls them through
/// pointers, so the compiler does not know how much stack it needs.
const CONSTRUCTOR_STACK: u32 = 4096;

/// Loaded code. Dropping it frees the memory, so no kernel of it may be running then.
pub struct Module {
    gpu: &'static Gpu,
    /// It comes before the memory, so that it is dropped before those addresses can be reused.
    _listing: Option<Listing>,
    memory: Buffer,
    object: CodeObject,
}

impl Module {
    /// Copies the code into VRAM, runs its constructors, and waits for both. The code is trusted as
    /// that of a shared library is.
    pub fn load(gpu: &'static Gpu, object: &mut CodeObject) -> Result<Arc<Self>> {
        let module = Self::copy_to(gpu, object)?;
        module.run_all(Role::Constructor)?;
        Ok(module)
    }

    /// Like [`load`](Self::load), for an application that launches the kernels itself, constructors
    /// included.
    pub fn load_as_is(gpu: &'static Gpu, mut object: CodeObject) -> Result<Arc<Self>> {
        let module = Self::copy_to(gpu, &mut object)?;
        for info in module.object.kernels() {
            let descriptor = module.memory.address() + info.descriptor_offset;
            gpu.engines.names.insert_name(descriptor, &info.name);
        }
        Ok(module)
    }

    fn copy_to(gpu: &'static Gpu, object: &mut CodeObject) -> Result<Arc<Self>> {
        if let Some(name) = object.undefined_symbol() {
            return Err(crate::Error::invalid_code(format!(
                "it needs the undefined symbol {name}"
            )));
        }
        let memory = Buffer::private_vram(gpu.vm(), object.size_with_prefetch())?;
        let size = object.size();
        let contents = object.contents_at(memory.address());
        let mut channel = gpu.internal_channel();
        // SAFETY: the buffer is new and large enough, and is not freed before `channel` has
        // finished.
        let uploaded = unsafe { upload(gpu, &mut channel, memory.address(), contents, size) };
        // This waits even after a failure, since a part of the work may have been submitted.
        if let Err(error) = channel.finish("a code object to load") {
            std::mem::forget(memory);
            return Err(error);
        }
        uploaded?;
        let debug_file = object.debug_file.clone();
        Ok(Arc::new(Self {
            gpu,
            _listing: debug_file
                .map(|(file, base)| Listing::new(memory.address().wrapping_sub(base), file)),
            memory,
            object: object.without_contents(),
        }))
    }

    /// Whether [`finalize`](Self::finalize) has anything to do.
    pub fn has_destructors(&self) -> bool {
        self.kernels_with(Role::Destructor).next().is_some()
    }

    /// Runs the destructors of its globals, and waits.
    pub fn finalize(self: &Arc<Self>) -> Result<()> {
        self.run_all(Role::Destructor)
    }

    fn kernels_with(&self, role: Role) -> impl Iterator<Item = &KernelInfo> {
        self.object.kernels().filter(move |info| info.role == role)
    }

    fn run_all(self: &Arc<Self>, role: Role) -> Result<()> {
        for info in self.kernels_with(role) {
            let kernel = self.prepare(info)?;
            let limit = self.gpu.model().max_private_size(info.wave_size);
            let private_size = info.private_size.max(CONSTRUCTOR_STACK).min(limit);
            let shape = Shape::new(
                &kernel,
                Sizes {
                    grid: [1; 3],
                    block: [1; 3],
                    dynamic_lds: 0,
                    private_size,
                },
            );
            let mut channel = self.gpu.internal_channel();
            // SAFETY: the kernel gets no address from us, and its code stays until it is done.
            unsafe { channel.dispatch_out_of_line(&Dispatch::packed(&kernel, &shape, &[])) }?;
            if let Err(error) = channel.finish("the constructors or destructors of device globals")
            {
                // The kernel may still be running, so this keeps the module loaded for ever.
                std::mem::forget(kernel);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Finds a kernel by its mangled name, and starts the services that it needs.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Option<Kernel>> {
        self.object
            .kernel(name)
            .map(|info| self.prepare(info))
            .transpose()
    }

    fn prepare(self: &Arc<Self>, info: &KernelInfo) -> Result<Kernel> {
        let gpu = self.gpu;
        let addresses = GpuAddresses {
            hostcall_buffer: if info.has_hidden(Hidden::Hostcall) {
                gpu.hostcall_buffer()?
            } else {
                0
            },
            heap: if info.has_hidden(Hidden::Heap) {
                gpu.device_heap()?
            } else {
                0
            },
            lds_base: gpu.vm().lds_base(),
            scratch_base: gpu.vm().scratch_base(),
        };
        let kernel = Kernel::new(
            info,
            self.memory.address(),
            &addresses,
            self.object.formats(),
            self.clone(),
        );
        gpu.engines.names.insert(&kernel);
        Ok(kernel)
    }

    /// Whether a kernel is one of its own.
    pub fn contains(&self, kernel: &Kernel) -> bool {
        // No two live buffers share an address, even on different GPUs.
        let start = self.memory.address();
        (start..start + self.memory.size()).contains(&kernel.descriptor)
    }

    /// The names of the kernels that can be launched, sorted.
    pub fn kernel_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self
            .kernels_with(Role::Launched)
            .map(|info| info.name.as_str())
            .collect();
        names.sort_unstable();
        names
    }

    /// The address and size of a global.
    pub fn symbol(&self, name: &str) -> Option<(u64, u64)> {
        let (offset, size) = self.object.symbol(name)?;
        Some((self.memory.address() + offset, size))
    }

    /// The name, address and size of each global.
    pub fn symbols(&self) -> impl Iterator<Item = (&str, (u64, u64))> {
        self.object
            .symbols()
            .map(|(name, (offset, size))| (name, (self.memory.address() + offset, size)))
    }

    /// The memory that holds its code and globals.
    pub fn memory(&self) -> &Buffer {
        &self.memory
    }

    /// The GPU that it is loaded on.
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // In a forked child, another thread of the parent may have held the table's lock.
        if device_rocm::fork::is_child() {
            return;
        }
        for info in self.object.kernels() {
            self.gpu
                .engines
                .names
                .remove(self.memory.address() + info.descriptor_offset);
        }
    }
}

/// Submits what puts `contents` at `address`, followed by zeros up to `size`, and makes it
/// runnable.
///
/// # Safety
///
/// The `size` bytes at `address` must stay the caller's until `channel` has finished.
unsafe fn upload(
    gpu: &Gpu,
    channel: &mut Channel,
    address: u64,
    contents: &[u8],
    size: u64,
) -> Result<()> {
    let length = contents.len() as u64;
    let to = Region::linear(address);
    let from = Region::linear(contents.as_ptr() as u64);
    // SAFETY: the source is `contents`, and the caller answers for the destination.
    unsafe {
        if length <= INLINE_LIMIT {
            channel.copy_inline(to, from, Extent::linear(length))?;
        } else {
            gpu.upload_on(channel, to, from, Extent::linear(length))?;
        }
        channel.fill(
            Region::linear(address + length),
            Extent::linear(size - length),
            0,
        )?;
    }
    channel.invalidate_code()
}

//! A registered object, and the turns that OpenGL and HIP take with it.
//!
//! The object's memory is imported from registration on, so a map or an unmap only has to order the
//! two APIs' work. Both wait on the host. OpenGL could wait on the GPU only for a kernel fence,
//! which a compute queue cannot make, and a program that waits at each unmap gains little from a
//! map that does not.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use coxa_core::memory::Allocation;
use hsa_backend::image::{self as backend, Geometry};
use parking_lot::Mutex;

use super::context::{Context, ContextId, Object, Part};
use super::mesa::target;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::image::{MIPMAPS, Mipmap, Request, TexelArray, flag};
use crate::interop::memory::ExternalMemory;
use crate::memory::Memory;
use crate::status::Status;
use crate::stream::Stream;

pub static RESOURCES: Table<GraphicsResource> = Table::new(
    Tag::GraphicsResource,
    "graphics resource",
    Status::InvalidHandle,
);

pub struct GraphicsResource {
    device: &'static Device,
    /// The context in which the object has its name.
    context: ContextId,
    object: Object,
    is_mapped: AtomicBool,
    /// It is `None` once the resource is unregistered.
    import: Mutex<Option<Import>>,
}

/// The storage that an object had at one export, as HIP has mapped it.
#[derive(Clone)]
struct Import {
    inode: u64,
    part: Part,
    /// While this is held, no other allocation can get its address.
    allocation: Arc<Allocation>,
    mipmap: Option<Handle<Mipmap>>,
}

impl Import {
    fn new(device: &'static Device, object: Object, dmabuf: OwnedFd, part: Part) -> Result<Self> {
        let inode = device_rocm::dmabuf_inode(dmabuf.as_fd()).map_err(coxa_core::Error::from)?;
        let memory = ExternalMemory::whole(device, dmabuf)?;
        let (address, mipmap) = if object.is_buffer() {
            let size = part.bytes.end - part.bytes.start;
            (memory.map(part.bytes.start, size)?, None)
        } else {
            let mipmap = map_image(&memory, object, &part)?;
            (MIPMAPS.get(mipmap)?.storage.address, Some(mipmap))
        };
        Ok(Self {
            inode,
            part,
            allocation: device.core.memory.allocations.get(address)?,
            mipmap,
        })
    }

    /// A program can give the mapped pointer to `hipFree`, although it is not its own.
    fn was_freed(&self, memory: &Memory) -> bool {
        memory.allocations.find(self.allocation.address).is_none()
    }

    /// It first waits for the work that may be using it.
    fn release(self, memory: &Memory) -> Result {
        match self.mipmap {
            Some(mipmap) => Mipmap::destroy(memory, mipmap),
            None if self.was_freed(memory) => Ok(()),
            None => memory.free(self.allocation.address, |_| true),
        }
    }
}

/// The size and the format come from what the driver has noted on the memory, since OpenGL does not
/// say how it really stores a format.
fn map_image(memory: &ExternalMemory, object: Object, part: &Part) -> Result<Handle<Mipmap>> {
    let (layout, metadata) = memory.image_layout()?;
    let format = backend::exported_format(&layout, &metadata)
        .map_err(|cause| error!(NotSupported, "{object} cannot be shared: {cause}"))?;
    let [width, height, layers] = layout.shape.size;
    ensure!(
        part.layers.is_empty() || part.layers == (0..layers),
        NotSupported,
        "{object} is a view of some layers of another texture; register that one"
    );
    let (geometry, depth, flags) = match object.target {
        target::TEXTURE_CUBE_MAP => (Geometry::Planes, layers, flag::CUBEMAP),
        target::TEXTURE_2D_ARRAY | target::TEXTURE_CUBE_MAP_ARRAY => {
            (Geometry::Planes, layers, flag::LAYERED)
        }
        _ => (Geometry::Plane, 0, flag::TEXTURE_GATHER),
    };
    let request = Request {
        format,
        extent: [width, height, depth].map(u64::from),
        flags: flags | flag::SURFACE_LOAD_STORE,
        levels: layout.shape.levels,
    };
    memory.map_layout(layout.seen_as(geometry)?, request)
}

impl GraphicsResource {
    pub fn register(
        memory: &Memory,
        device: &'static Device,
        object: Object,
    ) -> Result<Handle<Self>> {
        let context = Context::current()?;
        context.check_is_on(device.core.machine)?;
        let (dmabuf, part) = context.export(object)?;
        let import = Import::new(device, object, dmabuf, part)?;
        let added = RESOURCES.add(Self {
            device,
            context: context.id(),
            object,
            is_mapped: AtomicBool::new(false),
            import: Mutex::new(Some(import.clone())),
        });
        if added.is_err() {
            import.release(memory)?;
        }
        added
    }

    pub fn unregister(memory: &Memory, handle: Handle<Self>) -> Result {
        let resource = RESOURCES.get(handle)?;
        ensure!(
            !resource.is_mapped.load(Relaxed),
            AlreadyMapped,
            "{} is mapped; unmap it first",
            resource.object
        );
        RESOURCES.remove(handle)?.release(memory)
    }

    fn release(&self, memory: &Memory) -> Result {
        let import = self.import.lock().take();
        import.map_or(Ok(()), |import| import.release(memory))
    }

    fn import(&self) -> Result<Import> {
        let import = self.import.lock().clone();
        import.ok_or_else(|| error!(InvalidHandle, "{} has been unregistered", self.object))
    }

    /// Follows the object to new storage, which `glBufferData`, `glTexImage2D` or a new level may
    /// have given it.
    fn follow(&self, memory: &Memory, context: &Context) -> Result {
        let (dmabuf, part) = context.export(self.object)?;
        let inode = device_rocm::dmabuf_inode(dmabuf.as_fd()).map_err(coxa_core::Error::from)?;
        let known = self.import()?;
        if known.inode == inode && known.part == part && !known.was_freed(memory) {
            return Ok(());
        }
        let mut other = Import::new(self.device, self.object, dmabuf, part)?;
        if let Some(import) = &mut *self.import.lock() {
            std::mem::swap(import, &mut other);
        }
        other.release(memory)
    }

    fn check_is_mapped(&self) -> Result {
        ensure!(
            self.is_mapped.load(Relaxed),
            NotMapped,
            "{} is not mapped",
            self.object
        );
        Ok(())
    }

    /// The address and the size of a buffer.
    pub fn mapped_range(&self) -> Result<(u64, u64)> {
        self.check_is_mapped()?;
        ensure!(
            self.object.is_buffer(),
            NotMappedAsPointer,
            "{} is mapped as an array",
            self.object
        );
        let allocation = self.import()?.allocation;
        Ok((allocation.address, allocation.size))
    }

    /// One level of an image, with all its layers.
    pub fn mapped_array(&self, layer: u32, level: u32) -> Result<Handle<TexelArray>> {
        self.check_is_mapped()?;
        let (object, import) = (self.object, self.import()?);
        let Some(mipmap) = import.mipmap else {
            return Err(error!(NotMappedAsArray, "{object} is mapped as a pointer"));
        };
        let mipmap = MIPMAPS.get(mipmap)?;
        let shape = mipmap.storage.layout.shape;
        let (layers, mut levels) = (shape.size[2], import.part.levels);
        if levels.is_empty() {
            levels = 0..shape.levels;
        }
        ensure!(
            layer < layers && (level as usize) < levels.len(),
            InvalidValue,
            "{object} has {layers} layers and {} levels, and so no layer {layer} of level {level}",
            levels.len()
        );
        ensure!(
            layer == 0,
            NotSupported,
            "the layers of {object} are mapped as one layered array, whose index is 0"
        );
        mipmap.level(levels.start + level)
    }
}

/// Gives the resources to HIP. Every stream's later work comes after the earlier work of the current
/// context.
pub fn map(memory: &Memory, resources: &[Arc<GraphicsResource>]) -> Result {
    for (index, resource) in resources.iter().enumerate() {
        let is_repeated = resources[..index]
            .iter()
            .any(|other| Arc::ptr_eq(other, resource));
        ensure!(
            !is_repeated && !resource.is_mapped.load(Relaxed),
            AlreadyMapped,
            "{} is mapped already, or is listed twice",
            resource.object
        );
    }
    let context = Context::current()?;
    for resource in resources {
        // In another context, the same name may be another object's.
        if resource.context == context.id() {
            resource.follow(memory, &context)?;
        }
    }
    context.finish();
    // OpenGL may have written with the CPU or a copy engine, past the GPU's cache.
    hsa_backend::acquire_everywhere();
    for resource in resources {
        resource.is_mapped.store(true, Relaxed);
    }
    Ok(())
}

/// Gives the resources back to OpenGL, once the stream's work is done.
pub fn unmap(stream: &Stream, resources: &[Arc<GraphicsResource>]) -> Result {
    for resource in resources {
        resource.check_is_mapped()?;
    }
    stream.drain()?;
    for resource in resources {
        resource.is_mapped.store(false, Relaxed);
    }
    Ok(())
}

/// Unregisters all that was registered on a device, mapped or not.
pub fn reset(memory: &Memory, device: &Device) -> Result {
    for handle in RESOURCES.handles_where(|resource| resource.device.index() == device.index()) {
        RESOURCES.remove(handle)?.release(memory)?;
    }
    Ok(())
}

//! Texture and surface objects.
//!
//! An object's handle is the address of its descriptors, in pinned memory as with AMD's runtime: 12
//! words for the image, and for a texture 8 more for the sampler.

use std::ffi::c_uint;
use std::ops::Range;
use std::sync::Arc;

use coxa_core::GpuSet;
use coxa_core::memory::Kind;
use device_rocm::{Access, Caching};
use hsa_backend::image::{ALIGNMENT, Filter, Geometry, ImageDescriptor, Layout, TexelFormat, View};

use super::array::{ARRAYS, MIPMAPS, Mipmap, Storage, TexelArray, flag};
use super::by_address::ByAddress;
use super::format;
use super::sampling::Sampling;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::handles::Handle;
use crate::memory::Memory;
use crate::status::Status;

pub static TEXTURES: ByAddress<Texture> = ByAddress::new("texture object", Status::InvalidValue);
static SURFACES: ByAddress<Surface> = ByAddress::new("surface object", Status::InvalidValue);

/// `HIP_TEXTURE_OBJECT_SIZE_DWORD` and `HIP_SAMPLER_OBJECT_OFFSET_DWORD`.
const OBJECT_WORDS: usize = 20;
const SAMPLER_OFFSET: usize = 12;

/// What a texture reads.
#[derive(Clone, Copy)]
pub enum Resource {
    Array(Handle<TexelArray>),
    Mipmap(Handle<Mipmap>),
    Linear {
        address: u64,
        format: TexelFormat,
        bytes: u64,
    },
    Pitched {
        address: u64,
        format: TexelFormat,
        /// In texels.
        size: [u64; 2],
        pitch: u64,
    },
}

/// `hipResourceViewDesc`, with which `HIP_RESOURCE_VIEW_DESC` begins.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ViewDescription {
    pub format: u32,
    /// Only a compressed format could change the size, so this is only kept.
    pub extent: [u64; 3],
    /// The first and the last of each.
    pub levels: [c_uint; 2],
    pub layers: [c_uint; 2],
}

pub struct Texture {
    device: usize,
    pub resource: Resource,
    pub sampling: Sampling,
    pub view: Option<ViewDescription>,
}

pub struct Surface {
    device: usize,
}

impl Texture {
    /// `format` replaces an array's own, unless the view names one.
    pub fn create(
        memory: &Memory,
        device: &'static Device,
        resource: Resource,
        sampling: Sampling,
        view: Option<ViewDescription>,
        format: Option<TexelFormat>,
    ) -> Result<Handle<Self>> {
        let plan = Plan {
            memory,
            device,
            sampling,
            view,
            format,
        };
        let (image, sampler) = plan.descriptors(resource)?;
        let address = publish(device, image, sampler)?;
        let texture = Self {
            device: device.index(),
            resource,
            sampling,
            view,
        };
        Ok(TEXTURES.insert_at(address, Arc::new(texture)))
    }

    pub fn destroy(memory: &Memory, handle: Handle<Self>) -> Result {
        TEXTURES.remove(handle)?;
        retire(memory, handle.0)
    }
}

impl Surface {
    pub fn create(
        memory: &Memory,
        device: &'static Device,
        array: Handle<TexelArray>,
    ) -> Result<Handle<Self>> {
        let array = ARRAYS.get(array)?;
        let view = View {
            format: array.format(),
            levels: array.level..array.level + 1,
            layers: None,
        };
        let image = describe(memory, device, &array.storage, &view)?;
        let surface = Self {
            device: device.index(),
        };
        Ok(SURFACES.insert_at(publish(device, image, [0; 4])?, Arc::new(surface)))
    }

    pub fn destroy(memory: &Memory, handle: Handle<Self>) -> Result {
        SURFACES.remove(handle)?;
        retire(memory, handle.0)
    }
}

/// The arguments from which a texture's descriptors are made.
struct Plan<'a> {
    memory: &'a Memory,
    device: &'static Device,
    sampling: Sampling,
    view: Option<ViewDescription>,
    format: Option<TexelFormat>,
}

impl Plan<'_> {
    fn descriptors(&self, resource: Resource) -> Result<(ImageDescriptor, [u32; 4])> {
        let gpu = self.device.images()?;
        let invalid = |error: crate::error::Error| error.with_status(Status::InvalidValue);
        match resource {
            Resource::Array(handle) => {
                let array = ARRAYS.get(handle).map_err(invalid)?;
                self.of_storage(&array.storage, array.level..array.level + 1)
            }
            Resource::Mipmap(handle) => {
                let storage = &MIPMAPS.get(handle).map_err(invalid)?.storage;
                let all = 0..storage.layout.shape.levels;
                self.of_storage(
                    storage,
                    self.view.map_or(all, |view| inclusive(view.levels)),
                )
            }
            Resource::Linear {
                address,
                format,
                bytes,
            } => {
                self.check_memory(address, bytes)?;
                let texels = bytes / u64::from(format.bytes());
                let format = self.sampling.format_for(format)?;
                Ok((
                    ImageDescriptor::of_buffer(gpu, address, texels, format)?,
                    [0; 4],
                ))
            }
            Resource::Pitched {
                address,
                format,
                size,
                pitch,
            } => {
                let clamped = size.map(|size| size.min(u32::MAX.into()) as u32);
                let layout = Layout::pitched(gpu, clamped, format.bytes(), pitch)?;
                self.check_memory(
                    address,
                    (size[1] - 1) * pitch + size[0] * u64::from(format.bytes()),
                )?;
                let format = self.sampling.format_for(format)?;
                let view = View {
                    format,
                    levels: 0..1,
                    layers: None,
                };
                let sampler = self.sampling.sampler(format, 2, false)?;
                Ok((
                    ImageDescriptor::of_image(&layout, address, &view)?,
                    sampler.descriptor(gpu),
                ))
            }
        }
    }

    fn check_memory(&self, address: u64, bytes: u64) -> Result {
        ensure!(
            self.view.is_none(),
            InvalidValue,
            "only an array can have a view"
        );
        ensure!(
            address.is_multiple_of(ALIGNMENT),
            InvalidValue,
            "a texture's memory starts at a multiple of {ALIGNMENT}, and not at {address:#x}"
        );
        // A graph's allocation has no memory until the graph runs.
        if !self.memory.graphs.holds(address, bytes)? {
            self.memory.get_range(address, bytes)?;
        }
        Ok(())
    }

    fn of_storage(
        &self,
        storage: &Storage,
        levels: Range<u32>,
    ) -> Result<(ImageDescriptor, [u32; 4])> {
        let (gpu, asked) = (self.device.images()?, self.view.unwrap_or_default());
        let stored = format::of_view(asked.format)?.or(self.format);
        let format = self
            .sampling
            .format_for(stored.unwrap_or(storage.request.format))?;
        let geometry = storage.layout.shape.geometry;
        let axes = match geometry {
            Geometry::Line | Geometry::Lines => 1,
            Geometry::Plane | Geometry::Planes => 2,
            Geometry::Volume => 3,
        };
        let mut sampling = self.sampling;
        if storage.request.flags & flag::CUBEMAP != 0 {
            // A direction always becomes coordinates from 0 to 1 on a face.
            sampling.normalized = 1;
        }
        let sampler = sampling.sampler(format, axes, levels.len() > 1)?;
        ensure!(
            gpu.samples_fully || levels.len() <= 1 && (axes < 3 || sampler.filter == Filter::Point),
            NotSupported,
            "this GPU can neither choose a level of detail nor filter in three dimensions"
        );
        // AMD's runtime ignores the layers of a view, so its programs leave both at 0.
        let has_layers = storage.request.flags & flag::LAYERED != 0 && asked.layers != [0, 0];
        let view = View {
            format,
            levels,
            layers: has_layers.then(|| inclusive(asked.layers)),
        };
        Ok((
            describe(self.memory, self.device, storage, &view)?,
            sampler.descriptor(gpu),
        ))
    }
}

fn inclusive([first, last]: [u32; 2]) -> Range<u32> {
    first..last.saturating_add(1)
}

/// A descriptor for kernels on `device`, which need not be the array's own.
fn describe(
    memory: &Memory,
    device: &'static Device,
    storage: &Storage,
    view: &View,
) -> Result<ImageDescriptor> {
    let gpu = device.images()?;
    if storage.device.index() != device.index() {
        let is_understood = storage.layout.suits(gpu) && !storage.layout.is_swizzled();
        let allocation = memory.allocations.get(storage.address)?;
        ensure!(
            is_understood && allocation.map_if_reachable(device.gpu, Access::Write)?,
            InvalidDevice,
            "the array is on device {}, whose images the current device cannot read",
            storage.device.index()
        );
    }
    Ok(ImageDescriptor::of_image(
        &storage.layout,
        storage.address,
        view,
    )?)
}

/// Puts descriptors where kernels can load them, and returns their address.
fn publish(device: &Device, image: ImageDescriptor, sampler: [u32; 4]) -> Result<u64> {
    let mut words = [0; OBJECT_WORDS];
    words[..SAMPLER_OFFSET].copy_from_slice(&image.0);
    words[SAMPLER_OFFSET..][..sampler.len()].copy_from_slice(&sampler);
    let (memory, size) = (&device.core.memory, size_of_val(&words) as u64);
    let address = memory.allocate(device.index(), size, Kind::Pinned, Caching::Coherent, 0)?;
    // SAFETY: this is new pinned memory of that size, which no one else knows of yet.
    unsafe { (address as *mut [u32; OBJECT_WORDS]).write_unaligned(words) };
    // A GPU may have cached an earlier object at this address.
    hsa_backend::acquire_everywhere();
    Ok(address)
}

/// Frees descriptors once the work that is queued now is done.
fn retire(memory: &Memory, address: u64) -> Result {
    let allocation = memory
        .allocations
        .retire(address, |kind| kind == Kind::Pinned)?;
    memory.drop_after_work(GpuSet::ALL, allocation);
    Ok(())
}

pub(super) fn reset(memory: &Memory, device: &Device) -> Result {
    for texture in TEXTURES.handles_where(|texture| texture.device == device.index()) {
        Texture::destroy(memory, texture)?;
    }
    for surface in SURFACES.handles_where(|surface| surface.device == device.index()) {
        Surface::destroy(memory, surface)?;
    }
    Ok(())
}

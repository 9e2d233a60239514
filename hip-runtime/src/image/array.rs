//! Arrays and mipmapped arrays.

use std::ffi::c_uint;
use std::sync::Arc;

use coxa_core::memory::{Allocation, Kind};
use device_rocm::Caching;
use hsa_backend::image::{Geometry, ImageShape, Layout, Level, TexelFormat};
use hsa_backend::{Extent, Region};

use super::by_address::ByAddress;
use super::format::{ArrayFormat, ChannelFormat};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::handles::Handle;
use crate::memory::Memory;
use crate::status::Status;

pub static ARRAYS: ByAddress<TexelArray> = ByAddress::new("array", Status::InvalidHandle);
pub static MIPMAPS: ByAddress<Mipmap> = ByAddress::new("mipmapped array", Status::InvalidHandle);
/// By the address of their memory.
static SWIZZLED: ByAddress<Storage> = ByAddress::new("image", Status::InvalidValue);

/// `hipArrayDefault` and the others.
pub mod flag {
    pub const LAYERED: u32 = 1;
    pub const SURFACE_LOAD_STORE: u32 = 2;
    pub const CUBEMAP: u32 = 4;
    pub const TEXTURE_GATHER: u32 = 8;
    /// CUDA's `cudaArrayColorAttachment`, which ported code gives for a shared image.
    pub const COLOR_ATTACHMENT: u32 = 0x20;
}

const CUBE_FACES: u64 = 6;

/// An array as the application asks for it.
#[derive(Clone, Copy)]
pub struct Request {
    pub format: TexelFormat,
    /// A dimension that the array lacks is 0. The third counts layers or faces, if it has those.
    pub extent: [u64; 3],
    pub flags: c_uint,
    pub levels: c_uint,
}

impl Request {
    pub fn shape(&self) -> Result<ImageShape> {
        let ([width, height, depth], flags) = (self.extent, self.flags);
        let known = flag::LAYERED | flag::SURFACE_LOAD_STORE | flag::CUBEMAP | flag::TEXTURE_GATHER;
        ensure!(
            flags & !known == 0,
            InvalidValue,
            "the flags {flags:#x} are unknown"
        );
        if flags & flag::CUBEMAP != 0 {
            self.check_cube()?;
        }
        let has_layers = flags & (flag::LAYERED | flag::CUBEMAP) != 0;
        let geometry = match (width, height, depth, has_layers) {
            (1.., 0, 0, false) => Geometry::Line,
            (1.., 1.., 0, false) => Geometry::Plane,
            (1.., 1.., 1.., false) => Geometry::Volume,
            (1.., 0, 1.., true) => Geometry::Lines,
            (1.., 1.., 1.., true) => Geometry::Planes,
            _ => {
                let kind = if has_layers { "a layered" } else { "an" };
                return Err(error!(
                    InvalidValue,
                    "{kind} array cannot be {width} × {height} × {depth}"
                ));
            }
        };
        ensure!(
            flags & flag::TEXTURE_GATHER == 0 || geometry == Geometry::Plane,
            InvalidValue,
            "only an array of two dimensions can be gathered from"
        );
        Ok(ImageShape {
            geometry,
            size: self
                .extent
                .map(|size| size.clamp(1, u32::MAX.into()) as u32),
            levels: self.levels.max(1),
        })
    }

    /// A cube map is kept as six layers, which gives CUDA's filtering: none across edges.
    fn check_cube(&self) -> Result {
        let [width, height, depth] = self.extent;
        let is_layered = self.flags & flag::LAYERED != 0;
        ensure!(
            width == height
                && (depth == CUBE_FACES
                    || is_layered && depth != 0 && depth.is_multiple_of(CUBE_FACES)),
            InvalidValue,
            "a cube map has six square faces, and cannot be {width} × {height} × {depth}"
        );
        // AMD's device library counts eight faces to a layer, which six layers cannot stand for.
        ensure!(
            !is_layered,
            NotSupported,
            "layered cube maps are not supported"
        );
        Ok(())
    }
}

/// The memory of an array, or of all the levels of a mipmapped one.
pub struct Storage {
    pub device: &'static Device,
    pub address: u64,
    pub layout: Layout,
    pub request: Request,
}

impl Storage {
    fn allocate(device: &'static Device, request: Request) -> Result<Self> {
        let layout = Layout::linear(device.images()?, request.shape()?, request.format.bytes())?;
        let memory = &device.core.memory;
        Ok(Self {
            device,
            address: memory.allocate(
                device.index(),
                layout.bytes(),
                Kind::Device,
                Caching::Cached,
                0,
            )?,
            layout,
            request,
        })
    }

    /// It first waits for the work that may be using it.
    fn free(&self, memory: &Memory) -> Result {
        if self.layout.is_swizzled() {
            SWIZZLED.remove(Handle::from_bits(self.address))?;
        }
        memory.free(self.address, |_| true)
    }

    /// A level's size as HIP gives it, with 0 for a dimension that the array lacks.
    fn extent_of(&self, level: u32) -> [u32; 3] {
        let size = self.layout.level(level).size;
        [0, 1, 2].map(|axis| {
            if self.request.extent[axis] == 0 {
                0
            } else {
                size[axis]
            }
        })
    }
}

/// The image whose memory is the allocation of kind `SwizzledImage` at `address`.
pub fn swizzled_at(address: u64) -> Result<Arc<Storage>> {
    SWIZZLED.get(Handle::from_bits(address))
}

/// HIP 5's `hipArray`. It is only there for programs to read.
#[repr(C)]
struct PublicArray {
    data: u64,
    description: ChannelFormat,
    kind: c_uint,
    extent: [c_uint; 3],
    format: ArrayFormat,
    is_driver_style: bool,
    texture_type: c_uint,
}

/// An array, or one level of a mipmapped array.
#[repr(C)]
pub struct TexelArray {
    public: PublicArray,
    pub storage: Arc<Storage>,
    pub level: u32,
    is_of_mipmap: bool,
}

impl TexelArray {
    pub fn create(device: &'static Device, request: Request) -> Result<Handle<Self>> {
        Ok(Self::publish(
            Arc::new(Storage::allocate(device, request)?),
            0,
            false,
        ))
    }

    fn publish(storage: Arc<Storage>, level: u32, is_of_mipmap: bool) -> Handle<Self> {
        let format = storage.request.format;
        let public = PublicArray {
            data: 0,
            description: format.into(),
            kind: 0,
            extent: storage.extent_of(level),
            format: format.into(),
            is_driver_style: false,
            texture_type: 0,
        };
        ARRAYS.insert(Self {
            public,
            storage,
            level,
            is_of_mipmap,
        })
    }

    /// A level stays until its mipmapped array goes. AMD's runtime makes each anew, so programs free
    /// them.
    pub fn destroy(memory: &Memory, handle: Handle<Self>) -> Result {
        if ARRAYS.get(handle)?.is_of_mipmap {
            return Ok(());
        }
        ARRAYS.remove(handle)?.storage.free(memory)
    }

    pub fn format(&self) -> TexelFormat {
        self.storage.request.format
    }

    pub fn flags(&self) -> c_uint {
        self.storage.request.flags
    }

    pub fn texel_bytes(&self) -> u64 {
        self.format().bytes().into()
    }

    /// With 0 for a dimension that it lacks.
    pub fn extent(&self) -> [u64; 3] {
        self.storage.extent_of(self.level).map(u64::from)
    }

    /// Where a box of it lies, for a copy. The box's x and its width are in bytes.
    pub fn region(&self, corner: [u64; 3], extent: Extent) -> Result<Region> {
        let Level { size, region } = self.storage.layout.level(self.level);
        let mut limits = size.map(u64::from);
        limits[0] *= self.texel_bytes();
        let lengths = [extent.width, extent.height, extent.depth];
        ensure!(
            (0..3).all(|axis| corner[axis].saturating_add(lengths[axis]) <= limits[axis]),
            InvalidValue,
            "{} bytes × {} rows × {} slices at {corner:?} run past the array's {} × {} × {}",
            lengths[0],
            lengths[1],
            lengths[2],
            limits[0],
            limits[1],
            limits[2]
        );
        let whole = Region {
            address: self.storage.address + region.address,
            ..region
        };
        Ok(whole.at(corner))
    }
}

/// `hipMipmappedArray`. It is only there for programs to read.
#[repr(C)]
struct PublicMipmap {
    data: u64,
    description: ChannelFormat,
    kind: c_uint,
    extent: [c_uint; 3],
    first_level: c_uint,
    last_level: c_uint,
    flags: c_uint,
    format: ArrayFormat,
}

#[repr(C)]
pub struct Mipmap {
    public: PublicMipmap,
    pub storage: Arc<Storage>,
    levels: Vec<Handle<TexelArray>>,
}

impl Mipmap {
    pub fn create(device: &'static Device, request: Request) -> Result<Handle<Self>> {
        Ok(Self::adopt(Storage::allocate(device, request)?))
    }

    /// It takes over the allocation at the storage's address.
    pub fn adopt(storage: Storage) -> Handle<Self> {
        let storage = Arc::new(storage);
        if storage.layout.is_swizzled() {
            SWIZZLED.insert_at(storage.address, storage.clone());
        }
        let Request { format, flags, .. } = storage.request;
        let count = storage.layout.shape.levels;
        MIPMAPS.insert(Self {
            public: PublicMipmap {
                data: 0,
                description: format.into(),
                kind: 0,
                extent: storage.extent_of(0),
                first_level: 0,
                last_level: count - 1,
                flags,
                format: format.into(),
            },
            levels: (0..count)
                .map(|level| TexelArray::publish(storage.clone(), level, true))
                .collect(),
            storage,
        })
    }

    pub fn level(&self, level: c_uint) -> Result<Handle<TexelArray>> {
        let count = self.levels.len();
        let found = self.levels.get(level as usize).copied();
        found.ok_or_else(|| {
            error!(
                InvalidValue,
                "the array has {count} levels, and so no level {level}"
            )
        })
    }

    pub fn destroy(memory: &Memory, handle: Handle<Self>) -> Result {
        let mipmap = MIPMAPS.remove(handle)?;
        for &level in &mipmap.levels {
            ARRAYS.remove(level)?;
        }
        mipmap.storage.free(memory)
    }
}

/// Whether an array has its texels in this allocation. It looks at every array.
pub fn is_in_array(allocation: &Allocation) -> bool {
    let addresses = allocation.address..allocation.address + allocation.size;
    let arrays = ARRAYS.handles_where(|array| addresses.contains(&array.storage.address));
    !arrays.is_empty()
}

pub(super) fn reset(memory: &Memory, device: &Device) -> Result {
    let is_on_it = |storage: &Storage| storage.device.index() == device.index();
    for mipmap in MIPMAPS.handles_where(|mipmap| is_on_it(&mipmap.storage)) {
        Mipmap::destroy(memory, mipmap)?;
    }
    for array in ARRAYS.handles_where(|array| is_on_it(&array.storage)) {
        TexelArray::destroy(memory, array)?;
    }
    Ok(())
}

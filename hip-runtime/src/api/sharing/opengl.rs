//! OpenGL's buffers and textures. The codes for a stale resource are those that hip-tests expect.

use crate::api::prelude::*;
use crate::api::types::sharing::{gl_device_list, register_flag};
use crate::image::TexelArray;
use crate::interop::opengl::{self, Context, GraphicsResource, Object, RESOURCES};

#[entry_point(node = "4.3")]
unsafe fn hipGLGetDevices(
    hip: Query,
    count: Out<c_uint>,
    devices: Array<c_int>,
    capacity: c_uint,
    which: c_uint,
) -> Result {
    match which {
        gl_device_list::ALL | gl_device_list::CURRENT_FRAME => {}
        gl_device_list::NEXT_FRAME => {
            return Err(error!(
                NotSupported,
                "GPUs do not take turns at frames; ask for hipGLDeviceListAll"
            ));
        }
        _ => return Err(error!(InvalidValue, "the list {which} is unknown")),
    }
    count.check()?;
    ensure!(
        capacity != 0 && !devices.is_null(),
        InvalidValue,
        "the list has no room for a device"
    );
    count.offer(0);
    let device = Context::current()?.device(hip.machine)?;
    // SAFETY: the caller has room for at least one.
    unsafe { devices.write_one("the list", device as c_int) }?;
    count.set(1)
}

#[entry_point(node = "4.3")]
fn hipGraphicsGLRegisterBuffer(
    hip: Call,
    resource: Out<Handle<GraphicsResource>>,
    buffer: c_uint,
    flags: c_uint,
) -> Result {
    check_flags(flags, 0)?;
    register(hip, resource, Object::buffer(buffer))
}

#[entry_point(node = "4.5")]
fn hipGraphicsGLRegisterImage(
    hip: Call,
    resource: Out<Handle<GraphicsResource>>,
    image: c_uint,
    target: c_uint,
    flags: c_uint,
) -> Result {
    let for_images = register_flag::SURFACE_LOAD_STORE | register_flag::TEXTURE_GATHER;
    check_flags(flags, for_images)?;
    register(hip, resource, Object::image(image, target)?)
}

#[entry_point(node = "4.3")]
fn hipGraphicsUnregisterResource(hip: Call, resource: Handle<GraphicsResource>) -> Result {
    find(resource, Status::InvalidContext)?;
    GraphicsResource::unregister(&hip.runtime.memory, resource)
}

#[entry_point(node = "4.3")]
unsafe fn hipGraphicsMapResources(
    hip: Call,
    count: c_int,
    resources: Array<Handle<GraphicsResource>>,
    stream: Handle<Stream>,
) -> Result {
    // SAFETY: the caller gives that many.
    let resources = unsafe { find_all(resources, count) }?;
    hip.uncaptured(stream)?;
    opengl::map(&hip.runtime.memory, &resources)
}

#[entry_point(node = "4.3")]
unsafe fn hipGraphicsUnmapResources(
    hip: Call,
    count: c_int,
    resources: Array<Handle<GraphicsResource>>,
    stream: Handle<Stream>,
) -> Result {
    ensure!(
        count <= 0 || !resources.is_null(),
        Unknown,
        "the list of resources is null"
    );
    // SAFETY: the caller gives that many.
    let resources = unsafe { find_all(resources, count) }?;
    opengl::unmap(&*hip.uncaptured(stream)?, &resources)
}

#[entry_point(node = "4.3")]
fn hipGraphicsResourceGetMappedPointer(
    _: Call,
    address: Out<Address>,
    bytes: Out<u64>,
    resource: Handle<GraphicsResource>,
) -> Result {
    let (start, size) = find(resource, Status::ContextIsDestroyed)?.mapped_range()?;
    address.offer(start);
    bytes.offer(size);
    Ok(())
}

#[entry_point(node = "4.5")]
fn hipGraphicsSubResourceGetMappedArray(
    _: Call,
    array: Out<Handle<TexelArray>>,
    resource: Handle<GraphicsResource>,
    layer: c_uint,
    level: c_uint,
) -> Result {
    array.offer(find(resource, Status::ContextIsDestroyed)?.mapped_array(layer, level)?);
    Ok(())
}

/// The flags only say how the resource will be used, and every resource allows every use.
fn check_flags(flags: c_uint, also_allowed: c_uint) -> Result {
    ensure!(
        matches!(
            flags & !also_allowed,
            0 | register_flag::READ_ONLY | register_flag::WRITE_DISCARD
        ),
        InvalidValue,
        "the flags {flags:#x} are unknown, exclude each other, or are not for this kind of object"
    );
    Ok(())
}

fn register(hip: Call<'_>, resource: Out<Handle<GraphicsResource>>, object: Object) -> Result {
    resource.fill(|| GraphicsResource::register(&hip.runtime.memory, hip.current(), object))
}

fn find(resource: Handle<GraphicsResource>, if_stale: Status) -> Result<Arc<GraphicsResource>> {
    ensure!(!resource.is_null(), InvalidValue, "the resource is null");
    RESOURCES
        .get(resource)
        .map_err(|error| error.with_status(if_stale))
}

/// # Safety
///
/// Unless it is null, the array must have `count` elements.
unsafe fn find_all(
    resources: Array<Handle<GraphicsResource>>,
    count: c_int,
) -> Result<Vec<Arc<GraphicsResource>>> {
    ensure!(count > 0, InvalidValue, "the count of resources is {count}");
    // SAFETY: the caller's promise.
    let handles = unsafe { resources.get(count as usize, "the list of resources") }?;
    handles.iter().map(|&each| RESOURCES.get(each)).collect()
}

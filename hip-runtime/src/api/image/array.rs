//! Arrays and mipmapped arrays.

use crate::api::prelude::*;
use crate::api::types::copy::Size3;
use crate::api::types::image::{Array2dDescription, Array3dDescription};
use crate::device::Device;
use crate::image::{ARRAYS, ChannelFormat, MIPMAPS, Mipmap, Request, TexelArray};

#[entry_point(node = "4.2")]
fn hipMallocArray(
    hip: Call,
    array: Out<Handle<TexelArray>>,
    format: Option<&ChannelFormat>,
    width: u64,
    height: u64,
    flags: c_uint,
) -> Result {
    hipMalloc3DArray(hip, array, format, Size3([width, height, 0]), flags)
}

#[entry_point(node = "4.2")]
fn hipMalloc3DArray(
    hip: Call,
    array: Out<Handle<TexelArray>>,
    format: Option<&ChannelFormat>,
    extent: Size3,
    flags: c_uint,
) -> Result {
    create(
        hip,
        array,
        TexelArray::create,
        request(format, extent, flags, 1)?,
    )
}

#[entry_point(node = "4.2")]
fn hipArrayCreate(
    hip: Call,
    array: Out<Handle<TexelArray>>,
    description: Option<&Array2dDescription>,
) -> Result {
    let &Array2dDescription {
        size: [width, height],
        format,
    } = required(description, "the description")?;
    let description = Array3dDescription {
        extent: [width, height, 0],
        format,
        flags: 0,
    };
    hipArray3DCreate(hip, array, Some(&description))
}

#[entry_point(node = "4.2")]
fn hipArray3DCreate(
    hip: Call,
    array: Out<Handle<TexelArray>>,
    description: Option<&Array3dDescription>,
) -> Result {
    create(
        hip,
        array,
        TexelArray::create,
        driver_request(description, 1)?,
    )
}

#[entry_point(node = "4.2")]
fn hipMallocMipmappedArray(
    hip: Call,
    mipmap: Out<Handle<Mipmap>>,
    format: Option<&ChannelFormat>,
    extent: Size3,
    levels: c_uint,
    flags: c_uint,
) -> Result {
    create(
        hip,
        mipmap,
        Mipmap::create,
        request(format, extent, flags, levels)?,
    )
}

#[entry_point(node = "4.2")]
fn hipMipmappedArrayCreate(
    hip: Call,
    mipmap: Out<Handle<Mipmap>>,
    description: Option<&Array3dDescription>,
    levels: c_uint,
) -> Result {
    create(
        hip,
        mipmap,
        Mipmap::create,
        driver_request(description, levels)?,
    )
}

fn request(
    format: Option<&ChannelFormat>,
    Size3(extent): Size3,
    flags: c_uint,
    levels: c_uint,
) -> Result<Request> {
    let format = required(format, "the format")?.parse()?;
    Ok(Request {
        format,
        extent,
        flags,
        levels,
    })
}

fn driver_request(description: Option<&Array3dDescription>, levels: c_uint) -> Result<Request> {
    let &Array3dDescription {
        extent,
        format,
        flags,
    } = required(description, "the description")?;
    Ok(Request {
        format: format.parse()?,
        extent,
        flags,
        levels,
    })
}

fn create<T>(
    hip: Call<'_>,
    handle: Out<Handle<T>>,
    create: fn(&'static Device, Request) -> Result<Handle<T>>,
    request: Request,
) -> Result {
    hip.refuse_during_capture()?;
    handle.fill(|| create(hip.current(), request))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.3", name = hipArrayDestroy)]
fn hipFreeArray(hip: Call, array: Handle<TexelArray>) -> Result {
    hip.refuse_during_capture()?;
    TexelArray::destroy(&hip.runtime.memory, array).map_err(|error| as_for_a_free(error, array))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipMipmappedArrayDestroy)]
fn hipFreeMipmappedArray(hip: Call, mipmap: Handle<Mipmap>) -> Result {
    hip.refuse_during_capture()?;
    Mipmap::destroy(&hip.runtime.memory, mipmap).map_err(|error| as_for_a_free(error, mipmap))
}

/// The calls that free have codes of their own for a bad handle.
fn as_for_a_free<T>(error: Error, handle: Handle<T>) -> Error {
    match error.status() {
        Status::InvalidHandle if handle.is_null() => error.with_status(Status::InvalidValue),
        Status::InvalidHandle => error.with_status(Status::ContextIsDestroyed),
        _ => error,
    }
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipMipmappedArrayGetLevel)]
fn hipGetMipmappedArrayLevel(
    _: Call,
    array: Out<Handle<TexelArray>>,
    mipmap: Handle<Mipmap>,
    level: c_uint,
) -> Result {
    array.fill(|| MIPMAPS.get(mipmap)?.level(level))
}

#[entry_point(node = "4.2")]
fn hipGetChannelDesc(_: Call, format: Out<ChannelFormat>, array: Handle<TexelArray>) -> Result {
    format.fill(|| Ok(ARRAYS.get(array)?.format().into()))
}

#[entry_point(node = "5.6")]
fn hipArrayGetInfo(
    _: Call,
    format: Out<ChannelFormat>,
    extent: Out<Size3>,
    flags: Out<c_uint>,
    array: Handle<TexelArray>,
) -> Result {
    let array = ARRAYS.get(array)?;
    format.offer(array.format().into());
    extent.offer(Size3(array.extent()));
    flags.offer(array.flags());
    Ok(())
}

#[entry_point(node = "5.6")]
fn hipArrayGetDescriptor(
    _: Call,
    description: Out<Array2dDescription>,
    array: Handle<TexelArray>,
) -> Result {
    let array = ARRAYS.get(array)?;
    let [width, height, _] = array.extent();
    description.set(Array2dDescription {
        size: [width, height],
        format: array.format().into(),
    })
}

#[entry_point(node = "5.6")]
fn hipArray3DGetDescriptor(
    _: Call,
    description: Out<Array3dDescription>,
    array: Handle<TexelArray>,
) -> Result {
    let array = ARRAYS.get(array)?;
    description.set(Array3dDescription {
        extent: array.extent(),
        format: array.format().into(),
        flags: array.flags(),
    })
}

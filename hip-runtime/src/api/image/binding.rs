//! Binding a texture reference to memory or an array, and asking what it is bound to.

use hsa_backend::image::{ALIGNMENT, MAX_BUFFER_TEXELS, TexelFormat};

use crate::api::prelude::*;
use crate::api::types::image::{Array2dDescription, OVERRIDE_FORMAT};
use crate::image::{ARRAYS, ChannelFormat, MIPMAPS, Mipmap, Resource, TexelArray};
use crate::texture_reference::{Binding, Reference};

/// The size that `hipBindTexture` has by default, which means all that is there.
const TO_THE_END: u64 = u32::MAX as u64;

#[entry_point(node = "4.2")]
fn hipBindTexture(
    hip: Call,
    offset: Out<u64>,
    texture: Address,
    address: Address,
    format: Option<&ChannelFormat>,
    bytes: u64,
) -> Result {
    let format = required(format, "the format")?.parse()?;
    bind_linear(hip, &hip.texture(texture)?, offset, address, format, bytes)
}

#[entry_point(node = "4.2")]
fn hipTexRefSetAddress(
    hip: Call,
    offset: Out<u64>,
    texture: Address,
    address: Address,
    bytes: u64,
) -> Result {
    let reference = hip.texture(texture)?;
    let format = reference.fields().array_format().parse()?;
    bind_linear(hip, &reference, offset, address, format, bytes)
}

fn bind_linear(
    hip: Call<'_>,
    reference: &Reference,
    offset: Out<u64>,
    address: Address,
    format: TexelFormat,
    bytes: u64,
) -> Result {
    let ahead = misalignment(address, format, &offset)?;
    let bytes = if bytes == TO_THE_END {
        let allocation = hip.runtime.memory.allocations.get(address)?;
        let most = u64::from(MAX_BUFFER_TEXELS) * u64::from(format.bytes());
        (allocation.address + allocation.size - address + ahead).min(most)
    } else {
        bytes.saturating_add(ahead)
    };
    let resource = Resource::Linear {
        address: address - ahead,
        format,
        bytes,
    };
    bind_memory(reference, resource, ahead, offset)
}

#[entry_point(node = "4.2")]
fn hipBindTexture2D(
    hip: Call,
    offset: Out<u64>,
    texture: Address,
    address: Address,
    format: Option<&ChannelFormat>,
    width: u64,
    height: u64,
    pitch: u64,
) -> Result {
    let format = required(format, "the format")?.parse()?;
    bind_pitched(
        &hip.texture(texture)?,
        offset,
        address,
        format,
        [width, height],
        pitch,
    )
}

#[entry_point(node = "4.2")]
fn hipTexRefSetAddress2D(
    hip: Call,
    texture: Address,
    description: Option<&Array2dDescription>,
    address: Address,
    pitch: u64,
) -> Result {
    let &Array2dDescription { size, format } = required(description, "the description")?;
    bind_pitched(
        &hip.texture(texture)?,
        Out::none(),
        address,
        format.parse()?,
        size,
        pitch,
    )
}

fn bind_pitched(
    reference: &Reference,
    offset: Out<u64>,
    address: Address,
    format: TexelFormat,
    [width, height]: [u64; 2],
    pitch: u64,
) -> Result {
    let ahead = misalignment(address, format, &offset)?;
    let resource = Resource::Pitched {
        address: address - ahead,
        format,
        size: [
            width.saturating_add(ahead / u64::from(format.bytes())),
            height,
        ],
        pitch,
    };
    bind_memory(reference, resource, ahead, offset)
}

/// How far before `address` its texture starts. The kernel must add that, so the caller must take it.
fn misalignment(address: Address, format: TexelFormat, offset: &Out<u64>) -> Result<u64> {
    let ahead = address % ALIGNMENT;
    ensure!(
        ahead == 0 || !offset.is_null() && ahead.is_multiple_of(format.bytes().into()),
        InvalidValue,
        "{address:#x} is not a multiple of {ALIGNMENT}, which takes a whole number of texels and a pointer for the offset"
    );
    Ok(ahead)
}

fn bind_memory(reference: &Reference, resource: Resource, ahead: u64, offset: Out<u64>) -> Result {
    reference.bind(Binding {
        resource,
        format: None,
        offset: ahead,
    })?;
    offset.offer(ahead);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipBindTextureToArray(
    hip: Call,
    texture: Address,
    array: Handle<TexelArray>,
    format: Option<&ChannelFormat>,
) -> Result {
    let format = required(format, "the format")?.parse()?;
    bind_array(&hip.texture(texture)?, Resource::Array(array), format)
}

#[entry_point(node = "4.2")]
fn hipBindTextureToMipmappedArray(
    hip: Call,
    texture: Address,
    mipmap: Handle<Mipmap>,
    format: Option<&ChannelFormat>,
) -> Result {
    let format = required(format, "the format")?.parse()?;
    bind_array(&hip.texture(texture)?, Resource::Mipmap(mipmap), format)
}

#[entry_point(node = "4.2")]
fn hipTexRefSetArray(
    hip: Call,
    texture: Address,
    array: Handle<TexelArray>,
    flags: c_uint,
) -> Result {
    let format = ARRAYS.get(array).map(|array| array.format());
    set_array(hip, texture, Resource::Array(array), format, flags)
}

#[entry_point(node = "4.2")]
fn hipTexRefSetMipmappedArray(
    hip: Call,
    texture: Address,
    mipmap: Handle<Mipmap>,
    flags: c_uint,
) -> Result {
    let format = MIPMAPS
        .get(mipmap)
        .map(|mipmap| mipmap.storage.request.format);
    set_array(hip, texture, Resource::Mipmap(mipmap), format, flags)
}

/// The reference takes the array's own format.
fn set_array(
    hip: Call<'_>,
    texture: Address,
    resource: Resource,
    format: Result<TexelFormat>,
    flags: c_uint,
) -> Result {
    let reference = hip.texture(texture)?;
    let format = format.map_err(|error| error.with_status(Status::InvalidValue))?;
    ensure!(
        flags == OVERRIDE_FORMAT,
        InvalidValue,
        "the flags must be HIP_TRSA_OVERRIDE_FORMAT"
    );
    bind_array(&reference, resource, format)?;
    reference.note_format(format);
    Ok(())
}

fn bind_array(reference: &Reference, resource: Resource, format: TexelFormat) -> Result {
    reference.bind(Binding {
        resource,
        format: Some(format),
        offset: 0,
    })
}

#[entry_point(node = "4.2")]
fn hipUnbindTexture(hip: Call, texture: Address) -> Result {
    hip.texture(texture)?.unbind()
}

#[entry_point(node = "4.2")]
fn hipGetTextureAlignmentOffset(hip: Call, offset: Out<u64>, texture: Address) -> Result {
    offset.fill(|| Ok(hip.texture(texture)?.binding()?.offset))
}

#[entry_point(node = "4.2")]
fn hipTexRefGetAddress(hip: Call, answer: Out<Address>, texture: Address) -> Result {
    answer.fill(|| match hip.texture(texture)?.binding()?.resource {
        Resource::Linear { address, .. } | Resource::Pitched { address, .. } => Ok(address),
        _ => Err(not_bound_to("memory")),
    })
}

#[entry_point(node = "4.2", sonames = [6, 7])]
fn hipTexRefGetArray(hip: Call, answer: Out<Handle<TexelArray>>, texture: Address) -> Result {
    answer.fill(|| match hip.texture(texture)?.binding()?.resource {
        Resource::Array(array) => Ok(array),
        _ => Err(not_bound_to("an array")),
    })
}

#[entry_point(node = "4.2", sonames = [6, 7])]
fn hipTexRefGetMipMappedArray(hip: Call, answer: Out<Handle<Mipmap>>, texture: Address) -> Result {
    answer.fill(|| match hip.texture(texture)?.binding()?.resource {
        Resource::Mipmap(mipmap) => Ok(mipmap),
        _ => Err(not_bound_to("a mipmapped array")),
    })
}

fn not_bound_to(what: &str) -> Error {
    error!(InvalidValue, "the texture reference is not bound to {what}")
}

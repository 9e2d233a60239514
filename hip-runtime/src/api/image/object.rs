//! Texture and surface objects, in the runtime's style and the driver's.

use hsa_backend::image::MAX_BUFFER_TEXELS;

use crate::api::convert::texture::{self, describe_resource, describe_sampling};
use crate::api::prelude::*;
use crate::api::types::image::{
    DriverResourceDescription, DriverSampling, DriverViewDescription, ResourceDescription,
    resource_type,
};
use crate::image::{
    ArrayFormat, ChannelFormat, Resource, Sampling, Surface, TEXTURES, Texture, ViewDescription,
};

#[entry_point(node = "4.2")]
fn hipCreateTextureObject(
    hip: Call,
    texture: Out<Handle<Texture>>,
    resource: Option<&ResourceDescription>,
    sampling: Option<&Sampling>,
    view: Option<&ViewDescription>,
) -> Result {
    let resource = texture::resource(required(resource, "the resource")?, ChannelFormat::parse)?;
    let sampling = *required(sampling, "the texture's description")?;
    create(hip, texture, resource, sampling, view.copied())
}

#[entry_point(node = "4.2")]
fn hipTexObjectCreate(
    hip: Call,
    texture: Out<Handle<Texture>>,
    resource: Option<&DriverResourceDescription>,
    sampling: Option<&DriverSampling>,
    view: Option<&DriverViewDescription>,
) -> Result {
    let resource = texture::resource(
        &required(resource, "the resource")?.resource,
        ArrayFormat::parse,
    )?;
    let sampling = texture::sampling(required(sampling, "the texture's description")?);
    create(
        hip,
        texture,
        resource,
        sampling,
        view.map(|given| given.view),
    )
}

fn create(
    hip: Call<'_>,
    texture: Out<Handle<Texture>>,
    resource: Resource,
    sampling: Sampling,
    view: Option<ViewDescription>,
) -> Result {
    texture.fill(|| {
        Texture::create(
            &hip.runtime.memory,
            hip.current(),
            resource,
            sampling,
            view,
            None,
        )
    })
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipTexObjectDestroy)]
fn hipDestroyTextureObject(hip: Call, texture: Handle<Texture>) -> Result {
    if texture.is_null() {
        return Ok(());
    }
    Texture::destroy(&hip.runtime.memory, texture)
}

#[entry_point(node = "4.2")]
fn hipGetTextureObjectResourceDesc(
    _: Call,
    resource: Out<ResourceDescription>,
    texture: Handle<Texture>,
) -> Result {
    resource.fill(|| Ok(describe_resource(TEXTURES.get(texture)?.resource)))
}

#[entry_point(node = "4.2")]
fn hipGetTextureObjectTextureDesc(
    _: Call,
    sampling: Out<Sampling>,
    texture: Handle<Texture>,
) -> Result {
    sampling.fill(|| Ok(TEXTURES.get(texture)?.sampling))
}

#[entry_point(node = "4.2")]
fn hipGetTextureObjectResourceViewDesc(
    _: Call,
    view: Out<ViewDescription>,
    texture: Handle<Texture>,
) -> Result {
    view.fill(|| Ok(TEXTURES.get(texture)?.view.unwrap_or_default()))
}

#[entry_point(node = "4.2")]
fn hipTexObjectGetResourceDesc(
    _: Call,
    resource: Out<DriverResourceDescription>,
    texture: Handle<Texture>,
) -> Result {
    resource.set(DriverResourceDescription {
        resource: describe_resource(TEXTURES.get(texture)?.resource),
        reserved: [0; _],
        flags: 0,
    })
}

#[entry_point(node = "4.2")]
fn hipTexObjectGetTextureDesc(
    _: Call,
    sampling: Out<DriverSampling>,
    texture: Handle<Texture>,
) -> Result {
    sampling.fill(|| Ok(describe_sampling(TEXTURES.get(texture)?.sampling)))
}

#[entry_point(node = "4.2")]
fn hipTexObjectGetResourceViewDesc(
    _: Call,
    view: Out<DriverViewDescription>,
    texture: Handle<Texture>,
) -> Result {
    view.set(DriverViewDescription {
        view: TEXTURES.get(texture)?.view.unwrap_or_default(),
        reserved: [0; _],
    })
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", sonames = [5], name = _Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc)]
fn hipCreateSurfaceObject(
    hip: Call,
    surface: Out<Handle<Surface>>,
    resource: Option<&ResourceDescription>,
) -> Result {
    let resource = required(resource, "the resource")?;
    ensure!(
        resource.kind == resource_type::ARRAY,
        InvalidValue,
        "a surface's resource must be an array"
    );
    let array = Handle::from_bits(resource.target);
    surface.fill(|| Surface::create(&hip.runtime.memory, hip.current(), array))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", sonames = [5], name = _Z23hipDestroySurfaceObjectP13__hip_surface)]
fn hipDestroySurfaceObject(hip: Call, surface: Handle<Surface>) -> Result {
    if surface.is_null() {
        return Ok(());
    }
    Surface::destroy(&hip.runtime.memory, surface)
}

#[entry_point(node = "4.2", sonames = [7])]
fn hipDeviceGetTexture1DLinearMaxWidth(
    Query { machine, .. }: Query,
    width: Out<u64>,
    format: Option<&ChannelFormat>,
    device: c_int,
) -> Result {
    required(format, "the format")?.parse()?;
    let has_images = machine.device(device)?.model.generation.images.is_some();
    width.set(if has_images {
        MAX_BUFFER_TEXELS.into()
    } else {
        0
    })
}

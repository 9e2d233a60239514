//! Finding a texture reference, and its settings.

use crate::api::convert::texture::Flags;
use crate::api::prelude::*;
use crate::code::Module;
use crate::image::{ArrayFormat, Sampling};
use crate::texture_reference::{self, Fields};

#[entry_point(node = "4.2")]
fn hipGetTextureReference(hip: Call, texture: Out<Address>, symbol: Address) -> Result {
    texture.fill(|| hip.texture(symbol).map(|_| symbol))
}

#[entry_point(node = "4.2")]
fn hipModuleGetTexRef(
    _: Call,
    texture: Out<Address>,
    module: Handle<Module>,
    name: Text,
) -> Result {
    let name = name.get("the texture's name")?.to_string_lossy();
    texture.fill(|| texture_reference::of_module(module, &name))
}

fn get<T>(
    hip: Call<'_>,
    answer: Out<T>,
    texture: Address,
    field: impl FnOnce(Fields) -> T,
) -> Result {
    answer.fill(|| Ok(field(hip.texture(texture)?.fields())))
}

fn axis_of(axis: c_int) -> Result<usize> {
    ensure!(
        (0..3).contains(&axis),
        InvalidValue,
        "the dimension is {axis}, and not 0, 1 or 2"
    );
    Ok(axis as usize)
}

#[entry_point(node = "4.2")]
fn hipTexRefGetAddressMode(hip: Call, mode: Out<u32>, texture: Address, axis: c_int) -> Result {
    let axis = axis_of(axis)?;
    get(hip, mode, texture, |fields| fields.address_modes[axis])
}

#[entry_point(node = "4.2")]
fn hipTexRefSetAddressMode(hip: Call, texture: Address, axis: c_int, mode: u32) -> Result {
    let axis = axis_of(axis)?;
    Sampling::address_mode(mode)?;
    hip.texture(texture)?
        .change(|fields| fields.address_modes[axis] = mode)
}

#[entry_point(node = "4.2", sonames = [6, 7])]
unsafe fn hipTexRefGetBorderColor(hip: Call, colour: Array<f32>, texture: Address) -> Result {
    colour.write(4, "the colour", hip.texture(texture)?.border())
}

#[entry_point(node = "4.2")]
unsafe fn hipTexRefSetBorderColor(hip: Call, texture: Address, colour: Array<f32>) -> Result {
    let colour = colour.cast::<[f32; 4]>().read_one("the colour")?;
    hip.texture(texture)?.set_border(colour)
}

#[entry_point(node = "4.2")]
fn hipTexRefGetFilterMode(hip: Call, mode: Out<u32>, texture: Address) -> Result {
    get(hip, mode, texture, |fields| fields.filter)
}

#[entry_point(node = "4.2")]
fn hipTexRefSetFilterMode(hip: Call, texture: Address, mode: u32) -> Result {
    Sampling::filter(mode)?;
    hip.texture(texture)?.change(|fields| fields.filter = mode)
}

#[entry_point(node = "4.2")]
fn hipTexRefGetFlags(hip: Call, flags: Out<c_uint>, texture: Address) -> Result {
    get(hip, flags, texture, |fields| {
        let Fields {
            read_mode,
            normalized,
            srgb,
            ..
        } = fields;
        Flags {
            read_mode,
            normalized,
            srgb,
        }
        .bits()
    })
}

#[entry_point(node = "4.2")]
fn hipTexRefSetFlags(hip: Call, texture: Address, flags: c_uint) -> Result {
    let Flags {
        read_mode,
        normalized,
        srgb,
    } = Flags::parse(flags);
    hip.texture(texture)?.change(|fields| {
        fields.read_mode = read_mode;
        fields.normalized = normalized;
        fields.srgb = srgb;
    })
}

#[entry_point(node = "4.2")]
fn hipTexRefGetFormat(
    hip: Call,
    format: Out<u32>,
    channels: Out<c_uint>,
    texture: Address,
) -> Result {
    ensure!(
        !format.is_null() || !channels.is_null(),
        InvalidValue,
        "both pointers for the result are null"
    );
    let fields = hip.texture(texture)?.fields();
    format.offer(fields.format);
    channels.offer(fields.channels);
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipTexRefSetFormat(hip: Call, texture: Address, code: u32, channels: c_uint) -> Result {
    hip.texture(texture)?
        .set_format(ArrayFormat { code, channels }.parse()?)
}

#[entry_point(node = "4.2")]
fn hipTexRefGetMaxAnisotropy(hip: Call, ratio: Out<c_uint>, texture: Address) -> Result {
    get(hip, ratio, texture, |fields| fields.anisotropy)
}

#[entry_point(node = "4.2")]
fn hipTexRefSetMaxAnisotropy(hip: Call, texture: Address, ratio: c_uint) -> Result {
    hip.texture(texture)?
        .change(|fields| fields.anisotropy = ratio)
}

#[entry_point(node = "4.2")]
fn hipTexRefGetMipmapFilterMode(hip: Call, mode: Out<u32>, texture: Address) -> Result {
    get(hip, mode, texture, |fields| fields.mipmap_filter)
}

#[entry_point(node = "4.2")]
fn hipTexRefSetMipmapFilterMode(hip: Call, texture: Address, mode: u32) -> Result {
    Sampling::filter(mode)?;
    hip.texture(texture)?
        .change(|fields| fields.mipmap_filter = mode)
}

#[entry_point(node = "4.2")]
fn hipTexRefGetMipmapLevelBias(hip: Call, bias: Out<f32>, texture: Address) -> Result {
    get(hip, bias, texture, |fields| fields.level_bias)
}

#[entry_point(node = "4.2")]
fn hipTexRefSetMipmapLevelBias(hip: Call, texture: Address, bias: f32) -> Result {
    hip.texture(texture)?
        .change(|fields| fields.level_bias = bias)
}

#[entry_point(node = "4.2")]
fn hipTexRefGetMipmapLevelClamp(
    hip: Call,
    lowest: Out<f32>,
    highest: Out<f32>,
    texture: Address,
) -> Result {
    highest.check()?;
    get(hip, lowest, texture, |fields| fields.level_limits[0])?;
    get(hip, highest, texture, |fields| fields.level_limits[1])
}

#[entry_point(node = "4.2")]
fn hipTexRefSetMipmapLevelClamp(hip: Call, texture: Address, lowest: f32, highest: f32) -> Result {
    hip.texture(texture)?
        .change(|fields| fields.level_limits = [lowest, highest])
}

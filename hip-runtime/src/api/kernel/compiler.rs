//! The calls that the compiler writes into a program, most of them to register its code.

use hsa_backend::code::Image;

use crate::api::boundary::guarded;
use crate::api::prelude::*;
use crate::code::{self, DeclaredVariable};

#[repr(C)]
pub struct FatBinaryWrapper {
    magic: u32,
    version: u32,
    bundle: Address,
}

/// A forked child shares nothing with the GPU, and its parent may have held the tables' locks.
fn register(caller: &EntryPoint, body: impl FnOnce() -> Result) {
    if !device_rocm::fork::is_child()
        && let Some(Err(error)) = guarded(body)
    {
        error.report(caller.name);
    }
}

/// The wrapper's own address serves as the handle.
#[entry_point(node = "4.2")]
fn __hipRegisterFatBinary(caller: &EntryPoint, wrapper: Option<&FatBinaryWrapper>) -> u64 {
    const MAGIC: u32 = u32::from_be_bytes(*b"HIPF");
    let key = wrapper.map_or(0, |wrapper| std::ptr::from_ref(wrapper) as u64);
    register(caller, || {
        let wrapper = required(wrapper, "the fat binary")?;
        ensure!(
            (wrapper.magic, wrapper.version) == (MAGIC, 1),
            InvalidImage,
            "the fat binary's wrapper is of an unknown kind"
        );
        // SAFETY: the bundle is part of the program, which unregisters it before it is unmapped.
        code::register_binary(key, unsafe { Image::at(wrapper.bundle) });
        Ok(())
    });
    key
}

#[entry_point(node = "4.2")]
fn __hipUnregisterFatBinary(caller: &EntryPoint, key: u64) {
    register(caller, || {
        code::unregister_binary(key);
        Ok(())
    });
}

#[entry_point(node = "4.2")]
fn __hipRegisterFunction(
    caller: &EntryPoint,
    key: u64,
    host_address: Address,
    _device_symbol: Text,
    name: Text,
) {
    register(caller, || {
        name.get("a kernel's name").map(|name| code::register_function(key, host_address, name))
    });
}

#[entry_point(node = "4.2")]
fn __hipRegisterVar(caller: &EntryPoint, key: u64, host_address: Address, _device_symbol: Text, name: Text) {
    register(caller, || {
        name.get("a variable's name").map(|name| code::register_variable(key, host_address, name))
    });
}

#[entry_point(node = "4.2")]
unsafe fn __hipRegisterManagedVar(
    caller: &EntryPoint,
    key: u64,
    pointer: Address,
    initial_value: Address,
    name: Text,
    size: u64,
    alignment: c_uint,
) {
    register(caller, || {
        let (pointer, name) = (
            required((pointer as *mut Address).as_mut(), "a managed variable")?,
            name.get("a variable's name")?,
        );
        ensure!(initial_value != 0, InvalidValue, "the initial value of {name:?} is null");
        // SAFETY: both are writable globals of the caller, which unregisters them before it is unmapped.
        let variable = unsafe { DeclaredVariable::new(pointer, initial_value, size, alignment.into()) }?;
        code::register_managed(key, name, variable);
        Ok(())
    });
}

/// Textures and surfaces are not supported; the calls that would use a registered one say so.
#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = __hipRegisterSurface)]
fn __hipRegisterTexture(_: &EntryPoint) {}

/// Older compilers call these for `_Float16` on the host.
#[entry_point(node = "4.2")]
fn __gnu_h2f_ieee(_: &EntryPoint, bits: u16) -> f32 {
    half::f16::from_bits(bits).to_f32()
}

#[entry_point(node = "4.2")]
fn __gnu_f2h_ieee(_: &EntryPoint, value: f32) -> u16 {
    half::f16::from_f32(value).to_bits()
}

#[repr(C)]
#[derive(Default)]
pub struct ChannelFormat([c_int; 5]);

/// The headers' inline functions call this, whether or not the program has textures.
#[entry_point(node = "4.2")]
fn hipCreateChannelDesc(
    _: &EntryPoint,
    x: c_int,
    y: c_int,
    z: c_int,
    w: c_int,
    kind: c_int,
) -> ChannelFormat {
    ChannelFormat([x, y, z, w, kind])
}

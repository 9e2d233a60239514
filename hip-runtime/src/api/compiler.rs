//! The calls that the compiler writes into a program, most of them to register its code.

use hsa_backend::code::Image;

use super::boundary::guarded;
use super::prelude::*;
use crate::code::{self, DeclaredVariable};
use crate::report;

#[repr(C)]
pub struct FatBinaryWrapper {
    magic: u32,
    version: u32,
    bundle: Address,
}

/// A forked child shares nothing with the GPU, and its parent may have held the tables' locks.
fn register(body: impl FnOnce() -> Result) {
    if !device_rocm::fork::is_child()
        && let Some(Err(error)) = guarded(body)
    {
        report::failure("__hipRegisterFatBinary", &error);
    }
}

/// The wrapper's own address serves as the handle.
pub extern "C" fn __hipRegisterFatBinary(wrapper: Option<&FatBinaryWrapper>) -> u64 {
    const MAGIC: u32 = u32::from_be_bytes(*b"HIPF");
    let key = wrapper.map_or(0, |wrapper| std::ptr::from_ref(wrapper) as u64);
    register(|| {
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

pub extern "C" fn __hipUnregisterFatBinary(key: u64) {
    register(|| {
        code::unregister_binary(key);
        Ok(())
    });
}

pub extern "C" fn __hipRegisterFunction(key: u64, host_address: Address, _: Text, name: Text) {
    register(|| name.get("a kernel's name").map(|name| code::register_function(key, host_address, name)));
}

pub extern "C" fn __hipRegisterVar(key: u64, host_address: Address, _: Text, name: Text) {
    register(|| name.get("a variable's name").map(|name| code::register_variable(key, host_address, name)));
}

pub extern "C" fn __hipRegisterManagedVar(
    key: u64,
    pointer: Option<&mut Address>,
    initial_value: Address,
    name: Text,
    size: u64,
    alignment: c_uint,
) {
    register(|| {
        let (pointer, name) = (required(pointer, "a managed variable")?, name.get("a variable's name")?);
        ensure!(initial_value != 0, InvalidValue, "the initial value of {name:?} is null");
        // SAFETY: both are writable globals of the caller, which unregisters them before it is unmapped.
        let variable = unsafe { DeclaredVariable::new(pointer, initial_value, size, alignment.into()) }?;
        code::register_managed(key, name, variable);
        Ok(())
    });
}

/// Textures and surfaces are not supported; the calls that would use a registered one say so.
pub extern "C" fn __hipRegisterTexture() {}

/// Older compilers call these for `_Float16` on the host.
pub extern "C" fn __gnu_h2f_ieee(bits: u16) -> f32 {
    half::f16::from_bits(bits).to_f32()
}

pub extern "C" fn __gnu_f2h_ieee(value: f32) -> u16 {
    half::f16::from_f32(value).to_bits()
}

#[repr(C)]
pub struct ChannelFormat([c_int; 5]);

/// The headers' inline functions call this, whether or not the program has textures.
pub extern "C" fn hipCreateChannelDesc(x: c_int, y: c_int, z: c_int, w: c_int, kind: c_int) -> ChannelFormat {
    ChannelFormat([x, y, z, w, kind])
}

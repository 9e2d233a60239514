//! The calls that the compiler writes into a program, most of them to register its code.
//!
//! The names that they pass are kept as `'static`. They are part of the program, which unregisters
//! them before it is unmapped.

use hsa_backend::code::Image;

use crate::api::prelude::*;
use crate::api::types::kernel::FatBinaryWrapper;
use crate::code::{self, DeclaredVariable};
use crate::image::ChannelFormat;

/// Runs a registration, which has no status to return, and reports its error.
fn register(caller: &EntryPoint, body: impl FnOnce() -> Result) {
    // A forked child cannot use a GPU, and its parent may have held the tables' locks.
    if device_rocm::fork::is_child() {
        return;
    }
    if let Err(error) = body() {
        error.report(caller.name);
    }
}

/// Returns the key that the other registrations take, which is the wrapper's address.
///
/// The bundle is part of the program, which unregisters it before it is unmapped.
#[entry_point(node = "4.2")]
unsafe fn __hipRegisterFatBinary(caller: &EntryPoint, wrapper: Option<&FatBinaryWrapper>) -> u64 {
    let key = wrapper.map_or(0, |wrapper| std::ptr::from_ref(wrapper) as u64);
    register(caller, || {
        let wrapper = required(wrapper, "the fat binary")?;
        let is_known = wrapper.magic == FatBinaryWrapper::MAGIC
            && wrapper.version == FatBinaryWrapper::VERSION;
        ensure!(
            is_known,
            InvalidImage,
            "the fat binary's wrapper is of an unknown kind"
        );
        code::register_binary(key, Image::at(wrapper.bundle));
        Ok(())
    });
    key
}

#[entry_point(node = "4.2")]
fn __hipUnregisterFatBinary(caller: &EntryPoint, key: Address) {
    register(caller, || {
        code::unregister_binary(key);
        Ok(())
    });
}

#[entry_point(node = "4.2")]
unsafe fn __hipRegisterFunction(
    caller: &EntryPoint,
    key: Address,
    host_address: Address,
    _device_symbol: Text,
    name: Text<'static>,
) {
    register(caller, || {
        code::register_function(key, host_address, name.get("a kernel's name")?);
        Ok(())
    });
}

/// A texture or a surface reference is a variable like any other.
#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = __hipRegisterSurface)]
#[entry_point(node = "4.2", name = __hipRegisterTexture)]
unsafe fn __hipRegisterVar(
    caller: &EntryPoint,
    key: Address,
    host_address: Address,
    _device_symbol: Text,
    name: Text<'static>,
) {
    register(caller, || {
        code::register_variable(key, host_address, name.get("a variable's name")?);
        Ok(())
    });
}

/// `pointer` and `initial_value` are writable globals of the program, which unregisters them before
/// it is unmapped.
#[entry_point(node = "4.2")]
unsafe fn __hipRegisterManagedVar(
    caller: &EntryPoint,
    key: Address,
    pointer: Address,
    initial_value: Address,
    name: Text<'static>,
    size: u64,
    alignment: c_uint,
) {
    register(caller, || {
        let pointer = required((pointer as *mut Address).as_mut(), "a managed variable")?;
        let name = name.get("a variable's name")?;
        ensure!(
            initial_value != 0,
            InvalidValue,
            "the initial value of {name:?} is null"
        );
        let variable = DeclaredVariable::new(pointer, initial_value, size, alignment.into())?;
        code::register_managed(key, name, variable);
        Ok(())
    });
}

/// Older compilers call these for `_Float16` on the host.
#[entry_point(node = "4.2")]
fn __gnu_h2f_ieee(_: &EntryPoint, bits: u16) -> f32 {
    half::f16::from_bits(bits).to_f32()
}

#[entry_point(node = "4.2")]
fn __gnu_f2h_ieee(_: &EntryPoint, value: f32) -> u16 {
    half::f16::from_f32(value).to_bits()
}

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
    ChannelFormat {
        bits: [x, y, z, w],
        kind,
    }
}

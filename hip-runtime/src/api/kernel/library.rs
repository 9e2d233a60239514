//! HIP 7's libraries. Here a library is a module on the current device, and its kernels serve as
//! functions.
//!
//! So `hipLibraryLoadData` and `hipLibraryLoadFromFile` are other names of the calls that load a
//! module.

use super::function::by_handle;
use crate::api::prelude::*;
use crate::code::{Function, MODULES, Module};

/// To these calls a stale handle is an invalid value.
fn library(handle: Handle<Module>) -> Result<Arc<Module>> {
    MODULES
        .get(handle)
        .map_err(|error| error.with_status(Status::InvalidValue))
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryUnload(_: Call, handle: Handle<Module>) -> Result {
    library(handle)?;
    MODULES.remove(handle)?.unload();
    Ok(())
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryGetKernel(
    _: Call,
    kernel: Out<Handle<Function>>,
    handle: Handle<Module>,
    name: Text,
) -> Result {
    let name = name.get("the kernel's name")?.to_string_lossy();
    kernel.fill(|| Ok(library(handle)?.function(&name)?.handle))
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryGetKernelCount(_: Call, count: Out<c_uint>, handle: Handle<Module>) -> Result {
    count.fill(|| Ok(library(handle)?.code.kernel_names().len() as c_uint))
}

#[entry_point(node = "7.2", sonames = [7])]
unsafe fn hipLibraryEnumerateKernels(
    _: Call,
    kernels: Array<Handle<Function>>,
    capacity: c_uint,
    handle: Handle<Module>,
) -> Result {
    let module = library(handle)?;
    let mut handles = Vec::new();
    for name in module
        .code
        .kernel_names()
        .into_iter()
        .take(capacity as usize)
    {
        handles.push(module.function(name)?.handle);
    }
    kernels.write(capacity as usize, "the array for the kernels", handles)
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipKernelGetLibrary(_: Call, handle: Out<Handle<Module>>, kernel: Handle<Function>) -> Result {
    let function = by_handle(kernel)?;
    match MODULES
        .handles_where(|module| module.code.contains(&function.kernel))
        .first()
    {
        Some(&owner) => handle.set(owner),
        None => Err(error!(
            InvalidValue,
            "{function} is part of the program, not of a library"
        )),
    }
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipKernelGetName(_: Call, name: Out<*const c_char>, kernel: Handle<Function>) -> Result {
    name.fill(|| Ok(by_handle(kernel)?.name.as_ptr()))
}

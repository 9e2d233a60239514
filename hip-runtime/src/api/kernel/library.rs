//! HIP 7's libraries: a module whose kernels serve as functions. It is loaded on the current device.

use hsa_backend::code::Image;

use crate::api::kernel::module::{image_at, read_file};
use crate::api::prelude::*;
use crate::code::{FUNCTIONS, Function, MODULES, Module};

/// The options are for a JIT compiler, or hints, so none is read.
#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryLoadData(hip: Call, library: Out<Handle<Module>>, image: Address) -> Result {
    library.fill(|| Module::open(hip.devices, hip.current(), image_at(image)?))
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryLoadFromFile(hip: Call, library: Out<Handle<Module>>, path: Text) -> Result {
    library.fill(|| Module::open(hip.devices, hip.current(), Image::new(&read_file(path)?)))
}

fn library(handle: Handle<Module>) -> Result<Arc<Module>> {
    MODULES.get(handle).map_err(|error| error.with_status(Status::InvalidValue))
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryUnload(_: Call, handle: Handle<Module>) -> Result {
    library(handle).and_then(|_| MODULES.remove(handle)).map(|module| module.unload())
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryGetKernel(_: Call, kernel: Out<Handle<Function>>, handle: Handle<Module>, name: Text) -> Result {
    kernel.fill(|| Ok(library(handle)?.function(&name.get("the kernel's name")?.to_string_lossy())?.handle))
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryGetKernelCount(_: Call, count: Out<c_uint>, handle: Handle<Module>) -> Result {
    count.fill(|| Ok(library(handle)?.code.kernel_names().len() as c_uint))
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipLibraryEnumerateKernels(
    _: Call,
    kernels: Array<Handle<Function>>,
    capacity: c_uint,
    handle: Handle<Module>,
) -> Result {
    let module = library(handle)?;
    let names = module.code.kernel_names().into_iter().take(capacity as usize);
    let handles = names.map(|name| Ok(module.function(name)?.handle)).collect::<Result<Vec<_>>>()?;
    kernels.write(capacity as usize, "the array for the kernels", handles).map(drop)
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipKernelGetLibrary(_: Call, handle: Out<Handle<Module>>, kernel: Handle<Function>) -> Result {
    let function = FUNCTIONS.get(kernel).map_err(|error| error.with_status(Status::InvalidValue))?;
    let owners = MODULES.handles_where(|module| module.code.contains(&function.kernel));
    handle.set(
        *owners
            .first()
            .ok_or_else(|| error!(InvalidValue, "{function} is part of the program, not of a library"))?,
    )
}

#[entry_point(node = "7.2", sonames = [7])]
fn hipKernelGetName(_: Call, name: Out<*const c_char>, kernel: Handle<Function>) -> Result {
    name.fill(|| {
        Ok(FUNCTIONS.get(kernel).map_err(|error| error.with_status(Status::InvalidValue))?.name.as_ptr())
    })
}

//! HIP 7's libraries: a module whose kernels serve as functions. It is loaded on the current device.

use hsa_backend::code::Image;

use super::module::{image_at, read_file};
use super::prelude::*;
use crate::code::{FUNCTIONS, Function, MODULES, Module};

/// The options are for a JIT compiler, or hints, so none is read.
pub extern "C" fn hipLibraryLoadData(library: Out<Handle<Module>>, image: Address) -> Status {
    call(|hip| library.fill(|| Module::open(hip.runtime, hip.current(), image_at(image)?)))
}

pub extern "C" fn hipLibraryLoadFromFile(library: Out<Handle<Module>>, path: Text) -> Status {
    call(|hip| library.fill(|| Module::open(hip.runtime, hip.current(), Image::new(&read_file(path)?))))
}

fn library(handle: Handle<Module>) -> Result<Arc<Module>> {
    MODULES.get(handle).map_err(|error| error.with_status(Status::InvalidValue))
}

pub extern "C" fn hipLibraryUnload(handle: Handle<Module>) -> Status {
    call(|hip| library(handle).and_then(|_| MODULES.remove(handle)).map(|module| module.unload(hip.runtime)))
}

pub extern "C" fn hipLibraryGetKernel(
    kernel: Out<Handle<Function>>,
    handle: Handle<Module>,
    name: Text,
) -> Status {
    call(|_| {
        kernel
            .fill(|| Ok(library(handle)?.function(&name.get("the kernel's name")?.to_string_lossy())?.handle))
    })
}

pub extern "C" fn hipLibraryGetKernelCount(count: Out<c_uint>, handle: Handle<Module>) -> Status {
    call(|_| count.fill(|| Ok(library(handle)?.code.kernel_names().len() as c_uint)))
}

pub extern "C" fn hipLibraryEnumerateKernels(
    kernels: Array<Handle<Function>>,
    capacity: c_uint,
    handle: Handle<Module>,
) -> Status {
    call(|_| {
        let module = library(handle)?;
        let names = module.code.kernel_names().into_iter().take(capacity as usize);
        let handles = names.map(|name| Ok(module.function(name)?.handle)).collect::<Result<Vec<_>>>()?;
        kernels.write(capacity as usize, "the array for the kernels", handles).map(drop)
    })
}

pub extern "C" fn hipKernelGetLibrary(handle: Out<Handle<Module>>, kernel: Handle<Function>) -> Status {
    call(|_| {
        let function = FUNCTIONS.get(kernel).map_err(|error| error.with_status(Status::InvalidValue))?;
        let owners = MODULES.handles_where(|module| module.code.contains(&function.kernel));
        handle.set(
            *owners
                .first()
                .ok_or_else(|| error!(InvalidValue, "{function} is part of the program, not of a library"))?,
        )
    })
}

pub extern "C" fn hipKernelGetName(name: Out<*const c_char>, kernel: Handle<Function>) -> Status {
    call(|_| {
        name.fill(|| {
            Ok(FUNCTIONS.get(kernel).map_err(|error| error.with_status(Status::InvalidValue))?.name.as_ptr())
        })
    })
}

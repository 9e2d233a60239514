//! The module API.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hsa_backend::code::{self, Image, MAX_IMAGE_SIZE};

use crate::api::prelude::*;
use crate::code::{Function, MODULES, Module};
use crate::texture_reference;

#[entry_point(node = "4.2")]
#[entry_point(node = "7.2", sonames = [7], name = hipLibraryLoadFromFile)]
fn hipModuleLoad(hip: Call, module: Out<Handle<Module>>, path: Text) -> Result {
    module.fill(|| {
        let object = code::select_in_file(read_file(path)?, &hip.current().info.model)?;
        Module::open(hip.runtime.devices, hip.current(), object)
    })
}

/// The options of `hipModuleLoadDataEx` are for a JIT compiler, so they are not read.
#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", name = hipModuleLoadDataEx)]
#[entry_point(node = "7.1", sonames = [7], name = hipModuleLoadFatBinary)]
#[entry_point(node = "7.2", sonames = [7], name = hipLibraryLoadData)]
unsafe fn hipModuleLoadData(hip: Call, module: Out<Handle<Module>>, image: Address) -> Result {
    ensure!(image != 0, InvalidValue, "the image is null");
    module.fill(|| {
        let object = code::select(Image::at(image), &hip.current().info.model)?;
        Module::open(hip.runtime.devices, hip.current(), object)
    })
}

#[entry_point(node = "4.2")]
fn hipModuleUnload(hip: Call, module: Handle<Module>) -> Result {
    let removed = MODULES.remove(module).map_err(|error| {
        if module.is_null() {
            error
        } else {
            error.with_status(Status::NotFound)
        }
    })?;
    removed.unload();
    texture_reference::forget_module(hip.runtime, module)
}

#[entry_point(node = "4.2")]
fn hipModuleGetFunction(
    _: Call,
    function: Out<Handle<Function>>,
    module: Handle<Module>,
    name: Text,
) -> Result {
    let name = name.get("the kernel's name")?.to_string_lossy();
    function.fill(|| Ok(MODULES.get(module)?.function(&name)?.handle))
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipModuleGetFunctionCount(_: Call, count: Out<c_uint>, module: Handle<Module>) -> Result {
    count.fill(|| Ok(MODULES.get(module)?.code.kernel_names().len() as c_uint))
}

#[entry_point(node = "4.2")]
fn hipModuleGetGlobal(
    _: Call,
    address: Out<Address>,
    size: Out<u64>,
    module: Handle<Module>,
    name: Text,
) -> Result {
    ensure!(
        !address.is_null() || !size.is_null(),
        InvalidValue,
        "both pointers for the result are null"
    );
    let name = name.get("the variable's name")?.to_string_lossy();
    let (start, bytes) = MODULES.get(module)?.variable(&name)?;
    address.offer(start);
    size.offer(bytes);
    Ok(())
}

pub(super) fn read_file(path: Text) -> Result<Vec<u8>> {
    let path = Path::new(std::ffi::OsStr::from_bytes(
        path.get("the file's name")?.to_bytes(),
    ));
    let unreadable =
        |cause: std::io::Error| error!(FileNotFound, "cannot read {}: {cause}", path.display());
    let file = std::fs::metadata(path).map_err(unreadable)?;
    ensure!(
        file.is_file() && file.len() <= MAX_IMAGE_SIZE,
        InvalidImage,
        "{} is not a regular file of at most {} GiB",
        path.display(),
        MAX_IMAGE_SIZE >> 30
    );
    std::fs::read(path).map_err(unreadable)
}

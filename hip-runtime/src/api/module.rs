//! The module API.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hsa_backend::code::{Image, MAX_IMAGE_SIZE};

use super::prelude::*;
use crate::code::{Function, MODULES, Module};

pub(super) fn read_file(path: Text) -> Result<Vec<u8>> {
    let path = Path::new(std::ffi::OsStr::from_bytes(path.get("the file's name")?.to_bytes()));
    let unreadable = |cause: std::io::Error| error!(FileNotFound, "cannot read {}: {cause}", path.display());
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

pub(super) fn image_at<'a>(address: Address) -> Result<Image<'a>> {
    ensure!(address != 0, InvalidValue, "the image is null");
    // SAFETY: HIP's contract keeps the image in place during the call.
    Ok(unsafe { Image::at(address) })
}

pub extern "C" fn hipModuleLoad(module: Out<Handle<Module>>, path: Text) -> Status {
    call(|hip| module.fill(|| Module::open(hip.runtime, hip.current(), Image::new(&read_file(path)?))))
}

pub extern "C" fn hipModuleLoadData(module: Out<Handle<Module>>, image: Address) -> Status {
    call(|hip| module.fill(|| Module::open(hip.runtime, hip.current(), image_at(image)?)))
}

pub extern "C" fn hipModuleUnload(module: Handle<Module>) -> Status {
    call(|hip| {
        let removed = MODULES
            .remove(module)
            .map_err(|error| if module.is_null() { error } else { error.with_status(Status::NotFound) })?;
        removed.unload(hip.runtime);
        Ok(())
    })
}

pub extern "C" fn hipModuleGetFunction(
    function: Out<Handle<Function>>,
    module: Handle<Module>,
    name: Text,
) -> Status {
    call(|_| {
        let name = name.get("the kernel's name")?.to_string_lossy();
        function.fill(|| Ok(MODULES.get(module)?.function(&name)?.handle))
    })
}

pub extern "C" fn hipModuleGetFunctionCount(count: Out<c_uint>, module: Handle<Module>) -> Status {
    call(|_| count.fill(|| Ok(MODULES.get(module)?.code.kernel_names().len() as c_uint)))
}

pub extern "C" fn hipModuleGetGlobal(
    address: Out<Address>,
    size: Out<u64>,
    module: Handle<Module>,
    name: Text,
) -> Status {
    call(|_| {
        ensure!(!address.is_null() || !size.is_null(), InvalidValue, "both pointers for the result are null");
        let name = name.get("the variable's name")?.to_string_lossy();
        let variable = MODULES.get(module)?.variable(&name)?;
        address.offer(variable.0);
        size.offer(variable.1);
        Ok(())
    })
}

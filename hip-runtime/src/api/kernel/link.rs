//! Linking at run time.

use std::ops::RangeInclusive;

use super::module::read_file;
use crate::api::prelude::*;
use crate::code::{LINKS, Link};

/// `hipJitOptionIRtoISAOptExt` and `hipJitOptionIRtoISAOptCountExt`. The others are CUDA's.
const AMD_OPTIONS: RangeInclusive<u32> = 10000..=10001;
/// From `hipJitInputLLVMBitcode` to `hipJitInputSpirv`. The others are CUDA's.
const AMD_INPUTS: RangeInclusive<u32> = 100..=103;

#[entry_point(node = "6.4", sonames = [6, 7])]
unsafe fn hipLinkCreate(
    hip: Query,
    count: c_uint,
    options: Array<u32>,
    values: Array<*mut c_void>,
    link: Out<Handle<Link>>,
) -> Result {
    let options = options.get(count as usize, "the array of options")?;
    let values = values.get(count as usize, "the array of values")?;
    if let Some(option) = options.iter().find(|option| !AMD_OPTIONS.contains(option)) {
        return Err(error!(
            InvalidValue,
            "the option {option} has no meaning on an AMD GPU"
        ));
    }
    link.fill(|| LINKS.add(Link::new(hip.abi.major(), options, values)?))
}

/// An input has no options of its own on an AMD GPU, so they are not read.
#[entry_point(node = "6.4", sonames = [6, 7])]
unsafe fn hipLinkAddData(
    _: Query,
    link: Handle<Link>,
    kind: u32,
    data: Address,
    size: usize,
    name: Text,
) -> Result {
    ensure!(
        data != 0 && size != 0,
        InvalidImage,
        "the input is null or empty"
    );
    check_kind(kind)?;
    let link = LINKS
        .get(link)
        .map_err(|error| error.with_status(Status::InvalidHandle))?;
    let bytes = std::slice::from_raw_parts(data as *const u8, size);
    link.add(kind, bytes, name.get("the name").unwrap_or(c""))
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipLinkAddFile(_: Query, link: Handle<Link>, kind: u32, path: Text) -> Result {
    ensure!(!link.is_null(), InvalidHandle, "the link state is null");
    check_kind(kind)?;
    let link = LINKS.get(link)?;
    link.add(kind, &read_file(path)?, c"")
}

fn check_kind(kind: u32) -> Result {
    ensure!(
        AMD_INPUTS.contains(&kind),
        InvalidValue,
        "an input of type {kind} cannot be linked for an AMD GPU; LLVM's bitcode and SPIR-V can"
    );
    Ok(())
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipLinkComplete(_: Query, link: Handle<Link>, image: Out<Address>, size: Out<u64>) -> Result {
    ensure!(
        !image.is_null() && !size.is_null(),
        InvalidValue,
        "a pointer for the result is null"
    );
    let (address, bytes) = LINKS.get(link)?.complete()?;
    image.set(address)?;
    size.set(bytes)
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipLinkDestroy(_: Query, link: Handle<Link>) -> Result {
    LINKS.remove(link).map(drop)
}

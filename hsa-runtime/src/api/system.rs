//! Starting and ending, and what holds for the whole system.

use std::ffi::c_char;

use super::extension;
use super::prelude::*;
use crate::queue::monitor;
use crate::{clock, session};

/// `hsa_system_info_t`.
mod attribute {
    pub const VERSION_MAJOR: u32 = 0;
    pub const VERSION_MINOR: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
    pub const TIMESTAMP_FREQUENCY: u32 = 3;
    pub const SIGNAL_MAX_WAIT: u32 = 4;
    pub const ENDIANNESS: u32 = 5;
    pub const MACHINE_MODEL: u32 = 6;
    pub const EXTENSIONS: u32 = 7;
    pub const BUILD_VERSION: u32 = 0x200;
    pub const SVM_SUPPORTED: u32 = 0x201;
    pub const SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;
    pub const MWAITX_ENABLED: u32 = 0x203;
    pub const DMABUF_SUPPORTED: u32 = 0x204;
    pub const VIRTUAL_MEM_API_SUPPORTED: u32 = 0x205;
    pub const XNACK_ENABLED: u32 = 0x206;
    pub const EXT_VERSION_MAJOR: u32 = 0x207;
    pub const EXT_VERSION_MINOR: u32 = 0x208;
}

const ENDIANNESS_LITTLE: u32 = 0;
/// The version of `hsa_ext_amd.h` whose names the library has.
const EXTENSION_VERSION: [u16; 2] = [1, 15];

pub fn hsa_init() -> Result {
    session::init()
}

pub fn hsa_shut_down() -> Result {
    session::shut_down()
}

pub fn hsa_status_string(status: Status, text: Out<*const c_char>) -> Result {
    let description = status.description();
    let description =
        description.ok_or_else(|| error!(INVALID_ARGUMENT, "{:#x} is no status", status.0))?;
    text.set(description.as_ptr())
}

pub fn hsa_system_get_info(attribute: u32, value: Value) -> Result {
    use attribute::*;
    // AMD's HIP initialises HSA, so RCCL and roctracer ask this with no `hsa_init`.
    let agents = Hsa::get_or_of_hip()?.agents;
    let every_gpu = |holds: fn(&hsa_backend::GpuModel) -> bool| {
        agents.machine.gpus().all(|gpu| holds(&gpu.model))
    };
    match attribute {
        VERSION_MAJOR | VERSION_MINOR => value.set(HSA_VERSION),
        TIMESTAMP => value.set(clock::now()),
        TIMESTAMP_FREQUENCY => value.set(clock::FREQUENCY),
        SIGNAL_MAX_WAIT => value.set(u64::MAX),
        ENDIANNESS => value.set(ENDIANNESS_LITTLE),
        MACHINE_MODEL => value.set(MACHINE_MODEL_LARGE),
        EXTENSIONS => value.set(extension::mask(true)),
        BUILD_VERSION => value.set(concat!("Coxa ", env!("CARGO_PKG_VERSION"), "\0").as_ptr()),
        SVM_SUPPORTED => value.set(every_gpu(|gpu| gpu.node.has_svm())),
        SVM_ACCESSIBLE_BY_DEFAULT | XNACK_ENABLED => {
            value.set(every_gpu(|gpu| gpu.target.xnack == Some(true)))
        }
        MWAITX_ENABLED => value.set(false),
        DMABUF_SUPPORTED | VIRTUAL_MEM_API_SUPPORTED => value.set(true),
        EXT_VERSION_MAJOR => value.set(EXTENSION_VERSION[0]),
        EXT_VERSION_MINOR => value.set(EXTENSION_VERSION[1]),
        _ => Err(unknown_attribute(attribute, "the system")),
    }
}

pub fn hsa_amd_register_system_event_handler(
    hsa: Hsa,
    handler: Option<EventHandler>,
    data: u64,
) -> Result {
    monitor::add_event_handler(hsa.core()?, required(handler, "the handler")?, data)
}

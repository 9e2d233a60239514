//! The layouts and numbers of Mesa's `GL/mesa_glinterop.h`, and those of OpenGL that go with them.
//!
//! Each structure is its version 1, which every Mesa since 12.0 takes.

use std::ffi::{c_int, c_uint, c_void};

/// An object that is exported with a later version must be flushed explicitly, and may keep a fast
/// clear until then. With this one, radeonsi resolves the clear at the export.
pub const VERSION: u32 = 1;
/// `MESA_GLINTEROP_ACCESS_READ_WRITE`.
pub const ACCESS_READ_WRITE: u32 = 0;

/// `MESA_GLINTEROP_SUCCESS` and the errors.
pub mod result {
    use std::ffi::c_int;

    pub const SUCCESS: c_int = 0;
    pub const OUT_OF_RESOURCES: c_int = 1;
    pub const OUT_OF_HOST_MEMORY: c_int = 2;
    pub const INVALID_OPERATION: c_int = 3;
    pub const INVALID_DISPLAY: c_int = 5;
    pub const INVALID_CONTEXT: c_int = 6;
    pub const INVALID_OBJECT: c_int = 8;
    pub const INVALID_MIP_LEVEL: c_int = 9;
    pub const UNSUPPORTED: c_int = 10;
}

/// `GL_ARRAY_BUFFER` and the other kinds of object.
pub mod target {
    pub const ARRAY_BUFFER: u32 = 0x8892;
    pub const RENDERBUFFER: u32 = 0x8d41;
    pub const TEXTURE_1D: u32 = 0x0de0;
    pub const TEXTURE_1D_ARRAY: u32 = 0x8c18;
    pub const TEXTURE_2D: u32 = 0x0de1;
    pub const TEXTURE_2D_ARRAY: u32 = 0x8c1a;
    pub const TEXTURE_2D_MULTISAMPLE: u32 = 0x9100;
    pub const TEXTURE_2D_MULTISAMPLE_ARRAY: u32 = 0x9102;
    pub const TEXTURE_3D: u32 = 0x806f;
    pub const TEXTURE_BUFFER: u32 = 0x8c2a;
    pub const TEXTURE_CUBE_MAP: u32 = 0x8513;
    pub const TEXTURE_CUBE_MAP_POSITIVE_X: u32 = 0x8515;
    pub const TEXTURE_CUBE_MAP_NEGATIVE_Z: u32 = 0x851a;
    pub const TEXTURE_CUBE_MAP_ARRAY: u32 = 0x9009;
    pub const TEXTURE_RECTANGLE: u32 = 0x84f5;
}

pub const GL_VERSION: c_uint = 0x1f02;

/// `mesa_glinterop_device_info`.
#[repr(C)]
#[derive(Default)]
pub struct DeviceInfo {
    pub version: u32,
    pub pci_segment_group: u32,
    pub pci_bus: u32,
    pub pci_device: u32,
    pub pci_function: u32,
    pub vendor_id: u32,
    pub device_id: u32,
}

/// `mesa_glinterop_export_in`.
#[repr(C)]
#[derive(Default)]
pub struct ExportIn {
    pub version: u32,
    pub target: c_uint,
    pub obj: c_uint,
    pub miplevel: c_uint,
    pub access: u32,
    pub out_driver_data_size: u32,
    pub out_driver_data: usize,
}

/// `mesa_glinterop_export_out`.
#[repr(C)]
#[derive(Default)]
pub struct ExportOut {
    pub version: u32,
    pub dmabuf_fd: c_int,
    pub internal_format: c_uint,
    pub buf_offset: isize,
    pub buf_size: isize,
    pub view_minlevel: c_uint,
    pub view_numlevels: c_uint,
    pub view_minlayer: c_uint,
    pub view_numlayers: c_uint,
    pub out_driver_data_written: u32,
}

const _: () = assert!(size_of::<ExportIn>() == 32 && size_of::<ExportOut>() == 56);

/// Both calls take a display and a context first, of EGL or of GLX.
pub type QueryDeviceInfo = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut DeviceInfo) -> c_int;
pub type ExportObject =
    unsafe extern "C" fn(*mut c_void, *mut c_void, *mut ExportIn, *mut ExportOut) -> c_int;

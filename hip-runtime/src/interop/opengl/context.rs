//! The calling thread's OpenGL context, and Mesa's interop calls on it.
//!
//! The functions are found in the libraries that the program has loaded already. None is loaded
//! here, and no call changes the context's bindings or its error.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::fmt;
use std::ops::Range;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::NonNull;

use coxa_core::machine::Machine;
use device_rocm::topology::PciAddress;

use super::mesa::{self, result, target};
use crate::error::{Error, Result, ensure, error};

/// The names of EGL's or GLX's libraries and functions.
struct WindowSystem {
    name: &'static str,
    libraries: &'static [&'static CStr],
    /// Mesa's own library, when the others are libglvnd's.
    vendor_library: &'static CStr,
    current_context: &'static CStr,
    current_display: &'static CStr,
    lookup: &'static CStr,
    /// As a symbol, and as the function of an extension, which it also is from Mesa 23.3 on.
    query_device_info: [&'static CStr; 2],
    export_object: [&'static CStr; 2],
}

const WINDOW_SYSTEMS: [WindowSystem; 2] = [
    WindowSystem {
        name: "EGL",
        libraries: &[c"libEGL.so.1"],
        vendor_library: c"libEGL_mesa.so.0",
        current_context: c"eglGetCurrentContext",
        current_display: c"eglGetCurrentDisplay",
        lookup: c"eglGetProcAddress",
        query_device_info: [
            c"MesaGLInteropEGLQueryDeviceInfo",
            c"eglGLInteropQueryDeviceInfoMESA",
        ],
        export_object: [
            c"MesaGLInteropEGLExportObject",
            c"eglGLInteropExportObjectMESA",
        ],
    },
    WindowSystem {
        name: "GLX",
        libraries: &[c"libGLX.so.0", c"libGL.so.1"],
        vendor_library: c"libGLX_mesa.so.0",
        current_context: c"glXGetCurrentContext",
        current_display: c"glXGetCurrentDisplay",
        lookup: c"glXGetProcAddressARB",
        query_device_info: [
            c"MesaGLInteropGLXQueryDeviceInfo",
            c"glXGLInteropQueryDeviceInfoMESA",
        ],
        export_object: [
            c"MesaGLInteropGLXExportObject",
            c"glXGLInteropExportObjectMESA",
        ],
    },
];

type Function = NonNull<c_void>;
type GetCurrent = unsafe extern "C" fn() -> *mut c_void;
type GetProcAddress = unsafe extern "C" fn(*const c_char) -> Option<Function>;
type GetString = unsafe extern "C" fn(c_uint) -> *const c_char;
type Finish = unsafe extern "C" fn();

/// # Safety
///
/// `F` must be the type of a pointer to that function.
unsafe fn typed<F>(function: Function) -> F {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&function) }
}

/// A library of the program's, which stays loaded while this lives.
struct Library(NonNull<c_void>);

impl Library {
    fn if_loaded(soname: &CStr) -> Option<Self> {
        // SAFETY: the name is a C string, and with RTLD_NOLOAD no library's code runs.
        let handle = unsafe { libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        NonNull::new(handle).map(Self)
    }

    fn symbol(&self, name: &CStr) -> Option<Function> {
        // SAFETY: the handle is open, and the name is a C string.
        NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and this is its last use.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// A buffer, a texture or a renderbuffer, as OpenGL names it.
#[derive(Clone, Copy)]
pub struct Object {
    pub(super) name: c_uint,
    pub(super) target: c_uint,
}

impl Object {
    pub fn buffer(name: c_uint) -> Self {
        Self {
            name,
            target: target::ARRAY_BUFFER,
        }
    }

    /// Fails unless an image with that target can be shared.
    pub fn image(name: c_uint, target: c_uint) -> Result<Self> {
        let refused = match target {
            target::TEXTURE_2D
            | target::TEXTURE_RECTANGLE
            | target::TEXTURE_2D_ARRAY
            | target::TEXTURE_CUBE_MAP
            | target::TEXTURE_CUBE_MAP_ARRAY
            | target::RENDERBUFFER => return Ok(Self { name, target }),
            target::TEXTURE_1D | target::TEXTURE_1D_ARRAY | target::TEXTURE_3D => {
                "only a texture of two dimensions can be shared"
            }
            target::TEXTURE_2D_MULTISAMPLE | target::TEXTURE_2D_MULTISAMPLE_ARRAY => {
                "a multisampled texture cannot be shared; resolve it into a plain one"
            }
            target::TEXTURE_BUFFER => "a buffer texture cannot be shared; register its buffer",
            target::TEXTURE_CUBE_MAP_POSITIVE_X..=target::TEXTURE_CUBE_MAP_NEGATIVE_Z => {
                "one face cannot be shared; register the whole GL_TEXTURE_CUBE_MAP"
            }
            _ => {
                return Err(error!(
                    InvalidValue,
                    "{target:#x} is neither a texture's target nor GL_RENDERBUFFER"
                ));
            }
        };
        Err(error!(NotSupported, "{refused}"))
    }

    pub(super) fn is_buffer(self) -> bool {
        self.target == target::ARRAY_BUFFER
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target {
            target::ARRAY_BUFFER => write!(f, "OpenGL's buffer {}", self.name),
            target::RENDERBUFFER => write!(f, "OpenGL's renderbuffer {}", self.name),
            _ => write!(f, "OpenGL's texture {}", self.name),
        }
    }
}

/// The part of a dma-buf that an object is.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Part {
    /// Of a buffer.
    pub bytes: Range<u64>,
    /// Of a texture whose storage is immutable, which may be a view. For any other they are empty.
    pub levels: Range<u32>,
    pub layers: Range<u32>,
}

/// What tells one live context from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ContextId(usize);

/// It is for one call on the thread where the context is current. Its pointers keep it from being
/// sent to another.
pub struct Context {
    display: *mut c_void,
    context: *mut c_void,
    query_device_info: mesa::QueryDeviceInfo,
    export_object: mesa::ExportObject,
    finish: Finish,
    _libraries: (Library, Option<Library>),
}

impl Context {
    pub fn current() -> Result<Self> {
        for system in &WINDOW_SYSTEMS {
            if let Some(context) = Self::current_in(system)? {
                return Ok(context);
            }
        }
        Err(error!(
            InvalidGraphicsContext,
            "this thread has no current OpenGL context, of EGL or of GLX"
        ))
    }

    fn current_in(system: &WindowSystem) -> Result<Option<Self>> {
        let mut loaded = system.libraries.iter().copied();
        let Some(library) = loaded.find_map(Library::if_loaded) else {
            return Ok(None);
        };
        let names = [
            system.current_context,
            system.current_display,
            system.lookup,
        ];
        let [Some(context), Some(display), Some(lookup)] = names.map(|name| library.symbol(name))
        else {
            return Ok(None);
        };
        // SAFETY: EGL and GLX give these functions this type, and allow them at any time.
        let [context, display] =
            [context, display].map(|get| unsafe { typed::<GetCurrent>(get)() });
        if context.is_null() {
            return Ok(None);
        }
        // SAFETY: that is the type of `GetProcAddress` in both, and the name is a C string.
        let look_up = |name: &CStr| unsafe { typed::<GetProcAddress>(lookup)(name.as_ptr()) };
        let (Some(get_string), Some(finish)) = (look_up(c"glGetString"), look_up(c"glFinish"))
        else {
            return Ok(None);
        };

        // Under libglvnd the context may be another vendor's, which Mesa would take for its own.
        // SAFETY: a context is current, and OpenGL returns null or a string that lasts as long.
        let version = unsafe {
            let text = NonNull::new(typed::<GetString>(get_string)(mesa::GL_VERSION).cast_mut());
            text.map_or(c"", |text| CStr::from_ptr(text.as_ptr()))
        };
        let version = version.to_string_lossy();
        ensure!(
            version.contains("Mesa"),
            InvalidGraphicsContext,
            "the current context is of OpenGL \"{version}\", and only Mesa's can share its objects"
        );

        let vendor = Library::if_loaded(system.vendor_library);
        let find = |[symbol, extension]: [&CStr; 2]| {
            let exported = vendor.as_ref().unwrap_or(&library).symbol(symbol);
            exported.or_else(|| look_up(extension)).ok_or_else(|| {
                error!(
                    NotSupported,
                    "OpenGL \"{version}\" has no interop calls for {}; with libglvnd, EGL needs Mesa \
                     23.3 or later, and GLX works with any",
                    system.name
                )
            })
        };
        // SAFETY: Mesa's header and OpenGL give the functions these types.
        let (query_device_info, export_object, finish) = unsafe {
            (
                typed(find(system.query_device_info)?),
                typed(find(system.export_object)?),
                typed(finish),
            )
        };
        Ok(Some(Self {
            display,
            context,
            query_device_info,
            export_object,
            finish,
            _libraries: (library, vendor),
        }))
    }

    pub(super) fn id(&self) -> ContextId {
        ContextId(self.context.addr())
    }

    /// The GPU that it draws with. It is `None` for a renderer in software.
    fn gpu(&self) -> Result<Option<PciAddress>> {
        let mut info = mesa::DeviceInfo {
            version: mesa::VERSION,
            ..Default::default()
        };
        // SAFETY: the context is current, and Mesa fills no more than the version that it is given.
        match unsafe { (self.query_device_info)(self.display, self.context, &mut info) } {
            result::SUCCESS => Ok(Some(PciAddress(
                info.pci_segment_group,
                info.pci_bus as u8,
                info.pci_device as u8,
                info.pci_function as u8,
            ))),
            result::UNSUPPORTED => Ok(None),
            code => Err(context_error(code)),
        }
    }

    /// The index of the device that it draws with.
    pub fn device(&self, machine: &Machine) -> Result<usize> {
        let gpu = self.gpu()?;
        let mut devices = machine.devices.iter();
        let found = devices.position(|device| Some(device.model.node.pci) == gpu);
        found.ok_or_else(|| {
            error!(
                NoDevice,
                "the OpenGL context is not on one of HIP's devices; DRI_PRIME chooses OpenGL's GPU"
            )
        })
    }

    /// Fails unless it draws with an AMD GPU, which may be hidden from HIP.
    pub(super) fn check_is_on(&self, machine: &Machine) -> Result {
        let gpu = self.gpu()?;
        ensure!(
            machine.nodes.iter().any(|node| Some(node.pci) == gpu),
            InvalidGraphicsContext,
            "the OpenGL context is not on an AMD GPU; DRI_PRIME chooses OpenGL's GPU"
        );
        Ok(())
    }

    /// The dma-buf that holds an object now. To get there, Mesa may queue a copy of it.
    pub(super) fn export(&self, object: Object) -> Result<(OwnedFd, Part)> {
        let mut request = mesa::ExportIn {
            version: mesa::VERSION,
            target: object.target,
            obj: object.name,
            // Only for a writer does radeonsi take the compression off a texture.
            access: mesa::ACCESS_READ_WRITE,
            ..Default::default()
        };
        let mut answer = mesa::ExportOut {
            version: mesa::VERSION,
            dmabuf_fd: -1,
            ..Default::default()
        };
        // SAFETY: the context is current, and Mesa uses no more than the versions that it is given.
        let code =
            unsafe { (self.export_object)(self.display, self.context, &mut request, &mut answer) };
        if code != result::SUCCESS {
            return Err(export_error(code, object));
        }
        ensure!(
            answer.dmabuf_fd >= 0,
            NotSupported,
            "Mesa's driver has no dma-buf for {object}"
        );
        // SAFETY: Mesa has opened the descriptor for its caller to close.
        let dmabuf = unsafe { OwnedFd::from_raw_fd(answer.dmabuf_fd) };
        let offset = answer.buf_offset as u64;
        let part = Part {
            bytes: offset..offset.saturating_add(answer.buf_size as u64),
            levels: answer.view_minlevel
                ..answer.view_minlevel.saturating_add(answer.view_numlevels),
            layers: answer.view_minlayer
                ..answer.view_minlayer.saturating_add(answer.view_numlayers),
        };
        Ok((dmabuf, part))
    }

    /// Waits for all that the context has been asked to do.
    pub(super) fn finish(&self) {
        // SAFETY: the context is current.
        unsafe { (self.finish)() }
    }
}

fn context_error(code: i32) -> Error {
    match code {
        result::INVALID_DISPLAY | result::INVALID_CONTEXT => error!(
            InvalidGraphicsContext,
            "Mesa does not take the current OpenGL context, which may be indirect or destroyed"
        ),
        _ => error!(Unknown, "Mesa's interop call has failed with code {code}"),
    }
}

fn export_error(code: i32, object: Object) -> Error {
    match code {
        result::INVALID_OBJECT => error!(
            InvalidValue,
            "{object} does not exist, has no storage, or has another target"
        ),
        result::INVALID_MIP_LEVEL => error!(
            NotSupported,
            "{object} can be shared only while its GL_TEXTURE_BASE_LEVEL is 0"
        ),
        result::INVALID_OPERATION => error!(
            NotSupported,
            "{object} is multisampled; resolve it into a plain one"
        ),
        // Mesa gives this code for whatever the driver refuses.
        result::OUT_OF_HOST_MEMORY if !object.is_buffer() => error!(
            NotSupported,
            "Mesa cannot export {object}; it holds depth or stencil, or memory or descriptors have run out"
        ),
        result::OUT_OF_RESOURCES | result::OUT_OF_HOST_MEMORY => error!(
            OutOfMemory,
            "Mesa lacks the memory or a descriptor to export {object}"
        ),
        _ => context_error(code),
    }
}

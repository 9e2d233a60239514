//! Opening and resolving simulated paths.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use gpu_sim_hub::Result;
use gpu_sim_machine::files::{self, Node};
use libc::FILE;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};

use crate::machine::{process, tree};
use crate::membership::address;
use crate::process_maps;

/// A simulated node and its canonical path.
pub(crate) type Found = (&'static str, &'static Node);

/// What lies at `path`, or `None` if the simulator does not answer for it.
pub(crate) unsafe fn find(path: *const c_char, follow: bool) -> Option<Result<Found>> {
    // SAFETY: the caller passes null or a C string.
    let path = unsafe { CStr::from_ptr(path.as_ref()?) };
    // Reading the address allocates, and an allocator such as jemalloc opens files as it starts.
    if !files::is_claimed(path.to_bytes()) {
        return None;
    }
    address()?;
    Some(tree().and_then(|tree| {
        path.to_str()
            .ok()
            .and_then(|path| tree.resolve(path, follow))
            .ok_or(Errno::ENOENT)
    }))
}

hooks! {
    [open, open64](path: *const c_char, flags: c_int, mode: c_int) -> c_int, _next => open_path(path, flags);
    [__open_2, __open64_2](path: *const c_char, flags: c_int) -> c_int, _next => open_path(path, flags);
    [openat, openat64](directory: c_int, path: *const c_char, flags: c_int, mode: c_int) -> c_int, _next => open_path(path, flags);
    [__openat_2, __openat64_2](directory: c_int, path: *const c_char, flags: c_int) -> c_int, _next => open_path(path, flags);
    [fopen, fopen64](path: *const c_char, mode: *const c_char) -> *mut FILE, _next => match process_maps::open(path) {
        Some(maps) => Some(Ok(libc::fdopen(maps.into_raw_fd(), mode))),
        None => find(path, true).map(|found| open_stream(found?.1, CStr::from_ptr(mode))),
    };
    [access, eaccess, euidaccess](path: *const c_char, mode: c_int) -> c_int, _next => find(path, true).map(|found| found.map(|_| 0));
    [faccessat](directory: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int, _next =>
        find(path, true).map(|found| found.map(|_| 0));
    [readlink](path: *const c_char, buffer: *mut u8, size: usize) -> isize, _next => read_link(path, buffer, size);
    [__readlink_chk](path: *const c_char, buffer: *mut u8, size: usize, room: usize) -> isize, _next => read_link(path, buffer, size);
    [realpath](path: *const c_char, buffer: *mut c_char) -> *mut c_char, _next => real_path(path, buffer);
    [__realpath_chk](path: *const c_char, buffer: *mut c_char, room: usize) -> *mut c_char, _next => real_path(path, buffer);

    // This is how Debian's rocminfo looks for the driver, which a machine without `lsmod` cannot show.
    [popen](command: *const c_char, mode: *const c_char) -> *mut FILE, next => {
        let asks_for_driver = address().is_some() && CStr::from_ptr(command) == c"lsmod | grep amdgpu";
        asks_for_driver.then(|| Ok(next(c"sed s/^/amdgpu:/ /sys/module/amdgpu/initstate 2>/dev/null".as_ptr(), mode)))
    };
}

unsafe fn open_path(path: *const c_char, flags: c_int) -> Option<Result<c_int>> {
    // SAFETY: the caller passes null or a C string.
    if let Some(maps) = unsafe { process_maps::open(path) } {
        return Some(Ok(maps.into_raw_fd()));
    }
    // SAFETY: likewise.
    unsafe { find(path, true) }.map(|found| open_node(found?.1, flags))
}

fn open_node(node: &Node, flags: c_int) -> Result<c_int> {
    let fd = match node {
        Node::Kfd => process()?.open_kfd()?,
        Node::Render(gpu) => process()?.open_render(*gpu)?,
        Node::File(bytes) if flags & libc::O_ACCMODE == libc::O_RDONLY => file_holding(bytes)?,
        // Enough for a program that only holds it. A directory is listed by its path.
        Node::Directory if flags & (libc::O_ACCMODE | libc::O_DIRECTORY) == libc::O_RDONLY => {
            file_holding(&[])?
        }
        Node::Denied => return Err(Errno::EPERM),
        _ => return Err(Errno::EACCES),
    };
    let fd = fd.into_raw_fd();
    if flags & libc::O_CLOEXEC == 0 {
        // SAFETY: the descriptor is open.
        unsafe { libc::fcntl(fd, libc::F_SETFD, 0) };
    }
    Ok(fd)
}

fn file_holding(bytes: &[u8]) -> Result<OwnedFd> {
    // Writing past `ulimit -f` would kill the client. A pipe has no such limit, but it cannot seek.
    if bytes.len() as u64 > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        let (reader, mut writer) = std::io::pipe().map_err(|_| Errno::EMFILE)?;
        writer.write_all(bytes).map_err(|_| Errno::ENOMEM)?;
        return Ok(reader.into());
    }
    // SAFETY: the name is a C string, and the new descriptor is ours.
    let file = unsafe {
        File::from_raw_fd(Errno::result(libc::memfd_create(
            c"sysfs".as_ptr(),
            libc::MFD_CLOEXEC,
        ))?)
    };
    file.write_all_at(bytes, 0).map_err(|_| Errno::ENOMEM)?;
    Ok(file.into())
}

fn open_stream(node: &Node, mode: &CStr) -> Result<*mut FILE> {
    #[repr(C)]
    struct Functions([Option<extern "C" fn(*mut c_void, *mut c_char, usize) -> isize>; 4]);
    unsafe extern "C" {
        fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: Functions)
        -> *mut FILE;
    }
    extern "C" fn refuse(_: *mut c_void, _: *mut c_char, _: usize) -> isize {
        crate::to_c(Err(Errno::EPERM))
    }

    if *node == Node::Denied {
        // SAFETY: the one function ignores its arguments. As in sysfs, it is the read that fails.
        return Ok(unsafe {
            fopencookie(
                std::ptr::null_mut(),
                mode.as_ptr(),
                Functions([Some(refuse), None, None, None]),
            )
        });
    }
    let reads_only = mode.to_bytes().starts_with(b"r") && !mode.to_bytes().contains(&b'+');
    let fd = open_node(
        node,
        libc::O_CLOEXEC
            | if reads_only {
                libc::O_RDONLY
            } else {
                libc::O_RDWR
            },
    )?;
    // SAFETY: the descriptor is ours to give away.
    Ok(unsafe { libc::fdopen(fd, mode.as_ptr()) })
}

unsafe fn read_link(path: *const c_char, buffer: *mut u8, size: usize) -> Option<Result<isize>> {
    // SAFETY: the caller passes a C string, and a buffer of `size` bytes.
    unsafe {
        find(path, false).map(|found| {
            let Node::Link(target) = found?.1 else {
                return Err(Errno::EINVAL);
            };
            buffer.copy_from(target.as_ptr(), target.len().min(size));
            Ok(target.len().min(size) as isize)
        })
    }
}

unsafe fn real_path(path: *const c_char, buffer: *mut c_char) -> Option<Result<*mut c_char>> {
    // SAFETY: the caller passes a C string, and null or a buffer of `PATH_MAX` bytes.
    unsafe {
        find(path, true).map(|found| {
            let real = CString::new(found?.0).map_err(|_| Errno::EINVAL)?;
            Ok(if buffer.is_null() {
                libc::strdup(real.as_ptr())
            } else {
                libc::strcpy(buffer, real.as_ptr())
            })
        })
    }
}

//! The `stat` family, for simulated paths and descriptors.

use std::ffi::{c_char, c_int, c_uint};

use gpu_sim_hub::{Kind, Result};
use gpu_sim_machine::files::{DRM_MAJOR, KFD_MAJOR, Node};
use libc::{AT_SYMLINK_NOFOLLOW, stat64 as Stat, statx as Statx};

use crate::machine::{process, token};
use crate::paths::find;

/// What the simulator says of a file.
#[derive(Default)]
struct Status {
    mode: u32,
    inode: u64,
    size: u64,
    device: (u32, u32),
}

hooks! {
    [stat, stat64](path: *const c_char, out: *mut Stat) -> c_int, _next => fill(of_path(path, 0), out);
    [lstat, lstat64](path: *const c_char, out: *mut Stat) -> c_int, _next => fill(of_path(path, AT_SYMLINK_NOFOLLOW), out);
    [fstat, fstat64](fd: c_int, out: *mut Stat) -> c_int, _next => fill(of_descriptor(fd), out);
    [fstatat, fstatat64](directory: c_int, path: *const c_char, out: *mut Stat, flags: c_int) -> c_int, _next =>
        fill(of_either(directory, path, flags), out);
    [statx](directory: c_int, path: *const c_char, flags: c_int, mask: c_uint, out: *mut Statx) -> c_int, _next =>
        of_either(directory, path, flags).map(|status| status.map(|status| status.write_extended(out)));

    // Libraries built against a C library older than 2.33 call these.
    [__xstat, __xstat64](version: c_int, path: *const c_char, out: *mut Stat) -> c_int, _next => Some(Ok(stat(path, out)));
    [__lxstat, __lxstat64](version: c_int, path: *const c_char, out: *mut Stat) -> c_int, _next => Some(Ok(lstat(path, out)));
    [__fxstat, __fxstat64](version: c_int, fd: c_int, out: *mut Stat) -> c_int, _next => Some(Ok(fstat(fd, out)));
}

pub(crate) fn file_type(node: &Node) -> u32 {
    match node {
        Node::Directory => libc::S_IFDIR,
        Node::File(_) | Node::Denied => libc::S_IFREG,
        Node::Link(_) => libc::S_IFLNK,
        Node::Kfd | Node::Render(_) => libc::S_IFCHR,
    }
}

fn of_node(node: &Node) -> Result<Status> {
    let (permissions, device) = match node {
        Node::Kfd => (0o666, (KFD_MAJOR, 0)),
        Node::Render(gpu) => (
            0o666,
            (DRM_MAJOR, process()?.link.machine.gpus[*gpu].render_minor()),
        ),
        Node::Directory | Node::Link(_) => (0o555, (0, 0)),
        Node::File(_) | Node::Denied => (0o444, (0, 0)),
    };
    let inode = if device.0 == 0 {
        std::ptr::from_ref(node) as u64
    } else {
        (device.0 << 8 | device.1).into()
    };
    Ok(Status {
        mode: file_type(node) | permissions,
        inode,
        size: if device.0 == 0 { 4096 } else { 0 },
        device,
    })
}

unsafe fn of_path(path: *const c_char, flags: c_int) -> Option<Result<Status>> {
    // SAFETY: the caller passes null or a C string.
    unsafe { find(path, flags & AT_SYMLINK_NOFOLLOW == 0) }.map(|found| of_node(found?.1))
}

fn of_descriptor(fd: c_int) -> Option<Result<Status>> {
    let token = token(fd)?;
    let anonymous = Status {
        mode: 0o600,
        inode: 1,
        ..Status::default()
    };
    Some(match token.kind {
        Kind::Kfd(_) => of_node(&Node::Kfd),
        Kind::Render(gpu) => of_node(&Node::Render(gpu)),
        Kind::DmaBuf(inode) => process()
            .and_then(|process| process.dma_buf_size(token))
            .map(|size| Status {
                inode,
                size,
                ..anonymous
            }),
        Kind::Syncobj | Kind::SyncFile => Ok(anonymous),
    })
}

unsafe fn of_either(directory: c_int, path: *const c_char, flags: c_int) -> Option<Result<Status>> {
    // SAFETY: the caller passes null or a C string.
    unsafe {
        let is_empty = path.as_ref().is_none_or(|&first| first == 0);
        if is_empty && flags & libc::AT_EMPTY_PATH != 0 {
            of_descriptor(directory)
        } else {
            of_path(path, flags)
        }
    }
}

unsafe fn fill(status: Option<Result<Status>>, out: *mut Stat) -> Option<Result<c_int>> {
    Some(status?.map(|status| {
        // SAFETY: the caller passes room for the struct, for which all zeros are valid.
        let out = unsafe {
            out.write_bytes(0, 1);
            &mut *out
        };
        (out.st_mode, out.st_ino, out.st_size, out.st_nlink) =
            (status.mode, status.inode, status.size as i64, 1);
        (out.st_rdev, out.st_blksize) = (libc::makedev(status.device.0, status.device.1), 4096);
        0
    }))
}

impl Status {
    unsafe fn write_extended(self, out: *mut Statx) -> c_int {
        // SAFETY: the caller passes room for the struct, for which all zeros are valid.
        let out = unsafe {
            out.write_bytes(0, 1);
            &mut *out
        };
        (out.stx_mask, out.stx_blksize, out.stx_nlink) = (libc::STATX_BASIC_STATS, 4096, 1);
        (out.stx_mode, out.stx_ino, out.stx_size) = (self.mode as u16, self.inode, self.size);
        (out.stx_rdev_major, out.stx_rdev_minor) = self.device;
        0
    }
}

//! `ioctl`, `mmap` and `lseek` on simulated descriptors.

use std::cell::Cell;
use std::ffi::{c_int, c_ulong};

use gpu_sim_hub::{Kind, Result};
use gpu_sim_kernel::MmapRequest;
use nix::errno::Errno;

use crate::machine::{process, token};
use crate::membership::joined;

thread_local! {
    /// Set while the simulator runs, whose allocator may be the client's and may call `munmap`.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

hooks! {
    [ioctl](fd: c_int, request: c_ulong, argument: u64) -> c_int, _next => {
        // Terminal ioctls include those that every file has, such as FIOCLEX.
        let token = ((request >> 8) as u8 != b'T').then(|| token(fd)).flatten();
        token.map(|token| inside(|| process()?.ioctl(token, request as u32, argument)).map(|()| 0))
    };
    [lseek, lseek64](fd: c_int, offset: i64, whence: c_int) -> i64, next => match next(fd, offset, whence) {
        -1 => Some(seek_in_dma_buf(fd, offset, whence)),
        position => Some(Ok(position)),
    };
}

/// Follows a seek that the C library has refused. Seeking is how a dma-buf tells its size.
fn seek_in_dma_buf(fd: c_int, offset: i64, whence: c_int) -> Result<i64> {
    let token = token(fd)
        .filter(|token| matches!(token.kind, Kind::DmaBuf(_)))
        .ok_or_else(Errno::last)?;
    match (offset, whence) {
        (0, libc::SEEK_SET) => Ok(0),
        (0, libc::SEEK_END) => Ok(process()?.dma_buf_size(token)? as i64),
        _ => Err(Errno::EINVAL),
    }
}

fn inside<T>(action: impl FnOnce() -> T) -> T {
    let was_inside = INSIDE.replace(true);
    let result = action();
    INSIDE.set(was_inside);
    result
}

/// Makes a system call that takes a range out of the address space.
fn removing(address: usize, length: usize, call: impl FnOnce() -> i64) -> Result<i64> {
    match joined().filter(|_| !INSIDE.get() && address.is_multiple_of(4096)) {
        Some(process) => inside(|| {
            let _buffers = process.unmapping(address..address.saturating_add(length));
            Errno::result(call())
        }),
        None => Errno::result(call()),
    }
}

// These go straight to the kernel, since an allocator may call them from inside `dlsym`.

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: u64,
) -> usize {
    // SAFETY: the caller keeps `mmap`'s contract.
    let real = || unsafe {
        libc::syscall(
            libc::SYS_mmap,
            address,
            length,
            protection,
            flags,
            fd,
            offset,
        )
    };
    crate::to_c(
        match (flags & libc::MAP_ANONYMOUS == 0)
            .then(|| token(fd))
            .flatten()
        {
            // SAFETY: likewise.
            Some(token) => inside(|| unsafe {
                process()?.mmap(
                    token,
                    MmapRequest {
                        address,
                        length,
                        protection,
                        flags,
                        offset,
                    },
                )
            }),
            None if flags & libc::MAP_FIXED != 0 => {
                removing(address, length, real).map(|start| start as usize)
            }
            None => Errno::result(real()).map(|start| start as usize),
        },
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: u64,
) -> usize {
    // SAFETY: the two have one contract.
    unsafe { mmap(address, length, protection, flags, fd, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: usize, length: usize) -> c_int {
    // SAFETY: the caller keeps `munmap`'s contract.
    crate::to_c(
        removing(address, length, || unsafe {
            libc::syscall(libc::SYS_munmap, address, length)
        })
        .map(|_| 0),
    )
}

//! `ioctl` and `lseek` on simulated descriptors.

use std::ffi::{c_int, c_ulong};

use gpu_sim_hub::{Kind, Result};
use nix::errno::Errno;

use crate::machine::{process, token};
use crate::mappings::inside;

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

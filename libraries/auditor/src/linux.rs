//! The few system calls that the auditor makes, by their numbers on x86-64.

use core::arch::asm;

use crate::path::PathBuffer;

const SYS_OPEN: usize = 2;
const SYS_CLOSE: usize = 3;
const SYS_LSEEK: usize = 8;
const SYS_MMAP: usize = 9;
const SYS_MUNMAP: usize = 11;
const SYS_ACCESS: usize = 21;
const SYS_READLINK: usize = 89;
/// Without this, opening a FIFO would block.
const O_NONBLOCK: usize = 0o4000;
const O_CLOEXEC: usize = 0o2000000;
const SEEK_END: usize = 2;
const PROT_READ: usize = 1;
const MAP_PRIVATE: usize = 2;

/// Returns `None` if the call fails.
///
/// # Safety
///
/// The caller keeps the contract of that system call.
unsafe fn call(number: usize, arguments: [usize; 6]) -> Option<usize> {
    let result: isize;
    // SAFETY: the caller's promise, and Linux's calling convention.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result.try_into().ok()
}

pub fn exists(path: &PathBuffer) -> bool {
    // SAFETY: the path is a C string.
    unsafe { call(SYS_ACCESS, [path.as_ptr() as usize, 0, 0, 0, 0, 0]) }.is_some()
}

/// The path of this process's program.
pub fn program() -> Option<PathBuffer> {
    let mut path = [0u8; 1024];
    let link = c"/proc/self/exe".as_ptr() as usize;
    // SAFETY: Linux writes no more than the buffer holds.
    let length = unsafe {
        call(
            SYS_READLINK,
            [link, path.as_mut_ptr() as usize, path.len(), 0, 0, 0],
        )
    }?;
    PathBuffer::of(&[path.get(..length)?])
}

/// Calls `read` with a file's bytes.
pub fn with_file<T>(path: &PathBuffer, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    // SAFETY: the path is a C string, and the descriptor and the mapping are this function's own.
    // Like the loader, it trusts a library not to change while it is being loaded.
    unsafe {
        let file = call(
            SYS_OPEN,
            [path.as_ptr() as usize, O_NONBLOCK | O_CLOEXEC, 0, 0, 0, 0],
        )?;
        let size = call(SYS_LSEEK, [file, 0, SEEK_END, 0, 0, 0]).unwrap_or(0);
        let start = call(SYS_MMAP, [0, size, PROT_READ, MAP_PRIVATE, file, 0]);
        call(SYS_CLOSE, [file, 0, 0, 0, 0, 0]);
        let result = read(core::slice::from_raw_parts(start? as *const u8, size));
        call(SYS_MUNMAP, [start?, size, 0, 0, 0, 0]);
        result
    }
}

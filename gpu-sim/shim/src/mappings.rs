//! `mmap` and `munmap`, which the simulator must see however a memory hook has rerouted them.
//!
//! Open MPI and UCX overwrite the first bytes of these functions with a jump to their own, which
//! end in `syscall`. Either this library's functions or the C library's may be the ones
//! overwritten, so ours call the C library's, and `syscall` is watched too.

use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ffi::{c_int, c_long};
use std::sync::OnceLock;

use gpu_sim_hub::Result;
use gpu_sim_kernel::MmapRequest;
use nix::errno::Errno;

use crate::machine::{process, token};
use crate::membership::joined;

/// Linux returns an error as a number from here to -1 (`MAX_ERRNO`).
const FIRST_ERROR: c_long = -4095;

thread_local! {
    /// Set while the simulator runs, whose allocator may be the client's and may call `munmap`.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

struct LibcFunctions {
    mmap: unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, u64) -> isize,
    munmap: unsafe extern "C" fn(usize, usize) -> c_int,
}

/// These are looked up at load, since an allocator may call them from inside `dlsym`.
static LIBC: OnceLock<LibcFunctions> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl coxa_sim_static_tls",
    ".hidden coxa_sim_static_tls",
    "coxa_sim_static_tls: .zero 1",
    ".popsection",
);

/// Makes the loader put all this library's thread-local variables in static storage, as one
/// initial-exec reference does. Under `LD_AUDIT` it would otherwise call `malloc` at each thread's
/// first use of them, which may be inside an allocator's `mmap` or in a signal handler.
fn ask_for_static_tls() {
    // SAFETY: it reads one word of this library's global offset table.
    unsafe {
        asm!(
            "mov {offset}, qword ptr [rip + coxa_sim_static_tls@GOTTPOFF]",
            offset = out(reg) _,
            options(nostack, readonly, preserves_flags),
        );
    }
}

extern "C" fn on_load() {
    ask_for_static_tls();
    // SAFETY: these are the signatures of the two functions.
    let _ = LIBC.set(unsafe {
        LibcFunctions {
            mmap: next!(mmap: fn(usize, usize, c_int, c_int, c_int, u64) -> isize),
            munmap: next!(munmap: fn(usize, usize) -> c_int),
        }
    });
}

/// Runs code of the simulated kernel, whose own mappings no memory hook should hear of.
pub(crate) fn inside<T>(action: impl FnOnce() -> T) -> T {
    let was_inside = INSIDE.replace(true);
    let result = action();
    INSIDE.set(was_inside);
    result
}

/// The C library's functions, unless the call should go straight to the kernel.
fn libc_functions() -> Option<&'static LibcFunctions> {
    LIBC.get().filter(|_| !INSIDE.get())
}

/// # Safety
///
/// The caller keeps the contract of that system call.
unsafe fn kernel(number: c_long, arguments: [usize; 6]) -> Result<i64> {
    let result: c_long;
    // SAFETY: the caller's promise, and Linux's calling convention on x86-64.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            in("r10") arguments[3],
            in("r8") arguments[4],
            in("r9") arguments[5],
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    if (FIRST_ERROR..0).contains(&result) {
        return Err(Errno::from_raw(-result as i32));
    }
    Ok(result)
}

/// Makes a call that takes a range out of the address space.
fn removing(address: usize, length: usize, call: impl FnOnce() -> Result<i64>) -> Result<i64> {
    let Some(process) = joined().filter(|_| !INSIDE.get() && address.is_multiple_of(4096)) else {
        return call();
    };
    let buffers = inside(|| process.unmapping(address..address.saturating_add(length)));
    let result = call();
    inside(|| drop(buffers));
    result
}

/// Maps a simulated descriptor, and leaves anything else to `real`.
///
/// # Safety
///
/// The caller keeps `mmap`'s contract.
unsafe fn map(fd: c_int, request: MmapRequest, real: impl FnOnce() -> Result<i64>) -> Result<i64> {
    if request.flags & libc::MAP_ANONYMOUS == 0
        && let Some(token) = token(fd)
    {
        // SAFETY: the caller's promise.
        return inside(|| unsafe { process()?.mmap(token, request) }).map(|start| start as i64);
    }
    if request.flags & libc::MAP_FIXED != 0 {
        return removing(request.address, request.length, real);
    }
    real()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: u64,
) -> i64 {
    let request = MmapRequest {
        address,
        length,
        protection,
        flags,
        offset,
    };
    // SAFETY: the caller keeps `mmap`'s contract.
    crate::to_c(unsafe {
        map(fd, request, || match libc_functions() {
            Some(libc) => {
                Errno::result((libc.mmap)(address, length, protection, flags, fd, offset) as i64)
            }
            None => kernel(
                libc::SYS_mmap,
                [
                    address,
                    length,
                    protection as usize,
                    flags as usize,
                    fd as usize,
                    offset as usize,
                ],
            ),
        })
    })
}

/// A hook overwrites 13 bytes or more, so this must not be compiled to a bare jump.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: u64,
) -> i64 {
    // SAFETY: the two have one contract.
    std::hint::black_box(unsafe { mmap64(address, length, protection, flags, fd, offset) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: usize, length: usize) -> c_int {
    // SAFETY: the caller keeps `munmap`'s contract.
    let result = removing(address, length, || unsafe {
        match libc_functions() {
            Some(libc) => Errno::result((libc.munmap)(address, length).into()),
            None => kernel(libc::SYS_munmap, [address, length, 0, 0, 0, 0]),
        }
    });
    crate::to_c(result.map(|_| 0))
}

/// On x86-64 a variadic argument arrives like any other.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    fifth: usize,
    sixth: usize,
) -> i64 {
    // SAFETY: the caller keeps the contract of the system call.
    let real = || unsafe { kernel(number, [first, second, third, fourth, fifth, sixth]) };
    crate::to_c(match number {
        libc::SYS_mmap => {
            let request = MmapRequest {
                address: first,
                length: second,
                protection: third as c_int,
                flags: fourth as c_int,
                offset: sixth as u64,
            };
            // SAFETY: likewise.
            unsafe { map(fifth as c_int, request, real) }
        }
        libc::SYS_munmap => removing(first, second, real),
        _ => real(),
    })
}

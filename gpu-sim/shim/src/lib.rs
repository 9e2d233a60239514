//! `libcoxa_sim.so`: puts the simulated machine behind the C library's own functions.
//!
//! `coxa` preloads it. Each hook decides whether a path or a descriptor is simulated, and otherwise
//! calls the function that it replaces. A process joins the machine only when it first touches it,
//! so the shell scripts around a program cost nothing. Raw system calls, other than those
//! that map memory through `syscall`, and statically linked programs go past it.

/// The next definition of a C function, with the given signature.
macro_rules! next {
    ($name:ident: fn($($argument:ty),*) -> $result:ty) => {{
        static ADDRESS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let address = crate::find_next(&ADDRESS, concat!(stringify!($name), "\0"));
        std::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) -> $result>(address)
    }};
}

/// Exports C functions. Each body gives `Some` result, or `None` to leave the call to the C
/// library, whose function it knows as `$next`. On x86-64 a variadic argument arrives like any
/// other.
macro_rules! hooks {
    ($([$($name:ident),+] $signature:tt -> $result:ty, $next:ident => $body:expr;)*) => {
        $($(hooks!(@one $name $signature $result, $next, $body);)+)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $next:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller keeps the contract of the C function, which is the body's too.
            unsafe {
                let $next = next!($name: fn($($type),*) -> $result);
                let answer: Option<gpu_sim_hub::Result<$result>> = $body;
                answer.map_or_else(|| $next($($argument),*), crate::to_c)
            }
        }
    };
}

mod client_action;
mod descriptors;
mod directories;
mod machine;
mod mappings;
mod membership;
mod memory_tool;
mod paths;
mod process_maps;
mod signals;
mod status;

use std::sync::atomic::{AtomicUsize, Ordering};

fn find_next(cache: &AtomicUsize, name: &str) -> usize {
    if cache.load(Ordering::Relaxed) == 0 {
        // SAFETY: the name ends in a NUL.
        cache.store(
            unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) } as usize,
            Ordering::Relaxed,
        );
    }
    cache.load(Ordering::Relaxed)
}

/// What a C function returns when it fails.
trait Failure {
    const FAILURE: Self;
}

impl Failure for i32 {
    const FAILURE: Self = -1;
}

impl Failure for i64 {
    const FAILURE: Self = -1;
}

impl Failure for isize {
    const FAILURE: Self = -1;
}

impl Failure for usize {
    const FAILURE: Self = Self::MAX;
}

impl<T> Failure for *mut T {
    const FAILURE: Self = std::ptr::null_mut();
}

fn to_c<T: Failure>(result: gpu_sim_hub::Result<T>) -> T {
    result.unwrap_or_else(|errno| {
        errno.set();
        T::FAILURE
    })
}

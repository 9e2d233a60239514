//! This process's place in the simulated machine.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use gpu_sim_hub::protocol::Request;
use gpu_sim_hub::{Counter, Result, Token};
use gpu_sim_kernel::Process;
use gpu_sim_machine::files::Tree;
use nix::errno::Errno;

use crate::membership::{address, joined, set_joined, take_joined};

/// A lock that a forked child can simply clear.
static JOINING: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if let Some(address) = address() {
        // This may be the last chance to connect, if the program leaves the network namespace.
        let _ = address.door();
        // SAFETY: the handler is a plain function.
        unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
    }
}

extern "C" fn in_forked_child() {
    JOINING.store(false, Ordering::Relaxed);
    if let Some(parent) = take_joined() {
        // SAFETY: with the pointer gone, nothing can use the parent's process again.
        unsafe { parent.abandon() };
    }
}

/// The process, which joins the machine now if it has not.
pub(crate) fn process() -> Result<&'static Process> {
    if let Some(process) = joined() {
        return Ok(process);
    }
    while JOINING.swap(true, Ordering::Acquire) {
        std::thread::yield_now();
    }
    let result = joined().map_or_else(|| Process::join(address().ok_or(Errno::ENODEV)?), Ok);
    if let Ok(process) = result {
        crate::signals::install();
        set_joined(process);
    }
    JOINING.store(false, Ordering::Release);
    result
}

pub(crate) fn tree() -> Result<&'static Tree> {
    static TREE: OnceLock<Tree> = OnceLock::new();
    // SAFETY: `sysconf` has no preconditions.
    let cpus = || unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize;
    TREE.get().map_or_else(
        || process().map(|process| TREE.get_or_init(|| Tree::new(&process.link.machine, cpus()))),
        Ok,
    )
}

/// What a descriptor stands for, if it is a simulated one.
pub(crate) fn token(fd: i32) -> Option<Token> {
    let errno = Errno::last();
    let token = Token::of(fd, address()?);
    errno.set();
    token
}

/// The value of the machine's counter of that name, or -1 if there is none. A benchmark finds this
/// function with `dlsym`.
///
/// # Safety
///
/// `name` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn coxa_sim_counter(name: *const c_char) -> i64 {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let read = || {
        let (counter, link) = (
            Counter::ALL
                .iter()
                .find(|entry| entry.1.as_bytes() == name)?
                .0,
            process().ok()?.link,
        );
        link.call::<()>(&Request::Settle)
            .ok()
            .map(|()| link.board.get(counter) as i64)
    };
    read().unwrap_or(-1)
}

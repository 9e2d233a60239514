//! Tells why a bundle is being unregistered. The compiler makes the same call at `dlclose` and at
//! `exit`.

use std::mem::MaybeUninit;

/// It has a destructor only so that its thread can tell whether its thread-local objects have been
/// destroyed.
struct Sentinel;

impl Drop for Sentinel {
    fn drop(&mut self) {}
}

thread_local! {
    static SENTINEL: Sentinel = const { Sentinel };
}

/// Lets [`is_for_exit`] recognise an `exit` on this thread, which is usually the one that loads
/// libraries.
pub fn watch_for_exit() {
    is_thread_ending();
}

/// `exit` destroys its caller's thread-local objects before any static one.
fn is_thread_ending() -> bool {
    SENTINEL.try_with(|_| ()).is_err()
}

/// Whether the file that holds `address` is known to stay loaded until the process ends.
pub fn is_for_exit(address: u64) -> bool {
    // SAFETY: reading the auxiliary vector has no preconditions.
    let in_executable = unsafe { libc::getauxval(libc::AT_PHDR) };
    is_thread_ending() || file_base(address) == file_base(in_executable)
}

fn file_base(address: u64) -> Option<u64> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: the address is only compared, and the call fills the structure if it succeeds.
    unsafe {
        let is_known = libc::dladdr(address as *const _, info.as_mut_ptr()) != 0;
        is_known.then(|| info.assume_init().dli_fbase as u64)
    }
}

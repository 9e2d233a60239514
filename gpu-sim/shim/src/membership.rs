//! Which simulated machine this process is on, and whether it has joined that yet.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use gpu_sim_hub::Address;
use gpu_sim_kernel::Process;

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub(crate) fn address() -> Option<Address> {
    static ADDRESS: OnceLock<Option<Address>> = OnceLock::new();
    *ADDRESS.get_or_init(Address::from_environment)
}

/// The process, if it has joined the machine.
pub(crate) fn joined() -> Option<&'static Process> {
    // SAFETY: a process is never freed.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
}

pub(crate) fn set_joined(process: &'static Process) {
    PROCESS.store(ptr::from_ref(process).cast_mut(), Ordering::Release);
}

/// For a forked child, which must join for itself. Returns its parent's process.
pub(crate) fn take_joined() -> Option<&'static Process> {
    // SAFETY: a process is never freed.
    unsafe { PROCESS.swap(ptr::null_mut(), Ordering::Relaxed).as_ref() }
}

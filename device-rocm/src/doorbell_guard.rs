//! Surviving the loss of the doorbells in a GPU reset.
//!
//! In Linux 7.2 a reset takes every process's doorbell pages away
//! (`amdgpu_amdkfd_clear_kfd_mapping`). Their mapping has no fault handler, so the next launch gets
//! SIGBUS, and may do so before KFD has reported the reset. The handler here puts plain memory in
//! their place. The launch then goes nowhere, and the next wait reports the reset. Every other
//! SIGBUS goes to the handler that was there before.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::mapping::Mapping;

/// `MAX_GPU_INSTANCE` of `amdgpu.h`.
const MAX_GPUS: usize = 64;

/// The address and length of each GPU's doorbells. The handler reads them with no lock.
static GUARDED: [OnceLock<(u64, u64)>; MAX_GPUS] = [const { OnceLock::new() }; MAX_GPUS];
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Makes stores to `doorbells` harmless once Linux has taken its pages away.
pub(crate) fn guard(doorbells: &'static Mapping) {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _installing = INSTALLING.lock();
    if let Some(free) = GUARDED.iter().find(|range| range.get().is_none()) {
        free.get_or_init(|| (doorbells.address(), doorbells.size()));
    }
    if PREVIOUS.get().is_some() {
        return;
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler makes only calls that a handler may
    // make.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &mut action);
        PREVIOUS.get_or_init(|| action);
        // The mask and the flags stay, since the previous handler relies on them.
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags |= libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

/// # Safety
///
/// The arguments must be those of a delivery of SIGBUS.
unsafe extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes a valid `siginfo_t`. Its address means something if the signal is a
    // fault's.
    let (is_fault, address) = unsafe {
        (
            (*info).si_code == libc::BUS_ADRERR,
            (*info).si_addr() as u64,
        )
    };
    if is_fault && replace_doorbells_at(address) {
        return;
    }
    let Some(previous) = PREVIOUS.get() else {
        return;
    };
    // SAFETY: the previous handler is called as its flags say that Linux would have called it.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if (*info).si_code <= libc::SI_USER => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => std::mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Returns whether `address` is a doorbell's, and now leads to plain memory.
fn replace_doorbells_at(address: u64) -> bool {
    let mut ranges = GUARDED.iter().map_while(OnceLock::get);
    let Some(&(start, size)) =
        ranges.find(|&&(start, size)| (start..start + size).contains(&address))
    else {
        return false;
    };
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // The system call is made directly, because libraries such as UCX hook `mmap` and take locks in
    // it.
    // SAFETY: the range is a mapping that lasts for ever, and nothing reads a doorbell.
    unsafe { libc::syscall(libc::SYS_mmap, start, size, protection, flags, -1, 0) == start as i64 }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::{AsFd, FromRawFd};

    use super::*;
    use crate::mapping::PAGE;

    /// A mapping past the end of its file, where a store gives SIGBUS as it does to lost doorbells.
    fn lost_pages() -> &'static Mapping {
        // SAFETY: the name is a C string, and the descriptor is new.
        let file = unsafe { File::from_raw_fd(libc::memfd_create(c"doorbells".as_ptr(), 0)) };
        let mapping = Mapping::shared(file.as_fd(), 0, 2 * PAGE).unwrap();
        let address = mapping.address() as *mut c_void;
        // SAFETY: this only lets a child inherit the mapping.
        unsafe { libc::madvise(address, mapping.size() as usize, libc::MADV_DOFORK) };
        Box::leak(Box::new(mapping))
    }

    /// Stores to the second page in a child, and returns the signal that ended that child.
    fn signal_after_store(mapping: &Mapping) -> Option<c_int> {
        let mut status = 0;
        // SAFETY: the child only stores and exits.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                ((mapping.address() + PAGE) as *mut u64).write_volatile(1);
                libc::_exit(0);
            }
            libc::waitpid(child, &mut status, 0);
        }
        libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status))
    }

    #[test]
    fn a_store_to_lost_doorbells_is_harmless_and_any_other_bus_error_is_not() {
        let doorbells = lost_pages();
        let other = lost_pages();
        assert_eq!(signal_after_store(doorbells), Some(libc::SIGBUS));
        guard(doorbells);
        assert_eq!(signal_after_store(doorbells), None);
        assert_eq!(signal_after_store(other), Some(libc::SIGBUS));
    }
}

//! Keeps the simulator's handler for `SIGSEGV` and `SIGBUS` in front of the client's.
//!
//! The simulator needs it to survive a GPU's access to pages that are gone, and to watch the CPU's
//! accesses to VRAM. Faults that are neither go to whatever the client believes it has installed.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGBUS, SIGSEGV, sigaction as Action, siginfo_t, sigset_t};
use nix::errno::Errno;

use crate::client_action::ClientAction;
use crate::membership::{address, joined};

const SIGNALS: [c_int; 2] = [SIGSEGV, SIGBUS];

static CLIENT: [ClientAction; 2] = [const { ClientAction::new() }; 2];
static INSTALLED: AtomicBool = AtomicBool::new(false);

hooks! {
    [sigaction](number: c_int, new: *const Action, old: *mut Action) -> c_int, _next => client_action(number).map(|slot| {
        let previous = new.as_ref().map_or_else(|| slot.get(), |new| slot.replace(new));
        if let Some(old) = old.as_mut() {
            *old = previous;
        }
        Ok(0)
    });
    [signal](number: c_int, handler: usize) -> usize, _next => client_action(number).map(|slot| {
        Ok(slot.replace(&Action { sa_sigaction: handler, ..mem::zeroed() }).sa_sigaction)
    });

    // A fault whose signal is blocked ends the process, so these two never are.
    [pthread_sigmask, sigprocmask](how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int, next =>
        new.as_ref().filter(|_| how != libc::SIG_UNBLOCK && address().is_some()).map(|&(mut set)| {
            SIGNALS.into_iter().for_each(|number| _ = libc::sigdelset(&mut set, number));
            Ok(next(how, &set, old))
        });
}

fn client_action(number: c_int) -> Option<&'static ClientAction> {
    let index = SIGNALS.iter().position(|&ours| ours == number)?;
    INSTALLED.load(Ordering::Acquire).then_some(&CLIENT[index])
}

unsafe fn real_sigaction(number: c_int, new: &Action, old: *mut Action) {
    // SAFETY: the caller passes null or room for the old action.
    unsafe { next!(sigaction: fn(c_int, *const Action, *mut Action) -> c_int)(number, new, old) };
}

pub(crate) fn install() {
    if INSTALLED.load(Ordering::Acquire) {
        return;
    }
    for (number, client) in SIGNALS.into_iter().zip(&CLIENT) {
        let mut previous = client.get();
        let ours = Action {
            sa_sigaction: on_fault as *const () as usize,
            sa_flags: libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER,
            ..previous
        };
        // SAFETY: the handler has the signature for SA_SIGINFO, and `previous` is room for an
        // action.
        unsafe { real_sigaction(number, &ours, &mut previous) };
        client.replace(&previous);
    }
    INSTALLED.store(true, Ordering::Release);
}

unsafe extern "C" fn on_fault(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    const WRITE: i64 = 2;
    const FETCH: i64 = 16;
    let errno = Errno::last();
    // SAFETY: the kernel passes both, and the client's handler has the signature that its flags
    // say.
    unsafe {
        let (address, is_fault) = ((*info).si_addr() as usize, (*info).si_code > 0);
        let registers = &mut *context.cast::<libc::ucontext_t>();
        let cause = registers.uc_mcontext.gregs[libc::REG_ERR as usize];
        let watched = || {
            number == SIGSEGV
                && cause & FETCH == 0
                && joined().is_some_and(|process| process.handle_fault(address, cause & WRITE != 0))
        };
        if is_fault && (watched() || gpu_sim_kernel::recover(address, registers)) {
            return errno.set();
        }
        let action = CLIENT[usize::from(number == SIGBUS)].take_for_delivery();
        match action.sa_sigaction {
            SIG_IGN if !is_fault => {}
            SIG_DFL | SIG_IGN => {
                // A fault happens again on return, and so ends the process where it arose.
                real_sigaction(number, &mem::zeroed(), ptr::null_mut());
                if !is_fault {
                    libc::raise(number);
                }
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int, *mut siginfo_t, *mut c_void)>(
                handler,
            )(number, info, context),
        }
    }
}

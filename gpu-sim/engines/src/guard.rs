//! Survives touching a client's pages that are no longer there.
//!
//! A client may unmap memory that it has given to the GPU, or pass a wild pointer to an ioctl. The
//! access then raises `SIGSEGV`, whose handler calls [`recover`] to leave the guarded call.

use std::arch::naked_asm;
use std::cell::Cell;

thread_local! {
    /// The stack pointer inside the innermost guarded call, or 0.
    static FRAME: Cell<usize> = const { Cell::new(0) };
}

/// Calls `function(argument)`, having stored in `frame` where [`leave`] finds the saved registers.
/// Returns 0, or the value that [`recover`] puts in `rax`.
#[unsafe(naked)]
unsafe extern "C" fn enter(
    argument: *mut u8,
    function: unsafe extern "C" fn(*mut u8),
    frame: *mut usize,
) -> usize {
    naked_asm!(
        "push rbx", "push rbp", "push r12", "push r13", "push r14", "push r15",
        "sub rsp, 8",
        "stmxcsr [rsp]",
        "mov [rdx], rsp",
        "call rsi",
        "xor eax, eax",
        "jmp {leave}",
        leave = sym leave,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn leave() {
    naked_asm!(
        "ldmxcsr [rsp]",
        "add rsp, 8",
        "pop r15",
        "pop r14",
        "pop r13",
        "pop r12",
        "pop rbp",
        "pop rbx",
        "ret"
    )
}

/// Runs `body`, or returns the host address at which it faulted.
///
/// # Safety
///
/// A fault abandons `body` without unwinding: it must hold no lock, and own nothing that has to be
/// dropped, while it touches the client's memory.
pub unsafe fn guarded<T, F: FnOnce() -> T>(body: F) -> Result<T, usize> {
    unsafe extern "C" fn call<T, F: FnOnce() -> T>(state: *mut u8) {
        // SAFETY: `guarded` passes its own state, which outlives the call.
        let (body, result) = unsafe { &mut *state.cast::<(Option<F>, Option<T>)>() };
        *result = body.take().map(|body| body());
    }
    let mut state = (Some(body), None);
    let inverted_address = FRAME.with(|frame| {
        let outer = frame.get();
        // SAFETY: `enter` keeps every register that the C ABI asks it to, on both of its paths.
        let inverted_address =
            unsafe { enter((&raw mut state).cast(), call::<T, F>, frame.as_ptr()) };
        frame.set(outer);
        inverted_address
    });
    state.1.ok_or(!inverted_address)
}

/// Copies bytes that may not be there, or returns the address at which that showed.
///
/// # Safety
///
/// Whatever lies at `to` may be overwritten.
pub unsafe fn copy(from: usize, to: usize, length: usize) -> Result<(), usize> {
    // SAFETY: `memmove` holds nothing, and the caller answers for `to`.
    unsafe {
        guarded(|| {
            libc::memmove(to as *mut _, from as *const _, length);
        })
    }
}

/// Makes the signal return from the guarded call that it interrupted, if there is one.
pub fn recover(address: usize, context: &mut libc::ucontext_t) -> bool {
    const DIRECTION_FLAG: i64 = 1 << 10;
    let frame = FRAME.get();
    if frame != 0 {
        let registers = &mut context.uc_mcontext.gregs;
        registers[libc::REG_RSP as usize] = frame as i64;
        registers[libc::REG_RAX as usize] = !address as i64;
        registers[libc::REG_RIP as usize] = leave as *const () as i64;
        registers[libc::REG_EFL as usize] &= !DIRECTION_FLAG;
    }
    frame != 0
}

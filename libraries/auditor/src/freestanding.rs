//! What compiled Rust expects of the C library and of std, neither of which is here.

use core::arch::global_asm;

/// No code here indexes or unwraps. If it panics all the same, the process stops in plain sight.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: the instruction raises SIGILL.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

// In Rust, the optimiser would turn each of these into a call of itself.
global_asm!(
    ".globl memcpy, memset, memcmp, bcmp, strlen",
    ".hidden memcpy, memset, memcmp, bcmp, strlen",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "bcmp:",
    "memcmp: xchg rsi, rdi; xor eax, eax; mov rcx, rdx; repe cmpsb; seta al; sbb eax, 0; ret",
    "strlen: xor eax, eax; mov rcx, -1; repne scasb; mov rax, -2; sub rax, rcx; ret",
);

//! A stub's symbols, in x86-64 assembly.

/// Makes the symbols of a stub. `library-build-support` writes the one use of it in each.
///
/// A slot first leads to `.Lbind`, for a call that comes before the stub's constructor: from that
/// of a library which uses HIP without linking it, say. `.Lbind` saves the registers that may hold
/// arguments, binds all slots, and then makes the call.
#[macro_export]
macro_rules! stub {
    (FrontEnd $front_end:tt $($name:ident @ $node:literal = $id:literal -> $returns:ident;)*) => {
        use ::std::ffi::c_void;
        use ::std::sync::atomic::AtomicPtr;

        use $crate::{Export, FrontEnd, Returns, Stub};

        const EXPORTS: &[Export] = &[$(Export { id: $id, returns: Returns::$returns }),*];

        unsafe extern "C" {
            /// Defined below, with one slot for each export in the order of `EXPORTS`.
            safe static coxa_stub_slots: [AtomicPtr<c_void>; EXPORTS.len()];
        }

        extern "C" fn bind() {
            Stub { front_end: FrontEnd $front_end, exports: EXPORTS, slots: &coxa_stub_slots }.bind();
        }

        #[used]
        #[unsafe(link_section = ".init_array")]
        static ON_LOAD: extern "C" fn() = bind;

        ::std::arch::global_asm!(
            ".pushsection .data.coxa_stub_slots, \"aw\", @progbits",
            ".balign 8",
            ".globl coxa_stub_slots",
            ".hidden coxa_stub_slots",
            "coxa_stub_slots:",
            $(concat!(".Lslot", $id, ": .quad .Lunbound", $id),)*
            ".popsection",

            ".pushsection .text.coxa_stub_exports, \"ax\", @progbits",
            $(
                concat!(".globl export", $id),
                concat!(".type export", $id, ", @function"),
                concat!("export", $id, ": jmp qword ptr [rip + .Lslot", $id, "]"),
                concat!(".Lunbound", $id, ": lea r11, [rip + .Lslot", $id, "]"),
                "jmp .Lbind",
                concat!(".size export", $id, ", . - export", $id),
                concat!(".symver export", $id, ", ", stringify!($name), "@@", $node, ", remove"),
            )*

            // No call has more than one argument in a vector register. With the return address, seven
            // registers and 16 bytes leave the stack aligned.
            ".Lbind:",
            "push r11", "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9",
            "sub rsp, 16",
            "movups [rsp], xmm0",
            "call {bind}",
            "movups xmm0, [rsp]",
            "add rsp, 16",
            "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi", "pop r11",
            "jmp qword ptr [r11]",
            ".popsection",
            bind = sym bind,
        );
    };
}

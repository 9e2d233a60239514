//! `libhsa-runtime64.so.1`: HSA's names and their version. Each jumps into `libcoxa.so.1`.

include!(concat!(env!("OUT_DIR"), "/stub.rs"));

// AMD's debugger finds the loaded code objects through this `struct r_debug`. All zeros say that
// there is no such list.
std::arch::global_asm!(
    ".pushsection .bss.coxa_r_debug, \"aw\", @nobits",
    ".balign 8",
    ".globl coxa_r_debug",
    ".type coxa_r_debug, @object",
    "coxa_r_debug: .zero 40",
    ".size coxa_r_debug, 40",
    ".symver coxa_r_debug, _amdgpu_r_debug@@ROCR_1, remove",
    ".popsection",
);

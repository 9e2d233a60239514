//! The macros with which a soname's crate makes its symbols. `soname/build.rs` writes their uses.

/// Tells the runtime, as the library loads, which HIP version's ABI it serves.
#[macro_export]
macro_rules! serve_abi {
    ($major:literal) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static ON_LOAD: extern "C" fn() = {
            extern "C" fn on_load() {
                $crate::api::on_load($major);
            }
            on_load
        };
    };
}

/// Exports one name at one version node.
#[macro_export]
macro_rules! export {
    ($name:ident @ $node:literal => $target:ident) => {
        $crate::export!(jump $name, $node, $crate::api::$target);
    };
    ($name:ident @ $node:literal unsupported) => {
        #[allow(non_snake_case)]
        extern "C" fn $name() -> $crate::Status {
            $crate::api::unsupported(stringify!($name))
        }
        $crate::export!(jump $name, $node, $name);
    };
    ($name:ident @ $node:literal forwarded) => {
        // No hiprtc call has more than eight arguments, and all are integers or pointers.
        #[allow(non_snake_case)]
        extern "C" fn $name(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> u64 {
            $crate::api::forward_to_hiprtc(stringify!($name), [a, b, c, d, e, f, g, h])
        }
        $crate::export!(jump $name, $node, $name);
    };
    (jump $name:ident, $node:literal, $target:path) => {
        ::core::arch::global_asm!(
            ".pushsection .text.hip_exports,\"ax\",@progbits",
            concat!(".globl export_", stringify!($name)),
            concat!(".type export_", stringify!($name), ",@function"),
            concat!("export_", stringify!($name), ": jmp {target}"),
            concat!(".size export_", stringify!($name), ", . - export_", stringify!($name)),
            concat!(".symver export_", stringify!($name), ", ", stringify!($name), "@@", $node, ", remove"),
            ".popsection",
            target = sym $target,
        );
    };
}

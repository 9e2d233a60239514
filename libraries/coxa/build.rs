//! Gives the library its soname, its RPATH and the order of its functions.

fn main() -> std::io::Result<()> {
    // hiprtc, which this library opens, asks for `libamdhip64.so`, and must get the one beside it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN");
    library_build_support::order_functions()?;
    library_build_support::name_library("libcoxa.so", "libcoxa.so.1")
}

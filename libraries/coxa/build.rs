//! Gives the library its soname and its RPATH.

fn main() -> std::io::Result<()> {
    // hiprtc, which this library opens, asks for `libamdhip64.so`, and must get the one beside it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN");
    library_build_support::name_library("libcoxa.so", "libcoxa.so.1")
}

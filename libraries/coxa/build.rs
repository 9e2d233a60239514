//! Gives the library its soname.

fn main() -> std::io::Result<()> {
    library_build_support::name_library("libcoxa.so", "libcoxa.so.1")
}

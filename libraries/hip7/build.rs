//! Writes the stub from the declarations of HIP's calls.

fn main() -> std::io::Result<()> {
    library_build_support::hip_stub(7)
}

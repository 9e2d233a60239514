//! Writes the stub from the declarations of HSA's calls.

fn main() -> std::io::Result<()> {
    library_build_support::hsa_stub()
}

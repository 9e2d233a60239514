//! Kernels' names, for messages.

/// A C++ name as its author wrote it. Any other name is returned unchanged.
pub fn demangle(name: &str) -> String {
    if name.starts_with("_Z")
        && let Ok(symbol) = cpp_demangle::Symbol::new(name)
        && let Ok(demangled) = symbol.demangle(&Default::default())
    {
        return demangled;
    }
    name.into()
}

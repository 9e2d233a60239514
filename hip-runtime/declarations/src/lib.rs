//! Reads the declarations of HIP's calls.
//!
//! A call is declared once, by an `#[entry_point]` attribute on the function in
//! `hip-runtime/src/api` that serves it. The build scripts read those attributes here, and make
//! from them the runtime's table of entry points, the symbols and version nodes of each
//! `libamdhip64`, and what `coxa doctor` knows.

mod attribute;

use std::error::Error;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

pub use attribute::{Export, MAJORS, is_entry_point};

/// One name that a `libamdhip64` exports.
#[derive(Hash)]
pub struct Declaration {
    /// The name, its version node and its sonames.
    pub export: Export,
    /// The module of the function that serves it, as a path from `api`.
    pub module: String,
    /// The name of that function.
    pub function: String,
    /// What C gets from it.
    pub returns: Returns,
}

/// What a call returns, as far as it matters when the call cannot be made.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum Returns {
    /// A code that is 0 for success.
    Status,
    /// A C string.
    Text,
    /// A structure that is too large for registers.
    Structure,
    /// A number or nothing.
    Other,
}

impl Returns {
    /// Tells from the name of a function's result type.
    pub fn of(function: &syn::Signature) -> Self {
        let syn::ReturnType::Type(_, result) = &function.output else {
            return Self::Other;
        };
        if let syn::Type::Ptr(_) = **result {
            return Self::Text;
        }
        match type_name(result).as_deref() {
            Some("Result" | "Status" | "HiprtcResult") => Self::Status,
            Some("ChannelFormat") => Self::Structure,
            _ => Self::Other,
        }
    }
}

/// The last word of a type's path: `Out` for `types::Out<u64>`.
pub fn type_name(of: &syn::Type) -> Option<String> {
    match of {
        syn::Type::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

/// For a build script: all declarations under `api`, the directory of the entry points.
///
/// They are sorted by name, and a call's id is its index.
pub fn read(api: &Path) -> Result<Vec<Declaration>, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={}", api.display());
    let mut declarations = Vec::new();
    read_directory(api, "", &mut declarations)?;
    declarations.sort_by(|left, right| left.export.name.cmp(&right.export.name));
    for pair in declarations.windows(2) {
        if pair[0].export.name == pair[1].export.name {
            return Err(format!("{} is declared twice", pair[0].export.name).into());
        }
    }
    Ok(declarations)
}

/// A number on which a stub and `libcoxa.so.1` agree only if they give every call the same id.
pub fn fingerprint(declarations: &[Declaration]) -> u64 {
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    for declaration in declarations {
        declaration.export.hash(&mut hasher);
    }
    hasher.finish()
}

/// `prefix` is the directory's module path with `::` after it, or empty for `api` itself.
fn read_directory(
    directory: &Path,
    prefix: &str,
    found: &mut Vec<Declaration>,
) -> Result<(), Box<dyn Error>> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().display().to_string();
        if path.is_dir() {
            read_directory(&path, &format!("{prefix}{stem}::"), found)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let module = match stem.as_str() {
                "mod" => prefix.trim_end_matches("::").to_string(),
                _ => format!("{prefix}{stem}"),
            };
            let in_file = declarations_in(&fs::read_to_string(&path)?, &module);
            found.extend(in_file.map_err(|error| format!("{}: {error}", path.display()))?);
        }
    }
    Ok(())
}

fn declarations_in(source: &str, module: &str) -> syn::Result<Vec<Declaration>> {
    let mut declarations = Vec::new();
    for item in syn::parse_file(source)?.items {
        let syn::Item::Fn(function) = item else {
            continue;
        };
        for attribute in function
            .attrs
            .iter()
            .filter(|attribute| is_entry_point(attribute))
        {
            let arguments = attribute.meta.require_list()?.tokens.clone();
            declarations.push(Declaration {
                export: Export::parse(arguments, &function.sig.ident)?,
                module: module.into(),
                function: function.sig.ident.to_string(),
                returns: Returns::of(&function.sig),
            });
        }
    }
    Ok(declarations)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_attribute_declares_one_name() {
        let source = r#"
            #[entry_point(node = "4.2")]
            #[entry_point(node = "6.0", sonames = [6, 7], name = hipOther)]
            fn hipCall(hip: Call) -> Result {}

            fn helper() {}
        "#;
        let [plain, alias] = &declarations_in(source, "memory").unwrap()[..] else {
            panic!("expected two declarations");
        };
        assert_eq!(plain.export.name, "hipCall");
        assert_eq!(plain.export.majors, MAJORS);
        assert_eq!(plain.returns, Returns::Status);
        assert_eq!(alias.export.name, "hipOther");
        assert_eq!(alias.export.node, "hip_6.0");
        assert_eq!(alias.export.majors, [6, 7]);
        assert_eq!(alias.function, "hipCall");
    }

    #[test]
    fn a_missing_node_or_an_unknown_soname_is_refused() {
        for arguments in [
            "name = hipOther",
            r#"node = "4.2", sonames = [4]"#,
            r#"node = "4.2", id = 1"#,
        ] {
            let source = format!("#[entry_point({arguments})] fn hipCall() {{}}");
            assert!(declarations_in(&source, "").is_err(), "{arguments}");
        }
    }
}

//! Reads the declarations of HSA's calls.
//!
//! Each public function in `hsa-runtime/src/api` whose name starts with `hsa_` serves the call of
//! that name, and also those that its `#[doc(alias = ...)]` attributes name. The build scripts make
//! from them the C functions, the symbols of `libhsa-runtime64.so.1`, and what `coxa doctor` knows.

use std::error::Error;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use quote::ToTokens;
use syn::{FnArg, Item, ItemFn, LitStr, ReturnType, Visibility};

/// The version of every symbol in AMD's library.
pub const NODE: &str = "ROCR_1";

/// One name that the library exports.
pub struct Declaration {
    /// The name.
    pub name: String,
    /// The module of the function that serves it.
    pub module: String,
    /// The name of that function.
    pub function: String,
    /// Whether its first parameter is an `Hsa`, which C does not see. It then needs `hsa_init`.
    pub needs_init: bool,
    /// Whether it is an `unsafe fn`.
    pub is_unsafe: bool,
    /// The types of its other parameters.
    pub parameters: Vec<String>,
    /// The type of its result.
    pub result: String,
}

impl Declaration {
    /// Whether C gets an `hsa_status_t` from it, or nothing.
    pub fn returns_status(&self) -> bool {
        self.result == "Result"
    }

    /// Whether it does anything but fail.
    pub fn is_supported(&self) -> bool {
        self.module != "unsupported"
    }
}

/// For a build script: all declarations in `api`, the directory of the entry points.
///
/// They are sorted by name, and a call's id is its index.
pub fn read(api: &Path) -> Result<Vec<Declaration>, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={}", api.display());
    let mut declarations = Vec::new();
    for entry in fs::read_dir(api)? {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let module = path.file_stem().unwrap_or_default().display().to_string();
        let in_file = declarations_in(&fs::read_to_string(&path)?, &module);
        declarations.extend(in_file.map_err(|error| format!("{}: {error}", path.display()))?);
    }
    declarations.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(declarations)
}

/// A number on which the stub and `libcoxa.so.1` agree only if they give every call the same id.
pub fn fingerprint(declarations: &[Declaration]) -> u64 {
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    for declaration in declarations {
        declaration.name.hash(&mut hasher);
    }
    hasher.finish()
}

fn declarations_in(source: &str, module: &str) -> syn::Result<Vec<Declaration>> {
    let mut declarations = Vec::new();
    for item in syn::parse_file(source)?.items {
        let Item::Fn(function) = item else { continue };
        let own_name = function.sig.ident.to_string();
        if !own_name.starts_with("hsa_") || !matches!(function.vis, Visibility::Public(_)) {
            continue;
        }
        let mut parameters = Vec::new();
        for parameter in &function.sig.inputs {
            if let FnArg::Typed(parameter) = parameter {
                parameters.push(parameter.ty.to_token_stream().to_string());
            }
        }
        let needs_init = parameters.first().is_some_and(|first| first == "Hsa");
        let ReturnType::Type(_, result) = &function.sig.output else {
            return Err(syn::Error::new_spanned(
                function.sig,
                "it returns no Result",
            ));
        };
        for name in aliases(&function)?.into_iter().chain([own_name.clone()]) {
            declarations.push(Declaration {
                name,
                module: module.into(),
                function: own_name.clone(),
                needs_init,
                is_unsafe: function
                    .sig
                    .to_token_stream()
                    .to_string()
                    .starts_with("unsafe"),
                parameters: parameters[usize::from(needs_init)..].to_vec(),
                result: result.to_token_stream().to_string(),
            });
        }
    }
    Ok(declarations)
}

fn aliases(function: &ItemFn) -> syn::Result<Vec<String>> {
    let mut names = Vec::new();
    for attribute in &function.attrs {
        if attribute.path().is_ident("doc") && attribute.meta.require_list().is_ok() {
            attribute.parse_nested_meta(|alias| {
                names.push(alias.value()?.parse::<LitStr>()?.value());
                Ok(())
            })?;
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_function_declares_its_own_name_and_its_aliases() {
        let source = r#"
            /// Adds.
            #[doc(alias = "hsa_second")]
            pub unsafe fn hsa_first(hsa: Hsa, value: u64) -> Result<i64> {}
            fn hsa_private() -> Result {}
            pub fn helper() {}
        "#;
        let found = declarations_in(source, "signal").unwrap();
        let names: Vec<_> = found.iter().map(|found| found.name.as_str()).collect();
        assert_eq!(names, ["hsa_second", "hsa_first"]);
        assert!(found[0].needs_init && found[0].is_unsafe && !found[0].returns_status());
        assert_eq!(found[0].parameters, ["u64"]);
    }
}

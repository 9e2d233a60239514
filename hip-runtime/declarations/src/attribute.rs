//! The syntax of `#[entry_point(node = "6.0", sonames = [6, 7], name = hipOtherName)]`.

use proc_macro2::TokenStream;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Ident, LitInt, LitStr, Token};

/// The last number of each soname, which is HIP's major version.
pub const MAJORS: [u8; 3] = [5, 6, 7];

/// What one attribute says.
#[derive(Hash)]
pub struct Export {
    /// The symbol. By default it is the function's name.
    pub name: String,
    /// The symbol's version node, such as `hip_4.2`.
    pub node: String,
    /// The sonames that have the symbol. By default all do.
    pub majors: Vec<u8>,
}

/// Whether an attribute is `#[entry_point]`.
pub fn is_entry_point(attribute: &Attribute) -> bool {
    attribute.path().is_ident("entry_point")
}

impl Export {
    /// Parses what stands between the parentheses of an attribute on `function`.
    pub fn parse(arguments: TokenStream, function: &Ident) -> syn::Result<Self> {
        let mut name = function.to_string();
        let mut node = None;
        let mut majors = MAJORS.to_vec();
        let parser = syn::meta::parser(|argument| {
            if argument.path.is_ident("name") {
                name = argument.value()?.parse::<Ident>()?.to_string();
            } else if argument.path.is_ident("node") {
                node = Some(format!(
                    "hip_{}",
                    argument.value()?.parse::<LitStr>()?.value()
                ));
            } else if argument.path.is_ident("sonames") {
                majors = parse_majors(argument.value()?)?;
            } else {
                return Err(argument.error("expected `node`, `sonames` or `name`"));
            }
            Ok(())
        });
        parser.parse2(arguments)?;
        let Some(node) = node else {
            return Err(syn::Error::new(
                function.span(),
                format!("{name} needs a version `node`"),
            ));
        };
        Ok(Self { name, node, majors })
    }
}

fn parse_majors(input: ParseStream<'_>) -> syn::Result<Vec<u8>> {
    let list;
    syn::bracketed!(list in input);
    let mut majors = Vec::new();
    for literal in list.parse_terminated(LitInt::parse, Token![,])? {
        let major = literal.base10_parse()?;
        if !MAJORS.contains(&major) {
            return Err(syn::Error::new(
                literal.span(),
                format!("the sonames are {MAJORS:?}"),
            ));
        }
        majors.push(major);
    }
    Ok(majors)
}

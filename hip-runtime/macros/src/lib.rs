//! The attribute that makes a Rust function a HIP call.

use hip_declarations::{Export, Returns, is_entry_point, type_name};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{FnArg, Ident, ItemFn, Pat, ReturnType, Signature, Type};

/// Declares a name that `libamdhip64` exports, and makes the C function behind it.
///
/// ```ignore
/// #[entry_point(node = "4.2")]
/// #[entry_point(node = "5.2", name = hipStreamQuery_spt)]
/// fn hipStreamQuery(hip: Call, stream: Handle<Stream>) -> Result { .. }
/// ```
///
/// `node` is the symbol's version. `name` is the symbol, if it is not the function's name, and
/// `sonames = [6, 7]` lists the sonames that have it, if not all do.
///
/// The first parameter is not C's. Its type says what the call needs: a `Call` starts the runtime,
/// a `Query` needs a device but opens none, and an `&EntryPoint` needs nothing. A `Result` becomes
/// a `hipError_t` and the thread's last error. Any other result goes to C as it is.
///
/// An entry point that trusts an address or a length is an `unsafe fn`. Its contract is that of
/// HIP's reference, and its body hands that contract on without `unsafe` blocks.
///
/// Beside the function comes a module of the same name with the C function in it, which is generic
/// over the call's id and HIP's major version. `api::table` has one instance for each symbol.
#[proc_macro_attribute]
pub fn entry_point(
    arguments: proc_macro::TokenStream,
    function: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let function = syn::parse_macro_input!(function as ItemFn);
    expand(arguments.into(), function)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

fn expand(arguments: TokenStream, mut function: ItemFn) -> syn::Result<TokenStream> {
    // The build scripts act on what the attributes say. Here a mistake gets a line number.
    Export::parse(arguments, &function.sig.ident)?;
    for attribute in function
        .attrs
        .extract_if(.., |attribute| is_entry_point(attribute))
    {
        Export::parse(
            attribute.meta.require_list()?.tokens.clone(),
            &function.sig.ident,
        )?;
    }
    let module = c_function(&function)?;
    Ok(quote! {
        #[allow(unsafe_op_in_unsafe_fn)]
        #function
        #module
    })
}

/// The module with the C function.
fn c_function(function: &ItemFn) -> syn::Result<TokenStream> {
    let name = &function.sig.ident;
    let (context, parameters) = split_parameters(&function.sig)?;
    let names: Vec<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    let types: Vec<_> = parameters
        .iter()
        .map(|parameter| parameter.of_type)
        .collect();
    let record = parameters.iter().map(Parameter::record);

    let boundary = quote!(crate::api::boundary);
    let body = quote! {
        #[inline(always)]
        |first_argument| unsafe { super::#name(first_argument, #(#names),*) }
    };
    let (result, run) = if returns_result(&function.sig) {
        let run = match type_name(context).as_deref() {
            Some("Call") => quote!(#boundary::call),
            Some("Query") => quote!(#boundary::query),
            _ => quote!(#boundary::anywhere),
        };
        (quote!(-> crate::Status), quote!(#run(entry_point, #body)))
    } else {
        let result = &function.sig.output;
        let after_panic = match Returns::of(&function.sig) {
            Returns::Status => quote!(crate::Status::Unknown.into()),
            _ => quote!(Default::default()),
        };
        (
            quote!(#result),
            quote!(#boundary::plain(entry_point, #after_panic, #body)),
        )
    };
    // An inlined function gets a copy for each symbol, in which the entry point is a constant.
    let inline = function
        .attrs
        .iter()
        .find(|attribute| attribute.path().is_ident("inline"));
    let inline = inline.map_or_else(|| quote!(#[inline(never)]), |attribute| quote!(#attribute));

    Ok(quote! {
        #[allow(unused_imports, unused_unsafe, clippy::undocumented_unsafe_blocks)]
        pub(in crate::api) mod #name {
            use super::*;

            pub unsafe extern "C" fn #name<const ID: u16, const MAJOR: u8>(#(#names: #types),*) #result {
                let entry_point = const { &#boundary::EntryPoint::new(ID, MAJOR) };
                if #boundary::is_observed() {
                    return unsafe { observed(#(#names,)* entry_point) };
                }
                unsafe { enter(#(#names,)* entry_point) }
            }

            // The entry point comes last, so that C's arguments can stay in their registers.
            #inline
            unsafe extern "C" fn enter(
                #(#names: #types,)*
                entry_point: &'static #boundary::EntryPoint,
            ) #result {
                #run
            }

            #[cold]
            #[inline(never)]
            unsafe extern "C" fn observed(
                #(#names: #types,)*
                entry_point: &'static #boundary::EntryPoint,
            ) #result {
                let observation = #boundary::Observation::begin(
                    entry_point,
                    &[#(#record),*],
                    &[#(#boundary::RawArgument::of(&#names)),*],
                );
                let returned = unsafe { enter(#(#names,)* entry_point) };
                observation.end(entry_point);
                returned
            }
        }
    })
}

fn returns_result(function: &Signature) -> bool {
    match &function.output {
        ReturnType::Type(_, result) => type_name(result).as_deref() == Some("Result"),
        ReturnType::Default => false,
    }
}

/// One of C's parameters.
struct Parameter<'a> {
    name: Ident,
    of_type: &'a Type,
}

impl Parameter<'_> {
    /// Its entry in the record of the call's arguments.
    fn record(&self) -> TokenStream {
        let name = &self.name;
        let label = name.to_string();
        // `Address` is another name for `u64`, so no trait can tell the two apart.
        if type_name(self.of_type).as_deref() == Some("Address") {
            quote!((#label, crate::api::boundary::Value::Pointer(#name)))
        } else {
            quote!((#label, crate::api::boundary::Argument::value(&#name)))
        }
    }
}

/// The type of the first parameter, and C's parameters.
fn split_parameters(function: &Signature) -> syn::Result<(&Type, Vec<Parameter<'_>>)> {
    let mut inputs = function.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(input),
        FnArg::Receiver(_) => None,
    });
    let Some(context) = inputs.next() else {
        let message = "the first parameter must be a `Call`, a `Query` or an `&EntryPoint`";
        return Err(syn::Error::new_spanned(function, message));
    };
    let mut parameters = Vec::new();
    for input in inputs {
        let Pat::Ident(pattern) = &*input.pat else {
            return Err(syn::Error::new_spanned(
                input,
                "a C parameter needs a name, for the log",
            ));
        };
        let of_type = &*input.ty;
        if quote!(#of_type).to_string().contains("& mut") {
            return Err(syn::Error::new_spanned(
                input,
                "C's pointers may alias: use `Out` or `InOut`",
            ));
        }
        let name = format_ident!("{}", pattern.ident.to_string().trim_start_matches('_'));
        parameters.push(Parameter { name, of_type });
    }
    Ok((&context.ty, parameters))
}

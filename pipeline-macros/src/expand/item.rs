//! Rewrites the user's own item.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Attribute, FnArg, GenericParam, Visibility};

use super::parameter::argument_names;
use crate::model::Component;
use crate::parse::{Block, Function};

/// The user's item after expansion.
pub struct ExpandedItem {
    /// The code that takes the item's place.
    pub outer: TokenStream,
    /// The code that goes into the anonymous `const`, among the generated items.
    pub inner: TokenStream,
    /// The type that is the component.
    pub ty: TokenStream,
    /// The path of the user's function.
    pub callee: TokenStream,
}

/// Turns a function into a constructor `fn name() -> Hidden`, and moves the original into the anonymous `const`. The
/// component cannot be a unit struct called `name`, because that would break every `let name`.
pub fn function(component: &Component, function: &Function) -> ExpandedItem {
    let Function { attributes, visibility, signature, .. } = function;
    let syn::Signature { ident: name, asyncness, output, .. } = signature;
    let hidden = format_ident!("__{}_{}", name, component.family.attribute(), span = Span::call_site());
    let generics = component.generics();
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let turbofish = type_generics.as_turbofish();
    let type_parameters: Vec<_> = generics.type_params().map(|param| &param.ident).collect();
    let mut field = TokenStream::new();
    let mut value = TokenStream::new();
    if !type_parameters.is_empty() {
        field = quote!(of: ::core::marker::PhantomData<fn(#(&#type_parameters),*)>);
        value = quote!(of: ::core::marker::PhantomData);
    }

    // The attributes that users of the name see go on the constructor, and the others stay on the original.
    let is = |attribute: &Attribute, name| attribute.path().is_ident(name);
    let (outward, inward): (Vec<_>, Vec<_>) =
        attributes.iter().cloned().partition(|attribute| is(attribute, "doc") || is(attribute, "deprecated"));
    let allowed: Vec<_> = attributes.iter().filter(|attribute| is(attribute, "allow")).collect();
    let original = Function { attributes: inward, visibility: Visibility::Inherited, ..function.clone() };

    // Spanned to the name, so that an unused component is reported as dead code.
    let constructor = quote_spanned! {name.span()=>
        #(#outward)* #(#allowed)*
        #visibility fn #name #impl_generics () -> #hidden #type_generics #where_clause {
            #hidden { #value }
        }
    };
    let outer = quote! {
        #constructor

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #hidden #impl_generics #where_clause { #field }
    };

    let lifetimes = signature.generics.params.iter().filter(|param| matches!(param, GenericParam::Lifetime(_)));
    let types = signature.inputs.iter().filter_map(|argument| match argument {
        FnArg::Typed(argument) => Some(&argument.ty),
        FnArg::Receiver(_) => None,
    });
    let arguments = argument_names(signature.inputs.len());
    let wait = asyncness.map(|_| quote!(.await));
    let lints = signature_lints();
    let inner = quote! {
        #lints
        #original

        #(#allowed)*
        impl #impl_generics #hidden #type_generics #where_clause {
            /// Calls the function with plain arguments.
            #[inline]
            #[allow(dead_code)]
            #lints
            #visibility #asyncness fn call<#(#lifetimes),*>(self, #(#arguments: #types),*) #output {
                #name #turbofish (#(#arguments),*) #wait
            }
        }
    };
    ExpandedItem { outer, inner, ty: quote!(#hidden #type_generics), callee: quote!(#name #turbofish) }
}

/// Writes an `impl` block back without the attributes of its parameters.
pub fn block(Block { attributes, generics, ty, methods, functions, rest }: &Block) -> ExpandedItem {
    let (impl_generics, _, where_clause) = generics.split_for_impl();
    let lints = signature_lints();
    let outer = quote! {
        #(#attributes)*
        impl #impl_generics #ty #where_clause {
            #rest
            #(#functions)*
            #(#lints #methods)*
        }
    };
    let method = methods.first().map(|method| &method.signature.ident);
    ExpandedItem { outer, inner: TokenStream::new(), ty: ty.to_token_stream(), callee: quote!(Self::#method) }
}

/// Turns off the lints that would advise another signature. A parameter is looked up by its type, so `&String` is not
/// the same as `&str`.
pub fn signature_lints() -> TokenStream {
    quote!(#[allow(clippy::ptr_arg, clippy::borrowed_box, clippy::trivially_copy_pass_by_ref, clippy::too_many_arguments)])
}

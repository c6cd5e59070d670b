//! The user's own item, as it stands after expansion.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Attribute, FnArg, GenericParam, Visibility};

use super::argument_names;
use crate::model::Component;
use crate::parse::{Block, Function};

pub struct Written {
    /// What takes the item's place.
    pub outer: TokenStream,
    /// What stands among the generated items.
    pub inner: TokenStream,
    /// The type that is the component.
    pub ty: TokenStream,
    /// The path of the user's function.
    pub callee: TokenStream,
}

/// A function becomes `fn name() -> Hidden`, and moves out of sight. A unit struct called `name` would break every
/// `let name`.
pub fn function(component: &Component, function: &Function) -> Written {
    let Function { attributes, visibility, signature, .. } = function;
    let syn::Signature { ident: name, asyncness, output, .. } = signature;
    let hidden = format_ident!("__{}_{}", name, component.family.attribute(), span = Span::call_site());
    let generics = component.generics();
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let turbofish = type_generics.as_turbofish();
    let type_parameters = Vec::from_iter(generics.type_params().map(|param| &param.ident));
    let (field, value) = (!type_parameters.is_empty())
        .then(|| {
            (
                quote!(of: ::core::marker::PhantomData<fn(#(&#type_parameters),*)>),
                quote!(of: ::core::marker::PhantomData),
            )
        })
        .unzip();

    let is = |attribute: &Attribute, name| attribute.path().is_ident(name);
    let (outward, inward): (Vec<_>, Vec<_>) =
        attributes.iter().cloned().partition(|it| is(it, "doc") || is(it, "deprecated"));
    let allowed = Vec::from_iter(attributes.iter().filter(|attribute| is(attribute, "allow")));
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
    Written { outer, inner, ty: quote!(#hidden #type_generics), callee: quote!(#name #turbofish) }
}

pub fn block(Block { attributes, generics, ty, methods, rest }: &Block) -> Written {
    let (impl_generics, _, where_clause) = generics.split_for_impl();
    let lints = signature_lints();
    let outer = quote! {
        #(#attributes)*
        impl #impl_generics #ty #where_clause {
            #rest
            #(#lints #methods)*
        }
    };
    let method = methods.first().map(|method| &method.signature.ident);
    Written { outer, inner: TokenStream::new(), ty: ty.to_token_stream(), callee: quote!(Self::#method) }
}

/// A parameter's type is what it is looked up by, so `&String` is not the same as `&str`.
fn signature_lints() -> TokenStream {
    quote!(#[allow(clippy::ptr_arg, clippy::borrowed_box, clippy::trivially_copy_pass_by_ref, clippy::too_many_arguments)])
}

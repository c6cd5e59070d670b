//! Expands `#[steps]`: an `impl` block in which several methods are components that share one value.
//!
//! Each marked method becomes a constructor, which returns a hidden type that holds an `Arc` of the value. That type
//! gets a block with one method, and the block is compiled like any other annotated one.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Error, FnArg, Ident, Meta, Pat, Visibility, parse_quote};

use crate::expand::signature_lints;
use crate::model::{Family, is_source};
use crate::parse::{Block, Function, Item};
use crate::syntax::{last_segment, replace_self};
use crate::validate::is_shared;

/// Rewrites the block, and generates a component for each of its marked methods. Any errors follow that code.
pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(Item::Block(block)) = syn::parse2(item.clone()) else {
        let error = Error::new(Span::call_site(), "`#[steps]` goes on the type's own `impl` block");
        return [item, error.to_compile_error()].into_iter().collect();
    };
    let mut errors = Vec::new();
    let mut methods = TokenStream::new();
    let mut components = TokenStream::new();
    for mut method in block.functions.iter().chain(&block.methods).cloned() {
        let Some((family, options)) = take_component_attribute(&mut method.attributes) else {
            if let Some(source) = take_sources(&mut method).first() {
                let message = "only a component takes arguments from the run; mark this method `#[step]`, \
                    `#[sink]` or `#[initializer]`";
                errors.push(Error::new_spanned(source, message));
            }
            method.to_tokens(&mut methods);
            continue;
        };
        if method.signature.receiver().is_none() {
            let message =
                "a component in a `#[steps]` block takes `&self`; add that, or move the function out of the block";
            errors.push(Error::new_spanned(&method.signature.ident, message));
            method.signature.inputs.insert(0, parse_quote!(&self));
        }
        let expanded = expand_method(&block, method, family, options);
        methods.extend(expanded.in_block);
        components.extend(expanded.beside_block);
    }
    if components.is_empty() && errors.is_empty() {
        let message = "mark at least one `&self` method of this block `#[step]`, `#[sink]` or `#[initializer]`";
        errors.push(Error::new_spanned(&block.ty, message));
    }
    if !options.is_empty() {
        errors.push(Error::new_spanned(options, "`#[steps]` takes no options; put them on each method's attribute"));
    }
    let errors = errors.iter().map(Error::to_compile_error);
    let Block { attributes, generics, ty, rest, .. } = &*block;
    let (impl_generics, _, where_clause) = generics.split_for_impl();
    quote! {
        #(#attributes)*
        impl #impl_generics #ty #where_clause { #rest #methods }
        #components
        #(#errors)*
    }
}

/// Removes and returns the attributes that say where the method's arguments come from.
fn take_sources(method: &mut Function) -> Vec<Attribute> {
    let mut sources = Vec::new();
    for argument in &mut method.signature.inputs {
        if let FnArg::Typed(argument) = argument {
            sources.extend(argument.attrs.extract_if(.., |attribute| is_source(attribute)));
        }
    }
    sources
}

/// Removes a method's `#[step]`, `#[sink]` or `#[initializer]`, and returns its family and its options.
fn take_component_attribute(attributes: &mut Vec<Attribute>) -> Option<(Family, TokenStream)> {
    let (index, family) = attributes.iter().enumerate().find_map(|(index, attribute)| {
        let name = &attribute.path().segments.last()?.ident;
        let families = [Family::Initializer, Family::Step, Family::Sink];
        Some((index, families.into_iter().find(|family| name == family.attribute())?))
    })?;
    match attributes.remove(index).meta {
        Meta::List(list) => Some((family, list.tokens)),
        _ => Some((family, TokenStream::new())),
    }
}

/// The code for one marked method.
struct ExpandedMethod {
    /// The constructor and the user's method, under a hidden name.
    in_block: TokenStream,
    /// The hidden type, and what makes it a component.
    beside_block: TokenStream,
}

fn expand_method(block: &Block, mut method: Function, family: Family, options: TokenStream) -> ExpandedMethod {
    let name = method.signature.ident.clone();
    let type_name = last_segment(&block.ty).map(|(name, _)| name.unraw().to_string()).unwrap_or_default();
    let hidden = format_ident!("__{type_name}_{}_{}", name, family.attribute(), span = Span::call_site());
    let renamed = format_ident!("__{}", name, span = Span::call_site());
    let (impl_generics, type_generics, where_clause) = block.generics.split_for_impl();
    let ty = &block.ty;

    let is = |attribute: &Attribute, name| attribute.path().is_ident(name);
    let cfgs: Vec<_> = method.attributes.iter().filter(|attribute| is(attribute, "cfg")).cloned().collect();
    let outward: Vec<_> =
        method.attributes.extract_if(.., |attribute| is(attribute, "doc") || is(attribute, "deprecated")).collect();
    let visibility = std::mem::replace(&mut method.visibility, Visibility::Inherited);

    let forwarder = replace_self(forwarding_method(&method, &renamed), ty);
    let component = quote!(impl #impl_generics #hidden #type_generics #where_clause { #visibility #forwarder });
    let component = crate::compile(family, replace_self(options, ty), component, Some(name.clone()));

    method.signature.ident = renamed;
    take_sources(&mut method);
    let lints = signature_lints();
    let in_block = quote! {
        #(#cfgs)* #(#outward)*
        #visibility fn #name(self: &::std::sync::Arc<Self>) -> #hidden #type_generics {
            #hidden(::std::sync::Arc::clone(self))
        }

        #lints
        #method
    };
    let beside_block = quote! {
        #(#cfgs)*
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #hidden #impl_generics (::std::sync::Arc<#ty>) #where_clause;

        #(#cfgs)*
        const _: () = { #component };
    };
    ExpandedMethod { in_block, beside_block }
}

/// Generates the hidden type's method `call`, which has the signature of `method` and calls that as `renamed`.
fn forwarding_method(method: &Function, renamed: &Ident) -> TokenStream {
    let mut signature = method.signature.clone();
    signature.ident = Ident::new("call", signature.ident.span());
    let mut receiver = TokenStream::new();
    let mut arguments = Vec::new();
    for (index, argument) in signature.inputs.iter_mut().enumerate() {
        match argument {
            FnArg::Receiver(this) => receiver = this.self_token.to_token_stream(),
            FnArg::Typed(argument) => {
                // A parameter keeps its name, which messages show and under which a durable sink stores it.
                let name = match &*argument.pat {
                    Pat::Ident(pattern) => pattern.ident.clone(),
                    _ => format_ident!("argument{index}", span = Span::mixed_site()),
                };
                *argument.pat = parse_quote!(#name);
                arguments.push(name);
            }
        }
    }
    // Another receiver is refused when the component is validated, and forwarding it would cause a second error.
    if !signature.receiver().is_some_and(is_shared) {
        return quote!(#[allow(unused)] #signature { ::core::unreachable!() });
    }
    let wait = signature.asyncness.map(|_| quote!(.await));
    quote!(#signature { #receiver.0.#renamed(#(#arguments),*) #wait })
}

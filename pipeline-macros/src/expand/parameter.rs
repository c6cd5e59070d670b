//! Writes the code for one parameter.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use crate::model::{Component, Family, Form, Parameter, Source};
use crate::returns::{assertion, is_generic, without_self};

/// Generates the expression that fetches argument number `index` from `call`. For a `Batch`, that is one member's.
pub fn fetch(call: &Ident, index: usize, Parameter { source, form, ty, written, .. }: &Parameter) -> TokenStream {
    let span = written.span();
    let optional = match (source, form) {
        (Source::Input, _) => return quote_spanned!(span=> __p::input::<#ty>(#call, #index)?),
        (Source::Context(key), _) => quote_spanned!(span=> __p::context::<#ty>(#call, #index, #key)?),
        (Source::Run, _) => quote_spanned!(span=> <#ty as ::pipeline::FromRun>::from_run(#call)?),
        (_, Form::Required | Form::Batch) => return quote_spanned!(span=> __p::required::<#ty>(#call, #index)?),
        (_, Form::Optional) => return quote_spanned!(span=> __p::optional::<#ty>(#call, #index)?),
        (_, Form::All) => return quote_spanned!(span=> __p::all::<#ty>(#call, #index)?),
    };
    if matches!(form, Form::Required | Form::Batch) {
        quote!(__p::present(#call, #index, #optional)?)
    } else {
        optional
    }
}

/// Generates the parameter's `pipeline::Parameter`.
pub fn description(Parameter { name, source, form, ty, written }: &Parameter) -> TokenStream {
    let source = match source {
        Source::Input => quote!(Input),
        Source::Current(name) => {
            let name = optional(name.as_ref());
            quote!(Current(#name))
        }
        Source::Latest(name) => {
            let name = optional(name.as_ref());
            quote!(Latest(#name))
        }
        Source::State => quote!(State),
        Source::Payload => quote!(Payload),
        Source::Object => quote!(Object),
        Source::Context(key) => quote!(Context(#key)),
        Source::Run => {
            quote_spanned!(written.span()=> Run { reads_results: <#ty as ::pipeline::FromRun>::READS_RESULTS })
        }
    };
    let quantity = match form {
        Form::Required | Form::Batch => quote!(One),
        Form::Optional => quote!(Optional),
        Form::All => quote!(Many),
    };
    let is_batch = *form == Form::Batch;
    quote! {
        ::pipeline::Parameter {
            name: #name,
            source: ::pipeline::Source::#source,
            quantity: ::pipeline::Quantity::#quantity,
            ty: ::pipeline::Type::of::<#ty>(),
            is_batch: #is_batch,
        }
    }
}

/// Generates the type that stands for the parameter in the component's list of arguments.
pub fn argument_type(Parameter { source, form, ty, .. }: &Parameter) -> TokenStream {
    let shape = match form {
        Form::Required | Form::Batch => quote!(::pipeline::types::shape::One<#ty>),
        Form::Optional => quote!(::pipeline::types::shape::Maybe<#ty>),
        Form::All => quote!(::pipeline::types::shape::Several<#ty>),
    };
    match source {
        Source::Input => quote!(::pipeline::types::argument::Input<#ty>),
        Source::State => quote!(::pipeline::types::argument::State<#ty>),
        Source::Context(_) => quote!(::pipeline::types::argument::ContextEntry<#ty>),
        Source::Run => quote!(::pipeline::types::argument::Supplied<#shape>),
        _ => quote!(::pipeline::types::argument::Fetched<#shape>),
    }
}

/// Generates a check that a parameter without an attribute is not `&Output`, unless the component is a sink.
pub fn output_check(component: &Component, parameter: &Parameter) -> Option<TokenStream> {
    let ty = without_self(component, parameter.ty.to_token_stream());
    let is_generic = is_generic(component, ty.clone());
    if component.family == Family::Sink || !matches!(parameter.source, Source::Run) || is_generic {
        return None;
    }
    let message = "only a sink can take `&Output`, as it exists once the steps have ended; take `&Results`";
    let check = assertion(&parameter.written, quote!(!__p::TypeProbe::<#ty>::IS_OUTPUT), message);
    Some(quote!(const _: () = #check;))
}

/// Generates an `Option` expression.
pub fn optional(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or(quote!(::core::option::Option::None), |value| quote!(::core::option::Option::Some(#value)))
}

/// Returns names for the arguments that cannot clash with the user's own.
pub fn argument_names(count: usize) -> Vec<Ident> {
    (0..count).map(|index| format_ident!("argument{index}", span = Span::mixed_site())).collect()
}

//! Writes the function through which a stream calls a component directly on a record.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use super::{Generator, is_async};
use crate::model::{Family, Source};
use crate::parse::Item;
use crate::returns::{BatchReturns, Returns};

impl Generator<'_> {
    /// Adds a direct function to the expression `declared`, if the component takes one `#[input]` and otherwise only
    /// `#[state]`. An async or batched sink gets none, because it has to go on if its caller leaves.
    pub(super) fn with_direct(&self, declared: TokenStream) -> TokenStream {
        let Self { component, parameters, returns: Returns { splitter, shape, batch, .. }, .. } = self;
        let mut others = parameters.iter().filter(|parameter| !matches!(parameter.source, Source::State));
        let (Some(callee), Some(only), None) = (&self.callee, others.next(), others.next()) else { return declared };
        let is_inline = !is_async(component) && batch.is_none();
        let fits_family = component.family == Family::Step || (component.family == Family::Sink && is_inline);
        if !matches!(only.source, Source::Input) || !fits_family {
            return declared;
        }

        let input = Ident::new("input", Span::mixed_site());
        let arguments = Ident::new("_arguments", Span::mixed_site());
        let passed = parameters.iter().enumerate().map(|(index, parameter)| match (&parameter.source, &parameter.ty) {
            (Source::State, ty) => quote!(#arguments.state::<#ty>(#index)),
            _ => quote!(#input),
        });
        let (receiver, this) = match component.item {
            Item::Function(_) => (None, quote!(::core::option::Option::None)),
            Item::Block(_) => {
                (Some(quote!(#arguments.receiver::<Self>(),)), quote!(::core::option::Option::Some(this)))
            }
        };
        let wait = is_async(component).then(|| quote_spanned!(self.span()=> .await));
        let output = component.function().map_or(self.span(), |function| function.signature.output.span());
        let returned = Ident::new("returned", Span::mixed_site().located_at(output));
        let converted = quote_spanned!(output=> __p::convert_error(#splitter::split(#returned)));
        let call = quote!(let #returned = #callee(#receiver #(#passed),*) #wait;);
        let in_future = |body| quote_spanned!(self.span()=> __p::inline_or_box(async move { #body }));
        let (variant, body) = match batch {
            Some(BatchReturns { splitter, answers }) => {
                let members = Ident::new("members", Span::mixed_site());
                let all = quote_spanned!(output=> __p::convert_error(#splitter::split(#returned))?);
                let body = quote! {
                    let #members = #input.len();
                    #call
                    let #returned = #answers::into_answers(#all, #members).into_iter();
                    ::core::result::Result::Ok(#returned.map(|#returned| #converted).collect())
                };
                (quote!(Batched), in_future(body))
            }
            None if is_async(component) => (quote!(Async), in_future(quote!(#call #converted))),
            None => (quote!(sync), quote!({ #call #converted })),
        };
        let ty = &only.ty;
        quote!(__p::direct!(#declared, #this, __p::DirectFunction::<#ty, #shape>::#variant(|#input, #arguments| #body)))
    }
}

//! Writes the invocation of a batched component.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use super::parameter::{argument_names, fetch};
use super::{Generator, is_async};
use crate::model::{Form, Source};
use crate::parse::Item;
use crate::returns::{BatchReturns, Returns};

impl Generator<'_> {
    /// Generates the impl of `InvokeBatch`, which checks a member, calls the function and divides its answers.
    pub(super) fn batch_invocation(&self, callee: &TokenStream, batch: &BatchReturns) -> TokenStream {
        let Self { component, parameters, ty, returns: Returns { splitter, .. }, .. } = self;
        let member = Ident::new("member", Span::mixed_site());
        let members = Ident::new("members", Span::mixed_site());
        let names = argument_names(parameters.len());

        let fetched: Vec<_> =
            parameters.iter().enumerate().map(|(index, parameter)| fetch(&member, index, parameter)).collect();
        let gathered = parameters.iter().zip(&fetched).map(|(parameter, fetched)| {
            let each = quote!(|#member| ::core::result::Result::Ok(#fetched));
            match (parameter.form, &parameter.source) {
                // A `FromRun` value is made for the call, so the batch borrows from a vector of them.
                (Form::Batch, Source::Run) => quote!(__p::gather::<_, ::std::vec::Vec<_>>(#members, #each)?),
                (Form::Batch, _) => quote!(__p::gather::<_, ::pipeline::Batch<'_, _>>(#members, #each)?),
                _ => quote!({ let #member = &#members[0]; #fetched }),
            }
        });
        let passed = parameters.iter().zip(&names).map(|(parameter, name)| match parameter.source {
            Source::Run => quote!(::pipeline::Batch::from(&#name)),
            _ => quote!(#name),
        });
        let receiver = matches!(component.item, Item::Block(_)).then(|| quote!(self,));
        let wait = is_async(component).then(|| quote_spanned!(self.span()=> .await));
        let output = component.function().map_or(self.span(), |function| function.signature.output.span());
        let returned = Ident::new("returned", Span::mixed_site().located_at(output));
        let (batch_splitter, answers) = (&batch.splitter, &batch.answers);
        let erased = quote_spanned!(output=> __p::erase(#batch_splitter::split(#returned)));
        let erased_answer = quote_spanned!(output=> __p::erase(#splitter::split(#returned)));
        let future = quote_spanned! {self.span()=>
            __p::inline_or_box(async move {
                #(let #names = #gathered;)*
                let #returned = #callee(#receiver #(#passed),*) #wait;
                #erased
            })
        };

        let generics = self.generics();
        let (impl_generics, _, where_clause) = generics.split_for_impl();
        let outcome = Ident::new("outcome", Span::mixed_site());
        let answer = quote!(::core::result::Result<::pipeline::Outcome, ::pipeline::Error>);
        quote! {
            impl #impl_generics __p::InvokeBatch for #ty #where_clause {
                fn check(&self, #member: &::pipeline::Call<'_>) -> ::core::result::Result<(), ::pipeline::Error> {
                    #(let _ = #fetched;)*
                    ::core::result::Result::Ok(())
                }

                #[allow(clippy::needless_question_mark)]
                fn invoke<'__a>(&'__a self, #members: &'__a [::pipeline::Call<'__a>]) -> __p::Invocation<'__a> {
                    #future
                }

                fn answers(
                    &self,
                    #outcome: ::pipeline::Outcome,
                    #members: usize,
                ) -> ::core::result::Result<::std::vec::Vec<#answer>, ::pipeline::Type> {
                    #answers::divide(#outcome, #members, |#returned| #erased_answer)
                }
            }
        }
    }
}

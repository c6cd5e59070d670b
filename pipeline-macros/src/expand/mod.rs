//! Writes the code for a component.
//!
//! `item` rewrites the user's own item, and `parameter` writes the pieces for each parameter. [`Generator`] puts these
//! together with two additions: a declaration, through which the builder learns the signature and options, and an
//! invocation, which fetches the arguments and calls the user's function. `batch` writes the invocation of a batched
//! component, and `direct` the function that streams call without a run.

mod batch;
mod direct;
mod item;
mod parameter;

use item::ExpandedItem;
pub use item::signature_lints;
use parameter::{argument_names, argument_type, description, fetch, optional, output_check};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use crate::model::{Component, Family, Form, Parameter, Source};
use crate::parse::Item;
use crate::returns::{Returns, without_self};

/// Generates the item itself, and the impls that make it a component. If the item is not valid the impls do nothing,
/// but they still keep its uses from causing more errors.
pub fn component(component: &Component, returns: Returns, is_valid: bool) -> TokenStream {
    let ExpandedItem { outer, inner, ty, callee } = match &component.item {
        Item::Function(function) if function.signature.receiver().is_some() => return function.to_token_stream(),
        Item::Function(function) => item::function(component, function),
        Item::Block(block) => item::block(block),
    };
    let parameters = if is_valid { &component.parameters[..] } else { &[] };
    let generator = Generator { component, parameters, returns, ty, callee: is_valid.then_some(callee) };
    let declaration = generator.declaration();
    let invocation = match (&generator.callee, &generator.returns.batch) {
        (Some(callee), Some(batch)) => generator.batch_invocation(callee, batch),
        _ => generator.invocation(),
    };
    let output_checks = parameters.iter().filter_map(|parameter| output_check(component, parameter));
    let items = &generator.returns.items;
    let offer = match &component.item {
        Item::Function(function) if is_valid && component.generics().params.is_empty() => {
            let (name, ty) = (&function.signature.ident, &generator.ty);
            Some(quote!(::pipeline::__private::offer!(#name, #ty);))
        }
        _ => None,
    };
    quote! {
        #outer
        #offer

        #[allow(clippy::multiple_bound_locations)]
        const _: () = {
            use ::pipeline::__private::{self as __p, ProbeDefaults as _};
            #inner
            #items
            #(#output_checks)*
            #declaration
            #invocation
        };
    }
}

/// Generates the impls for one component.
struct Generator<'a> {
    component: &'a Component,
    parameters: &'a [Parameter],
    returns: Returns,
    /// The type that is the component.
    ty: TokenStream,
    /// The path of the user's function, or `None` if the component is not valid.
    callee: Option<TokenStream>,
}

impl Generator<'_> {
    /// Generates the signature as a constant.
    fn constant(&self) -> TokenStream {
        let component = self.component;
        let (default_id, span) = component.default_id();
        let id = component.setting("id").map_or(default_id.to_token_stream(), ToTokens::to_token_stream);
        let name = optional(component.setting("name"));
        let location = quote_spanned!(span=> ::pipeline::Location { file: ::core::file!(), line: ::core::line!() });
        let descriptions = self.parameters.iter().map(description);
        let family = self.family();
        let is_async = is_async(component);
        let Returns { shape, checks, .. } = &self.returns;
        quote! {
            const DECLARATION: &'static __p::Declaration = {
                #checks
                &__p::Declaration {
                    id: #id,
                    name: #name,
                    family: ::pipeline::Family::#family,
                    is_async: #is_async,
                    parameters: &[#(#descriptions),*],
                    returns: __p::Returns::of::<#shape>(),
                    location: #location,
                }
            };
        }
    }

    /// Generates the impls that give the builder the component, with the attribute's options.
    fn declaration(&self) -> TokenStream {
        let Self { component, ty, returns: Returns { shape, .. }, .. } = self;
        let generics = self.generics();
        let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
        let turbofish = type_generics.as_turbofish();
        let family = self.family();
        let mut arguments = quote!(());
        for parameter in self.parameters.iter().rev() {
            let first = without_self(component, argument_type(parameter));
            arguments = quote!((#first, #arguments));
        }
        let types = quote!(::pipeline::types::family::#family, #shape, #arguments);

        let callable = match component.item {
            Item::Function(_) => quote!(Function(__invoke #turbofish)),
            Item::Block(_) => quote!(Object(this.clone())),
        };
        let body = if self.callee.is_some() && self.returns.batch.is_some() {
            match component.item {
                Item::Function(_) => quote!(Batched(::std::sync::Arc::new(self))),
                Item::Block(_) => quote!(Batched(this.clone())),
            }
        } else if is_async(component) {
            quote!(Async(__p::AsyncBody::#callable))
        } else {
            quote!(Sync(__p::SyncBody::#callable))
        };
        let mut declared = quote!(::pipeline::Component::annotated(<Self as __p::Declare<_, _, _>>::DECLARATION, __p::ComponentBody::#body));
        declared = self.with_codecs(self.with_direct(declared));
        if !component.settings.is_empty() {
            let mut configured = quote!(component);
            for (option, setting) in &component.settings {
                let method = Ident::new(option.method, setting.key.span());
                let value = &setting.value;
                configured =
                    quote_spanned!(setting.key.span()=> ::pipeline::IntoComponent::#method(#configured, #value));
            }
            declared = quote!(let component: ::pipeline::Component<#types> = #declared; #configured.into_defaults());
        }

        let mut shared = None;
        if let Item::Block(_) = component.item {
            shared = Some(quote! {
                impl #impl_generics __p::DeclareShared<#types> for #ty #where_clause {
                    fn declare(this: ::std::sync::Arc<Self>) -> ::pipeline::Component<#types> {
                        #declared
                    }
                }
            });
            declared = quote!(__p::DeclareShared::declare(::std::sync::Arc::new(self)));
        }
        let constant = self.constant();
        let registration =
            quote!(__p::inventory::submit!(__p::Registration(<#ty as __p::Declare<_, _, _>>::DECLARATION)););
        let registration = generics.params.is_empty().then_some(registration);
        quote! {
            impl #impl_generics __p::Declare<#types> for #ty #where_clause {
                #constant

                fn declare(self) -> ::pipeline::Component<#types> {
                    #declared
                }
            }
            #shared
            #registration
        }
    }

    /// Adds to the expression `declared` the codecs with which a resumable run saves results and objects, where their
    /// types allow that.
    fn with_codecs(&self, declared: TokenStream) -> TokenStream {
        let Self { component, parameters, returns: Returns { shape, .. }, .. } = self;
        let mut declared = declared;
        if component.family != Family::Sink && self.callee.is_some() {
            declared = quote!(__p::codec!(#declared, with_result_codec, #shape));
        }
        if let Some(Parameter { ty, .. }) =
            parameters.iter().find(|parameter| matches!(parameter.source, Source::Object))
        {
            declared = quote!(__p::codec!(#declared, with_object_codec, ::pipeline::types::shape::One<#ty>));
        }
        declared
    }

    /// Generates what the runtime calls: `fn __invoke` for a function, and an impl for a block.
    fn invocation(&self) -> TokenStream {
        let Self { component, ty, .. } = self;
        let call = Ident::new("call", Span::mixed_site());
        let statements =
            self.callee.as_ref().map_or(quote!(::core::unreachable!()), |callee| self.statements(&call, callee));
        let (invoke, output, body) = if is_async(component) {
            let future = quote_spanned!(self.span()=> __p::inline_or_box(async move { #statements }));
            (quote!(InvokeAsync), quote!(__p::Invocation<'__a>), future)
        } else {
            (quote!(Invoke), quote!(::core::result::Result<::pipeline::Outcome, ::pipeline::Error>), statements)
        };

        let generics = self.generics();
        let (impl_generics, _, where_clause) = generics.split_for_impl();
        let (lifetime, borrowed) =
            if is_async(component) { (quote!('__a,), quote!('__a)) } else { (quote!(), quote!('_)) };
        let call = quote!(#call: &#borrowed ::pipeline::Call<#borrowed>);
        let parameters = generics.params.iter();
        match component.item {
            Item::Function(_) => {
                quote!(fn __invoke<#lifetime #(#parameters),*>(#call) -> #output #where_clause { #body })
            }
            Item::Block(_) => quote! {
                impl #impl_generics __p::#invoke for #ty #where_clause {
                    fn invoke<#lifetime>(&#borrowed self, #call) -> #output { #body }
                }
            },
        }
    }

    /// Generates the code that fetches the arguments, calls the function and delivers what it returns.
    fn statements(&self, call: &Ident, callee: &TokenStream) -> TokenStream {
        let Self { component, parameters, returns: Returns { splitter, shape, .. }, .. } = self;
        let names = argument_names(parameters.len());
        let fetched = parameters.iter().enumerate().map(|(index, parameter)| fetch(call, index, parameter));
        let passed = parameters.iter().zip(&names).map(|(parameter, name)| match (&parameter.source, parameter.form) {
            (Source::Run, Form::Required) => quote!(&#name),
            (Source::Run, _) => quote!(#name.as_ref()),
            _ => quote!(#name),
        });
        let receiver = matches!(component.item, Item::Block(_)).then(|| quote!(self,));
        let wait = is_async(component).then(|| quote_spanned!(self.span()=> .await));
        let output = component.function().map_or(self.span(), |function| function.signature.output.span());
        let returned = Ident::new("returned", Span::mixed_site().located_at(output));
        let delivered = quote_spanned!(output=> __p::deliver::<#shape, _>(#call, #splitter::split(#returned)));
        quote! {
            #(let #names = #fetched;)*
            let #returned = #callee(#receiver  #(#passed),*) #wait;
            #delivered
        }
    }

    /// Returns the span at which errors about the function as a whole point.
    fn span(&self) -> Span {
        self.component.function().map_or_else(Span::call_site, |function| function.signature.ident.span())
    }

    fn family(&self) -> TokenStream {
        match self.component.family {
            Family::Initializer => quote!(Initializer),
            Family::Step => quote!(Step),
            Family::Sink => quote!(Sink),
        }
    }

    /// Returns the component's generics, with the bounds that every component needs.
    fn generics(&self) -> syn::Generics {
        let mut generics = self.component.generics();
        let parameters: Vec<_> = generics.type_params().map(|param| param.ident.to_token_stream()).collect();
        if !generics.params.is_empty() {
            for bounded in parameters.iter().chain([&self.ty]) {
                let bound = syn::parse_quote!(#bounded: ::core::marker::Send + ::core::marker::Sync + 'static);
                generics.make_where_clause().predicates.push(bound);
            }
        }
        generics
    }
}

fn is_async(component: &Component) -> bool {
    component.function().is_some_and(|function| function.signature.asyncness.is_some())
}

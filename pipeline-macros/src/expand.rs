//! Writes the code for a component.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{FnArg, GenericParam, Ident, Visibility};

use crate::model::{Component, Family, Form, Parameter, Source};
use crate::parse::{Block, Function, Item};
use crate::returns::{Returns, assertion, is_generic, without_self};

/// The item itself, and the impls that make it a component. If it is not valid they do nothing, but they still keep
/// its uses from causing more errors.
pub fn component(component: &Component, is_valid: bool) -> TokenStream {
    let (item, ty, callee) = match &component.item {
        Item::Function(function) if function.signature.receiver().is_some() => return function.to_token_stream(),
        Item::Function(function) => constructor(component, function),
        Item::Block(block) => block_as_written(block),
    };
    let returns = Returns::of(component).unwrap_or_else(|_| Returns::nothing());
    let parameters = if is_valid { &component.parameters[..] } else { &[] };
    let declaration = declaration(component, parameters, &ty, &returns);
    let body = body(component, is_valid.then_some(&callee), &ty, &returns);
    let output_checks = parameters.iter().filter_map(|parameter| output_check(component, parameter));
    let items = &returns.items;
    quote! {
        #item

        const _: () = {
            use ::pipeline::__private as __p;
            use __p::ProbeDefaults as _;
            #items
            #(#output_checks)*
            #declaration
            #body
        };
    }
}

/// `fn name() -> Hidden`, with the user's function inside `Hidden::call`. A unit struct called `name` would break every
/// `let name`.
fn constructor(component: &Component, function: &Function) -> (TokenStream, TokenStream, Ident) {
    let Function { attributes, visibility, signature, .. } = function;
    let syn::Signature { ident: name, asyncness, output, .. } = signature;
    let hidden = format_ident!("__{}_{}", name, component.family.attribute(), span = Span::call_site());
    let generics = component.generics();
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let turbofish = type_generics.as_turbofish();
    let type_parameters = generics.type_params().map(|param| &param.ident);
    let lifetimes = signature.generics.params.iter().filter(|param| matches!(param, GenericParam::Lifetime(_)));

    let is_outward =
        |attribute: &&syn::Attribute| ["doc", "deprecated"].iter().any(|name| attribute.path().is_ident(name));
    let (outward, inward): (Vec<_>, Vec<_>) = attributes.iter().partition(is_outward);
    let allowed = attributes.iter().filter(|attribute| attribute.path().is_ident("allow"));
    let allowed = quote!(#(#allowed)*);
    let attributes = inward.into_iter().cloned().collect();
    let original = Function { attributes, visibility: Visibility::Inherited, ..function.clone() };

    let types = signature.inputs.iter().filter_map(|argument| match argument {
        FnArg::Typed(argument) => Some(&argument.ty),
        FnArg::Receiver(_) => None,
    });
    let arguments = argument_names(signature.inputs.len());
    let wait = asyncness.map(|_| quote!(.await));
    // Spanned to the name, so that an unused component is reported as dead code.
    let constructor = quote_spanned! {name.span()=>
        #(#outward)* #allowed
        #visibility fn #name #impl_generics () -> #hidden #type_generics #where_clause {
            #hidden(::core::marker::PhantomData)
        }
    };
    let item = quote! {
        #constructor

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #hidden #impl_generics (::core::marker::PhantomData<fn(#(&#type_parameters),*)>) #where_clause;

        #[allow(clippy::ptr_arg, clippy::too_many_arguments, clippy::trivially_copy_pass_by_ref, clippy::borrowed_box)]
        #allowed
        impl #impl_generics #hidden #type_generics #where_clause {
            /// Calls the function with plain arguments.
            #[inline]
            #visibility #asyncness fn call<#(#lifetimes),*>(self, #(#arguments: #types),*) #output {
                #original
                #name #turbofish (#(#arguments),*) #wait
            }
        }
    };
    (item, quote!(#hidden #type_generics), Ident::new("call", name.span()))
}

fn block_as_written(block: &Block) -> (TokenStream, TokenStream, Ident) {
    let Block { attributes, generics, ty, methods, rest } = block;
    let (impl_generics, _, where_clause) = generics.split_for_impl();
    let item = quote! {
        #(#attributes)*
        impl #impl_generics #ty #where_clause {
            #rest
            #(#[allow(clippy::ptr_arg, clippy::too_many_arguments, clippy::borrowed_box)] #methods)*
        }
    };
    let callee = methods.first().map_or_else(|| format_ident!("call"), |method| method.signature.ident.clone());
    (item, ty.to_token_stream(), callee)
}

/// The signature, the options and the entry in the registry.
fn declaration(component: &Component, parameters: &[Parameter], ty: &TokenStream, returns: &Returns) -> TokenStream {
    let generics = bounded(component, ty);
    let (impl_generics, _, where_clause) = generics.split_for_impl();
    let family = match component.family {
        Family::Initializer => quote!(Initializer),
        Family::Step => quote!(Step),
        Family::Sink => quote!(Sink),
    };
    let Returns { shape, checks, .. } = returns;
    let arguments = parameters.iter().rfold(quote!(()), |rest, parameter| {
        let first = without_self(component, argument_type(parameter));
        quote!((#first, #rest))
    });
    let types = quote!(::pipeline::types::family::#family, #shape, #arguments);

    let (default_id, span) = component.default_id();
    let text = |key| component.setting(key).map(|text| quote_spanned!(text.span()=> ::std::borrow::Cow::from(#text)));
    let id = text("id").unwrap_or_else(|| quote!(::std::borrow::Cow::Borrowed(#default_id)));
    let name =
        text("name").map_or(quote!(::core::option::Option::None), |name| quote!(::core::option::Option::Some(#name)));
    let location = quote_spanned!(span=> ::pipeline::Location { file: ::core::file!(), line: ::core::line!() });
    let descriptions = parameters.iter().map(description);
    let is_async = is_async(component);
    let body = if is_async { quote!(Async) } else { quote!(Sync) };
    let declared = quote!(::pipeline::Component::<#types>::annotated(<Self as __p::Declare<#types>>::signature(), __p::Body::#body(this)));
    let configured = component.settings.iter().fold(declared, |component, (known, setting)| {
        let (method, value) = (Ident::new(known.method, setting.key.span()), &setting.value);
        quote_spanned!(setting.key.span()=> ::pipeline::IntoComponent::#method(#component, #value))
    });
    let registration = generics
        .params
        .is_empty()
        .then(|| quote!(__p::inventory::submit!(__p::Registration(<#ty as __p::Declare<#types>>::signature));));
    quote! {
        impl #impl_generics __p::Declare<#types> for #ty #where_clause {
            fn signature() -> ::pipeline::Signature {
                #checks
                ::pipeline::Signature {
                    id: #id,
                    family: ::pipeline::Family::#family,
                    is_async: #is_async,
                    parameters: <[::pipeline::Parameter]>::to_vec(&[#(#descriptions),*]),
                    products: ::pipeline::Product::of::<#shape>(#name),
                    location: #location,
                }
            }

            fn declare(this: ::std::sync::Arc<Self>) -> ::pipeline::Component<#types> {
                #configured.into_defaults()
            }
        }

        #registration
    }
}

/// Fetches the arguments, calls the function and delivers what it returns.
fn body(component: &Component, callee: Option<&Ident>, ty: &TokenStream, returns: &Returns) -> TokenStream {
    let generics = bounded(component, ty);
    let (impl_generics, _, where_clause) = generics.split_for_impl();
    let Returns { splitter, shape, .. } = returns;
    let call = Ident::new("call", Span::mixed_site());
    let span = callee.map_or_else(Span::call_site, Ident::span);
    let wait = is_async(component).then(|| quote_spanned!(span=> .await));

    let statements = callee.map_or(quote!(::core::unreachable!()), |callee| {
        let names = argument_names(component.parameters.len());
        let fetched = component.parameters.iter().enumerate().map(|(index, parameter)| fetch(&call, index, parameter));
        let passed = component.parameters.iter().zip(&names).map(|(parameter, name)| {
            match (&parameter.source, parameter.form) {
                (Source::Run, Form::Required) => quote!(&#name),
                (Source::Run, _) => quote!(#name.as_ref()),
                _ => quote!(#name),
            }
        });
        let receiver = match component.item {
            Item::Function(_) => quote!(Self(::core::marker::PhantomData)),
            Item::Block(_) => quote!(self),
        };
        let output = component.function().map_or(span, |function| function.signature.output.span());
        let returned = Ident::new("returned", Span::mixed_site().located_at(output));
        let delivered = quote_spanned!(output=> __p::deliver::<#shape, _>(#call, #splitter::split(#returned)));
        quote! {
            #(let #names = #fetched;)*
            let #returned = Self::#callee(#receiver, #(#passed),*) #wait;
            #delivered
        }
    });
    let result = quote!(::core::result::Result<::pipeline::Outcome, ::pipeline::Error>);
    if wait.is_some() {
        let future = quote_spanned!(span=> ::std::boxed::Box::pin(async move { #statements }));
        quote! {
            impl #impl_generics __p::AsyncBody for #ty #where_clause {
                fn invoke<'__a>(&'__a self, #call: &'__a ::pipeline::Call<'__a>) -> __p::BoxFuture<'__a, #result> {
                    #future
                }
            }
        }
    } else {
        quote! {
            impl #impl_generics __p::SyncBody for #ty #where_clause {
                fn invoke(&self, #call: &::pipeline::Call<'_>) -> #result {
                    #statements
                }
            }
        }
    }
}

fn fetch(call: &Ident, index: usize, Parameter { source, form, ty, written, .. }: &Parameter) -> TokenStream {
    let span = written.span();
    let optional = match (source, form) {
        (Source::Input, _) => return quote_spanned!(span=> __p::input::<#ty>(#call, #index)?),
        (Source::Context(key), _) => quote_spanned!(span=> __p::context::<#ty>(#call, #index, #key)?),
        (Source::Run, _) => quote_spanned!(span=> <#ty as ::pipeline::FromRun>::from_run(#call)?),
        (_, Form::Required) => return quote_spanned!(span=> __p::required::<#ty>(#call, #index)?),
        (_, Form::Optional) => return quote_spanned!(span=> __p::optional::<#ty>(#call, #index)?),
        (_, Form::All) => return quote_spanned!(span=> __p::all::<#ty>(#call, #index)?),
    };
    if *form == Form::Required { quote!(__p::present(#call, #index, #optional)?) } else { optional }
}

fn description(Parameter { name, source, form, ty, written }: &Parameter) -> TokenStream {
    let named = |variant: TokenStream, name: &Option<syn::LitStr>| match name {
        Some(name) => quote!(#variant(::core::option::Option::Some(#name))),
        None => quote!(#variant(::core::option::Option::None)),
    };
    let source = match source {
        Source::Input => quote!(Input),
        Source::Current(name) => named(quote!(Current), name),
        Source::Latest(name) => named(quote!(Latest), name),
        Source::State => quote!(State),
        Source::Payload => quote!(Payload),
        Source::Object => quote!(Object),
        Source::Context(key) => quote!(Context(#key)),
        Source::Run => {
            quote_spanned!(written.span()=> Run { reads_results: <#ty as ::pipeline::FromRun>::READS_RESULTS })
        }
    };
    let quantity = match form {
        Form::Required => quote!(One),
        Form::Optional => quote!(Optional),
        Form::All => quote!(Many),
    };
    quote! {
        ::pipeline::Parameter {
            name: #name,
            source: ::pipeline::Source::#source,
            quantity: ::pipeline::Quantity::#quantity,
            ty: ::pipeline::Type::of::<#ty>(),
        }
    }
}

fn argument_type(Parameter { source, form, ty, .. }: &Parameter) -> TokenStream {
    let shape = match form {
        Form::Required => quote!(::pipeline::types::shape::One<#ty>),
        Form::Optional => quote!(::pipeline::types::shape::Maybe<#ty>),
        Form::All => quote!(::pipeline::types::shape::Several<#ty>),
    };
    match source {
        Source::Input => quote!(::pipeline::types::argument::Input<#ty>),
        Source::State => quote!(::pipeline::types::argument::State<#ty>),
        Source::Run => quote!(::pipeline::types::argument::Supplied<#shape>),
        _ => quote!(::pipeline::types::argument::Fetched<#shape>),
    }
}

fn output_check(component: &Component, parameter: &Parameter) -> Option<TokenStream> {
    let ty = without_self(component, parameter.ty.to_token_stream());
    let is_generic = is_generic(component, ty.clone());
    (component.family != Family::Sink && matches!(parameter.source, Source::Run) && !is_generic).then(|| {
        let message = "only a sink can take `&Output`, as it exists once the steps have ended; take `&Results`";
        let check = assertion(&parameter.written, quote!(!__p::Probe::<#ty>::IS_OUTPUT), message);
        quote!(const _: () = #check;)
    })
}

/// The component's generics, with the bounds that being one needs.
fn bounded(component: &Component, ty: &TokenStream) -> syn::Generics {
    let mut generics = component.generics();
    let parameters = Vec::from_iter(generics.type_params().map(|param| param.ident.to_token_stream()));
    if !generics.params.is_empty() {
        for bounded in parameters.iter().chain([ty]) {
            let bound = syn::parse_quote!(#bounded: ::core::marker::Send + ::core::marker::Sync + 'static);
            generics.make_where_clause().predicates.push(bound);
        }
    }
    generics
}

fn is_async(component: &Component) -> bool {
    component.function().is_some_and(|function| function.signature.asyncness.is_some())
}

fn argument_names(count: usize) -> Vec<Ident> {
    (0..count).map(|index| format_ident!("argument{index}", span = Span::mixed_site())).collect()
}

//! Works out what a function returns.
//!
//! Generated code asks the compiler, so that aliases work. It cannot for a type that mentions a generic parameter:
//! there the spelling decides, and what the spelling leaves open is refused.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, ReturnType, Type, parse_quote};

use crate::model::{Component, Family};
use crate::parse::Item;
use crate::syntax::{any_token, borrows, last_segment, refuse, strip_parens};

/// Generated types and checks for a return type.
pub struct Returns {
    /// Constants, type aliases and checks that the other fields refer to.
    pub items: TokenStream,
    /// The impl of `Returned` that splits the value from the error.
    pub splitter: TokenStream,
    /// The type that is the returned value's shape.
    pub shape: TokenStream,
    /// Statements that must be where the generics are.
    pub checks: TokenStream,
}

const NESTED: &str = "a `Result`, `Option` or `Many` cannot be a result; return `Result<Option<T>, E>` or `Result<Many<T>, E>`, with the `Result` outermost";
const ALIASED: &str =
    "in a generic component, spell out `Result<..>`, `Option<..>` or `Many<..>`, with the `Result` outermost";
const SINK_VALUE: &str = "a sink returns `()` or `Result<(), E>`; to make a result, mark it `#[step]`";
const NO_PAYLOAD: &str = "an initializer returns the payload: `T` or `Result<T, E>`";

impl Returns {
    /// Works out the return type of a component, or refuses it.
    pub fn of(component: &Component) -> syn::Result<Self> {
        let ty: Type = match component.function().map(|function| &function.signature.output) {
            Some(ReturnType::Type(_, ty)) => syn::parse2(without_self(component, ty.to_token_stream()))?,
            _ => syn::parse2(quote_spanned!(component.default_id().1=> ()))?,
        };
        if any_token(ty.to_token_stream(), &|token| matches!(token, TokenTree::Ident(word) if word == "impl")) {
            return refuse(&ty, "results are found by their type, so name it; for a future, write `async fn`");
        }
        if borrows(ty.to_token_stream()) {
            return refuse(&ty, "a result outlives its call, so it cannot borrow; return an owned value");
        }
        if is_generic(component, ty.to_token_stream()) {
            Self::from_spelling(component, &ty)
        } else {
            Ok(Self::from_probe(component.family, &ty))
        }
    }

    /// Stands in for a return type that was refused, so that code can still be generated.
    pub fn nothing() -> Self {
        Self::from_probe(Family::Step, &parse_quote!(()))
    }

    /// Generates code that asks the compiler what `ty` is.
    fn from_probe(family: Family, ty: &Type) -> Self {
        let (fits, message) = match family {
            Family::Step => (quote!(__p::TypeProbe::<<__Value as __p::Shaped<__SHAPE>>::Item>::IS_PLAIN), NESTED),
            Family::Sink => (quote!(__SHAPE == __p::NOTHING), SINK_VALUE),
            Family::Initializer => (quote!(__p::TypeProbe::<__Value>::IS_PLAIN && __SHAPE == __p::ONE), NO_PAYLOAD),
        };
        let check = assertion(ty, fits, message);
        let items = quote! {
            const __FALLIBLE: bool = __p::TypeProbe::<#ty>::FALLIBLE;
            type __Value = <#ty as __p::Returned<__FALLIBLE>>::Value;
            const __SHAPE: u8 = __p::TypeProbe::<__Value>::SHAPE;
            const _: () = #check;
        };
        let shape = quote_spanned!(ty.span()=> <__Value as __p::Shaped<__SHAPE>>::Shape);
        Self { items, splitter: quote!(<#ty as __p::Returned<__FALLIBLE>>), shape, checks: TokenStream::new() }
    }

    /// Decides from the spelling of `ty`, which mentions a generic parameter.
    fn from_spelling(component: &Component, ty: &Type) -> syn::Result<Self> {
        if let Type::Path(path) = strip_parens(ty)
            && (path.qself.is_some()
                || path.path.segments.first().is_some_and(|first| is_generic(component, first.ident.to_token_stream())))
        {
            return refuse(
                ty,
                "this could be a `Result`, an `Option` or a plain value; return it in a `Result<..>`, `Option<..>` or `Many<..>`",
            );
        }
        let (fallible, value) = match last_segment(ty) {
            Some((name, Some(value))) if name == "Result" => (true, value),
            _ => (false, ty),
        };
        let (shape, item) = match (last_segment(value), strip_parens(value)) {
            (Some((name, Some(item))), _) if name == "Option" => ("MAYBE", item),
            (Some((name, Some(item))), _) if name == "Many" => ("SEVERAL", item),
            (_, Type::Tuple(tuple)) if tuple.elems.is_empty() => ("NOTHING", value),
            _ => ("ONE", value),
        };
        match component.family {
            Family::Sink if shape != "NOTHING" => return refuse(ty, SINK_VALUE),
            Family::Initializer if shape != "ONE" => return refuse(ty, NO_PAYLOAD),
            _ => {}
        }
        let shape = Ident::new(shape, ty.span());
        let check = assertion(ty, quote!(__p::TypeProbe::<#item>::IS_PLAIN), ALIASED);
        Ok(Self {
            items: TokenStream::new(),
            splitter: quote!(<#ty as __p::Returned<#fallible>>),
            shape: quote!(<#value as __p::Shaped<{ __p::#shape }>>::Shape),
            checks: quote!(#check;),
        })
    }
}

/// Generates a compile-time check whose error underlines all of `tokens`.
pub fn assertion(tokens: impl ToTokens, condition: TokenStream, message: &str) -> TokenStream {
    let spans: Vec<_> = tokens.into_token_stream().into_iter().map(|token| token.span()).collect();
    let arguments = quote_spanned!(spans[spans.len() - 1]=> (#condition, #message));
    quote_spanned!(spans[0]=> ::core::assert! #arguments)
}

/// Spells out `Self`, which means nothing where the generated items stand.
pub fn without_self(component: &Component, tokens: TokenStream) -> TokenStream {
    let Item::Block(block) = &component.item else { return tokens };
    let replace = |token| match token {
        TokenTree::Ident(word) if word == "Self" => block.ty.to_token_stream(),
        TokenTree::Group(group) => {
            let mut inside = Group::new(group.delimiter(), without_self(component, group.stream()));
            inside.set_span(group.span());
            inside.into_token_stream()
        }
        other => other.into(),
    };
    tokens.into_iter().map(replace).collect()
}

/// Whether the tokens mention a generic parameter of the component.
pub fn is_generic(component: &Component, tokens: TokenStream) -> bool {
    let generics = component.generics();
    let types = generics.type_params().map(|param| &param.ident);
    let parameters: Vec<_> = types.chain(generics.const_params().map(|param| &param.ident)).collect();
    any_token(tokens, &|token| matches!(token, TokenTree::Ident(word) if parameters.contains(&word)))
}

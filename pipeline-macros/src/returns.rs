//! Works out what a function returns.
//!
//! Generated code asks the compiler, so that aliases work. It cannot for a type that mentions a generic parameter:
//! there the spelling decides, and what the spelling leaves open is refused.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, ReturnType, Type, parse_quote};

use crate::model::{Component, Family};
use crate::parse::Item;
use crate::syntax::{any_token, borrows, last_segment, refuse, replace_self, strip_parens};

/// Generated types and checks for a return type. For a batched component, they are those for one member's answer.
pub struct Returns {
    /// Constants, type aliases and checks that the other fields refer to.
    pub items: TokenStream,
    /// The impl of `Returned` that splits the value from the error.
    pub splitter: TokenStream,
    /// The type that is the returned value's shape.
    pub shape: TokenStream,
    /// Statements that must be where the generics are.
    pub checks: TokenStream,
    pub batch: Option<BatchReturns>,
}

/// Generated types for all that a batched function returns.
pub struct BatchReturns {
    /// The impl of `Returned` that splits the answers from the error of the whole batch.
    pub splitter: TokenStream,
    /// The impl of `Answers` that divides the answers.
    pub answers: TokenStream,
}

const NESTED: &str = "a `Result`, `Option`, `Many` or `Spread` cannot be a result; return `Result<Option<T>, E>` or `Result<Many<T>, E>`, with the `Result` outermost";
const ALIASED: &str =
    "in a generic component, spell out `Result<..>`, `Option<..>` or `Many<..>`, with the `Result` outermost";
const SINK_VALUE: &str = "a sink returns `()` or `Result<(), E>`; to make a result, mark it `#[step]`";
const BATCHED_SINK_VALUE: &str = "a batched sink returns `()`, or `Vec<Result<(), E>>` to fail members singly, \
    each also in a `Result`; to make results, mark it `#[step]`";
const NOT_ANSWERS: &str = "a batched component returns one answer for each member: `Vec<T>` or `Vec<Result<T, E>>`, or else `()`, each also in a `Result`";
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
        match (is_generic(component, ty.to_token_stream()), component.is_batched()) {
            (true, false) => Self::from_spelling(component, &ty),
            (true, true) => Self::of_batch_from_spelling(component, &ty),
            (false, false) => Ok(Self::from_probe(component.family, false, &ty, &ty)),
            (false, true) => Ok(Self::of_batch_from_probe(component.family, &ty)),
        }
    }

    /// Generates code that asks the compiler what the answers in `ty` are.
    fn of_batch_from_probe(family: Family, ty: &Type) -> Self {
        let has_answers = quote!(__IS_VEC || __p::TypeProbe::<__Answers>::SHAPE == __p::NOTHING);
        let check = assertion(ty, has_answers, not_answers(family));
        let answers = quote!(<__Answers as __p::Answers<__IS_VEC>>);
        let mut returns = Self::from_probe(family, true, &parse_quote!(__Answer), ty);
        returns.items.extend(quote! {
            const __BATCH_FALLIBLE: bool = __p::TypeProbe::<#ty>::FALLIBLE;
            type __Answers = <#ty as __p::Returned<__BATCH_FALLIBLE>>::Value;
            const __IS_VEC: bool = __p::TypeProbe::<__Answers>::IS_VEC;
            type __Answer = #answers::Answer;
            const _: () = #check;
        });
        Self {
            batch: Some(BatchReturns { splitter: quote!(<#ty as __p::Returned<__BATCH_FALLIBLE>>), answers }),
            ..returns
        }
    }

    /// Decides from the spelling of a batched function's `ty`, which mentions a generic parameter.
    fn of_batch_from_spelling(component: &Component, ty: &Type) -> syn::Result<Self> {
        let (fallible, all) = strip_result(ty);
        let (is_vec, answer) = match (last_segment(all), strip_parens(all)) {
            (Some((name, Some(answer))), _) if name == "Vec" => (true, answer),
            (_, Type::Tuple(tuple)) if tuple.elems.is_empty() => (false, all),
            _ => return refuse(ty, not_answers(component.family)),
        };
        let splitter = quote!(<#ty as __p::Returned<#fallible>>);
        let batch = BatchReturns { splitter, answers: quote!(<#all as __p::Answers<#is_vec>>) };
        Ok(Self { batch: Some(batch), ..Self::from_spelling(component, answer)? })
    }

    /// Stands in for a return type that was refused, so that code can still be generated.
    pub fn nothing() -> Self {
        let unit = parse_quote!(());
        Self::from_probe(Family::Step, false, &unit, &unit)
    }

    /// Generates code that asks the compiler what `ty` is. Errors underline the type as it is `written`.
    fn from_probe(family: Family, is_batched: bool, ty: &Type, written: &Type) -> Self {
        let (fits, message) = match family {
            Family::Step => (quote!(__p::TypeProbe::<<__Value as __p::Shaped<__SHAPE>>::Item>::IS_PLAIN), NESTED),
            Family::Sink => (quote!(__SHAPE == __p::NOTHING), sink_value(is_batched)),
            Family::Initializer => (quote!(__p::TypeProbe::<__Value>::IS_PLAIN && __SHAPE == __p::ONE), NO_PAYLOAD),
        };
        let check = assertion(written, fits, message);
        let items = quote! {
            const __FALLIBLE: bool = __p::TypeProbe::<#ty>::FALLIBLE;
            type __Value = <#ty as __p::Returned<__FALLIBLE>>::Value;
            const __SHAPE: u8 = __p::TypeProbe::<__Value>::SHAPE;
            const _: () = #check;
        };
        let shape = quote_spanned!(written.span()=> <__Value as __p::Shaped<__SHAPE>>::Shape);
        Self {
            items,
            splitter: quote!(<#ty as __p::Returned<__FALLIBLE>>),
            shape,
            checks: TokenStream::new(),
            batch: None,
        }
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
        let (fallible, value) = strip_result(ty);
        let (shape, item) = match (last_segment(value), strip_parens(value)) {
            (Some((name, Some(item))), _) if name == "Option" => ("MAYBE", item),
            (Some((name, Some(item))), _) if name == "Many" => ("SEVERAL", item),
            (Some((name, Some(item))), _) if name == "Spread" => ("SPREAD", item),
            (_, Type::Tuple(tuple)) if tuple.elems.is_empty() => ("NOTHING", value),
            _ => ("ONE", value),
        };
        match component.family {
            Family::Sink if shape != "NOTHING" => return refuse(ty, sink_value(component.is_batched())),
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
            batch: None,
        })
    }
}

/// Returns the message for a sink that returns a value.
fn sink_value(is_batched: bool) -> &'static str {
    if is_batched { BATCHED_SINK_VALUE } else { SINK_VALUE }
}

/// Returns the message for a batched component that does not return one answer for each member.
fn not_answers(family: Family) -> &'static str {
    if family == Family::Sink { BATCHED_SINK_VALUE } else { NOT_ANSWERS }
}

/// Returns whether `ty` is spelt as a `Result`, and the type of its value.
fn strip_result(ty: &Type) -> (bool, &Type) {
    match last_segment(ty) {
        Some((name, Some(value))) if name == "Result" => (true, value),
        _ => (false, ty),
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
    match &component.item {
        Item::Block(block) => replace_self(tokens, &block.ty),
        Item::Function(_) => tokens,
    }
}

/// Whether the tokens mention a generic parameter of the component.
pub fn is_generic(component: &Component, tokens: TokenStream) -> bool {
    let generics = component.generics();
    let types = generics.type_params().map(|param| &param.ident);
    let parameters: Vec<_> = types.chain(generics.const_params().map(|param| &param.ident)).collect();
    any_token(tokens, &|token| matches!(token, TokenTree::Ident(word) if parameters.contains(&word)))
}

//! Small questions about types and tokens, which every phase asks.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Error, GenericArgument, Ident, PathArguments, Type};

/// Returns the type without the parentheses, visible or not, around it.
pub fn strip_parens(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => strip_parens(&group.elem),
        Type::Paren(paren) => strip_parens(&paren.elem),
        _ => ty,
    }
}

/// Returns `Name` and `First` for the type `a::Name<'_, First, ..>`.
pub fn last_segment(ty: &Type) -> Option<(&Ident, Option<&Type>)> {
    let Type::Path(path) = strip_parens(ty) else { return None };
    let segment = path.path.segments.last()?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return Some((&segment.ident, None)) };
    let first = arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    Some((&segment.ident, first))
}

/// Returns an error that underlines `tokens`.
pub fn refuse<T>(tokens: impl ToTokens, message: &str) -> syn::Result<T> {
    Err(Error::new_spanned(tokens, message))
}

/// Writes `ty` in place of each `Self`.
pub fn replace_self(tokens: TokenStream, ty: &Type) -> TokenStream {
    let replace = |token| match token {
        TokenTree::Ident(word) if word == "Self" => ty.to_token_stream(),
        TokenTree::Group(group) => {
            let mut inside = Group::new(group.delimiter(), replace_self(group.stream(), ty));
            inside.set_span(group.span());
            inside.into_token_stream()
        }
        other => other.into(),
    };
    tokens.into_iter().map(replace).collect()
}

/// Returns whether any token passes the test, at any depth.
pub fn any_token(tokens: TokenStream, test: &dyn Fn(&TokenTree) -> bool) -> bool {
    tokens.into_iter().any(|token| match &token {
        TokenTree::Group(group) => any_token(group.stream(), test),
        token => test(token),
    })
}

/// Whether the type has a reference or lifetime that is not `'static`, outside a function type.
pub fn borrows(tokens: TokenStream) -> bool {
    let text = tokens.to_string().replace(' ', "");
    let is_function = ["fn(", "Fn(", "FnMut(", "FnOnce("].iter().any(|start| text.contains(start));
    !is_function && text.replace("&'static", "").replace("'static", "").contains(['&', '\''])
}

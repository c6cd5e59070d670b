//! Reads signatures and attributes. Bodies stay unparsed, so that the editor keeps working while one is half typed.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Expr, Generics, Ident, ImplItem, Signature, Token, Type, Visibility, braced, token};

/// What an attribute stands on.
pub enum Item {
    Function(Box<Function>),
    Block(Box<Block>),
}

/// A function or method, with its body left as tokens.
#[derive(Clone)]
pub struct Function {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: Signature,
    pub body: TokenTree,
}

/// An inherent `impl` block.
pub struct Block {
    pub attributes: Vec<Attribute>,
    pub generics: Generics,
    pub ty: Type,
    /// The functions that take `self`.
    pub methods: Vec<Function>,
    /// The functions that do not take `self`.
    pub functions: Vec<Function>,
    /// The block's other items, unchanged.
    pub rest: TokenStream,
}

/// `key` or `key = value`, in the parentheses of the attribute.
pub struct Setting {
    pub key: Ident,
    pub value: Option<Expr>,
}

impl Parse for Item {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let ahead = input.fork();
        ahead.call(Attribute::parse_outer)?;
        if ahead.peek(Token![impl]) {
            input.parse().map(Self::Block)
        } else {
            input
                .parse()
                .map(Self::Function)
                .map_err(|_| ahead.error("expected a function, or an `impl` block with one `&self` method"))
        }
    }
}

impl Parse for Function {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        Ok(Self { attributes, visibility: input.parse()?, signature: input.parse()?, body: input.parse()? })
    }
}

impl Parse for Block {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let mut attributes = input.call(Attribute::parse_outer)?;
        input.parse::<Token![impl]>()?;
        let mut generics: Generics = input.parse()?;
        let ty = input.parse()?;
        if !input.peek(token::Brace) && !input.peek(Token![where]) {
            return Err(input.error("expected the type's own `impl` block, not that of a trait"));
        }
        generics.where_clause = input.parse()?;

        let content;
        braced!(content in input);
        for inner in content.call(Attribute::parse_inner)? {
            attributes.push(Attribute { style: syn::AttrStyle::Outer, ..inner });
        }
        let mut methods = Vec::new();
        let mut functions = Vec::new();
        let mut rest = TokenStream::new();
        while !content.is_empty() {
            match content.fork().parse::<Function>() {
                Ok(function) if function.signature.receiver().is_some() => methods.push(content.parse()?),
                Ok(_) => functions.push(content.parse()?),
                Err(_) => content.parse::<ImplItem>()?.to_tokens(&mut rest),
            }
        }
        Ok(Self { attributes, generics, ty, methods, functions, rest })
    }
}

impl Parse for Setting {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let key = input.call(Ident::parse_any)?;
        let equals: Option<Token![=]> = input.parse()?;
        let value = if equals.is_some() { Some(input.parse()?) } else { None };
        Ok(Self { key, value })
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attributes, visibility, signature, body } = self;
        tokens.extend(quote::quote!(#(#attributes)* #visibility #signature #body));
    }
}

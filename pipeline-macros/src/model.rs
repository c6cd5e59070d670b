//! What an annotated item means.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, FnArg, GenericArgument, Generics, Ident, Meta, Pat, PatType, PathArguments, Token, Type,
};

use crate::parse::{Function, Item, Setting};
use crate::validate;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Initializer,
    Step,
    Sink,
}

impl Family {
    pub fn attribute(self) -> &'static str {
        match self {
            Self::Initializer => "initializer",
            Self::Step => "step",
            Self::Sink => "sink",
        }
    }
}

/// An option of the attribute, and the builder method that it stands for.
pub struct Known {
    pub key: &'static str,
    pub method: &'static str,
    pub takes_value: bool,
    pub families: &'static [Family],
}

pub const OPTIONS: &[Known] = {
    use Family::{Initializer, Sink, Step};
    const fn known(key: &'static str, method: &'static str, takes_value: bool, families: &'static [Family]) -> Known {
        Known { key, method, takes_value, families }
    }
    &[
        known("id", "with_id", true, &[Initializer, Step, Sink]),
        known("name", "named", true, &[Step]),
        known("when", "when", true, &[Step, Sink]),
        known("when_result", "when_result", true, &[Step, Sink]),
        known("evaluate", "evaluate", true, &[Step]),
        known("error_handler", "on_error", true, &[Initializer, Step, Sink]),
        known("error_handler_with", "on_error_with", true, &[Initializer, Step, Sink]),
        known("pinned", "pinned", false, &[Step]),
        known("background", "background", false, &[Sink]),
        known("in_order", "in_order", false, &[Sink]),
        known("blocking", "blocking", false, &[Initializer, Step, Sink]),
    ]
};

const SOURCES: [&str; 7] = ["input", "current", "latest", "state", "payload", "object", "context"];

pub struct Component {
    pub family: Family,
    pub settings: Vec<(&'static Known, Setting)>,
    /// The item, without the attributes of its parameters.
    pub item: Item,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    pub name: String,
    pub source: Source,
    pub form: Form,
    /// The `T` of its form.
    pub ty: Type,
    /// Its type as written.
    pub written: Type,
}

pub enum Source {
    Input,
    Current(Option<Expr>),
    Latest(Option<Expr>),
    State,
    Payload,
    Object,
    Context(Expr),
    Run,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Required,
    Optional,
    All,
}

impl Component {
    pub fn new(family: Family, options: TokenStream, mut item: Item, errors: &mut Vec<Error>) -> Self {
        let written = Punctuated::<Setting, Token![,]>::parse_terminated.parse2(options);
        let mut settings = Vec::new();
        for setting in written.map_err(|error| errors.push(error)).unwrap_or_default() {
            match validate::setting(family, &setting, &settings) {
                Ok(known) => settings.push((known, setting)),
                Err(error) => errors.push(error),
            }
        }

        let functions = match &mut item {
            Item::Function(function) => std::slice::from_mut(&mut **function),
            Item::Block(block) => &mut block.methods,
        };
        let mut parameters = Vec::new();
        for (index, function) in functions.iter_mut().enumerate() {
            for argument in &mut function.signature.inputs {
                let FnArg::Typed(argument) = argument else { continue };
                let attributes = Vec::from_iter(argument.attrs.extract_if(.., |attribute| is_source(attribute)));
                match Parameter::new(argument, &attributes) {
                    _ if index > 0 => {}
                    Ok(parameter) => parameters.push(parameter),
                    Err(error) => errors.push(error),
                }
            }
        }
        Self { family, settings, item, parameters }
    }

    /// The value of the attribute's option `key`.
    pub fn setting(&self, key: &str) -> Option<&Expr> {
        self.settings.iter().find(|(known, _)| known.key == key)?.1.value.as_ref()
    }

    /// Absent only in a block that has no method.
    pub fn function(&self) -> Option<&Function> {
        match &self.item {
            Item::Function(function) => Some(function),
            Item::Block(block) => block.methods.first(),
        }
    }

    /// The generics of the component's type. A function's lifetimes belong to each call instead.
    pub fn generics(&self) -> Generics {
        match &self.item {
            Item::Block(block) => block.generics.clone(),
            Item::Function(function) => {
                let Generics { params, .. } = &function.signature.generics;
                let params = params.iter().filter(|param| !matches!(param, syn::GenericParam::Lifetime(_))).cloned();
                Generics { params: params.collect(), ..function.signature.generics.clone() }
            }
        }
    }

    /// The function's name, or the type's in snake case, and where it is written.
    pub fn default_id(&self) -> (String, Span) {
        let ty = match &self.item {
            Item::Function(function) => {
                return (function.signature.ident.unraw().to_string(), function.signature.ident.span());
            }
            Item::Block(block) => &block.ty,
        };
        let name =
            Vec::from_iter(last_segment(ty).map(|(name, _)| name.unraw().to_string()).unwrap_or_default().chars());
        let mut id = String::new();
        for (at, letter) in name.iter().enumerate() {
            let ends_word =
                at > 0 && (!name[at - 1].is_uppercase() || name.get(at + 1).is_some_and(|next| next.is_lowercase()));
            if letter.is_uppercase() && ends_word {
                id.push('_');
            }
            id.extend(letter.to_lowercase());
        }
        (id, ty.span())
    }
}

fn is_source(attribute: &Attribute) -> bool {
    SOURCES.iter().any(|source| attribute.path().is_ident(source))
}

impl Parameter {
    fn new(argument: &PatType, attributes: &[Attribute]) -> syn::Result<Self> {
        if let Some(cfg) = argument.attrs.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            return Err(Error::new_spanned(cfg, "put `#[cfg]` on the whole component, not on a parameter"));
        }
        let source = match attributes {
            [] => Source::Run,
            [attribute] => Source::new(attribute)?,
            [_, second, ..] => {
                return Err(Error::new_spanned(second, "a parameter has one source; remove one of its attributes"));
            }
        };
        let (form, ty) = match last_segment(&argument.ty) {
            Some((name, Some(inner))) if name == "Option" => (Form::Optional, referent(inner)?),
            Some((name, Some(inner))) if name == "All" => (Form::All, inner),
            _ => (Form::Required, referent(&argument.ty)?),
        };
        let name = match &*argument.pat {
            Pat::Ident(pattern) => pattern.ident.unraw().to_string(),
            pattern => pattern.to_token_stream().to_string(),
        };
        Ok(Self { name, source, form, ty: ty.clone(), written: (*argument.ty).clone() })
    }
}

impl Source {
    fn new(attribute: &Attribute) -> syn::Result<Self> {
        let source = attribute.path().require_ident()?.to_string();
        let plain = |plain: Self| match attribute.meta {
            Meta::Path(_) => Ok(plain),
            _ => Err(Error::new_spanned(attribute, format!("`#[{source}]` takes no options"))),
        };
        match source.as_str() {
            "input" => plain(Self::Input),
            "state" => plain(Self::State),
            "payload" => plain(Self::Payload),
            "object" => plain(Self::Object),
            "current" => result_name(attribute, &source).map(Self::Current),
            "latest" => result_name(attribute, &source).map(Self::Latest),
            _ => attribute
                .parse_args()
                .map(Self::Context)
                .map_err(|_| Error::new_spanned(attribute, "expected the entry's key: `#[context(\"key\")]`")),
        }
    }
}

fn result_name(attribute: &Attribute, source: &str) -> syn::Result<Option<Expr>> {
    if let Meta::Path(_) = attribute.meta {
        return Ok(None);
    }
    match attribute.parse_args() {
        Ok(Setting { key, value: name @ Some(_) }) if key == "name" => Ok(name),
        _ => Err(Error::new_spanned(attribute, format!("expected `#[{source}]` or `#[{source}(name = \"..\")]`"))),
    }
}

/// The `T` of `&T`.
fn referent(ty: &Type) -> syn::Result<&Type> {
    match bare(ty) {
        Type::Reference(reference) if reference.mutability.is_none() => Ok(&reference.elem),
        Type::Reference(_) => Err(Error::new_spanned(
            ty,
            "arguments are shared, so they cannot be `&mut`; take `&T` and return the changed value as a new result",
        )),
        _ => {
            Err(Error::new_spanned(ty, "arguments are borrowed from the run; write `&T`, `Option<&T>` or `All<'_, T>`"))
        }
    }
}

/// The type without the parentheses, visible or not, around it.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// For `a::Name<'_, First, ..>`, its `Name` and `First`.
pub fn last_segment(ty: &Type) -> Option<(&Ident, Option<&Type>)> {
    let Type::Path(path) = bare(ty) else { return None };
    let segment = path.path.segments.last()?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return Some((&segment.ident, None)) };
    let first = arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    Some((&segment.ident, first))
}

//! What an annotated item means: its family, its options, and the source and form of each parameter.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, Generics, Ident, Meta, Pat, PatType, Token, Type};

use crate::parse::{Function, Item, Setting};
use crate::syntax::{last_segment, strip_parens};

/// Which of the three attributes the item has.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Initializer,
    Step,
    Sink,
}

impl Family {
    /// Returns the attribute's name.
    pub fn attribute(self) -> &'static str {
        match self {
            Self::Initializer => "initializer",
            Self::Step => "step",
            Self::Sink => "sink",
        }
    }
}

/// An option of the attribute, and the builder method that it stands for.
pub struct OptionSpec {
    pub key: &'static str,
    pub method: &'static str,
    pub takes_value: bool,
    pub families: &'static [Family],
}

/// Every option that the attributes take.
pub const OPTIONS: &[OptionSpec] = {
    use Family::{Initializer, Sink, Step};
    const fn option(
        key: &'static str,
        method: &'static str,
        takes_value: bool,
        families: &'static [Family],
    ) -> OptionSpec {
        OptionSpec { key, method, takes_value, families }
    }
    &[
        option("id", "with_id", true, &[Initializer, Step, Sink]),
        option("name", "named", true, &[Step]),
        option("when", "when", true, &[Step, Sink]),
        option("when_result", "when_result", true, &[Step, Sink]),
        option("when_input", "when_input", true, &[Step, Sink]),
        option("evaluate", "evaluate", true, &[Step]),
        option("error_handler", "on_error", true, &[Initializer, Step, Sink]),
        option("error_handler_with", "on_error_with", true, &[Initializer, Step, Sink]),
        option("batch_size", "batch_size", true, &[Step, Sink]),
        option("batch_timeout", "batch_timeout", true, &[Step, Sink]),
        option("pinned", "pinned", false, &[Step]),
        option("background", "background", false, &[Sink]),
        option("in_order", "in_order", false, &[Sink]),
        option("blocking", "blocking", false, &[Initializer, Step, Sink]),
    ]
};

/// Looks up one of the attribute's options, and checks that it is written correctly and only once.
fn check_setting(
    family: Family,
    setting: &Setting,
    earlier: &[(&OptionSpec, Setting)],
) -> syn::Result<&'static OptionSpec> {
    let Setting { key, value } = setting;
    let mut options = OPTIONS.iter().filter(|option| option.families.contains(&family));
    let keys: Vec<_> = options.clone().map(|option| format!("`{}`", option.key)).collect();
    let all = keys.join(", ");
    let message = match options.find(|option| key == option.key) {
        None => format!("`#[{}]` has no option `{key}`; it takes {all}", family.attribute()),
        Some(_) if earlier.iter().any(|(option, _)| key == option.key) => format!("`{key}` is given twice"),
        Some(option) if option.takes_value && value.is_none() => format!("`{key}` needs a value: `{key} = ..`"),
        Some(option) if !option.takes_value && value.is_some() => format!("`{key}` takes no value"),
        Some(option) => return Ok(option),
    };
    Err(Error::new(key.span(), message))
}

/// The attributes that say where a parameter's argument comes from.
const SOURCES: [&str; 7] = ["input", "current", "latest", "state", "payload", "object", "context"];

/// An annotated function or `impl` block.
pub struct Component {
    pub family: Family,
    pub settings: Vec<(&'static OptionSpec, Setting)>,
    /// The item, without the attributes of its parameters.
    pub item: Item,
    pub parameters: Vec<Parameter>,
    /// The name of the `#[steps]` method that the item stands for.
    method_name: Option<Ident>,
}

/// One parameter of the function that the pipeline calls.
pub struct Parameter {
    pub name: String,
    pub source: Source,
    pub form: Form,
    /// The `T` of `&T`, `Option<&T>`, `All<T>` or `Batch<T>`.
    pub ty: Type,
    /// The parameter's whole type, as it is written.
    pub written: Type,
}

/// Where an argument comes from. `Run` stands for a parameter without an attribute.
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

/// Whether a parameter is `&T`, `Option<&T>`, `All<T>` or `Batch<T>`.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Required,
    Optional,
    All,
    Batch,
}

impl Component {
    /// Reads the attribute's options and the parameters. What is wrong is added to `errors` and left out.
    pub fn new(
        family: Family,
        options: TokenStream,
        mut item: Item,
        method_name: Option<Ident>,
        errors: &mut Vec<Error>,
    ) -> Self {
        let written = Punctuated::<Setting, Token![,]>::parse_terminated.parse2(options).unwrap_or_else(|error| {
            errors.push(error);
            Punctuated::new()
        });
        let mut settings = Vec::new();
        for setting in written {
            match check_setting(family, &setting, &settings) {
                Ok(option) => settings.push((option, setting)),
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
                let attributes: Vec<_> = argument.attrs.extract_if(.., |attribute| is_source(attribute)).collect();
                // A second method is refused later. Its attributes are only removed, so that they cause no more errors.
                if index > 0 {
                    continue;
                }
                match Parameter::new(argument, &attributes) {
                    Ok(parameter) => parameters.push(parameter),
                    Err(error) => errors.push(error),
                }
            }
        }
        Self { family, settings, item, parameters, method_name }
    }

    /// Returns whether any parameter is a `Batch`.
    pub fn is_batched(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.form == Form::Batch)
    }

    /// Returns the value of the attribute's option `key`.
    pub fn setting(&self, key: &str) -> Option<&Expr> {
        self.settings.iter().find(|(option, _)| option.key == key)?.1.value.as_ref()
    }

    /// Returns the function that the pipeline calls. There is none only in a block that has no method.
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

    /// Returns the function's name, or the type's in snake case, and where that name is written.
    pub fn default_id(&self) -> (String, Span) {
        if let Some(name) = &self.method_name {
            return (name.unraw().to_string(), name.span());
        }
        let ty = match &self.item {
            Item::Function(function) => {
                return (function.signature.ident.unraw().to_string(), function.signature.ident.span());
            }
            Item::Block(block) => &block.ty,
        };
        let name = last_segment(ty).map(|(name, _)| name.unraw().to_string()).unwrap_or_default();
        (snake_case(&name), ty.span())
    }
}

/// Converts a type's name to snake case. An acronym stays one word, so `HTTPClient` becomes `http_client`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut id = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is_before_lowercase = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if at > 0 && letter.is_uppercase() && (!letters[at - 1].is_uppercase() || is_before_lowercase) {
            id.push('_');
        }
        id.extend(letter.to_lowercase());
    }
    id
}

/// Returns whether the attribute says where a parameter's argument comes from.
pub fn is_source(attribute: &Attribute) -> bool {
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
            Some((name, Some(inner))) if name == "Batch" => (Form::Batch, inner),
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

/// Reads the name in `#[current(name = ..)]` or `#[latest(name = ..)]`.
fn result_name(attribute: &Attribute, source: &str) -> syn::Result<Option<Expr>> {
    if let Meta::Path(_) = attribute.meta {
        return Ok(None);
    }
    match attribute.parse_args() {
        Ok(Setting { key, value: name @ Some(_) }) if key == "name" => Ok(name),
        _ => Err(Error::new_spanned(attribute, format!("expected `#[{source}]` or `#[{source}(name = \"..\")]`"))),
    }
}

/// Returns the `T` of `&T`, and refuses any other type.
fn referent(ty: &Type) -> syn::Result<&Type> {
    match strip_parens(ty) {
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

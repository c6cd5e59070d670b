//! Refuses what can be seen to be wrong from the tokens alone. What takes types to tell is checked by generated code.

use quote::ToTokens;
use syn::{Error, ReceiverKind, Safety, Type};

use crate::model::{Component, Family, Form, Known, OPTIONS, Parameter, Source, bare};
use crate::parse::{Block, Item, Setting};
use crate::returns::borrows;

pub fn setting(family: Family, setting: &Setting, earlier: &[(&Known, Setting)]) -> syn::Result<&'static Known> {
    let Setting { key, value } = setting;
    let mut options = OPTIONS.iter().filter(|known| known.families.contains(&family));
    let all = Vec::from_iter(options.clone().map(|known| format!("`{}`", known.key))).join(", ");
    let message = match options.find(|known| key == known.key) {
        None => format!("`#[{}]` has no option `{key}`; it takes {all}", family.attribute()),
        Some(_) if earlier.iter().any(|(known, _)| key == known.key) => format!("`{key}` is given twice"),
        Some(known) if known.takes_value && value.is_none() => format!("`{key}` needs a value: `{key} = ..`"),
        Some(known) if !known.takes_value && value.is_some() => format!("`{key}` takes no value"),
        Some(known) => return Ok(known),
    };
    Err(Error::new(key.span(), message))
}

pub fn check(component: &Component, errors: &mut Vec<Error>) {
    errors.extend(
        component.parameters.iter().filter_map(|parameter| form(parameter).and_then(|()| findable(parameter)).err()),
    );

    if let Item::Block(block) = &component.item {
        errors.extend(methods(block).err());
    }
    let Some(function) = component.function() else { return };
    if let (Item::Function(_), Some(receiver)) = (&component.item, function.signature.receiver()) {
        let attribute = component.family.attribute();
        errors
            .push(Error::new_spanned(receiver, format!("put `#[{attribute}]` on the `impl` block, not on its method")));
    }
    if let Safety::Unsafe(keyword) = function.signature.safety {
        errors.push(Error::new_spanned(keyword, "the pipeline cannot call an `unsafe` function"));
    }
}

fn form(parameter: &Parameter) -> syn::Result<()> {
    match (&parameter.source, parameter.form) {
        (_, Form::Required) | (Source::Current(_) | Source::Latest(_), _) => Ok(()),
        (Source::Context(_) | Source::Run, Form::Optional) => Ok(()),
        (_, Form::All) => refuse(&parameter.written, "`All` is for results; mark it `#[current]` or `#[latest]`"),
        (_, Form::Optional) => refuse(&parameter.written, "this argument is always there; write `&T`"),
    }
}

/// Values are found by their type, so that must be one that a run can own.
fn findable(Parameter { source, ty, .. }: &Parameter) -> syn::Result<()> {
    let lends = matches!(source, Source::Input | Source::Context(_));
    match bare(ty) {
        Type::ImplTrait(_) => refuse(ty, "arguments are found by their type, so name it"),
        Type::Path(path) if !lends && path.path.is_ident("str") => {
            refuse(ty, "only the input and the context lend a `str`; take `&String`")
        }
        Type::Slice(_) if !lends => refuse(ty, "only the input lends a slice; take `&Vec<..>`"),
        Type::TraitObject(_) if !lends => {
            refuse(ty, "this is found by its own type; take `&Arc<dyn ..>` or `&Box<dyn ..>`")
        }
        _ if borrows(ty.to_token_stream()) => {
            refuse(ty, "the run owns its arguments, so this lifetime must be `'static`")
        }
        _ => Ok(()),
    }
}

fn methods(block: &Block) -> syn::Result<()> {
    match &block.methods[..] {
        [] => refuse(&block.ty, "this block needs one `&self` method for the pipeline to call"),
        [_, second, ..] => {
            refuse(&second.signature.ident, "the pipeline calls one method; move the others to a plain `impl` block")
        }
        [method] => match (method.signature.receiver(), method.signature.generics.type_params().next()) {
            (Some(receiver), _) if !matches!(receiver.kind, ReceiverKind::Reference(_, _, None)) => refuse(
                receiver,
                "runs share a component, so its method takes `&self`; keep what changes in a `Mutex` or an atomic",
            ),
            (_, Some(parameter)) => refuse(parameter, "move this parameter to the `impl` block"),
            _ => Ok(()),
        },
    }
}

pub fn refuse<T>(tokens: impl ToTokens, message: &str) -> syn::Result<T> {
    Err(Error::new_spanned(tokens, message))
}

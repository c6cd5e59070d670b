//! Refuses what can be seen to be wrong from the tokens alone. Checks that need types are left to the generated code.

use quote::ToTokens;
use syn::{Error, Receiver, ReceiverKind, Safety, Type};

use crate::model::{Component, Family, Form, Parameter, Source};
use crate::parse::{Block, Item};
use crate::syntax::{borrows, refuse, strip_parens};

/// Adds an error for each thing in the item that the pipeline could not call.
pub fn check(component: &Component, errors: &mut Vec<Error>) {
    for parameter in &component.parameters {
        let form =
            if component.is_batched() { check_batched_form(component, parameter) } else { check_form(parameter) };
        if let Err(error) = form.and_then(|()| check_type(parameter)) {
            errors.push(error);
        }
    }
    if let Item::Block(block) = &component.item {
        errors.extend(check_methods(block).err());
    }
    let Some(function) = component.function() else { return };
    if let (Item::Function(_), Some(receiver)) = (&component.item, function.signature.receiver()) {
        let attribute = component.family.attribute();
        errors
            .push(Error::new_spanned(receiver, format!("put `#[{attribute}]` on the `impl` block, not on its method; for several methods, add `#[steps]` to the block")));
    }
    if let Safety::Unsafe(keyword) = function.signature.safety {
        errors.push(Error::new_spanned(keyword, "the pipeline cannot call an `unsafe` function"));
    }
}

/// Checks that the parameter's source can be taken in its form.
fn check_form(parameter: &Parameter) -> syn::Result<()> {
    match (&parameter.source, parameter.form) {
        (_, Form::Required | Form::Batch) | (Source::Current(_) | Source::Latest(_), _) => Ok(()),
        (Source::Context(_) | Source::Run, Form::Optional) => Ok(()),
        (_, Form::All) => refuse(&parameter.written, "`All` is for results; mark it `#[current]` or `#[latest]`"),
        (_, Form::Optional) => refuse(&parameter.written, "this argument is always there; write `&T`"),
    }
}

/// Checks that a parameter of a batched component is a batch, or is the same for all members.
fn check_batched_form(component: &Component, parameter: &Parameter) -> syn::Result<()> {
    let message = match (&parameter.source, parameter.form) {
        (Source::State, Form::Required) => return Ok(()),
        (Source::State, _) => "all members share the state; write `&T`",
        (_, Form::Batch) if component.family == Family::Initializer => {
            "an initializer cannot be batched; make it a `#[step]`"
        }
        (_, Form::Batch) if matches!(strip_parens(&parameter.ty), Type::Reference(_)) => {
            "a batch already holds references; write `Batch<'_, T>`"
        }
        (_, Form::Batch) => return Ok(()),
        _ => {
            "one call serves many members, and each has its own value of this; write `Batch<'_, T>`, or make it `#[state]`"
        }
    };
    refuse(&parameter.written, message)
}

/// Checks that the parameter's type is one that a run can own, since values are found by their type.
fn check_type(Parameter { source, ty, .. }: &Parameter) -> syn::Result<()> {
    let lends = matches!(source, Source::Input | Source::Context(_));
    match strip_parens(ty) {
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

/// Checks that the block has exactly one method, which takes `&self` and is not generic.
fn check_methods(block: &Block) -> syn::Result<()> {
    match &block.methods[..] {
        [] => refuse(&block.ty, "this block needs one `&self` method for the pipeline to call"),
        [_, second, ..] => refuse(
            &second.signature.ident,
            "the pipeline calls one method; move the others to a plain `impl` block, or mark the block `#[steps]` and each method `#[step]`",
        ),
        [method] => match (method.signature.receiver(), method.signature.generics.type_params().next()) {
            (Some(receiver), _) if !is_shared(receiver) => refuse(
                receiver,
                "runs share a component, so its method takes `&self`; keep what changes in a `Mutex` or an atomic",
            ),
            (_, Some(parameter)) => refuse(parameter, "move this parameter to the `impl` block"),
            _ => Ok(()),
        },
    }
}

/// Returns whether the receiver is `&self`.
pub fn is_shared(receiver: &Receiver) -> bool {
    matches!(receiver.kind, ReceiverKind::Reference(_, _, None))
}

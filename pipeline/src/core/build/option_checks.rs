//! Finds options that do not fit their component.

use super::entries::ComponentEntry;
use super::mistake::Problem;
use crate::core::base::Type;
use crate::core::execute::{ComponentOrigin, ComponentSpec};
use crate::core::signature::Many;

/// Returns a problem for each option that cannot work on this component.
pub(super) fn check_options(entry: &ComponentEntry, per_object: bool) -> Vec<Problem> {
    let ComponentEntry { spec, id, .. } = entry;
    let ComponentSpec { signature, options, origin, .. } = spec;
    let mut problems = Vec::new();

    let is_inline =
        !signature.is_async && !options.blocking && options.background != Some(true) && options.handoff.is_none();
    for wrapper in &options.wrappers {
        if is_inline && wrapper.interrupts() {
            problems.push(Problem::CannotInterrupt { wrapper: wrapper.name() });
        }
        if wrapper.interrupts() && spec.nested_pipeline().is_some_and(|inner| !inner.plan().can_be_cut_short()) {
            problems.push(Problem::CannotInterruptPipeline { wrapper: wrapper.name() });
        }
        if let Err(reason) = wrapper.check() {
            problems.push(Problem::InvalidWrapper { wrapper: wrapper.name(), reason: reason.to_string() });
        }
    }
    if options.blocking && signature.is_async {
        problems.push(Problem::BlockingAsync);
    }
    if let Some(name) = &options.name
        && (signature.products.is_empty() || *origin == ComponentOrigin::Pipeline)
    {
        problems.push(Problem::NothingToName { name: name.to_string() });
    }
    if options.side_by_side == Some(0) {
        problems.push(Problem::Zero { setting: "side_by_side" });
    }
    if !per_object && options.side_by_side.is_some() {
        problems.push(Problem::NotPerObject { option: "side_by_side" });
    }
    if !per_object && options.discard_on_error {
        problems.push(Problem::NotPerObject { option: "discard_on_error" });
    }
    if options.handoff.is_some() {
        let mut not_durable = |reason: &str| problems.push(Problem::NotDurable { reason: reason.to_owned() });
        if options.id.is_none() && *id != signature.id {
            not_durable(
                "its id names its stored calls, so it must not depend on its place; give it one with `.with_id(..)`",
            );
        }
        if options.in_order {
            not_durable("stored calls are retried one by one, so they cannot be `in_order`");
        }
        if *origin == ComponentOrigin::Closure {
            not_durable("what a closure reads cannot be stored; write a `#[sink]` function");
        }
    }
    if *origin == ComponentOrigin::Closure {
        problems.extend(signature.products.iter().filter_map(|product| check_closure_return(product.ty)));
    }
    problems
}

/// Finds a closure that returns a `Result`, `Option` or `Many` as its result. A closure's return type cannot be probed
/// as a function's is, so the type's name has to tell.
fn check_closure_return(ty: Type) -> Option<Problem> {
    let is_like = |other: Type| ty.full_name().split('<').next() == other.full_name().split('<').next();
    if is_like(Type::of::<Result<(), ()>>()) {
        return Some(Problem::NestedResult { ty });
    }
    (is_like(Type::of::<Option<()>>()) || is_like(Type::of::<Many<()>>())).then_some(Problem::Unflattened { ty })
}

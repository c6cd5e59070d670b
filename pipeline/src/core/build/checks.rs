//! Finds options that do not fit their component.

use super::Problem;
use super::roster::Entrant;
use crate::core::component::{ComponentSpec, Origin};
use crate::{Many, Type};

pub(super) fn misfits(Entrant { spec, id, .. }: &Entrant, per_object: bool) -> Vec<Problem> {
    let ComponentSpec { signature, options, origin, .. } = spec;
    let mut problems = Vec::new();

    let is_inline =
        !signature.is_async && !options.blocking && options.background != Some(true) && options.handoff.is_none();
    for wrapper in &options.wrappers {
        if is_inline && wrapper.interrupts() {
            problems.push(Problem::CannotInterrupt { wrapper: wrapper.name() });
        }
        if wrapper.interrupts() && spec.inner().is_some_and(|inner| !inner.plan().can_be_cut_short()) {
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
        && (signature.products.is_empty() || *origin == Origin::Pipeline)
    {
        problems.push(Problem::NothingToName { name: name.to_string() });
    }
    if options.side_by_side == Some(0) {
        problems.push(Problem::Zero { setting: "side_by_side" });
    }
    for (option, is_set) in
        [("side_by_side", options.side_by_side.is_some()), ("discard_on_error", options.discard_on_error)]
    {
        if is_set && !per_object {
            problems.push(Problem::NotPerObject { option });
        }
    }
    if options.handoff.is_some() {
        let obstacles = [
            (
                options.id.is_none() && *id != signature.id,
                "its id names its stored calls, so it must not depend on its place; give it one with `.with_id(..)`",
            ),
            (options.in_order, "stored calls are retried one by one, so they cannot be `in_order`"),
            (*origin == Origin::Closure, "what a closure reads cannot be stored; write a `#[sink]` function"),
        ];
        let reasons = obstacles.into_iter().filter(|(applies, _)| *applies);
        problems.extend(reasons.map(|(_, reason)| Problem::NotDurable { reason: reason.to_owned() }));
    }
    if *origin == Origin::Closure {
        problems.extend(signature.products.iter().filter_map(|product| wrapped(product.ty)));
    }
    problems
}

/// A closure's return type cannot be probed as a function's is, so its name has to tell.
fn wrapped(ty: Type) -> Option<Problem> {
    let is_like = |other: Type| ty.full_name().split('<').next() == other.full_name().split('<').next();
    if is_like(Type::of::<Result<(), ()>>()) {
        return Some(Problem::NestedResult { ty });
    }
    (is_like(Type::of::<Option<()>>()) || is_like(Type::of::<Many<()>>())).then_some(Problem::Unflattened { ty })
}

//! Finds options that do not fit their component.

use super::entries::ComponentEntry;
use super::mistake::Problem;
use crate::core::base::Type;
use crate::core::execute::{ComponentOrigin, ComponentSpec, WrapperEntry};
use crate::core::signature::{Many, Spread};

/// Returns a problem for each option that cannot work on this component.
pub(super) fn check_options(entry: &ComponentEntry, per_object: bool) -> Vec<Problem> {
    let spec = &entry.spec;
    let ComponentSpec { signature, options, origin, .. } = spec;
    let mut problems = Vec::new();

    let is_inline =
        !signature.is_async && !options.blocking && options.background != Some(true) && options.handoff.is_none();
    for WrapperEntry { wrapper, profile } in &options.wrappers {
        if is_inline && wrapper.interrupts() {
            problems.push(Problem::CannotInterrupt { wrapper: wrapper.name() });
        }
        if wrapper.interrupts() && spec.nested_pipeline().is_some_and(|inner| !inner.plan().can_be_cut_short()) {
            problems.push(Problem::CannotInterruptPipeline { wrapper: wrapper.name() });
        }
        if let Err(reason) = wrapper.check() {
            problems.push(Problem::InvalidWrapper { wrapper: wrapper.name(), reason: reason.to_string() });
        }
        let misfit = match profile.cached_type {
            Some(cached) => check_cache(entry, cached),
            None if spec.is_batched() && wrapper.reads_results() => {
                Some("it reads results, but it stands around a batch, which serves many runs".to_owned())
            }
            None => None,
        };
        problems.extend(misfit.map(|reason| Problem::InvalidWrapper { wrapper: wrapper.name(), reason }));
    }
    problems.extend(check_batch(spec));
    problems.extend(check_switch(entry));
    problems.extend(check_spread(spec));
    if options.blocking && signature.is_async {
        problems.push(Problem::BlockingAsync);
    }
    if let Some(name) = &options.name
        && (signature.products.len() != 1 || *origin == ComponentOrigin::Pipeline)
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
        if entry.has_numbered_id {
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
    if *origin == ComponentOrigin::Closure && spec.returns.parts.is_none() {
        problems.extend(signature.products.iter().filter_map(|product| check_closure_return(product.ty)));
    }
    problems
}

/// Returns why a cache of values of that type does not fit the component.
fn check_cache(entry: &ComponentEntry, cached: Type) -> Option<String> {
    let returned = entry.spec.returns.value;
    if entry.spec.origin == ComponentOrigin::Pipeline {
        Some("a nested pipeline's results cannot be cloned; cache its steps".to_owned())
    } else if entry.has_undo {
        Some("the step has an undo, so the cache could answer with a result that has been undone".to_owned())
    } else if cached != returned {
        Some(format!("it keeps `{cached}`, but the component returns `{returned}`; write `Cache::<{returned}>`"))
    } else {
        None
    }
}

/// Finds an option for batches that is zero, or is on a component that is not batched.
fn check_batch(spec: &ComponentSpec) -> Option<Problem> {
    let batch = &spec.options.batch;
    if spec.is_batched() {
        return (batch.size == Some(0)).then_some(Problem::Zero { setting: "batch_size" });
    }
    let options = [
        ("batch_size", batch.size.is_some()),
        ("batch_timeout", batch.timeout.is_some()),
        ("batch_by", !batch.keys.is_empty()),
    ];
    options.into_iter().find(|&(_, is_set)| is_set).map(|(option, _)| Problem::NotBatched { option })
}

fn check_switch(entry: &ComponentEntry) -> Option<Problem> {
    let switch = entry.switch.as_ref()?;
    if switch.otherwise.len() > 1 {
        Some(Problem::InvalidSwitch { reason: "has more than one `otherwise`" })
    } else if switch.tested_types.is_empty() {
        Some(Problem::InvalidSwitch { reason: "has no case; add one with `.case(test, |arm| ..)`" })
    } else {
        None
    }
}

/// Finds an element of a `Spread` that no parameter could take.
fn check_spread(spec: &ComponentSpec) -> Option<Problem> {
    let types = spec.returns.parts?.types;
    let reason = types.iter().enumerate().find_map(|(index, &ty)| {
        if types[..index].contains(&ty) {
            Some(format!("two elements of type `{ty}`; give each meaning a type of its own"))
        } else {
            check_closure_return(ty).map(|_| format!("the element `{ty}`; each element must be one plain result"))
        }
    })?;
    Some(Problem::InvalidSpread { reason })
}

/// Finds a closure that returns a `Result`, `Option`, `Many` or `Spread` as its result. A closure's return type cannot
/// be probed as a function's is, so the type's name has to tell.
fn check_closure_return(ty: Type) -> Option<Problem> {
    let is_like = |other: Type| ty.full_name().split('<').next() == other.full_name().split('<').next();
    if is_like(Type::of::<Result<(), ()>>()) {
        return Some(Problem::NestedResult { ty });
    }
    let containers = [Type::of::<Option<()>>(), Type::of::<Many<()>>(), Type::of::<Spread<()>>()];
    containers.into_iter().any(is_like).then_some(Problem::Unflattened { ty })
}

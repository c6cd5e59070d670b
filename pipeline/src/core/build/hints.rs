//! The parts of messages that several checks share. A hint starts with its own separator.

use std::any::type_name;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use super::entries::ComponentEntry;
use crate::core::base::{Type, join_with_commas, misspelt};
use crate::core::results::{ComponentLayout, CoverageGap, Layout, ResultKey};

/// Returns the hint `"; did you mean ..?"`, if a candidate differs from `wanted` only in case or by a typo.
pub(super) fn did_you_mean<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    misspelt(wanted, candidates).map(|nearest| format!("; did you mean {nearest:?}?"))
}

/// Returns a hint that lists the types, or an empty one if there are none.
pub(super) fn available_types_hint<'a>(types: impl IntoIterator<Item = &'a Type>) -> String {
    let types = join_with_commas(types.into_iter().map(|ty| format!("`{ty}`")));
    if types.is_empty() { types } else { format!("; the pipeline has {types}") }
}

/// Returns a hint if a step before the position `before` makes a collection of `item`, which is one result.
pub(super) fn collection_hint(layout: &Layout, before: usize, item: Type) -> Option<String> {
    let (producer, collection) = find_collection(layout, before, item)?;
    Some(format!("; the `{collection}` that `{}` makes is one result, unlike a `Many<{item}>`", producer.id))
}

/// Returns the first step before the position `before` that makes a collection of `item`, and that collection's type.
pub(super) fn find_collection(layout: &Layout, before: usize, item: Type) -> Option<(&ComponentLayout, Type)> {
    layout.producers(ResultKey::Any, before).iter().find_map(|&at| {
        let component = &layout.components[at];
        Some((component, component.products.iter().find(|product| is_collection_of(product.ty, item))?.ty))
    })
}

/// Returns whether `collection` is an array or a standard collection of `item`. Types are erased here, so their names
/// must tell.
fn is_collection_of(collection: Type, item: Type) -> bool {
    struct Placeholder;
    let patterns = [
        type_name::<Vec<Placeholder>>(),
        type_name::<VecDeque<Placeholder>>(),
        type_name::<HashSet<Placeholder>>(),
        type_name::<BTreeSet<Placeholder>>(),
        type_name::<Box<[Placeholder]>>(),
        type_name::<Arc<[Placeholder]>>(),
    ];
    let collection = collection.full_name();
    let item = item.full_name();
    collection.starts_with(&format!("[{item};"))
        || patterns.iter().any(|pattern| pattern.replace(type_name::<Placeholder>(), item) == collection)
}

/// Says which way through a switch lacks a result. It returns `None` if no switch is at fault. With the pipeline's
/// `entries`, it also says where the arm or switch is written.
pub(super) fn describe_gap(gap: &CoverageGap, layout: &Layout, entries: &[ComponentEntry]) -> Option<String> {
    match *gap {
        CoverageGap::NoProducer => None,
        CoverageGap::Arm(arm) => {
            let switch = &layout.switches[arm.switch];
            let written = entries.get(switch.position).and_then(|entry| entry.switch.as_ref());
            let place = written.map(|written| format!(" ({})", written.arms[arm.index])).unwrap_or_default();
            let id = &layout.components[switch.position].id;
            Some(format!("`{}`{place} of `{id}` does not make that", switch.arm_name(arm.index)))
        }
        CoverageGap::NoOtherwise(switch) => {
            let position = layout.switches[switch].position;
            let place = entries.get(position).map(|entry| format!(" ({})", entry.added_at)).unwrap_or_default();
            let id = &layout.components[position].id;
            Some(format!("`{id}`{place} has no `otherwise`, so nothing makes that if no case matches"))
        }
    }
}

//! Finds two parameters of one component that cannot get different results.

use super::mistake::Problem;
use crate::core::results::{Layout, SearchRange};
use crate::core::signature::{Parameter, Quantity};

/// Returns one problem for each parameter that repeats an earlier one. `layout` holds the components before this one.
pub(super) fn same_results(parameters: &[Parameter], layout: &Layout) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, second) in parameters.iter().enumerate() {
        if let Some(first) = parameters[..index].iter().find(|first| get_same_result(first, second, layout)) {
            problems.push(Problem::SameResult { first: first.to_string(), second: second.to_string() });
        }
    }
    problems
}

/// Returns whether the two parameters always get the same results.
fn get_same_result(first: &Parameter, second: &Parameter, layout: &Layout) -> bool {
    let takes_all = |parameter: &Parameter| parameter.quantity == Quantity::Many;
    if first.search().is_none() || first.ty != second.ty || takes_all(first) != takes_all(second) {
        return false;
    }
    first.source == second.source
        || is_same_as_required(first, second, layout)
        || is_same_as_required(second, first, layout)
}

/// Returns whether `other` finds the very result that `required` needs, in every run in which the component can be
/// called.
///
/// Both get one result if `required` must come from this run, and its producers are also the newest producers for `other`.
fn is_same_as_required(required: &Parameter, other: &Parameter, layout: &Layout) -> bool {
    let (Some((SearchRange::Current, required_key)), Some((_, other_key))) = (required.search(), other.search()) else {
        return false;
    };
    let producers = layout.producers(required_key, usize::MAX);
    // A nested pipeline can make several results of one type under different names.
    let makes_one_result =
        |&at: &usize| layout.components[at].products.iter().filter(|product| product.ty == required.ty).count() == 1;
    required.quantity == Quantity::One
        && !producers.is_empty()
        && producers.iter().all(makes_one_result)
        && layout.producers(other_key, usize::MAX).ends_with(producers)
}

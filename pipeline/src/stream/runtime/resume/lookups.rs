//! Keeps the records of a lookup join in step with the inputs that they were read from.

use super::conflicts::StateUnit;
use super::manifest::Manifest;
use crate::stream::graph::{Graph, JoinKind, WorkflowShape, inputs_of_side};
use crate::stream::model::discard_setting;
use crate::stream::observe::Monitor;
use crate::stream::operators::JoinSide;

/// Adds to the `discarded` units each lookup join whose records are all about to be read again, so that no record
/// outlives its removal from the file. Warns of each lookup join that starts empty although its inputs have been read.
pub fn follow_edits(
    graph: &Graph,
    earlier: &WorkflowShape,
    manifest: &Manifest,
    discarded: &mut Vec<StateUnit>,
    monitor: &Monitor,
) {
    let inputs: Vec<_> = graph.inputs().map(|(_, input)| input).collect();
    for (index, task) in graph.tasks.iter().enumerate() {
        if !matches!(graph.join_kind(index), Some(JoinKind::Lookup)) {
            continue;
        }
        let lookups: Vec<_> =
            inputs_of_side(graph, index, JoinSide::Second).iter().map(|&input| inputs[input]).collect();
        let is_read_again = |name: &str| discarded.contains(&StateUnit::Input(name.into()));
        let join = StateUnit::Join(task.name.clone());
        if earlier.joins.contains_key(&task.name) && !discarded.contains(&join) {
            if lookups.iter().all(|input| input.is_stored_input() && is_read_again(&input.name)) {
                discarded.push(join);
            }
            continue;
        }
        for name in lookups.iter().map(|input| input.name.as_str()) {
            if !is_read_again(name) && manifest.progress.get(name).is_some_and(|progress| progress.read > 0) {
                monitor.warn(format!(
                    "the join of `{}` lacks the records that were read from `{name}` before; to read that input again, \
                     use {}",
                    task.name,
                    discard_setting([name])
                ));
            }
        }
    }
}

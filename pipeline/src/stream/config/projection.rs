//! Works out which fields of its records an input has to read, and should expect to find.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use crate::stream::graph::{EdgeKind, Graph};
use crate::stream::operators::JoinSide;

/// The fields of a segment that something reads.
#[derive(Clone, Default)]
pub(super) struct Projection {
    pub fields: BTreeSet<String>,
    /// Whether fields other than the named ones can matter too.
    pub needs_all_fields: bool,
    /// Further fields, which a join reads of this segment or of its results. The segment need not have them.
    pub joined_fields: BTreeSet<String>,
}

impl Projection {
    pub fn add(&mut self, fields: impl IntoIterator<Item: Into<String>>, needs_all_fields: bool) {
        self.fields.extend(fields.into_iter().map(Into::into));
        self.needs_all_fields |= needs_all_fields;
    }
}

/// The fields that one task reads of its incoming segments and of its outputs.
#[derive(Clone, Default)]
pub(super) struct TaskFieldUse {
    pub incoming: Projection,
    pub outputs: Projection,
    /// Whether the task's outputs are its incoming segments, so that its successors read the same fields.
    pub passes_segments_on: bool,
    /// Is set for a lookup join or an interval join. The fields above are then those of the join's results.
    pub join: Option<JoinFieldUse>,
}

/// The fields that matter to a join with two sides.
#[derive(Clone)]
pub(super) struct JoinFieldUse {
    /// The fields with the keys and the times of the first side, and those of the second side.
    pub sides: [Vec<String>; 2],
    /// The fields that are read of the join's results. They are known once the whole file has been loaded.
    pub results: Arc<OnceLock<BTreeSet<String>>>,
}

/// Returns the fields that the tasks after an input read of its segments. `field_use` has an entry for each task.
pub(super) fn of_input(input: usize, graph: &Graph, field_use: &[TaskFieldUse]) -> Projection {
    let is_shared = graph.downstream(graph.inputs().map(|(other, _)| other).filter(|&other| other != input));
    let mut projection = read_from(input, &is_shared, graph, field_use);
    // A dead letter holds its whole segment, so all fields are read if the workflow keeps dead letters.
    projection.needs_all_fields |= !graph.dead_letter_tasks.is_empty();
    projection
}

/// Returns the fields that the task with a join, and the tasks after that, read of the join's results.
pub(super) fn of_join_results(join: usize, graph: &Graph, field_use: &[TaskFieldUse]) -> BTreeSet<String> {
    let (is_after, is_before) = (graph.downstream([join]), graph.upstream([join]));
    let side_entries =
        graph.links.iter().filter(|link| is_after[link.to] && !is_after[link.from] && !is_before[link.to]);
    let is_shared = graph.downstream(side_entries.map(|link| link.to));
    read_from(join, &is_shared, graph, field_use).fields
}

/// Collects the fields that are read of the segments of the task `first`, for as long as tasks pass those segments on.
fn read_from(first: usize, is_shared: &[bool], graph: &Graph, field_use: &[TaskFieldUse]) -> Projection {
    let mut projection = Projection::default();
    let mut seen = BTreeSet::new();
    let mut pending = vec![first];
    while let Some(task) = pending.pop() {
        let TaskFieldUse { incoming, outputs, passes_segments_on, .. } = &field_use[task];
        projection.add(&incoming.fields, incoming.needs_all_fields);
        if !passes_segments_on {
            continue;
        }
        projection.add(&outputs.fields, outputs.needs_all_fields);
        for link in graph.links_from(task).filter(|link| link.kind == EdgeKind::Outputs) {
            if let Some(JoinFieldUse { sides: [first_side, second_side], results }) = &field_use[link.to].join {
                let own_fields = if link.side == JoinSide::Second { second_side } else { first_side };
                projection.joined_fields.extend(own_fields.iter().chain(results.get().into_iter().flatten()).cloned());
                projection.needs_all_fields = true;
            } else if is_shared[link.to] {
                // The fields that a shared task reads may be those of other segments.
                projection.needs_all_fields = true;
            } else if seen.insert(link.to) {
                pending.push(link.to);
            }
        }
    }
    projection
}

//! Works out which fields of its records an input has to read, and should expect to find.

use std::collections::BTreeSet;

use crate::stream::graph::Graph;

/// The fields of a segment that something reads.
#[derive(Clone, Default)]
pub(super) struct Projection {
    pub fields: BTreeSet<String>,
    /// Whether fields other than the named ones can matter too.
    pub needs_all_fields: bool,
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
}

/// Returns the fields that the tasks after an input read of its segments. `field_use` has an entry for each task.
pub(super) fn of_input(input: usize, graph: &Graph, field_use: &[TaskFieldUse]) -> Projection {
    let is_shared = graph.downstream(graph.inputs().map(|(other, _)| other).filter(|&other| other != input));
    // A dead letter holds its whole segment, so all fields are read if the workflow keeps dead letters.
    let mut projection = Projection { needs_all_fields: !graph.dead_letter_tasks.is_empty(), ..Projection::default() };
    let mut seen = BTreeSet::new();
    let mut pending = vec![input];
    while let Some(task) = pending.pop() {
        // The fields that a shared task reads may be those of another input.
        if is_shared[task] {
            projection.needs_all_fields = true;
            continue;
        }
        let TaskFieldUse { incoming, outputs, passes_segments_on } = &field_use[task];
        projection.add(&incoming.fields, incoming.needs_all_fields);
        if *passes_segments_on {
            projection.add(&outputs.fields, outputs.needs_all_fields);
            pending.extend(graph.successors(task).filter(|&next| seen.insert(next)));
        }
    }
    projection
}

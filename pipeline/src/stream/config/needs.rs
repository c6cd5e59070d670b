//! Which fields of its records an input has to read, and should find.

use std::collections::BTreeSet;

use crate::stream::graph::Graph;

#[derive(Clone, Default)]
pub(super) struct Needs {
    pub fields: BTreeSet<String>,
    /// Whether other fields can matter too.
    pub is_whole: bool,
}

impl Needs {
    pub fn add(&mut self, fields: impl IntoIterator<Item: Into<String>>, is_whole: bool) {
        self.fields.extend(fields.into_iter().map(Into::into));
        self.is_whole |= is_whole;
    }
}

/// What one task reads.
#[derive(Clone, Default)]
pub(super) struct Reads {
    pub incoming: Needs,
    pub outputs: Needs,
    /// Whether its outputs are its incoming segments.
    pub passes: bool,
}

pub(super) fn of_input(input: usize, graph: &Graph, reads: &[Reads]) -> Needs {
    let is_shared = graph.downstream(graph.inputs().map(|(other, _)| other).filter(|&other| other != input));
    // A dead letter has its whole segment.
    let mut needs = Needs { is_whole: !graph.dead_letter_tasks.is_empty(), ..Needs::default() };
    let (mut seen, mut open) = (BTreeSet::new(), vec![input]);
    while let Some(task) = open.pop() {
        let Reads { incoming, outputs, passes } = &reads[task];
        // Its fields may be those of another input.
        if is_shared[task] {
            needs.is_whole = true;
            continue;
        }
        for own in [incoming].into_iter().chain(passes.then_some(outputs)) {
            needs.add(&own.fields, own.is_whole);
        }
        open.extend(graph.successors(task).filter(|&next| *passes && seen.insert(next)));
    }
    needs
}

//! Works out which inputs wait for others, so that a lookup join has its records before it needs them.

use std::collections::BTreeSet;

use super::joins::JoinKind;
use super::spec::{EdgeKind, Graph, reachable};
use crate::stream::operators::JoinSide;

/// Which inputs are read before which. Inputs are numbered as in [`Graph::inputs`].
pub struct ReadOrder {
    /// For each input, the inputs that have to be drained or caught up before it is read.
    pub waits_for: Vec<BTreeSet<usize>>,
    /// The waits for live inputs that are left out, because each is part of a cycle.
    pub waived: Vec<InputWait>,
    /// The waits that form a cycle of stored inputs. No order can satisfy them.
    pub impossible: Vec<InputWait>,
}

/// One input's wait for a lookup input.
#[derive(Clone, Copy)]
pub struct InputWait {
    /// The task whose lookup join causes the wait.
    pub join: usize,
    pub waiting: usize,
    pub lookup: usize,
}

impl ReadOrder {
    pub fn of(graph: &Graph) -> Self {
        let is_stored: Vec<_> = graph.inputs().map(|(_, input)| input.is_stored_input()).collect();
        let mut waits = all_waits(graph);
        let waived = take_cyclic(&mut waits, is_stored.len(), |wait| !is_stored[wait.lookup]);
        let impossible = take_cyclic(&mut waits, is_stored.len(), |_| true);
        let mut waits_for = vec![BTreeSet::new(); is_stored.len()];
        for wait in waits {
            waits_for[wait.waiting].insert(wait.lookup);
        }
        Self { waits_for, waived, impossible }
    }
}

/// Returns the inputs from which any path leads to one side of a join. Dead letters do not count as a path.
pub fn inputs_of_side(graph: &Graph, join: usize, side: JoinSide) -> BTreeSet<usize> {
    let is_upstream =
        graph.upstream_along(join, |link| link.kind != EdgeKind::Rejects && (link.to != join || link.side == side));
    graph.inputs_among(&is_upstream).into_iter().collect()
}

/// Lists the waits that the lookup joins ask for, each pair of inputs once.
fn all_waits(graph: &Graph) -> Vec<InputWait> {
    let mut waits = Vec::new();
    let mut listed = BTreeSet::new();
    for join in (0..graph.tasks.len()).filter(|&task| matches!(graph.join_kind(task), Some(JoinKind::Lookup))) {
        let main = inputs_of_side(graph, join, JoinSide::First);
        let lookups = inputs_of_side(graph, join, JoinSide::Second);
        for &waiting in &main {
            // Inputs that feed both sides are read together, so the join sees their segments in input order.
            let awaited = lookups.iter().filter(|lookup| !(main.contains(lookup) && lookups.contains(&waiting)));
            for &lookup in awaited {
                if listed.insert((waiting, lookup)) {
                    waits.push(InputWait { join, waiting, lookup });
                }
            }
        }
    }
    waits
}

/// Removes and returns the waits that are part of a cycle and pass the test.
fn take_cyclic(waits: &mut Vec<InputWait>, inputs: usize, test: impl Fn(&InputWait) -> bool) -> Vec<InputWait> {
    if waits.is_empty() {
        return Vec::new();
    }
    let awaited_by = |input| reachable(inputs, [input], waits.iter().map(|wait| (wait.waiting, wait.lookup)));
    let is_awaited: Vec<_> = (0..inputs).map(awaited_by).collect();
    waits.extract_if(.., |wait| is_awaited[wait.lookup][wait.waiting] && test(wait)).collect()
}

//! Checks the sides of a join, and the order in which lookup joins need the inputs.

use crate::core::join_with_commas;
use crate::stream::graph::joins::{JoinKind, predecessors};
use crate::stream::graph::read_order::{InputWait, ReadOrder};
use crate::stream::graph::spec::Graph;
use crate::stream::operators::JoinSide;

/// Finds the first problem with a task's join.
pub fn join_problem(graph: &Graph, index: usize, order: &ReadOrder) -> Option<String> {
    let kind = graph.join_kind(index)?;
    if let JoinKind::Pair = kind {
        let predecessors = predecessors(graph, index);
        return (predecessors.len() > 2).then(|| {
            format!(
                "a join has one predecessor or two, and this one has {} ({}); lead those of one side through a task of \
                 their own",
                predecessors.len(),
                join_with_commas(&predecessors)
            )
        });
    }
    if graph.dead_letter_tasks.contains(&index) {
        return Some("its join cannot take the dead letters directly; lead them through a task of their own".into());
    }
    let lacks = |side| graph.links_to(index).all(|link| link.side != side);
    if graph.mistakes.is_empty() && (lacks(JoinSide::First) || lacks(JoinSide::Second)) {
        return Some("its join needs a predecessor on each side".into());
    }
    if let JoinKind::Interval(span) = kind {
        return span.problem().map(String::from);
    }
    let [waiting, lookup] = input_names(graph, order.impossible.iter().find(|wait| wait.join == index)?);
    Some(format!(
        "its join needs all of `{lookup}` before `{waiting}`, but other lookups need `{waiting}` first; read one of \
         them a second time, as another input"
    ))
}

/// Warns of each live lookup input that a join cannot wait for.
pub fn read_order_warnings(graph: &Graph) -> impl Iterator<Item = String> {
    ReadOrder::of(graph).waived.into_iter().map(|wait| {
        let [waiting, lookup] = input_names(graph, &wait);
        format!(
            "task `{}` does not wait for `{lookup}` to catch up before it takes `{waiting}`, since other lookups need \
             the opposite order",
            graph.tasks[wait.join].name
        )
    })
}

/// Returns the names of the input that waits and of the lookup input.
fn input_names<'a>(graph: &'a Graph, wait: &InputWait) -> [&'a str; 2] {
    [wait.waiting, wait.lookup].map(|input| graph.inputs().nth(input).map_or("", |(_, task)| &task.name))
}

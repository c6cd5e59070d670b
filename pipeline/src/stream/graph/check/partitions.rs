//! Finds what would make a partitioned workflow count something twice, or total only a part.

use crate::core::join_with_commas;
use crate::stream::connectors::{PartitionCount, Partitioning, Placement};
use crate::stream::graph::spec::Graph;
use crate::stream::graph::task::{TaskRole, TaskSpec};
use crate::stream::model::limits::PARTITIONS;

/// Finds the first problem with an input's number of partitions, or with the groups that a task keeps in its state.
pub fn partition_problem(graph: &Graph, index: usize) -> Option<String> {
    if let Some(problem) = count_problem(graph, index) {
        return Some(problem);
    }
    if !graph.tasks[index].has_groups_in_state() {
        return None;
    }
    let is_upstream = graph.upstream([index]);
    let inputs: Vec<_> = graph.inputs().filter(|&(input, _)| is_upstream[input]).collect();
    inputs.iter().find_map(|&(input, _)| grouping_problem(graph, index, input, &inputs))
}

/// Checks that an input's number of partitions is in range, and is that of the inputs before it.
fn count_problem(graph: &Graph, index: usize) -> Option<String> {
    let task = &graph.tasks[index];
    if task.role != TaskRole::Input {
        return None;
    }
    let count = task.partitions()?;
    if !(1..=PARTITIONS).contains(&count) {
        return Some(format!("an input has from 1 to {PARTITIONS} partitions, not {count}"));
    }
    for (_, earlier) in graph.inputs().take_while(|&(input, _)| input < index) {
        if let Some(other) = earlier.partitions()
            && other != count
        {
            let name = &earlier.name;
            return Some(format!(
                "it has {count} partition(s) and `{name}` has {other}, but each run reads one of each"
            ));
        }
    }
    (count > 1 && !graph.can_be_rebuilt)
        .then(|| "it has several partitions, so build the workflow with `Workflow::partitioned`".into())
}

/// Checks that the input task `from` has each group of the task `index` in one partition. `inputs` are all the inputs
/// that lead to that task.
fn grouping_problem(graph: &Graph, index: usize, from: usize, inputs: &[(usize, &TaskSpec)]) -> Option<String> {
    let task = &graph.tasks[index];
    let input = &graph.tasks[from];
    let name = &input.name;
    let Partitioning { count, placement } = input.partitioning()?;
    if matches!(count, PartitionCount::Known(1)) {
        return None;
    }
    if task.group.is_none() && !task.windows.is_empty() {
        let several = input.partitions().filter(|&count| count > 1)?;
        return Some(format!(
            "its window has no grouping, so it would give a part of the total for each of the {several} partitions of \
             `{name}`; group it, or have another workflow write to a stream with one partition"
        ));
    }
    let partition_fields = match placement {
        Placement::Unknown => {
            return Some(format!("it has groups, so `{name}` has to say what it is `partitioned-by`"));
        }
        Placement::By(fields) => fields.clone(),
        Placement::Hashed(field) => {
            if let Some((_, other)) = inputs.iter().find(|(_, other)| is_placed_by_its_source(other)) {
                return Some(format!(
                    "`{name}` and `{}` put a key in different partitions; copy one into a stream like the other",
                    other.name
                ));
            }
            vec![field.clone()?]
        }
    };
    // A firing has its key in the field `group`.
    let needed = if graph.upstream_of_segments(index)[from] { partition_fields } else { vec!["group".into()] };
    let group_fields = task.group_fields.as_ref()?;
    if needed.iter().all(|field| group_fields.contains(field)) {
        return None;
    }
    Some(format!(
        "it is grouped by {}, and its segments are partitioned by {}, so a group would be split; repartition them in \
         another workflow",
        join_with_commas(group_fields),
        join_with_commas(needed)
    ))
}

/// Whether the input's source chooses the partition of a key by a rule of its own.
fn is_placed_by_its_source(input: &TaskSpec) -> bool {
    input.partitioning().is_some_and(|partitioning| matches!(partitioning.placement, Placement::By(_)))
}

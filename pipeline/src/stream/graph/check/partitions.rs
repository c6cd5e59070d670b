//! Finds what would make a partitioned workflow count something twice, or total only a part.

use crate::core::join_with_commas;
use crate::stream::connectors::{PartitionCount, Partitioning, Placement};
use crate::stream::graph::spec::{Graph, TaskLink};
use crate::stream::graph::task::{TaskRole, TaskSpec};
use crate::stream::model::limits::PARTITIONS;
use crate::stream::operators::JoinSide;

/// How the keys of a lookup join or an interval join are spread over the partitions.
pub enum KeyPlacement {
    /// There is one partition, or the sources choose the partitions by a rule of their own.
    Unchecked,
    /// A key is in the partition of its hash, which a run checks. Of a key with several fields, only `part` is hashed.
    Hashed { part: Option<usize> },
}

/// Finds the first problem with an input's number of partitions, or with the keys that a task keeps in its state.
pub fn partition_problem(graph: &Graph, index: usize) -> Option<String> {
    if let Some(problem) = count_problem(graph, index) {
        return Some(problem);
    }
    let task = &graph.tasks[index];
    if task.join.is_some()
        && !task.has_pair_join()
        && let Err(problem) = key_placement(graph, index)
    {
        return Some(problem);
    }
    if !task.has_groups_in_state() {
        return None;
    }
    let paths = Paths::to(graph, index, JoinSide::First);
    let inputs = paths.inputs(graph);
    inputs.iter().find_map(|&(input, _)| grouping_problem(graph, index, input, &inputs, &paths))
}

/// The tasks that decide which partition a task's segments are in. The result of a lookup join or an interval join is
/// in the partition of its first side.
struct Paths {
    is_upstream: Vec<bool>,
    /// For each task, whether its own segments arrive, and not only firings.
    is_direct: Vec<bool>,
}

impl Paths {
    /// Finds the paths that lead to one side of a task.
    fn to(graph: &Graph, task: usize, side: JoinSide) -> Self {
        let follows = |link: &TaskLink| link.side == if link.to == task { side } else { JoinSide::First };
        Self {
            is_upstream: graph.upstream_along(task, follows),
            is_direct: graph.upstream_along(task, |link| follows(link) && !link.is_firings()),
        }
    }

    fn inputs<'a>(&self, graph: &'a Graph) -> Vec<(usize, &'a TaskSpec)> {
        graph.inputs().filter(|&(input, _)| self.is_upstream[input]).collect()
    }

    /// Returns the fields in which the segments from the input task `from` have what chose their partition, given what
    /// that input says of itself. `to` is the task whose own join is left out, if any.
    fn fields(&self, graph: &Graph, from: usize, own: Option<Vec<String>>, to: Option<usize>) -> Option<Vec<String>> {
        if !self.is_direct[from] {
            // A firing has its key in the field `group`.
            return own.map(|_| vec!["group".into()]);
        }
        // An input that names no field is partitioned by the key of any join on the way, since that join checks it.
        own.or_else(|| {
            let is_downstream = graph.downstream([from]);
            let mut between =
                (0..graph.tasks.len()).filter(|&task| self.is_direct[task] && is_downstream[task] && Some(task) != to);
            between.find_map(|task| Some(graph.tasks[task].join.as_ref()?.key_fields.as_ref()?[0].clone()))
        })
    }
}

/// Checks that both sides of a lookup join or an interval join have each key in the same partition.
pub fn key_placement(graph: &Graph, index: usize) -> Result<KeyPlacement, String> {
    let key_fields = graph.tasks[index].join.as_ref().and_then(|join| join.key_fields.as_ref());
    let sides = [JoinSide::First, JoinSide::Second].map(|side| Paths::to(graph, index, side));
    let all_inputs: Vec<_> = sides.iter().flat_map(|paths| paths.inputs(graph)).collect();
    let mut is_hashed = false;
    // The first partitioned input, with the places in the key of the fields that it is partitioned by.
    let mut first: Option<(&str, Vec<usize>)> = None;
    for (side, paths) in sides.iter().enumerate() {
        for (from, input) in paths.inputs(graph) {
            let Some(placement) = placement_among_several(input) else { continue };
            let own_fields = partition_fields(input, placement, &all_inputs)?;
            is_hashed |= matches!(placement, Placement::Hashed(_));
            let Some(key) = key_fields.map(|keys| &keys[side]) else { continue };
            let name = &input.name;
            let places = match paths.fields(graph, from, own_fields, Some(index)) {
                None if key.len() == 1 => vec![0],
                None => {
                    return Err(format!(
                        "its key has several fields, so `{name}` has to say what it is `partitioned-by`"
                    ));
                }
                Some(fields) => {
                    let places: Option<_> =
                        fields.iter().map(|field| key.iter().position(|own| own == field)).collect();
                    places.ok_or_else(|| {
                        format!(
                            "it joins the segments of `{name}` by {}, and those are partitioned by {}, so matches \
                             would be missed; repartition them in another workflow",
                            join_with_commas(key),
                            join_with_commas(&fields)
                        )
                    })?
                }
            };
            let (other, expected) = first.get_or_insert((name, places.clone()));
            if *expected != places {
                return Err(format!(
                    "`{other}` and `{name}` are partitioned by different parts of the key of its join"
                ));
            }
        }
    }
    let has_several_fields = key_fields.is_some_and(|[key, _]| key.len() > 1);
    let part = first.filter(|_| has_several_fields).and_then(|(_, places)| places.first().copied());
    Ok(if is_hashed { KeyPlacement::Hashed { part } } else { KeyPlacement::Unchecked })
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
fn grouping_problem(
    graph: &Graph,
    index: usize,
    from: usize,
    inputs: &[(usize, &TaskSpec)],
    paths: &Paths,
) -> Option<String> {
    let task = &graph.tasks[index];
    let input = &graph.tasks[from];
    let name = &input.name;
    let placement = placement_among_several(input)?;
    if task.group.is_none() && !task.windows.is_empty() {
        let several = input.partitions().filter(|&count| count > 1)?;
        return Some(format!(
            "its window has no grouping, so it would give a part of the total for each of the {several} partitions of \
             `{name}`; group it, or have another workflow write to a stream with one partition"
        ));
    }
    let needed = match partition_fields(input, placement, inputs) {
        Ok(fields) => paths.fields(graph, from, fields, None)?,
        Err(problem) => return Some(problem),
    };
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

/// Returns an input's placement, unless the input is known to have only one partition.
fn placement_among_several(input: &TaskSpec) -> Option<&Placement> {
    let Partitioning { count, placement } = input.partitioning()?;
    (!matches!(count, PartitionCount::Known(1))).then_some(placement)
}

/// Returns the fields by which an input says that it is partitioned. Fails if the input cannot be used for keyed state
/// together with these `inputs`.
fn partition_fields(
    input: &TaskSpec,
    placement: &Placement,
    inputs: &[(usize, &TaskSpec)],
) -> Result<Option<Vec<String>>, String> {
    let name = &input.name;
    match placement {
        Placement::Unknown => Err(format!("it has groups, so `{name}` has to say what it is `partitioned-by`")),
        Placement::By(fields) => Ok(Some(fields.clone())),
        Placement::Hashed(field) => match inputs.iter().find(|(_, other)| is_placed_by_its_source(other)) {
            Some((_, other)) => Err(format!(
                "`{name}` and `{}` put a key in different partitions; copy one into a stream like the other",
                other.name
            )),
            None => Ok(field.clone().map(|field| vec![field])),
        },
    }
}

/// Whether the input's source chooses the partition of a key by a rule of its own.
fn is_placed_by_its_source(input: &TaskSpec) -> bool {
    input.partitioning().is_some_and(|partitioning| matches!(partitioning.placement, Placement::By(_)))
}

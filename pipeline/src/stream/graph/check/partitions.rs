//! Finds what would make a partitioned workflow count something twice, or total only a part.

use crate::core::listed;
use crate::stream::connectors::{Count, Partitioning, Placement};
use crate::stream::graph::spec::{Graph, TaskSpec};
use crate::stream::model::limits::PARTITIONS;

impl TaskSpec {
    pub(crate) fn partitioning(&self) -> Option<&Partitioning> {
        self.plugin.as_ref()?.partitioning.as_ref()
    }

    /// `None` if it has yet to be asked.
    pub(crate) fn partitions(&self) -> Option<u32> {
        match self.partitioning().map(|partitioning| &partitioning.count) {
            None => Some(1),
            Some(&Count::Known(count)) => Some(count),
            Some(Count::Asked(_)) => self.counted_partitions,
        }
    }

    pub(crate) fn has_groups_in_state(&self) -> bool {
        !self.windows.is_empty() || self.join.is_some()
    }
}

impl Graph {
    pub(crate) fn mistake_in_partitions(&self, index: usize) -> Option<String> {
        self.mistake_in_count(index).or_else(|| {
            let before = self.tasks[index].has_groups_in_state().then(|| self.upstream([index]))?;
            self.inputs()
                .filter(|&(input, _)| before[input])
                .find_map(|(input, _)| self.mistake_in_groups(index, input))
        })
    }

    fn mistake_in_count(&self, index: usize) -> Option<String> {
        let own = self.inputs().find(|&(input, _)| input == index)?.1.partitions()?;
        let mut earlier = self.inputs().take_while(|&(input, _)| input < index);
        Some(
            match earlier.find_map(|(_, input)| Some((&input.name, input.partitions().filter(|&other| other != own)?)))
            {
                _ if !(1..=PARTITIONS).contains(&own) => {
                    format!("an input has from 1 to {PARTITIONS} partitions, not {own}")
                }
                Some((name, other)) => {
                    format!("it has {own} partition(s) and `{name}` has {other}, but each run reads one of each")
                }
                None if own > 1 && self.blueprint.is_none() => {
                    "it has several partitions, so build the workflow with `Workflow::partitioned`".into()
                }
                None => return None,
            },
        )
    }

    fn mistake_in_groups(&self, index: usize, from: usize) -> Option<String> {
        let (task, input) = (&self.tasks[index], &self.tasks[from]);
        let (Partitioning { count, placement }, name) = (input.partitioning()?, &input.name);
        if matches!(count, Count::Known(1)) {
            return None;
        }
        if task.group.is_none() && !task.windows.is_empty() {
            let several = input.partitions().filter(|&count| count > 1)?;
            return Some(format!(
                "its window has no grouping, so it would give a part of the total for each of the {several} partitions of \
                 `{name}`; group it, or have another workflow write to a stream with one partition"
            ));
        }
        let before = self.upstream([index]);
        let mut rivals = self.inputs().filter(|&(other, _)| before[other]).map(|(_, other)| other);
        let is_trusted =
            |other: &&TaskSpec| other.partitioning().is_some_and(|other| matches!(other.placement, Placement::By(_)));
        let fields = match (placement, rivals.find(is_trusted)) {
            (Placement::Hashed(_), Some(other)) => {
                return Some(format!(
                    "`{name}` and `{}` put a key in different partitions; copy one into a stream like the other",
                    other.name
                ));
            }
            (Placement::Hashed(field), None) => vec![field.clone()?],
            (Placement::Unknown, _) => {
                return Some(format!("it has groups, so `{name}` has to say what it is `partitioned-by`"));
            }
            (Placement::By(fields), _) => fields.clone(),
        };
        let needed = if self.upstream_of_segments(index)[from] { fields } else { vec!["group".into()] };
        let own = task.group_fields.as_ref().filter(|own| !needed.iter().all(|field| own.contains(field)))?;
        Some(format!(
            "it is grouped by {}, and its segments are partitioned by {}, so a group would be split; repartition them in \
             another workflow",
            listed(own),
            listed(needed)
        ))
    }
}

//! Tells a lookup join or an interval join of its run.

use super::launcher::RunLauncher;
use crate::records::Value;
use crate::stream::graph::{KeyPlacement, key_placement};
use crate::stream::operators::{JoinSetup, JoinSide};
use crate::stream::runtime::task::misplacement;

impl RunLauncher<'_> {
    /// Collects what the two-sided join of this task has to know.
    pub fn join_setup(&self, task: usize) -> JoinSetup {
        let mut setup = JoinSetup {
            task: self.graph.tasks[task].name.clone(),
            monitor: self.shared.monitor.clone(),
            merge: self.merge_setup(task),
            sides: [JoinSide::First, JoinSide::Second].map(|side| self.topology.trace(task, Some(side))),
            misplacement: None,
            report: None,
        };
        let (partition, partitions) = (self.partition.partition, self.partition.partitions);
        if partitions > 1
            && let Ok(KeyPlacement::Hashed { part }) = key_placement(self.graph, task)
        {
            setup.misplacement = Some(Box::new(move |key: &Value| {
                let hashed = part.and_then(|part| key.as_array()?.get(part)).unwrap_or(key);
                misplacement(hashed, partition, partitions)
            }));
        }
        if self.pacing_tasks.contains(&task) {
            let shared = self.shared.clone();
            setup.report = Some(Box::new(move |frontier, reached| shared.acks.note_join(task, frontier, &reached)));
        }
        setup
    }
}

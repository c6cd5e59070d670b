//! The stage behind `merge` and `zip`.

use std::mem;
use std::sync::Arc;

use super::batch::ValueBatch;
use super::chain::OperatorChain;
use super::event::QueryEvent;
use super::stage::{ChainStage, StageState};
use crate::records::{Object, Text};

/// Gives a copy of its input to each of several paths. It emits their results in turn, or zips them into objects.
#[derive(Clone)]
pub struct ForkStage {
    paths: Vec<OperatorChain>,
    /// What each path's results are called, if they are zipped.
    names: Option<Arc<[Text]>>,
}

impl ForkStage {
    /// Makes the stage that emits all results of the first path, then those of the second, and so on.
    pub fn merge(paths: Vec<OperatorChain>) -> Self {
        Self { paths, names: None }
    }

    /// Makes the stage that emits objects with one field for each of the named paths.
    pub fn zip(paths: Vec<(Text, OperatorChain)>) -> Self {
        let (names, paths): (Vec<_>, _) = paths.into_iter().unzip();
        Self { paths, names: Some(names.into()) }
    }
}

impl ChainStage for ForkStage {
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let inputs = std::iter::repeat_n(mem::take(batch), self.paths.len());
        let results = self.paths.iter_mut().zip(inputs).map(|(path, mut batch)| {
            path.handle(event, &mut batch);
            batch
        });
        let Some(names) = &self.names else {
            for mut result in results {
                for (value, start) in result.drain() {
                    batch.push(value, start);
                }
            }
            return;
        };
        // Each path's results are one column. Each row becomes an object, with null where a column is too short.
        let mut columns: Vec<_> = results.collect();
        let rows = columns.iter().map(|column| column.values.len()).max().unwrap_or(0);
        for row in 0..rows {
            // A value from a periodic aggregate carries the time at which its period started. If the paths have periods
            // of different lengths that end together, the row takes the latest start, which lies within them all.
            let start = columns.iter().filter_map(|column| column.start(row)).max();
            let cells = columns.iter_mut().map(|column| column.values.get_mut(row).map(mem::take).unwrap_or_default());
            batch.push(Object::from_distinct(names.iter().cloned().zip(cells).collect()).into(), start);
        }
    }

    fn state(&self) -> StageState {
        // States are ordered by urgency, so the minimum is the earliest timer of any path, if there is one.
        self.paths.iter().map(OperatorChain::state).min().unwrap_or(StageState::Fresh)
    }

    fn is_exhausted(&self) -> bool {
        self.paths.iter().all(OperatorChain::is_exhausted)
    }
}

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
    pub fn merge(paths: Vec<OperatorChain>) -> Self {
        Self { paths, names: None }
    }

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
        let mut columns: Vec<_> = results.collect();
        let rows = columns.iter().map(|column| column.values.len()).max().unwrap_or(0);
        for row in 0..rows {
            // Of periods that close together, the latest start lies within them all.
            let start = columns.iter().filter_map(|column| column.start(row)).max();
            let cells = columns.iter_mut().map(|column| column.values.get_mut(row).map(mem::take).unwrap_or_default());
            batch.push(Object::from_distinct(names.iter().cloned().zip(cells).collect()).into(), start);
        }
    }

    fn state(&self) -> StageState {
        self.paths.iter().map(OperatorChain::state).min().unwrap_or(StageState::Fresh)
    }

    fn clone_box(&self) -> Box<dyn ChainStage> {
        Box::new(self.clone())
    }
}

//! `merge` and `zip`.

use std::mem;
use std::sync::Arc;

use super::batch::Batch;
use super::chain::{Chain, Event, Machine, State};
use crate::records::{Object, Text};

#[derive(Clone)]
pub struct Fork {
    paths: Vec<Chain>,
    /// What each path's results are called, if they are zipped.
    names: Option<Arc<[Text]>>,
}

impl Fork {
    pub fn merge(paths: Vec<Chain>) -> Self {
        Self { paths, names: None }
    }

    pub fn zip(paths: Vec<(Text, Chain)>) -> Self {
        let (names, paths): (Vec<_>, _) = paths.into_iter().unzip();
        Self { paths, names: Some(names.into()) }
    }
}

impl Machine for Fork {
    fn handle(&mut self, event: &mut Event<'_>, batch: &mut Batch) {
        let inputs = std::iter::repeat_n(mem::take(batch), self.paths.len());
        let results = self.paths.iter_mut().zip(inputs).map(|(path, mut batch)| {
            path.handle(event, &mut batch);
            batch
        });
        let Some(names) = &self.names else {
            for mut result in results {
                result.drain().for_each(|(value, start)| batch.push(value, start));
            }
            return;
        };
        let mut columns = Vec::from_iter(results);
        let rows = columns.iter().map(|column| column.values.len()).max().unwrap_or(0);
        for row in 0..rows {
            // Of periods that close together, the latest start lies within them all.
            let start = columns.iter().filter_map(|column| column.start(row)).max();
            let cells = columns.iter_mut().map(|column| column.values.get_mut(row).map(mem::take).unwrap_or_default());
            batch.push(Object::from_distinct(names.iter().cloned().zip(cells).collect()).into(), start);
        }
    }

    fn state(&self) -> State {
        self.paths.iter().map(Chain::state).min().unwrap_or(State::Blank)
    }

    fn duplicate(&self) -> Box<dyn Machine> {
        Box::new(self.clone())
    }
}

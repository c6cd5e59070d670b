//! `merge` and `zip`.

use std::mem;
use std::sync::Arc;

use super::chain::{Chain, Event, Machine, State};
use crate::records::{Object, Text, Value};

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
    fn handle(&mut self, event: &mut Event<'_>, values: &mut Vec<Value>) {
        let inputs = std::iter::repeat_n(mem::take(values), self.paths.len());
        let results = self.paths.iter_mut().zip(inputs).map(|(path, mut values)| {
            path.handle(event, &mut values);
            values.into_iter()
        });
        let Some(names) = &self.names else { return values.extend(results.flatten()) };
        let mut columns = Vec::from_iter(results);
        while columns.iter().any(|column| column.len() > 0) {
            let row = names.iter().cloned().zip(columns.iter_mut().map(|column| column.next().unwrap_or_default()));
            values.push(Object::from_distinct(row.collect()).into());
        }
    }

    fn state(&self) -> State {
        self.paths.iter().map(Chain::state).min().unwrap_or(State::Blank)
    }

    fn duplicate(&self) -> Box<dyn Machine> {
        Box::new(self.clone())
    }
}

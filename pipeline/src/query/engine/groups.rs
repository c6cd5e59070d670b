//! The stage behind `group-by`.

use std::collections::BTreeMap;
use std::mem;

use compact_str::ToCompactString;

use super::batch::{PeriodStart, ValueBatch};
use super::branches::Branches;
use super::chain::OperatorChain;
use super::event::{QueryEvent, QueryEventKind};
use super::stage::{ChainStage, StageState};
use crate::query::Expression;
#[cfg(feature = "cli")]
use crate::query::Message;
use crate::records::{Object, Text, Value};

/// Runs a clone of a branch for each key, and emits objects of the groups' results. A group is visited only for its own
/// messages and timers, so an idle one costs no time.
#[derive(Clone)]
pub struct GroupByStage {
    key: Expression,
    branches: Branches,
}

/// One result of each of several groups, which are emitted as one object.
#[derive(Default)]
struct ResultRow {
    results: Vec<(Text, Value)>,
    /// The latest start among the periods that the results come from. It lies within all of those periods.
    start: PeriodStart,
}

impl GroupByStage {
    pub fn new(key: Expression, branch: &OperatorChain) -> Self {
        Self { key, branches: Branches::new(branch) }
    }

    /// Returns the key of a value without any evaluation, if that key is a field with text.
    #[inline(always)]
    fn plain_key<'a>(key: &'a Expression, value: &'a Value) -> Option<&'a str> {
        key.lookup(value)?.as_str()
    }

    /// Evaluates the key of a value. A failure is noted in the event.
    fn key_of(&self, value: &Value, event: &mut QueryEvent<'_>) -> Option<Text> {
        let key = self.key.evaluate(value, &event.now);
        let key = event.check("group-by", key)?;
        // An integer is printed without the JSON writer, which would allocate.
        if let Value::Number(number) = &*key
            && let Some(integer) = number.as_i64()
        {
            return Some(integer.to_compact_string());
        }
        Some(key.text().into())
    }

    /// Handles any event but a single message: it runs each branch that has input or is due, in the order of the keys.
    #[inline(never)]
    fn run_branches(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let mut inputs_by_key: BTreeMap<Text, ValueBatch> = match event.kind {
            QueryEventKind::End => self.branches.keys().map(|key| (key.clone(), ValueBatch::default())).collect(),
            _ => {
                let due = self.branches.timers().take_while(|(due, _)| event.has_reached(Some(*due)));
                due.map(|(_, key)| (key.clone(), ValueBatch::default())).collect()
            }
        };
        for (value, start) in batch.drain() {
            if let Some(key) = self.key_of(&value, event) {
                inputs_by_key.entry(key).or_default().push(value, start);
            }
        }
        let mut rows: Vec<ResultRow> = Vec::new();
        for (key, mut inputs) in inputs_by_key {
            let slot = self.branches.find_or_start(&key);
            self.branches.run(slot, event, None, &mut inputs, |key, results| {
                rows.resize_with(rows.len().max(results.values.len()), ResultRow::default);
                for (row, (result, start)) in rows.iter_mut().zip(results.drain()) {
                    row.results.push((key.clone(), result));
                    row.start = row.start.max(start);
                }
            });
        }
        for row in rows {
            batch.push(Object::from_distinct(row.results).into(), row.start);
        }
    }
}

impl ChainStage for GroupByStage {
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        if event.kind != QueryEventKind::Message {
            self.run_branches(event, batch);
        } else if let Some(mut only) = batch.take_single() {
            self.handle_message(event, &mut only, batch);
        } else if !batch.values.is_empty() {
            self.run_branches(event, batch);
        }
    }

    fn handle_message(&mut self, event: &mut QueryEvent<'_>, message: &mut Value, batch: &mut ValueBatch) {
        let slot = match Self::plain_key(&self.key, message) {
            Some(key) => self.branches.find_or_start(key),
            None => match self.key_of(message, event) {
                Some(key) => self.branches.find_or_start(&key),
                None => return,
            },
        };
        self.branches.run(slot, event, Some(message), batch, |key, results| {
            for result in &mut results.values {
                *result = Object::from_distinct(vec![(key.clone(), mem::take(result))]).into();
            }
        });
    }

    #[cfg(feature = "cli")]
    fn prefetch(&mut self, messages: &[Message]) {
        self.branches.prefetch(messages.iter().filter_map(|message| Self::plain_key(&self.key, &message.value)));
    }

    fn state(&self) -> StageState {
        self.branches.state()
    }
}

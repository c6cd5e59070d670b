//! Hands a stream operator its messages and timers.

use std::mem;
use std::time::Duration;

use super::batch::ValueBatch;
use super::event::{QueryEvent, QueryEventKind};
use super::stage::{ChainStage, StageState};
use crate::query::Operator;
use crate::records::{Time, Value};

/// Runs an [`Operator`]. Each result keeps the period's start of the value that it came from.
#[derive(Clone)]
pub struct StreamingStage<O> {
    name: &'static str,
    due: Option<Time>,
    operator: O,
}

impl<O: Operator> StreamingStage<O> {
    pub fn new(name: &'static str, operator: O) -> Self {
        Self { name, due: None, operator }
    }

    #[inline]
    fn pass_message(&mut self, value: Value, event: &mut QueryEvent<'_>, results: &mut Vec<Value>) {
        let result = self.operator.message(value, &event.now, results);
        event.check(self.name, result);
    }
}

impl<O: Operator> ChainStage for StreamingStage<O> {
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let is_due = event.has_reached(self.due);
        // Most events have one value, which needs no second vector.
        if batch.values.len() == 1
            && !is_due
            && !batch.has_starts()
            && let Some(only) = batch.values.pop()
        {
            self.pass_message(only, event, &mut batch.values);
        } else if is_due || !batch.values.is_empty() {
            let mut inputs = mem::take(batch);
            if is_due {
                self.operator.timer(&event.now, &mut batch.values);
            }
            for (value, start) in inputs.drain() {
                batch.add_with(start, |results| self.pass_message(value, event, results));
            }
        }
        if event.kind == QueryEventKind::End {
            self.operator.end(&mut batch.values);
        }
        if O::HAS_TIMERS {
            // A timer that stayed in the past would fire for ever.
            self.due = self.operator.due().map(|due| due.max(event.now.time + Duration::from_millis(1)));
        }
    }

    fn state(&self) -> StageState {
        StageState::new(self.due, self.operator.remembers())
    }
}

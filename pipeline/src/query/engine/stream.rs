//! Hands a stream operator its messages and timers.

use std::mem;
use std::time::Duration;

use super::batch::Batch;
use super::chain::{Event, Machine, Occasion, State};
use crate::query::Operator;
use crate::records::{Time, Value};

#[derive(Clone)]
pub struct Streaming<O> {
    name: &'static str,
    due: Option<Time>,
    operator: O,
}

impl<O: Operator> Streaming<O> {
    pub fn new(name: &'static str, operator: O) -> Self {
        Self { name, due: None, operator }
    }

    #[inline]
    fn take(&mut self, value: Value, event: &mut Event<'_>, results: &mut Vec<Value>) {
        let result = self.operator.message(value, &event.now, results);
        event.check(self.name, result);
    }
}

impl<O: Operator> Machine for Streaming<O> {
    fn handle(&mut self, event: &mut Event<'_>, batch: &mut Batch) {
        let is_due = event.has_reached(self.due);
        // One value is the rule, and needs no second vector.
        if batch.values.len() == 1
            && !is_due
            && !batch.has_starts()
            && let Some(only) = batch.values.pop()
        {
            self.take(only, event, &mut batch.values);
        } else if is_due || !batch.values.is_empty() {
            let mut inputs = mem::take(batch);
            if is_due {
                self.operator.timer(&event.now, &mut batch.values);
            }
            for (value, start) in inputs.drain() {
                batch.add_with(start, |results| self.take(value, event, results));
            }
        }
        if event.occasion == Occasion::End {
            self.operator.end(&mut batch.values);
        }
        if O::HAS_TIMERS {
            // A timer that stayed in the past would fire for ever.
            self.due = self.operator.due().map(|due| due.max(event.now.time + Duration::from_millis(1)));
        }
    }

    fn state(&self) -> State {
        State::new(self.due, self.operator.remembers())
    }

    fn duplicate(&self) -> Box<dyn Machine> {
        Box::new(self.clone())
    }
}

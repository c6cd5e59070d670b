//! Hands a stream operator its messages and timers.

use std::mem;
use std::time::Duration;

use super::chain::{Event, Machine, Occasion};
use crate::query::Operator;
use crate::records::{Time, Value};

#[derive(Clone)]
pub struct Streaming<O> {
    name: &'static str,
    due: Option<Time>,
    operator: O,
}

impl<O> Streaming<O> {
    pub fn new(name: &'static str, operator: O) -> Self {
        Self { name, due: None, operator }
    }
}

impl<O: Operator> Machine for Streaming<O> {
    fn handle(&mut self, event: &mut Event<'_>, values: &mut Vec<Value>) {
        // One value is the rule, and needs no second vector.
        let (only, several) = if values.len() > 1 { (None, mem::take(values)) } else { (values.pop(), Vec::new()) };
        if event.has_reached(self.due) {
            self.operator.timer(&event.now, values);
        }
        for value in only.into_iter().chain(several) {
            let result = self.operator.message(value, &event.now, values);
            event.check(self.name, result);
        }
        if event.occasion == Occasion::End {
            self.operator.end(values);
        }
        if O::HAS_TIMERS {
            // A timer that stayed in the past would fire for ever.
            self.due = self.operator.due().map(|due| due.max(event.now.time + Duration::from_millis(1)));
        }
    }

    fn due(&self) -> Option<Time> {
        self.due
    }

    fn is_blank(&self) -> bool {
        self.due.is_none() && !self.operator.remembers()
    }

    fn duplicate(&self) -> Box<dyn Machine> {
        Box::new(self.clone())
    }
}

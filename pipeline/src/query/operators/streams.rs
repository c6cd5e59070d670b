//! The operators that give any number of results.

use std::time::Duration;

use crate::query::compile::FieldUse;
use crate::query::engine::ForkStage;
use crate::query::expression::Conditions;
use crate::query::{Moment, Operator, Operators, Unfit};
use crate::records::{Time, Value};

/// Adds the stream operators.
pub(super) fn register(operators: Operators) -> Operators {
    operators
        .filter("where", |arguments| Ok(Conditions(arguments.at_least_one("predicate")?.into())))
        .stream("concat", |_| Ok(Concat))
        .stream("after", |arguments| {
            Ok(After {
                window: arguments.required("window")?,
                trigger: Conditions(arguments.rest()?.into()),
                open: None,
            })
        })
        .stage("merge", |arguments| arguments.at_least_one("path").map(ForkStage::merge))
        .stage("zip", |arguments| arguments.labelled().map(ForkStage::zip))
        .declare_field_use(FieldUse::Passes, &["where"])
        .declare_field_use(FieldUse::Flattens, &["concat"])
        .declare_field_use(FieldUse::Collects, &["after"])
        .declare_field_use(FieldUse::Computes, &["merge", "zip"])
}

/// `concat`: emits each element of an array.
#[derive(Clone)]
struct Concat;

impl Operator for Concat {
    fn message(&mut self, message: Value, _: &Moment<'_>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        let Value::Array(elements) = message else { return Err(Unfit::expected("an array", &message)) };
        results.extend(elements);
        Ok(())
    }

    fn remembers(&self) -> bool {
        false
    }
}

/// `after`: collects the messages of a window that a matching message opens.
#[derive(Clone)]
struct After {
    window: Duration,
    trigger: Conditions,
    /// The end and the messages of the open window.
    open: Option<(Time, Vec<Value>)>,
}

impl Operator for After {
    const HAS_TIMERS: bool = true;

    fn message(&mut self, message: Value, now: &Moment<'_>, _: &mut Vec<Value>) -> Result<(), Unfit> {
        match &mut self.open {
            Some((_, messages)) => messages.push(message),
            None if self.trigger.hold(&message, now)? => self.open = Some((now.time + self.window, vec![message])),
            None => {}
        }
        Ok(())
    }

    fn due(&self) -> Option<Time> {
        self.open.as_ref().map(|&(end, _)| end)
    }

    fn timer(&mut self, _: &Moment<'_>, results: &mut Vec<Value>) {
        self.end(results);
    }

    fn end(&mut self, results: &mut Vec<Value>) {
        results.extend(self.open.take().map(|(_, messages)| messages.into()));
    }

    fn remembers(&self) -> bool {
        self.open.is_some()
    }
}

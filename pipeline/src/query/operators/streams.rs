//! The operators that give any number of results.

use std::sync::Arc;
use std::time::Duration;

use crate::query::compile::FieldUse;
use crate::query::engine::ForkStage;
use crate::query::{Expression, Moment, Operator, Operators, Unfit};
use crate::records::{Time, Value};

/// Adds the stream operators.
pub(super) fn register(operators: Operators) -> Operators {
    operators
        .stream("where", |arguments| Ok(Where(arguments.at_least_one("predicate")?.into())))
        .stream("concat", |_| Ok(Concat))
        .stream("after", |arguments| {
            Ok(After { window: arguments.required("window")?, trigger: Where(arguments.rest()?.into()), open: None })
        })
        .stage("merge", |arguments| arguments.at_least_one("path").map(ForkStage::merge))
        .stage("zip", |arguments| arguments.labelled().map(ForkStage::zip))
        .declare_field_use(FieldUse::Passes, &["where"])
        .declare_field_use(FieldUse::Flattens, &["concat"])
        .declare_field_use(FieldUse::Collects, &["after"])
        .declare_field_use(FieldUse::Computes, &["merge", "zip"])
}

/// `where`: passes on the messages for which all of its predicates hold.
#[derive(Clone)]
struct Where(Arc<[Expression]>);

impl Where {
    fn holds(&self, message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
        for predicate in &*self.0 {
            if !predicate.try_test(message, now)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Operator for Where {
    fn message(&mut self, message: Value, now: &Moment<'_>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        if self.holds(&message, now)? {
            results.push(message);
        }
        Ok(())
    }

    fn remembers(&self) -> bool {
        false
    }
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
    trigger: Where,
    /// The end and the messages of the open window.
    open: Option<(Time, Vec<Value>)>,
}

impl Operator for After {
    const HAS_TIMERS: bool = true;

    fn message(&mut self, message: Value, now: &Moment<'_>, _: &mut Vec<Value>) -> Result<(), Unfit> {
        match &mut self.open {
            Some((_, messages)) => messages.push(message),
            None if self.trigger.holds(&message, now)? => self.open = Some((now.time + self.window, vec![message])),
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

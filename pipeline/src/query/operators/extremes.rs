//! `min` and `max`, of numbers or of times.

use std::mem;
use std::time::Duration;

use crate::query::compile::FieldUse;
use crate::query::engine::PeriodState;
use crate::query::{Moment, Operators, Unfit};
use crate::records::aggregate::{Extreme, Reduction};
use crate::records::{ExactAmount, NotANumber, Time, Value};

/// Adds `min` and `max`.
pub(super) fn register(mut operators: Operators) -> Operators {
    for (name, extreme) in [("min", Extreme::MIN), ("max", Extreme::MAX)] {
        operators = operators
            .periodic_state(name, move |_| Ok(Extremum { extreme: extreme.clone(), best: Best::Number(None) }));
    }
    operators.declare_field_use(FieldUse::ReadsAll, &["min", "max"])
}

/// The least or the greatest message of a period.
#[derive(Clone)]
struct Extremum {
    extreme: Extreme,
    best: Best,
}

/// The best message so far. The first message of a period decides whether the period has numbers or times.
#[derive(Clone)]
enum Best {
    /// A number, or `None` before the first message.
    Number(Option<ExactAmount>),
    /// A time, and the message that spells it.
    Time(Time, Value),
}

impl Extremum {
    /// Adds a message that is not a number, for the given reason.
    fn add_time(&mut self, message: Value, why: NotANumber, now: &Moment<'_>) -> Result<(), Unfit> {
        let text = message.as_str().filter(|_| why != NotANumber::Missing);
        let Some(time) = text.and_then(|text| now.recognize_time(text)) else {
            return Err(Unfit::neither_number_nor_time(why, &message, now.spelling));
        };
        let beats = |best: Time| if self.extreme == Extreme::MIN { time < best } else { time > best };
        match &self.best {
            Best::Number(Some(_)) => return Err(mixed("a time among numbers", &message)),
            Best::Time(best, _) if !beats(*best) => {}
            Best::Time(..) | Best::Number(None) => self.best = Best::Time(time, message),
        }
        Ok(())
    }
}

#[cold]
fn mixed(what: &str, message: &Value) -> Unfit {
    Unfit::because(format!("found {what}: {}", message.excerpt()))
}

impl PeriodState for Extremum {
    #[inline]
    fn add(&mut self, message: &mut Value, now: &Moment<'_>) -> Result<(), Unfit> {
        match (message.quantity(), &mut self.best) {
            (Ok(number), Best::Number(best)) => self.extreme.merge(best, Some(number))?,
            (Ok(_), Best::Time(..)) => return Err(mixed("a number among times", message)),
            (Err(why), _) => self.add_time(mem::take(message), why, now)?,
        }
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        match mem::replace(&mut self.best, Best::Number(None)) {
            Best::Number(number) => results.extend(number.map(|number| number.to_value())),
            Best::Time(_, message) => results.push(message),
        }
        Ok(())
    }

    fn remembers(&self) -> bool {
        false
    }
}

//! `min` and `max`, of numbers or of times.

use std::cmp::Ordering;
use std::mem;
use std::time::Duration;

use crate::query::compile::FieldUse;
use crate::query::engine::{PeriodState, PeriodicStage};
use crate::query::{Moment, Operators, Unfit};
use crate::records::{ExactAmount, NotANumber, Time, Value};

/// Adds `min` and `max`.
pub(super) fn register(mut operators: Operators) -> Operators {
    for (name, wanted) in [("min", Ordering::Less), ("max", Ordering::Greater)] {
        operators = operators.stage(name, move |arguments| {
            Ok(PeriodicStage::new(name, arguments.period()?, Extremum { wanted, best: Best::None }))
        });
    }
    operators.declare_field_use(FieldUse::ReadsAll, &["min", "max"])
}

/// The least or the greatest message of a period.
#[derive(Clone)]
struct Extremum {
    /// How a message must compare to the best so far to replace it.
    wanted: Ordering,
    best: Best,
}

/// The best message so far. The first message of a period decides whether the period has numbers or times.
#[derive(Clone)]
enum Best {
    None,
    Number(ExactAmount),
    /// A time, and the message that spells it.
    Time(Time, Value),
}

impl Extremum {
    /// Adds a message that is not a number, for the given reason.
    fn add_time(&mut self, message: Value, why: NotANumber, now: &Moment<'_>) -> Result<(), Unfit> {
        let text = message.as_str().filter(|_| why != NotANumber::Missing);
        let Some(time) = text.and_then(|text| now.spelling.recognize(text)) else {
            return Err(Unfit::neither_number_nor_time(why, &message, now.spelling));
        };
        match &self.best {
            Best::Number(_) => return Err(mixed("a time among numbers", &message)),
            Best::Time(best, _) if time.cmp(best) != self.wanted => {}
            Best::Time(..) | Best::None => self.best = Best::Time(time, message),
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
    fn add(&mut self, message: Value, now: &Moment<'_>) -> Result<(), Unfit> {
        match (message.quantity(), &mut self.best) {
            (Ok(number), Best::Number(best)) => best.keep_extreme(number, self.wanted)?,
            (Ok(number), Best::None) => self.best = Best::Number(number),
            (Ok(_), Best::Time(..)) => return Err(mixed("a number among times", &message)),
            (Err(why), _) => self.add_time(message, why, now)?,
        }
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        match mem::replace(&mut self.best, Best::None) {
            Best::None => {}
            Best::Number(number) => results.push(number.to_value()),
            Best::Time(_, message) => results.push(message),
        }
        Ok(())
    }

    fn remembers(&self) -> bool {
        false
    }
}

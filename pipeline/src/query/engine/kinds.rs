//! What an operator with state implements, and how any operator refuses a message.

use std::sync::Arc;
use std::time::Duration;

use super::{Cause, Moment};
use crate::records::{ArithmeticError, NoNumber, Quantity, Time, Value};

pub type Function = Arc<dyn Fn(&Value, &Moment<'_>) -> Result<Value, Unfit> + Send + Sync>;

/// A periodic operator. Each evaluation and each group starts with a clone.
pub trait Aggregate: Clone + Send + Sync + 'static {
    /// Takes a message of the open period. If it fails, it should have changed nothing.
    fn add(&mut self, message: Value) -> Result<(), Unfit>;

    /// Ends the period, which may be empty, and gives any result. The length is `None` for the whole input.
    fn close(&mut self, period: Option<Duration>) -> Result<Option<Value>, Unfit>;

    /// Whether it keeps anything after a period is closed. If not, its idle groups are freed.
    fn remembers(&self) -> bool {
        true
    }
}

/// A stream operator. Each evaluation and each group starts with a clone.
pub trait Operator: Clone + Send + Sync + 'static {
    /// Whether it uses [`due`](Self::due). Then it gets its messages in time order, and a branch of `group-by` that has
    /// it emits its results as they are.
    const HAS_TIMERS: bool = false;

    /// Takes a message, and adds any results.
    fn message(&mut self, message: Value, now: &Moment<'_>, results: &mut Vec<Value>) -> Result<(), Unfit>;

    /// When it wants [`timer`](Self::timer) called.
    fn due(&self) -> Option<Time> {
        None
    }

    /// Called at that time, before any message of that time.
    fn timer(&mut self, _now: &Moment<'_>, _results: &mut Vec<Value>) {}

    /// Called at the end of the input.
    fn end(&mut self, _results: &mut Vec<Value>) {}

    /// Whether it differs from a fresh one. If not, its group can be freed.
    fn remembers(&self) -> bool {
        true
    }
}

/// Why an operator cannot use a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfit(Reason);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Reason {
    Null,
    WrongType(Box<str>),
    Other(Box<str>),
    /// That of an operator within an expression.
    Of(Box<Cause>),
}

impl Unfit {
    /// It needs another type, such as "a number". A null is then skipped, and anything else is invalid; within an
    /// expression, both give null.
    #[cold]
    pub fn expected(what: &str, found: &Value) -> Self {
        if found.is_null() {
            Self(Reason::Null)
        } else {
            Self(Reason::WrongType(format!("needs {what}, not {}", found.described()).into()))
        }
    }

    /// The message is invalid. The reason follows the operator's name, as in "found no such country".
    pub fn because(reason: impl Into<String>) -> Self {
        Self(Reason::Other(reason.into().into()))
    }

    /// Text that is no number is invalid even within an expression, where it would otherwise pass for null.
    #[cold]
    pub(in crate::query) fn no_number(why: NoNumber, found: &Value) -> Self {
        match why {
            NoNumber::Missing => Self(Reason::Null),
            NoNumber::WrongType => Self::expected("a number", found),
            NoNumber::Ambiguous | NoNumber::Text => {
                Self::because(format!("needs a number, not {}", why.describe(found)))
            }
        }
    }

    pub(in crate::query) fn into_null(self, operator: &'static str) -> Result<Value, Self> {
        let cause = Some(self)
            .filter(|unfit| !matches!(unfit.0, Reason::WrongType(_)))
            .and_then(|unfit| unfit.into_cause(operator));
        cause.map_or(Ok(Value::Null), |cause| Err(Self(Reason::Of(cause.into()))))
    }

    pub(in crate::query) fn into_cause(self, operator: &'static str) -> Option<Cause> {
        match self.0 {
            Reason::Null => None,
            Reason::Of(cause) => Some(*cause),
            Reason::WrongType(reason) | Reason::Other(reason) => Some(Cause::Unfit { operator, reason: reason.into() }),
        }
    }
}

impl From<ArithmeticError> for Unfit {
    #[cold]
    fn from(error: ArithmeticError) -> Self {
        Self::because(error.to_string())
    }
}

#[inline]
pub fn number(value: &Value) -> Result<Quantity, Unfit> {
    value.quantity().map_err(|why| Unfit::no_number(why, value))
}

//! How an operator refuses a message.

use super::Cause;
use crate::records::{
    Advice, ArithmeticError, Audience, ExactAmount, NotANumber, TimeError, TimeSpelling, Value, advice,
};

/// Why an operator cannot use a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfit(UnfitReason);

/// The kinds of [`Unfit`], which differ in whether they make the message invalid. The texts are boxed, so that the
/// results of operators stay small.
#[derive(Debug, Clone, PartialEq, Eq)]
enum UnfitReason {
    /// The value is null. It is skipped silently, and within an expression it gives null.
    Null,
    /// The value has another type. It is invalid, but within an expression it gives null.
    WrongType(Box<Advice>),
    /// The value is invalid, even within an expression.
    Invalid(Box<Advice>),
    /// The named operator, which is within an expression, found the value invalid.
    InOperator(Box<(&'static str, Advice)>),
}

impl Unfit {
    /// Says that the operator needs another type, such as "a number". A null is then skipped, and anything else is
    /// invalid. Within an expression, both give null.
    #[cold]
    pub fn expected(what: &str, found: &Value) -> Self {
        if found.is_null() {
            return Self(UnfitReason::Null);
        }
        let reason = format!("needs {what}, not {}", found.described());
        Self(UnfitReason::WrongType(Box::new(reason.into())))
    }

    /// Says that the message is invalid. The reason follows the operator's name, as in "found no such country".
    pub fn because(reason: impl Into<String>) -> Self {
        Self(UnfitReason::Invalid(Box::new(Advice::from(reason.into()))))
    }

    /// Says that the operator needs a number. Text that is no number is invalid even within an expression, where it
    /// would otherwise pass for null.
    #[cold]
    pub(super) fn not_a_number(why: NotANumber, found: &Value) -> Self {
        match why {
            NotANumber::Missing => Self(UnfitReason::Null),
            NotANumber::WrongType => Self::expected("a number", found),
            NotANumber::Ambiguous | NotANumber::Text => {
                Self(UnfitReason::Invalid(Box::new(advice!["needs a number, not ", why.describe(found)])))
            }
        }
    }

    /// Says that the operator needs a number or a time. For text that looks like a date, it says how to have it read.
    #[cold]
    pub(super) fn neither_number_nor_time(why: NotANumber, found: &Value, spelling: &TimeSpelling) -> Self {
        let reason = match (why, TimeSpelling::DEFAULT.read(found)) {
            (NotANumber::Text | NotANumber::Ambiguous, Err(ambiguous @ TimeError::DayOrMonthFirst(_))) => {
                advice!["cannot read a time: ", spelling.read(found).err().unwrap_or(ambiguous).advice()]
            }
            (NotANumber::Text, _) => format!("needs a number or a time, not {}", found.described()).into(),
            _ => return Self::not_a_number(why, found),
        };
        Self(UnfitReason::Invalid(Box::new(reason)))
    }

    /// Returns what the failure of an operator within an expression comes to: null, or an error that names the
    /// operator.
    pub(super) fn within_expression(self, operator: &'static str) -> Result<Value, Self> {
        match self.0 {
            UnfitReason::Null | UnfitReason::WrongType(_) => Ok(Value::Null),
            _ => Err(self.in_operator(operator)),
        }
    }

    /// Names the operator that found a value invalid, unless one that lies further in has been named already.
    #[cold]
    pub(super) fn in_operator(self, operator: &'static str) -> Self {
        match self.0 {
            UnfitReason::Invalid(reason) => Self(UnfitReason::InOperator(Box::new((operator, *reason)))),
            _ => self,
        }
    }

    /// Returns the cause to report for this failure of an operator, or `None` if it only skips a null.
    pub(super) fn into_cause(self, operator: &'static str, audience: Audience) -> Option<Cause> {
        let (operator, reason) = match self.0 {
            UnfitReason::Null => return None,
            UnfitReason::WrongType(reason) | UnfitReason::Invalid(reason) => (operator, *reason),
            UnfitReason::InOperator(inner) => *inner,
        };
        Some(Cause::Unfit { operator, reason: reason.render(audience) })
    }
}

impl From<ArithmeticError> for Unfit {
    #[cold]
    fn from(error: ArithmeticError) -> Self {
        Self::because(error.to_string())
    }
}

/// Reads a value as the number that an operator needs.
#[inline]
pub(super) fn require_number(value: &Value) -> Result<ExactAmount, Unfit> {
    value.quantity().map_err(|why| Unfit::not_a_number(why, value))
}

//! Expressions: the arguments of operators, and predicates.

use std::borrow::Cow;
use std::sync::Arc;

use regex::Regex;

use super::comparison::{is_listed, truth};
use super::engine::Function;
use super::glob::Glob;
use super::syntax::Test;
use super::{Moment, Unfit};
use crate::records::{Text, Value};

/// An operator's argument that is worked out for each message, such as `user.name` or `status >= 500`.
#[derive(Clone)]
pub struct Expression(pub(super) Arc<Node>);

pub(super) enum Node {
    Constant(Value),
    Path(Vec<Hop>),
    List(Vec<Node>),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    Test(Box<Node>, Test, Box<Node>),
    Regex(Box<Node>, Regex),
    Like(Box<Node>, Glob),
}

pub(super) enum Hop {
    Field(Text),
    Function(&'static str, Function),
}

impl Expression {
    /// Its value for this message. A wrong type inside it gives null; it fails for text where a number is
    /// needed, for mixed currencies, and for a result that is not finite.
    #[inline]
    pub fn evaluate<'a>(&'a self, message: &'a Value, now: &Moment<'_>) -> Result<Cow<'a, Value>, Unfit> {
        self.0.lookup(message).map_or_else(|| self.0.evaluate(message, now), |value| Ok(Cow::Borrowed(value)))
    }

    #[inline]
    pub(super) fn lookup<'a>(&'a self, message: &'a Value) -> Option<&'a Value> {
        self.0.lookup(message)
    }

    /// Like [`try_test`](Self::try_test), but a message that is invalid counts as false.
    #[inline]
    pub fn test(&self, message: &Value, now: &Moment<'_>) -> bool {
        self.try_test(message, now).unwrap_or(false)
    }

    /// Returns whether the expression holds for this message.
    ///
    /// # Errors
    ///
    /// It fails as [`evaluate`](Self::evaluate) does, and for a cell as a condition that says neither true nor false.
    #[inline]
    pub fn try_test(&self, message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
        self.0.test(message, now)
    }
}

impl Node {
    /// The value of a constant or a plain field, which most operands are.
    #[inline(always)]
    fn lookup<'a>(&'a self, message: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Constant(value) => Some(value),
            Self::Path(hops) => match &hops[..] {
                [Hop::Field(name)] => Some(&message[name.as_str()]),
                _ => None,
            },
            _ => None,
        }
    }

    fn evaluate<'a>(&'a self, message: &'a Value, now: &Moment<'_>) -> Result<Cow<'a, Value>, Unfit> {
        match self {
            Self::Constant(value) => Ok(Cow::Borrowed(value)),
            Self::Path(hops) => hops.iter().try_fold(Cow::Borrowed(message), |value, hop| match (hop, value) {
                (Hop::Field(name), Cow::Borrowed(value)) => Ok(Cow::Borrowed(&value[name.as_str()])),
                (Hop::Field(name), Cow::Owned(mut value)) => Ok(Cow::Owned(value.take_field(name))),
                (Hop::Function(name, function), value) => {
                    function(&value, now).or_else(|unfit| unfit.into_null(name)).map(Cow::Owned)
                }
            }),
            Self::List(items) => {
                let items = items.iter().map(|item| item.evaluate(message, now).map(Cow::into_owned));
                items.collect::<Result<_, _>>().map(Cow::Owned)
            }
            _ => Ok(Cow::Owned(self.test(message, now)?.into())),
        }
    }

    fn test(&self, message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
        match self {
            Self::Not(inner) => Ok(!inner.test(message, now)?),
            Self::And(parts) => Ok(!any_is(false, parts, message, now)?),
            Self::Or(parts) => any_is(true, parts, message, now),
            Self::Test(item, Test::In, list) | Self::Test(list, Test::Contains, item)
                if matches!(**list, Self::List(_) | Self::Constant(Value::Array(_))) =>
            {
                is_listed(&*item.evaluate(message, now)?, &*list.evaluate(message, now)?)
            }
            Self::Test(left, test, right) => match (left.lookup(message), right.lookup(message)) {
                (Some(left), Some(right)) => test.holds(left, right),
                _ => test.holds(&*left.evaluate(message, now)?, &*right.evaluate(message, now)?),
            },
            Self::Regex(subject, regex) => Ok(matches(&*subject.evaluate(message, now)?, |text| regex.is_match(text))),
            Self::Like(subject, glob) => Ok(matches(&*subject.evaluate(message, now)?, |text| glob.matches(text))),
            Self::Constant(_) | Self::Path(_) | Self::List(_) => truth(&*self.evaluate(message, now)?),
        }
    }
}

/// Tests the parts in order, up to the first that gives the wanted answer.
fn any_is(wanted: bool, parts: &[Node], message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
    for part in parts {
        if part.test(message, now)? == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the value is a string, a cell or a number whose text fits the pattern.
#[inline]
fn matches(subject: &Value, pattern: impl FnOnce(&str) -> bool) -> bool {
    matches!(subject, Value::String(_) | Value::Cell(_) | Value::Number(_) | Value::LongNumber(_))
        && pattern(&subject.text())
}

//! Expressions: the arguments of operators, and predicates.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use regex::Regex;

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
    /// Its value for this message. A wrong type inside it gives null; it fails for a result that is not finite.
    #[inline]
    pub fn evaluate<'a>(&'a self, message: &'a Value, now: &Moment<'_>) -> Result<Cow<'a, Value>, Unfit> {
        self.0.lookup(message).map_or_else(|| self.0.evaluate(message, now), |value| Ok(Cow::Borrowed(value)))
    }

    #[inline]
    pub(super) fn lookup<'a>(&'a self, message: &'a Value) -> Option<&'a Value> {
        self.0.lookup(message)
    }

    /// Whether its value is neither null nor false.
    #[inline]
    pub fn test(&self, message: &Value, now: &Moment<'_>) -> bool {
        self.0.test(message, now)
    }
}

impl Node {
    /// The value of a constant or a plain field, which most operands are.
    #[inline]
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
            _ => Ok(Cow::Owned(self.test(message, now).into())),
        }
    }

    fn test(&self, message: &Value, now: &Moment<'_>) -> bool {
        match self {
            Self::Not(inner) => !inner.test(message, now),
            Self::And(parts) => parts.iter().all(|part| part.test(message, now)),
            Self::Or(parts) => parts.iter().any(|part| part.test(message, now)),
            Self::Test(left, test, right) => match (left.lookup(message), right.lookup(message)) {
                (Some(left), Some(right)) => test.holds(left, right),
                _ => test.holds(&left.or_null(message, now), &right.or_null(message, now)),
            },
            Self::Regex(subject, regex) => match &*subject.or_null(message, now) {
                subject @ (Value::String(_) | Value::Number(_)) => regex.is_match(&subject.text()),
                _ => false,
            },
            Self::Like(subject, glob) => subject.or_null(message, now).as_str().is_some_and(|text| glob.matches(text)),
            Self::Constant(_) | Self::Path(_) | Self::List(_) => self.or_null(message, now).is_true(),
        }
    }

    #[inline]
    fn or_null<'a>(&'a self, message: &'a Value, now: &Moment<'_>) -> Cow<'a, Value> {
        self.evaluate(message, now).unwrap_or_default()
    }
}

impl Test {
    fn holds(self, left: &Value, right: &Value) -> bool {
        let order = || match (left, right) {
            (Value::Number(left), Value::Number(right)) => Some(left.cmp(right)),
            (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
            _ => None,
        };
        match self {
            Self::Equal => left == right,
            Self::Unequal => left != right,
            Self::Less => order().is_some_and(Ordering::is_lt),
            Self::AtMost => order().is_some_and(Ordering::is_le),
            Self::Greater => order().is_some_and(Ordering::is_gt),
            Self::AtLeast => order().is_some_and(Ordering::is_ge),
            Self::Contains => contains(left, right),
            Self::In => contains(right, left),
        }
    }
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Array(elements), _) => elements.contains(part),
        (Value::String(text), Value::String(part)) => text.contains(part.as_str()),
        (Value::Object(object), Value::String(key)) => object.get(key).is_some(),
        _ => false,
    }
}

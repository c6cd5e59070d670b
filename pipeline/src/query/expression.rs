//! Expressions: the arguments of operators, and predicates.

use std::borrow::Cow;
use std::sync::Arc;

use regex::Regex;

use super::calculation::Calculation;
use super::comparison::{is_listed, truth};
use super::glob::Glob;
use super::syntax::Relation;
use super::{Moment, Unfit};
use crate::records::{Text, Value};

/// A value operator that has been given its arguments.
pub(super) type ValueFunction = Arc<dyn Fn(&Value, &Moment<'_>) -> Result<Value, Unfit> + Send + Sync>;

/// An operator's argument that is worked out for each message, such as `user.name` or `status >= 500`.
#[derive(Clone)]
pub struct Expression(pub(super) Arc<ExpressionNode>);

/// Expressions that must all hold.
#[derive(Clone)]
pub(super) struct Conditions(pub Arc<[Expression]>);

impl Conditions {
    /// Tests the expressions in order, up to the first that does not hold.
    #[inline(always)]
    pub fn hold(&self, message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
        for condition in &*self.0 {
            if !condition.try_test(message, now)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A node of a compiled expression's tree.
pub(super) enum ExpressionNode {
    Constant(Value),
    Path(Vec<PathStep>),
    List(Vec<ExpressionNode>),
    Not(Box<ExpressionNode>),
    And(Vec<ExpressionNode>),
    Or(Vec<ExpressionNode>),
    Relation(Box<ExpressionNode>, Relation, Box<ExpressionNode>),
    Regex(Box<ExpressionNode>, Regex),
    Like(Box<ExpressionNode>, Glob),
    Calculation(Box<Calculation>),
}

/// One step of a path within an expression: a field, or a value operator with its name.
pub(super) enum PathStep {
    Field(Text),
    Function(&'static str, ValueFunction),
}

impl Expression {
    /// Returns the expression's value for this message. A wrong type inside the expression gives null.
    ///
    /// # Errors
    ///
    /// Fails for text where a number is needed, for mixed currencies, for a division by zero, and for a result that is
    /// not finite.
    #[inline]
    pub fn evaluate<'a>(&'a self, message: &'a Value, now: &Moment<'_>) -> Result<Cow<'a, Value>, Unfit> {
        match self.0.lookup(message) {
            Some(value) => Ok(Cow::Borrowed(value)),
            None => self.0.evaluate(message, now),
        }
    }

    /// Returns the value without any evaluation, if the expression is a constant or a plain field.
    #[inline(always)]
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
    /// Fails as [`evaluate`](Self::evaluate) does, and for a cell as a condition that says neither true nor false.
    #[inline]
    pub fn try_test(&self, message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
        self.0.test(message, now)
    }
}

impl ExpressionNode {
    /// Returns the value of a constant or a plain field, which most operands are.
    #[inline(always)]
    fn lookup<'a>(&'a self, message: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Constant(value) => Some(value),
            Self::Path(path_steps) => match &path_steps[..] {
                [PathStep::Field(name)] => Some(&message[name.as_str()]),
                _ => None,
            },
            _ => None,
        }
    }

    /// Returns the node's value, which for a condition is a boolean.
    pub(super) fn evaluate<'a>(&'a self, message: &'a Value, now: &Moment<'_>) -> Result<Cow<'a, Value>, Unfit> {
        match self {
            Self::Constant(value) => Ok(Cow::Borrowed(value)),
            Self::Path(path_steps) => {
                let mut value = Cow::Borrowed(message);
                for step in path_steps {
                    value = match (step, value) {
                        (PathStep::Field(name), Cow::Borrowed(value)) => Cow::Borrowed(&value[name.as_str()]),
                        (PathStep::Field(name), Cow::Owned(mut value)) => Cow::Owned(value.take_field(name)),
                        (PathStep::Function(name, function), value) => {
                            Cow::Owned(function(&value, now).or_else(|unfit| unfit.within_expression(name))?)
                        }
                    };
                }
                Ok(value)
            }
            Self::List(items) => {
                let items = items.iter().map(|item| item.evaluate(message, now).map(Cow::into_owned));
                items.collect::<Result<_, _>>().map(Cow::Owned)
            }
            Self::Calculation(calculation) => calculation.evaluate(message, now).map(Cow::Owned),
            _ => Ok(Cow::Owned(self.test(message, now)?.into())),
        }
    }

    /// Returns whether the node holds as a condition. The most common kind, which compares a field with a number, is
    /// tested here, so that it can be inlined.
    #[inline(always)]
    fn test(&self, message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
        if let Self::Relation(left, relation, right) = self
            && let Self::Constant(Value::Number(right)) = &**right
            && let Some(left) = left.lookup(message).and_then(Value::simple_number)
            && let Some(holds) = relation.accepts(left.cmp(right))
        {
            return Ok(holds);
        }
        self.test_any(message, now)
    }

    #[inline(never)]
    fn test_any(&self, message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
        match self {
            Self::Not(inner) => Ok(!inner.test(message, now)?),
            Self::And(parts) => Ok(!any_is(false, parts, message, now)?),
            Self::Or(parts) => any_is(true, parts, message, now),
            Self::Relation(item, Relation::In, list) | Self::Relation(list, Relation::Contains, item)
                if matches!(**list, Self::List(_) | Self::Constant(Value::Array(_))) =>
            {
                is_listed(&*item.evaluate(message, now)?, &*list.evaluate(message, now)?)
            }
            Self::Relation(left, test, right) => match (left.lookup(message), right.lookup(message)) {
                (Some(left), Some(right)) => test.holds(left, right),
                _ => test.holds(&*left.evaluate(message, now)?, &*right.evaluate(message, now)?),
            },
            Self::Regex(subject, regex) => {
                Ok(matches_text(&*subject.evaluate(message, now)?, |text| regex.is_match(text)))
            }
            Self::Like(subject, glob) => Ok(matches_text(&*subject.evaluate(message, now)?, |text| glob.matches(text))),
            Self::Constant(_) | Self::Path(_) | Self::List(_) | Self::Calculation(_) => {
                truth(&*self.evaluate(message, now)?)
            }
        }
    }
}

/// Returns whether any part gives the wanted answer. It tests them in order, and stops at the first that does.
fn any_is(wanted: bool, parts: &[ExpressionNode], message: &Value, now: &Moment<'_>) -> Result<bool, Unfit> {
    for part in parts {
        if part.test(message, now)? == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns whether the value is a string, a cell or a number whose text fits the pattern.
#[inline]
fn matches_text(subject: &Value, pattern: impl FnOnce(&str) -> bool) -> bool {
    matches!(subject, Value::String(_) | Value::Cell(_) | Value::Number(_) | Value::LongNumber(_))
        && pattern(&subject.text())
}

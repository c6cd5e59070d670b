//! How values compare, and what they are as conditions. A cell is converted to suit what stands beside it.

use std::cmp::Ordering;

use super::Unfit;
use super::syntax::Relation;
use crate::records::{Cell, ExactAmount, NotANumber, Value};

impl Relation {
    /// Returns whether the two values stand in this relation. It fails for text where a number is needed.
    #[inline]
    pub(super) fn holds(self, left: &Value, right: &Value) -> Result<bool, Unfit> {
        Ok(match self {
            Self::Equal => equals(left, right)?,
            Self::Unequal => !equals(left, right)?,
            Self::Less | Self::AtMost | Self::Greater | Self::AtLeast => {
                order(left, right)?.and_then(|ordering| self.accepts(ordering)).unwrap_or(false)
            }
            Self::Contains => contains(left, right),
            Self::In => contains(right, left),
        })
    }

    /// Returns whether values in this order stand in the relation, or `None` if their order does not decide that.
    #[inline(always)]
    pub(super) fn accepts(self, ordering: Ordering) -> Option<bool> {
        match self {
            Self::Equal => Some(ordering.is_eq()),
            Self::Unequal => Some(ordering.is_ne()),
            Self::Less => Some(ordering.is_lt()),
            Self::AtMost => Some(ordering.is_le()),
            Self::Greater => Some(ordering.is_gt()),
            Self::AtLeast => Some(ordering.is_ge()),
            Self::Contains | Self::In => None,
        }
    }
}

/// Returns what the value is as a condition. It fails for a cell that says neither true nor false.
#[inline]
pub(super) fn truth(value: &Value) -> Result<bool, Unfit> {
    match value {
        Value::Cell(cell) => Ok(boolean(cell, value)?.unwrap_or(false)),
        other => Ok(other.is_true()),
    }
}

/// Reads the cell of `value` as a boolean. Returns `None` if the cell stands for a missing value.
fn boolean(cell: &Cell, value: &Value) -> Result<Option<bool>, Unfit> {
    match cell.as_bool() {
        None if !cell.is_missing() => Err(Unfit::because(format!(
            "needs true or false, not {}; to ask whether a cell is filled, use exists?()",
            value.described()
        ))),
        boolean => Ok(boolean),
    }
}

fn is_number(value: &Value) -> bool {
    matches!(value, Value::Number(_) | Value::LongNumber(_))
}

/// Returns whether the values are equal. The common cases are here, so that they can be inlined.
#[inline]
fn equals(left: &Value, right: &Value) -> Result<bool, Unfit> {
    match (left, right) {
        (Value::String(a), Value::String(b)) => Ok(a == b),
        (Value::Number(a), Value::Number(b)) => Ok(a == b),
        (Value::Cell(cell), Value::String(text)) | (Value::String(text), Value::Cell(cell)) => {
            Ok(text == cell.as_str())
        }
        _ => equals_converted(left, right),
    }
}

/// Returns whether the values are equal. Values that cannot be compared just differ.
pub(super) fn is_equal(left: &Value, right: &Value) -> bool {
    equals(left, right) == Ok(true)
}

/// Compares values of which one may have to be read as a number or a boolean.
fn equals_converted(left: &Value, right: &Value) -> Result<bool, Unfit> {
    match (left, right) {
        _ if is_number(left) || is_number(right) => Ok(order_as_numbers(left, right)?.is_some_and(Ordering::is_eq)),
        (Value::Cell(a), Value::Cell(b)) if a.as_str() == b.as_str() => Ok(true),
        (Value::Cell(a), Value::Cell(b)) => match (a.amount(), b.amount()) {
            (Ok(_) | Err(NotANumber::Ambiguous), Ok(_) | Err(NotANumber::Ambiguous)) => {
                Ok(order_as_numbers(left, right)?.is_some_and(Ordering::is_eq))
            }
            _ => Ok(false),
        },
        (value @ Value::Cell(cell), Value::Bool(wanted)) | (Value::Bool(wanted), value @ Value::Cell(cell)) => {
            Ok(boolean(cell, value)? == Some(*wanted))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => all_equal(a.iter().zip(b)),
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() && a.iter().all(|(key, _)| b.get(key).is_some()) => {
            all_equal(a.iter().map(|(key, value)| (value, &right[key])))
        }
        _ => Ok(left == right),
    }
}

fn all_equal<'a>(pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Result<bool, Unfit> {
    for (left, right) in pairs {
        if !equals(left, right)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Orders the values, or returns `None` if they have no order, as when one is null.
#[inline(always)]
fn order(left: &Value, right: &Value) -> Result<Option<Ordering>, Unfit> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => Ok(Some(a.cmp(b))),
        _ => order_converted(left, right),
    }
}

/// Orders values of which one may have to be read as a number.
fn order_converted(left: &Value, right: &Value) -> Result<Option<Ordering>, Unfit> {
    let spells_number = |value: &Value| matches!(value.quantity(), Ok(_) | Err(NotANumber::Ambiguous));
    match (left, right) {
        _ if is_number(left) || is_number(right) => order_as_numbers(left, right),
        (Value::Cell(_), Value::Cell(_)) if spells_number(left) || spells_number(right) => {
            order_as_numbers(left, right)
        }
        (Value::Cell(a), Value::Cell(b)) if a.is_missing() || b.is_missing() => Ok(None),
        _ => Ok(left.as_str().zip(right.as_str()).map(|(a, b)| a.cmp(b))),
    }
}

/// Reads both values as numbers and orders them. Returns `None` if either is missing or has another type.
fn order_as_numbers(left: &Value, right: &Value) -> Result<Option<Ordering>, Unfit> {
    match (number_if_any(left)?, number_if_any(right)?) {
        (Some(a), Some(b)) => Ok(Some(a.compare(&b)?)),
        _ => Ok(None),
    }
}

/// Reads the value as a number. Returns `None` for a missing value and for a wrong type, and fails for text that is no
/// number.
#[inline]
pub(super) fn number_if_any(value: &Value) -> Result<Option<ExactAmount>, Unfit> {
    match value.quantity() {
        Ok(quantity) => Ok(Some(quantity)),
        Err(NotANumber::Missing | NotANumber::WrongType) => Ok(None),
        Err(why) => Err(Unfit::not_a_number(why, value)),
    }
}

/// Returns whether an array has the element, an object the key, or a string the substring. An array in a message may
/// hold anything, so an element that cannot be compared with the part just differs from it.
fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part.as_str()) {
        (Value::Array(elements), _) => elements.iter().any(|element| is_equal(element, part)),
        (Value::Object(object), Some(key)) => object.get(key).is_some(),
        (_, Some(part)) => whole.as_str().is_some_and(|text| text.contains(part)),
        (_, None) => false,
    }
}

/// Returns whether the value equals an item of a list that the query spells out. It fails if no item can be compared
/// with it.
pub(super) fn is_listed(value: &Value, list: &Value) -> Result<bool, Unfit> {
    let mut failure = None;
    let mut has_compared = false;
    for item in list.as_array().unwrap_or_default() {
        match equals(value, item) {
            Ok(true) => return Ok(true),
            Ok(false) => has_compared = true,
            Err(unfit) => failure = Some(unfit),
        }
    }
    match failure {
        Some(unfit) if !has_compared => Err(unfit),
        _ => Ok(false),
    }
}

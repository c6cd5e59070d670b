//! Evaluates the arithmetic in an expression.
//!
//! A calculation keeps its numbers exact from one operation to the next, and makes a value only of its result. `None`
//! stands for null, which any operation passes on.

use super::expression::ExpressionNode;
use super::{Moment, Unfit};
use crate::records::{Calculated, NotANumber, Operation, Value};

/// Operations on numbers.
pub(super) enum Calculation {
    /// An operand, and the operations that are applied to it from left to right.
    Row(ExpressionNode, Vec<(Operation, ExpressionNode)>),
    Negate(ExpressionNode),
}

impl Calculation {
    /// Returns the result, which is null if an operand is null or has a type that is no number.
    pub fn evaluate(&self, message: &Value, now: &Moment<'_>) -> Result<Value, Unfit> {
        Ok(self.number(message, now)?.map_or(Value::Null, |result| result.amount.to_value()))
    }

    fn number(&self, message: &Value, now: &Moment<'_>) -> Result<Option<Calculated>, Unfit> {
        let (first, rest) = match self {
            Self::Negate(inner) => {
                return Ok(operand(inner, Operation::Subtract, message, now)?.map(Calculated::negated));
            }
            Self::Row(first, rest) => (first, rest),
        };
        let first_operation = rest.first().map_or(Operation::Add, |&(operation, _)| operation);
        let mut result = operand(first, first_operation, message, now)?;
        for &(operation, ref node) in rest {
            // Each operand is read even after a null, so that text which is no number is always reported.
            result = match (result, operand(node, operation, message, now)?) {
                (Some(left), Some(right)) => Some(
                    left.apply(operation, &right)
                        .map_err(|error| Unfit::from(error).in_operator(operation.symbol()))?,
                ),
                _ => None,
            };
        }
        Ok(result)
    }
}

/// Evaluates an operand of the operation, and reads it as a number.
#[inline]
fn operand(
    node: &ExpressionNode,
    operation: Operation,
    message: &Value,
    now: &Moment<'_>,
) -> Result<Option<Calculated>, Unfit> {
    if let ExpressionNode::Calculation(inner) = node {
        return inner.number(message, now);
    }
    let value = node.evaluate(message, now)?;
    match value.quantity() {
        Ok(quantity) => Ok(Some(quantity.into())),
        Err(NotANumber::Missing | NotANumber::WrongType) => Ok(None),
        Err(NotANumber::Text) if operation == Operation::Add => {
            let reason = format!("needs a number, not {}; to join texts, write `[a b].join()`", value.described());
            Err(Unfit::because(reason).in_operator(operation.symbol()))
        }
        Err(why) => Err(Unfit::not_a_number(why, &value).in_operator(operation.symbol())),
    }
}

//! The functions of one number, and those that put a value in place of null or null in place of a value.

use super::values::Function;
use crate::query::comparison::is_equal;
use crate::query::limits::ROUNDING_PLACES;
use crate::query::unfit::require_number;
use crate::query::{Arguments, Operators, QueryError, Unfit};
use crate::records::{NotANumber, Number, Rounding, Value};

/// Adds the functions.
pub(super) fn register(operators: Operators) -> Operators {
    operators
        .function("round", |arguments| round(arguments, Rounding::Nearest))
        .function("floor", |arguments| round(arguments, Rounding::Down))
        .function("ceil", |arguments| round(arguments, Rounding::Up))
        .function("abs", |_| Ok(abs))
        .function("default", |arguments| arguments.required("value").map(default))
        .function("null-if", |arguments| arguments.required("value").map(null_if))
}

/// `round`, `floor` and `ceil`: round to a number of decimal places, and keep the currency.
fn round(arguments: &mut Arguments<'_, '_>, rounding: Rounding) -> Result<impl Function + use<>, QueryError> {
    let places = arguments.optional::<Number>("places")?.unwrap_or_default().as_i64();
    let Some(places) = places.filter(|places| (-ROUNDING_PLACES..=ROUNDING_PLACES).contains(places)) else {
        return Err(arguments.reject(format!("expected a whole number from -{ROUNDING_PLACES} to {ROUNDING_PLACES}")));
    };
    Ok(move |value: &Value| {
        let quantity = require_number(value)?;
        Ok(quantity.with_number(quantity.exact.rounded(places, rounding)?).to_value())
    })
}

/// `abs`: drops the sign, and keeps the currency.
fn abs(value: &Value) -> Result<Value, Unfit> {
    let quantity = require_number(value)?;
    Ok(quantity.with_number(quantity.exact.abs()).to_value())
}

/// `default`: replaces null. A number also replaces text such as `n/a`, which is null where a number is needed.
fn default(replacement: Value) -> impl Function {
    let is_number = replacement.as_number().is_some();
    move |value: &Value| {
        let is_missing = value.is_null() || is_number && value.quantity().is_err_and(|why| why == NotANumber::Missing);
        Ok(if is_missing { &replacement } else { value }.clone())
    }
}

/// `null-if`: replaces one value with null.
fn null_if(unwanted: Value) -> impl Function {
    move |value: &Value| Ok(if is_equal(value, &unwanted) { Value::Null } else { value.clone() })
}

//! The operators that give one result for each message.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::printf::PrintfFormat;
use crate::query::comparison::{number_if_any, truth};
use crate::query::compile::{FieldPath, FieldUse};
use crate::query::unfit::require_number;
use crate::query::{Arguments, Expression, Moment, Operators, QueryError, Unfit};
use crate::records::{ArithmeticError, Exact, ExactAmount, NotANumber, Number, Object, Text, Value};

/// A value operator that has taken its arguments. This is only a short name for the closure's type.
pub(in crate::query) trait ValueOperator: Fn(&Value, &Moment<'_>) -> Result<Value, Unfit> {}
impl<F: Fn(&Value, &Moment<'_>) -> Result<Value, Unfit>> ValueOperator for F {}

/// A function that has taken its arguments. This too is only a short name for the closure's type.
pub(super) trait Function: Fn(&Value) -> Result<Value, Unfit> {}
impl<F: Fn(&Value) -> Result<Value, Unfit>> Function for F {}

/// Adds the value operators.
pub(super) fn register(operators: Operators) -> Operators {
    operators
        .value("select", select)
        .value("scale", |arguments| arithmetic(arguments, |number, factor| number.times(factor)))
        .value("add", |arguments| arithmetic(arguments, |mut number, more| number.add(more).map(|()| number)))
        .value("format", format)
        .value("top", top)
        .value("map", map)
        .value("group-counts", group_counts)
        .value("nonempty-vals", |_| Ok(nonempty_vals))
        .value("dissoc", dissoc)
        .value("nth", |arguments| arguments.required("i").map(nth))
        .value("first", |_| Ok(nth(0)))
        .value("meta", |_| Ok(meta))
        .value("nil?", |_| Ok(test(Value::is_null)))
        .value("exists?", |_| Ok(test(|value| !value.is_null())))
        .value("boolean", |_| Ok(condition(true)))
        .value("not", |_| Ok(condition(false)))
        .declare_field_use(FieldUse::ReadsAll, &["scale", "add", "format", "nil?", "exists?", "boolean", "not"])
        .declare_field_use(FieldUse::Computes, &["select"])
        .declare_field_use(FieldUse::ReadsMoment, &["meta"])
        .declare_field_use(FieldUse::ComputesOverElements, &["map", "group-counts"])
        .declare_field_use(FieldUse::Picks, &["nth", "first"])
        .declare_field_use(FieldUse::Prunes, &["top"])
        .declare_field_use(FieldUse::Passes, &["dissoc", "nonempty-vals"])
}

pub(super) fn require_array(value: &Value) -> Result<&[Value], Unfit> {
    value.as_array().ok_or_else(|| Unfit::expected("an array", value))
}

pub(super) fn require_object(value: &Value) -> Result<&Object, Unfit> {
    value.as_object().ok_or_else(|| Unfit::expected("an object", value))
}

/// Makes an object of copies of entries whose keys are distinct.
pub(super) fn copied<'a>(entries: impl Iterator<Item = (&'a str, &'a Value)>) -> Value {
    Object::from_distinct(entries.map(|(key, value)| (key.into(), value.clone())).collect()).into()
}

/// `select`: makes an object with one field for each argument.
fn select(arguments: &mut Arguments<'_, '_>) -> Result<impl ValueOperator + use<>, QueryError> {
    let fields = arguments.labelled::<Expression>()?;
    Ok(move |value: &Value, now: &Moment<'_>| {
        let entries = fields.iter().map(|(name, field)| Ok((name.clone(), field.evaluate(value, now)?.into_owned())));
        Ok(Object::from_distinct(entries.collect::<Result<_, Unfit>>()?).into())
    })
}

/// `scale` and `add`: combine a number with a constant, and keep its currency.
fn arithmetic(
    arguments: &mut Arguments<'_, '_>,
    operation: fn(Exact, &Exact) -> Result<Exact, ArithmeticError>,
) -> Result<impl ValueOperator + use<>, QueryError> {
    let operand: Exact = arguments.required("n")?;
    Ok(move |value: &Value, _: &Moment<'_>| {
        let mut quantity = require_number(value)?;
        quantity.exact = operation(quantity.exact, &operand)?;
        Ok(quantity.to_value())
    })
}

/// `format`: writes the value by a printf pattern.
fn format(arguments: &mut Arguments<'_, '_>) -> Result<impl ValueOperator + use<>, QueryError> {
    let format =
        PrintfFormat::parse(&arguments.required::<String>("pattern")?).map_err(|reason| arguments.reject(reason))?;
    Ok(move |value: &Value, _: &Moment<'_>| format.apply(value).map(Value::from))
}

/// `top`: keeps the `n` entries of an object that have the greatest numbers. Ties go by key.
fn top(arguments: &mut Arguments<'_, '_>) -> Result<impl ValueOperator + use<>, QueryError> {
    let count = arguments.required::<Number>("n")?.as_i128().and_then(|count| usize::try_from(count).ok());
    let count = count.filter(|&count| count > 0).ok_or_else(|| arguments.reject("expected a positive whole number"))?;
    let by = arguments.optional::<Expression>("by")?;
    Ok(move |value: &Value, now: &Moment<'_>| {
        let mut ranked = Vec::new();
        let mut currency = None;
        for (key, value) in require_object(value)?.iter() {
            let rank = match &by {
                Some(by) => by.evaluate(value, now)?,
                None => Cow::Borrowed(value),
            };
            // Without `by`, entries that are words are passed over. With `by`, the user has asked for a number, so a
            // word is an error.
            if by.is_none() && rank.quantity().is_err_and(|why| why == NotANumber::Text) {
                continue;
            }
            if let Some(rank) = number_if_any(&rank)? {
                currency = rank.currency_with(currency)?;
                ranked.push((rank.exact, key, value));
            }
        }
        ranked.sort_unstable_by(|(rank, key, _), (other, other_key, _)| other.compare(rank).then(key.cmp(other_key)));
        Ok(copied(ranked.into_iter().take(count).map(|(_, key, value)| (key, value))))
    })
}

/// `map`: evaluates an expression for each element of an array.
fn map(arguments: &mut Arguments<'_, '_>) -> Result<impl ValueOperator + use<>, QueryError> {
    let each: Expression = arguments.required("x")?;
    Ok(move |value: &Value, now: &Moment<'_>| {
        require_array(value)?.iter().map(|element| each.evaluate(element, now).map(Cow::into_owned)).collect()
    })
}

/// `group-counts`: groups an array's elements by the expression `facet`, and sums the expression `value` in each group.
fn group_counts(arguments: &mut Arguments<'_, '_>) -> Result<impl ValueOperator + use<>, QueryError> {
    let key: Expression = arguments.required("facet")?;
    let amount: Expression = arguments.required("value")?;
    Ok(move |value: &Value, now: &Moment<'_>| {
        let mut totals = BTreeMap::<Text, ExactAmount>::new();
        for element in require_array(value)? {
            if let Some(amount) = number_if_any(&*amount.evaluate(element, now)?)? {
                let total = totals.entry(key.evaluate(element, now)?.text().into()).or_default();
                total.add(&amount)?;
            }
        }
        Ok(Object::from_distinct(totals.into_iter().map(|(key, total)| (key, total.exact.to_value())).collect()).into())
    })
}

/// `nonempty-vals`: drops the entries of an object that are null or empty.
fn nonempty_vals(value: &Value, _: &Moment<'_>) -> Result<Value, Unfit> {
    Ok(copied(require_object(value)?.iter().filter(|(_, value)| match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(elements) => !elements.is_empty(),
        Value::Object(object) => !object.is_empty(),
        Value::Bool(_) | Value::Number(_) | Value::LongNumber(_) | Value::Cell(_) => true,
    })))
}

/// `dissoc`: removes the fields at the given paths.
fn dissoc(arguments: &mut Arguments<'_, '_>) -> Result<impl ValueOperator + use<>, QueryError> {
    fn remove(value: &mut Value, path: &[Text]) -> Option<Value> {
        match (value, path) {
            (Value::Object(object), [last]) => object.remove(last),
            (Value::Object(object), [first, rest @ ..]) => remove(object.get_mut(first)?, rest),
            _ => None,
        }
    }
    let paths = arguments.at_least_one::<FieldPath>("path")?;
    Ok(move |value: &Value, _: &Moment<'_>| {
        let mut value = value.clone();
        for path in &paths {
            remove(&mut value, &path.0);
        }
        Ok(value)
    })
}

/// `nth` and `first`: give an element of an array, or null if it is too short.
fn nth(index: usize) -> impl ValueOperator {
    move |value: &Value, _: &Moment<'_>| Ok(require_array(value)?.get(index).cloned().unwrap_or_default())
}

/// `meta`: gives the event's topic and time.
fn meta(_: &Value, now: &Moment<'_>) -> Result<Value, Unfit> {
    Ok(Object::from_iter([("topic", Value::from(now.topic)), ("time", now.time.millis().into())]).into())
}

/// `boolean` and `not`: test whether a value as a condition is what is `wanted`.
fn condition(wanted: bool) -> impl ValueOperator {
    move |value: &Value, _: &Moment<'_>| Ok((truth(value)? == wanted).into())
}

/// Makes an operator of a test that cannot fail.
fn test(test: fn(&Value) -> bool) -> impl ValueOperator {
    move |value: &Value, _: &Moment<'_>| Ok(test(value).into())
}

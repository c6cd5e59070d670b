//! The operators that give one result for each message.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::format::Format;
use super::{Operators, Unfit};
use crate::query::comparison::{number_if_any, truth};
use crate::query::compile::{FieldPath, Flow};
use crate::query::engine::number;
use crate::query::{Arguments, Expression, Moment, QueryError};
use crate::records::{ArithmeticError, Exact, NoNumber, Number, Object, Quantity, Text, Value};

/// What the functions below return, once they have taken their arguments.
trait Apply: Fn(&Value, &Moment<'_>) -> Result<Value, Unfit> {}
impl<F: Fn(&Value, &Moment<'_>) -> Result<Value, Unfit>> Apply for F {}

pub(super) fn add(operators: Operators) -> Operators {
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
        .flow(Flow::Consumes, &["scale", "add", "format", "nil?", "exists?", "boolean", "not"])
        .flow(Flow::Computes, &["select"])
        .flow(Flow::Ignores, &["meta"])
        .flow(Flow::ComputesOverElements, &["map", "group-counts"])
        .flow(Flow::Picks, &["nth", "first"])
        .flow(Flow::Prunes, &["top"])
        .flow(Flow::Passes, &["dissoc", "nonempty-vals"])
}

fn array(value: &Value) -> Result<&[Value], Unfit> {
    value.as_array().ok_or_else(|| Unfit::expected("an array", value))
}

fn object(value: &Value) -> Result<&Object, Unfit> {
    value.as_object().ok_or_else(|| Unfit::expected("an object", value))
}

fn copied<'a>(entries: impl Iterator<Item = (&'a str, &'a Value)>) -> Value {
    Object::from_distinct(entries.map(|(key, value)| (key.into(), value.clone())).collect()).into()
}

fn select(arguments: &mut Arguments<'_, '_>) -> Result<impl Apply + use<>, QueryError> {
    let fields = arguments.labelled::<Expression>()?;
    Ok(move |value: &Value, now: &Moment<'_>| {
        let entries = fields.iter().map(|(name, field)| Ok((name.clone(), field.evaluate(value, now)?.into_owned())));
        Ok(Object::from_distinct(entries.collect::<Result<_, Unfit>>()?).into())
    })
}

fn arithmetic(
    arguments: &mut Arguments<'_, '_>,
    operation: fn(Exact, &Exact) -> Result<Exact, ArithmeticError>,
) -> Result<impl Apply + use<>, QueryError> {
    let operand: Exact = arguments.required("n")?;
    Ok(move |value: &Value, _: &Moment<'_>| {
        let mut quantity = number(value)?;
        quantity.exact = operation(quantity.exact, &operand)?;
        Ok(quantity.to_value())
    })
}

fn format(arguments: &mut Arguments<'_, '_>) -> Result<impl Apply + use<>, QueryError> {
    let format = Format::parse(&arguments.required::<String>("pattern")?).map_err(|reason| arguments.reject(reason))?;
    Ok(move |value: &Value, _: &Moment<'_>| format.apply(value).map(Value::from))
}

fn top(arguments: &mut Arguments<'_, '_>) -> Result<impl Apply + use<>, QueryError> {
    let count = arguments.required::<Number>("n")?.as_i128().and_then(|count| usize::try_from(count).ok());
    let count = count.filter(|&count| count > 0).ok_or_else(|| arguments.reject("expected a positive whole number"))?;
    let by = arguments.optional::<Expression>("by")?;
    Ok(move |value: &Value, now: &Moment<'_>| {
        let (mut ranked, mut currency) = (Vec::new(), None);
        for (key, value) in object(value)?.iter() {
            let rank = by.as_ref().map_or(Ok(Cow::Borrowed(value)), |by| by.evaluate(value, now))?;
            // A record may have words beside its numbers, whereas `by` asks for a number.
            if by.is_none() && rank.quantity().is_err_and(|why| why == NoNumber::Text) {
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

fn map(arguments: &mut Arguments<'_, '_>) -> Result<impl Apply + use<>, QueryError> {
    let each: Expression = arguments.required("x")?;
    Ok(move |value: &Value, now: &Moment<'_>| {
        array(value)?.iter().map(|element| each.evaluate(element, now).map(Cow::into_owned)).collect()
    })
}

fn group_counts(arguments: &mut Arguments<'_, '_>) -> Result<impl Apply + use<>, QueryError> {
    let (key, amount): (Expression, Expression) = (arguments.required("facet")?, arguments.required("value")?);
    Ok(move |value: &Value, now: &Moment<'_>| {
        let mut totals = BTreeMap::<Text, Quantity>::new();
        for element in array(value)? {
            if let Some(amount) = number_if_any(&*amount.evaluate(element, now)?)? {
                let total = totals.entry(key.evaluate(element, now)?.text().into()).or_default();
                total.add(&amount)?;
            }
        }
        Ok(Object::from_distinct(totals.into_iter().map(|(key, total)| (key, total.exact.to_value())).collect()).into())
    })
}

fn nonempty_vals(value: &Value, _: &Moment<'_>) -> Result<Value, Unfit> {
    Ok(copied(object(value)?.iter().filter(|(_, value)| match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(elements) => !elements.is_empty(),
        Value::Object(object) => !object.is_empty(),
        Value::Bool(_) | Value::Number(_) | Value::LongNumber(_) | Value::Cell(_) => true,
    })))
}

fn dissoc(arguments: &mut Arguments<'_, '_>) -> Result<impl Apply + use<>, QueryError> {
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
        paths.iter().for_each(|path| drop(remove(&mut value, &path.0)));
        Ok(value)
    })
}

fn nth(index: usize) -> impl Apply {
    move |value: &Value, _: &Moment<'_>| Ok(array(value)?.get(index).cloned().unwrap_or_default())
}

fn meta(_: &Value, now: &Moment<'_>) -> Result<Value, Unfit> {
    Ok(Object::from_iter([("topic", Value::from(now.topic)), ("time", now.time.millis().into())]).into())
}

/// Tests whether a value is true as a condition, or whether it is false.
fn condition(wanted: bool) -> impl Apply {
    move |value: &Value, _: &Moment<'_>| Ok((truth(value)? == wanted).into())
}

fn test(test: fn(&Value) -> bool) -> impl Apply {
    move |value: &Value, _: &Moment<'_>| Ok(test(value).into())
}

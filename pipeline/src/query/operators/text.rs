//! The functions of text. They count in characters, which are Unicode scalar values.

use std::borrow::Cow;

use regex::Regex;

use super::values::{Function, require_array};
use crate::query::{Arguments, Operators, QueryError, Unfit};
use crate::records::{Number, Value};

/// Adds the functions.
pub(super) fn register(operators: Operators) -> Operators {
    operators
        .function("lower", |_| Ok(of_text(|text| text.to_lowercase().into())))
        .function("upper", |_| Ok(of_text(|text| text.to_uppercase().into())))
        .function("trim", |_| Ok(of_text(|text| text.trim().into())))
        .function("length", |_| Ok(length))
        .function("split", split)
        .function("join", join)
        .function("replace", replace)
        .function("substring", substring)
        .function("starts-with", |arguments| {
            let prefix: String = arguments.required("prefix")?;
            Ok(of_text(move |text| text.starts_with(&prefix).into()))
        })
        .function("ends-with", |arguments| {
            let suffix: String = arguments.required("suffix")?;
            Ok(of_text(move |text| text.ends_with(&suffix).into()))
        })
        .function("extract", extract)
}

/// Returns the text of a string, a cell, a number or a boolean.
fn require_text(value: &Value) -> Result<Cow<'_, str>, Unfit> {
    match value {
        Value::Null | Value::Array(_) | Value::Object(_) => Err(Unfit::expected("text", value)),
        _ => Ok(value.text()),
    }
}

/// Makes a function of values out of one of their text.
fn of_text(function: impl Fn(&str) -> Value) -> impl Function {
    move |value: &Value| Ok(function(&require_text(value)?))
}

/// Takes an argument that is searched for in a text, and so must not be empty.
fn search_text(arguments: &mut Arguments<'_, '_>, name: &'static str) -> Result<String, QueryError> {
    let text: String = arguments.required(name)?;
    if text.is_empty() { Err(arguments.reject("expected a string that is not empty")) } else { Ok(text) }
}

/// `length`: counts the characters of a text, the elements of an array or the entries of an object.
fn length(value: &Value) -> Result<Value, Unfit> {
    Ok(match value {
        Value::Array(elements) => elements.len().into(),
        Value::Object(object) => object.len().into(),
        _ => require_text(value)?.chars().count().into(),
    })
}

/// `split`: makes an array of the parts between the separators.
fn split(arguments: &mut Arguments<'_, '_>) -> Result<impl Function + use<>, QueryError> {
    let separator = search_text(arguments, "separator")?;
    Ok(of_text(move |text| text.split(&separator).collect()))
}

/// `join`: makes one text of the elements of an array that are not null.
fn join(arguments: &mut Arguments<'_, '_>) -> Result<impl Function + use<>, QueryError> {
    let separator: String = arguments.optional("separator")?.unwrap_or_default();
    Ok(move |value: &Value| {
        let parts = require_array(value)?.iter().filter(|element| !element.is_null()).map(require_text);
        Ok(parts.collect::<Result<Vec<_>, _>>()?.join(&separator).into())
    })
}

/// `replace`: replaces each occurrence of one text with another.
fn replace(arguments: &mut Arguments<'_, '_>) -> Result<impl Function + use<>, QueryError> {
    let from = search_text(arguments, "from")?;
    let to: String = arguments.required("to")?;
    Ok(of_text(move |text| text.replace(&from, &to).into()))
}

/// `substring`: takes characters from a position on. A negative position counts from the end.
fn substring(arguments: &mut Arguments<'_, '_>) -> Result<impl Function + use<>, QueryError> {
    let start = arguments.required::<Number>("start")?.as_i64().and_then(|start| isize::try_from(start).ok());
    let start = start.ok_or_else(|| arguments.reject("expected a whole number"))?;
    let length = arguments.optional("length")?.unwrap_or(usize::MAX);
    Ok(of_text(move |text| {
        let skipped = usize::try_from(start).unwrap_or_else(|_| text.chars().count().saturating_add_signed(start));
        text.chars().skip(skipped).take(length).collect::<String>().into()
    }))
}

/// `extract`: gives the first group of a regex's first match, or the whole match if the regex has no group.
fn extract(arguments: &mut Arguments<'_, '_>) -> Result<impl Function + use<>, QueryError> {
    let regex: Regex = arguments.regex("regex")?;
    let group = usize::from(regex.captures_len() > 1);
    Ok(of_text(move |text| regex.captures(text).and_then(|found| found.get(group)).map(|part| part.as_str()).into()))
}

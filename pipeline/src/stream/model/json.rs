//! Converts between segments and JSON values.

use std::any::Any;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::{Path, Segment};

use crate::Type;
use crate::records::{Number, Value};

/// Converts a record to a `T`. The error names the field that does not fit.
pub fn decode<T: DeserializeOwned + Any>(value: &Value) -> Result<T, String> {
    value.to().or_else(|_| decode_with_nulls(value.clone()))
}

/// Takes text such as `n/a` as null in each field that cannot hold it, so that an `Option<f64>` is `None` where an
/// `Option<String>` has the text. Serde does not say what an `Option` holds, so only a failure shows which is which.
fn decode_with_nulls<T: DeserializeOwned + Any>(mut record: Value) -> Result<T, String> {
    let mut replaced = None;
    loop {
        let error = match serde_path_to_error::deserialize(&record) {
            Ok(decoded) => return Ok(decoded),
            Err(error) => error,
        };
        let path = error.path().to_string();
        let reason = format!("it is no `{}`: {error}", Type::of::<T>());
        match (field_at(&mut record, error.path()), replaced) {
            (Some(field), _) if field.spells_null() => *field = Value::Null,
            // The field takes no null either, so the error is about the text that it had.
            (_, Some((replaced_path, reason))) if replaced_path == path => return Err(reason),
            _ => return Err(reason),
        }
        replaced = Some((path, reason));
    }
}

/// Finds the field at a path that leads only through objects.
fn field_at<'a>(record: &'a mut Value, path: &Path) -> Option<&'a mut Value> {
    path.iter().try_fold(record, |value, step| match (value, step) {
        (Value::Object(object), Segment::Map { key }) => object.get_mut(key),
        _ => None,
    })
}

/// Like [`encode`], but a value that is JSON already is not copied.
#[inline]
pub fn into_json<T: Serialize + Any>(mut value: T) -> Result<Value, serde_json::Error> {
    match (&mut value as &mut dyn Any).downcast_mut::<Value>() {
        Some(json) => Ok(std::mem::take(json)),
        None => encode(&value),
    }
}

/// Converts a segment to JSON. The commonest types are converted directly, without serde.
pub fn encode<T: Serialize + Any>(value: &T) -> Result<Value, serde_json::Error> {
    fn direct<T: Any + Clone + Into<Value>>(value: &dyn Any) -> Option<Value> {
        value.downcast_ref::<T>().cloned().map(T::into)
    }
    let converted = direct::<Value>(value)
        .or_else(|| direct::<Number>(value))
        .or_else(|| direct::<u64>(value))
        .or_else(|| direct::<f64>(value))
        .or_else(|| direct::<bool>(value))
        .or_else(|| direct::<Vec<Value>>(value));
    match converted {
        Some(json) => Ok(json),
        None => Value::of(value),
    }
}

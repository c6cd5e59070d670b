//! Between segments and JSON values.

use std::any::Any;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Type;
use crate::records::{Number, Value};

/// The error names the field that does not fit.
pub fn decode<T: DeserializeOwned + Any>(value: &Value) -> Result<T, String> {
    value
        .to()
        .or_else(|_| serde_path_to_error::deserialize(value))
        .map_err(|error| format!("it is no `{}`: {error}", Type::of::<T>()))
}

/// The commonest types take no detour through text.
pub fn encode<T: Serialize + Any>(value: &T) -> Result<Value, serde_json::Error> {
    fn direct<T: Any + Clone + Into<Value>>(value: &dyn Any) -> Option<Value> {
        value.downcast_ref::<T>().cloned().map(T::into)
    }
    let number = || direct::<Number>(value).or_else(|| direct::<u64>(value)).or_else(|| direct::<f64>(value));
    let other = || direct::<bool>(value).or_else(|| direct::<Vec<Value>>(value));
    direct::<Value>(value).or_else(number).or_else(other).map_or_else(|| Value::of(value), Ok)
}

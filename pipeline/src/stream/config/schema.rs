//! The JSON Schema of workflow files.

use serde_json::json;

use super::keys::{FILE, Key, Kind};
use crate::records::{Object, Value};

/// The JSON Schema of a workflow file, for editors. [`Workflow::check`](crate::stream::Workflow::check) finds more.
pub fn schema() -> Value {
    let mut schema = Object::from_iter([
        ("$schema", "https://json-schema.org/draft/2020-12/schema"),
        ("title", "A pipeline workflow"),
    ]);
    table(FILE, false).into_iter().for_each(|(key, value)| drop(schema.insert(&key, value)));
    schema.into()
}

fn table(keys: &[Key], is_open: bool) -> Object {
    let property = |key: &Key| {
        (key.name, Object::from_iter([("description".into(), key.doc.into())].into_iter().chain(of(key.kind))))
    };
    Object::from_iter([
        ("type", Value::from("object")),
        ("required", keys.iter().filter(|key| key.is_required).map(|key| key.name).collect()),
        ("additionalProperties", is_open.into()),
        ("properties", Object::from_iter(keys.iter().map(property)).into()),
    ])
}

fn of(kind: Kind) -> Object {
    let list = |items: Object| Object::from_iter([("type", Value::from("array")), ("items", items.into())]);
    let with_unit = r"^[0-9.]+(ms|s|m|h|d)$";
    let plain = match kind {
        Kind::Table(keys) => return table(keys, false),
        Kind::Tables(keys) => return list(table(keys, false)),
        Kind::OpenTables(keys) => return list(table(keys, true)),
        Kind::Text => json!({"type": "string"}),
        Kind::Texts => json!({"items": {"type": "string"}, "type": ["string", "array"]}),
        Kind::Flag => json!({"type": "boolean"}),
        Kind::Number => json!({"type": "number"}),
        Kind::Whole(least) => json!({"minimum": least, "type": "integer"}),
        Kind::Duration => json!({"minimum": 0, "pattern": with_unit, "type": ["string", "integer"]}),
        Kind::Distance => json!({"minimum": 0, "pattern": with_unit, "type": ["string", "number"]}),
        Kind::Choice(choices) => json!({"enum": choices}),
        Kind::Edges => {
            json!({"items": {"items": {"type": "string"}, "maxItems": 2, "minItems": 2, "type": "array"}, "type": "array"})
        }
        Kind::Any => json!({}),
    };
    Value::from(plain).as_object().cloned().unwrap_or_default()
}

//! The value of a window's `aggregation`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// A name, a list of a name and its arguments, or a table whose values are either.
pub(super) struct AggregationValue;

impl JsonSchema for AggregationValue {
    fn schema_name() -> Cow<'static, str> {
        "AggregationValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let of_types = |types: &[&str]| {
            let parameter = json_schema!({"type": ["number", "array"], "items": {"type": "number"}});
            let items = [json_schema!({"type": "string"}), json_schema!({"type": "string"}), parameter];
            json_schema!({"type": types, "prefixItems": items, "minItems": 1, "maxItems": 3})
        };
        let mut schema = of_types(&["string", "array", "object"]);
        schema.insert("additionalProperties".into(), of_types(&["string", "array"]).to_value());
        schema
    }
}

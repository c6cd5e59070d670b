//! The kinds of value that the keys of several tables take.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case")]
pub(super) enum TimeUnitName {
    S,
    Ms,
    Us,
    Ns,
    Serial,
}

/// Matches a duration such as `30s`.
const DURATION_PATTERN: &str = "^[0-9.]+(ms|s|m|h|d)$";
/// Matches a duration, or a number of weeks or months.
const DISTANCE_PATTERN: &str = "^[0-9.]+(ms|s|m|h|d|w|mo)$";

/// A string, or a list of strings.
pub(super) struct OneOrMoreStrings;

impl JsonSchema for OneOrMoreStrings {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMoreStrings".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}

/// A duration with a unit, or a whole number of milliseconds.
pub(super) struct DurationValue;

impl JsonSchema for DurationValue {
    fn schema_name() -> Cow<'static, str> {
        "DurationValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "pattern": DURATION_PATTERN, "minimum": 0})
    }
}

/// A distance between window keys: a number, or a duration with a unit.
pub(super) struct DistanceValue;

impl JsonSchema for DistanceValue {
    fn schema_name() -> Cow<'static, str> {
        "DistanceValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"], "pattern": DISTANCE_PATTERN, "minimum": 0})
    }
}

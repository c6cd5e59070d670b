//! Generates the JSON Schema of workflow files from the types in [`tables`](super::tables).

use std::sync::LazyLock;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use super::tables::WorkflowFile;
use crate::records::Value;

/// The schema of a whole file. It has no references, so the check can walk it beside the file.
pub(super) static FILE_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(simplify));
    settings.inline_subschemas = true;
    settings.into_generator().into_root_schema_for::<WorkflowFile>().to_value().into()
});

/// Returns the JSON Schema of a workflow file, for editors.
///
/// The schema describes the keys and their types. [`Workflow::check`](crate::stream::Workflow::check) finds further
/// mistakes, such as names that refer to nothing.
pub fn schema() -> Value {
    FILE_SCHEMA.clone()
}

/// Removes what only makes sense in Rust: the formats of numbers, and the `null` of an `Option`, which TOML lacks.
fn simplify(schema: &mut Schema) {
    schema.remove("format");
    if let Some(serde_json::Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(serde_json::Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            let only = only.clone();
            schema.insert("type".into(), only);
        }
    }
}

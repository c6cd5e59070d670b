//! Checks the keys of a workflow file, and the types of their values, against the generated schema.
//!
//! A general validator would know no lines, and would word mistakes in the terms of JSON Schema. This check understands
//! only the few shapes that [`tables`](super::tables) produces, and a test makes sure that there are no others.

use super::document::ConfigNode;
use super::schema::FILE_SCHEMA;
use crate::Mistake;
use crate::core::{join_with_commas, misspelt};
use crate::records::{Object, Value};

/// The type that the schema gives a key.
enum ValueType<'a> {
    String,
    OneOrMoreStrings,
    Aggregation,
    Boolean,
    Number,
    Integer { minimum: u32 },
    Duration,
    Distance,
    Choice(Vec<&'a str>),
    Edges,
    Table,
    Tables,
    Any,
}

impl<'a> ValueType<'a> {
    /// Recognises the type from a key's schema. A shape that is not known here accepts any value.
    fn from_schema(schema: &'a Value) -> Self {
        if let Some(choices) = schema["enum"].as_array() {
            return Self::Choice(choices.iter().filter_map(Value::as_str).collect());
        }
        let types: Vec<&str> = match schema["type"].as_array() {
            Some(types) => types.iter().filter_map(Value::as_str).collect(),
            None => schema["type"].as_str().into_iter().collect(),
        };
        match types[..] {
            ["string"] => Self::String,
            ["string", "array"] => Self::OneOrMoreStrings,
            ["string", "array", "object"] => Self::Aggregation,
            ["string", "integer"] => Self::Duration,
            ["string", "number"] => Self::Distance,
            ["boolean"] => Self::Boolean,
            ["number"] => Self::Number,
            ["integer"] => Self::Integer { minimum: schema["minimum"].to().unwrap_or(0) },
            ["object"] => Self::Table,
            ["array"] if schema["items"]["type"].as_str() == Some("object") => Self::Tables,
            ["array"] if schema["items"]["type"].as_str() == Some("array") => Self::Edges,
            _ => Self::Any,
        }
    }

    /// Returns whether the value is of this type. The keys of a table are checked apart from this.
    fn accepts(&self, node: ConfigNode<'_>) -> bool {
        let is_list = node.value.as_array().is_some();
        match self {
            Self::String => node.text().is_some(),
            Self::OneOrMoreStrings => node.texts().is_some(),
            // The loader checks what is in the list or the table.
            Self::Aggregation => matches!(node.value, Value::String(_) | Value::Array(_) | Value::Object(_)),
            Self::Boolean => matches!(node.value, Value::Bool(_)),
            Self::Number => node.value.as_number().is_some(),
            Self::Integer { minimum } => node.integer::<u32>().is_some_and(|integer| integer >= *minimum),
            Self::Duration => node.duration().is_some(),
            Self::Distance => node.distance().is_some(),
            Self::Choice(choices) => node.text().is_some_and(|text| choices.contains(&text)),
            Self::Edges => is_list && node.items().all(|edge| edge.value.to::<[&str; 2]>().is_ok()),
            Self::Table => node.value.as_object().is_some(),
            Self::Tables => is_list && node.items().all(|item| Self::Table.accepts(item)),
            Self::Any => true,
        }
    }

    /// Describes the type, to complete "must be ...".
    fn description(&self) -> String {
        match self {
            Self::String => "a string".into(),
            Self::OneOrMoreStrings => "a string or a list of strings".into(),
            Self::Aggregation => "a name, a list such as [\"sum\", \"amount\"], or a table of those".into(),
            Self::Boolean => "true or false".into(),
            Self::Number => "a number".into(),
            Self::Integer { minimum } => format!("a whole number from {minimum} to {}", u32::MAX),
            Self::Duration => "a duration such as \"30s\", or milliseconds".into(),
            Self::Distance => "a number, or a duration such as \"5m\"".into(),
            Self::Choice(choices) => format!("one of: {}", join_with_commas(choices)),
            Self::Edges => "a list of [from, to] pairs".into(),
            Self::Table => "a table".into(),
            Self::Tables => "a list of tables".into(),
            Self::Any => "any value".into(),
        }
    }
}

/// Returns each key of a table's schema, with the schema of its value.
fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flat_map(Object::iter)
}

/// Adds a mistake for each key of the file that is missing, unknown or of the wrong type.
///
/// Tasks and flow conditions may have further keys. The loader checks those with [`unknown_keys`], once it knows which
/// keys the plugin or the predicate takes.
pub(super) fn check_file(root: ConfigNode<'_>, mistakes: &mut Vec<Mistake>) {
    check_table(root, &FILE_SCHEMA, mistakes);
}

/// Checks one table against its schema, and then the tables within it.
fn check_table(table: ConfigNode<'_>, schema: &Value, mistakes: &mut Vec<Mistake>) {
    for name in schema["required"].as_array().unwrap_or_default().iter().filter_map(Value::as_str) {
        if !table.has(name) {
            mistakes.push(table.mistake(format!("`{name}` is missing")));
        }
    }
    for (name, property) in properties(schema).filter(|(name, _)| table.has(name)) {
        let node = table.get(name);
        match ValueType::from_schema(property) {
            expected if !expected.accepts(node) => {
                let problem = format!("`{name}` must be {}, not {}", expected.description(), node.value.excerpt());
                mistakes.push(node.mistake(problem));
            }
            ValueType::Table => check_table(node, property, mistakes),
            ValueType::Tables => {
                for item in node.items() {
                    check_table(item, &property["items"], mistakes);
                }
            }
            _ => {}
        }
    }
    if schema["additionalProperties"] == Value::Bool(false) {
        mistakes.extend(unknown_keys(table, schema, &[]).into_iter().map(|key| key.mistake));
    }
}

/// Returns the schema of the tables in one of the file's lists, such as `catalog`.
pub(super) fn item_schema(list: &str) -> &'static Value {
    &FILE_SCHEMA["properties"][list]["items"]
}

/// A key that a table should not have.
pub(super) struct UnknownKey {
    pub mistake: Mistake,
    /// Whether the key is nearly the name of a known one.
    pub is_misspelt: bool,
}

/// Finds the keys of `table` that are neither in its `schema` nor among the `extra` ones.
pub(super) fn unknown_keys(table: ConfigNode<'_>, schema: &Value, extra: &[String]) -> Vec<UnknownKey> {
    let known = || properties(schema).map(|(name, _)| name).chain(extra.iter().map(String::as_str));
    let mut unknown = Vec::new();
    for (name, node) in table.entries() {
        if known().any(|known| known == name) {
            continue;
        }
        let unqualified = name.rsplit('/').next().unwrap_or(name);
        let meant = misspelt(unqualified, known());
        let hint = match meant {
            _ if unqualified == "session-key" => "; sessions are apart for each `group-by-key` of their task".into(),
            Some(meant) => format!("; did you mean `{meant}`?"),
            None if properties(&FILE_SCHEMA).any(|(top_level, _)| top_level == name) => {
                "; in TOML, it has to stand above the first table".into()
            }
            None => String::new(),
        };
        let mistake = node.mistake(format!("unknown key `{}`{hint}", name.escape_debug()));
        unknown.push(UnknownKey { mistake, is_misspelt: meant.is_some() });
    }
    unknown
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Collects the keys whose values the check does not look at.
    fn collect_unchecked<'a>(schema: &'a Value, unchecked: &mut Vec<&'a str>) {
        for (name, property) in properties(schema) {
            assert!(property["description"].as_str().is_some(), "`{name}` has no description");
            match ValueType::from_schema(property) {
                ValueType::Any => unchecked.push(name),
                ValueType::Table => collect_unchecked(property, unchecked),
                ValueType::Tables => collect_unchecked(&property["items"], unchecked),
                _ => {}
            }
        }
    }

    #[test]
    fn the_check_understands_every_type_in_the_schema() {
        let mut unchecked = Vec::new();
        collect_unchecked(&FILE_SCHEMA, &mut unchecked);
        unchecked.sort_unstable();
        assert_eq!(unchecked, ["init", "min-key", "predicate"]);
    }
}

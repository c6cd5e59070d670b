//! The fields by which a workflow file groups, joins, deduplicates and partitions segments.

use serde::{Deserialize, Deserializer, Serialize};

use super::document::ConfigNode;
use super::group::JsonGroup;
use crate::records::Value;

/// The fields that make up a key. One field gives its value, and a list of fields gives an array.
#[derive(Clone)]
pub(super) struct KeyFields {
    pub names: Vec<String>,
    is_list: bool,
}

impl KeyFields {
    /// Reads one field's name, or a list of names.
    pub fn from_node(node: ConfigNode<'_>) -> Option<Self> {
        node.texts().map(|names| Self { names, is_list: node.text().is_none() })
    }

    /// Makes a list of one field the same key as that field alone.
    pub fn without_needless_list(self) -> Self {
        Self { is_list: self.names.len() != 1, ..self }
    }

    /// Returns the segment's group, in which a table's cell counts as it was written.
    #[inline]
    pub fn read(&self, segment: &Value) -> Value {
        self.gather(segment, Value::to_key)
    }

    /// Like [`Self::read`], in the form that windows keep.
    #[inline(always)]
    pub fn group_of(&self, segment: &Value) -> JsonGroup {
        if let ([name], false) = (&self.names[..], self.is_list)
            && let Value::String(text) = &segment[name.as_str()]
        {
            return JsonGroup::Text(text.clone());
        }
        self.read(segment).into()
    }

    /// Returns the fields as they are, for an output that writes them as a key beside the segment.
    #[inline]
    pub fn values(&self, segment: &Value) -> Value {
        self.gather(segment, Value::clone)
    }

    /// Returns the segment's id, or why it has none. `purpose` says in that message what the field is for.
    pub fn read_id(&self, segment: &Value, purpose: &str) -> Result<TextId, String> {
        match self.names.iter().find(|name| segment.at(name).is_null()) {
            Some(name) => Err(format!("its field {name:?}, {purpose}, is missing or null")),
            None => Ok(TextId(self.gather(segment, canonical_id))),
        }
    }

    /// Passes each of the key's fields through `convert`, and returns the one result or an array of them.
    #[inline]
    fn gather(&self, segment: &Value, convert: impl Fn(&Value) -> Value) -> Value {
        match &self.names[..] {
            [name] if !self.is_list => convert(segment.at(name)),
            names => names.iter().map(|name| convert(segment.at(name))).collect(),
        }
    }

    /// Returns the names as diagrams and checkpoints show them.
    pub fn label(&self) -> String {
        if self.is_list { format!("[{}]", self.names.join(", ")) } else { self.names.concat() }
    }
}

/// What segments are joined or deduplicated by. Ids with the same text are equal, whether each came as a number, as a
/// string or as a table's cell.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub(super) struct TextId(pub Value);

/// Makes a saved id canonical, because version 1 saved the string `"7"` and the number 7 as different ids.
impl<'de> Deserialize<'de> for TextId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|saved| Self(canonical_id(&saved)))
    }
}

/// Returns the one value that stands for every value with the same text.
pub(super) fn canonical_id(value: &Value) -> Value {
    match value {
        Value::String(text) => Value::key_with_text(text),
        Value::Cell(cell) => Value::key_with_text(cell.as_str()),
        Value::Array(parts) => parts.iter().map(canonical_id).collect(),
        other => other.to_key(),
    }
}

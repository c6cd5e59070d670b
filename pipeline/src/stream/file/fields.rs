//! The fields by which a workflow file groups, joins, deduplicates and partitions segments.

use super::document::Node;
use crate::records::Value;

/// One field, or several that give an array.
#[derive(Clone)]
pub(super) struct Fields {
    pub names: Vec<String>,
    is_list: bool,
}

impl Fields {
    pub fn of(node: Node<'_>) -> Option<Self> {
        node.texts().map(|names| Self { names, is_list: node.text().is_none() })
    }

    #[inline]
    pub fn read(&self, segment: &Value) -> Value {
        match &self.names[..] {
            [name] if !self.is_list => segment.at(name).clone(),
            names => names.iter().map(|name| segment.at(name).clone()).collect(),
        }
    }

    pub fn read_all(&self, segment: &Value, purpose: &str) -> Result<Value, String> {
        match self.names.iter().find(|name| segment.at(name).is_null()) {
            Some(name) => Err(format!("its field {name:?}, {purpose}, is missing or null")),
            None => Ok(self.read(segment)),
        }
    }

    pub fn label(&self) -> String {
        if self.is_list { format!("[{}]", self.names.join(", ")) } else { self.names.concat() }
    }
}

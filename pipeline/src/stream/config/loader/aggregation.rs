//! Loads the aggregation of a window in a workflow file.

use super::context::Loader;
use super::predicate::References;
use crate::records::{Object, Value};
use crate::stream::config::aggregation::{AggregationArguments, AttachWindow, JsonAggregation, attach};
use crate::stream::config::document::ConfigNode;
use crate::stream::config::members::{DynMember, Members};
use crate::stream::config::registry::unknown;

/// The most aggregations of one window.
const MEMBER_LIMIT: usize = 64;

impl Loader<'_> {
    /// Creates the window's aggregation, and adds the fields that it reads to `references`.
    pub fn aggregation(&self, entry: ConfigNode<'_>, references: &mut References) -> Option<AttachWindow> {
        let node = entry.get("aggregation");
        match node.value {
            Value::Object(_) => self.members(entry, references).map(attach),
            Value::String(_) | Value::Array(_) => {
                let init = entry.has("init").then(|| &entry.value["init"]);
                Some(self.one_aggregation(node, init, references)?.alone())
            }
            // The check of the file's keys reports any other value.
            _ => None,
        }
    }

    /// Creates the members of a window whose aggregation is a table.
    fn members(&self, entry: ConfigNode<'_>, references: &mut References) -> Option<Members> {
        let table = entry.get("aggregation");
        if entry.has("init") {
            self.report(entry.get("init"), "a window with a table of aggregations cannot have `init`");
        }
        let count = table.entries().count();
        if !(1..=MEMBER_LIMIT).contains(&count) {
            self.report(table, format!("a window has from 1 to {MEMBER_LIMIT} aggregations, not {count}"));
            return None;
        }
        let must_merge = entry.get("type").text() == Some("session");
        // Every member is read before any `?`, so that the mistakes in all of them are reported.
        let mut members = Vec::new();
        for (name, node) in table.entries() {
            members.push(self.member(node, must_merge, references).map(|member| (name, member)));
        }
        Some(Members::new(members.into_iter().collect::<Option<_>>()?))
    }

    /// Creates one member of a table of aggregations.
    fn member(
        &self,
        node: ConfigNode<'_>,
        must_merge: bool,
        references: &mut References,
    ) -> Option<Box<dyn DynMember>> {
        let member = self.one_aggregation(node, None, references)?.into_member();
        if must_merge && !member.can_merge() {
            self.report(node, format!("sessions need an aggregation that can merge, and {} cannot", node.value));
            return None;
        }
        Some(member)
    }

    /// Creates an aggregation that is written as a name, or as a list of a name and its arguments.
    fn one_aggregation(
        &self,
        node: ConfigNode<'_>,
        init: Option<&Value>,
        references: &mut References,
    ) -> Option<Box<dyn JsonAggregation>> {
        let (name, field, parameter) = match node.value.as_array().unwrap_or(std::slice::from_ref(node.value)) {
            [Value::String(name)] => (name, None, None),
            [Value::String(name), Value::String(field)] => (name, Some(field.as_str()), None),
            [Value::String(name), Value::String(field), parameter] => (name, Some(field.as_str()), Some(parameter)),
            _ => {
                let forms = "a name, [name, field] or [name, field, number]";
                self.report(node, format!("an aggregation is {forms}, not {}", node.value.excerpt()));
                return None;
            }
        };
        let known = &self.registry.aggregations;
        let aggregation = match known.get(name.as_str()) {
            Some(factory) => self.ok_or_report(node, factory(AggregationArguments { field, init, parameter })),
            None => {
                self.report(node, unknown("aggregation", name, known.keys().map(String::as_str)));
                None
            }
        };
        references.projection.add(field, aggregation.as_ref().is_none_or(|aggregation| aggregation.reads_all_fields()));
        aggregation
    }
}

/// Returns the text by which a checkpoint knows an aggregation. The order of a table's members makes no difference.
pub(super) fn saved_text(aggregation: &Value) -> String {
    match aggregation {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().map(|(name, member)| (name, saved_text(member))).collect();
            members.sort();
            Value::from(Object::from_iter(members)).to_string()
        }
        Value::Array(items) => items.iter().map(Value::text).collect::<Vec<_>>().join(" "),
        name => name.text().into_owned(),
    }
}

//! Loads the aggregation of a window in a workflow file.

use super::context::Loader;
use super::predicate::References;
use super::window_key::time_reading;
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
            Value::String(_) | Value::Array(_) => Some(self.one_aggregation(entry, None, references)?.alone()),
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
        // Every member is read before any `?`, so that the mistakes in all of them are reported.
        let mut members = Vec::new();
        for (name, _) in table.entries() {
            members.push(self.member(entry, name, references).map(|member| (name, member)));
        }
        Some(Members::new(members.into_iter().collect::<Option<_>>()?))
    }

    /// Creates one member of a window's table of aggregations.
    fn member(&self, entry: ConfigNode<'_>, name: &str, references: &mut References) -> Option<Box<dyn DynMember>> {
        let member = self.one_aggregation(entry, Some(name), references)?.into_member();
        if entry.get("type").text() == Some("session") && !member.can_merge() {
            let node = entry.get("aggregation").get(name);
            self.report(node, format!("sessions need an aggregation that can merge, and {} cannot", node.value));
            return None;
        }
        Some(member)
    }

    /// Creates a window's only aggregation, or else the named member. It is written as a name, or as a list of a name
    /// and its arguments.
    fn one_aggregation(
        &self,
        entry: ConfigNode<'_>,
        member: Option<&str>,
        references: &mut References,
    ) -> Option<Box<dyn JsonAggregation>> {
        let whole = entry.get("aggregation");
        let node = member.map_or(whole, |name| whole.get(name));
        let init = (member.is_none() && entry.has("init")).then(|| &entry.value["init"]);
        // The members of an inline table share a line, so a message has to name its member.
        let prefix = member.map(|name| format!("`{name}`: ")).unwrap_or_default();
        let (name, field, parameter) = match node.value.as_array().unwrap_or(std::slice::from_ref(node.value)) {
            [Value::String(name)] => (name, None, None),
            [Value::String(name), Value::String(field)] => (name, Some(field.as_str()), None),
            [Value::String(name), Value::String(field), parameter] => (name, Some(field.as_str()), Some(parameter)),
            _ => {
                let forms = "a name, [name, field] or [name, field, number]";
                self.report(node, format!("{prefix}an aggregation is {forms}, not {}", node.value.excerpt()));
                return None;
            }
        };
        let known = &self.registry.aggregations;
        let arguments = AggregationArguments { field, init, parameter, times: &time_reading(entry, "") };
        let created = match known.get(name.as_str()) {
            Some(factory) => factory(arguments).map_err(|error| error.to_string()),
            None => Err(unknown("aggregation", name, known.keys().map(String::as_str))),
        };
        let aggregation = self.ok_or_report(node, created.map_err(|problem| format!("{prefix}{problem}")));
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

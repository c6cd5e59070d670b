//! Loads the aggregation of a window in a workflow file.

use super::context::Loader;
use super::predicate::References;
use crate::stream::config::aggregation::{AggregationArguments, AttachWindow};
use crate::stream::config::document::ConfigNode;
use crate::stream::config::registry::unknown;

impl Loader<'_> {
    /// Creates the window's aggregation, and adds the fields that it reads to `references`.
    pub fn aggregation(&self, entry: ConfigNode<'_>, references: &mut References) -> Option<AttachWindow> {
        let node = entry.get("aggregation");
        let texts = node.texts()?;
        let (name, field) = match &texts[..] {
            [name] => (name.as_str(), None),
            [name, field] => (name.as_str(), Some(field.as_str())),
            _ => {
                self.report(node, "`aggregation` is a name, or [name, field]");
                return None;
            }
        };
        let reads_only_its_field = ["count", "sum", "min", "max", "average"].contains(&name);
        references.projection.add(field, !reads_only_its_field);

        let known = &self.registry.aggregations;
        let Some(factory) = known.get(name) else {
            self.report(node, unknown("aggregation", name, known.keys().map(String::as_str)));
            return None;
        };
        let init = entry.has("init").then(|| &entry.value["init"]);
        self.ok_or_report(node, factory(AggregationArguments { field, init }))
    }
}

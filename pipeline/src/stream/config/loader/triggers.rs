//! Loads the triggers of a workflow file, and finds the tasks that take their firings.

use super::context::Loader;
use super::predicate::References;
use crate::records::Value;
use crate::stream::config::document::ConfigNode;
use crate::stream::config::projection::TaskFieldUse;
use crate::stream::graph::{TaskRole, TaskSpec};
use crate::stream::model::{FluxPolicy, Point};
use crate::stream::operators::{Punctuation, TaskFunction, Trigger};

impl Loader<'_> {
    /// Builds a trigger, and adds the fields that its predicate reads to `references`.
    pub fn trigger(&self, entry: ConfigNode<'_>, references: &mut References) -> Option<Trigger<Value>> {
        let on = entry.get("on").text()?;
        let key_of_kind = [
            ("segment", "threshold"),
            ("timer", "period"),
            ("punctuation", "pred"),
            ("percentile-watermark", "watermark-percentage"),
        ];
        let own_key = key_of_kind.iter().find(|(kind, _)| *kind == on).map(|&(_, key)| key);
        if own_key.is_some() || on == "watermark" {
            self.check_variant_keys(
                entry,
                &format!("a {on} trigger"),
                own_key.as_slice(),
                &key_of_kind.map(|(_, key)| key),
            );
        }
        let setting = entry.get(own_key.unwrap_or("on"));
        let mut trigger = match on {
            "watermark" => Trigger::watermark(),
            "segment" => Trigger::segment(setting.integer().filter(|&threshold| threshold > 0)?),
            "timer" => Trigger::timer(setting.duration()?),
            "percentile-watermark" => Trigger::percentile_watermark(setting.value.as_number()?.as_f64()),
            "punctuation" => {
                let predicate = self.parse_predicate(setting, entry, references)?;
                let bound = |bound: Option<Point>| Value::from(bound.map(Point::number));
                Trigger::try_punctuation(
                    predicate.needs_context(),
                    move |&Punctuation { segment, lower, upper, context }| {
                        predicate
                            .holds(segment, &|| context.clone().with("lower", bound(lower)).with("upper", bound(upper)))
                    },
                )
            }
            _ => return None,
        };
        let spec = &mut trigger.spec;
        spec.location = entry.location();
        spec.delay = entry.get("delay").distance();
        spec.discards = entry.get("refinement").text() == Some("discarding");
        spec.fires_all = entry.get("fire-all-extents").flag();
        Some(trigger)
    }

    /// Returns the index of the task that takes a trigger's firings. If `sync` names a sink, this adds a task for the
    /// sink, which restarts as the window's task does.
    pub fn sync_task(&mut self, node: ConfigNode<'_>, windowed: Option<usize>) -> Option<usize> {
        let name = node.text()?;
        if self.index_of(name).is_some() || self.registry.function_names().all(|known| known != name) {
            return self.find_task(node);
        }
        let sink = self.function(node, name)?;
        if sink.has_results && !sink.has_sinks {
            self.report(node, format!("`sync` names a task or a sink, and `{name}` is a step"));
        }
        let mut spec = TaskSpec {
            location: node.location(),
            function: Some(name.into()),
            may_lack_links: true,
            ..TaskSpec::new(name, TaskRole::Output)
        };
        spec.policy.restarts_if = windowed.and_then(|task| {
            let task = &self.flow.lock().graph.tasks[task];
            task.policy.restarts_if.clone().filter(|_| task.flux != Some(FluxPolicy::Kill))
        });
        self.tasks.push(Self::ungrouped(self.flow.add_task(spec, TaskFunction::Call(sink.function))));
        self.field_use.push(TaskFieldUse::default());
        Some(self.tasks.len() - 1)
    }
}

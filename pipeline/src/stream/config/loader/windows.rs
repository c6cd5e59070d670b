//! Loads the windows of a workflow file.

use super::context::{Loader, hint_candidates};
use super::predicate::References;
use super::window_key::{check_spelling, read_point, time_reading};
use crate::records::{TimeSpelling, Value};
use crate::stream::config::aggregation::attach;
use crate::stream::config::document::ConfigNode;
use crate::stream::config::registry::unknown;
use crate::stream::model::{Distance, WindowKey};
use crate::stream::operators::aggregation::TimeReading;
use crate::stream::operators::{Computation, Window, count};

impl Loader<'_> {
    /// Adds every window with its triggers, and reports the triggers that name no window.
    pub fn add_windows(&mut self, windows: ConfigNode<'_>, triggers: ConfigNode<'_>) {
        let ids = || windows.items().filter_map(|window| window.get("id").text());
        for trigger in triggers.items() {
            if let Some(id) = trigger.get("window-id").text().filter(|&id| ids().all(|known| known != id)) {
                let candidates = ids().take(hint_candidates(&self.flow.lock().graph));
                self.report(trigger.get("window-id"), unknown("window", id, candidates));
            }
            // Whatever is wrong with the trigger or its window is reported there.
            self.allow_missing_links(trigger.get("sync").text().and_then(|name| self.index_of(name)));
        }
        for entry in windows.items() {
            let own_triggers: Vec<_> = triggers
                .items()
                .filter(|trigger| entry.has("id") && trigger.value["window-id"] == entry.value["id"])
                .collect();
            let task = self.find_task(entry.get("task"));
            if self.add_window(entry, task, &own_triggers).is_none() {
                self.allow_missing_links(task);
            }
        }
    }

    /// Adds one window to `task`, and links its triggers. Returns `None` if a mistake prevents that.
    fn add_window(&mut self, entry: ConfigNode<'_>, task: Option<usize>, triggers: &[ConfigNode<'_>]) -> Option<()> {
        let mut references = References::default();
        // Every part is read before any `?`, so that the mistakes in all of them are reported.
        let window = self.window_definition(entry, triggers, &mut references);
        let aggregation = self.aggregation(entry, &mut references);
        let syncs: Vec<_> = triggers.iter().map(|&trigger| self.sync_task(trigger.get("sync"), task)).collect();
        let triggers: Vec<_> = triggers.iter().map(|&trigger| self.trigger(trigger, &mut references)).collect();
        let mut window = window?;
        let task = task?;
        let triggers = triggers.into_iter().collect::<Option<_>>()?;

        window.spec.location = entry.location();
        let setting = |key: &str| {
            let text = || match key {
                "aggregation" => super::aggregation::saved_text(&entry.value[key]),
                _ => entry.get(key).texts().map_or(entry.value[key].to_string(), |texts| texts.join(" ")),
            };
            entry.has(key).then(text)
        };
        let settings = ["aggregation", "window-key", "init", "time-format", "time-unit"];
        let settings = settings.iter().filter_map(|key| Some(format!("{key} {}", setting(key)?)));
        window.spec.purpose = settings.collect::<Vec<_>>().join(", ");
        window.spec.computation = Some(Computation {
            aggregation: setting("aggregation").unwrap_or_default(),
            key: setting("window-key"),
            init: setting("init"),
        });
        self.field_use[task].outputs.add(references.projection.fields, references.projection.needs_all_fields);
        let syncs: Vec<usize> = syncs.into_iter().collect::<Option<_>>()?;
        // `count` stands in for a wrong aggregation, so that the rest of the window is still checked.
        let attach_window = aggregation.unwrap_or_else(|| attach(count()));
        for (firings, sync) in attach_window(&self.tasks[task], window, triggers).iter().zip(syncs) {
            firings.link_to(&self.tasks[sync]);
        }
        Some(())
    }

    /// Builds a window from its type, its sizes and its key.
    fn window_definition(
        &self,
        entry: ConfigNode<'_>,
        triggers: &[ConfigNode<'_>],
        references: &mut References,
    ) -> Option<Window<Value>> {
        let id = entry.get("id").text()?;
        let kind = entry.get("type").text()?;
        let sizes: &[&str] = match kind {
            "fixed" => &["range"],
            "sliding" => &["range", "slide"],
            "session" => &["timeout-gap"],
            "global" => &[],
            _ => return None,
        };
        let what = format!("a {kind} window");
        self.check_variant_keys(entry, &what, sizes, &["range", "slide", "timeout-gap"]);
        if kind == "global" {
            return Some(Window::global(id));
        }
        self.check_variant_keys(entry, &what, &["window-key"], &["window-key"]);
        let field = entry.get("window-key").text()?;
        let sizes: Vec<Distance> = sizes.iter().map(|key| entry.get(key).distance()).collect::<Option<_>>()?;
        references.projection.add([field], false);
        // The workflow's check reports a zone that does not exist.
        let TimeReading { spelling, zone } = time_reading(entry, "");
        let is_time = sizes[0].is_duration || spelling.format.is_some() || spelling.unit.is_some();
        let check =
            check_spelling(field.to_owned(), spelling.clone(), sizes[0], format!("window `{id}`"), self.flow.monitor());
        let min_key = &entry.value["min-key"];
        let min_key = entry.has("min-key").then(|| match min_key.as_number() {
            Some(number) => number.point(),
            None => read_point(min_key, &spelling, &zone, is_time)
                .or_else(|_| TimeSpelling::default().read_in(min_key, &zone).point())
                .map_err(|error| format!("`min-key`: {error}")),
        });
        let field = field.to_owned();
        let key = move |segment: &Value| {
            read_point(segment.at(&field), &spelling, &zone, is_time)
                .map_err(|error| format!("field {field:?}: {error}"))
        };
        let mut window = match (kind, &sizes[..]) {
            ("session", _) => Window::session(id, key, sizes[0]),
            _ => Window::sliding(id, key, sizes[0], sizes[sizes.len() - 1]),
        };
        window.spec.min_key = min_key;
        if let Some(zone) = entry.get("time-zone").text() {
            window = window.time_zone(zone);
        }
        window.spec.has_times = is_time;
        window.spec.max_ahead = entry.get("max-ahead").duration();
        if is_time {
            window = window.checking_keys(check);
        }
        if let Some(lateness) = self.allowed_lateness(entry, triggers) {
            window = window.allowed_lateness(lateness);
        }
        Some(window)
    }

    /// Returns the first `allowed-lateness` of a window or its triggers, and reports each that differs from it.
    fn allowed_lateness(&self, window: ConfigNode<'_>, triggers: &[ConfigNode<'_>]) -> Option<Distance> {
        let mut first = None;
        for table in std::iter::once(&window).chain(triggers) {
            let node = table.get("allowed-lateness");
            let Some(lateness) = node.distance() else { continue };
            if *first.get_or_insert(lateness) != lateness {
                self.report(node, "the window has another `allowed-lateness`");
            }
        }
        first
    }
}

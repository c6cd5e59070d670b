//! Creates the plugins of a workflow file's inputs and outputs.

use super::context::Loader;
use crate::Error;
use crate::stream::config::document::ConfigNode;
use crate::stream::config::keys;
use crate::stream::config::projection::{self, Projection};
use crate::stream::config::registry::unknown;
use crate::stream::config::settings::Settings;
use crate::stream::graph::TaskRole;

impl Loader<'_> {
    /// Gives the task at `index` its plugin, and reports the task's unknown keys.
    ///
    /// This comes last, when it is known which fields an input has to read.
    pub fn add_plugin(&mut self, entry: ConfigNode<'_>, index: usize) {
        let role = self.flow.lock().graph.tasks[index].role;
        let plugin = entry.get("plugin");
        if role == TaskRole::Function && plugin.text().is_some() && entry.get("type").text() != Some("function") {
            // The task's `type` is wrong and has been reported, so nothing can be said of its plugin.
            return;
        }
        let projection = if role == TaskRole::Input { self.input_projection(index) } else { Projection::default() };
        let mut settings = Settings { task: entry, folder: self.folder, projection, requested_keys: Vec::new() };
        let result = self.create_plugin(index, role, &mut settings);

        let mut unknown_keys = keys::unknown_keys(entry, keys::item_schema("catalog"), &settings.requested_keys);
        if let Err(error) = result {
            self.report(settings.requested_keys.last().map_or(plugin, |key| entry.get(key)), error.to_string());
            // The plugin has not asked for all its keys, so only a misspelt key is surely unknown.
            unknown_keys.retain(|key| key.is_misspelt);
        }
        self.flow.lock().graph.mistakes.extend(unknown_keys.into_iter().map(|key| key.mistake));
    }

    /// Returns the fields that the input at `index` has to read.
    fn input_projection(&mut self, index: usize) -> Projection {
        let graph = &self.flow.lock().graph;
        // An output writes whole segments.
        for (field_use, task) in self.field_use.iter_mut().zip(&graph.tasks) {
            field_use.outputs.needs_all_fields |= task.role == TaskRole::Output;
        }
        projection::of_input(index, graph, &self.field_use)
    }

    /// Creates the plugin that the task names, or checks that the task needs none.
    fn create_plugin(&self, index: usize, role: TaskRole, settings: &mut Settings<'_>) -> Result<(), Error> {
        let entry = settings.task;
        let task = self.tasks[index].clone();
        let has_function = entry.get("fn").text().is_some_and(|name| name != "identity");
        match (role, entry.get("plugin").text()) {
            (TaskRole::Input, Some(name)) => {
                let known = &self.registry.inputs;
                let factory = known.get(name).ok_or_else(|| unknown_plugin("input plugin", name, known.keys()))?;
                let (about, plugin) = factory(settings)?;
                task.change(|spec, parts| {
                    spec.plugin = Some(about);
                    parts.input = Some(plugin);
                });
            }
            (TaskRole::Output, Some(name)) => {
                let known = &self.registry.outputs;
                let factory = known.get(name).ok_or_else(|| unknown_plugin("output plugin", name, known.keys()))?;
                let (about, plugin) = factory(settings)?;
                task.change(|spec, parts| {
                    spec.plugin = Some(about);
                    parts.output = Some(plugin);
                });
            }
            (TaskRole::Function, Some(_)) => return Err("only an input or an output has a `plugin`".into()),
            (TaskRole::Input, None) if !entry.has("plugin") => return Err("an input needs a `plugin`".into()),
            (TaskRole::Output, None) if !entry.has("plugin") && !has_function => {
                return Err("an output needs a `plugin`, or a sink as its `fn`".into());
            }
            (_, None) => {}
        }
        Ok(())
    }
}

/// Returns the error for a plugin that is not registered. For a built-in plugin, it names the missing feature.
fn unknown_plugin<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    match name {
        "redis" | "kafka" => {
            format!("the plugin `{name}` needs a program that is built with the feature `{name}`").into()
        }
        _ => unknown(what, name, known.map(String::as_str)).into(),
    }
}

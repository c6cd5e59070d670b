//! Loads the flow conditions of a workflow file.

use super::context::Loader;
use super::predicate::{PredicateTree, References};
use crate::records::{Object, Value};
use crate::stream::config::document::ConfigNode;
use crate::stream::config::keys;
use crate::stream::operators::{ConditionTest, Failing, OutputEdit, Route, RouteTarget, Routing};
use crate::{Context, Error};

impl Loader<'_> {
    /// Adds a flow condition to the task that its `from` names.
    pub fn add_condition(&mut self, entry: ConfigNode<'_>) {
        let mut references = References::default();
        let is_for_errors = entry.get("thrown-exception").flag();
        let predicate = self
            .parse_predicate(entry.get("predicate"), entry, &mut references)
            .unwrap_or(PredicateTree::Constant(false));
        let unknown_keys = keys::unknown_keys(entry, keys::item_schema("flow-conditions"), &references.keys);
        self.flow.lock().graph.mistakes.extend(unknown_keys.into_iter().map(|key| key.mistake));
        let transform = entry.get("post-transform");
        if transform.text().is_some() && !is_for_errors {
            self.report(transform, "`post-transform` needs `thrown-exception`");
        }
        let transform = transform.text().and_then(|name| self.synchronous_step(transform, name));
        let to = match (entry.get("to").text(), entry.get("to").texts()) {
            (Some("all"), _) => RouteTarget::All,
            (Some("none"), _) => RouteTarget::None,
            (_, Some(names)) => RouteTarget::Tasks(names),
            (_, None) => return,
        };
        let Some(task) = self.find_task(entry.get("from")) else { return };
        let short_circuits = entry.get("short-circuit").flag();
        let replays = entry.has("action");
        let route = Route { location: entry.location(), to, short_circuits, is_for_errors, replays };
        let test = if is_for_errors {
            self.field_use[task].incoming.needs_all_fields = true;
            let replacement = move |failing: &Failing<'_, Value>| match &transform {
                Some(transform) => transform.call_now(failing.segment, failure_context(failing)),
                None => Ok(vec![failure_record(failing)]),
            };
            ConditionTest::Error(
                Box::new(move |failing| predicate.holds(&failure_record(failing), &|| failure_context(failing))),
                Box::new(replacement),
            )
        } else {
            self.field_use[task].outputs.add(references.projection.fields, references.projection.needs_all_fields);
            self.field_use[task].incoming.needs_all_fields |= references.projection.needs_all_fields;
            ConditionTest::Output(Box::new(
                move |&Routing { output, outputs, segment, context }: &Routing<'_, Value, Value>| {
                    predicate.holds(output, &|| {
                        context.clone().with("segment", segment.clone()).with("outputs", Value::from(outputs.to_vec()))
                    })
                },
            ))
        };
        self.tasks[task].clone().condition(route, test, entry.get("exclude-keys").texts().map(excluding));
    }
}

/// Returns the object that an error condition tests, and sends unless it has a `post-transform`.
fn failure_record(Failing { error, segment, .. }: &Failing<'_, Value>) -> Value {
    Object::from_iter([("error", error.to_string().into()), ("segment", Value::clone(segment))]).into()
}

/// Returns the context for the functions of an error condition, with the entries `error` and `segment`.
fn failure_context(Failing { error, segment, context }: &Failing<'_, Value>) -> Context {
    Context::clone(context).with("error", Error::clone(error)).with("segment", Value::clone(segment))
}

/// Returns an edit that removes the fields in `exclude-keys`.
fn excluding(keys: Vec<String>) -> OutputEdit<Value> {
    Box::new(move |output| {
        for key in &keys {
            remove(output, key);
        }
    })
}

/// Removes a field, which may be a secret. So each dot in the path is tried both as part of a name and as a separator,
/// and the field is removed from every item of an array.
fn remove(value: &mut Value, path: &str) {
    match value {
        Value::Object(object) => {
            object.remove(path);
            for (dot, _) in path.match_indices('.') {
                if let Some(inner) = object.get_mut(&path[..dot]) {
                    remove(inner, &path[dot + 1..]);
                }
            }
        }
        Value::Array(items) => {
            for item in items.iter_mut() {
                remove(item, path);
            }
        }
        _ => {}
    }
}

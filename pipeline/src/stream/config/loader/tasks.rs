//! Loads the tasks in the catalog of a workflow file.

use std::sync::Arc;

use super::context::Loader;
use super::joins::second_side;
use crate::query::Query;
use crate::records::Value;
use crate::stream::builder::Task;
use crate::stream::config::aggregation::JsonTask;
use crate::stream::config::document::ConfigNode;
use crate::stream::config::fields::KeyFields;
use crate::stream::config::function::JsonFunction;
use crate::stream::config::group::JsonGroup;
use crate::stream::config::projection::TaskFieldUse;
use crate::stream::graph::{PeerPolicy, TaskRole, TaskSpec, Ticker};
use crate::stream::model::{Delivery, Item};
use crate::stream::operators::{
    ComponentFunction, SeenIds, SegmentCall, StartedCall, TaskFunction, bulk_results_problem, flat_map, retain,
};
use crate::{Context, Error};

/// A function that takes each whole batch for its effects.
type BulkCall = SegmentCall<Vec<Value>, ()>;

impl Loader<'_> {
    /// Adds a task with its function, grouping, join and ids. Its plugin is added later.
    pub fn add_task(&mut self, entry: ConfigNode<'_>) {
        self.check_key_combinations(entry);
        let mut spec = self.task_spec(entry);
        let mut field_use = TaskFieldUse::default();
        let (function, bulk) = self.task_function(entry, &mut spec, &mut field_use);
        let mut task = self.flow.add_task(spec, function).change(|_, parts| parts.bulk = bulk);
        if let Some(timeout) = entry.get("idle-timeout").duration() {
            task = task.idle_timeout(timeout);
        }
        let task = self.with_grouping(entry, task, &mut field_use);
        let task = self.with_join(entry, task, &mut field_use).change(|spec, parts| {
            if let Some(id) = KeyFields::from_node(entry.get("uniqueness-key")) {
                field_use.outputs.add(&id.names, false);
                spec.uniqueness = Some(id.label());
                let id = move |segment: &Value| id.read_id(segment, "its id");
                parts.ids = Some(Box::new(SeenIds::new(id)));
            }
        });
        self.tasks.push(task);
        self.field_use.push(field_use);
    }

    /// Reports the keys of a task that exclude each other, or that need another key.
    fn check_key_combinations(&self, entry: ConfigNode<'_>) {
        // A pair join groups its task by its key. The other joins leave the grouping to the user.
        let is_two_sided = second_side(entry).is_some();
        let may_have_key = is_two_sided || entry.value["group-by-key"] == entry.value["join"]["by"];
        for (key, others) in [
            ("n-peers", &["min-peers", "max-peers"][..]),
            ("fn", &["query"]),
            ("group-by-key", if may_have_key { &["group-by-fn"] } else { &["group-by-fn", "join"] }),
            ("group-by-fn", if is_two_sided { &[] } else { &["join"] }),
        ] {
            for other in others.iter().filter(|other| entry.has(key) && entry.has(other)) {
                self.report(entry.get(other), format!("a task cannot have both `{key}` and `{other}`"));
            }
        }
        for (key, needed) in [("join-ttl", "join"), ("uniqueness-ttl", "uniqueness-key"), ("bulk", "fn")] {
            if entry.value[key].is_true() && !entry.has(needed) {
                self.report(entry.get(key), format!("`{key}` needs `{needed}`"));
            }
        }
    }

    /// Reads the settings of a task that are plain data.
    fn task_spec(&self, entry: ConfigNode<'_>) -> TaskSpec {
        let role = match entry.get("type").text() {
            Some("input") => TaskRole::Input,
            Some("output") => TaskRole::Output,
            _ => TaskRole::Function,
        };
        let count = |key| entry.get(key).integer::<usize>().filter(|&count| count > 0);
        let default = Delivery::default();
        let delivery = Delivery {
            pending_timeout: entry.get("pending-timeout").duration().unwrap_or(default.pending_timeout),
            input_retry_timeout: entry.get("input-retry-timeout").duration().unwrap_or(default.input_retry_timeout),
            max_pending: count("max-pending").unwrap_or(default.max_pending),
            max_replays: entry.get("max-replays").integer().unwrap_or(default.max_replays),
        };
        TaskSpec {
            location: entry.location(),
            may_lack_links: role == TaskRole::Function && entry.get("type").text() != Some("function"),
            min_peers: count("n-peers").or(count("min-peers")),
            max_peers: count("n-peers").or(count("max-peers")),
            batch_size: count("batch-size"),
            batch_timeout: entry.get("batch-timeout").duration(),
            delivery: Some(delivery).filter(|delivery| *delivery != default),
            flux: entry.value["flux-policy"].to().ok(),
            requeues: entry.get("retry").get("n").integer(),
            policy: self.peer_policy(entry),
            join_ttl: entry.get("join-ttl").duration(),
            uniqueness_ttl: entry.get("uniqueness-ttl").duration(),
            ..TaskSpec::new(entry.get("name").text().unwrap_or_default(), role)
        }
    }

    /// Reads when the task's peers restart, and what they call periodically.
    fn peer_policy(&self, entry: ConfigNode<'_>) -> PeerPolicy {
        let mut policy = PeerPolicy::default();
        let test = entry.get("restart-pred-fn");
        let tick = entry.get("interval").get("fn");
        if test.text() == Some("always") {
            policy.restarts_if = Some(Arc::new(|_| true));
        } else if let Some(test) = test.text().and_then(|name| self.synchronous_step(test, name)) {
            let holds =
                move |error: &Error| test.holds(&error.to_string().into(), Context::new().with("error", error.clone()));
            policy.restarts_if = Some(Arc::new(move |error| holds(error).unwrap_or(false)));
        }
        if let Some(name) = tick.text()
            && let Some(tick) = self.function(tick, name)
            && let Some(pause) = entry.get("interval").get("ms").duration()
        {
            let tick = move |context| -> futures_util::future::BoxFuture<'static, _> {
                let call = tick.call(&Value::Null, context);
                Box::pin(async { call.await.map(drop) })
            };
            policy.tick = Some(Ticker { pause, call: Arc::new(tick) });
        }
        policy
    }

    /// Returns the task's function and its bulk function, and records what they read and whether they have effects.
    fn task_function(
        &self,
        entry: ConfigNode<'_>,
        spec: &mut TaskSpec,
        field_use: &mut TaskFieldUse,
    ) -> (TaskFunction<Value, Value>, Option<BulkCall>) {
        if let Some(text) = entry.get("query").text() {
            spec.function = Some(text.into());
            return (self.query_function(entry.get("query"), text, field_use), None);
        }
        let Some(name) = entry.get("fn").text().filter(|&name| name != "identity") else {
            field_use.passes_segments_on = true;
            return (TaskFunction::IDENTITY, None);
        };
        let function = self.function(entry.get("fn"), name);
        spec.function = Some(name.into());
        spec.is_bulk = entry.get("bulk").flag();
        field_use.incoming.needs_all_fields = true;
        spec.has_effects =
            spec.is_bulk || function.as_ref().is_none_or(|function| function.has_sinks || !function.has_results);
        let is_output = spec.role == TaskRole::Output && !spec.is_bulk;
        match function.as_ref().map(|function| function.has_results) {
            Some(true) if spec.is_bulk => self.report(entry.get("fn"), bulk_results_problem(name)),
            Some(false) if is_output && entry.has("plugin") => {
                self.report(entry.get("fn"), format!("`{name}` gives nothing for the plugin to write"))
            }
            Some(true) if is_output && !entry.has("plugin") && !spec.has_effects => {
                self.report(
                    entry.get("fn"),
                    format!("`{name}` is no sink, so the output needs a `plugin` for its results"),
                );
            }
            _ => {}
        }
        match function {
            Some(function) if spec.is_bulk => {
                field_use.passes_segments_on = true;
                (TaskFunction::IDENTITY, Some(bulk_call(function)))
            }
            Some(JsonFunction { function, gathering, .. }) => {
                spec.gathering = gathering;
                (TaskFunction::Call(function), None)
            }
            None => (TaskFunction::Call(ComponentFunction::failing()), None),
        }
    }

    /// Compiles a task's `query`, which has to be stateless.
    fn query_function(
        &self,
        node: ConfigNode<'_>,
        text: &str,
        field_use: &mut TaskFieldUse,
    ) -> TaskFunction<Value, Value> {
        let query = Query::parse_with(text, &self.registry.operators)
            .map_err(|error| format!("in the query, {error}"))
            .and_then(|query| {
                let advice =
                    "a task's query takes each segment alone; for periods, `after`, `group-by`, `sort` or `limit`, use a window";
                if query.is_stateless() { Ok(query) } else { Err(advice.to_owned()) }
            });
        let Some(query) = self.ok_or_report(node, query) else {
            return TaskFunction::Call(ComponentFunction::failing());
        };
        self.flow.lock().graph.warnings.extend(query.warnings().iter().cloned());
        field_use.incoming.add(query.named_fields(), query.reads_whole_messages() || query.reads_topics());
        field_use.passes_segments_on = query.passes_messages();
        if let Some(test) = query.as_filter() {
            return TaskFunction::whole_batch(move |batch| {
                retain(batch, |segment| test(segment).map_err(Error::permanent))
            });
        }
        TaskFunction::whole_batch(move |batch| {
            let mut evaluate = query.stateless_evaluator();
            let mut values = Vec::new();
            flat_map(batch, |Item { origin, value }, outputs| {
                values.push(value);
                evaluate(&mut values).map_err(Error::permanent)?;
                // Most queries give one value, for which `pop` is faster than `drain`.
                if values.len() == 1
                    && let Some(value) = values.pop()
                {
                    outputs.push(Item { origin, value });
                } else {
                    outputs.extend(values.drain(..).map(|value| Item { origin, value }));
                }
                Ok(())
            })
        })
    }

    /// Groups the task by `group-by-key`, by the key of its pair join, or by `group-by-fn`.
    fn with_grouping(&self, entry: ConfigNode<'_>, task: Task<Value, Value>, field_use: &mut TaskFieldUse) -> JsonTask {
        let pair_key = KeyFields::from_node(entry.get("join").get("by")).filter(|_| second_side(entry).is_none());
        if let Some(fields) = KeyFields::from_node(entry.get("group-by-key")).or(pair_key) {
            field_use.incoming.add(&fields.names, false);
            let task = task.change(|spec, _| spec.group_fields = Some(fields.names.clone()));
            return task.try_group_by(
                fields.label(),
                #[inline(always)]
                move |segment| Ok(fields.group_of(segment)),
            );
        }
        let Some(name) = entry.get("group-by-fn").text() else { return Self::ungrouped(task) };
        let function = self.synchronous_step(entry.get("group-by-fn"), name);
        field_use.incoming.needs_all_fields = true;
        task.try_group_by(format!("{name}()"), move |segment| {
            let mut results =
                function.as_ref().map_or(Ok(Vec::new()), |function| function.call_now(segment, Context::new()))?;
            Ok(JsonGroup::from(if results.len() > 1 { results.into() } else { results.pop().unwrap_or_default() }))
        })
    }

    /// Gives a task's windows the single group null, without marking the task as grouped.
    pub fn ungrouped(task: Task<Value, Value>) -> JsonTask {
        task.try_group_by(String::new(), |_| Ok(JsonGroup::Null)).change(|spec, parts| {
            spec.group = None;
            parts.hasher = None;
            parts.group = None;
        })
    }
}

/// Calls the function with a whole batch as one array, and ignores its results.
fn bulk_call(function: JsonFunction) -> BulkCall {
    Arc::new(move |batch, context| {
        let StartedCall { future, detached } = (function.function.call)(&batch.clone().into(), context);
        StartedCall { future: Box::pin(async { future.await.map(|_| Vec::new()) }), detached }
    })
}

//! The catalog of a workflow file.

use std::sync::Arc;

use super::adapt::Json;
use super::document::Node;
use super::fields::{Fields, Id, by_text};
use super::keys;
use super::load::{JsonTask, Loader};
use super::needs::{self, Reads};
use super::plugins::{Settings, unknown_plugin};
use crate::query::Query;
use crate::records::{Object, Value};
use crate::stream::builder::Task;
use crate::stream::graph::{PeerPolicy, TaskRole, TaskSpec, Ticker};
use crate::stream::model::{Delivery, Item};
use crate::stream::operators::{Call, Function, Pairs, SeenIds, flat_map, never};
use crate::{Context, Error};

type Bulk = Call<Vec<Value>, ()>;

impl Loader<'_> {
    pub fn task(&mut self, entry: Node<'_>) {
        let is_grouped_as_joined = entry.value["group-by-key"] == entry.value["join"]["by"];
        for (key, others) in [
            ("n-peers", &["min-peers", "max-peers"][..]),
            ("fn", &["query"]),
            ("group-by-key", if is_grouped_as_joined { &["group-by-fn"] } else { &["group-by-fn", "join"] }),
            ("group-by-fn", &["join"]),
        ] {
            for other in others.iter().filter(|other| entry.has(key) && entry.has(other)) {
                self.note(entry.get(other), format!("a task cannot have both `{key}` and `{other}`"));
            }
        }
        for (key, needed) in [("join-ttl", "join"), ("uniqueness-ttl", "uniqueness-key"), ("bulk", "fn")] {
            if entry.value[key].is_true() && !entry.has(needed) {
                self.note(entry.get(key), format!("`{key}` needs `{needed}`"));
            }
        }
        let (mut outline, mut reads) = (self.outline(entry), Reads::default());
        let (function, bulk) = self.work(entry, &mut outline, &mut reads);
        let mut task = self.flow.add_task(outline, function).change(|_, parts| parts.bulk = bulk);
        if let Some(timeout) = entry.get("idle-timeout").duration() {
            task = task.idle_timeout(timeout);
        }
        let task = self.grouped(entry, task, &mut reads).change(|outline, parts| {
            if let Some(by) = Fields::of(entry.get("join").get("by")) {
                reads.incoming.is_whole = true;
                outline.join = Some(by.label());
                let key = move |segment: &Value| by.read_all(segment, "by which it is joined").map(|Id(key)| key);
                parts.join = Some(Box::new(Pairs::new(key, merged).upgrading_keys(by_text)));
            }
            if let Some(id) = Fields::of(entry.get("uniqueness-key")) {
                reads.outputs.add(&id.names, false);
                outline.uniqueness = Some(id.label());
                let id = move |segment: &Value| id.read_all(segment, "its id");
                parts.ids = Some(Box::new(SeenIds::new(id)));
            }
        });
        self.tasks.push(task);
        self.reads.push(reads);
    }

    fn outline(&self, entry: Node<'_>) -> TaskSpec {
        let role = match entry.get("type").text() {
            Some("input") => TaskRole::Input,
            Some("output") => TaskRole::Output,
            _ => TaskRole::Function,
        };
        let count = |key| entry.get(key).whole::<usize>().filter(|&count| count > 0);
        let default = Delivery::default();
        let delivery = Delivery {
            pending_timeout: entry.get("pending-timeout").duration().unwrap_or(default.pending_timeout),
            input_retry_timeout: entry.get("input-retry-timeout").duration().unwrap_or(default.input_retry_timeout),
            max_pending: count("max-pending").unwrap_or(default.max_pending),
            max_replays: entry.get("max-replays").whole().unwrap_or(default.max_replays),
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
            requeues: entry.get("retry").get("n").whole(),
            policy: self.policy(entry),
            join_ttl: entry.get("join-ttl").duration(),
            uniqueness_ttl: entry.get("uniqueness-ttl").duration(),
            ..TaskSpec::new(entry.get("name").text().unwrap_or_default(), role)
        }
    }

    fn policy(&self, entry: Node<'_>) -> PeerPolicy {
        let mut policy = PeerPolicy::default();
        let (test, tick) = (entry.get("restart-pred-fn"), entry.get("interval").get("fn"));
        if test.text() == Some("always") {
            policy.restarts_if = Some(Arc::new(|_| true));
        } else if let Some(test) = test.text().and_then(|name| self.decider(test, name)) {
            let holds =
                move |error: &Error| test.holds(&error.to_string().into(), Context::new().with("error", error.clone()));
            policy.restarts_if = Some(Arc::new(move |error| holds(error).unwrap_or(false)));
        }
        if let (Some(tick), Some(pause)) =
            (tick.text().and_then(|name| self.function(tick, name)), entry.get("interval").get("ms").duration())
        {
            let tick = move |context| -> futures_util::future::BoxFuture<'static, _> {
                let call = (tick.call)(&Value::Null, context);
                Box::pin(async { call.await.map(drop) })
            };
            policy.tick = Some(Ticker { pause, call: Arc::new(tick) });
        }
        policy
    }

    /// Its function, and its bulk function.
    fn work(
        &self,
        entry: Node<'_>,
        outline: &mut TaskSpec,
        reads: &mut Reads,
    ) -> (Function<Value, Value>, Option<Bulk>) {
        if let Some(text) = entry.get("query").text() {
            outline.function = Some(text.into());
            return (self.query(entry.get("query"), text, reads), None);
        }
        let Some(name) = entry.get("fn").text().filter(|&name| name != "identity") else {
            reads.passes = true;
            return (Function::IDENTITY, None);
        };
        let function = self.function(entry.get("fn"), name);
        (outline.function, outline.is_bulk, reads.incoming.is_whole) =
            (Some(name.into()), entry.get("bulk").flag(), true);
        outline.has_effects =
            outline.is_bulk || function.as_ref().is_none_or(|function| function.has_sinks || !function.has_results);
        let is_output = outline.role == TaskRole::Output && !outline.is_bulk;
        match function.as_ref().map(|function| function.has_results) {
            Some(false) if is_output && entry.has("plugin") => {
                self.note(entry.get("fn"), format!("`{name}` gives nothing for the plugin to write"))
            }
            Some(true) if is_output && !entry.has("plugin") && !outline.has_effects => {
                self.note(
                    entry.get("fn"),
                    format!("`{name}` is no sink, so the output needs a `plugin` for its results"),
                );
            }
            _ => {}
        }
        match function {
            Some(function) if outline.is_bulk => {
                reads.passes = true;
                (Function::IDENTITY, Some(in_bulk(function)))
            }
            function => (Function::Call(function.map_or_else(never, |function| function.call)), None),
        }
    }

    fn query(&self, node: Node<'_>, text: &str, reads: &mut Reads) -> Function<Value, Value> {
        let query = Query::parse_with(text, &self.registry.operators)
            .map_err(|error| format!("in the query, {error}"))
            .and_then(|query| {
                let advice =
                    "a task's query takes each segment alone; for periods, `after` or `group-by`, use a window";
                if query.is_stateless() { Ok(query) } else { Err(advice.to_owned()) }
            });
        let Some(query) = self.or_note(node, query) else { return Function::Call(never()) };
        self.flow.lock().graph.warnings.extend(query.warnings().iter().cloned());
        reads.incoming.add(query.named_fields(), query.reads_whole_messages() || query.reads_topics());
        reads.passes = query.passes_messages();
        Function::plain(move |batch, _| {
            let (mut each, mut values) = (query.each(), Vec::new());
            flat_map(batch, |Item { origin, value }, outputs| {
                values.push(value);
                each(&mut values).map_err(Error::permanent)?;
                match values.len() {
                    1 => values.pop().into_iter().for_each(|value| outputs.push(Item { origin, value })),
                    _ => outputs.extend(values.drain(..).map(|value| Item { origin, value })),
                }
                Ok(())
            })
        })
    }

    fn grouped(&self, entry: Node<'_>, task: Task<Value, Value>, reads: &mut Reads) -> JsonTask {
        if let Some(fields) = Fields::of(entry.get("group-by-key")).or(Fields::of(entry.get("join").get("by"))) {
            reads.incoming.add(&fields.names, false);
            let task = task.change(|outline, _| outline.group_fields = Some(fields.names.clone()));
            return task.try_group_by(fields.label(), move |segment| Ok(fields.read(segment)));
        }
        let Some(name) = entry.get("group-by-fn").text() else { return Self::ungrouped(task) };
        let function = self.decider(entry.get("group-by-fn"), name);
        reads.incoming.is_whole = true;
        task.try_group_by(format!("{name}()"), move |segment| {
            let mut results =
                function.as_ref().map_or(Ok(Vec::new()), |function| function.call_now(segment, Context::new()))?;
            Ok(if results.len() > 1 { results.into() } else { results.pop().unwrap_or_default() })
        })
    }

    /// Its windows have the one group null.
    pub fn ungrouped(task: Task<Value, Value>) -> JsonTask {
        task.try_group_by(String::new(), |_| Ok(Value::Null))
            .change(|outline, parts| (outline.group, parts.hasher, parts.group) = (None, None, None))
    }

    /// Comes last, when it is known what an input has to read.
    pub fn plugin(&mut self, entry: Node<'_>, index: usize) {
        let (role, node) = (self.flow.lock().graph.tasks[index].role, entry.get("plugin"));
        self.reads
            .iter_mut()
            .zip(&self.flow.lock().graph.tasks)
            .for_each(|(reads, task)| reads.outputs.is_whole |= task.role == TaskRole::Output);
        let needs = if role == TaskRole::Input {
            needs::of_input(index, &self.flow.lock().graph, &self.reads)
        } else {
            Default::default()
        };
        let (mut settings, task) =
            (Settings { task: entry, folder: self.folder, needs, asked_for: Vec::new() }, self.tasks[index].clone());
        let (inputs, outputs) = (&self.registry.inputs, &self.registry.outputs);
        let made = match (role, node.text()) {
            (TaskRole::Input, Some(name)) => inputs.get(name).map_or_else(
                || Err(unknown_plugin("input plugin", name, inputs.keys())),
                |new| {
                    new(&mut settings).map(|(about, plugin)| {
                        task.change(|outline, parts| (outline.plugin, parts.input) = (Some(about), Some(plugin)))
                    })
                },
            ),
            (TaskRole::Output, Some(name)) => outputs.get(name).map_or_else(
                || Err(unknown_plugin("output plugin", name, outputs.keys())),
                |new| {
                    new(&mut settings).map(|(about, plugin)| {
                        task.change(|outline, parts| (outline.plugin, parts.output) = (Some(about), Some(plugin)))
                    })
                },
            ),
            (TaskRole::Function, Some(_)) if entry.get("type").text() != Some("function") => return,
            (TaskRole::Function, Some(_)) => Err("only an input or an output has a `plugin`".into()),
            (TaskRole::Input, None) if !entry.has("plugin") => Err("an input needs a `plugin`".into()),
            (TaskRole::Output, None)
                if !entry.has("plugin") && entry.get("fn").text().is_none_or(|name| name == "identity") =>
            {
                Err("an output needs a `plugin`, or a sink as its `fn`".into())
            }
            (_, None) => Ok(task),
        };
        let unknown_keys = keys::unknown(entry, keys::TASK, &settings.asked_for);
        match made {
            Ok(_) => self.flow.lock().graph.mistakes.extend(unknown_keys.into_iter().map(|key| key.mistake)),
            Err(error) => {
                self.note(settings.asked_for.last().map_or(node, |key| entry.get(key)), error.to_string());
                // The plugin has not asked for all its keys, so only a near miss is surely one.
                self.flow
                    .lock()
                    .graph
                    .mistakes
                    .extend(unknown_keys.into_iter().filter(|key| key.is_misspelt).map(|key| key.mistake));
            }
        }
    }
}

fn in_bulk(function: Json) -> Bulk {
    Arc::new(move |batch, context| {
        let call = (function.call)(&batch.clone().into(), context);
        Box::pin(async { call.await.map(|_| Vec::new()) })
    })
}

/// The second one's fields win.
fn merged(first: Value, second: Value) -> Value {
    match (first, second) {
        (Value::Object(first), Value::Object(second)) => Object::from_iter(first.into_iter().chain(second)).into(),
        (_, second) => second,
    }
}

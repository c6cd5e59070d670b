//! Loads the joins of a workflow file.

use std::cell::Cell;
use std::sync::Arc;

use super::context::Loader;
use super::result_watch::ResultWatch;
use super::window_key::{check_spelling, read_point, time_reading};
use crate::core::nearest;
use crate::records::{Object, TimeZone, Value};
use crate::stream::config::aggregation::JsonTask;
use crate::stream::config::document::ConfigNode;
use crate::stream::config::fields::{KeyFields, TextId, canonical_id};
use crate::stream::config::projection::{self, JoinFieldUse, TaskFieldUse};
use crate::stream::config::registry::unknown;
use crate::stream::graph::{EdgeKind, Graph, JoinKind, JoinSpec, TaskLink};
use crate::stream::operators::aggregation::TimeReading;
use crate::stream::operators::{
    IntervalJoin, JoinSide, JoinSpan, KeyFn, LookupJoin, PairJoin, SideRules, Sided, StartJoinStage, TimeFn, Unmatched,
};

const KEY_PURPOSE: &str = "by which it is joined";

/// Returns the node that names the second side of a task's join, if that is a lookup join or an interval join.
pub(super) fn second_side(entry: ConfigNode<'_>) -> Option<ConfigNode<'_>> {
    let join = entry.get("join");
    ["lookup", "with"].into_iter().find(|key| join.has(key)).map(|key| join.get(key))
}

impl Loader<'_> {
    /// Gives a task the join that its entry describes, if it has one. The sides are assigned once all edges are known.
    pub fn with_join(&self, entry: ConfigNode<'_>, task: JsonTask, field_use: &mut TaskFieldUse) -> JsonTask {
        let join = entry.get("join");
        self.check_join_keys(join);
        let Some(by) = KeyFields::from_node(join.get("by")) else { return task };
        field_use.incoming.needs_all_fields = true;
        let Some(second_side) = second_side(entry) else {
            return task.change(|spec, parts| {
                spec.join = Some(JoinSpec::pair(by.label()));
                let key = move |segment: &Value| by.read_id(segment, KEY_PURPOSE).map(|TextId(key)| key);
                parts.join = Some(Box::new(PairJoin::new(key, merge_pair).upgrading_keys(canonical_id)));
            });
        };

        let second_node = join.get(if join.has("lookup") { "lookup-by" } else { "with-by" });
        let second_by = KeyFields::from_node(second_node).unwrap_or(by.clone());
        if by.names.len() != second_by.names.len() {
            self.report(second_node, "both sides of a join need the same number of key fields");
        }
        let keys = [by, second_by].map(KeyFields::without_needless_list);
        let mut label = same_or_both(&keys[0].label(), &keys[1].label(), "=");
        let fields_of = |key: &KeyFields, side| {
            key.names.iter().cloned().chain(setting(join, side, "time").text().map(String::from)).collect()
        };
        let sides = [fields_of(&keys[0], JoinSide::First), fields_of(&keys[1], JoinSide::Second)];
        let results = field_use.join.insert(JoinFieldUse { sides, results: Arc::default() }).results.clone();
        let watch = ResultWatch::new(entry.get("name").text().unwrap_or_default(), results, self.flow.monitor());
        let key_fields = Some(keys.clone().map(|key| key.names));
        let keys = keys.map(|fields| self.key_fn(entry, fields));
        let (kind, start) = if join.has("lookup") {
            (JoinKind::Lookup, lookup_join(join, keys, watch))
        } else {
            let Some((span, start)) = self.interval_join(entry, keys, watch) else { return task };
            let [time, second_time] =
                [JoinSide::First, JoinSide::Second].map(|side| setting(join, side, "time").text());
            label += &format!(" at {}", same_or_both(time.unwrap_or_default(), second_time.unwrap_or_default(), "and"));
            (JoinKind::Interval(span), start)
        };
        task.change(|spec, parts| {
            let second_side = second_side.text().unwrap_or_default();
            spec.join = Some(JoinSpec { key_fields, ..JoinSpec::two_sided(kind, &label, second_side) });
            parts.join_stage = Some(start);
        })
    }

    /// Reports the keys of a join that belong to another kind of join.
    fn check_join_keys(&self, join: ConfigNode<'_>) {
        if join.has("lookup") && join.has("with") {
            return self.report(join.get("with"), "a join cannot have both `lookup` and `with`");
        }
        let interval_keys =
            ["time", "time-format", "time-unit", "time-zone", "within", "before", "after", "delay", "max-ahead"];
        for (key, node) in join.entries() {
            let needed: &[&str] = match key {
                "lookup-by" => &["lookup"],
                "unmatched" | "into" => &["lookup", "with"],
                _ if key.starts_with("with-") || interval_keys.contains(&key) => &["with"],
                _ => continue,
            };
            if !needed.iter().any(|needed| join.has(needed)) {
                self.report(node, format!("a join with `{key}` needs `{}`", needed.join("` or `")));
            }
        }
    }

    /// Builds an interval join. Returns `None` if a mistake prevents that.
    fn interval_join(
        &self,
        entry: ConfigNode<'_>,
        [key, second_key]: [KeyFn<Value, TextId>; 2],
        watch: ResultWatch,
    ) -> Option<(JoinSpan, StartJoinStage<Value>)> {
        let join = entry.get("join");
        self.check_variant_keys(join, "an interval join", &["time"], &["time"]);
        if !["within", "before", "after"].iter().any(|key| join.has(key)) {
            self.report(join, "an interval join needs `within`, `before` or `after`");
            return None;
        }
        let distance = |key| join.get(key).distance().or(join.get("within").distance()).unwrap_or(0.into());
        let spelling_keys = ["time-format", "time-unit", "with-time-format", "with-time-unit"];
        for node in [join.get("time-zone"), join.get("with-time-zone")] {
            if let Some(name) = node.text() {
                self.ok_or_report(node, name.parse::<TimeZone>());
            }
        }
        let span = JoinSpan {
            before: distance("before"),
            after: distance("after"),
            delay: join.get("delay").distance(),
            max_ahead: join.get("max-ahead").duration(),
            has_times: spelling_keys.iter().any(|key| join.has(key)),
        };

        let into = join.get("into").text().map(String::from);
        let nested = into.clone();
        let unmatched = join.get("unmatched").text();
        // Passing on the first side alone is a left outer join, which drops the rest of the second side.
        let second_unmatched =
            join.get("with-unmatched").text().or(unmatched.map(|name| if name == "pass" { "drop" } else { name }));
        let as_second = move |segment| match &nested {
            Some(field) => Object::from_iter([(field.as_str(), segment)]).into(),
            None => segment,
        };
        let definition = IntervalJoin {
            first: SideRules {
                key,
                time: self.time_fn(entry, JoinSide::First, &span)?,
                unmatched: unmatched_choice(unmatched, |segment| segment),
            },
            second: SideRules {
                key: second_key,
                time: self.time_fn(entry, JoinSide::Second, &span)?,
                unmatched: unmatched_choice(second_unmatched, as_second),
            },
            span,
            merge: Box::new(move |first: &Value, second| watch.see(add_fields(first.clone(), second, into.as_deref()))),
        };
        Some((span, Box::new(move |inbox, setup| definition.start(inbox, by_side, setup))))
    }

    /// Builds the function that reads the keys of one side. The function warns if the first segment lacks a key field,
    /// because a misspelt name would otherwise only leave every segment without a match.
    fn key_fn(&self, entry: ConfigNode<'_>, fields: KeyFields) -> KeyFn<Value, TextId> {
        let task = entry.get("name").text().unwrap_or_default().to_owned();
        let (monitor, is_first) = (self.flow.monitor(), Cell::new(true));
        Box::new(move |segment| {
            if is_first.take()
                && let Some(object) = segment.as_object()
                && let Some(name) =
                    fields.names.iter().find(|name| object.get(name).is_none() && segment.at(name).is_null())
            {
                let nearest = nearest(name, object.iter().map(|(other, _)| other));
                let hint = nearest.map(|nearest| format!("; the nearest is {nearest:?}")).unwrap_or_default();
                monitor.warn(format!(
                    "task `{task}`: a side of its join starts with a segment that has no field {name:?}{hint}"
                ));
            }
            fields.read_id(segment, KEY_PURPOSE)
        })
    }

    /// Builds the function that reads the times of one side, as a window reads its keys.
    fn time_fn(&self, entry: ConfigNode<'_>, side: JoinSide, span: &JoinSpan) -> Option<TimeFn<Value>> {
        let join = entry.get("join");
        let field = setting(join, side, "time").text()?.to_owned();
        // The second side takes the spelling of the first only if it names no time field or spelling of its own.
        let has_own_spelling = ["with-time", "with-time-format", "with-time-unit"].iter().any(|key| join.has(key));
        let prefix = if side == JoinSide::Second && has_own_spelling { "with-" } else { "" };
        let TimeReading { spelling, .. } = time_reading(join, prefix);
        let TimeReading { zone, .. } =
            time_reading(join, if side == JoinSide::Second && join.has("with-time-zone") { "with-" } else { "" });
        let is_time = span.is_by_time();
        let task = format!("task `{}`", entry.get("name").text().unwrap_or_default());
        let check = check_spelling(field.clone(), spelling.clone(), span.longer_side(), task, self.flow.monitor());
        Some(Box::new(move |segment, greatest| {
            let value = segment.at(&field);
            let time =
                read_point(value, &spelling, &zone, is_time).map_err(|error| format!("field {field:?}: {error}"))?;
            if !is_time && value.quantity().is_err() {
                return Err(format!("field {field:?} holds a time, so the join's span needs a unit, as in \"60s\""));
            }
            if is_time && value.as_number().is_some() {
                check(segment, greatest)?;
            }
            Ok(time)
        }))
    }

    /// Marks the edges that lead to the second side of the join of the task at `index`, if that join has one, and notes
    /// which fields are read of the join's results.
    pub fn finish_join(&mut self, entry: ConfigNode<'_>, index: usize) {
        let Some(node) = second_side(entry) else { return };
        let Some(name) = node.text() else { return };
        let assigned = assign_second_side(&mut self.flow.lock().graph, index, name);
        self.ok_or_report(node, assigned);
        if let Some(join) = &self.field_use[index].join {
            join.results.get_or_init(|| projection::of_join_results(index, &self.flow.lock().graph, &self.field_use));
        }
    }
}

/// Marks the links into a join that `name` stands for: the link from the task of that name, or else those from the
/// window of that name, or else all that follow the task of that name.
fn assign_second_side(graph: &mut Graph, join: usize, name: &str) -> Result<(), String> {
    let named_task = graph.tasks.iter().position(|task| task.name == name);
    let is_downstream = graph.downstream(named_task);
    let is_its_output = |link: &TaskLink| link.kind == EdgeKind::Outputs && Some(link.from) == named_task;
    let is_its_firing = |link: &TaskLink| match link.kind {
        EdgeKind::Firings { window, .. } => *graph.tasks[link.from].windows[window].id == *name,
        _ => false,
    };
    let follows_it = |link: &TaskLink| is_downstream[link.from];
    let tests: [&dyn Fn(&TaskLink) -> bool; 3] = [&is_its_output, &is_its_firing, &follows_it];
    let Some(test) = tests.into_iter().find(|test| graph.links_to(join).any(test)) else {
        let mut window_ids = graph.tasks.iter().flat_map(|task| &task.windows).map(|window| &*window.id);
        return Err(if named_task.is_some() || window_ids.any(|id| id == name) {
            format!("`{name}` does not lead to this task")
        } else {
            unknown("task", name, graph.links_to(join).map(|link| graph.tasks[link.from].name.as_str()))
        });
    };
    if graph.links_to(join).all(test) {
        return Err(format!(
            "all segments of this task come from `{name}`, so its join has no other side; name the predecessor that \
             carries only the one side, or add an edge for the other"
        ));
    }
    let is_second: Vec<_> = graph.links.iter().map(|link| link.to == join && test(link)).collect();
    for (link, is_second) in graph.links.iter_mut().zip(is_second) {
        if is_second {
            link.side = JoinSide::Second;
        }
    }
    Ok(())
}

fn lookup_join(
    join: ConfigNode<'_>,
    [key, lookup_key]: [KeyFn<Value, TextId>; 2],
    watch: ResultWatch,
) -> StartJoinStage<Value> {
    let into = join.get("into").text().map(String::from);
    let definition = LookupJoin {
        key,
        lookup_key,
        merge: Box::new(move |segment, record| watch.see(add_fields(segment, record, into.as_deref()))),
        unmatched: unmatched_choice(join.get("unmatched").text(), |segment| segment),
    };
    Box::new(move |inbox, setup| definition.start(inbox, by_side, setup))
}

/// Returns a setting of one side. That of the second side starts with `with-`, and defaults to that of the first.
fn setting<'a>(join: ConfigNode<'a>, side: JoinSide, key: &str) -> ConfigNode<'a> {
    let own_key = format!("with-{key}");
    join.get(if side == JoinSide::Second && join.has(&own_key) { &own_key } else { key })
}

/// Describes a setting of both sides.
fn same_or_both(first: &str, second: &str, separator: &str) -> String {
    if first == second { first.into() } else { format!("{first} {separator} {second}") }
}

fn unmatched_choice(name: Option<&str>, pass: impl Fn(Value) -> Value + Send + 'static) -> Unmatched<Value, Value> {
    match name {
        Some("pass") => Unmatched::Pass(Box::new(pass)),
        Some("drop") => Unmatched::Drop,
        _ => Unmatched::Reject,
    }
}

fn by_side(segment: Value, side: JoinSide) -> Sided<Value, Value> {
    match side {
        JoinSide::First => Sided::First(segment),
        JoinSide::Second => Sided::Second(segment),
    }
}

/// Adds to a segment the fields of its match that it lacks, or the whole match as the field `into`.
fn add_fields(segment: Value, other: &Value, into: Option<&str>) -> Value {
    let Value::Object(mut own) = segment else { return segment };
    if let Some(field) = into {
        own.insert(field, other.clone());
        return own.into();
    }
    let others = other.as_object().into_iter().flat_map(Object::iter);
    let added: Vec<_> = others.filter(|(name, _)| own.get(name).is_none()).collect();
    let added = added.into_iter().map(|(name, value)| (name.into(), value.clone()));
    Object::from_distinct(own.into_iter().chain(added).collect()).into()
}

/// Merges the segments of a pair join. Where both have a field, the second one's value is kept.
fn merge_pair(first: Value, second: Value) -> Value {
    match (first, second) {
        (Value::Object(first), Value::Object(second)) => Object::from_iter(first.into_iter().chain(second)).into(),
        (_, second) => second,
    }
}

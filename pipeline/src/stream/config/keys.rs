//! The keys of a workflow file. Its check and its JSON Schema both come from these tables.

use super::document::Node;
use crate::Mistake;
use crate::core::{listed, misspelt};
use crate::records::Value;

pub(super) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub is_required: bool,
    pub doc: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text,
    /// One, or a list.
    Texts,
    Flag,
    Number,
    /// A whole number from this one on.
    Whole(u32),
    Duration,
    Distance,
    Choice(&'static [&'static str]),
    Edges,
    Table(&'static [Key]),
    Tables(&'static [Key]),
    /// Likewise, where each may have further keys, which whatever reads it checks.
    OpenTables(&'static [Key]),
    Any,
}

use self::Kind::*;

const fn required(name: &'static str, kind: Kind, doc: &'static str) -> Key {
    Key { name, kind, is_required: true, doc }
}

const fn key(name: &'static str, kind: Kind, doc: &'static str) -> Key {
    Key { name, kind, is_required: false, doc }
}

const DOC: Key = key("doc", Text, "A note for readers");

pub(super) const FILE: &[Key] = &[
    key("name", Text, "What its shared state and its metrics go by; the file's name by default"),
    key("workflow", Edges, "The edges, each as [from, to]"),
    required("catalog", OpenTables(TASK), "The tasks"),
    key("flow-conditions", OpenTables(CONDITION), "Which successors get which outputs"),
    key("windows", Tables(WINDOW), "Windows over tasks' outputs"),
    key("triggers", Tables(TRIGGER), "When windows fire, and where to"),
    key("lifecycles", Tables(LIFECYCLE), "Hooks around peers' work"),
    key("peer-config", Table(PEER_CONFIG), "Settings of all peers"),
    key("dead-letter", Text, "The output task that takes rejected segments"),
    key("$schema", Text, "For editors"),
    DOC,
];

pub(super) const TASK: &[Key] = &[
    required("name", Text, "Unique, and neither all nor none"),
    required("type", Choice(&["input", "function", "output"]), "Its role"),
    key("plugin", Text, "What an input reads or an output writes"),
    key("fn", Text, "identity, or the id of a step, a sink or a registered pipeline"),
    key("query", Text, "A query without periods or groups, in place of fn"),
    key("bulk", Flag, "Whether fn takes each batch, which then goes on unchanged"),
    key("batch-size", Whole(1), "How many segments a peer takes at a time; 1000 by default"),
    key("batch-timeout", Duration, "How long it waits for a batch to fill; 1s by default"),
    key("n-peers", Whole(1), "Both min-peers and max-peers"),
    key("min-peers", Whole(1), "It starts once it has this many; 1 by default"),
    key("max-peers", Whole(1), "It takes up to this many; min-peers by default"),
    key("group-by-key", Texts, "The field or fields of its incoming segments that make a group"),
    key("group-by-fn", Text, "A step whose result is the group"),
    key("flux-policy", Choice(&["kill", "continue", "recover"]), "What it means for a grouped task to lose a peer"),
    key("restart-pred-fn", Text, "always, or a step that says whether an error restarts the peer"),
    key("uniqueness-key", Texts, "The field or fields by which its windows skip repeats"),
    key("uniqueness-ttl", Duration, "How long an id is remembered"),
    key("join", Table(&[required("by", Texts, "The field or fields that a pair shares")]), "Merges pairs of segments"),
    key("join-ttl", Duration, "How long a segment waits for its partner"),
    key("retry", Table(&[required("n", Whole(0), "How often")]), "Requeues a segment that fails"),
    key("interval", Table(INTERVAL), "Has each peer call a function now and then"),
    key("pending-timeout", Duration, "For an input, how long a call may take before a replay; 60s by default"),
    key("input-retry-timeout", Duration, "For an input, how often that is checked; 1s by default"),
    key("max-pending", Whole(1), "For an input, how many segments can be in the workflow; 10000 by default"),
    key("max-replays", Whole(0), "For an input, how many replays come before a rejection; 10 by default"),
    key(
        "idle-timeout",
        Duration,
        "For a live input, how long it is quiet before windows stop waiting for it; 3s by default",
    ),
    key("language", Choice(&["rust"]), "That of fn"),
    key("medium", Text, "A label"),
    DOC,
];

const INTERVAL: &[Key] = &[required("fn", Text, "A step or sink"), required("ms", Duration, "The pause between calls")];

pub(super) const CONDITION: &[Key] = &[
    required("from", Text, "The task whose outputs it tests"),
    required("to", Texts, "all, none, or a list of direct successors"),
    required(
        "predicate",
        Any,
        "A query expression, a step's id, [id, key, ...] with parameters, or [and | or | not, ...]",
    ),
    key("short-circuit", Flag, "Whether a match ends the testing"),
    key("exclude-keys", Texts, "Fields to remove from an output that matches"),
    key("thrown-exception", Flag, "Whether it tests the function's errors"),
    key("post-transform", Text, "A step that makes what is sent for an error"),
    key("action", Choice(&["retry"]), "Replays the input segment"),
    DOC,
];

const WINDOW: &[Key] = &[
    required("id", Text, "Unique"),
    required("task", Text, "The task whose outputs it takes"),
    required("type", Choice(&["fixed", "sliding", "global", "session"]), "How its extents lie"),
    required("aggregation", Texts, "count, conj, [sum | min | max | average, field], or a registered one"),
    key("window-key", Text, "The field with a number or a time"),
    key("range", Distance, "The length of a fixed or sliding extent"),
    key("slide", Distance, "How far apart sliding extents end"),
    key("timeout-gap", Distance, "The longest gap within a session"),
    key(
        "min-key",
        Any,
        "The number or time at which extents start; by default 0, or no bound if the sizes are durations",
    ),
    key("max-ahead", Duration, "How far ahead of the clock a time may be and still move the watermark; 1h by default"),
    key("init", Any, "What min, max or a registered aggregation starts with"),
    key("allowed-lateness", Distance, "How long after its end an extent is freed"),
    key("time-format", Text, "A strptime pattern for the key"),
    key("time-unit", Choice(&["s", "ms", "us", "ns", "serial"]), "What a number as the key counts"),
    DOC,
];

const TRIGGER: &[Key] = &[
    required("window-id", Text, "Its window"),
    required("on", Choice(&["segment", "timer", "punctuation", "watermark", "percentile-watermark"]), "When it fires"),
    required("refinement", Choice(&["accumulating", "discarding"]), "Whether a fired extent keeps its state"),
    required("sync", Text, "The task or sink that takes its firings"),
    key("threshold", Whole(1), "For segment, after how many"),
    key("period", Duration, "For timer, how often"),
    key("pred", Text, "For punctuation, a query expression on the segment, or a step's id"),
    key("watermark-percentage", Number, "For percentile-watermark, between 0 and 1"),
    key("delay", Distance, "How far its watermark is held back"),
    key("allowed-lateness", Distance, "The window's, if that names none"),
    key("fire-all-extents", Flag, "Whether all of a group's extents fire when one does"),
    DOC,
];

const LIFECYCLE: &[Key] = &[
    required("name", Text, "Unique"),
    required("task", Text, "A task, or all"),
    required("calls", Text, "A registered lifecycle"),
    DOC,
];

const PEER_CONFIG: &[Key] = &[
    key("inbox-capacity", Whole(1), "Segments that can wait for a task; 1000 by default"),
    key("outbox-capacity", Whole(1), "Segments that can wait to leave it; 1000 by default"),
    key("retry-start-interval", Duration, "The pause before a restart; 2s by default"),
    key("join-failure-back-off", Duration, "The pause after start-task says no; 250ms by default"),
    key("drained-back-off", Duration, "The longest pause before completion is noticed, which here is always none"),
];

impl Kind {
    /// What it wants, if the value is not that.
    fn misfit(self, node: Node<'_>) -> Option<String> {
        let is_edge = |edge: Node<'_>| edge.value.to::<[&str; 2]>().is_ok();
        let is_table = |node: Node<'_>| node.value.as_object().is_some();
        let (fits, wanted) = match self {
            Text => (node.text().is_some(), "a string".into()),
            Texts => (node.texts().is_some(), "a string or a list of strings".into()),
            Flag => (matches!(node.value, Value::Bool(_)), "true or false".into()),
            Number => (node.value.as_number().is_some(), "a number".into()),
            Whole(least) => (
                node.whole::<u32>().is_some_and(|whole| whole >= least),
                format!("a whole number from {least} to {}", u32::MAX),
            ),
            Duration => (node.duration().is_some(), "a duration such as \"30s\", or milliseconds".into()),
            Distance => (node.distance().is_some(), "a number, or a duration such as \"5m\"".into()),
            Choice(choices) => {
                (node.text().is_some_and(|text| choices.contains(&text)), format!("one of: {}", listed(choices)))
            }
            Edges => {
                (node.value.as_array().is_some() && node.items().all(is_edge), "a list of [from, to] pairs".into())
            }
            Table(_) => (is_table(node), "a table".into()),
            Tables(_) | OpenTables(_) => {
                (node.value.as_array().is_some() && node.items().all(is_table), "a list of tables".into())
            }
            Any => (true, String::new()),
        };
        (!fits).then_some(wanted)
    }
}

pub(super) fn check(table: Node<'_>, keys: &[Key], is_open: bool, mistakes: &mut Vec<Mistake>) {
    for Key { name, kind, is_required, .. } in keys {
        let node = table.get(name);
        match (kind, kind.misfit(node)) {
            _ if node.value.is_null() => {
                mistakes.extend(is_required.then(|| table.mistake(format!("`{name}` is missing"))))
            }
            (_, Some(wanted)) => {
                mistakes.push(node.mistake(format!("`{name}` must be {wanted}, not {}", node.value.excerpt())))
            }
            (Table(keys), None) => check(node, keys, false, mistakes),
            (Tables(keys), None) => node.items().for_each(|item| check(item, keys, false, mistakes)),
            (OpenTables(keys), None) => node.items().for_each(|item| check(item, keys, true, mistakes)),
            _ => {}
        }
    }
    if !is_open {
        mistakes.extend(unknown(table, keys, &[]).into_iter().map(|key| key.mistake));
    }
}

/// A key that a table should not have.
pub(super) struct UnknownKey {
    pub mistake: Mistake,
    /// Whether the key is nearly the name of a known one.
    pub is_misspelt: bool,
}

/// Finds the keys of `table` that are neither among `keys` nor among the `extra` ones.
pub(super) fn unknown(table: Node<'_>, keys: &[Key], extra: &[String]) -> Vec<UnknownKey> {
    let known = || keys.iter().map(|key| key.name).chain(extra.iter().map(String::as_str));
    let mut unknown = Vec::new();
    for (name, node) in table.entries() {
        if known().any(|known| known == name) {
            continue;
        }
        let plain = name.rsplit('/').next().unwrap_or(name);
        let meant = misspelt(plain, known());
        let hint = match meant {
            _ if plain == "session-key" => "; sessions are apart for each `group-by-key` of their task".into(),
            Some(meant) => format!("; did you mean `{meant}`?"),
            None if FILE.iter().any(|key| key.name == name) => {
                "; in TOML, it has to stand above the first table".into()
            }
            None => String::new(),
        };
        let mistake = node.mistake(format!("unknown key `{}`{hint}", name.escape_debug()));
        unknown.push(UnknownKey { mistake, is_misspelt: meant.is_some() });
    }
    unknown
}

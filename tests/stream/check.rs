//! Mistakes in workflows.

use pipeline::prelude::*;
use pipeline::records::{Object, Value};
use pipeline::stream::aggregation::{count, fold};
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Registry, StreamError, Trigger, Window, Workflow};
use proptest::collection::vec;
use proptest::prelude::{Strategy, prop_assert, proptest};
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

#[step]
fn needs_a_result(#[current] number: &u8) -> u8 {
    *number
}

struct Opaque;

#[step]
fn opaque() -> Opaque {
    Opaque
}

/// A line that ends in `#! words` has a mistake with those words, and no other line has one.
const FULL_OF_MISTAKES: &str = r#"
workflow = [["in", "a"], ["a", "out"], ["a", "b"], ["b", "c"], ["c", "b"], ["c", "out"], ["in", "d"], ["d", "out"], ["in", "over"],
    ["a", "outt"], #! did you mean `out`
]
dead-leter = "out" #! did you mean `dead-letter`
catalog = [
    { name = "in", type = "input", plugin = "file", path = "in.jsonl", folow = true }, #! did you mean `follow`
    { name = "a", type = "function", fn = "needs_a_result" }, #! never cross tasks
    { name = "b", type = "function", fn = "opaque" }, #! cycle
    { name = "c", type = "function", query = ".sum(1s)" }, #! use a window
    { name = "d", type = "function", n-peers = 2, min-peers = 1, "bulk?" = true }, #! both `n-peers` and `min-peers`
    { name = "all", type = "output", plugin = "stdout", language = "java" }, #! one of: rust
    { name = "out", type = "output", plugin = "fil", path = "x" }, #! did you mean `file`
    { name = "over", type = "output", plugin = "file", path = "./in.jsonl" }, #! would overwrite the file of `in`
]
flow-conditions = [
    { from = "a", to = ["out"], predicate = "x >" }, #! column 4
    { from = "a", to = ["in"], predicate = true }, #! not a direct successor
    { from = "a", to = "all", predicate = true }, #! must short-circuit
    { from = "a", to = ["out"], predicate = true, short-circuit = true }, #! must come before
    { from = "d", to = ["out"], predicate = ["and", true], action = "retry" }, #! must go to `none`
    { from = "d", to = ["out"], predicate = ["initial", "limit"] }, #! no key `limit`
    { from = "d", to = ["out"], predicate = true, post-transform = "apology" }, #! needs `thrown-exception`
]
windows = [
    { id = "a", task = "d", type = "fixed", window-key = "t", range = 5, slide = 1, aggregation = "count" }, #! cannot have `slide`
    { id = "b", task = "d", type = "sliding", window-key = "t", range = 5, slide = 6, aggregation = "count" }, #! greater than its range
    { id = "c", task = "d", type = "sliding", window-key = "t", range = "5m", slide = 6, aggregation = "count" }, #! mixes
    { id = "d", task = "d", type = "session", window-key = "t", timeout-gap = 5, aggregation = ["sum", "x"], init = 1 }, #! no `init`
    { id = "e", task = "d", type = "global", aggregation = "count", session-key = "x" }, #! `group-by-key`
    { id = "f", task = "d", type = "global", aggregation = "count" }, #! no trigger
]
triggers = [
    { window-id = "a", on = "segment", refinement = "discarding", sync = "out" }, #! needs `threshold`
    { window-id = "b", on = "watermark", refinement = "discarding", sync = "out" },
    { window-id = "c", on = "watermark", sync = "out" }, #! `refinement` is missing
    { window-id = "e", on = "percentile-watermark", watermark-percentage = 0.5, refinement = "discarding", sync = "out" }, #! only fixed and sliding
    { window-id = "zz", on = "watermark", refinement = "discarding", sync = "out" }, #! no window `zz`
]
lifecycles = [{ name = "l", task = "all", calls = "nothing" }] #! no lifecycle `nothing`
"#;

#[test]
fn every_mistake_is_reported_at_once_with_its_line() {
    let folder = Folder::new(FULL_OF_MISTAKES, "");
    let mistakes = Workflow::load(folder.path("flow.toml"), &Registry::default()).err().unwrap();
    for (line, number) in FULL_OF_MISTAKES.lines().zip(1..) {
        let found = Vec::from_iter(
            mistakes
                .mistakes()
                .iter()
                .filter(|mistake| mistake.location.line == number)
                .map(|mistake| mistake.problem.to_string()),
        );
        match line.split_once("#! ") {
            Some((_, words)) => assert_has(found.join("\n"), &[words]),
            None => assert_eq!(found, [""; 0], "line {number}"),
        }
    }
    assert_has(mistakes.to_string(), &["`opaque` (", "`Serialize`", "did you mean `bulk`", "cannot have this name"]);
}

#[test]
fn files_that_cannot_be_parsed_name_their_lines_too() {
    let deep = format!("{{\"doc\":\n{}{}}}", "[".repeat(70), "]".repeat(70));
    for (text, expected) in [
        ("a = 1\nb = \nc = 'x", ":2:"),
        ("{\n\"catalog\": [],\n\"catalog\": []}", ":3: `catalog` is given twice"),
        ("{\n\"catalog\": [\n{\"name\": \"a\",\n\"type\": \"inptu\"}]}", ":4: `type` must be one of"),
        ("{\n\n,}", ":3: not valid JSON"),
        ("\u{feff}\r\n[[catalog]]\r\nname = 'a'\r\nworkflow = []", ":4: unknown key `workflow`; in TOML"),
        (&deep, ":2: it nests deeper"),
    ] {
        let folder = Folder::new(text, "");
        assert_has(
            Workflow::load(folder.path("flow.toml"), &Registry::default()).err().unwrap().to_string(),
            &[expected],
        );
    }
}

#[test]
fn the_typed_builder_reports_its_mistakes_at_their_calls() {
    let flow = Workflow::new("typed").checkpoints("never-opened.db");
    let (_sender, input) = live::<u8>(&flow, "in");
    let line = line!();
    input.map("nowhere", |number| number).peers(0);
    input.step(needs_a_result).output("in", discard());
    let sessions = Window::session("w", |n: &u8| u64::from(*n), 5);
    input.window(sessions, fold(0, |_: &mut u8, _| {})).trigger(Trigger::watermark());
    let error = flow.check().unwrap_err();
    let mistakes = error.mistakes();
    let at = |line| {
        Vec::from_iter(
            mistakes.iter().filter(|mistake| mistake.location.line == line).map(|mistake| mistake.problem.to_string()),
        )
        .join("\n")
    };
    assert_has(at(line + 1), &["nothing takes its outputs", "peers must be positive"]);
    assert_has(at(line + 2), &["never cross tasks", "another task has this name"]);
    assert_has(at(line + 3), &["can merge"]);
    assert_has(at(line + 4), &["nothing takes this trigger's firings"]);
    assert_has(format!("{mistakes:?}"), &["a channel cannot be read again"]);
}

#[test]
fn endless_input_into_a_window_that_only_grows_is_warned_of() {
    let flow = Workflow::new("growing");
    let window = |id| Window::fixed(id, |n: &u64| *n, 5);
    let (_sender, endless) = live::<u64>(&flow, "endless");
    collect("a", &endless.window(window("grows"), count()).trigger(Trigger::watermark()));
    collect("b", &endless.window(window("freed").allowed_lateness(0), count()).trigger(Trigger::watermark()));
    collect("c", &flow.input("finite", from_iter([1])).window(window("ends"), count()).trigger(Trigger::watermark()));
    assert!(matches!(&flow.check().unwrap()[..], [only] if only.contains("`grows`")));
}

#[test]
fn the_published_schema_is_the_programs() {
    let published: Value = serde_json::from_str(include_str!("../../docs/workflow.schema.json")).unwrap();
    assert_eq!(published, pipeline::stream::file::schema(), "renew it with `pipeline schema`");
}

fn entry(base: &'static str, extras: &'static [&'static str], most: usize) -> impl Strategy<Value = Value> {
    vec(select(extras), 0..=most).prop_map(move |extras| {
        let parts = [base].into_iter().chain(extras).flat_map(|part| values(&format!("{{{part}}}")));
        Object::from_iter(parts.flat_map(|part| part.as_object().unwrap().clone())).into()
    })
}

const TASK_KEYS: &[&str] = &[
    r#""n-peers": 3"#,
    r#""max-peers": 2"#,
    r#""batch-size": 1"#,
    r#""batch-timeout": 0"#,
    r#""group-by-key": ["k", "t"]"#,
    r#""group-by-key": []"#,
    r#""flux-policy": "continue", "group-by-key": "k""#,
    r#""query": ".merge(_ _)""#,
    r#""join": {"by": "k"}"#,
    r#""retry": {"n": 1}"#,
    r#""restart-pred-fn": "always""#,
    r#""max-pending": 1"#,
    r#""fn": "initial", "retry": {"n": 0}"#,
    r#""uniqueness-key": "t""#,
    r#""batch-timeout": "99999d""#,
];
const WINDOW_KEYS: &[&str] = &[
    r#""type": "sliding", "slide": 2"#,
    r#""range": 1e19"#,
    r#""range": 0.001"#,
    r#""range": "1ms""#,
    r#""min-key": -1e19"#,
    r#""min-key": "1960-01-01""#,
    r#""type": "session", "range": null, "timeout-gap": 2e19"#,
    r#""type": "global", "range": null"#,
    r#""aggregation": "conj""#,
    r#""aggregation": ["average", "k"]"#,
    r#""aggregation": ["max", "t"], "init": 4"#,
    r#""allowed-lateness": 0"#,
    r#""task": "in""#,
];
const TRIGGER_KEYS: &[&str] = &[
    r#""on": "timer", "period": 1"#,
    r#""on": "segment", "threshold": 1"#,
    r#""on": "punctuation", "pred": "t > 2""#,
    r#""delay": 2e19"#,
    r#""on": "percentile-watermark", "watermark-percentage": 1e-20"#,
    r#""fire-all-extents": true"#,
    r#""refinement": "accumulating""#,
    r#""sync": "task""#,
];
const CONDITION_KEYS: &[&str] = &[
    r#""to": "none""#,
    r#""to": "all""#,
    r#""thrown-exception": true"#,
    r#""action": "retry", "to": "none""#,
    r#""exclude-keys": "t""#,
    r#""from": "in", "to": "task""#,
];

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_validates_runs(
        input in entry(r#""name": "in", "type": "input", "plugin": "file", "path": "in.jsonl""#, TASK_KEYS, 1),
        task in entry(r#""name": "task", "type": "function""#, TASK_KEYS, 2),
        window in entry(r#""id": "w", "task": "task", "type": "fixed", "window-key": "t", "range": 5, "aggregation": "count""#, WINDOW_KEYS, 2),
        triggers in vec(entry(r#""window-id": "w", "on": "watermark", "refinement": "discarding", "sync": "out""#, TRIGGER_KEYS, 2), 1..3),
        conditions in vec(entry(r#""from": "task", "to": ["out"], "predicate": "t > 3", "short-circuit": true"#, CONDITION_KEYS, 1), 0..2),
    ) {
        let out = |name| serde_json::json!({"name": name, "type": "output", "plugin": "discard"});
        let flow = serde_json::json!({
            "workflow": [["in", "task"], ["task", "out"]], "catalog": [input, task, out("out"), out("dead")], "dead-letter": "dead",
            "windows": [window], "triggers": triggers, "flow-conditions": conditions,
        });
        let folder = Folder::new(&flow.to_string(), r#"{"k":1,"t":3} {"k":1,"t":-4} {"t":9.5} {"k":"x","t":1e300} [] {"k":"x","t":2} {"k":1,"t":2e19}"#);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        match runtime.block_on(async { tokio::time::timeout(ms(20_000), folder.run(&Registry::default())).await }).expect("it hangs") {
            Ok(summary) => prop_assert!(summary["in"].read == 7),
            Err(error) => prop_assert!(matches!(error, StreamError::Invalid(_)), "{error}"),
        }
    }
}

#[test]
fn the_owned_form_of_a_borrowed_input_has_its_released_name() {
    let text: <str as pipeline::stream::file::FromSegment>::Owned = serde_json::from_str("\"tea\"").unwrap();
    assert_eq!(text, "tea");
}

#[test]
fn grouping_firings_by_a_field_of_their_value_gets_a_warning() {
    let flow = format!(
        r#"workflow = [["sales", "out"]]
        windows = [{{ id = "w", task = "in", type = "global", aggregation = "last" }}]
        triggers = [{{ window-id = "w", on = "watermark", refinement = "discarding", sync = "sales" }}]
        {IN_AND_OUT}
        [[catalog]]
        name = "sales"
        type = "function"
        query = ".value"
        group-by-key = "seller"
        "#
    );
    let checked = Folder::new(&flow, "").call(&["check", "flow.toml"]).unwrap();
    assert_has(checked, &["is grouped by \"seller\", which no firing has", "value.seller"]);
}

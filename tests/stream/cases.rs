//! The worked examples of `cases.json`, through both faces.

use pipeline::records::{Object, Time, Value, parse_duration};
use pipeline::stream::aggregation::{average, conj, count, max, min, sum};
use pipeline::stream::{Aggregation, Distance, Registry, Task, Trigger, Window, WindowKey, Workflow, plugin};
use serde_json::json;

use crate::support::*;

fn cases() -> Vec<Value> {
    let cases: Vec<Value> = serde_json::from_str(include_str!("cases.json")).unwrap();
    assert!(cases.len() > 20);
    cases
}

#[track_caller]
fn assert_fired(case: &Value, firings: Vec<Value>) {
    let comparable = |mut firings: Vec<Value>| {
        for firing in &mut firings {
            let Value::Object(firing) = firing else { panic!("{firing}") };
            firing.remove("late");
        }
        firings.sort_by_key(|firing| (!case["ordered"].is_true()).then(|| firing["group"].to_string()));
        firings
    };
    assert_eq!(comparable(firings), comparable(case["firings"].to().unwrap()), "{}", case["name"]);
}

fn with(base: &Value, more: serde_json::Value) -> Value {
    Object::from_iter([base.clone(), more.into()].iter().flat_map(|part| part.as_object().unwrap().clone())).into()
}

#[tokio::test]
async fn every_case_passes_as_a_workflow_file() {
    for (case, (size, peers)) in cases().iter().flat_map(|case| [(case, (1000, 1)), (case, (1, 3))]) {
        let flow = json!({
            "workflow": [["in", "task"]],
            "catalog": [
                {"name": "in", "type": "input", "plugin": "file", "path": "in.jsonl"},
                with(&case["task"], json!({"name": "task", "type": "function", "fn": "identity", "batch-size": size, "n-peers": peers})),
                {"name": "out", "type": "output", "plugin": "file", "path": "out.jsonl"},
            ],
            "windows": [with(&case["window"], json!({"task": "task"}))],
            "triggers": [with(&case["trigger"], json!({"window-id": "w", "sync": "out"}))],
        });
        let folder = Folder::new(
            &flow.to_string(),
            &String::from_iter(case["segments"].as_array().unwrap().iter().map(Value::to_string)),
        );
        folder.run(&Registry::default()).await.unwrap();
        assert_fired(case, values(&folder.text("out.jsonl")));
    }
}

fn fire(case: &Value, task: Task<Value, Value, Value>, aggregation: impl Aggregation<Value>) -> Log<Value> {
    let (window, trigger) = (&case["window"], &case["trigger"]);
    let size = |key: &str| {
        window[key].as_number().map_or_else(|| parse_duration(&window[key].text()).unwrap().into(), Distance::from)
    };
    let field = window["window-key"].text().into_owned();
    let key = move |segment: &Value| {
        segment[&*field].as_number().map_or_else(|| segment[&*field].to::<Time>().unwrap().point(), WindowKey::point)
    };
    let extents = match &*window["type"].text() {
        "fixed" => Window::fixed("w", key, size("range")).min_key(window["min-key"].as_number().unwrap_or_default()),
        "sliding" => Window::sliding("w", key, size("range"), size("slide")),
        "session" => Window::session("w", key, size("timeout-gap")),
        _ => Window::global("w"),
    };
    let on = match &*trigger["on"].text() {
        "segment" => Trigger::segment(trigger["threshold"].to().unwrap()),
        "watermark" => Trigger::watermark(),
        _ => Trigger::percentile_watermark(trigger["watermark-percentage"].to().unwrap()),
    };
    let on = if trigger["refinement"] == json!("discarding") { on.discarding() } else { on };
    let on = if trigger["fire-all-extents"].is_true() { on.fire_all_extents() } else { on };
    collect("out", &task.window(extents, aggregation).trigger(on).map("json", |firing| Value::of(&firing).unwrap()))
}

#[tokio::test]
async fn every_case_passes_through_the_typed_builder() {
    for case in &cases() {
        let field = |name: &Value| {
            let name = name.text().into_owned();
            move |segment: &Value| segment[&*name].clone()
        };
        let flow = Workflow::new("case");
        let input = flow.input("in", plugin::from_iter(case["segments"].to::<Vec<Value>>().unwrap()));
        let mut task = input.group_by(field(&case["task"]["group-by-key"]));
        if case["task"]["uniqueness-key"].is_true() {
            let id = field(&case["task"]["uniqueness-key"]);
            task = task.unique_by(move |segment| Some(id(segment)));
        }
        let (aggregation, init) = (&case["window"]["aggregation"], case["window"]["init"].as_number());
        let amount = field(&aggregation[1]);
        let firings = match aggregation.as_str().or(aggregation[0].as_str()).unwrap() {
            "count" => fire(case, task, count()),
            "conj" => fire(case, task, conj()),
            "sum" => fire(case, task, sum(amount)),
            "min" => fire(case, task, min(amount).init(init)),
            "max" => fire(case, task, max(amount).init(init)),
            _ => fire(case, task, average(amount)),
        };
        flow.run().await.unwrap();
        assert_fired(case, firings.all());
    }
}

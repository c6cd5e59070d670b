//! Resuming a workflow that has been edited.

use std::path::Path;

use pipeline::stream::{Registry, Summary, Workflow};
use serde_json::{Value, json};

use crate::support::*;

/// A workflow file that counts the followed file `in.jsonl` in tens, with its state.
struct Service {
    folder: Folder,
    flow: Value,
}

fn input(name: &str) -> Value {
    json!({"name": name, "type": "input", "plugin": "file", "path": format!("{name}.jsonl"), "follow": true, "idle-timeout": "1h"})
}

fn output(name: &str) -> Value {
    json!({"name": name, "type": "output", "plugin": "file", "path": format!("{name}.jsonl")})
}

fn trigger(window: &str, sync: &str) -> Value {
    json!({"window-id": window, "on": "watermark", "refinement": "accumulating", "sync": sync})
}

impl Service {
    fn new() -> Self {
        let flow = json!({
            "workflow": [["in", "work"]],
            "dead-letter": "dead",
            "catalog": [input("in"), {"name": "work", "type": "function"}, output("out"), output("dead")],
            "windows": [],
            "triggers": [],
        });
        let mut service = Self { folder: Folder::new("", ""), flow };
        service.add_window("w", "out");
        service
    }

    fn list(&mut self, key: &str) -> &mut Vec<Value> {
        self.flow[key].as_array_mut().unwrap()
    }

    fn add_window(&mut self, id: &str, sync: &str) {
        let window =
            json!({"id": id, "task": "work", "type": "fixed", "window-key": "t", "range": 10, "aggregation": "count"});
        self.list("windows").push(window);
        self.list("triggers").push(trigger(id, sync));
    }

    fn append(&self, input: &str, keys: &[i64]) {
        let name = format!("{input}.jsonl");
        let lines = String::from_iter(keys.iter().map(|key| format!("{{\"t\":{key}}}\n")));
        self.folder.write(&name, &(self.folder.text(&name) + &lines));
    }

    /// Runs until the inputs have read so many records in all, and stops.
    async fn run(&self, discards: &[&str], read: u64) -> Result<Summary, String> {
        self.folder.write("flow.json", &self.flow.to_string());
        let flow = Workflow::load(self.folder.path("flow.json"), &Registry::default()).unwrap();
        let flow = discards.iter().fold(flow, |flow, name| flow.discard_state(*name));
        let monitor = flow.monitor();
        let has_read = || {
            let summary = monitor.summary();
            summary.checkpoint.is_some() && summary.tasks.iter().map(|(_, counts)| counts.read).sum::<u64>() == read
        };
        let result = flow.checkpoints(self.folder.path("state.db")).run_until(until(has_read)).await;
        result.map_err(|error| error.to_string())
    }

    /// Lists the firings in an output as `WINDOW:LOWER=VALUE`.
    fn fired(&self, output: &str) -> String {
        let firings = values(&self.folder.text(&format!("{output}.jsonl")));
        let firings = firings.iter().map(|one| format!("{}:{}={}", one["window"].text(), one["lower"], one["value"]));
        Vec::from_iter(firings).join(" ")
    }
}

/// Has fired the first ten, and holds two keys of the second.
async fn started() -> Service {
    let service = Service::new();
    service.append("in", &[1, 11, 12]);
    service.run(&[], 3).await.unwrap();
    assert_eq!(service.fired("out"), "w:0=1");
    service
}

#[tokio::test]
async fn windows_triggers_joins_and_outputs_are_added_and_the_rest_is_kept() {
    let mut service = started().await;
    service.list("catalog").extend([output("new"), output("copy"), output("pairs")]);
    service.list("catalog").push(json!({"name": "join", "type": "function", "join": {"by": "t"}}));
    service.list("workflow").extend([json!(["in", "join"]), json!(["join", "pairs"])]);
    service.add_window("v", "new");
    let mut first = trigger("w", "copy");
    first["delay"] = 1.into();
    service.list("triggers").insert(0, first);
    service.append("in", &[13, 13, 21]);

    assert_has(service.run(&[], 6).await.unwrap().warnings.join("\n"), &["window `v` starts now"]);
    assert_eq!(service.fired("out"), "w:0=1 w:10=4");
    assert_eq!(service.fired("copy"), "w:0=1 w:10=4");
    assert_eq!(service.fired("new"), "v:10=2");
    assert_eq!(service.folder.lines("pairs.jsonl"), r#"{"t":13}"#);
}

#[tokio::test]
async fn an_input_is_added_before_the_others_and_each_keeps_its_own_watermark() {
    let mut service = started().await;
    let add = |service: &mut Service, name: &str, keys: &[i64]| {
        service.list("catalog").insert(0, input(name));
        service.list("workflow").push(json!([name, "work"]));
        service.append(name, keys);
    };
    add(&mut service, "second", &[13, 45]);
    service.append("in", &[14]);
    service.run(&[], 6).await.unwrap();
    add(&mut service, "third", &[15, 46]);
    service.run(&[], 8).await.unwrap();
    assert_eq!(service.fired("out"), "w:0=1");

    service.append("in", &[20]);
    assert_eq!(service.run(&[], 9).await.unwrap()["work"].late, 0);
    assert_eq!(service.fired("out"), "w:0=1 w:10=5");
}

#[tokio::test]
async fn a_delay_and_a_lateness_are_changed_and_a_freed_extent_stays_freed() {
    let mut service = started().await;
    service.flow["windows"][0]["allowed-lateness"] = 0.into();
    service.append("in", &[13]);
    service.run(&[], 4).await.unwrap();

    service.flow["windows"][0]["allowed-lateness"] = 100.into();
    service.flow["triggers"][0]["delay"] = 5.into();
    service.append("in", &[24, 14]);
    service.run(&[], 6).await.unwrap();
    service.append("in", &[2, 25]);
    let summary = service.run(&[], 8).await.unwrap();
    assert_eq!((summary["work"].late, summary["work"].rejected), (0, 1));
    assert_eq!(service.fired("out"), "w:0=1 w:10=4");
}

#[tokio::test]
async fn state_with_data_is_dropped_only_by_name_and_only_once() {
    let mut service = started().await;
    service.flow["windows"][0]["range"] = 20.into();
    service.append("in", &[13]);
    assert_has(service.run(&["work"], 4).await.unwrap_err(), &["window `w` was (fixed 10", "--discard-state w`"]);
    service.run(&["w"], 4).await.unwrap();
    service.append("in", &[14, 20]);
    service.run(&["w"], 6).await.unwrap();
    assert_eq!(service.fired("out"), "w:0=1 w:0=2");

    service.list("windows").clear();
    service.list("triggers").clear();
    service.list("workflow").push(json!(["work", "out"]));
    assert_has(service.run(&[], 6).await.unwrap_err(), &["window `w` is gone"]);
    service.run(&["w"], 6).await.unwrap();
    service.list("workflow").pop();
    service.add_window("w", "out");
    service.append("in", &[21, 30]);
    service.run(&[], 8).await.unwrap();
    assert_eq!(service.fired("out"), "w:0=1 w:0=2 w:20=1");
}

#[tokio::test]
async fn state_without_data_goes_without_being_named() {
    let mut service = Service::new();
    service.list("catalog").push(json!({"name": "join", "type": "function", "join": {"by": "t"}}));
    service.flow["workflow"] = json!([["in", "join"], ["join", "work"]]);
    service.flow["triggers"][0] =
        json!({"window-id": "w", "on": "segment", "threshold": 1, "refinement": "discarding", "sync": "out"});
    service.append("in", &[1]);
    service.run(&[], 1).await.unwrap();
    service.flow["catalog"][4]["join"]["by"] = "u".into();
    assert_has(service.run(&[], 1).await.unwrap_err(), &["the join of `join` was (by t)", "--discard-state join`"]);

    service.flow["catalog"][4]["join"]["by"] = "t".into();
    service.append("in", &[1]);
    service.run(&[], 2).await.unwrap();
    service.list("catalog").pop();
    service.flow["workflow"] = json!([["in", "work"]]);
    service.flow["windows"][0]["range"] = 20.into();
    service.append("in", &[25]);
    service.run(&[], 3).await.unwrap();
    assert_eq!(service.fired("out"), "w:0=1 w:20=1");
}

#[tokio::test]
async fn discarding_an_input_or_an_output_keeps_the_windows_and_what_was_written() {
    let mut service = started().await;
    service.flow["catalog"][0]["path"] = "other.jsonl".into();
    service.append("other", &[13, 20]);
    assert_has(service.run(&[], 2).await.unwrap_err(), &["input `in` was", "--discard-state in`"]);
    service.run(&["in"], 2).await.unwrap();
    assert_eq!(service.fired("out"), "w:0=1 w:10=3");

    service.folder.write("out.jsonl", "{\"window\":\"mine\",\"lower\":0,\"value\":0}\n");
    service.append("other", &[30]);
    service.run(&["in"], 3).await.unwrap_err();
    service.run(&["in", "out"], 3).await.unwrap();
    assert_eq!(service.fired("out"), "mine:0=0 w:20=1");
}

#[tokio::test]
async fn a_watermark_that_was_saved_far_ahead_starts_again() {
    let mut service = Service::new();
    service.flow["windows"][0]["range"] = "10ms".into();
    service.flow["windows"][0]["max-ahead"] = "365000d".into();
    service.append("in", &[1, 17_000_000_000_000]);
    service.run(&[], 2).await.unwrap();

    service.flow["windows"][0]["max-ahead"] = "1h".into();
    service.append("in", &[11, 12, 20]);
    let summary = service.run(&[], 5).await.unwrap();
    assert_has(summary.warnings.join("\n"), &["its saved watermark was at 2508-"]);
    assert_eq!((summary["work"].late, &*service.fired("out")), (0, "w:0=1 w:10=2"));
}

#[test]
fn a_state_of_version_1_is_edited_at_its_first_resume() {
    let (folder, fixture) =
        (Folder::new("", ""), Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1/workflows/json"));
    for name in ["flow.toml", "in.jsonl", "out.jsonl", "state.sqlite", "expected.jsonl"] {
        std::fs::copy(fixture.join(name), folder.path(name)).unwrap();
    }
    let edited = (folder.text("flow.toml"))
        .replace("range = 10, aggregation", "range = 5, aggregation")
        .replace("delay = \"1m\"", "delay = \"2m\"");
    folder.write("flow.toml", &edited);
    let run = ["run", "flow.toml", "--state", "state.sqlite", "--discard-state", "fixed-number"];
    assert_has(folder.call(&run[..4]).unwrap_err(), &["with `--discard-state fixed-number`"]);
    folder.call(&run).unwrap();

    let unedited = |name| {
        let text = folder.text(name);
        let lines = text.lines().filter(|line| !line.contains("fixed-number") && !line.contains("sliding-time"));
        let mut lines = Vec::from_iter(lines.map(String::from));
        lines.sort();
        lines
    };
    assert_eq!(unedited("out.jsonl"), unedited("expected.jsonl"));
}

#[tokio::test]
async fn an_extent_that_fired_under_a_shorter_delay_fires_again_as_late() {
    let mut service = started().await;
    service.flow["triggers"][0]["delay"] = 50.into();
    service.append("in", &[2, 3, 90]);
    let summary = service.run(&[], 6).await.unwrap();
    let firings = values(&service.folder.text("out.jsonl"));
    assert_eq!(service.fired("out"), "w:0=1 w:0=3 w:10=2");
    assert_eq!(Vec::from_iter(firings.iter().map(|firing| firing["late"].is_true())), [false, true, false]);
    assert_eq!(summary["work"].late, 2);
}

#[tokio::test]
async fn options_that_count_the_records_differently_are_refused() {
    let mut service = started().await;
    service.flow["catalog"][0]["format"] = "csv".into();
    assert_has(service.run(&[], 4).await.unwrap_err(), &["`format`", "has changed", "--discard-state in"]);
}

#[tokio::test]
async fn a_serial_date_is_rejected_after_an_empty_date_and_among_real_dates() {
    for first in [0, 1_714_564_800_000] {
        let mut service = Service::new();
        service.flow["windows"][0]["range"] = "1d".into();
        service.append("in", &[first, 45_414, 45_415]);
        assert_eq!(service.run(&[], 3).await.unwrap()["work"].rejected, 2);
        assert_has(service.folder.text("dead.jsonl"), &["serial"]);
    }
}

//! States that version 1 stopped midway are carried on to their end. The fixtures' README says what each holds.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use pipeline::records::Time;
use pipeline::stream::aggregation::{average, conj, count, fold, max, min, sum};
use pipeline::stream::plugin::{FileInput, from_file, from_redis, to_file, to_redis};
use pipeline::stream::{Ending, Firing, Registry, Segment, Segments, Trigger, Window, Workflow};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::*;

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    id: serde_json::Value,
    order: serde_json::Value,
    shop: serde_json::Value,
    at: Time,
    n: i64,
    amount: f64,
}

/// Builds the workflow of the fixture `typed`, which groups by text, by a number and by an optional key.
fn typed_workflow(flow: &Workflow, input: FileInput<Payment>, folder: &Path) {
    fn as_json<K: Segment, V: Segment>(name: &str, firings: Segments<Firing<K, V>>) -> Segments<serde_json::Value> {
        (*firings.map(name, |firing| json!(firing))).clone()
    }
    let (minute, hour) = (Duration::from_secs(60), Duration::from_secs(3600));
    let (at, n, amount) = (|paid: &Payment| paid.at, |paid: &Payment| paid.n, |paid: &Payment| paid.amount);
    let payments = flow.input("in", input);

    let by_text =
        payments.task("by-text").group_by(|paid| paid.shop.to_string()).unique_by(|paid| Some(paid.id.to_string()));
    let by_number = payments.task("by-number").group_by(|paid| paid.n % 2).unique_by(|paid| Some(paid.n));
    let by_option = payments.task("by-option").group_by(|paid| paid.shop.as_str().map(String::from));
    let pairs = payments.join(
        "pairs",
        |paid| Some(paid.order.to_string()),
        |first, second| Payment { amount: first.amount + second.amount, ..second },
    );

    let sums = by_text.window(Window::fixed("fixed-time", at, minute), sum(amount));
    let counts = by_number.window(Window::fixed("fixed-number", n, 10), count());
    let averages = by_option.window(Window::sliding("sliding-time", at, 2 * minute, minute), average(amount));
    let least = by_number.window(Window::sliding("sliding-number", n, 20, 10), min(n));
    let visits = by_option.window(Window::session("session-time", at, minute), conj());
    let most = by_text.window(Window::session("session-number", n, 5), max(amount));
    let numbers = fold(Vec::new(), |numbers: &mut Vec<i64>, paid: &Payment| numbers.push(paid.n));
    let all = by_number.window(Window::global("global"), numbers);

    let results = [
        as_json("sums", sums.trigger(Trigger::watermark().discarding())),
        as_json("counts", counts.trigger(Trigger::percentile_watermark(0.5))),
        as_json("averages", averages.trigger(Trigger::watermark().delay(minute))),
        as_json("least", least.trigger(Trigger::segment(4))),
        as_json("visits", visits.trigger(Trigger::watermark().discarding())),
        as_json("most", most.trigger(Trigger::punctuation(|seen| is_ninth(seen.segment)))),
        as_json("numbers", all.trigger(Trigger::timer(hour))),
    ];
    let mut merged = (*pairs.map("orders", |paid| json!({"order": paid.order, "amount": paid.amount}))).clone();
    for firings in &results {
        merged = merged.merge(firings);
    }
    merged.output("out", to_file(folder.join("out.jsonl")));
}

fn is_ninth(paid: &Payment) -> bool {
    paid.n % 9 == 0
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1/workflows").join(name)
}

/// Starts a Redis that holds the fixture's keys.
fn redis_with(name: &str) -> Servers {
    let servers = Servers::one();
    let commands = File::open(fixture(name).join("state.redis")).unwrap();
    let port = servers.0[0].port.to_string();
    let output = Command::new("redis-cli").args(["-p", &port]).stdin(commands).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    servers
}

fn sorted_lines(path: &Path) -> Vec<String> {
    let mut lines = Vec::from_iter(fs::read_to_string(path).unwrap().lines().map(String::from));
    lines.sort();
    lines
}

/// Resumes a copy of the fixture from its state in this Redis, or else from its state in SQLite.
async fn assert_carried_on(name: &str, redis: Option<&Servers>) {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let written = fs::read_to_string(copy.path().join("out.jsonl")).unwrap();
    let folder = copy.path().to_owned();
    let flow = match name {
        "typed" => Workflow::partitioned("typed", move |flow| {
            typed_workflow(flow, from_file(folder.join("in.jsonl")), &folder)
        }),
        _ => Workflow::load(folder.join("flow.toml"), &Registry::default()).unwrap(),
    };
    let state = redis.map_or(copy.path().join("state.sqlite"), |redis| redis.url().into());
    let monitor = flow.monitor();
    flow.checkpoints(state).run().await.unwrap();

    let (summary, output) = (monitor.summary(), copy.path().join("out.jsonl"));
    assert_eq!((summary.ending, summary["in"].read), (Some(Ending::Completed), 24), "{name}");
    assert!(fs::read_to_string(&output).unwrap().starts_with(&written), "{name}");
    assert_eq!(sorted_lines(&output), sorted_lines(&fixture(name).join("expected.jsonl")), "{name}");
}

#[tokio::test]
async fn states_of_version_1_in_sqlite_are_carried_on() {
    for name in ["csv", "json", "typed"] {
        assert_carried_on(name, None).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn states_of_version_1_in_redis_are_carried_on() {
    for name in ["csv", "json", "typed"] {
        assert_carried_on(name, Some(&redis_with(name))).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn partitions_of_version_1_are_carried_on() {
    let (servers, all) = (redis_with("partitions"), sales(300..700));
    assert_eq!(servers.entries("totals:0").len(), 34);
    servers.sell("sales", 2, &[&all[60..], &last_sales()].concat());
    let running = Running::start(totals(&servers.url(), 2).checkpoints(servers.url()));
    until(|| running.read() == 440).await;
    running.stop().await;
    assert_eq!(servers.totals("totals:0"), expected(&all));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn partitions_of_version_1_are_edited_and_their_state_is_discarded_once() {
    let servers = redis_with("partitions");
    let edited = || {
        let url = servers.url();
        let build = move |flow: &Workflow| {
            flow.input("sales", from_redis::<Sale>(&url, "sales").partitions(2))
                .group_by(|sale| sale.user.clone())
                .window(Window::fixed("spend", |sale: &Sale| sale.at, 500), sum(|sale: &Sale| sale.cents))
                .trigger(Trigger::watermark().delay(10_000).discarding())
                .output("totals", to_redis(&url, "edited"));
        };
        Workflow::partitioned("totals", build).checkpoints(servers.url())
    };
    assert_has(Running::start(edited()).failure().await, &["--discard-state spend"]);

    let later = sales(400..480);
    for (added, read) in [(&later, 140), (&last_sales(), 180)] {
        servers.sell("sales", 2, added);
        let running = Running::start(edited().discard_state("spend"));
        until(|| running.read() == read).await;
        running.stop().await;
    }
    assert_eq!(servers.totals("edited:0"), expected(&later));
}

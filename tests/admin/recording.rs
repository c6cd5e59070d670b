//! What is recorded of pipelines and streams.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use metrics_exporter_prometheus::PrometheusBuilder;
use pipeline::admin::limits::{ATTEMPTS, CALLS, RUNS, SLOW_RUNS, TEXT_BYTES};
use pipeline::prelude::*;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Trigger, Window, Workflow};
use pipeline::{Observer, RunObserver};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug)]
pub struct Price(u32);

#[step]
fn price(#[input] secret: &str) -> Price {
    Price(secret.len() as u32)
}

#[step]
fn charge(#[current] price: &Price) -> Result<(), &'static str> {
    if price.0 > 5 { Err("<b>declined</b>") } else { Ok(()) }
}

/// Builds a pipeline in which an input of over five letters fails twice. Two such runs open its circuit breaker.
pub fn checkout() -> Pipeline<String> {
    let guarded = charge
        .wrap(Retry::attempts(2).backoff(Backoff::none()))
        .wrap(CircuitBreaker::new().window(2).failure_rate(1.0));
    Pipeline::builder("check\"out").step(price).step(guarded).build().unwrap()
}

/// Finds a run in the lists of a pipeline, and returns its record.
async fn run_numbered(server: &TestServer, pipeline: usize, number: u64) -> Value {
    let lists = server.get(&format!("/api/pipelines/{pipeline}/runs")).await;
    let mut runs = lists.as_object().unwrap().values().flat_map(|list| list.as_array().unwrap());
    let uid = runs.find(|run| run["id"] == number).unwrap()["uid"].as_str().unwrap();
    server.get(&format!("/api/runs/{uid}?number={number}")).await["run"].take()
}

#[tokio::test]
async fn a_failed_run_is_kept_with_its_attempts_and_only_the_values_that_were_asked_for() {
    let pipeline = checkout();
    let server = TestServer::mounted(admin().pipeline(&pipeline).reveal::<Price>()).await;
    pipeline.run("hunter2".into()).await.unwrap_err();
    for _ in 0..2 * RUNS {
        pipeline.run("ok".into()).await.unwrap();
    }
    let runs = server.get("/api/pipelines/0/runs").await;
    assert_eq!((runs["recent"].as_array().unwrap().len(), pluck(&runs["failed"], "id")), (RUNS, json!([1])));
    let slowest = Vec::from_iter(runs["slowest"].as_array().unwrap().iter().map(|run| run["ms"].as_f64()));
    assert!(slowest.len() == SLOW_RUNS && slowest.is_sorted_by(|a, b| a >= b));
    assert_eq!(server.call("GET /api/runs/unknown").await.0, 404);
    // The attempts of a job share a uid, so a link also names its run's start.
    let uid = server.get("/api/pipelines/0/runs").await["recent"][0]["uid"].take();
    assert_eq!(server.call(&format!("GET /api/runs/{}?started_at=1", uid.as_str().unwrap())).await.0, 404);
    let run = run_numbered(&server, 0, 1).await;
    assert!(!run.to_string().contains("hunter2"));
    assert_eq!(
        (pluck(&run["calls"], "values"), pluck(&run["calls"], "status")),
        (json!([["Price(7)"], []]), json!(["done", "failed"]))
    );
    assert_eq!(pluck(&run["calls"][1]["attempts"], "error"), json!(["<b>declined</b>", "<b>declined</b>"]));

    for _ in 0..2 {
        pipeline.run("hunter2".into()).await.unwrap_err();
    }
    let shown = &server.get("/api/pipelines").await["pipelines"][0];
    assert_eq!(
        shown["flows"],
        json!([{"from": "input", "to": 0, "type": "str"}, {"from": 0, "to": 1, "type": "Price"}])
    );
    let (circuit, calls) = (&shown["components"][1]["circuit"], &shown["components"][1]["calls"]);
    assert_eq!(json!([circuit, calls["total"], calls["failed"], calls["retries"]]), json!(["open", 203, 3, 3]));
    assert!(calls["p50"].as_f64().unwrap() <= calls["p99"].as_f64().unwrap());
    assert_has(
        server.text("/metrics").await,
        &[
            r#"pipeline_runs_total{pipeline="check\"out",status="failed"} 3"#,
            r#"pipeline_calls_total{pipeline="check\"out",component="charge",status="failed"} 3"#,
            r#"pipeline_run_seconds{pipeline="check\"out",quantile="0.99"} "#,
            r#"pipeline_call_seconds_count{pipeline="check\"out",component="price"} 203"#,
            r#"pipeline_run_failure_total{pipeline="check\"out"} 3"#,
            r#"pipeline_step_run_success_total{pipeline="check\"out",component="charge"} 200"#,
            r#"pipeline_step_run_duration_seconds_count{pipeline="check\"out",component="price"} 203"#,
            r#"pipeline_step_result_total{pipeline="check\"out",component="price",result="Price"} 203"#,
            r#"open{pipeline="check\"out",component="charge"} 1"#,
        ],
    );
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is odd")]
struct Odd(u32);

#[step]
fn halve(#[input] number: &u32) -> Result<Spread<(u32, Price)>, Odd> {
    if number.is_multiple_of(2) { Ok(Spread((number / 2, Price(*number)))) } else { Err(Odd(*number)) }
}

#[tokio::test]
async fn errors_and_results_have_the_same_labels_as_in_a_recorder() {
    let inner = Pipeline::<u32>::builder("inner").step(halve).step(halve).build().unwrap();
    let named = step_fn("named", |_| Ok(1_u8)).named("one");
    let pipeline = Pipeline::<u32>::builder("outer").step(named).step(inner).step(halve).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&pipeline)).await;
    let recorder = PrometheusBuilder::new().build_recorder();
    let _guard = metrics::set_default_local_recorder(&recorder);
    for number in 0..5 {
        let _ = pipeline.run(number).await;
    }
    let counters = |text: String| {
        let is_wanted = |line: &&str| {
            line.contains(r#"_error_total{pipeline="outer""#) || line.contains(r#"_result_total{pipeline="outer""#)
        };
        let mut lines: Vec<_> = text.lines().filter(is_wanted).map(String::from).collect();
        lines.sort();
        lines
    };
    let served = counters(server.text("/metrics").await);
    assert_eq!(served, counters(recorder.handle().render()));
    assert_has(
        served.join("\n"),
        &[
            r#"pipeline_run_error_total{pipeline="outer",error="Odd"} 2"#,
            r#"pipeline_step_run_error_total{pipeline="outer",component="inner",error="Odd"} 2"#,
            r#"pipeline_step_run_error_total{pipeline="outer",component="halve",error="other"} 0"#,
            r#"pipeline_step_result_total{pipeline="outer",component="named",result="one"} 5"#,
            r#"pipeline_step_result_total{pipeline="outer",component="inner",result="Price"} 6"#,
            r#"pipeline_step_result_total{pipeline="outer",component="halve",result="u32"} 3"#,
        ],
    );
}

#[tokio::test]
async fn the_runs_of_all_threads_are_shown_together() {
    let pipeline = Pipeline::<u32>::builder("halves").step(halve).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&pipeline).reveal::<u32>()).await;
    let run_each = |numbers: std::ops::Range<u32>| numbers.for_each(|number| drop(pipeline.run_blocking(number)));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| run_each(0..1000));
        }
    });
    thread::scope(|scope| drop(scope.spawn(|| run_each(5000..5002))));

    let shown = &server.get("/api/pipelines").await["pipelines"][0];
    let calls = &shown["components"][0]["calls"];
    assert_eq!(json!([shown["running"], shown["runs"]["total"], calls["failed"]]), json!([0, 3002, 1501]));
    assert_eq!(calls["last_error"], "5001 is odd");
    let runs = server.get("/api/pipelines/0/runs").await;
    for (list, length) in [("recent", RUNS), ("failed", RUNS), ("slowest", SLOW_RUNS)] {
        let ids: HashSet<_> = runs[list].as_array().unwrap().iter().map(|run| run["id"].as_u64().unwrap()).collect();
        assert_eq!(ids.len(), length, "{list}");
    }
    assert_eq!(runs["failed"][0]["error"], "5001 is odd");
    let run = run_numbered(&server, 0, runs["recent"][1]["id"].as_u64().unwrap()).await;
    assert_eq!(json!([run["input"], pluck(&run["calls"], "values")]), json!(["5000", [["2500"]]]));
}

#[tokio::test]
async fn a_record_has_the_uid_of_its_run_and_keeps_none_of_its_data_alive() {
    let refuse = step_fn("refuse", |_| Err::<(), _>("no".repeat(TEXT_BYTES).into()));
    let retried = refuse.wrap(Retry::attempts(15).backoff(Backoff::none()));
    let inner = Pipeline::<Arc<()>>::builder("inner").step(retried).build().unwrap();
    let dashboard = admin().pipeline(&inner);
    let outer = Pipeline::<Arc<()>>::builder("outer").step(inner).tags(|_, _| Tags::new().field("user", 7));
    let outer = outer.build().unwrap();
    let server = TestServer::listening(dashboard.pipeline(&outer)).await;
    let input = Arc::new(());
    let uid = outer.run(input.clone()).await.unwrap_err().output().tag().uid().to_owned();
    assert_eq!(Arc::strong_count(&input), 1);

    let run = run_numbered(&server, 1, 1).await;
    assert_eq!(json!([run["uid"], run["tags"], run["status"]]), json!([uid, r#"user="7""#, "failed"]));
    let call = &run_numbered(&server, 0, 1).await["calls"][0];
    assert_eq!(json!([call["attempt_count"], call["attempts"].as_array().unwrap().len()]), json!([15, ATTEMPTS]));
    assert!(call["error"].as_str().unwrap().len() < TEXT_BYTES + 10);
}

#[tokio::test]
async fn a_slow_run_is_forgotten_after_ten_minutes() {
    #[step]
    async fn wait(#[input] millis: &u64) {
        tokio::time::sleep(ms(*millis)).await;
    }
    let pipeline = Pipeline::<u64>::builder("waits").step(wait).step(wait).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&pipeline)).await;
    tokio::time::pause();
    for (millis, idle) in [(5000, 300_000), (2000, 400_000), (1000, 0)] {
        pipeline.run(millis).await.unwrap();
        tokio::time::advance(ms(idle)).await;
    }
    tokio::time::resume();
    assert_eq!(pluck(&server.get("/api/pipelines/0/runs").await["slowest"], "id"), json!([2, 3]));
    let calls = &run_numbered(&server, 0, 2).await["calls"];
    assert_eq!(json!([calls[0]["start"], calls[1]["start"]]), json!([0.0, calls[0]["ms"]]));
}

#[sink(background)]
async fn store(#[object] number: &u32) -> Result<(), &'static str> {
    if *number == 1999 { Err("full") } else { Ok(()) }
}

#[tokio::test]
async fn a_long_run_is_cut_and_keeps_the_failure_of_its_background_sink() {
    let pipeline = Pipeline::<Vec<u32>>::builder("many").index(|all: &Vec<u32>| all).sink(store).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&pipeline)).await;
    pipeline.run((0..2000).collect()).await.unwrap().background().await;
    assert_eq!(pluck(&server.get("/api/pipelines/0/runs").await["failed"], "error"), json!(["full"]));
    let run = run_numbered(&server, 0, 1).await;
    assert!(run["calls"].as_array().unwrap().len() <= CALLS + 1 && run["calls_left_out"].as_u64() >= Some(1499));
}

#[tokio::test]
async fn an_attached_observer_goes_when_it_is_dropped() {
    struct Counting(Arc<AtomicU32>);

    impl Observer for Counting {
        fn run_started(&self, _: &Output, _: &Tags) -> Option<Arc<dyn RunObserver>> {
            self.0.fetch_add(1, Relaxed);
            None
        }
    }

    let (pipeline, runs) = (checkout(), Arc::new(AtomicU32::new(0)));
    let observer = Arc::new(Counting(runs.clone()));
    pipeline.attach(&observer);
    pipeline.run("a".into()).await.unwrap();
    drop(observer);
    pipeline.run("a".into()).await.unwrap();
    assert_eq!(runs.load(Relaxed), 1);
}

pub fn tens(keys: [i64; 4]) -> Workflow {
    let flow = Workflow::new("tens");
    let window = flow.input("keys", from_iter(keys)).window(Window::fixed("tens", |key: &i64| *key, 10), count());
    window.trigger(Trigger::watermark()).output("totals", discard());
    flow
}

#[tokio::test]
async fn a_workflow_shows_its_graph_counts_and_failure() {
    let (good, bad) = (tens([1, 25, 2, -1]), tens([-1; 4]));
    good.dead_letters().output("dead", discard());
    let server = TestServer::listening(admin().workflow(&good).workflow(&bad)).await;
    good.run().await.unwrap();
    assert_eq!(pluck(&server.get("/api/streams").await["streams"], "status"), json!(["completed", "waiting"]));
    bad.run().await.unwrap_err();
    let streams = &server.get("/api/streams").await["streams"];
    let keys = &streams[0]["tasks"][0];
    assert_eq!(json!([keys["watermark"], keys["counts"]["late"], keys["counts"]["rejected"]]), json!([25, 1, 1]));
    assert_eq!(
        streams[0]["links"],
        json!([{"from": 0, "to": 1, "label": "on watermark, accumulating", "is_for_errors": false}])
    );
    assert_has(&streams[1]["error"], &["below the window's min-key"]);
    assert_has(server.text("/metrics").await, &[r#"pipeline_stream_late_total{workflow="tens",task="keys"} 1"#]);
    assert_eq!(server.call("GET /health").await.0, 503);
}

#[tokio::test]
async fn segments_that_wait_for_a_task_are_its_queue() {
    let flow = Workflow::new("waiting");
    let (sender, receiver) = tokio::sync::mpsc::channel(10);
    flow.input("in", pipeline::stream::plugin::from_channel(receiver))
        .output("out", discard())
        .batch_size(5)
        .batch_timeout(ms(600_000));
    let monitor = flow.monitor();
    tokio::spawn(flow.run());
    for (more, queued) in [(3, 3), (3, 1)] {
        (0..more).for_each(|number| sender.try_send(number).unwrap());
        within_time(until(async || monitor.summary().tasks.get(1).is_some_and(|(_, counts)| counts.queued == queued)))
            .await;
    }
}

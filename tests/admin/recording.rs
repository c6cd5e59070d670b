//! What is recorded of pipelines and streams.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use pipeline::admin::limits::{CALLS, RUNS, SLOW_RUNS};
use pipeline::prelude::*;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Trigger, Window, Workflow};
use pipeline::{Observer, RunObserver};
use serde_json::json;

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
    assert_eq!(server.call("GET /api/pipelines/0/runs/999").await.0, 404);
    let run = server.get("/api/pipelines/0/runs/1").await;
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
            r#"pipeline_step_result_total{pipeline="check\"out",component="price"} 203"#,
            r#"open{pipeline="check\"out",component="charge"} 1"#,
        ],
    );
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
    let run = server.get("/api/pipelines/0/runs/1").await;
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

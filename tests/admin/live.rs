//! Server-sent events.

use pipeline::admin::limits::QUERIES;
use pipeline::prelude::*;
use serde_json::json;

use crate::support::*;

on_every_store!(job_events_reach_subscribers_queries_and_the_chart);

async fn job_events_reach_subscribers_queries_and_the_chart(store: &Store) {
    let (site, queue) = Site::over(store).await;
    until(async || site.get("/api/queue").await["throughput"] != json!([])).await;
    let mut events = Events::of(site.request("GET /events?type=b")).await;
    let mut answers = Events::of(site.request("POST /api/query").body("job:failed.select(type, error)")).await;
    queue.save_all(["a", "b"].map(|job_type| queue.job(job_type, &0))).await.unwrap();
    queue.remove(1).await.unwrap();
    let _worker = queue.process_fn("b", 1, async |_: u8, _| Err::<(), _>("line\n\nbreak".into())).await.unwrap();
    assert_eq!(events.next().await.unwrap().0, "job_start");
    let (name, failed) = events.next().await.unwrap();
    assert_eq!(json!([name, failed["id"], failed["error"]]), json!(["job_failed", 2, "line\n\nbreak"]));
    assert_eq!(answers.next().await.unwrap().1["value"], json!({"type": "b", "error": "line\n\nbreak"}));
    until(async || site.text("/api/queue").await.contains(r#""failed":0.5"#)).await;
}

#[tokio::test]
async fn a_query_sees_runs_and_calls_and_there_are_only_so_many() {
    let pipeline = Pipeline::<()>::builder("p").step(step_fn("s", |_| Ok(1))).build().unwrap();
    let site = Site::of(admin().pipeline(&pipeline)).await;
    let query = |text: &'static str| site.request("POST /api/query").body(text);
    let (status, refusal) = answer(query(".rat()")).await;
    assert_eq!(status, 400);
    assert_has(&refusal["error"], &["rate"]);

    assert_eq!(answer(query("runs:*.rate()")).await.0, 400);

    let mut all = Events::of(query("'*:done'.select(pipeline, component)")).await;
    let mut totals = Events::of(query("run:*.rate().rolling-sum()")).await;
    pipeline.run(()).await.unwrap();
    assert_eq!(all.next().await.unwrap().1["value"], json!({"pipeline": "p", "component": "s"}));
    assert_eq!(all.next().await.unwrap().1["value"], json!({"pipeline": "p", "component": null}));
    within_time(async { while totals.next().await.unwrap().1["value"] != 1 {} }).await;

    let others = futures_util::future::join_all((2..QUERIES).map(|_| Events::of(query(".")))).await;
    assert_eq!(answer(query(".")).await.0, 429);
    drop(others);
    within_time(until(async || query(".").send().await.unwrap().status() == 200)).await;
}

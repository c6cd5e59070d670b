//! Server-sent events.

use pipeline::admin::limits::QUERIES;
use pipeline::jobs::Queue;
use pipeline::prelude::*;
use serde_json::json;

use crate::support::*;

on_every_store! {
    job_events_reach_subscribers_queries_and_the_chart,
    a_reconnect_loses_and_repeats_no_event,
    an_id_from_elsewhere_gets_a_warning,
}

async fn resume(server: &TestServer, last_id: &str) -> EventStream {
    EventStream::open(server.request("GET /events").header("last-event-id", last_id)).await
}

/// Saves and removes a job, which makes one event.
async fn make_event(queue: &Queue) {
    queue.remove(queue.job("t", &0).save().await.unwrap().id()).await.unwrap();
}

/// Returns the id with which a new stream opens.
async fn opening_id(server: &TestServer) -> String {
    let mut events = EventStream::open(server.request("GET /events")).await;
    while events.last_id.is_none() {
        events.next_message().await.unwrap();
    }
    events.last_id.unwrap()
}

async fn a_reconnect_loses_and_repeats_no_event(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    make_event(&queue).await;
    let mut last_id = opening_id(&server).await;
    // The store logs these removals together, so some reconnects fall within one entry of its log.
    queue.save_all((2..=5).map(|_| queue.job("t", &0))).await.unwrap();
    futures_util::future::try_join_all((2..=5).map(|id| queue.remove(id))).await.unwrap();

    let (other_server, _) = TestServer::with_queue(store).await;
    for id in 2..=5 {
        let mut events = resume(&other_server, &last_id).await;
        let (name, event) = events.next().await.unwrap();
        assert_eq!(json!([name, event["id"]]), json!(["job_remove", id]));
        last_id = events.last_id.unwrap();
    }
}

async fn an_id_from_elsewhere_gets_a_warning(store: &Store) {
    let other_store = Store::sqlite();
    let (other_site, other_queue) = TestServer::with_queue(&other_store).await;
    let mut events = EventStream::open(other_site.request("GET /events")).await;
    make_event(&other_queue).await;
    events.next().await.unwrap();
    pause(5).await;

    // This store has an event with the same number.
    let (server, queue) = TestServer::with_queue(store).await;
    make_event(&queue).await;
    make_event(&queue).await;
    for last_id in [&events.last_id.unwrap(), "999", "18446744073709551615-1", "nonsense"] {
        let mut events = resume(&server, last_id).await;
        let (name, warning) = events.next().await.unwrap();
        assert_eq!(name, "warning", "{last_id}");
        assert_has(&warning["error"], &["Last-Event-ID"]);
        make_event(&queue).await;
        assert_eq!(events.next().await.unwrap().0, "job_remove");
    }
}

#[tokio::test]
async fn an_id_that_is_older_than_the_log_gets_a_warning() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let last_id = opening_id(&server).await;
    make_event(&queue).await;
    // The store trims its log like this, but only after 100,000 events.
    let database = store.sqlite_connection();
    make_event(&queue).await;
    database.execute("DELETE FROM events WHERE rowid < (SELECT max(rowid) FROM events)", []).unwrap();

    let mut events = resume(&server, &last_id).await;
    assert_eq!(events.next().await.unwrap().0, "warning");
    assert_eq!(events.next().await.unwrap().1["id"], 2);
}

async fn job_events_reach_subscribers_queries_and_the_chart(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    until(async || server.get("/api/queue").await["throughput"] != json!([])).await;
    let mut events = EventStream::open(server.request("GET /events?type=b")).await;
    let mut answers = EventStream::open(server.request("POST /api/query").body("job:failed.select(type, error)")).await;
    queue.save_all(["a", "b"].map(|job_type| queue.job(job_type, &0))).await.unwrap();
    queue.remove(1).await.unwrap();
    let _worker = queue.process_fn("b", 1, async |_: u8, _| Err::<(), _>("line\n\nbreak".into())).await.unwrap();
    assert_eq!(events.next().await.unwrap().0, "job_start");
    let (name, failed) = events.next().await.unwrap();
    assert_eq!(json!([name, failed["id"], failed["error"]]), json!(["job_failed", 2, "line\n\nbreak"]));
    assert_eq!(answers.next().await.unwrap().1["value"], json!({"type": "b", "error": "line\n\nbreak"}));
    until(async || server.text("/api/queue").await.contains(r#""failed":0.5"#)).await;
}

#[tokio::test]
async fn a_query_that_its_own_limit_ends_gets_no_warning() {
    let pipeline = Pipeline::<()>::builder("p").step(step_fn("s", |_| Ok(1))).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&pipeline)).await;
    let mut answers = EventStream::open(server.request("POST /api/query").body("run:*.pipeline.limit(1)")).await;
    pipeline.run(()).await.unwrap();
    assert_eq!(answers.next().await.unwrap().1["value"], "p");
    assert_eq!(answers.next().await.unwrap().0, "end");
    assert_eq!(answers.next().await, None);
}

#[tokio::test]
async fn a_query_sees_runs_and_calls_and_there_are_only_so_many() {
    let pipeline = Pipeline::<()>::builder("p").step(step_fn("s", |_| Ok(1))).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&pipeline)).await;
    let query = |text: &'static str| server.request("POST /api/query").body(text);
    let (status, error) = send_for_json(query(".rat()")).await;
    assert_eq!(status, 400);
    assert_has(&error["error"], &["rate"]);

    assert_eq!(send_for_json(query("runs:*.rate()")).await.0, 400);
    let (status, error) = send_for_json(query("run:*.where(staus == \"failed\").rate()")).await;
    assert_eq!(status, 400);
    assert_has(&error["error"], &["no field `staus`", "the nearest is `status`"]);

    let mut all = EventStream::open(query("'*:done'.select(pipeline, component)")).await;
    let mut totals = EventStream::open(query("run:*.rate().rolling-sum()")).await;
    pipeline.run(()).await.unwrap();
    assert_eq!(all.next().await.unwrap().1["value"], json!({"pipeline": "p", "component": "s"}));
    assert_eq!(all.next().await.unwrap().1["value"], json!({"pipeline": "p", "component": null}));
    within_time(async { while totals.next().await.unwrap().1["value"] != 1 {} }).await;

    let others = futures_util::future::join_all((2..QUERIES).map(|_| EventStream::open(query(".")))).await;
    assert_eq!(send_for_json(query(".")).await.0, 429);
    drop(others);
    within_time(until(async || query(".").send().await.unwrap().status() == 200)).await;
}

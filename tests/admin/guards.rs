//! Conditions, idempotency keys and bulk changes over REST, and what `/metrics` says about jobs in trouble.

use pipeline::jobs::{Backoff, State};
use serde_json::json;

use crate::support::*;
use crate::truth::{HOUR, refuse};

on_every_store! {
    a_change_with_the_wrong_state_is_refused,
    a_filter_changes_thousands_of_jobs_and_spares_newer_ones,
    metrics_tell_retries_delays_failures_and_cancels_apart,
}

async fn a_change_with_the_wrong_state_is_refused(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    queue.job("t", &0).delay(HOUR).save().await.unwrap();
    let before = server.get("/job/1").await;
    for route in [
        "POST /inactive/1",
        "DELETE /job/1",
        "PUT /job/1/state/complete",
        "PUT /job/1/priority/high",
        "POST /api/jobs/1/cancel",
        "POST /api/jobs/1/wake",
        "POST /api/jobs/1/retry-with",
        "POST /api/jobs/1/signals/paid",
    ] {
        let (status, answer) =
            send_for_json(server.request(&format!("{route}?if_state=failed,active")).body("1")).await;
        assert_eq!(status, 409, "{route}: {answer}");
        assert_has(&answer["error"], &["delayed"]);
        let (status, answer) = send_for_json(server.request(&format!("{route}?if_updated_at=1")).body("1")).await;
        assert_eq!(status, 409, "{route}: {answer}");
    }
    assert_eq!(server.call("POST /inactive/1?if_state=faild").await.0, 400);
    assert_eq!(server.get("/job/1").await, before);
    assert_eq!(server.call("POST /inactive/1?if_state=DELAYED").await.0, 200);
}

#[tokio::test]
async fn a_repeated_idempotency_key_gives_the_same_job() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let (plain, keyed) = (json!({"type": "t", "data": 0}), json!({"type": "t", "data": 0, "idempotency_key": 7}));
    let with_header =
        |key, job: &serde_json::Value| server.request("PUT /job").header("Idempotency-Key", key).json(job);
    assert_eq!(server.put(&keyed).await.1["id"], 1);
    for (key, job) in [("7", &plain), ("\"7\"", &plain), ("7", &keyed)] {
        assert_eq!(send_for_json(with_header(key, job)).await.1["id"], 1);
    }
    assert_eq!(send_for_json(with_header("8", &keyed)).await.0, 400);
    assert_eq!(server.put(json!({"type": "t", "data": 0, "idempotencyKey": 7})).await.0, 400);
    assert_eq!(queue.counts().await.unwrap().inactive, 1);
}

async fn a_filter_changes_thousands_of_jobs_and_spares_newer_ones(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    let job = |number: u32| queue.job("t", if number.is_multiple_of(2) { "even" } else { "odd" });
    let newest = queue.save_all((0..2500).map(job)).await.unwrap().pop().unwrap().id();
    job(0).save().await.unwrap();
    let (mut before, mut changed) = (json!(newest + 1), 0);
    while !before.is_null() {
        let (_, answer) = server.call(&format!("POST /api/matching-jobs/cancel?search=even&before={before}")).await;
        changed += answer["changed"].as_u64().unwrap();
        before = answer["rest"]["before"].clone();
    }
    assert_eq!((changed, queue.counts().await.unwrap().inactive), (1250, 1251));
    // Cancelled jobs are meant not to run, so a retry has to ask for them.
    assert_eq!(server.call("POST /api/matching-jobs/retry").await.1["changed"], 0);
    assert_eq!(server.call("POST /api/matching-jobs/retry?state=cancelled&before=10").await.1["changed"], 5);
    assert_eq!(queue.record(1).await.unwrap().state, State::Inactive);
}

async fn metrics_tell_retries_delays_failures_and_cancels_apart(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    until(async || server.get("/api/queue").await["throughput"] != json!([])).await;
    queue.cancel(queue.job("t", &0).save().await.unwrap().id()).await.unwrap();
    queue.job("t", &0).delay(HOUR).save().await.unwrap();
    queue.job("t", &0).attempts(2).backoff(Backoff::fixed(HOUR)).save().await.unwrap();
    queue.job("t", &0).save().await.unwrap();
    queue.job("idle", &0).save().await.unwrap();
    let _worker = queue.process_fn("t", 1, refuse).await.unwrap();
    until(async || server.text("/metrics").await.contains(r#"pipeline_job_workers{type="t"} 1"#)).await;
    until(async || queue.counts().await.unwrap().failed == 2).await;
    until(async || server.text("/metrics").await.contains("pipeline_job_attempts_total{outcome=\"failed\"} 2\n")).await;

    let metrics = server.text("/metrics").await;
    assert_has(
        &metrics,
        &[
            r#"pipeline_jobs{type="t",state="failed"} 1"#,
            r#"pipeline_jobs{type="t",state="cancelled"} 1"#,
            r#"pipeline_jobs_by_substate{type="t",substate="retrying"} 1"#,
            r#"pipeline_jobs_by_substate{type="t",substate="scheduled"} 1"#,
            r#"pipeline_job_workers{type="idle"} 0"#,
            "pipeline_job_oldest_waiting_seconds{type=\"t\"} 0\n",
        ],
    );
    let age =
        metrics.lines().find_map(|line| line.strip_prefix(r#"pipeline_job_oldest_waiting_seconds{type="idle"} "#));
    assert!(age.unwrap().parse::<f64>().unwrap() > 0.0);
}

//! Signals over REST, and the fields that a resumable run adds to its job.

use std::collections::BTreeSet;

use pipeline::jobs::{Child, Job, JobError, Queue, Resumable, Worker, wait_for, wait_for_child};
use pipeline::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tests::stores::{Store, until};

use crate::support::{TestServer, send_for_json};

/// Starts a worker whose jobs of the type `order` end with the value of the signal `paid`.
async fn await_payments<T>(queue: &Queue) -> Worker
where
    T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static,
{
    let order = Pipeline::<u8>::builder("order").step(wait_for::<T>("paid")).returning::<T>().resumable();
    queue.process("order", 4, order.build().unwrap()).await.unwrap()
}

/// Returns the job once it has the field.
async fn job_with(server: &TestServer, id: u64, field: &str) -> Value {
    let path = format!("/job/{id}");
    until(async || server.get(&path).await.get(field).is_some()).await;
    server.get(&path).await
}

#[tokio::test]
async fn a_signal_reaches_its_job_by_id_or_by_key() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let _worker = await_payments::<Value>(&queue).await;
    let by_id = queue.job("order", &0).save().await.unwrap();
    let by_key = queue.job("order", &0).idempotency_key("a&b").save().await.unwrap();
    let without_body = queue.job("order", &0).save().await.unwrap();
    let waiting = job_with(&server, 1, "waiting").await;
    assert_eq!(waiting["state"], "DELAYED");
    assert!(waiting["waiting"].as_str().unwrap().contains("`paid`"), "{waiting}");

    let (status, answer) = send_for_json(server.request("POST /api/jobs/1/signals/paid").body(r#"{"cents":5}"#)).await;
    assert_eq!((status, answer), (200, json!({"id": 1, "message": "job 1 signalled"})));
    let request = server.request("POST /api/signals/paid?type=order&key=a%26b").body("\u{feff}7\r\n");
    assert_eq!(send_for_json(request).await.1["id"], 2);
    assert_eq!(server.call("POST /api/jobs/3/signals/paid").await.0, 200);

    assert_eq!(by_id.result::<Value>().await.unwrap(), json!({"cents": 5}));
    assert_eq!(by_key.result::<Value>().await.unwrap(), json!(7));
    assert_eq!(without_body.result::<Value>().await.unwrap(), Value::Null);
}

#[tokio::test]
async fn a_signal_that_cannot_be_delivered_is_refused_with_its_cause() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    for _ in 0..2 {
        queue.job("order", &0).save().await.unwrap();
    }
    queue.cancel(2).await.unwrap();
    let ended = server.get("/job/2").await;

    let large = json!("x".repeat(300_000)).to_string();
    for (route, body, expected_status, cause) in [
        ("POST /api/jobs/1/signals/paid", "{cents", 400, "no JSON"),
        ("POST /api/jobs/1/signals/paid", large.as_str(), 413, "limit"),
        ("POST /api/jobs/2/signals/paid", "1", 409, "job 2"),
        ("POST /api/jobs/9/signals/paid", "1", 404, "9"),
        ("POST /api/signals/paid?type=order&key=other", "1", 404, "other"),
        ("POST /api/signals/paid?type=order", "1", 400, "key"),
    ] {
        let (status, answer) = send_for_json(server.request(route).body(body.to_owned())).await;
        assert_eq!(status, expected_status, "{route}: {answer}");
        assert!(answer.to_string().contains(cause), "{route}: {answer}");
    }
    assert_eq!(server.get("/job/2").await, ended);
}

#[step]
fn start_order(job: &Job) -> Result<Child<u8>, JobError> {
    job.queue().job("order", &0).into_child()
}

/// Returns the fields of a waiting child, of a stuck parent and of that parent while it is being cancelled.
pub async fn fields_of_resumable_jobs() -> BTreeSet<String> {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let _orders = await_payments::<u8>(&queue).await;
    let parent = Pipeline::<u8>::builder("parent").step(start_order).step(wait_for_child::<u8>("child")).resumable();
    let worker = queue.process("parent", 1, parent.build().unwrap()).await.unwrap();
    queue.job("parent", &0).save().await.unwrap();
    job_with(&server, 1, "waiting").await;
    let child = job_with(&server, 2, "waiting").await;
    assert_eq!(child["parent"], 1);

    worker.close().await.unwrap();
    let _not_resumable = queue.process_fn("parent", 1, async |_: u8, _| Ok(())).await.unwrap();
    queue.cancel(1).await.unwrap();
    let stuck = job_with(&server, 1, "stuck").await;
    assert_eq!(stuck["cancelling"], true);
    assert_eq!(stuck["state"], "DELAYED");
    [child, stuck].iter().flat_map(|job| job.as_object().unwrap().keys().cloned()).collect()
}

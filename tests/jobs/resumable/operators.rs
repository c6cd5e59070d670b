//! What an operator sees of a resumable run and does to it, in Rust and through the command.

use pipeline::jobs::{Resumable, State, wait_for};
use serde_json::{Value, json};
use tests::assert_has;

use super::*;
use crate::support::*;

on_every_store!(a_retry_from_a_step_repeats_it_and_the_later_ones_with_new_uids);

/// Runs `pipeline jobs`, and returns its output or else its error.
fn jobs(store: &Store, arguments: &[&str]) -> Result<String, String> {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_own-cli"));
    let output = command.arg("jobs").args(arguments).args(["--store", &store.address]).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

async fn a_retry_from_a_step_repeats_it_and_the_later_ones_with_new_uids(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let inner = Pipeline::<()>::builder("ship").step(logged(&log, "pack")).step(logged(&log, "label")).build().unwrap();
    let pipeline = Pipeline::<()>::builder("work").step(logged(&log, "charge")).step(inner).step(logged(&log, "book"));
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    let (queue, job) = (harness.queue(), start(&harness, 1).await);
    let uids = async || {
        [result_of(&job, "ship/pack").await, result_of(&job, "ship/label").await, result_of(&job, "book").await]
    };
    let first = uids().await;

    queue.retry(job.id()).await.unwrap();
    harness.settle().await.unwrap();
    queue.retry_from(job.id(), "ship/label").await.unwrap();
    harness.settle().await.unwrap();
    let second = uids().await;
    assert_eq!(log.lines()[4..], ["label", "book"]);
    assert_eq!([0, 1, 2].map(|index| first[index] == second[index]), [true, false, false]);

    queue.retry_from(job.id(), "ship").await.unwrap();
    harness.settle().await.unwrap();
    assert_eq!(log.lines()[6..], ["pack", "label", "book"]);
    assert!(uids().await.iter().all(|uid| !first.contains(uid) && !second.contains(uid)));
    assert_has(queue.retry_from(job.id(), "chrage").await.unwrap_err(), &["no", "did you mean `charge`?"]);
}

#[tokio::test]
async fn a_retry_starts_a_wait_anew_that_has_timed_out_or_is_named() {
    let (harness, log) = (harness().await, Log::default());
    let pipeline =
        Pipeline::<()>::builder("work").step(logged(&log, "ask")).step(wait_for::<u32>("paid").timeout(HOUR));
    harness.process("work", pipeline.returning::<u32>().resumable().build().unwrap()).await.unwrap();
    let (queue, job) = (harness.queue(), start(&harness, 1).await);
    harness.advance(HOUR).await.unwrap();
    queue.retry(job.id()).await.unwrap();
    harness.signal(job.id(), "paid", &1).await.unwrap();
    assert_eq!((job.result::<u32>().await.unwrap(), count(&log, "ask")), (1, 1));

    queue.retry_from(job.id(), "ask").await.unwrap();
    assert_eq!((job.result::<u32>().await.unwrap(), count(&log, "ask")), (1, 2));
    for value in [2, 2] {
        queue.retry_from(job.id(), "paid").await.unwrap();
        harness.signal(job.id(), "paid", &value).await.unwrap();
        assert_eq!(job.record().await.unwrap().result.unwrap().get(), "2");
    }
}

#[tokio::test]
async fn the_command_shows_signals_and_retries_a_run() {
    let (store, log) = (Store::sqlite(), Log::default());
    let queue = store.open().await;
    let pipeline =
        Pipeline::<()>::builder("work").step(step_fn("price", |_| Ok(12)).saved()).step(wait_for::<()>("go"));
    let pipeline = pipeline.step(wait_for::<i32>("paid")).sink(failing(&log, "mail", 0)).resumable().build().unwrap();
    let _worker = queue.process("work", 1, pipeline).await.unwrap();
    let job = queue.job("work", &()).idempotency_key("order-7").save().await.unwrap();
    when(&job, State::Delayed).await;

    let shown: Value = serde_json::from_str(&jobs(&store, &["show", "1"]).unwrap()).unwrap();
    let (price, go) = (&shown["steps"][0], &shown["steps"][1]);
    assert_eq!(
        json!([shown["waiting"], price["id"], price["status"], price["result"]]),
        json!(["the signal `go`", "price", "done", 12])
    );
    assert_eq!(json!([go["id"], go["status"], go["ended_at"]]), json!(["go", "waiting", 0]));
    assert!(price["ended_at"].as_u64() >= shown["created_at"].as_u64());

    assert_has(jobs(&store, &["signal", "1", "paid", "twelve"]).unwrap_err(), &["not JSON", "double quotes"]);
    assert_has(jobs(&store, &["signal", "order-7", "go"]).unwrap_err(), &["`order-7` is no job's id"]);
    jobs(&store, &["signal", "--type", "work", "--key", "order-7", "paid", "-5"]).unwrap();
    jobs(&store, &["signal", "1", "go"]).unwrap();
    job.result::<()>().await.unwrap();
    assert_eq!(result_of(&job, "paid").await, "-5");
    assert_has(jobs(&store, &["signal", "1", "go"]).unwrap_err(), &["job 1 is complete"]);

    jobs(&store, &["retry", "1", "--from", "mail"]).unwrap();
    log.reaches(2).await;
    assert_has(jobs(&store, &["retry", "--all", "--from", "mail"]).unwrap_err(), &["--from"]);
}

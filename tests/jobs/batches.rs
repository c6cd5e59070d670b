//! Batched steps in workers, and batched durable sinks.

use std::time::Duration;

use pipeline::jobs::{Durable, DurableOptions, State};
use pipeline::prelude::*;
use pipeline::{Builder, Error};
use tests::assert_has;

use crate::support::*;

on_every_store! {
    one_call_serves_a_workers_jobs_and_fails_them_singly,
    closing_a_worker_does_not_wait_for_the_batch_timeout,
    a_batched_durable_sink_makes_stored_calls_together_and_retries_them_singly,
    closing_a_pipeline_does_not_wait_for_the_batch_timeout_of_its_durable_sink,
}

/// A batch with this timeout closes only because it is full, or because something closes.
const HOUR: Duration = Duration::from_secs(3600);

fn numbers(log: &Log) -> Builder<u32> {
    Pipeline::builder("numbers").state(log.clone())
}

/// Logs the members of a batch in ascending order.
fn note(log: &Log, numbers: &[&u32]) {
    let mut sorted = numbers.to_vec();
    sorted.sort();
    log.push(format!("{sorted:?}"));
}

/// Fails the member 2.
#[step]
async fn square(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Result<u64, Error>> {
    note(log, &numbers);
    let answer = |&number: &u32| if number == 2 { Err("two is refused".into()) } else { Ok(u64::from(number).pow(2)) };
    numbers.into_iter().map(answer).collect()
}

/// Fails the member 2, unless it is alone.
#[sink]
async fn insert(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Result<(), Error>> {
    note(log, &numbers);
    let is_alone = numbers.len() == 1;
    numbers.into_iter().map(|&number| if number == 2 && !is_alone { Err("conflict".into()) } else { Ok(()) }).collect()
}

async fn one_call_serves_a_workers_jobs_and_fails_them_singly(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let pipeline = numbers(&log).step(square.batch_size(4).batch_timeout(HOUR)).returning::<u64>();
    let _worker = queue.process("work", 4, pipeline.build().unwrap()).await.unwrap();
    let jobs = save(&queue, 4).await;
    for (index, expected) in [(0, 0), (1, 1), (3, 9)] {
        assert_eq!(jobs[index].result::<u64>().await, Ok(expected));
    }
    assert_has(when(&jobs[2], State::Failed).await.error.unwrap(), &["step `square`", "two is refused"]);
    assert_eq!(log.lines(), ["[0, 1, 2, 3]"]);
}

async fn closing_a_worker_does_not_wait_for_the_batch_timeout(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    // The jobs reach the second step only after the worker has begun to close.
    let slow = square.batch_timeout(HOUR);
    let pipeline = numbers(&log).step(slow.clone()).step(slow.with_id("again")).returning::<u64>().build().unwrap();
    let jobs = save(&queue, 2).await;
    let worker = queue.process("work", 4, pipeline.clone()).close_timeout(HOUR).await.unwrap();
    when(&jobs[1], State::Active).await;
    assert!(log.lines().is_empty());
    worker.close().await.unwrap();
    assert_eq!(queue.counts().await.unwrap().complete, 2);
    assert_eq!(jobs[1].result::<u64>().await, Ok(1));
}

async fn a_batched_durable_sink_makes_stored_calls_together_and_retries_them_singly(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let options = DurableOptions::new().backoff(Backoff::fixed(HOUR));
    let build = |size, options| {
        let sink = insert.batch_size(size).batch_timeout(HOUR).durable_with(&queue, options);
        numbers(&log).sink(sink).build().unwrap()
    };
    // The batch is larger than the default concurrency of a durable sink.
    let pipeline = build(20, options);
    for number in 0..20 {
        pipeline.run(number).await.unwrap();
    }
    until(async || queue.counts().await.unwrap().complete == 19).await;
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), [format!("{:?}", Vec::from_iter(0..20))]);
    let failed = queue.find(3).await.unwrap();
    assert_has(when(&failed, State::Delayed).await.error.unwrap(), &["conflict"]);

    let _later_build = build(1, options);
    queue.set_state(3, State::Inactive).await.unwrap();
    when(&failed, State::Complete).await;
    assert_eq!(log.lines()[1..], ["[2]"]);
}

async fn closing_a_pipeline_does_not_wait_for_the_batch_timeout_of_its_durable_sink(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let pipeline = numbers(&log).sink(insert.batch_timeout(HOUR).durable(&queue)).close_timeout(HOUR).build().unwrap();
    pipeline.run(7).await.unwrap();
    when(&queue.find(1).await.unwrap(), State::Active).await;
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["[7]"]);
    assert_eq!(queue.counts().await.unwrap().complete, 1);
}

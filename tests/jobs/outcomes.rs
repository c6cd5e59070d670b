//! What a handler's typed result and its error's requested wait do to a job.

use std::time::Duration;

use pipeline::Error;
use pipeline::jobs::{Durable, DurableOptions, Job, ManualClock, State};
use pipeline::prelude::*;
use serde::Serialize;
use tests::assert_has;

use crate::support::*;

on_every_store! {
    a_typed_pipeline_stores_its_result,
    a_run_that_ends_without_its_promised_result_fails_for_good,
    a_result_type_that_was_set_after_build_promises_nothing,
    an_error_delays_the_next_attempt_by_up_to_a_day,
}

#[derive(Serialize)]
struct Total(u32);

#[step]
fn count(#[input] items: &u32) -> usize {
    *items as usize
}

#[step]
fn total(#[current] items: &usize) -> Total {
    Total(*items as u32 * 5)
}

/// Makes a `Total`, unless the order is empty.
fn checkout() -> pipeline::Builder<u32> {
    let stop_if_empty = |items: &usize| if *items == 0 { Strategy::Stop } else { Strategy::Continue };
    Pipeline::builder("checkout").step(count.evaluate(stop_if_empty)).step(total)
}

async fn a_typed_pipeline_stores_its_result(store: &Store) {
    let queue = store.open().await;
    let pipeline: Pipeline<u32, Total> = checkout().returning().build().unwrap();
    let _worker = queue.process("work", 1, pipeline).await.unwrap();
    assert_eq!(queue.job("work", &3).save().await.unwrap().result().await, Ok(15));
}

async fn a_run_that_ends_without_its_promised_result_fails_for_good(store: &Store) {
    let queue = store.open().await;
    let _worker = queue.process("work", 1, checkout().returning::<Total>().build().unwrap()).await.unwrap();
    let record = when(&queue.job("work", &0).attempts(3).save().await.unwrap(), State::Failed).await;
    assert_eq!(record.attempts, 1);
    assert_has(record.error.unwrap(), &["Total"]);
}

async fn a_result_type_that_was_set_after_build_promises_nothing(store: &Store) {
    let queue = store.open().await;
    let _worker = queue.process("work", 1, checkout().build().unwrap().returning::<Total>()).await.unwrap();
    assert_eq!(queue.job("work", &3).save().await.unwrap().result().await, Ok(15));
    assert!(when(&queue.job("work", &0).save().await.unwrap(), State::Complete).await.result.is_none());
}

#[derive(Debug, thiserror::Error)]
#[error("too many requests")]
struct Throttled(#[source] RetryAfter);

#[step]
fn call_api(#[input] seconds: &u64) -> Result<(), Throttled> {
    Err(Throttled(RetryAfter(Duration::from_secs(*seconds))))
}

#[sink]
fn notify(#[input] seconds: &u64) -> Result<(), Error> {
    Err(Error::retry_after("busy", Duration::from_secs(*seconds)))
}

async fn an_error_delays_the_next_attempt_by_up_to_a_day(store: &Store) {
    const DAY: u64 = 24 * 3600;
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let backoff = Backoff::fixed(Duration::from_secs(10));
    let builder = || Pipeline::<u64>::builder("api");
    let closure = async |seconds: u64, _: Job| Err::<(), _>(Error::retry_after("busy", Duration::from_secs(seconds)));
    let _workers = [
        queue.process("step", 1, builder().step(call_api).build().unwrap()).await.unwrap(),
        queue.process("background", 1, builder().sink(notify.background()).build().unwrap()).await.unwrap(),
        queue.process_fn("closure", 1, closure).await.unwrap(),
    ];
    let options = DurableOptions::new().attempts(2).backoff(backoff);
    let durable = builder().sink(notify.durable_with(&queue, options)).build().unwrap();

    // The backoff is longer than the first wait, and the cap is shorter than the last.
    for (asked, expected) in [(1, 10), (90, 90), (u64::MAX, DAY)] {
        let mut jobs = Vec::new();
        for job_type in ["step", "background", "closure"] {
            jobs.push(queue.job(job_type, &asked).attempts(2).backoff(backoff).save().await.unwrap());
        }
        durable.run(asked).await.unwrap();
        jobs.push(queue.find(jobs[2].id() + 1).await.unwrap());
        for job in &jobs {
            let record = when(job, State::Delayed).await;
            assert_eq!(record.promote_at - clock.now(), expected * 1000, "{}", record.job_type);
        }
        clock.jump(Duration::from_secs(expected));
        for job in &jobs {
            assert_eq!(when(job, State::Failed).await.attempts, 2);
        }
    }
}

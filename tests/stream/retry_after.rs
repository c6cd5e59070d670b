//! An error that asks for a wait delays the next call on its segment.

use std::time::Duration;

use pipeline::Error;
use pipeline::prelude::*;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Counts, Segments, Task, Workflow};
use tokio::time::Instant;

use crate::support::*;

/// Notes the time of a call. The first call fails, and asks for a wait of that many seconds.
fn refuse_once(seconds: u64, calls: &Log<Instant>) -> Result<u64, Error> {
    calls.push(Instant::now());
    if calls.all().len() == 1 { Err(Error::retry_after("busy", Duration::from_secs(seconds))) } else { Ok(seconds) }
}

#[step]
fn busy_once(#[input] seconds: &u64, #[state] calls: &Log<Instant>) -> Result<u64, Error> {
    refuse_once(*seconds, calls)
}

#[step]
fn batch_busy_once(#[input] seconds: Batch<'_, u64>, #[state] calls: &Log<Instant>) -> Result<Vec<u64>, Error> {
    Ok(vec![refuse_once(*seconds[0], calls)?])
}

#[sink]
fn bulk_busy_once(#[input] seconds: &[u64], #[state] calls: &Log<Instant>) -> Result<(), Error> {
    refuse_once(seconds[0], calls).map(drop)
}

/// Sends one segment through the task. Returns the seconds between the two calls, and the task's counts.
async fn pause(asked_for: u64, add_task: impl FnOnce(&Segments<u64>) -> Task<u64, u64>) -> (u64, Counts) {
    let calls = Log::<Instant>::default();
    let flow = Workflow::new("retry-after").state(calls.clone());
    let out = collect("out", &add_task(&flow.input("in", from_iter([asked_for]))).named("task"));
    let summary = flow.run().await.unwrap();
    let calls = calls.all();
    assert_eq!((out.all(), calls.len()), (vec![asked_for], 2));
    ((calls[1] - calls[0]).as_secs(), summary["task"].clone())
}

#[tokio::test(start_paused = true)]
async fn a_requeue_waits_as_the_error_asks_but_at_most_a_minute() {
    for (asked_for, expected) in [(0, 0), (7, 7), (3600, 60)] {
        let (seconds, counts) = pause(asked_for, |input| input.step(busy_once).requeue(1)).await;
        assert_eq!((seconds, counts.requeued), (expected, 1));
        let (seconds, counts) = pause(asked_for, |input| input.step(batch_busy_once).requeue(1)).await;
        assert_eq!((seconds, counts.requeued), (expected, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_waits_for_the_restart_or_as_the_error_asks_whichever_is_longer() {
    for (asked_for, expected) in [(1, 2), (7, 7), (3600, 60)] {
        let (seconds, counts) = pause(asked_for, |input| input.step(busy_once).restart_if(|_| true)).await;
        assert_eq!((seconds, counts.replayed), (expected, 1));
        let (seconds, counts) = pause(asked_for, |input| input.bulk(bulk_busy_once).restart_if(|_| true)).await;
        assert_eq!((seconds, counts.replayed), (expected, 1));
    }
}

//! Steps that can be undone, and whose calls go on after a timeout or after their callers have left.

use std::sync::Arc;

use pipeline::prelude::*;
use pipeline::{Builder, FailedAttempt};
use tokio::sync::Semaphore;

use crate::support::*;

#[sink]
fn refund(#[current] score: &Score, #[state] log: &Log) {
    log.push(format!("refund {}", score.0));
}

#[step]
fn charge_one(#[input] number: &u32, #[state] gate: &Gate, #[state] log: &Log) -> Score {
    gate.pass();
    log.push(format!("charge {number}"));
    Score(*number)
}

#[step]
fn charge_all(#[input] numbers: Batch<'_, u32>, #[state] gate: &Gate, #[state] log: &Log) -> Vec<Score> {
    gate.pass();
    log.push(format!("charge {numbers:?}"));
    numbers.into_iter().copied().map(Score).collect()
}

/// This step takes as many milliseconds as its first member says.
#[step]
async fn charge_async(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Score> {
    pause((*numbers[0]).into()).await;
    log.push(format!("charge {numbers:?}"));
    numbers.into_iter().copied().map(Score).collect()
}

fn gated() -> (Builder<u32>, Log, Gate) {
    let (builder, log) = logged();
    let gate = Gate::default();
    (builder.state(gate.clone()), log, gate)
}

/// Returns a retry that opens the gate once an attempt has timed out.
fn retry_that_opens(gate: &Gate) -> Retry {
    let gate = gate.clone();
    Retry::attempts(3).backoff(Backoff::fixed(ms(0))).on_failure(move |_: &FailedAttempt<'_>| gate.open())
}

fn sorted(log: &Log) -> Vec<String> {
    let mut lines = log.lines();
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn the_retry_of_a_nested_pipeline_that_timed_out_waits_for_its_undo() {
    #[sink]
    async fn slow_refund(#[state] log: &Log) {
        pause(100).await;
        log.push("refund");
    }
    let (inner, log) = logged::<()>();
    let inner = inner.step(mark.with_id("charge").undo_with(slow_refund)).step(wait(1000)).build().unwrap();
    let step = inner.wrap(Timeout::after(ms(10))).wrap(Retry::attempts(2).backoff(Backoff::fixed(ms(1))));
    let (result, elapsed) = timed(builder().step(step).build().unwrap().run(())).await;
    assert_eq!((result.unwrap_err().fault(), elapsed), (Some(&Fault::TimedOut { after: ms(10) }), ms(220)));
    assert_eq!(log.lines(), ["charge", "refund", "charge", "refund"]);
}

#[tokio::test]
async fn a_retry_takes_the_late_success_of_a_blocking_step_which_is_undone_once() {
    let (builder, log, gate) = gated();
    let step = charge_one.blocking().wrap(Timeout::after(ms(10))).wrap(retry_that_opens(&gate));
    let pipeline = builder.step(step.undo_with(refund)).step(fail).build().unwrap();
    assert_eq!(pipeline.run(7).await.unwrap_err().downcast_ref(), Some(&Boom(1)));
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["charge 7", "refund 7"]);
}

#[tokio::test]
async fn the_undo_of_a_step_that_recovered_from_its_timeout_gets_the_late_result() {
    let (builder, log, gate) = gated();
    let step = charge_one.blocking().wrap(Timeout::after(ms(100))).on_error(move |_| {
        gate.open();
        Ok(Score(0))
    });
    let pipeline = builder.step(step.undo_with(refund)).step(fail).build().unwrap();
    assert_eq!(pipeline.run(7).await.unwrap_err().downcast_ref(), Some(&Boom(1)));
    assert_eq!(log.lines(), ["charge 7", "refund 7"]);
}

#[tokio::test]
async fn the_late_success_of_a_blocking_batch_is_undone_for_each_member() {
    let (builder, log, gate) = gated();
    let failures = Arc::new(Semaphore::new(0));
    let counter = failures.clone();
    let step = charge_all.blocking().batch_size(2).batch_timeout(ms(60_000)).wrap(Timeout::after(ms(10)));
    let step = step.undo_with(refund).on_error(move |error| {
        counter.add_permits(1);
        Err(error)
    });
    let pipeline = builder.step(step).returning::<Score>().build().unwrap();
    let (results, ()) = tokio::join!(invoke_all(&pipeline, [1, 2]), async {
        drop(failures.acquire_many(2).await);
        gate.open();
    });
    assert_eq!(summary(results), "timed out after 10ms, timed out after 10ms");
    assert_eq!(sorted(&log), ["charge [1, 2]", "refund 1", "refund 2"]);
}

#[tokio::test]
async fn a_blocking_batch_that_all_callers_have_left_is_undone_for_each_member() {
    let (builder, log, gate) = gated();
    let step = charge_all.blocking().batch_size(2).batch_timeout(ms(60_000)).wrap(Timeout::after(ms(60_000)));
    let pipeline = builder.step(step.undo_with(refund)).returning::<Score>().build().unwrap();
    tokio::select! {
        _ = invoke_all(&pipeline, [1, 2]) => unreachable!("the step is held"),
        () = gate.reached() => {}
    }
    // The batch's task sees that the callers have left before the function returns.
    tokio::task::yield_now().await;
    gate.open();
    pipeline.close().await.unwrap();
    assert_eq!(sorted(&log), ["charge [1, 2]", "refund 1", "refund 2"]);
}

#[tokio::test]
async fn a_retry_takes_the_late_success_of_a_blocking_batch() {
    let (builder, log, gate) = gated();
    let step = charge_all.blocking().batch_size(2).batch_timeout(ms(60_000)).wrap(Timeout::after(ms(10)));
    let step = step.wrap(retry_that_opens(&gate)).undo_with(refund);
    let pipeline = builder.step(step).returning::<Score>().build().unwrap();
    assert_eq!(summary(invoke_all(&pipeline, [1, 2]).await), "1, 2");
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["charge [1, 2]"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_left_before_the_batch_closed_is_neither_served_nor_undone() {
    let (builder, log) = logged::<u32>();
    let step = charge_async.batch_timeout(ms(10)).undo_with(refund);
    let pipeline = builder.step(step).returning::<Score>().build().unwrap();
    let ((), stayed) = tokio::join!(hang_up_after(5, pipeline.invoke(1)), pipeline.invoke(2));
    assert_eq!(stayed.unwrap(), Score(2));
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["charge [2]"]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_batch_is_cancelled_when_all_have_left_and_the_earlier_steps_are_undone() {
    let (builder, log) = logged::<u32>();
    let builder = builder.step(score(1).undo_with(refund)).step(charge_async.undo_with(refund));
    let pipeline = builder.returning::<Score>().build().unwrap();
    hang_up_after(50, invoke_all(&pipeline, [u32::MAX, 2])).await;
    let (closed, elapsed) = timed(pipeline.close()).await;
    closed.unwrap();
    assert_eq!(elapsed, ms(0));
    assert_eq!(log.lines(), ["refund 1", "refund 1"]);
}
